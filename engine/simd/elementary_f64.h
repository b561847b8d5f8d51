// The words of elementary_f32.h in f64, from SLEEF.
#pragma once

#include "engine/simd/approximation.h"

// SLEEF overflows a little early. Subtracting 1 from x is exact there.
INLINE vec v_exp(vec x) {
  const vec step = v_zero_where(~v_gt(x, v_number(709)), v_number(1));
  return sleef_exp(x - step) * (1 + step * (M_E - 1));
}
INLINE vec v_decay(vec x) { return sleef_exp(x); }
INLINE vec v_tanh(vec x) { return sleef_tanh(x); }
INLINE vec v_sech2(vec x) { return sech2_from(v_decay(-2 * v_abs(x))); }
INLINE vec v_sin(vec x) { return sleef_sin(x); }
INLINE vec v_cos(vec x) { return sleef_cos(x); }

#define HYPERBOLIC_LIMIT 709
INLINE vec moderate_sinh(vec size) { return sleef_sinh(size); }
INLINE vec moderate_cosh(vec size) { return sleef_cosh(size); }

INLINE vec v_log(vec x) { return sleef_log(x); }
INLINE vec v_log2(vec x) { return sleef_log2(x); }
INLINE vec v_log10(vec x) { return sleef_log10(x); }
INLINE vec moderate_log1p(vec x) { return sleef_log1p(x); }

INLINE vec v_normal_cdf(vec x) { return v_erfc(x * -M_SQRT1_2) / 2; }

INLINE vec v_gelu_slope(vec x) {
  const vec y = v_normal_cdf(x) + v_mul_or_zero(x * INVERSE_SQRT_2_PI, v_decay(-0.5 * x * x));
  return NEAR_ROOT(x, GELU_ROOT, GELU_NEAR_ROOT, y);
}
