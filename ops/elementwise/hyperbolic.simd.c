// Hyperbolic functions and their inverses.
#include "ops/rule/elementwise.h"

// d/dx sinh x = cosh x
INLINE vec sinh_slope(vec x, vec y) { return v_cosh_from_sinh(x, y); }
RULE(sinh_rule)(const call *k) { unary(k, v_sinh, sinh_slope); }

// d/dx cosh x = sinh x
INLINE vec cosh_slope(vec x, vec y) { return v_sinh(x); }
RULE(cosh_rule)(const call *k) { unary(k, v_cosh, cosh_slope); }

// d/dx tanh x = sech^2 x. Written as 1 - y^2, it would be 0 from x = 10 on.
INLINE vec tanh_slope(vec x, vec y) { return v_sech2(x); }
RULE(tanh_rule)(const call *k) { unary_saving(k, v_tanh, tanh_slope); }

// d/dx sech^2 x = -2 tanh x sech^2 x
INLINE vec sech2_slope(vec x, vec y) { return v_mul(v_mul(v_number(-2), v_tanh(x)), y); }
RULE(sech2_rule)(const call *k) { unary_saving(k, v_sech2, sech2_slope); }

// d/dx asinh x = 1 / sqrt(1 + x^2), where x^2 must not overflow
INLINE vec asinh_slope(vec x, vec y) { return v_div(v_number(1), v_hypot(v_number(1), x)); }
RULE(asinh_rule)(const call *k) { unary(k, v_asinh, asinh_slope); }

// d/dx acosh x = 1 / sqrt(x^2 - 1), likewise
INLINE vec acosh_slope(vec x, vec y) {
  return v_div(v_div(v_number(1), v_sqrt(v_sub(x, v_number(1)))), v_sqrt(v_add(x, v_number(1))));
}
RULE(acosh_rule)(const call *k) { unary(k, v_acosh, acosh_slope); }

// d/dx atanh x = 1 / (1 - x^2)
INLINE vec atanh_slope(vec x, vec y) { return v_div(v_number(1), v_one_minus_square(x)); }
RULE(atanh_rule)(const call *k) { unary(k, v_atanh, atanh_slope); }

#if !IN_KERNELS

// Values in exported C.
static const char TANH_F32_C[] =
    "int32_t n;\n"
    "const $real part = $exp_parts($choose(fabsf(x) < 20, -2 * fabsf(x), -40), &n);\n"
    "const $real excess = $power_of_two(n) * part + ($power_of_two(n) - 1); // e^(-2 |x|) - 1\n"
    "return $choose(x != x, x, copysignf(excess / (excess + 2), x));\n";

static const char SECH2_C[] =
    "const $real e = $exp(-2 * fabs$f(x));\n"
    "return 4 * e / (1 + e) / (1 + e);\n";

OPERATION(sinh_op) = {.name = "sinh", ELEMENTWISE(sinh_rule, .arity = 1, .c = "sinh$f(x)"), .reads = RESULT};
OPERATION(cosh_op) = {.name = "cosh", ELEMENTWISE(cosh_rule, .arity = 1, .c = "cosh$f(x)")};
OPERATION(tanh_op) = {.name = "tanh", SAVING_SLOPE(tanh_rule, .c = "tanh$f(x)", .f32_c = TANH_F32_C)};
OPERATION(sech2_op) = {.name = "sech2", SAVING_SLOPE(sech2_rule, .c = SECH2_C), .internal = true};
OPERATION(asinh_op) = {.name = "asinh", ELEMENTWISE(asinh_rule, .arity = 1, .c = "asinh$f(x)")};
OPERATION(acosh_op) = {.name = "acosh", ELEMENTWISE(acosh_rule, .arity = 1, .c = "acosh$f(x)")};
OPERATION(atanh_op) = {.name = "atanh", ELEMENTWISE(atanh_rule, .arity = 1, .c = "atanh$f(x)")};

tg_tensor tg_sinh(tg_tensor x) { return run_unary(&sinh_op, x); }
tg_tensor tg_cosh(tg_tensor x) { return run_unary(&cosh_op, x); }
tg_tensor tg_tanh(tg_tensor x) { return run_unary(&tanh_op, x); }
tg_tensor tgi_sech2(tg_tensor x) { return run_unary(&sech2_op, x); }
tg_tensor tg_asinh(tg_tensor x) { return run_unary(&asinh_op, x); }
tg_tensor tg_acosh(tg_tensor x) { return run_unary(&acosh_op, x); }
tg_tensor tg_atanh(tg_tensor x) { return run_unary(&atanh_op, x); }

#endif
