// The normal distribution, and the functions built on it.
#include "ops/elementwise.h"

// d/dx Phi(x) = phi(x)
INLINE vec normal_cdf_slope(vec x, vec y) { return v_normal_pdf(x); }
KERNEL(normal_cdf_kernel)(const call *k) { unary(k, v_normal_cdf, normal_cdf_slope); }

// d/dx phi(x) = -x phi(x)
INLINE vec normal_pdf_slope(vec x, vec y) { return v_chain(v_neg(x), y); }
KERNEL(normal_pdf_kernel)(const call *k) { unary(k, v_normal_pdf, normal_pdf_slope); }

// d/dx x Phi(x) = Phi(x) + x phi(x)
INLINE vec gelu_value(vec x) { return v_chain(x, v_normal_cdf(x)); }
INLINE vec gelu_slope(vec x, vec y) { return v_add(v_normal_cdf(x), v_chain(x, v_normal_pdf(x))); }
KERNEL(gelu_kernel)(const call *k) { unary(k, gelu_value, gelu_slope); }

#if !IN_KERNELS

OPERATION(normal_cdf_op) = {.name = "normal_cdf", ELEMENTWISE(normal_cdf_kernel, .arity = 1), .internal = true};
OPERATION(normal_pdf_op) = {.name = "normal_pdf", ELEMENTWISE(normal_pdf_kernel, .arity = 1), .internal = true};
OPERATION(gelu_op) = {.name = "gelu", ELEMENTWISE(gelu_kernel, .arity = 1)};

tg_tensor tgi_normal_cdf(tg_tensor x) { return run_unary(&normal_cdf_op, x); }
tg_tensor tgi_normal_pdf(tg_tensor x) { return run_unary(&normal_pdf_op, x); }
tg_tensor tg_gelu(tg_tensor x) { return run_unary(&gelu_op, x); }

#endif
