#include "grad/explain/study.h"

#include <math.h>

#include "engine/label.h"
#include "tapegrad.h"

static void check_range(const study *s, const node *x) {
  const tg_view *view = &s->view;
  if (!(view->from < view->to && isfinite(view->to - view->from))) {
    tgi_fail(s->tape, TG_ERROR_ARGUMENT, "the range [%g, %g] must be finite and rising", view->from, view->to);
  } else if (numel_of(x) != 1) {
    tgi_fail(s->tape, TG_ERROR_SHAPE, "a range is for one number, but input %d has shape %s", view->along,
             SHAPE_TEXT(shape_of(x)));
  }
}

bool tgi_open_study(study *s) {
  tg_tape *tape = s->tape;
  const tg_view *view = &s->view;
  if (!s->f) tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  if (s->count < 0 || (s->count && !s->given)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the inputs are null or fewer than 0");
    return false;
  }
  if (view->order < 0 || view->order > MOST_ORDER) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the order must be 0 to %d, not %d", MOST_ORDER, view->order);
  }
  for (int i = 0; i < s->count && !failed(tape); i++) node_of(tape, s->given[i]);
  if (failed(tape)) return false;
  if (view->along || view->order > 1 || has_slider_range(view)) {
    const node *x = view->along >= 0 && view->along < s->count ? node_of(tape, s->given[view->along]) : NULL;
    if (!x || !is_float(x->dtype)) {
      tgi_fail(tape, TG_ERROR_ARGUMENT, "there is no float input %d to differentiate by", view->along);
    } else if (has_slider_range(view)) {
      check_range(s, x);
    }
  }
  if (!failed(tape)) s->inputs = tgi_pool_take(tape, s->count + 1, sizeof *s->inputs);
  return !failed(tape);
}

void tgi_close_study(study *s) {
  if (s->inputs) tgi_pool_give(s->tape, s->inputs);
}

static tg_tensor copy_input(const study *s, int input, const double *x) {
  const node *given = node_of(s->tape, s->given[input]);
  if (!given || !is_float(given->dtype)) return s->given[input];
  char unnamed[16];
  snprintf(unnamed, sizeof unnamed, s->count == 1 ? "x" : "x%d", input + 1);
  const tg_tensor copy = tg_variable_from(x ? tg_full(s->tape, given->dtype, *shape_of(given), *x) : s->given[input]);
  const char *label = tgi_label_of(s->tape, given);
  return tg_label(copy, label && *label ? label : unnamed);
}

static tg_tensor call(const study *s) {
  const random_stream draws = s->tape->random;
  USER_CODE(s->tape, &draws);
  return s->f(s->inputs, s->captured);
}

tg_tensor tgi_next_derivative(tg_tensor y, tg_tensor x) { return tg_derivative(tg_numel(y) == 1 ? y : tg_sum(y), x); }

bool tgi_run_study(study *s, const double *x, int order) {
  tg_tape *tape = s->tape;
  KEEP_MODES(tape);
  tape->modes.recording = tape->modes.replaying = true;
  tape->modes.trapping = false;
  for (int i = 0; i < s->count; i++) s->inputs[i] = copy_input(s, i, i == s->view.along ? x : NULL);
  const node *y = failed(tape) ? NULL : node_of(tape, call(s));
  if (!y) return false;
  s->orders[0] = is_float(y->dtype) ? handle_of(tape, y) : tg_cast(handle_of(tape, y), TG_F64);
  for (int k = 1; k <= order; k++) s->orders[k] = tgi_next_derivative(s->orders[k - 1], s->inputs[s->view.along]);
  return !failed(tape);
}

double tgi_sum_of_elements(const node *n) {
  double sum = 0;
  for (int64_t i = 0; i < numel_of(n); i++) sum += tgi_read(data_of(n), n->dtype, i);
  return sum;
}

// ---- In words ----

const char *tgi_say_input(words *w, const study *s, int input) {
  const char *label = tgi_label_of(s->tape, node_at(s->tape, s->inputs[input].index));
  return label ? tgi_say_label(w, label) : tgi_say(w, "input %d", input);
}

const char *tgi_say_point(words *w, const study *s, int except) {
  enum { MOST_SHOWN = 32 };
  const char *text = NULL;
  for (int i = 0; i < s->count && i < MOST_SHOWN; i++) {
    if (i == except) continue;
    const node *x = node_at(s->tape, s->inputs[i].index);
    text = tgi_say(w, "%s%s%s = %s", text ? text : "", text ? ", " : "", tgi_say_input(w, s, i),
                   tgi_say_tensor(w, data_of(x), x->dtype, shape_of(x)));
  }
  return s->count > MOST_SHOWN ? tgi_say(w, "%s, ...", text) : text;
}

const char *tgi_say_derivative(words *w, const study *s, int first, int times, int last) {
  static const char *const POWERS[MOST_ORDER + 1] = {"", "", "²", "³", "⁴", "⁵", "⁶"};
  const char *name = tgi_say_label(w, s->view.name && *s->view.name ? s->view.name : "f"),
             *d = s->count > 1 ? "∂" : "d";
  const int order = times + (last >= 0);
  if (order <= 0) return name;
  if (numel_of(node_at(s->tape, s->orders[0].index)) != 1) name = tgi_say(w, "sum(%s)", name);
  if (*name && name[1]) name = tgi_say(w, "(%s)", name);
  if (last == first) times++;
  const char *outer = last >= 0 && last != first ? tgi_say(w, "%s%s", d, tgi_say_input(w, s, last)) : "";
  const char *inner = times ? tgi_say(w, "%s%s%s", d, tgi_say_input(w, s, first), POWERS[times]) : "";
  const bool is_summed = order > 1 && tg_numel(s->inputs[first]) != 1;
  return tgi_say(w, "%s%s%s%s/%s%s", is_summed ? "Σ " : "", d, POWERS[order], name, outer, inner);
}
