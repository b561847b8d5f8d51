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

// d/dx (e^x - 1) = e^x
INLINE vec expm1_slope(vec x, vec y) { return v_exp(x); }
KERNEL(expm1_kernel)(const call *k) { unary(k, v_expm1, expm1_slope); }

// d/dx x^2 = 2 x
INLINE vec square_value(vec x) { return v_mul(x, x); }
INLINE vec square_slope(vec x, vec y) { return v_mul(v_number(2), x); }
KERNEL(square_kernel)(const call *k) { unary(k, square_value, square_slope); }

// d/dx x^(-1/2) = -x^(-1/2) / (2 x)
INLINE vec rsqrt_value(vec x) { return v_div(v_number(1), v_sqrt(x)); }
INLINE vec rsqrt_slope(vec x, vec y) { return v_div(v_mul(v_number(-0.5), y), x); }
KERNEL(rsqrt_kernel)(const call *k) { unary(k, rsqrt_value, rsqrt_slope); }

// d(a^b) = b a^(b - 1) da + a^b ln a db
INLINE vec pow_slope_a(vec a, vec b, vec y) { return v_chain(b, v_pow(a, v_sub(b, v_number(1)))); }
INLINE vec pow_slope_b(vec a, vec b, vec y) { return v_chain(y, v_log(a)); }
KERNEL(pow_kernel)(const call *k) { binary(k, v_pow, pow_slope_a, pow_slope_b); }

#if !IN_KERNELS

OPERATION(reciprocal_op) = {.name = "reciprocal", ELEMENTWISE(reciprocal_kernel, .arity = 1)};
OPERATION(sqrt_op) = {.name = "sqrt", ELEMENTWISE(sqrt_kernel, .arity = 1)};
OPERATION(exp_op) = {.name = "exp", ELEMENTWISE(exp_kernel, .arity = 1)};
OPERATION(expm1_op) = {.name = "expm1", ELEMENTWISE(expm1_kernel, .arity = 1)};
OPERATION(square_op) = {.name = "square", ELEMENTWISE(square_kernel, .arity = 1)};
OPERATION(rsqrt_op) = {.name = "rsqrt", ELEMENTWISE(rsqrt_kernel, .arity = 1)};
OPERATION(pow_op) = {.name = "pow", ELEMENTWISE(pow_kernel, .arity = 2)};

tg_tensor tg_reciprocal(tg_tensor x) { return run_unary(&reciprocal_op, x); }
tg_tensor tg_sqrt(tg_tensor x) { return run_unary(&sqrt_op, x); }
tg_tensor tg_exp(tg_tensor x) { return run_unary(&exp_op, x); }
tg_tensor tg_expm1(tg_tensor x) { return run_unary(&expm1_op, x); }
tg_tensor tg_square(tg_tensor x) { return run_unary(&square_op, x); }
tg_tensor tg_rsqrt(tg_tensor x) { return run_unary(&rsqrt_op, x); }
tg_tensor tg_pow(tg_tensor a, tg_tensor b) { return run_binary(&pow_op, a, b); }
tg_tensor tg_pow_scalar(tg_tensor x, double c) { return run_with_number(&pow_op, x, c); }
tg_tensor tg_scalar_pow(double c, tg_tensor x) { return run_number_with(&pow_op, c, x); }

#endif
