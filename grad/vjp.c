// Vector-Jacobian products, by the recorded sweep or, with recording off, by the fast one.
#include "grad/vjp.h"

#include "engine/label.h"
#include "grad/recorded.h"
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

static void fast_vjp(tg_tape *tape, const node *y, tg_tensor cotangent, node *const *xs, int count,
                     tg_tensor *results) {
  const node *seed = node_of(tape, tg_cast(cotangent, real_type(y->dtype)));
  void **buffers = seed ? tgi_pool_take(tape, count, sizeof(void *)) : NULL;
  if (!buffers) return;
  tape->raw_reads++;  // the results are constants that depend on variables
  tgi_sweep(tape, y, seed->data, xs, count, 0, buffers);
  for (int i = 0; i < count; i++) {
    const node *copy = buffers[i] ? tgi_new_constant(tape, xs[i]->dtype, xs[i]->shape) : NULL;
    if (copy) tgi_convert(copy->data, copy->dtype, buffers[i], real_type(copy->dtype), copy->numel);
    results[i] = copy ? handle_of(tape, copy) : TG_NONE;
    tgi_pool_give(tape, buffers[i]);
  }
  tgi_pool_give(tape, buffers);
}

bool tgi_check_direction(tg_tape *tape, const node *x, tg_tensor direction, const char *what) {
  const node *given = node_of(tape, direction);
  if (given && !tgi_same_shape(x->shape, given->shape)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, but its %s has %s", tgi_describe(tape, x).text,
             SHAPE_TEXT(x->shape), what, SHAPE_TEXT(given->shape));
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
  node **targets = fits ? tgi_pool_take(tape, count, sizeof(node *)) : NULL;
  for (int i = 0; targets && i < count; i++) targets[i] = tgi_differentiable(tape, xs[i]);
  if (targets && !failed(tape)) {
    if (tape->recording) {
      tgi_recorded_sweep(tape, n, tg_cast(cotangent, n->dtype), targets, count, 0, results);
    } else {
      fast_vjp(tape, n, cotangent, targets, count, results);
    }
  }
  for (int i = 0; targets && i < count && !failed(tape); i++) {
    if (is_none(results[i])) results[i] = zeros_like(tape, targets[i]);
  }
  for (int i = 0; i < count && failed(tape); i++) results[i] = invalid(tape);
  tgi_pool_give(tape, targets);
  return status_of(tape);
}

tg_tensor tg_derivative(tg_tensor y, tg_tensor x) {
  tg_tape *tape = TAPE_OF(y, x);
  ENTER(tape);
  const node *n = node_of(tape, y);
  tg_tensor result = invalid(tape);
  if (n && tgi_check_loss(tape, n)) tg_vjp(y, tg_full(tape, n->dtype, *n->shape, 1), &x, 1, &result);
  return result;
}
