// Exponentials.
#include "ops/rule/elementwise.h"

// d/dx e^x = e^x
INLINE vec exp_slope(vec x, vec y) { return y; }
RULE(exp_rule)(const call *k) { unary(k, v_exp, exp_slope); }

// d/dx 2^x = 2^x ln 2. It is finite for a while after 2^x is not.
INLINE vec exp2_slope(vec x, vec y) { return v_pow_slope_b(v_number(2), x); }
RULE(exp2_rule)(const call *k) { unary(k, v_exp2, exp2_slope); }

// d/dx (e^x - 1) = e^x
INLINE vec expm1_slope(vec x, vec y) { return v_exp(x); }
RULE(expm1_rule)(const call *k) { unary(k, v_expm1, expm1_slope); }

// d ln(e^a + e^b) = sigmoid(a - b) da + sigmoid(b - a) db
INLINE vec logaddexp_slope_a(vec a, vec b, vec y) { return v_logaddexp_slope(a, b); }
INLINE vec logaddexp_slope_b(vec a, vec b, vec y) { return v_logaddexp_slope(b, a); }
RULE(logaddexp_rule)(const call *k) { binary(k, v_logaddexp, logaddexp_slope_a, logaddexp_slope_b); }

// d sigmoid(a - b) = sech^2((a - b) / 2) (da - db) / 4, and 0 between equal infinities too
INLINE vec logaddexp_slope_aa(vec a, vec b, vec y) {
  const vec apart = v_where(v_eq(v_abs(a), v_number(INFINITY)), a, v_sub(a, b));
  return v_mul(v_sech2(v_mul(apart, v_number(0.5))), v_number(0.25));
}
INLINE vec logaddexp_slope_ab(vec a, vec b, vec y) { return v_neg(logaddexp_slope_aa(a, b, y)); }
RULE(logaddexp_slope_rule)(const call *k) { binary(k, v_logaddexp_slope, logaddexp_slope_aa, logaddexp_slope_ab); }

// d/da e^(a / b) = e^(a / b) / b
INLINE vec exp_quotient_slope(vec a, vec b, vec y) { return v_div(y, b); }
RULE(exp_quotient_rule)(const call *k) { binary(k, v_exp_quotient, exp_quotient_slope, NULL); }

#if !IN_KERNELS

TEXTBOOK_2(logaddexp_slope_textbook, v_sigmoid(v_sub(a, b)))
TEXTBOOK_2(exp_quotient_textbook, v_exp(v_div(a, b)))

// Values in exported C.
static const char EXP_F32_C[] =
    "int32_t n;\n"
    "const $real e = 1 + $exp_parts($choose(x > 89, 89, $choose(x > -104, x, 0)), &n);\n"
    "return $choose(x > -104, e * $power_of_two(n / 2) * $power_of_two(n - n / 2), $choose(x < 0, 0, x));\n";

static const char LOGADDEXP_C[] = "$choose(a > b, a, b) + log1p$f($exp(-fabs$f($choose(a == b, 0, a - b))))";

static const char LOGADDEXP_SLOPE_C[] = "$choose(a == -($real)INFINITY, 0, $sigmoid($choose(a == b, 0, a - b)))";

OPERATION(exp_op) = {.name = "exp", ELEMENTWISE(exp_rule, .arity = 1, .c = "exp$f(x)", .f32_c = EXP_F32_C)};
OPERATION(exp2_op) = {.name = "exp2", ELEMENTWISE(exp2_rule, .arity = 1, .c = "exp2$f(x)")};
OPERATION(expm1_op) = {.name = "expm1", ELEMENTWISE(expm1_rule, .arity = 1, .c = "expm1$f(x)")};
OPERATION(logaddexp_op) = {.name = "logaddexp", ELEMENTWISE(logaddexp_rule, .arity = 2, .c = LOGADDEXP_C)};
OPERATION(logaddexp_slope_op) = {
    .name = "logaddexp_slope",
    ELEMENTWISE(logaddexp_slope_rule, .arity = 2, .textbook = logaddexp_slope_textbook, .c = LOGADDEXP_SLOPE_C),
    .internal = true};
OPERATION(exp_quotient_op) = {
    .name = "exp_quotient",
    ELEMENTWISE(exp_quotient_rule, .arity = 2, .parameters = 1, .textbook = exp_quotient_textbook, .c = "$exp(a / b)"),
    .internal = true};

tg_tensor tg_exp(tg_tensor x) { return run_unary(&exp_op, x); }
tg_tensor tg_exp2(tg_tensor x) { return run_unary(&exp2_op, x); }
tg_tensor tg_expm1(tg_tensor x) { return run_unary(&expm1_op, x); }
tg_tensor tg_logaddexp(tg_tensor a, tg_tensor b) { return run_binary(&logaddexp_op, a, b); }
tg_tensor tgi_logaddexp_slope(tg_tensor a, tg_tensor b) { return run_binary(&logaddexp_slope_op, a, b); }
tg_tensor tgi_exp_quotient(tg_tensor a, tg_tensor b) { return run_binary(&exp_quotient_op, a, b); }

#endif
