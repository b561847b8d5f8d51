// Smooth activations. gelu is in gaussian.simd.c.
#include "ops/rule/elementwise.h"

// d/dx sigmoid(x) = sigmoid(x) sigmoid(-x) = sech^2(x / 2) / 4
INLINE vec sigmoid_slope(vec x, vec y) { return v_sigmoid_slope(x); }
RULE(sigmoid_rule)(const call *k) { unary_saving(k, v_sigmoid, sigmoid_slope); }

// d/dx ln(1 + e^x) = sigmoid(x)
INLINE vec softplus_slope(vec x, vec y) { return v_sigmoid(x); }
RULE(softplus_rule)(const call *k) { unary(k, v_softplus, softplus_slope); }

// d/dx ln sigmoid(x) = sigmoid(-x)
INLINE vec log_sigmoid_value(vec x) { return v_neg(v_softplus(v_neg(x))); }
INLINE vec log_sigmoid_slope(vec x, vec y) { return v_sigmoid(v_neg(x)); }
RULE(log_sigmoid_rule)(const call *k) { unary(k, log_sigmoid_value, log_sigmoid_slope); }

// d/dx x sigmoid(x) = sigmoid(x) + x sigmoid'(x)
INLINE vec silu_value(vec x) { return v_mul_or_zero(x, v_sigmoid(x)); }
INLINE vec silu_slope(vec x, vec y) { return v_add(v_sigmoid(x), v_mul_or_zero(x, sigmoid_slope(x, y))); }
RULE(silu_rule)(const call *k) { unary_saving(k, silu_value, silu_slope); }

// d/dx x / (1 + |x|) = 1 / (1 + |x|)^2
INLINE vec softsign_slope(vec x, vec y) { return v_square(v_div(v_number(1), v_add(v_number(1), v_abs(x)))); }
RULE(softsign_rule)(const call *k) { unary(k, v_softsign, softsign_slope); }

// With s = softplus(x), d/dx x tanh s = tanh s + x sech^2(s) sigmoid(x)
INLINE vec mish_slope(vec x, vec y) { return v_mish_slope(x); }
RULE(mish_rule)(const call *k) { unary(k, v_mish, mish_slope); }

// mish''(x) = (2 + x (sigmoid(-x) - 2 sigmoid(x) tanh s)) sech^2(s) sigmoid(x)
INLINE vec mish_curvature(vec x, vec y) {
  const vec s = v_softplus(x), rate = v_sigmoid(x);
  const vec bend = v_sub(v_sigmoid(v_neg(x)), v_mul(v_mul(v_number(2), rate), v_tanh(s)));
  return v_mul_or_zero(v_add(v_number(2), v_mul(x, bend)), v_mul(v_sech2(s), rate));
}
RULE(mish_slope_rule)(const call *k) { unary(k, v_mish_slope, mish_curvature); }

#if !IN_KERNELS

TEXTBOOK_1(mish_slope_textbook, v_add(v_tanh(v_softplus(x)), v_mul(v_mul(x, v_sech2(v_softplus(x))), v_sigmoid(x))))

// Values in exported C.
static const char SIGMOID_C[] =
    "const $real small = $exp(-fabs$f(x));\n"
    "return $choose(x < 0, small, 1) / (1 + small);\n";

static const char SOFTSIGN_C[] = "$choose(isinf(x), copysign$f(1, x), x / (1 + fabs$f(x)))";

static const char MISH_C[] =
    "const $real e = $exp($choose(x > 21, 21, x)), top = e * (e + 2);\n"
    "return $mul_or_zero(x, top / (top + 2));\n";

static const char MISH_SLOPE_C[] =
    "const $real s = $softplus(x);\n"
    "return $tanh(s) + $mul_or_zero(x, $sech2(s) * $sigmoid(x));\n";

OPERATION(sigmoid_op) = {.name = "sigmoid", SAVING_SLOPE(sigmoid_rule, .c = SIGMOID_C)};
OPERATION(softplus_op) = {
    .name = "softplus",
    ELEMENTWISE(softplus_rule, .arity = 1, .c = "$choose(x > 0, x, 0) + log1p$f($exp(-fabs$f(x)))")};
OPERATION(log_sigmoid_op) = {.name = "log_sigmoid", ELEMENTWISE(log_sigmoid_rule, .arity = 1)};
OPERATION(silu_op) = {.name = "silu", SAVING_SLOPE(silu_rule)};
OPERATION(softsign_op) = {.name = "softsign", ELEMENTWISE(softsign_rule, .arity = 1, .c = SOFTSIGN_C)};
OPERATION(mish_op) = {.name = "mish", ELEMENTWISE(mish_rule, .arity = 1, .c = MISH_C)};
OPERATION(mish_slope_op) = {
    .name = "mish_slope",
    ELEMENTWISE(mish_slope_rule, .arity = 1, .textbook = mish_slope_textbook, .c = MISH_SLOPE_C),
    .internal = true};

tg_tensor tg_sigmoid(tg_tensor x) { return run_unary(&sigmoid_op, x); }
tg_tensor tg_softplus(tg_tensor x) { return run_unary(&softplus_op, x); }
tg_tensor tg_log_sigmoid(tg_tensor x) { return run_unary(&log_sigmoid_op, x); }
tg_tensor tg_silu(tg_tensor x) { return run_unary(&silu_op, x); }
tg_tensor tg_softsign(tg_tensor x) { return run_unary(&softsign_op, x); }
tg_tensor tg_mish(tg_tensor x) { return run_unary(&mish_op, x); }
tg_tensor tgi_mish_slope(tg_tensor x) { return run_unary(&mish_slope_op, x); }

#endif
