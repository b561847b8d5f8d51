#include "tests/ops/cases/elementwise.h"

#define PI 3.14159265358979323846264L

// An activation's slope, from its formula: a five-point difference.
static long double slope_of(long double (*f)(long double), long double x) {
  const long double h = 0x1p-13L;
  return (8 * (f(x + h) - f(x - h)) - (f(x + 2 * h) - f(x - 2 * h))) / (12 * h);
}

static long double prelu_element(const plain *in, const int64_t *at) {
  const long double x = element_of(&in[0], at);
  return x > 0 ? x : x * in[1].values[in[1].numel > 1 ? at[1] : 0];
}

static long double relu_formula(long double x) { return fmaxl(x, 0); }
static long double relu6_formula(long double x) { return fminl(fmaxl(x, 0), 6); }
static long double sigmoid_formula(long double x) { return 1 / (1 + expl(-x)); }
static long double softplus_formula(long double x) { return log1pl(expl(x)); }
static long double log_sigmoid_formula(long double x) { return -log1pl(expl(-x)); }
static long double silu_formula(long double x) { return x / (1 + expl(-x)); }
static long double softsign_formula(long double x) { return x / (1 + fabsl(x)); }
static long double mish_formula(long double x) { return x * tanhl(log1pl(expl(x))); }
static long double selu_formula(long double x) {
  return 1.0507009873554804934L * (x > 0 ? x : 1.6732632423543772848L * expm1l(x));
}
static long double hardtanh_formula(long double x) { return fminl(fmaxl(x, -1), 1); }
static long double hardsigmoid_formula(long double x) { return fminl(fmaxl(x / 6 + 0.5L, 0), 1); }
static long double hardswish_formula(long double x) { return x * hardsigmoid_formula(x); }
static long double normal_cdf_formula(long double x) { return erfcl(-x / sqrtl(2)) / 2; }
static long double normal_pdf_formula(long double x) { return expl(-x * x / 2) / sqrtl(2 * PI); }
static long double gelu_formula(long double x) { return x * normal_cdf_formula(x); }
static long double gelu_cubic_formula(long double x) { return sqrtl(2 / PI) * (x + 0.044715L * x * x * x); }
static long double gelu_tanh_formula(long double x) { return x * (1 + tanhl(gelu_cubic_formula(x))) / 2; }
static long double gelu_slope_formula(long double x) { return slope_of(gelu_formula, x); }
static long double gelu_tanh_slope_formula(long double x) { return slope_of(gelu_tanh_formula, x); }
static long double mish_slope_formula(long double x) { return slope_of(mish_formula, x); }
WITH_NUMBER(leaky_relu, tg_leaky_relu(x, 0.125), x > 0 ? x : x / 8)
WITH_NUMBER(elu, tg_elu(x, 1.5), x > 0 ? x : 1.5 * expm1l(x))
WITH_NUMBER(celu, tg_celu(x, 1.5), x > 0 ? x : 1.5 * expm1l(x / 1.5))

static const op_case activations_cases[] = {
    {"relu6", {{"*", -3, 9}}, tg_relu6, .of_one = relu6_formula, .torch = "F.relu6(x[0])"},
    {"relu", {ANY}, tg_relu, .of_one = relu_formula, .torch = "x[0].relu()"},
    {"sigmoid", {WIDE}, tg_sigmoid, .of_one = sigmoid_formula, .torch = "x[0].sigmoid()"},
    {"softplus", {WIDE}, tg_softplus, .of_one = softplus_formula, .torch = "F.softplus(x[0])"},
    {"log_sigmoid", {WIDE}, tg_log_sigmoid, .of_one = log_sigmoid_formula, .torch = "F.logsigmoid(x[0])"},
    {"silu", {WIDE}, tg_silu, .of_one = silu_formula, .torch = "F.silu(x[0])"},
    {"softsign", {WIDE}, tg_softsign, .of_one = softsign_formula, .torch = "F.softsign(x[0])"},
    {"mish", {WIDE}, tg_mish, .of_one = mish_formula, .torch = "F.mish(x[0])"},
    {"selu", {WIDE}, tg_selu, .of_one = selu_formula, .torch = "F.selu(x[0])"},
    {"hardtanh", {ANY}, tg_hardtanh, .of_one = hardtanh_formula, .torch = "F.hardtanh(x[0])"},
    {"hardsigmoid", {WIDE}, tg_hardsigmoid, .of_one = hardsigmoid_formula, .torch = "F.hardsigmoid(x[0])"},
    {"hardswish", {WIDE}, tg_hardswish, .of_one = hardswish_formula, .torch = "F.hardswish(x[0])"},
    {"normal_cdf", {ANY}, tgi_normal_cdf, .of_one = normal_cdf_formula, .torch = "torch.special.ndtr(x[0])"},
    {"normal_pdf",
     {ANY},
     tgi_normal_pdf,
     .of_one = normal_pdf_formula,
     .torch = "(-x[0] ** 2 / 2).exp() / (2 * torch.pi) ** 0.5"},
    {"gelu", {WIDE}, tg_gelu, .of_one = gelu_formula, .torch = "F.gelu(x[0])"},
    {"gelu_cubic",
     {ANY},
     tgi_gelu_cubic,
     .of_one = gelu_cubic_formula,
     .torch = "(2 / torch.pi) ** 0.5 * (x[0] + 0.044715 * x[0] ** 3)"},
    {"gelu_tanh", {WIDE}, tg_gelu_tanh, .of_one = gelu_tanh_formula, .torch = "F.gelu(x[0], approximate='tanh')"},
    {"gelu_slope",
     {ANY},
     tgi_gelu_slope,
     .of_one = gelu_slope_formula,
     .torch = "torch.ops.aten.gelu_backward(torch.ones_like(x[0]), x[0])"},
    {"gelu_tanh_slope",
     {ANY},
     tgi_gelu_tanh_slope,
     .of_one = gelu_tanh_slope_formula,
     .torch = "torch.ops.aten.gelu_backward(torch.ones_like(x[0]), x[0], approximate='tanh')"},
    {"mish_slope",
     {ANY},
     tgi_mish_slope,
     .of_one = mish_slope_formula,
     .torch = "F.softplus(x[0]).tanh() + x[0] * x[0].sigmoid() / F.softplus(x[0]).cosh() ** 2"},
    {"leaky_relu", {ANY}, leaky_relu, .of_one = leaky_relu_formula, .torch = "F.leaky_relu(x[0], 0.125)"},
    {"elu", {ANY}, elu, .of_one = elu_formula, .torch = "F.elu(x[0], 1.5)"},
    {"celu", {ANY}, celu, .of_one = celu_formula, .torch = "F.celu(x[0], 1.5)"},
    {"prelu",
     {{"a b c D"}, {"b"}},
     .binary = tg_prelu,
     .element = prelu_element,
     .result_shape = "a b c D",
     .torch = "F.prelu(*x)"},
    {"prelu",
     {{"a B"}, {"B"}},
     .binary = tg_prelu,
     .element = prelu_element,
     .result_shape = "a B",
     .torch = "F.prelu(*x)"},
    {"prelu",
     {{"a b C"}, {"1"}},
     .binary = tg_prelu,
     .element = prelu_element,
     .result_shape = "a b C",
     .torch = "F.prelu(*x)"},
    {"prelu", {{"A"}, {""}}, .binary = tg_prelu, .element = prelu_element, .result_shape = "A", .torch = "F.prelu(*x)"},
    {"prelu", {{""}, {"1"}}, .binary = tg_prelu, .element = prelu_element, .result_shape = "", .torch = "F.prelu(*x)"},
};
CASES(activations_cases)
