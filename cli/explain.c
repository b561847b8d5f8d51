// tapegrad explain
#include "cli/commands.h"

static tg_tensor total(tg_tensor y) { return tg_numel(y) == 1 ? y : tg_sum(y); }

static void print_value(tg_tensor x) {
  const bool is_list = tg_shape(x).count > 0;
  const double *values = tg_data_f64(x);
  fputs(is_list ? "[" : "", stdout);
  for (int64_t i = 0; i < tg_numel(x); i++) printf("%s%s", i ? ", " : "", six_digits(values[i]).text);
  puts(is_list ? "]" : "");
}

static void print_derivatives(tg_tensor y, const assignment *x, int order) {
  const tg_mark start = tg_tape_mark(y.tape);
  for (int k = 1; k <= order; k++) {
    y = tg_derivative(total(y), x->value);
    if (tg_tape_status(y.tape) != TG_OK) break;
    printf(k == 1 ? "  d/d%s = " : "  d^%2$d/d%1$s^%2$d = ", x->name, k);
    print_value(y);
  }
  tg_tape_rewind(y.tape, start);
}

// A derivative is recorded like anything else, so the sweep of derivative N - 1 gives derivative N.
static tg_tensor record_derivative(tg_tensor y, const assignment *x, int order) {
  for (int k = 0; k < order; k++) y = tg_derivative(total(y), x->value);
  return y;
}

int explain_command(request *asked) {
  tg_tensor y;
  if (!evaluate(asked, &y)) return EXIT_MISTAKE;
  const assignment *first = asked->given.at, *end = first + asked->given.count;
  while (first < end && !first->used) first++;
  const int order = asked->order ? asked->order : 1;
  if (order > 1 && first == end) return refuse("--order needs a variable to differentiate by, as in 'x^3' x=2");
  const tg_tensor shown = record_derivative(y, first, order - 1);
  if (asked->format != TG_EXPLAIN_TEXT) return tg_explain(shown, asked->format, stdout) == TG_OK ? 0 : EXIT_MISTAKE;

  if (order > 1 && tg_tape_status(asked->tape) == TG_OK) {
    printf("This tape computes derivative %d with respect to %s, so its sweep gives derivative %d.\n\n", order - 1,
           first->name, order);
  }
  if (tg_explain(shown, TG_EXPLAIN_TEXT, stdout) != TG_OK) return EXIT_MISTAKE;
  for (const assignment *x = asked->given.at; x < end; x++) {
    if (!x->used) printf("  d%s = 0  (the expression does not use %s)\n", x->name, x->name);
  }
  if (order > 1) puts("\nDerivatives of the expression");
  for (const assignment *x = first; order > 1 && x < end; x++) {
    if (x->used) print_derivatives(y, x, order);
  }
  return 0;
}
