// var, std and norm. All three come from a row's sum of squared deviations, which norm measures from 0.
#include "ops/reduce/moments.h"

typedef struct {
  reduction over;
  int16_t centred, rooted;
  int32_t correction;
} spread_capture;

// What the squares are divided by.
static double divisor_of(const spread_capture *c, int64_t length) {
  return c->centred ? (double)larger(length - c->correction, 0) : 1;
}

#if IN_KERNELS

KERNEL(spread_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const spread_capture *c = capture_of(j->y);
  for (int64_t row = first; row < end; row++) {
    const moments m = row_moments((const real *)j->from + row * j->length, j->length, c->centred, 0);
    const double scaled = m.squares / divisor_of(c, j->length);
    ((real *)j->to.data)[row] = (c->rooted ? sqrt(scaled) : scaled / m.scale) / m.scale;
  }
}

// With x - mean = z unit, where mean z^2 = 1: the slope is 2 z unit / divisor, or z / sqrt(n divisor) for the root.
KERNEL(spread_gradient_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const spread_capture *c = capture_of(j->y);
  const int64_t length = j->length;
  const double divisor = divisor_of(c, length);
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * length;
    real *to = (real *)j->to.data + row * length;
    moments m = row_moments(x, length, c->centred, 0);
    if (m.squares == 0) m.factor = 1;  // then z is 0
    const real slope = c->rooted ? 1 / sqrt((double)length * divisor) : 2 / divisor / m.factor / m.scale;
    const vec g = v_splat(((const real *)j->grad)[row]);
    const lane_moments lanes = in_lanes(&m);
    FOR_EACH_VECTOR(length, { v_put_part(to + i, g * (standardised(x + i, left, lanes) * slope), left, j->to.add); });
  }
}

#else

#include <math.h>

#include "ops/core/run.h"

KERNEL_TABLE(spread_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(spread_gradient_rows, const void *, int64_t, int64_t);

static void spread_forward(tg_tape *tape, node *y) { tgi_reduce_rows(tape, y, DISPATCH(spread_rows, tape, y->dtype)); }

static void spread_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_reduce_rows_backward(tape, y, grad, into[0], DISPATCH(spread_gradient_rows, tape, y->dtype));
}

// z / sqrt(sum z^2). Where z is all zero it is 0, and its own slope is NaN.
static tg_tensor direction_of(tg_tensor z, const tg_dims *axes) {
  return tgi_div_or_zero(z, tg_sqrt(tg_sum_over(tg_square(z), *axes, true)));
}

static tg_tensor spread_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const spread_capture *c = capture_of(y);
  if (numel_of(y->in[input]) == 0) return zeros_like(tape, y->in[input]);
  const double divisor = divisor_of(c, tgi_row_length(y));
  if (c->centred && tgi_row_length(y) == 1 && divisor > 0) return zeros_like(tape, y->in[input]);  // y is always 0
  const standard_form form = tgi_standard_form(tape, input_of(tape, y, input), &c->over.axes, c->centred, 0);
  grad = tgi_keeping_dims(y, grad);
  if (c->rooted) return tg_mul(tg_div_scalar(grad, sqrt(divisor)), direction_of(form.deviations, &c->over.axes));
  return tg_mul(grad, tg_mul(form.deviations, tg_mul_scalar(form.unit, 2 / divisor)));
}

#define SPREAD                                                                                   \
  .shape = tgi_shape_reduced, .forward = spread_forward, .capture_size = sizeof(spread_capture), \
  .backward = spread_backward, .reads = INPUT(0), .recorded = spread_recorded

OPERATION(var_op) = {.name = "var", SPREAD};
OPERATION(std_op) = {.name = "std", SPREAD};
OPERATION(norm_op) = {.name = "norm", SPREAD};

tg_tensor tg_var_over(tg_tensor x, tg_dims axes, bool keep_dims, int correction) {
  ENTER(x.tape);
  return tgi_run(x.tape, &var_op, &x, 1, &(spread_capture){{axes, keep_dims}, true, false, correction});
}

tg_tensor tg_var(tg_tensor x, int correction) {
  ENTER(x.tape);
  return tg_var_over(x, TG_NO_DIMS, false, correction);
}

tg_tensor tg_std_over(tg_tensor x, tg_dims axes, bool keep_dims, int correction) {
  ENTER(x.tape);
  return tgi_run(x.tape, &std_op, &x, 1, &(spread_capture){{axes, keep_dims}, true, true, correction});
}

tg_tensor tg_std(tg_tensor x, int correction) {
  ENTER(x.tape);
  return tg_std_over(x, TG_NO_DIMS, false, correction);
}

tg_tensor tg_norm_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run(x.tape, &norm_op, &x, 1, &(spread_capture){{axes, keep_dims}, .rooted = true});
}

tg_tensor tg_norm(tg_tensor x) {
  ENTER(x.tape);
  return tg_norm_over(x, TG_NO_DIMS, false);
}

#endif
