// Activations, and those of their slopes that the textbook formula gets wrong near a root.
#pragma once

#include "engine/simd/two_arguments.h"

// x / (1 + |x|)
INLINE vec v_softsign(vec x) { return v_where(v_is_infinite(x), v_sign(x), x / (1 + v_abs(x))); }

// Up to 0, alpha (e^(x / alpha) - 1). A tiny quotient may have underflowed, and a large one has its rounding magnified.
INLINE vec v_celu(vec x, vec alpha) {
  const vec quotient = x / alpha, y = v_expm1(quotient);
  const vec excess = RARELY(v_gt(quotient, v_number(1)) & v_lt(x, v_number(0)), v_exp_quotient(x, alpha) - 1, y);
  return v_where(v_gt(x, v_number(0)) | v_lt(v_abs(quotient), v_number(REAL_MIN)), x, alpha * excess);
}

// ---- mish. With e = e^x, tanh(softplus x) = e (e + 2) / (e (e + 2) + 2), which is 1 from MISH_FLAT on. ----

#define MISH_FLAT 21

INLINE vec v_mish(vec x) {
  const vec e = v_exp(v_min(v_number(MISH_FLAT), x)), top = v_fma(e, e, 2 * e);
  return v_mul_or_zero(x, top / (top + 2));
}

// e (4 (x + 1) + (4 x + 6) e + 4 e^2 + e^3) / (e (e + 2) + 2)^2, and for x > 0 a form with smaller terms.
INLINE vec v_mish_slope(vec x) {
  x = v_min(v_number(MISH_FLAT), v_max(v_number(-1000), x));
  const vec e = v_exp(x), bottom = v_fma(e, e + 2, v_number(2)), quarter_square = bottom * bottom / 4;
  const vec left = e * (v_fma(e, v_fma(e, e / 4 + 1, x + (real)1.5), x + 1) / quarter_square);
  return v_where(v_lt(x, v_number(0)), left, 1 + (x * e * (e + 1) - bottom / 2) / quarter_square);
}

// ---- gelu_tanh(x) = x sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x^3) ----

// u, which is always worked out in f64, since the tail magnifies its error.
INLINE vec v_gelu_cubic(vec x) {
  typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double))));
  const wide_vec wide = __builtin_convertvector(x, wide_vec);
  return __builtin_convertvector(wide * (GELU_LINEAR + GELU_CUBIC * wide * wide), vec);
}

// sigmoid(2 u) + x u' sech^2(u) / 2
INLINE vec v_gelu_tanh_slope(vec x) {
  const vec u = v_gelu_cubic(x), rate = v_fma(x * x, v_number(3 * GELU_CUBIC), v_number(GELU_LINEAR));
  const vec y = v_sigmoid(2 * u) + v_mul_or_zero(x * rate / 2, v_sech2(u));
  return NEAR_ROOT(x, GELU_TANH_ROOT, GELU_TANH_NEAR_ROOT, y);
}
