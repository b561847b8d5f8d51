// Losses that compare two tensors element by element.
#include "ops/reduce/moments.h"

#if IN_KERNELS

// to = (a - b) factor
KERNEL(scaled_difference)(const void *a, const void *b, int64_t count, double factor, gradient to) {
  FOR_EACH_VECTOR(count, {
    const vec gap = v_load_part((const real *)a + i, left) - v_load_part((const real *)b + i, left);
    v_put_part((real *)to.data + i, (real)factor * gap, left, to.add);
  });
}

KERNEL(mean_square)(const void *x, int64_t count, void *result) {
  const moments m = row_moments(x, count, false, 0);
  *(real *)result = m.squares / (double)count / m.scale / m.scale;
}

#else

#include <math.h>

#include "ops/nn/loss.h"

KERNEL_TABLE(scaled_difference, const void *, const void *, int64_t, double, gradient);
KERNEL_TABLE(mean_square, const void *, int64_t, void *);

static bool check_same_shape(tg_tape *tape, const node *prediction, const node *target, const char *advice) {
  if (tgi_same_shape(shape_of(prediction), shape_of(target))) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "the prediction has shape %s, but the target has %s%s",
           SHAPE_TEXT(shape_of(prediction)), SHAPE_TEXT(shape_of(target)), advice);
  return false;
}

loss_pair tgi_loss_pair(tg_tape *tape, tg_tensor prediction, tg_tensor target, const char *advice) {
  const node *a = node_of(tape, prediction), *b = node_of(tape, target);
  if (!a || !b || !check_same_shape(tape, a, b, advice)) return (loss_pair){invalid(tape), invalid(tape), TG_F32};
  const tg_dtype result = float_result(tgi_promote_types(a->dtype, b->dtype));
  const tg_tensor widened = tg_cast(prediction, real_type(result));
  return (loss_pair){widened, tg_cast(target, real_type(result)), result};
}

// ---- mean (a - b)^2 ----

static void mse_shape(tg_tape *tape, node *y) {
  if (check_same_shape(tape, y->in[0], y->in[1], RESHAPE_ONE))
    tgi_give_value(tape, y, y->in[0]->dtype, &tgi_scalar_shape);
}

static void mse_forward(tg_tape *tape, node *y) {
  const node *a = y->in[0], *b = y->in[1];
  const gradient gaps = {tgi_scratch(tape, numel_of(a), size_of(y->dtype)), false};
  if (!gaps.data) return;
  DISPATCH(scaled_difference, tape, y->dtype)(data_of(a), data_of(b), numel_of(a), 1, gaps);
  DISPATCH(mean_square, tape, y->dtype)(gaps.data, numel_of(a), data_of(y));
}

// Each input's slope is 2 (itself - the other) / n.
static void mse_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const int64_t count = numel_of(y->in[0]);
  const double factor = real_at(grad, y->dtype, 0) / (double)count * 2;
  for (int i = 0; i < 2; i++) {
    if (!into[i].data) continue;
    DISPATCH(scaled_difference, tape, y->dtype)(data_of(y->in[i]), data_of(y->in[1 - i]), count, factor, into[i]);
  }
}

static tg_tensor mse_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_tensor gaps = tg_sub(input_of(tape, y, input), input_of(tape, y, 1 - input));
  return tg_mul(tg_mul_scalar(grad, 2 / (double)numel_of(y->in[0])), gaps);
}

static tg_tensor mse_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  (void)tape, (void)y;
  return tg_mean(tg_square(tg_sub(in[0], in[1])));
}

OPERATION(mse_loss_op) = {.name = "mse_loss",
                          .shape = mse_shape,
                          .forward = mse_forward,
                          .backward = mse_backward,
                          .reads = ALL_INPUTS,
                          .recorded = mse_recorded,
                          .definition = mse_definition};

tg_tensor tg_mse_loss(tg_tensor prediction, tg_tensor target) {
  tg_tape *tape = TAPE_OF(prediction, target);
  ENTER(tape);
  return tgi_run(tape, &mse_loss_op, (const tg_tensor[]){prediction, target}, 2, NULL);
}

// ---- The others are means of elementwise operations ----

tg_tensor tg_l1_loss(tg_tensor prediction, tg_tensor target) {
  tg_tape *tape = TAPE_OF(prediction, target);
  ENTER(tape);
  const loss_pair pair = tgi_loss_pair(tape, prediction, target, RESHAPE_ONE);
  return loss_in(MEAN_LOSS, tg_abs(tg_sub(pair.prediction, pair.target)), pair);
}

// c (gap - c / 2), where c is the gap clamped to [-delta, delta]
static tg_tensor huber(loss_form form, tg_tensor prediction, tg_tensor target, double delta) {
  tg_tape *tape = TAPE_OF(prediction, target);
  if (!(delta > 0)) return tgi_fail(tape, TG_ERROR_ARGUMENT, "delta is %g; use a positive number, such as 1", delta);
  const loss_pair pair = tgi_loss_pair(tape, prediction, target, RESHAPE_ONE);
  const tg_tensor gap = tg_sub(pair.prediction, pair.target), clamped = tg_clamp(gap, -delta, delta);
  return loss_in(form, tg_mul(clamped, tg_sub(gap, tg_mul_scalar(clamped, 0.5))), pair);
}

tg_tensor tg_huber_loss(tg_tensor prediction, tg_tensor target, double delta) {
  ENTER(TAPE_OF(prediction, target));
  return huber(MEAN_LOSS, prediction, target, delta);
}

tg_tensor tg_huber_each(tg_tensor prediction, tg_tensor target, double delta) {
  ENTER(TAPE_OF(prediction, target));
  return huber(EACH_LOSS, prediction, target, delta);
}

// t ln t - t x, which is 0 where t is
tg_tensor tg_kl_div(tg_tensor log_probabilities, tg_tensor target) {
  tg_tape *tape = TAPE_OF(log_probabilities, target);
  ENTER(tape);
  const loss_pair pair = tgi_loss_pair(tape, log_probabilities, target, RESHAPE_ONE);
  const tg_tensor own = tg_xlogy(pair.target, pair.target);
  return loss_in(MEAN_LOSS, tg_sub(own, tgi_mul_or_zero(pair.target, pair.prediction)), pair);
}

#endif
