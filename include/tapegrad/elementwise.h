// Elementwise operations. Those with several tensors broadcast them as NumPy does, or fail with TG_ERROR_SHAPE.
// Unless a comment says that they keep their type, integers give f32. Outside a function's domain the result is NaN,
// not an error. A result lives until its tape is rewound past it.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Arithmetic. Integers keep their type, except in division, and wrap around. ----

// a + b
tg_tensor tg_add(tg_tensor a, tg_tensor b);
// a - b
tg_tensor tg_sub(tg_tensor a, tg_tensor b);
// a b
tg_tensor tg_mul(tg_tensor a, tg_tensor b);
// a / b. True division: integers give f32. The slope in b comes from the quotient, and loses digits if that is
// subnormal.
tg_tensor tg_div(tg_tensor a, tg_tensor b);
// a / b, computed in f64 and rounded once to `result`. TG_ERROR_DTYPE unless that is a float type.
tg_tensor tg_true_divide(tg_tensor a, tg_tensor b, tg_dtype result);
// a - b floor(a / b), which has b's sign, as Python's % does. A b of 0 gives NaN, or among integers TG_ERROR_ARGUMENT.
tg_tensor tg_remainder(tg_tensor a, tg_tensor b);
// -x
tg_tensor tg_neg(tg_tensor x);
// |x|, with slope 0 at 0.
tg_tensor tg_abs(tg_tensor x);
// -1, 0 or 1; 0 for NaN. Its slope is 0.
tg_tensor tg_sign(tg_tensor x);
// The nearest whole number at or below x. Its slope is 0.
tg_tensor tg_floor(tg_tensor x);
// The nearest whole number at or above x. Its slope is 0.
tg_tensor tg_ceil(tg_tensor x);
// The nearest whole number; a half goes to the even one. Its slope is 0.
tg_tensor tg_round(tg_tensor x);
// The larger of a and b, or NaN if either is. Equal inputs share the gradient.
tg_tensor tg_maximum(tg_tensor a, tg_tensor b);
// The smaller of a and b, likewise.
tg_tensor tg_minimum(tg_tensor a, tg_tensor b);

// ---- Arithmetic with a plain number. It counts as a float, so an integer x gives f32. ----

// x + c
tg_tensor tg_add_scalar(tg_tensor x, double c);
// x - c
tg_tensor tg_sub_scalar(tg_tensor x, double c);
// c - x
tg_tensor tg_scalar_sub(double c, tg_tensor x);
// x c
tg_tensor tg_mul_scalar(tg_tensor x, double c);
// x / c
tg_tensor tg_div_scalar(tg_tensor x, double c);
// c / x
tg_tensor tg_scalar_div(double c, tg_tensor x);
// x^c
tg_tensor tg_pow_scalar(tg_tensor x, double c);
// c^x
tg_tensor tg_scalar_pow(double c, tg_tensor x);
// min(max(x, low), high), with slope 1 at both bounds. A bound may be infinite; NaN is TG_ERROR_ARGUMENT.
tg_tensor tg_clamp(tg_tensor x, double low, double high);

// ---- Powers, exponentials and logarithms ----

// 1 / x
tg_tensor tg_reciprocal(tg_tensor x);
// The square root.
tg_tensor tg_sqrt(tg_tensor x);
// 1 / sqrt(x)
tg_tensor tg_rsqrt(tg_tensor x);
// x^2. Integers keep their type.
tg_tensor tg_square(tg_tensor x);
// a^b, with 0^0 = 1. Integers keep their type, so a negative power is 0 unless a is 1 or -1.
tg_tensor tg_pow(tg_tensor a, tg_tensor b);
// e^x
tg_tensor tg_exp(tg_tensor x);
// 2^x
tg_tensor tg_exp2(tg_tensor x);
// e^x - 1, accurate for small x.
tg_tensor tg_expm1(tg_tensor x);
// ln x
tg_tensor tg_log(tg_tensor x);
// The logarithm to base 2.
tg_tensor tg_log2(tg_tensor x);
// The logarithm to base 10.
tg_tensor tg_log10(tg_tensor x);
// ln(1 + x), accurate for small x.
tg_tensor tg_log1p(tg_tensor x);
// a ln b, and 0 where a is 0 unless b is NaN.
tg_tensor tg_xlogy(tg_tensor a, tg_tensor b);
// ln(x / (1 - x)), the inverse of sigmoid.
tg_tensor tg_logit(tg_tensor x);
// ln(e^a + e^b), without overflow. An input of -inf gets a zero gradient.
tg_tensor tg_logaddexp(tg_tensor a, tg_tensor b);

// ---- Trigonometry, in radians ----

// The sine.
tg_tensor tg_sin(tg_tensor x);
// The cosine.
tg_tensor tg_cos(tg_tensor x);
// The tangent.
tg_tensor tg_tan(tg_tensor x);
// The inverse sine, from -pi/2 to pi/2.
tg_tensor tg_asin(tg_tensor x);
// The inverse cosine, from 0 to pi.
tg_tensor tg_acos(tg_tensor x);
// The inverse tangent, from -pi/2 to pi/2.
tg_tensor tg_atan(tg_tensor x);
// The angle of the point (b, a), from -pi to pi. At the origin both slopes are 0.
tg_tensor tg_atan2(tg_tensor a, tg_tensor b);
// sqrt(a^2 + b^2), without early overflow. At the origin both slopes are 0, and the second derivatives NaN.
tg_tensor tg_hypot(tg_tensor a, tg_tensor b);

// ---- Hyperbolic functions ----

// (e^x - e^-x) / 2
tg_tensor tg_sinh(tg_tensor x);
// (e^x + e^-x) / 2
tg_tensor tg_cosh(tg_tensor x);
// sinh x / cosh x
tg_tensor tg_tanh(tg_tensor x);
// The inverse of sinh.
tg_tensor tg_asinh(tg_tensor x);
// The inverse of cosh, for x >= 1.
tg_tensor tg_acosh(tg_tensor x);
// The inverse of tanh, for |x| <= 1.
tg_tensor tg_atanh(tg_tensor x);

// ---- Special functions ----

// The error function.
tg_tensor tg_erf(tg_tensor x);
// 1 - erf x, accurate for large x.
tg_tensor tg_erfc(tg_tensor x);
// The inverse of erf, for |x| <= 1.
tg_tensor tg_erfinv(tg_tensor x);
// ln |Gamma(x)|; inf at 0 and the negative integers.
tg_tensor tg_lgamma(tg_tensor x);
// The slope of tg_lgamma; -inf at 0, and NaN at the negative integers.
tg_tensor tg_digamma(tg_tensor x);

// ---- Activations. A plain number that is not finite is TG_ERROR_ARGUMENT. ----

// max(x, 0), with slope 0 at 0. Integers keep their type.
tg_tensor tg_relu(tg_tensor x);
// x clamped to [0, 6], with slope 0 at both ends. Integers keep their type.
tg_tensor tg_relu6(tg_tensor x);
// x for x > 0, else slope x.
tg_tensor tg_leaky_relu(tg_tensor x, double slope);
// leaky_relu with slopes that get a gradient: one, or a vector with one for each channel of an x that is
// [batch, channels, ...]. Any other shape is TG_ERROR_SHAPE.
tg_tensor tg_prelu(tg_tensor x, tg_tensor slope);
// x for x > 0, else alpha (e^x - 1).
tg_tensor tg_elu(tg_tensor x, double alpha);
// x for x > 0, else alpha (e^(x / alpha) - 1). An alpha of 0 is TG_ERROR_ARGUMENT.
tg_tensor tg_celu(tg_tensor x, double alpha);
// 1.0507... elu(x, 1.6732...), which keeps a mean of 0 and a variance of 1.
tg_tensor tg_selu(tg_tensor x);
// x clamped to [-1, 1], with slope 0 at both ends. Integers keep their type.
tg_tensor tg_hardtanh(tg_tensor x);
// (x + 3) / 6 clamped to [0, 1], with slope 0 at -3 and 3.
tg_tensor tg_hardsigmoid(tg_tensor x);
// x hardsigmoid(x), with slope 0 at -3 and 1 at 3.
tg_tensor tg_hardswish(tg_tensor x);
// 1 / (1 + e^-x)
tg_tensor tg_sigmoid(tg_tensor x);
// ln sigmoid(x)
tg_tensor tg_log_sigmoid(tg_tensor x);
// ln(1 + e^x), with no threshold.
tg_tensor tg_softplus(tg_tensor x);
// x Phi(x), where Phi is the standard normal distribution function.
tg_tensor tg_gelu(tg_tensor x);
// x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, an approximation of gelu.
tg_tensor tg_gelu_tanh(tg_tensor x);
// x sigmoid(x)
tg_tensor tg_silu(tg_tensor x);
// x tanh(softplus(x))
tg_tensor tg_mish(tg_tensor x);
// x / (1 + |x|)
tg_tensor tg_softsign(tg_tensor x);

// ---- Comparisons and choices. Comparisons give bool. ----

// a == b
tg_tensor tg_eq(tg_tensor a, tg_tensor b);
// a != b
tg_tensor tg_ne(tg_tensor a, tg_tensor b);
// a < b
tg_tensor tg_lt(tg_tensor a, tg_tensor b);
// a <= b
tg_tensor tg_le(tg_tensor a, tg_tensor b);
// a > b
tg_tensor tg_gt(tg_tensor a, tg_tensor b);
// a >= b
tg_tensor tg_ge(tg_tensor a, tg_tensor b);
// x == c. Here and below, c is rounded to a float x's type, and any other x is compared in f64.
tg_tensor tg_eq_scalar(tg_tensor x, double c);
// x != c
tg_tensor tg_ne_scalar(tg_tensor x, double c);
// x < c
tg_tensor tg_lt_scalar(tg_tensor x, double c);
// x <= c
tg_tensor tg_le_scalar(tg_tensor x, double c);
// x > c
tg_tensor tg_gt_scalar(tg_tensor x, double c);
// x >= c
tg_tensor tg_ge_scalar(tg_tensor x, double c);
// Whether x is NaN.
tg_tensor tg_isnan(tg_tensor x);
// Whether x is infinite, of either sign.
tg_tensor tg_isinf(tg_tensor x);
// Whether x is zero.
tg_tensor tg_logical_not(tg_tensor x);
// Whether both are non-zero.
tg_tensor tg_logical_and(tg_tensor a, tg_tensor b);
// Whether either is non-zero.
tg_tensor tg_logical_or(tg_tensor a, tg_tensor b);
// Whether exactly one is non-zero.
tg_tensor tg_logical_xor(tg_tensor a, tg_tensor b);
// a where the condition, of any type, is non-zero, and b elsewhere. The branch not taken gets a zero gradient.
tg_tensor tg_where(tg_tensor condition, tg_tensor a, tg_tensor b);

// ---- Types ----

// x in another type. To a float it rounds to nearest, and to bool it tests for non-zero. To an integer it drops the
// fraction and wraps; NaN gives 0, and a float beyond i64 counts as the nearest i64.
// If x has that type already, it is returned itself.
tg_tensor tg_cast(tg_tensor x, tg_dtype dtype);
// x as a constant: the same storage, but no gradient passes.
tg_tensor tg_detach(tg_tensor x);

TG_END_DECLARATIONS
