// The transcendental words, right over the whole range of `real`.
#pragma once

#include "engine/simd/dispatch.h"

// These give v_exp, v_decay, v_tanh, v_sech2, v_sin, v_cos, v_log, v_log2, v_log10, v_normal_cdf and v_gelu_slope.
#if REAL_BITS == 32
#include "engine/simd/elementary_f32.h"
#else
#include "engine/simd/elementary_f64.h"
#endif

// Past this, 1 + x is x.
#define DWARFS_ONE 0x1p60

INLINE vec v_sign(vec x) { return v_zero_where(~v_gt(v_abs(x), v_number(0)), v_copysign(v_number(1), x)); }
INLINE vec v_expm1(vec x) { return sleef_expm1(x); }

// At -1 and below, 1 + x is exact or its logarithm is NaN anyway.
INLINE vec v_log1p(vec x) {
  const vec y = moderate_log1p(x);
  return RARELY(~(v_gt(x, v_number(-1)) & v_lt(x, v_number(DWARFS_ONE))), sleef_log(1 + x), y);
}

INLINE vec v_square(vec x) { return x * x; }
INLINE vec v_one_minus_square(vec x) { return (1 - x) * (1 + x); }
INLINE vec v_normal_pdf(vec x) { return v_decay(x / -2 * x) * (real)INVERSE_SQRT_2_PI; }

// Winitzki's estimate is within 0.2%, and each of Halley's steps triples its digits. Near 1 they solve erfc y = 1 -
// |x|.
INLINE vec v_erfinv(vec x) {
  const real alpha = 0.147;
  const vec size = v_abs(x);
  const mask is_small = v_lt(size, v_number(0.5));
  const vec depth = -v_where(is_small, v_log1p(-size * size), v_log(v_one_minus_square(size)));
  const vec half = (real)M_2_PI / alpha - depth / 2;
  vec y = v_sqrt(depth / alpha / (v_sqrt(half * half + depth / alpha) + half));
  for (int step = 0; step < BY_TYPE(2, 3); step++) {
    const vec excess = v_where(is_small, v_erf(y) - size, (1 - size) - v_erfc(y));
    const vec newton = excess * v_exp(y * y) / (real)M_2_SQRTPI;
    y -= newton / (1 + y * newton);
  }
  return v_copysign(v_where(v_eq(size, v_number(1)), v_number(INFINITY), y), x);
}

// ---- Hyperbolic functions ----

// e^x / 2, which is finite for a while after e^x is not. Subtracting a whole number from x is exact.
INLINE vec half_exp(vec x) { return v_exp(x - 1) * (real)(M_E / 2); }

INLINE vec v_sinh(vec x) {
  const vec size = v_abs(x), y = moderate_sinh(size);
  return v_copysign(RARELY(v_gt(size, v_number(HYPERBOLIC_LIMIT)), half_exp(size), y), x);
}

INLINE vec v_cosh(vec x) {
  const vec size = v_abs(x), y = moderate_cosh(size);
  return RARELY(v_gt(size, v_number(HYPERBOLIC_LIMIT)), half_exp(size), y);
}

// cosh x = sqrt(1 + sinh^2 x), which costs far less. Only on the tape does it need x, to be differentiated.
INLINE vec v_cosh_from_sinh(vec x, vec sinh) {
  const vec size = v_min(v_number(DWARFS_ONE), v_abs(sinh));
  (void)x;
  return v_max(v_abs(sinh), v_sqrt(v_fma(size, size, v_number(1))));
}

// SLEEF squares x, which overflows. Long before that, both functions are ln 2x.
INLINE vec v_asinh(vec x) {
  const vec size = v_abs(x), y = sleef_asinh(x);
  return RARELY(v_gt(size, v_number(DWARFS_ONE)), v_copysign(sleef_log(size) + (real)M_LN2, x), y);
}

INLINE vec v_acosh(vec x) {
  const vec y = sleef_acosh(x);
  return RARELY(v_gt(v_abs(x), v_number(DWARFS_ONE)), sleef_log(x) + (real)M_LN2, y);
}

// ---- The logistic function and its relatives ----

INLINE vec v_sigmoid(vec x) {
  const vec small = v_decay(-v_abs(x));
  return v_where(v_lt(x, v_number(0)), small, v_number(1)) / (1 + small);
}

// sigmoid(x) sigmoid(-x), from the exponential that v_sigmoid(x) has.
INLINE vec v_sigmoid_slope(vec x) {
  const vec small = v_decay(-v_abs(x));
  return small / (1 + small) / (1 + small);
}

INLINE vec v_softplus(vec x) { return v_max(v_number(0), x) + moderate_log1p(v_decay(-v_abs(x))); }

// ln(x / (1 - x)). Around its root it is 2 atanh(2x - 1), and 2x - 1 is exact.
INLINE vec v_logit(vec x) {
  const vec centred = 2 * x - 1;
  return v_where(v_lt(v_abs(centred), v_number(0.5)), 2 * v_atanh(centred), v_log(x / (1 - x)));
}
