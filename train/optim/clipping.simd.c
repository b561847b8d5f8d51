// Clipping gradients, by their joint norm or one by one.
#include "engine/simd/dispatch.h"
#include "train/optim/optimizer.h"

#if IN_KERNELS

// Scaling by the largest element keeps the squares from overflowing or vanishing.
KERNEL(gradient_squares)(const void *grad, int64_t count, long double *result) {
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
  *result = (long double)total / scale / scale;
}

KERNEL(scale_gradient)(void *grad, int64_t count, long double factor) {
  real *g = grad;
  if (factor < REAL_MIN) {  // `real` cannot hold it
    for (int64_t i = 0; i < count; i++) g[i] = (real)(g[i] * factor);
    return;
  }
  const vec by = v_number((double)factor);
  for (int64_t i = 0; i < count; i += LANES) v_store_part(g + i, v_load_part(g + i, count - i) * by, count - i);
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

KERNEL_TABLE(gradient_squares, const void *, int64_t, long double *);
KERNEL_TABLE(scale_gradient, void *, int64_t, long double);
KERNEL_TABLE(clamp_gradient, void *, int64_t, double);

static void measure_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, const void *unused) {
  (void)unused;
  DISPATCH(gradient_squares, o->tape, dtype)(grad, tile->count, &tile->squares);
}

static void scale_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, const void *factor) {
  DISPATCH(scale_gradient, o->tape, dtype)(grad, tile->count, *(const long double *)factor);
}

static void clamp_tile(const tg_optimizer *o, parameter_tile *tile, void *grad, tg_dtype dtype, const void *most) {
  DISPATCH(clamp_gradient, o->tape, dtype)(grad, tile->count, *(const double *)most);
}

static bool ready_to_clip(tg_tape *tape, tg_optimizer *optimizer) {
  if (!tgi_ready_optimizer(tape, optimizer)) return false;
  for (int64_t i = 0; i < optimizer->param_count; i++) tgi_whole_sum(tape, optimizer->params[i].variable);
  return !failed(tape);
}

static double clip_norm(tg_tape *tape, tg_optimizer *optimizer, double most) {
  if (!ready_to_clip(tape, optimizer)) return NAN;
  tgi_each_gradient_tile(optimizer, 0.2, measure_tile, NULL);
  long double squares = 0;
  for (const parameter_tile *tile = optimizer->tiles; tile < optimizer->tiles + optimizer->tile_count; tile++) {
    if (tile->param->variable->grad) squares += tile->squares;
  }
  // PyTorch adds 1e-6 to any norm, and so shrinks small gradients that are well within the bound.
  const long double norm = sqrtl(squares), factor = most / (norm < 0.01 ? norm : norm + 1e-6);
  if (isfinite(norm) && factor < 1) tgi_each_gradient_tile(optimizer, 0.1, scale_tile, &factor);
  return (double)norm;
}

static void clip_norm_now(tg_tape *tape, resident *subject, double most) {
  clip_norm(tape, (tg_optimizer *)subject, most);
}

static void clip_value_now(tg_tape *tape, resident *subject, double most) {
  tg_optimizer *optimizer = (tg_optimizer *)subject;
  if (ready_to_clip(tape, optimizer)) tgi_each_gradient_tile(optimizer, 0.1, clamp_tile, &most);
}

const deferred_call tgi_clip_norm_call = {clip_norm_now, .record = tgi_record_clip_norm};
const deferred_call tgi_clip_value_call = {clip_value_now, .record = tgi_record_clip_value};

static bool may_clip_now(tg_tape *tape, tg_optimizer *optimizer, const deferred_call *call, double most) {
  return tape && (most == INFINITY || tgi_check_option(tape, "the bound", most, AT_LEAST_ZERO)) &&
         !is_deferred(tape, call, &optimizer->resident, most);
}

double tg_clip_grad_norm(tg_optimizer *optimizer, double most) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  return may_clip_now(tape, optimizer, &tgi_clip_norm_call, most) ? clip_norm(tape, optimizer, most) : NAN;
}

tg_status tg_clip_grad_value(tg_optimizer *optimizer, double most) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  if (may_clip_now(tape, optimizer, &tgi_clip_value_call, most)) clip_value_now(tape, &optimizer->resident, most);
  return status_of(tape);
}

#endif
