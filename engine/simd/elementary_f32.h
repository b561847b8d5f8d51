// Exponentials, logarithms, sines and the normal distribution in f32, as inline polynomials: training runs on these.
// All are right with or without a fused multiply-add.
#pragma once

#include "engine/simd/approximation.h"

typedef uint32_t bit_pattern __attribute__((vector_size(VECTOR_BYTES)));
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };

// Each high part is short enough to multiply by an exponent exactly.
#define LN_2_HIGH 0x1.62e4p-1
#define LOG10_2_HIGH 0x1.3441p-2

// 2^n, for n from -126 to 127 in the low bits.
INLINE vec power_of_two(bit_pattern n) { return (vec)((n + EXPONENT_BIAS) << FRACTION_BITS); }

// ---- Exponentials ----

// x = n ln 2 + r, with |r| <= ln(2) / 2
typedef struct {
  bit_pattern n;  // in the low 22 bits
  vec r;
} exp_parts;

INLINE exp_parts split_for_exp(vec x) {
  const vec shift = v_number(0x1.8p23);  // adding it rounds to a whole number, which ends up in the low bits
  const vec shifted = v_fma(x, v_number(M_LOG2E), shift), n = shifted - shift;
  return (exp_parts){(bit_pattern)shifted, v_fma(n, v_number(LN_2_HIGH - M_LN2), v_fma(n, v_number(-LN_2_HIGH), x))};
}

INLINE vec small_expm1(vec r) { return v_fma(r * r, POLYNOMIAL(r, EXP), r); }

// 2^n goes in as two factors, so that the result can be subnormal or overflow.
INLINE vec v_exp(vec x) {
  const exp_parts parts = split_for_exp(v_min(v_number(89), v_max(v_number(-104), x)));
  const bit_pattern half = parts.n >> 1;
  const vec scale = power_of_two(half);
  return v_fma(small_expm1(parts.r), scale, scale) * power_of_two(parts.n - half);
}

// e^x for x <= 0
INLINE vec v_decay(vec x) {
  const exp_parts parts = split_for_exp(v_max(v_number(-104), x));
  const vec scale = power_of_two(parts.n + 64);
  return v_fma(small_expm1(parts.r), scale, scale) * 0x1p-64F;
}

// e^2|x| = scale (1 + growth), up to an |x| whose e^4|x| is still finite. tanh and its slope share it.
#define TANH_LIMIT 21
typedef struct {
  vec scale, growth;
} tanh_parts;

INLINE tanh_parts split_for_tanh(vec x) {
  const exp_parts parts = split_for_exp(2 * v_min(v_number(TANH_LIMIT), v_abs(x)));
  return (tanh_parts){power_of_two(parts.n), small_expm1(parts.r)};
}

// tanh |x| = (e^2|x| - 1) / (e^2|x| + 1)
INLINE vec v_tanh(vec x) {
  const tanh_parts parts = split_for_tanh(x);
  const vec excess = v_fma(parts.growth, parts.scale, parts.scale - 1);
  return v_copysign(excess / (excess + 2), x);
}

// sech^2 x = 4 e^2|x| / (e^2|x| + 1)^2
INLINE vec v_sech2(vec x) {
  const tanh_parts parts = split_for_tanh(x);
  const vec large = v_fma(parts.growth, parts.scale, parts.scale), y = 4 * large / v_fma(large, large + 2, v_number(1));
  return RARELY(v_gt(v_abs(x), v_number(TANH_LIMIT)), sech2_from(v_decay(-2 * v_abs(x))), y);
}

// The addition formula f(n ln 2 + r) = f(n ln 2) cosh r + f'(n ln 2) sinh r, where f is cosh (sign 1) or sinh (-1).
#define HYPERBOLIC_LIMIT 86
INLINE vec hyperbolic(vec size, real sign) {
  const exp_parts parts = split_for_exp(size);
  const vec rising = power_of_two(parts.n - 1), falling = sign * power_of_two(-parts.n - 1);
  const vec f = rising + falling, slope = rising - falling, r = parts.r, square = r * r;
  const vec sinh_r = v_fma(r * square, POLYNOMIAL(square, SINH), r);
  return f + v_fma(slope, sinh_r, f * square * POLYNOMIAL(square, COSH));
}
INLINE vec moderate_sinh(vec size) { return hyperbolic(size, -1); }
INLINE vec moderate_cosh(vec size) { return hyperbolic(size, 1); }

// ---- Sines. Taking quarter turns from x needs a fused multiply-add, and an x that is not huge. ----

#define SINE_LIMIT 0x1p16

// sin(size + quarters pi / 2). With size = n pi / 2 + r + low, it is the sine or cosine of r + low, |r| <= pi / 4.
INLINE vec moderate_sine(vec size, uint32_t quarters) {
  const vec shift = v_number(0x1.8p23), shifted = v_fma(size, v_number(M_2_PI), shift), n = shifted - shift;
  const vec high = v_fma(n, v_number(-HALF_PI_HIGH), size), middle = n * HALF_PI_MIDDLE, r = high - middle;
  const vec lost = ((high - r) - middle) - v_fma(n, v_number(HALF_PI_MIDDLE), -middle);
  const vec low = v_fma(n, v_number(-HALF_PI_LOW), lost), square = r * r;
  const vec sine = r + v_fma(r * square, POLYNOMIAL(square, SIN), low);
  const vec cosine = v_fma(r, -0.5F * r, v_number(1)) + v_fma(square * square, POLYNOMIAL(square, COS), -r * low);
  const bit_pattern turns = (bit_pattern)shifted + quarters;
  return (vec)((bit_pattern)v_where((mask)(turns << 31) >> 31, cosine, sine) ^ (turns >> 1 << 31));
}

INLINE vec v_sin(vec x) {
  if (!HAS_FMA) return sleef_sin(x);
  const vec y = (vec)((mask)moderate_sine(v_abs(x), 0) ^ ((mask)x & (mask)v_number(-0.0)));
  return RARELY(~v_le(v_abs(x), v_number(SINE_LIMIT)), sleef_sin(x), y);
}

INLINE vec v_cos(vec x) {
  if (!HAS_FMA) return sleef_cos(x);
  const vec y = moderate_sine(v_abs(x), 1);
  return RARELY(~v_le(v_abs(x), v_number(SINE_LIMIT)), sleef_cos(x), y);
}

// ---- Logarithms ----

INLINE mask is_positive_normal(vec x) { return v_ge(x, v_number(REAL_MIN)) & v_le(x, v_number(REAL_MAX)); }

// The n for which x / 2^n is from sqrt(1/2) to sqrt(2).
INLINE mask nearest_exponent(vec x) {
  return (mask)((bit_pattern)x - (bit_pattern)v_number(M_SQRT1_2)) >> FRACTION_BITS;
}

// log(2^n (1 + f)) in the base in which e and 2 have the given logarithms.
INLINE vec log_of_parts(mask exponent, vec f, double of_e, double of_2, double of_2_high) {
  const vec n = __builtin_convertvector(exponent, vec), ln = v_fma(f * f, POLYNOMIAL(f, LOG), f);
  return v_fma(n, v_number(of_2_high), v_fma(n, v_number(of_2 - of_2_high), ln * (real)of_e));
}

INLINE vec logarithm(vec x, double of_e, double of_2, double of_2_high, vec (*elsewhere)(vec)) {
  const mask n = nearest_exponent(x);
  const vec f = (vec)((bit_pattern)x - ((bit_pattern)n << FRACTION_BITS)) - 1;
  const vec y = log_of_parts(n, f, of_e, of_2, of_2_high);
  return RARELY(~is_positive_normal(x), elsewhere(x), y);
}

INLINE vec v_log(vec x) { return logarithm(x, 1, M_LN2, LN_2_HIGH, sleef_log); }
INLINE vec v_log2(vec x) { return logarithm(x, M_LOG2E, 1, 1, sleef_log2); }
INLINE vec v_log10(vec x) { return logarithm(x, M_LOG10E, M_LN2 / M_LN10, LOG10_2_HIGH, sleef_log10); }

// 1 + x only chooses the exponent. The fraction comes from x itself, so no digit of x is lost.
INLINE vec moderate_log1p(vec x) {
  const mask n = nearest_exponent(1 + x);
  const vec scale = power_of_two(-(bit_pattern)n);
  return v_copysign(log_of_parts(n, v_fma(x, scale, scale - 1), 1, M_LN2, LN_2_HIGH), x);
}

// ---- The normal distribution. Its tail is e^(-a^2 / 2) times a function that is smooth in u. ----

typedef struct {
  vec a, u, decay;
} tail_parts;

INLINE tail_parts split_for_tail(vec x) {
  const vec a = v_min(v_number(LAST_NORMAL_TAIL), v_abs(x));
  return (tail_parts){a, a / (a + MILLS_CENTRE), v_decay(-0.5F * a * a)};
}

// For an f with f(x) + f(-x) = 1.
INLINE vec from_left_tail(vec x, vec tail) { return v_where(v_lt(x, v_number(0)), tail, 1 - tail); }

INLINE vec v_normal_cdf(vec x) {
  const tail_parts parts = split_for_tail(x);
  const vec smooth = POLYNOMIAL(parts.u, NORMAL_TAIL);
  return from_left_tail(x, v_fma(-parts.u, smooth, smooth) * parts.decay);
}

INLINE vec v_gelu_slope(vec x) {
  const tail_parts parts = split_for_tail(x);
  return from_left_tail(x, (parts.a + (real)GELU_ROOT) * POLYNOMIAL(parts.u, GELU_TAIL) * parts.decay);
}
