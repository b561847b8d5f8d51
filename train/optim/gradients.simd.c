// What happens to gradients before a step: the check that they are finite, and clipping.
#include "engine/simd/dispatch.h"
#include "train/optim/optimizer.h"

#if IN_KERNELS

// 0 if every element is finite, and otherwise NaN, since 0 x is NaN just for those.
KERNEL(probe_finite)(const void *grad, int64_t count, double *result) {
  const real *g = grad;
  const vec zero = v_number(0);
  mask bad = {0};
  int64_t i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES)
    bad |= v_ne(v_fma(zero, v_load(g + i), zero * v_load(g + i + LANES)), zero);
  for (; i < count; i += LANES) bad |= v_ne(zero * v_load_part(g + i, count - i), zero);
  *result = v_any(bad) ? NAN : 0;
}

// The Euclidean norm. Scaling by the largest element keeps the squares from overflowing or vanishing.
KERNEL(tile_norm)(const void *grad, int64_t count, double *result) {
  enum { RUN = 32 * LANES };  // summed in `real` before moving to double
  const real *g = grad;
  vec largest = v_number(REAL_MIN);
  for (int64_t i = 0; i < count; i += LANES) largest = v_max(v_abs(v_load_part(g + i, count - i)), largest);
  const real most = v_max_lanes(largest);
  const real scale = isinf(most) ? 1 : (real)ldexp(1, 1 - ilogb(most));
  double total = 0;
  for (int64_t start = 0; start < count; start += RUN) {
    vec sum = v_number(0);
    for (int64_t i = start; i < count && i < start + RUN; i += LANES) {
      const vec x = v_load_part(g + i, count - i) * scale;
      sum = v_fma(x, x, sum);
    }
    total += v_sum_lanes(sum);
  }
  *result = sqrt(total) / scale;
}

KERNEL(scale_gradient)(void *grad, int64_t count, double factor) {
  real *g = grad;
  // A tiny factor is applied as its root twice, since `real` may not hold it.
  const bool tiny = factor < REAL_MIN;
  const vec first = v_number(tiny ? sqrt(factor) : factor), second = tiny ? first : v_number(1);
  for (int64_t i = 0; i < count; i += LANES)
    v_store_part(g + i, v_load_part(g + i, count - i) * first * second, count - i);
}

KERNEL(clamp_gradient)(void *grad, int64_t count, double most) {
  real *g = grad;
  const vec bound = v_number(most < REAL_MAX ? most : REAL_MAX);
  for (int64_t i = 0; i < count; i += LANES) {
    const vec x = v_load_part(g + i, count - i);
    const mask over = v_gt(v_abs(x), bound) & v_le(v_abs(x), v_number(REAL_MAX));
    v_store_part(g + i, v_where(over, v_copysign(bound, x), x), count - i);
  }
}

#else

#include <math.h>

#include "engine/dtype.h"
#include "engine/label.h"
#include "engine/shape.h"
#include "engine/support/options.h"

KERNEL_TABLE(probe_finite, const void *, int64_t, double *);
KERNEL_TABLE(tile_norm, const void *, int64_t, double *);
KERNEL_TABLE(scale_gradient, void *, int64_t, double);
KERNEL_TABLE(clamp_gradient, void *, int64_t, double);

static void probe_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, double unused) {
  (void)unused;
  DISPATCH(probe_finite, o->tape, dtype)(grad, tile->count, &tile->result);
}

static void measure_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, double unused) {
  (void)unused;
  DISPATCH(tile_norm, o->tape, dtype)(grad, tile->count, &tile->result);
}

static void scale_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, double factor) {
  DISPATCH(scale_gradient, o->tape, dtype)(grad, tile->count, factor);
}

static void clamp_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, double most) {
  DISPATCH(clamp_gradient, o->tape, dtype)(grad, tile->count, most);
}

bool tgi_check_gradients(tg_optimizer *optimizer) {
  tgi_each_gradient_tile(optimizer, 0.06, probe_tile, 0);
  for (const parameter_tile *tile = optimizer->tiles; tile < optimizer->tiles + optimizer->tile_count; tile++) {
    if (tile->result == 0) continue;
    const variable *of = tile->param->variable;
    const tg_dtype dtype = real_type(of->node->dtype);
    int64_t at = tile->first;
    while (isfinite(tgi_read(of->grad, dtype, at))) at++;
    const double value = tgi_read(of->grad, dtype, at);
    const tg_dims position = tgi_position(of->node->shape, at);
    tgi_fail(optimizer->tape, TG_ERROR_NOT_FINITE,
             "the gradient of %s is %g at %s, so nothing was updated; lower the learning rate, or find the cause with "
             "tg_tape_trap_non_finite",
             tgi_describe(optimizer->tape, of->node).text, isnan(value) ? NAN : value, SHAPE_TEXT(&position));
    return false;
  }
  return true;
}

static bool ready_to_clip(tg_tape *tape, tg_optimizer *optimizer, double most) {
  return tape && (most == INFINITY || tgi_check_option(tape, "the bound", most, AT_LEAST_ZERO)) &&
         tgi_ready_optimizer(tape, optimizer);
}

double tg_clip_grad_norm(tg_optimizer *optimizer, double most) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  if (!ready_to_clip(tape, optimizer, most)) return NAN;
  tgi_each_gradient_tile(optimizer, 0.2, measure_tile, 0);
  double norm = 0;
  for (int64_t i = 0; i < optimizer->tile_count; i++) norm = hypot(norm, optimizer->tiles[i].result);
  const double factor = most / (norm + 1e-6);  // PyTorch's guard against 0
  if (isfinite(norm) && factor < 1) tgi_each_gradient_tile(optimizer, 0.1, scale_tile, factor);
  return norm;
}

tg_status tg_clip_grad_value(tg_optimizer *optimizer, double most) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  if (ready_to_clip(tape, optimizer, most)) tgi_each_gradient_tile(optimizer, 0.1, clamp_tile, most);
  return status_of(tape);
}

#endif
