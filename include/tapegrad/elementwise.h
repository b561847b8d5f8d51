// Elementwise operations. Those with several tensors broadcast them as NumPy does, or fail with TG_ERROR_SHAPE.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Arithmetic. Integers wrap around. ----

// a + b
tg_tensor tg_add(tg_tensor a, tg_tensor b);
// a - b
tg_tensor tg_sub(tg_tensor a, tg_tensor b);
// a b
tg_tensor tg_mul(tg_tensor a, tg_tensor b);
// a / b. True division: integers give f32.
tg_tensor tg_div(tg_tensor a, tg_tensor b);
// a / b, computed in f64 and rounded once to `result`. TG_ERROR_DTYPE unless that is a float type.
tg_tensor tg_true_divide(tg_tensor a, tg_tensor b, tg_dtype result);
// -x
tg_tensor tg_neg(tg_tensor x);
// |x|, with slope 0 at 0.
tg_tensor tg_abs(tg_tensor x);
// -1, 0 or 1; 0 for NaN. Its slope is 0.
tg_tensor tg_sign(tg_tensor x);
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
// x^2
tg_tensor tg_square(tg_tensor x);
// a^b
tg_tensor tg_pow(tg_tensor a, tg_tensor b);
// e^x
tg_tensor tg_exp(tg_tensor x);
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

// ---- Hyperbolic functions ----

// (e^x - e^-x) / 2
tg_tensor tg_sinh(tg_tensor x);
// (e^x + e^-x) / 2
tg_tensor tg_cosh(tg_tensor x);
// sinh x / cosh x
tg_tensor tg_tanh(tg_tensor x);

// ---- Activations ----

// max(x, 0), with slope 0 at 0.
tg_tensor tg_relu(tg_tensor x);
// 1 / (1 + e^-x)
tg_tensor tg_sigmoid(tg_tensor x);
// ln sigmoid(x)
tg_tensor tg_log_sigmoid(tg_tensor x);
// ln(1 + e^x), with no threshold.
tg_tensor tg_softplus(tg_tensor x);
// x Phi(x), where Phi is the standard normal distribution function.
tg_tensor tg_gelu(tg_tensor x);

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
// x == c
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
tg_tensor tg_cast(tg_tensor x, tg_dtype dtype);
// x as a constant: the same storage, but no gradient passes.
tg_tensor tg_detach(tg_tensor x);

TG_END_DECLARATIONS
