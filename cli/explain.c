// tapegrad explain
#include <math.h>

#include "cli/view.h"

// How to get a slider: a range around the first plain number that the expression uses.
static void write_hint(const assignments *given, char *hint, size_t room) {
  for (const assignment *x = given->at; x < given->at + given->count; x++) {
    const double value = x->used && tg_numel(x->value) == 1 ? tg_item(x->value) : NAN;
    if (!isfinite(2 * value)) continue;
    const double reach = fabs(value) < 1000 ? 3 : fabs(value) / 2;
    snprintf(hint, room, "To move %s with a slider, run the command again with a range, as in %s=%s..%s", x->name,
             x->name, six_digits(round(value) - reach).text, six_digits(round(value) + reach).text);
    return;
  }
  snprintf(hint, room, "To get a slider, give a name in the expression a range, as in x=-3..3");
}

int explain_command(request *asked) {
  static viewed v;
  tg_tensor y;
  if (!prepare_view(asked, &v, &y)) return EXIT_MISTAKE;
  const assignment *along = &asked->given.at[v.view.along];
  if (v.ranges > 1) return refuse("a page has one slider, so give one name a range and each other one value");
  if (v.ranges && asked->format != TG_EXPLAIN_HTML) {
    return refuse("a range gives a page with a slider; add --format html, or give one value, as in %s=2", along->name);
  }
  if (asked->order > 1 && !asked->given.count) {
    return refuse("--order needs a variable to differentiate by, as in 'x^3' x=2");
  }
  char hint[256];
  write_hint(&asked->given, hint, sizeof hint);
  v.view.hint = hint;
  if (v.ranges) {  // the page opens off the middle, which is often 0 and shows little
    const double start = v.view.from + 0.7 * (v.view.to - v.view.from);
    v.inputs[v.view.along] = tg_label(tg_full(asked->tape, TG_F64, tg_shape(along->value), start), along->name);
  }
  const tg_status status = tg_explain_function(asked->tape, viewed_expression, v.inputs, asked->given.count, asked,
                                               v.view, asked->format, stdout);
  return status == TG_OK ? 0 : EXIT_MISTAKE;
}
