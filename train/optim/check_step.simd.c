// What comes before a step: the check that its gradients are finite, and that nothing will overflow.
#include "engine/simd/dispatch.h"
#include "train/optim/optimizer.h"

#if IN_KERNELS

// Lowers *first to the first element that was finite and no longer is.
KERNEL(find_overflow)(const void *before, const void *after, int64_t *first) {
  const real *a = before, *b = after;
  for (int64_t i = 0; i < *first; i += LANES) {
    if (!v_any(v_ne(v_load_part(b + i, *first - i) * 0, v_number(0)))) continue;  // 0 x is 0 just where x is finite
    for (int64_t j = i; j < i + LANES && j < *first; j++) {
      if (isfinite(a[j]) && !isfinite(b[j])) *first = j;
    }
  }
}

#else

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/dtype.h"
#include "engine/label.h"
#include "engine/shape.h"
#include "engine/walk.h"

KERNEL_TABLE(find_overflow, const void *, const void *, int64_t *);

enum { REHEARSED_ELEMENTS = 256 };

// Takes the step on copies. Returns the first element at which it overflows, or else actual->count.
static int64_t rehearse(const tg_optimizer *optimizer, tg_dtype dtype, const update_call *actual) {
  double copies[MAX_MOMENTS + 1][REHEARSED_ELEMENTS];
  const size_t bytes = (size_t)actual->count * size_of(dtype);
  update_call k = *actual;
  k.value = memcpy(copies[MAX_MOMENTS], k.value, bytes);
  for (int i = 0; i < MAX_MOMENTS; i++) k.moments[i] = k.moments[i] ? memcpy(copies[i], k.moments[i], bytes) : NULL;
  optimizer->rule->update(optimizer->tape, dtype, &optimizer->settings, &k);
  int64_t first = k.count;
  DISPATCH(find_overflow, optimizer->tape, dtype)(actual->value, k.value, &first);
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (k.moments[i]) DISPATCH(find_overflow, optimizer->tape, dtype)(actual->moments[i], k.moments[i], &first);
  }
  return first;
}

double tgi_safe_size(const tg_optimizer *optimizer, tg_dtype dtype) {
  const double eps = optimizer->settings.eps, largest = dtype == TG_F64 ? DBL_MAX : FLT_MAX;
  return optimizer->learning_rate > 0x1p10 ? 0 : largest * 0x1p-30 * (eps > 0 && eps < 1 ? eps : 1);
}

static int64_t first_fault(const tg_optimizer *optimizer, const parameter_tile *tile, const void *grad,
                           tg_dtype dtype) {
  const double bound = tile->param->variable->grad_bound;
  if (bound > 0 && bound < tgi_safe_size(optimizer, dtype)) return tile->count;
  const double size = tgi_largest_size(optimizer->tape, dtype, grad, tile->count);
  if (size < tgi_safe_size(optimizer, dtype)) return tile->count;
  for (int64_t i = 0; !isfinite(size) && i < tile->count; i++) {
    if (!isfinite(tgi_read(grad, dtype, i))) return i;
  }
  for (int64_t i = 0; i < tile->count; i += REHEARSED_ELEMENTS) {
    const int64_t count = smaller(REHEARSED_ELEMENTS, tile->count - i);
    const update_call k = tgi_update_call(optimizer, tile->param, tile->first + i, count);
    const int64_t first = rehearse(optimizer, dtype, &k);
    if (first < count) return i + first;
  }
  return tile->count;
}

static void check_tile(const tg_optimizer *optimizer, parameter_tile *tile, void *grad, tg_dtype dtype,
                       const void *unused) {
  (void)unused;
  tile->sound = first_fault(optimizer, tile, grad, dtype);
}

static bool refuse_step(tg_tape *tape, const variable *of, int64_t at) {
  const tg_dtype dtype = real_type(of->node->dtype);
  const double value = tgi_read(of->grad, dtype, at);
  const tg_dims position = tgi_position(shape_of(of->node), at);
  tgi_fail(tape, TG_ERROR_NOT_FINITE, "the gradient of %s is %g at %s, %s", tgi_describe(tape, of->node).text,
           isnan(value) ? NAN : value, SHAPE_TEXT(&position),
           isfinite(value) ? "and the step would overflow, so nothing was updated; lower the learning rate, or clip "
                             "the gradients"
                           : "so nothing was updated; lower the learning rate, or find the cause with "
                             "tg_tape_trap_non_finite");
  return false;
}

bool tgi_check_step(tg_optimizer *optimizer) {
  tgi_each_gradient_tile(optimizer, 0.06, check_tile, NULL);
  for (const parameter_tile *tile = optimizer->tiles; tile < optimizer->tiles + optimizer->tile_count; tile++) {
    const variable *of = tile->param->variable;
    if (of->grad && tile->sound < tile->count) return refuse_step(optimizer->tape, of, tile->first + tile->sound);
  }
  return true;
}

#endif
