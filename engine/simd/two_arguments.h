// Words of two arguments, and their slopes, with no overflow or underflow on the way to a normal result.
#pragma once

#include "engine/simd/functions.h"

// ---- Powers ----

// A power of 0 or inf is its own root, and halving its exponent could underflow.
INLINE vec root_of_power(vec a, vec b) { return sleef_pow(v_abs(a), v_where(v_eq(a, 2 * a), b, b / 2)); }

// SLEEF overflows a little early, so an infinite power is tried again as the square of its root.
INLINE vec any_pow(vec a, vec b) {
  const vec y = sleef_pow(a, b);
  return RARELY(v_is_infinite(y), v_copysign(v_square(root_of_power(a, b)), y), y);
}

// The first few whole powers are the common ones, and a product is much faster.
INLINE vec v_pow(vec a, vec b) {
  const mask first = v_eq(b, v_number(1)), third = v_eq(b, v_number(3)),
             other = ~(first | third | v_eq(b, v_number(2)));
  const vec product = v_where(first, a, a * a * v_where(third, a, v_number(1)));
  return v_any(other) ? v_where(other, any_pow(a, b), product) : product;
}

// c a^b, in which zero wins. Where the power alone is out of range, c goes between its two halves.
INLINE vec scaled_pow(vec c, vec a, vec b) {
  const vec power = v_pow(a, b), y = v_mul_or_zero(c, power);
  const mask out_of_range = v_lt(v_abs(power), v_number(REAL_MIN)) | v_is_infinite(power);
  if (!v_any(out_of_range)) return y;
  const vec half = root_of_power(a, b);
  return v_where(out_of_range, v_mul_or_zero(v_mul_or_zero(c, half), v_copysign(half, power)), y);
}

// b a^(b - 1). Rounding b - 1 would cost up to ln a ULP, so where it is inexact this is b a^b / a.
INLINE vec v_pow_slope_a(vec a, vec b) {
  const mask divides = v_ne(v_sum_error(b, v_number(-1)), v_number(0)) & v_ne(a, v_number(0)) & ~v_is_infinite(a);
  return v_div_or_zero(scaled_pow(b, a, v_where(divides, b, b - 1)), v_where(divides, a, v_number(1)));
}

// a^b ln a. At 0^0 it is 0, as in PyTorch.
INLINE vec v_pow_slope_b(vec a, vec b) {
  return v_zero_where(v_eq(a, v_number(0)) & v_eq(b, v_number(0)), scaled_pow(v_log(a), a, b));
}

// ---- Division ----

// a - b floor(a / b), which has b's sign. fmod is exact, but has a's.
INLINE vec v_remainder(vec a, vec b) {
  for (int i = 0; i < LANES; i++) a[i] = BY_TYPE(fmodf, fmod)(a[i], b[i]);
  return v_where(v_ne(a, v_number(0)) & (v_lt(a, v_number(0)) ^ v_lt(b, v_number(0))), a + b, a);
}

// ---- The length and angle of (a, b) ----

INLINE vec larger_size(vec a, vec b) { return v_max(v_abs(a), v_abs(b)); }

// A power of two that, multiplying both, keeps a^2 + b^2 in range.
INLINE vec scale_for_squares(vec a, vec b) {
  const double limit = BY_TYPE(0x1p60, 0x1p500), scale = BY_TYPE(0x1p90, 0x1p600);
  const vec size = larger_size(a, b);
  return v_where(v_gt(size, v_number(limit)), v_number(1 / scale),
                 v_where(v_lt(size, v_number(1 / limit)), v_number(scale), v_number(1)));
}

INLINE vec sum_of_squares(vec a, vec b) { return v_fma(a, a, b * b); }

INLINE vec v_hypot(vec a, vec b) {
  const vec scale = scale_for_squares(a, b), y = v_sqrt(sum_of_squares(a * scale, b * scale)) / scale;
  return v_where(v_is_infinite(a) | v_is_infinite(b), v_number(INFINITY), y);
}

// a / hypot(a, b), and 0 at the origin. Beside an infinity, which counts as 1, any finite number is 0.
INLINE vec v_hypot_slope(vec a, vec b) {
  const mask infinite = v_is_infinite(a) | v_is_infinite(b);
  const vec scale = v_where(v_gt(larger_size(a, b), v_number(1)), v_number(0.5), v_number(0x1p60));
  a = v_where(v_is_infinite(a), v_sign(a), a * v_zero_where(infinite, scale));
  b = v_where(v_is_infinite(b), v_sign(b), b * v_zero_where(infinite, scale));
  return v_div_or_zero(a, v_hypot(a, b));
}

INLINE vec v_atan2(vec a, vec b) { return sleef_atan2(a, b); }

// b / (a^2 + b^2), and 0 at the origin.
INLINE vec v_atan2_slope(vec a, vec b) {
  const vec scale = scale_for_squares(a, b);
  return v_div_or_zero(b * scale, sum_of_squares(a * scale, b * scale)) * scale;
}

// ---- Exponentials of a rounded number. The rounding, which they would magnify, is put back. ----

// a - b, and 0 for equal infinities.
INLINE vec gap(vec a, vec b) { return v_zero_where(v_eq(a, b), a - b); }

INLINE vec v_logaddexp(vec a, vec b) { return v_max(a, b) + v_log1p(v_decay(-v_abs(gap(a, b)))); }

// sigmoid(a - b), and 0 if a is -inf, whatever b is.
INLINE vec v_logaddexp_slope(vec a, vec b) {
  const vec y = v_sigmoid(gap(a, b));
  return v_zero_where(v_eq(a, v_number(-INFINITY)), v_corrected(y, (1 - y) * v_sum_error(a, -b)));
}

// e^(a / b)
INLINE vec v_exp_quotient(vec a, vec b) {
  const vec quotient = a / b;
  return v_corrected(v_exp(quotient), v_exact_fma(-quotient, b, a) / b);
}
