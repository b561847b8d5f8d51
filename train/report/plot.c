// A function and its derivatives. Each has a panel of its own, so that none flattens or hides another.
#include "grad/explain/curve.h"
#include "train/report/chart.h"

tg_status tg_plot_function(tg_tape *tape, tg_function f, const tg_tensor *inputs, int count, const void *captured,
                           tg_view view, FILE *out) {
  static const char *const PRIMES[MOST_ORDER + 1] = {"", "′", "″", "‴", "⁽⁴⁾", "⁽⁵⁾", "⁽⁶⁾"};
  ENTER(tape);
  if (!out) tgi_fail(tape, TG_ERROR_ARGUMENT, "the stream is null");
  if (!has_slider_range(&view)) tgi_fail(tape, TG_ERROR_ARGUMENT, "a plot needs a range");
  AT_EXIT(tgi_close_study) study of = {tape, f, inputs, count, captured, view};
  if (!tgi_open_study(&of)) return status_of(tape);
  TEMPORARY_NODES(tape);
  AT_EXIT(tgi_free_words) words w = {tape};
  if (!tgi_run_study(&of, &view.from, 0)) return tape->status;
  if (tg_numel(of.orders[0]) != 1) {
    tgi_fail(tape, TG_ERROR_SHAPE, "the function gives %s, and a plot needs one number",
             tgi_say_shape(&w, shape_of(node_at(tape, of.orders[0].index))));
  }
  const char *name = tgi_say_derivative(&w, &of, 0, 0, -1), *x = tgi_say_input(&w, &of, view.along);
  const char *fixed = tgi_say_point(&w, &of, view.along);
  AT_EXIT(tgi_free_curves) curves traced;
  if (!tgi_trace_curves(&of, 0, view.order, &traced)) return tape->status;
  if (traced.at[0].low == traced.at[0].high) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the function has no finite value from %g to %g", view.from, view.to);
  }
  panel panels[MOST_ORDER + 1];
  for (int k = 0; k <= view.order; k++) {
    const curve *c = &traced.at[k];
    panels[k] = (panel){{tgi_say(&w, "%s%s(%s)", name, PRIMES[k], x), c->x, c->y, c->count}, c->low, c->high};
  }
  if (fixed) fixed = tgi_say(&w, "with %s", fixed);
  if (!failed(tape)) tgi_write_panels(tape, panels, view.order + 1, view.title, fixed, x, out);
  return tape->status;
}
