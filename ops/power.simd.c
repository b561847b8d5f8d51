// Powers, roots and exponentials.
#include "ops/elementwise.h"

// d/dx (1 / x) = -1 / x^2
INLINE vec reciprocal_value(vec x) { return v_div(v_number(1), x); }
INLINE vec reciprocal_slope(vec x, vec y) { return v_neg(v_mul(y, y)); }
KERNEL(reciprocal_kernel)(const call *k) { unary(k, reciprocal_value, reciprocal_slope); }

// d/dx sqrt(x) = 1 / (2 sqrt(x))
INLINE vec sqrt_value(vec x) { return v_sqrt(x); }
INLINE vec sqrt_slope(vec x, vec y) { return v_div(v_number(0.5), y); }
KERNEL(sqrt_kernel)(const call *k) { unary(k, sqrt_value, sqrt_slope); }

// d/dx e^x = e^x
INLINE vec exp_value(vec x) { return v_exp(x); }
INLINE vec exp_slope(vec x, vec y) { return y; }
KERNEL(exp_kernel)(const call *k) { unary(k, exp_value, exp_slope); }

#if !IN_KERNELS

OPERATION(reciprocal_op) = {.name = "reciprocal", ELEMENTWISE(reciprocal_kernel, .arity = 1)};
OPERATION(sqrt_op) = {.name = "sqrt", ELEMENTWISE(sqrt_kernel, .arity = 1)};
OPERATION(exp_op) = {.name = "exp", ELEMENTWISE(exp_kernel, .arity = 1)};

tg_tensor tg_reciprocal(tg_tensor x) { return run_unary(&reciprocal_op, x); }
tg_tensor tg_sqrt(tg_tensor x) { return run_unary(&sqrt_op, x); }
tg_tensor tg_exp(tg_tensor x) { return run_unary(&exp_op, x); }

#endif
