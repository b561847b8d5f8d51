// The transcendental words, right over the whole range of `real`.
#pragma once

#include "engine/simd/sleef.h"

INLINE vec v_exp(vec x) { return sleef_exp(x); }
INLINE vec v_log(vec x) { return sleef_log(x); }
INLINE vec v_log2(vec x) { return sleef_log2(x); }
INLINE vec v_log10(vec x) { return sleef_log10(x); }
INLINE vec v_tanh(vec x) { return sleef_tanh(x); }

// SLEEF overflows just below the largest number, where 1 + x is x.
INLINE vec v_log1p(vec x) {
  const mask huge = v_gt(x, v_number(1e30));
  return v_any(huge) ? v_where(huge, v_log(x), sleef_log1p(x)) : sleef_log1p(x);
}

// SLEEF's sinh and cosh overflow where e^|x| does. There both are (e^(|x|/2) / 2) e^(|x|/2).
INLINE vec with_hyperbolic_tail(vec x, vec y) {
  const mask tail = v_gt(v_abs(x), v_number(BY_TYPE(88, 709)));
  if (!v_any(tail)) return y;
  const vec root = v_exp(v_abs(x) / 2);
  return v_where(tail, v_copysign(root / 2 * root, y), y);
}
INLINE vec v_sinh(vec x) { return with_hyperbolic_tail(x, sleef_sinh(x)); }
INLINE vec v_cosh(vec x) { return with_hyperbolic_tail(x, sleef_cosh(x)); }

INLINE vec v_sigmoid(vec x) {
  const vec small = v_exp(-v_abs(x));
  return v_where(v_lt(x, v_number(0)), small, v_number(1)) / (1 + small);
}

// sech^2 x = 4 e^-2|x| / (1 + e^-2|x|)^2
INLINE vec v_sech2(vec x) {
  const vec small = v_exp(-2 * v_abs(x));
  return 4 * small / ((1 + small) * (1 + small));
}

INLINE vec v_expm1(vec x) { return sleef_expm1(x); }
INLINE vec v_pow(vec a, vec b) { return sleef_pow(a, b); }
INLINE vec v_softplus(vec x) { return v_max(v_number(0), x) + v_log1p(v_exp(-v_abs(x))); }
INLINE vec v_normal_cdf(vec x) { return sleef_erfc(x * v_number(-M_SQRT1_2)) / 2; }
INLINE vec v_normal_pdf(vec x) { return v_exp(x * x / -2) * v_number(M_2_SQRTPI * M_SQRT1_2 / 2); }
INLINE vec v_sign(vec x) { return v_zero_where(~v_gt(v_abs(x), v_number(0)), v_copysign(v_number(1), x)); }
