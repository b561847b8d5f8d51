// The normal distribution, and the functions built on it.
#include "ops/rule/elementwise.h"

// d/dx erf x = (2 / sqrt(pi)) e^(-x^2)
INLINE vec erf_slope(vec x, vec y) { return v_mul(v_named("2/sqrt(pi)", M_2_SQRTPI), v_exp(v_neg(v_square(x)))); }
RULE(erf_rule)(const call *k) { unary(k, v_erf, erf_slope); }

// d/dx erfc x = -d/dx erf x
INLINE vec erfc_slope(vec x, vec y) { return v_neg(erf_slope(x, y)); }
RULE(erfc_rule)(const call *k) { unary(k, v_erfc, erfc_slope); }

// d/dx erfinv x = (sqrt(pi) / 2) e^(y^2)
INLINE vec erfinv_slope(vec x, vec y) { return v_mul(v_named("sqrt(pi)/2", 1 / M_2_SQRTPI), v_exp(v_square(y))); }
RULE(erfinv_rule)(const call *k) { unary(k, v_erfinv, erfinv_slope); }

// d/dx Phi(x) = phi(x)
INLINE vec normal_cdf_slope(vec x, vec y) { return v_normal_pdf(x); }
RULE(normal_cdf_rule)(const call *k) { unary(k, v_normal_cdf, normal_cdf_slope); }

// d/dx phi(x) = -x phi(x)
INLINE vec normal_pdf_slope(vec x, vec y) { return v_mul_or_zero(v_neg(x), y); }
RULE(normal_pdf_rule)(const call *k) { unary(k, v_normal_pdf, normal_pdf_slope); }

// d/dx x Phi(x) = Phi(x) + x phi(x)
INLINE vec gelu_value(vec x) { return v_mul_or_zero(x, v_normal_cdf(x)); }
INLINE vec gelu_slope(vec x, vec y) { return v_gelu_slope(x); }
RULE(gelu_rule)(const call *k) { unary_saving(k, gelu_value, gelu_slope); }

// gelu''(x) = (2 - x^2) phi(x)
INLINE vec gelu_curvature(vec x, vec y) { return v_mul_or_zero(v_sub(v_number(2), v_square(x)), v_normal_pdf(x)); }
RULE(gelu_slope_rule)(const call *k) { unary(k, v_gelu_slope, gelu_curvature); }

// u = sqrt(2 / pi) (x + 0.044715 x^3)
INLINE vec gelu_cubic_slope(vec x, vec y) {
  return v_add(v_number(GELU_LINEAR), v_mul(v_number(3 * GELU_CUBIC), v_square(x)));
}
RULE(gelu_cubic_rule)(const call *k) { unary(k, v_gelu_cubic, gelu_cubic_slope); }

// d/dx x (1 + tanh u) / 2 = (1 + tanh u + x u' sech^2 u) / 2
INLINE vec gelu_tanh_value(vec x) { return v_mul_or_zero(x, v_sigmoid(v_mul(v_number(2), v_gelu_cubic(x)))); }
INLINE vec gelu_tanh_slope(vec x, vec y) { return v_gelu_tanh_slope(x); }
RULE(gelu_tanh_rule)(const call *k) { unary(k, gelu_tanh_value, gelu_tanh_slope); }

// gelu_tanh''(x) = (u' + x u'' / 2 - x u'^2 tanh u) sech^2 u
INLINE vec gelu_tanh_curvature(vec x, vec y) {
  const vec u = v_gelu_cubic(x), rate = gelu_cubic_slope(x, u);
  const vec rising = v_add(rate, v_mul(v_number(3 * GELU_CUBIC), v_square(x)));
  return v_mul_or_zero(v_sub(rising, v_mul(v_mul(x, v_square(rate)), v_tanh(u))), v_sech2(u));
}
RULE(gelu_tanh_slope_rule)(const call *k) { unary(k, v_gelu_tanh_slope, gelu_tanh_curvature); }

#if !IN_KERNELS

INLINE vec gelu_tanh_slope_formula(vec x) {
  const vec u = v_gelu_cubic(x), steepening = v_mul(v_mul(x, gelu_cubic_slope(x, u)), v_sech2(u));
  return v_div(v_add(v_add(v_number(1), v_tanh(u)), steepening), v_number(2));
}

TEXTBOOK_1(gelu_slope_textbook, v_add(v_normal_cdf(x), v_mul(x, v_normal_pdf(x))))
TEXTBOOK_1(gelu_cubic_textbook,
           v_mul(v_named("sqrt(2/pi)", GELU_LINEAR), v_add(x, v_mul(v_number(0.044715), v_pow(x, v_number(3))))))
TEXTBOOK_1(gelu_tanh_slope_textbook, gelu_tanh_slope_formula(x))

// Values in exported C.
static const char ERFINV_C[] =
    "const $real size = fabs$f(x), alpha = 0.147$f;\n"
    "if (size == 1) return x * ($real)INFINITY;\n"
    "const $real depth = size < 0.5$f ? -log1p$f(-size * size) : -log$f((1 - size) * (1 + size));\n"
    "const $real half = 0.63661977236758134$f / alpha - depth / 2;\n"
    "$real y = sqrt$f(depth / alpha / (sqrt$f(half * half + depth / alpha) + half));\n"
    "for (int step = 0; step < 3; step++) {\n"
    "const $real excess = size < 0.5$f ? erf$f(y) - size : (1 - size) - erfc$f(y);\n"
    "const $real newton = excess * exp$f(y * y) / 1.1283791670955126$f;\n"
    "y -= newton / (1 + y * newton);\n"
    "}\n"
    "return copysign$f(y, x);\n";

static const char GELU_CUBIC_C[] = "x * (0.79788456080286536$f + 0.035677408136300125$f * x * x)";

static const char GELU_TANH_SLOPE_C[] =
    "const $real u = $gelu_cubic(x), rate = 0.79788456080286536$f + 0.10703222440890037$f * x * x;\n"
    "return $sigmoid(2 * u) + $mul_or_zero(x * rate / 2, $sech2(u));\n";

OPERATION(erf_op) = {.name = "erf", ELEMENTWISE(erf_rule, .arity = 1, .c = "erf$f(x)")};
OPERATION(erfc_op) = {.name = "erfc", ELEMENTWISE(erfc_rule, .arity = 1, .c = "erfc$f(x)")};
OPERATION(erfinv_op) = {.name = "erfinv", ELEMENTWISE(erfinv_rule, .arity = 1, .c = ERFINV_C)};
OPERATION(normal_cdf_op) = {.name = "normal_cdf",
                            ELEMENTWISE(normal_cdf_rule, .arity = 1, .c = "erfc$f(x * -0.70710678118654752$f) / 2"),
                            .internal = true};
OPERATION(normal_pdf_op) = {.name = "normal_pdf",
                            ELEMENTWISE(normal_pdf_rule, .arity = 1, .c = "$exp(x / -2 * x) * 0.39894228040143268$f"),
                            .internal = true};
OPERATION(gelu_op) = {.name = "gelu", SAVING_SLOPE(gelu_rule)};
OPERATION(gelu_slope_op) = {.name = "gelu_slope",
                            ELEMENTWISE(gelu_slope_rule, .arity = 1, .textbook = gelu_slope_textbook,
                                        .c = "$normal_cdf(x) + $mul_or_zero(x, $normal_pdf(x))"),
                            .internal = true};
OPERATION(gelu_cubic_op) = {
    .name = "gelu_cubic",
    ELEMENTWISE(gelu_cubic_rule, .arity = 1, .textbook = gelu_cubic_textbook, .c = GELU_CUBIC_C),
    .internal = true};
OPERATION(gelu_tanh_op) = {.name = "gelu_tanh", ELEMENTWISE(gelu_tanh_rule, .arity = 1)};
OPERATION(gelu_tanh_slope_op) = {
    .name = "gelu_tanh_slope",
    ELEMENTWISE(gelu_tanh_slope_rule, .arity = 1, .textbook = gelu_tanh_slope_textbook, .c = GELU_TANH_SLOPE_C),
    .internal = true};

tg_tensor tg_erf(tg_tensor x) { return run_unary(&erf_op, x); }
tg_tensor tg_erfc(tg_tensor x) { return run_unary(&erfc_op, x); }
tg_tensor tg_erfinv(tg_tensor x) { return run_unary(&erfinv_op, x); }
tg_tensor tgi_normal_cdf(tg_tensor x) { return run_unary(&normal_cdf_op, x); }
tg_tensor tgi_normal_pdf(tg_tensor x) { return run_unary(&normal_pdf_op, x); }
tg_tensor tg_gelu(tg_tensor x) { return run_unary(&gelu_op, x); }
tg_tensor tgi_gelu_slope(tg_tensor x) { return run_unary(&gelu_slope_op, x); }
tg_tensor tgi_gelu_cubic(tg_tensor x) { return run_unary(&gelu_cubic_op, x); }
tg_tensor tg_gelu_tanh(tg_tensor x) { return run_unary(&gelu_tanh_op, x); }
tg_tensor tgi_gelu_tanh_slope(tg_tensor x) { return run_unary(&gelu_tanh_slope_op, x); }

#endif
