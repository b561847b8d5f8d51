// Activations.
#include "ops/elementwise.h"

// d/dx max(x, 0) = 1 for x > 0, else 0
INLINE vec relu_value(vec x) { return v_where(v_le(x, v_number(0)), v_number(0), x); }
INLINE vec relu_slope(vec x, vec y) { return v_where(v_le(x, v_number(0)), v_number(0), v_number(1)); }
KERNEL(relu_kernel)(const call *k) { unary(k, relu_value, relu_slope); }

// d/dx sigmoid(x) = sech^2(x / 2) / 4
INLINE vec sigmoid_value(vec x) { return v_sigmoid(x); }
INLINE vec sigmoid_slope(vec x, vec y) { return v_mul(v_sech2(v_mul(x, v_number(0.5))), v_number(0.25)); }
KERNEL(sigmoid_kernel)(const call *k) { unary(k, sigmoid_value, sigmoid_slope); }

// d/dx ln(1 + e^x) = sigmoid(x)
INLINE vec softplus_slope(vec x, vec y) { return v_sigmoid(x); }
KERNEL(softplus_kernel)(const call *k) { unary(k, v_softplus, softplus_slope); }

// d/dx ln sigmoid(x) = sigmoid(-x)
INLINE vec log_sigmoid_value(vec x) { return v_neg(v_softplus(v_neg(x))); }
INLINE vec log_sigmoid_slope(vec x, vec y) { return v_sigmoid(v_neg(x)); }
KERNEL(log_sigmoid_kernel)(const call *k) { unary(k, log_sigmoid_value, log_sigmoid_slope); }

#if !IN_KERNELS

OPERATION(relu_op) = {.name = "relu", ELEMENTWISE(relu_kernel, .arity = 1)};
OPERATION(sigmoid_op) = {.name = "sigmoid", ELEMENTWISE(sigmoid_kernel, .arity = 1)};
OPERATION(softplus_op) = {.name = "softplus", ELEMENTWISE(softplus_kernel, .arity = 1)};
OPERATION(log_sigmoid_op) = {.name = "log_sigmoid", ELEMENTWISE(log_sigmoid_kernel, .arity = 1)};

tg_tensor tg_relu(tg_tensor x) { return run_unary(&relu_op, x); }
tg_tensor tg_sigmoid(tg_tensor x) { return run_unary(&sigmoid_op, x); }
tg_tensor tg_softplus(tg_tensor x) { return run_unary(&softplus_op, x); }
tg_tensor tg_log_sigmoid(tg_tensor x) { return run_unary(&log_sigmoid_op, x); }

#endif
