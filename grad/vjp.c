// Vector-Jacobian products, by the recorded sweep or, with recording off, by the fast one.
#include "grad/vjp.h"

#include "engine/label.h"
#include "engine/trace.h"
#include "grad/backward.h"
#include "grad/recorded.h"
#include "grad/replay.h"
#include "ops/core/run.h"
#include "tapegrad/derivatives.h"

node *tgi_differentiable(tg_tape *tape, tg_tensor x) {
  node *n = node_of(tape, x);
  if (!n || !tgi_check_float(tape, n)) return NULL;
  if (n->needs_grad) return n;
  tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is a constant; differentiate by a variable, or a tensor recorded from one",
           tgi_describe(tape, n).text);
  return NULL;
}

// A zero in a constant cotangent says that the element does not count. But one that can be differentiated only happens
// to be 0, and so does one that a user's closure has made of its gradient.
static seed_origin origin_of(const tg_tape *tape, tg_tensor cotangent) {
  const node *n = node_at(tape, cotangent.index);
  if (tape->modes.closure && n->index == tape->modes.upstream)
    return (seed_origin){.step = node_at(tape, tape->modes.closure)};
  return (seed_origin){.all_count = (n->needs_grad && tape->modes.recording) || (tape->modes.closure && n->op)};
}

static void fast_vjp(tg_tape *tape, const route *way, const node *y, tg_tensor cotangent, node *const *xs, int count,
                     tg_tensor *results) {
  const seed_origin origin = origin_of(tape, cotangent);
  const node *seed = node_of(tape, tg_cast(cotangent, real_type(y->dtype)));
  tape->raw_reads++;  // the results are constants that depend on variables
  AT_EXIT(tgi_close_sweep) sweep s = {tape, way};
  if (!seed || !tgi_sweep_with_care(&s, y, data_of(seed), &origin)) return;
  const tg_tensor sources[] = {handle_of(tape, y), cotangent};
  for (int i = 0; i < count; i++) {
    const void *found = adjoint_of(&s, xs[i]);
    const node *copy = found ? tgi_new_constant(tape, xs[i]->dtype, shape_of(xs[i])) : NULL;
    if (copy) tgi_convert(data_of(copy), copy->dtype, found, real_type(copy->dtype), numel_of(copy));
    results[i] = copy ? tgi_unrecorded(handle_of(tape, copy), sources, 2) : TG_NONE;
  }
}

static void traced_vjp(tg_tape *tape, const route *way, const node *y, tg_tensor cotangent, node *const *xs, int count,
                       tg_tensor *results) {
  tape->raw_reads++;
  tape->modes.trace->sweep(tape->modes.trace, way, y, cotangent, xs, count, results);
  const tg_tensor sources[] = {handle_of(tape, y), cotangent};
  for (int i = 0; i < count; i++) {
    if (!is_none(results[i])) results[i] = tgi_unrecorded(tg_detach(tg_cast(results[i], xs[i]->dtype)), sources, 2);
  }
}

static void vjp(tg_tape *tape, const node *y, tg_tensor cotangent, node *const *xs, int count, tg_tensor *results) {
  AT_EXIT(close_route) route way;
  if (!tgi_plan_route(tape, &way, y, xs, count, 0) || !tgi_check_recorded(tape, &way)) return;
  way.is_strict = true;
  if (tape->modes.recording) {
    const seed_origin origin = origin_of(tape, cotangent);
    tgi_recorded_sweep(tape, &way, y, tg_cast(cotangent, y->dtype), &origin, xs, count, results);
  } else {
    (tape->modes.trace ? traced_vjp : fast_vjp)(tape, &way, y, cotangent, xs, count, results);
  }
}

bool tgi_check_direction(tg_tape *tape, const node *x, tg_tensor direction, const char *what) {
  const node *given = node_of(tape, direction);
  if (given && !tgi_same_shape(shape_of(x), shape_of(given))) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, but its %s has %s", tgi_describe(tape, x).text,
             SHAPE_TEXT(shape_of(x)), what, SHAPE_TEXT(shape_of(given)));
  }
  return !failed(tape);
}

tg_status tg_vjp(tg_tensor y, tg_tensor cotangent, const tg_tensor *xs, int count, tg_tensor *results) {
  tg_tape *tape = TAPE_OF(y, cotangent);
  ENTER(tape);
  if (count < 0 || (count && (!xs || !results))) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs %d tensors and room for as many results", count);
    return status_of(tape);
  }
  const node *n = node_of(tape, y);
  const bool fits = n && tgi_check_float(tape, n) && tgi_check_direction(tape, n, cotangent, "cotangent");
  SCOPED node **targets = fits ? tgi_pool_take(tape, count, sizeof(node *)) : NULL;
  for (int i = 0; targets && i < count; i++) targets[i] = tgi_differentiable(tape, xs[i]);
  if (targets && !failed(tape)) vjp(tape, n, cotangent, targets, count, results);
  for (int i = 0; targets && i < count && !failed(tape); i++) {
    if (is_none(results[i])) results[i] = zeros_like(tape, targets[i]);
  }
  for (int i = 0; i < count && failed(tape); i++) results[i] = invalid(tape);
  return status_of(tape);
}

tg_tensor tg_derivative(tg_tensor y, tg_tensor x) {
  tg_tape *tape = TAPE_OF(y, x);
  ENTER(tape);
  const node *n = node_of(tape, y);
  tg_tensor result = invalid(tape);
  if (n && tgi_check_loss(tape, n)) tg_vjp(y, tg_full(tape, n->dtype, *shape_of(n), 1), &x, 1, &result);
  return result;
}
