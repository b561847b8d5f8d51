// The careful path of ops/reduce/moments.h, and its recorded form.
#include "ops/reduce/moments.h"

#if IN_KERNELS

// Each step takes the centre to the mean as last measured. Once it is the nearest number to the mean, no element is
// nearer, so is_near_centre holds.
static void recentre(const real *x, group_shape g, bool centred, moments *m) {
  enum { MOST_STEPS = 3 };
  const double count = (double)(g.segments * g.length);
  for (int step = 0; step < MOST_STEPS && centred && isfinite(m->squares) && !is_near_centre(m, count); step++) {
    m->centre = (real)(m->centre + m->residual);
    measure(x, g, true, m);
  }
  if (m->squares < 0) m->squares = 0;  // they underflowed, but the residual did not
}

KERNEL(refine_moments)(const real *x, group_shape g, bool centred, double eps, moments *m) {
  recentre(x, g, centred, m);
  if (is_in_range(m, (double)(g.segments * g.length), eps)) return;
  double largest = sqrt(eps);
  for (int64_t segment = 0; segment < g.segments; segment++) {
    const real *run = x + segment * g.stride;
    largest = fmax(largest, fmax(row_peak(run, g.length, 1), row_peak(run, g.length, -1)));
  }
  if (largest == 0 || !isfinite(largest)) return;
  *m = (moments){.scale = fmin(fmax(ldexp(1, -ilogb(largest)), REAL_MIN), 1 / REAL_MIN)};
  measure(x, g, centred, m);
  recentre(x, g, centred, m);
  // Equal elements leave only eps, which a small scale would take out of range.
  if (m->squares == 0 && m->residual == 0) *m = (moments){.scale = 1, .centre = m->centre / m->scale};
}

#else

#include <math.h>

#include "ops/core/run.h"

// The larger of `least` and the largest |x|, or 1 if that is 0 or not finite.
static tg_tensor size_along(tg_tensor x, const tg_dims *axes, tg_tensor least) {
  const tg_tensor size = tg_maximum(tg_max_over(tg_abs(tg_detach(x)), *axes, true), least);
  const tg_tensor is_usable = tg_logical_and(tg_gt_scalar(size, 0), tg_lt_scalar(size, INFINITY));
  return tg_where(is_usable, size, tgi_number(x.tape, tg_dtype_of(x), 1));
}

// The scale, the centre and the size need no gradient, since any values would give the same function of x.
standard_form tgi_standard_form(tg_tape *tape, tg_tensor x, const tg_dims *axes, bool centred, double eps) {
  tg_tensor root_eps = tgi_number(tape, tg_dtype_of(x), sqrt(eps)), scale = TG_NONE;
  if (centred) {
    // A power of two, with which no difference overflows and a tiny mean keeps its digits.
    scale = tg_exp2(tg_clamp(tg_neg(tg_floor(tg_log2(size_along(x, axes, root_eps)))), -2, 100));
    root_eps = tg_mul(root_eps, scale);
    x = tg_mul(x, scale);
    x = tg_sub(x, tg_mean_over(tg_detach(x), *axes, true));
    x = tg_sub(x, tg_mean_over(x, *axes, true));  // what the first mean lost to rounding
  }
  const tg_tensor size = size_along(x, axes, root_eps), deviations = tg_div(x, size);
  const tg_tensor unit = centred ? tg_div(size, scale) : size;
  return (standard_form){deviations, unit, tg_square(tg_div(root_eps, size))};
}

#endif
