// Hyperbolic functions.
#include "ops/elementwise.h"

// d/dx sinh x = cosh x
INLINE vec sinh_value(vec x) { return v_sinh(x); }
INLINE vec sinh_slope(vec x, vec y) { return v_cosh(x); }
KERNEL(sinh_kernel)(const call *k) { unary(k, sinh_value, sinh_slope); }

// d/dx cosh x = sinh x
INLINE vec cosh_value(vec x) { return v_cosh(x); }
INLINE vec cosh_slope(vec x, vec y) { return v_sinh(x); }
KERNEL(cosh_kernel)(const call *k) { unary(k, cosh_value, cosh_slope); }

// d/dx tanh x = sech^2 x. Written as 1 - y^2, it would be 0 from x = 10 on.
INLINE vec tanh_value(vec x) { return v_tanh(x); }
INLINE vec tanh_slope(vec x, vec y) { return v_sech2(x); }
KERNEL(tanh_kernel)(const call *k) { unary(k, tanh_value, tanh_slope); }

// d/dx sech^2 x = -2 tanh x sech^2 x
INLINE vec sech2_value(vec x) { return v_sech2(x); }
INLINE vec sech2_slope(vec x, vec y) { return v_mul(v_mul(v_number(-2), v_tanh(x)), y); }
KERNEL(sech2_kernel)(const call *k) { unary(k, sech2_value, sech2_slope); }

#if !IN_KERNELS

OPERATION(sinh_op) = {.name = "sinh", ELEMENTWISE(sinh_kernel, .arity = 1)};
OPERATION(cosh_op) = {.name = "cosh", ELEMENTWISE(cosh_kernel, .arity = 1)};
OPERATION(tanh_op) = {.name = "tanh", ELEMENTWISE(tanh_kernel, .arity = 1)};
OPERATION(sech2_op) = {.name = "sech2", ELEMENTWISE(sech2_kernel, .arity = 1), .internal = true};

tg_tensor tg_sinh(tg_tensor x) { return run_unary(&sinh_op, x); }
tg_tensor tg_cosh(tg_tensor x) { return run_unary(&cosh_op, x); }
tg_tensor tg_tanh(tg_tensor x) { return run_unary(&tanh_op, x); }
tg_tensor tgi_sech2(tg_tensor x) { return run_unary(&sech2_op, x); }

#endif
