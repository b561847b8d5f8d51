// Logarithms. Like division, they divide the gradient itself: x ln x has a slope even where 1 / x overflows.
#include "ops/rule/elementwise.h"

#define LN_2 0.693147180559945309417
#define LN_10 2.30258509299404568402

// d/dx ln x = 1 / x
INLINE vec log_grad(vec grad, vec x, vec y) { return v_div(grad, x); }
RULE(log_rule)(const call *k) { unary_applied(k, v_log, log_grad); }

// d/dx log2(x) = 1 / (x ln 2)
INLINE vec log2_grad(vec grad, vec x, vec y) { return v_div(v_mul(grad, v_named("1/ln 2", 1 / LN_2)), x); }
RULE(log2_rule)(const call *k) { unary_applied(k, v_log2, log2_grad); }

// d/dx log10(x) = 1 / (x ln 10)
INLINE vec log10_grad(vec grad, vec x, vec y) { return v_div(v_mul(grad, v_named("1/ln 10", 1 / LN_10)), x); }
RULE(log10_rule)(const call *k) { unary_applied(k, v_log10, log10_grad); }

// d/dx ln(1 + x) = 1 / (1 + x)
INLINE vec log1p_grad(vec grad, vec x, vec y) { return v_div(grad, v_add(v_number(1), x)); }
RULE(log1p_rule)(const call *k) { unary_applied(k, v_log1p, log1p_grad); }

// d/dx ln(x / (1 - x)) = 1 / (x (1 - x))
INLINE vec logit_grad(vec grad, vec x, vec y) { return v_div(grad, v_mul(x, v_sub(v_number(1), x))); }
RULE(logit_rule)(const call *k) { unary_applied(k, v_logit, logit_grad); }

// d(a ln b) = ln b da + (a / b) db. Where a is 0 the value is 0, and so is a slope in a that does not exist.
INLINE vec xlogy_value(vec a, vec b) {
  return v_where(v_ne(b, b), b, v_where(v_eq(a, v_number(0)), v_number(0), v_mul(a, v_log(b))));
}
INLINE vec xlogy_slope_a(vec a, vec b, vec y) {
  return v_log(v_where(v_eq(a, v_number(0)), v_where(v_le(b, v_number(0)), v_number(1), b), b));
}
INLINE vec xlogy_slope_b(vec a, vec b, vec y) { return v_div(a, b); }
RULE(xlogy_rule)(const call *k) { binary(k, xlogy_value, xlogy_slope_a, xlogy_slope_b); }

#if !IN_KERNELS

// Values in exported C.
static const char LOGIT_C[] = "fabs$f(2 * x - 1) < 0.5$f ? 2 * atanh$f(2 * x - 1) : log$f(x / (1 - x))";

OPERATION(log_op) = {.name = "log", ELEMENTWISE(log_rule, .arity = 1, .c = "log$f(x)")};
OPERATION(log2_op) = {.name = "log2", ELEMENTWISE(log2_rule, .arity = 1, .c = "log2$f(x)")};
OPERATION(log10_op) = {.name = "log10", ELEMENTWISE(log10_rule, .arity = 1, .c = "log10$f(x)")};
OPERATION(log1p_op) = {.name = "log1p", ELEMENTWISE(log1p_rule, .arity = 1, .c = "log1p$f(x)")};
OPERATION(logit_op) = {.name = "logit", ELEMENTWISE(logit_rule, .arity = 1, .c = LOGIT_C)};
OPERATION(xlogy_op) = {.name = "xlogy", .factors = INPUT(0), ELEMENTWISE(xlogy_rule, .arity = 2)};

tg_tensor tg_log(tg_tensor x) { return run_unary(&log_op, x); }
tg_tensor tg_log2(tg_tensor x) { return run_unary(&log2_op, x); }
tg_tensor tg_log10(tg_tensor x) { return run_unary(&log10_op, x); }
tg_tensor tg_log1p(tg_tensor x) { return run_unary(&log1p_op, x); }
tg_tensor tg_logit(tg_tensor x) { return run_unary(&logit_op, x); }
tg_tensor tg_xlogy(tg_tensor a, tg_tensor b) { return run_binary(&xlogy_op, a, b); }

#endif
