#include "tests/ops/cases/elementwise.h"

static long double sum(const long double *x) { return x[0] + x[1]; }
static long double difference(const long double *x) { return x[0] - x[1]; }
static long double product(const long double *x) { return x[0] * x[1]; }
static long double quotient(const long double *x) { return x[0] / x[1]; }
static long double negated(long double x) { return -x; }
static long double same(long double x) { return x; }
static long double inverse(long double x) { return 1 / x; }
static long double sech2(long double x) { return 1 / (coshl(x) * coshl(x)); }
static long double relu(long double x) { return fmaxl(x, 0); }
static long double sigmoid(long double x) { return 1 / (1 + expl(-x)); }
static long double choice(const long double *x) { return x[0] ? x[1] : x[2]; }

static tg_tensor where(const tg_tensor *in) { return tg_where(in[0], in[1], in[2]); }
static tg_tensor true_divide(tg_tensor a, tg_tensor b) { return tg_true_divide(a, b, TG_F64); }
static tg_tensor to_f64(tg_tensor x) { return tg_cast(x, TG_F64); }

WITH_NUMBER(add_scalar, tg_add_scalar(x, 1.5), x + 1.5)
WITH_NUMBER(sub_scalar, tg_sub_scalar(x, 1.5), x - 1.5)
WITH_NUMBER(scalar_sub, tg_scalar_sub(1.5, x), 1.5 - x)
WITH_NUMBER(mul_scalar, tg_mul_scalar(x, 1.5), x * 1.5)
WITH_NUMBER(div_scalar, tg_div_scalar(x, 1.5), x / 1.5)
WITH_NUMBER(scalar_div, tg_scalar_div(1.5, x), 1.5 / x)

static long double eq(const long double *x) { return x[0] == x[1]; }
static long double ne(const long double *x) { return x[0] != x[1]; }
static long double lt(const long double *x) { return x[0] < x[1]; }
static long double le(const long double *x) { return x[0] <= x[1]; }
static long double gt(const long double *x) { return x[0] > x[1]; }
static long double ge(const long double *x) { return x[0] >= x[1]; }

static long double abs_formula(long double x) { return fabsl(x); }
static long double sign_formula(long double x) { return (x > 0) - (x < 0); }
static long double square_formula(long double x) { return x * x; }
static long double rsqrt_formula(long double x) { return 1 / sqrtl(x); }
static long double expm1_formula(long double x) { return expm1l(x); }
static long double softplus_formula(long double x) { return log1pl(expl(x)); }
static long double log_sigmoid_formula(long double x) { return -log1pl(expl(-x)); }
static long double gelu_formula(long double x) { return x * erfcl(-x / sqrtl(2)) / 2; }
static long double normal_cdf_formula(long double x) { return erfcl(-x / sqrtl(2)) / 2; }
static long double normal_pdf_formula(long double x) { return expl(-x * x / 2) / sqrtl(2 * acosl(-1)); }
static long double isnan_formula(long double x) { return isnan(x) != 0; }
static long double isinf_formula(long double x) { return isinf(x) != 0; }
static long double logical_not_formula(long double x) { return x == 0; }
static long double pow_formula(const long double *x) { return powl(x[0], x[1]); }
static long double xlogy_formula(const long double *x) { return x[0] * logl(x[1]); }
static long double maximum_formula(const long double *x) { return fmaxl(x[0], x[1]); }
static long double minimum_formula(const long double *x) { return fminl(x[0], x[1]); }
static long double logical_and_formula(const long double *x) { return x[0] != 0 && x[1] != 0; }
static long double logical_or_formula(const long double *x) { return x[0] != 0 || x[1] != 0; }
static long double logical_xor_formula(const long double *x) { return (x[0] != 0) != (x[1] != 0); }
WITH_NUMBER(pow_scalar, tg_pow_scalar(x, 1.5), powl(x, 1.5))
WITH_NUMBER(scalar_pow, tg_scalar_pow(1.5, x), powl(1.5, x))
WITH_NUMBER(clamp, tg_clamp(x, -0.5, 1.25), fminl(fmaxl(x, -0.5), 1.25))
WITH_NUMBER(eq_scalar, tg_eq_scalar(x, -1), x == -1)
WITH_NUMBER(ne_scalar, tg_ne_scalar(x, -1), x != -1)
WITH_NUMBER(lt_scalar, tg_lt_scalar(x, -1), x < -1)
WITH_NUMBER(le_scalar, tg_le_scalar(x, -1), x <= -1)
WITH_NUMBER(gt_scalar, tg_gt_scalar(x, -1), x > -1)
WITH_NUMBER(ge_scalar, tg_ge_scalar(x, -1), x >= -1)

static const op_case elementwise_cases[] = {
    {"add", {ANY, ANY}, .binary = tg_add, .of_each = sum, .torch = "x[0] + x[1]"},
    {"sub", {ANY, ANY}, .binary = tg_sub, .of_each = difference, .torch = "x[0] - x[1]"},
    {"mul", {ANY, ANY}, .binary = tg_mul, .of_each = product, .torch = "x[0] * x[1]"},
    {"div", {ANY, POSITIVE}, .binary = tg_div, .of_each = quotient, .torch = "x[0] / x[1]"},
    {"true_divide",
     {ANY, POSITIVE},
     .binary = true_divide,
     .of_each = quotient,
     .torch = "x[0].double() / x[1].double()"},
    {"chain", {ANY, ANY}, .binary = tgi_chain, .of_each = product, .torch = "x[0] * x[1]"},
    {"chain_div", {ANY, POSITIVE}, .binary = tgi_chain_div, .of_each = quotient, .torch = "x[0] / x[1]"},
    {"neg", {ANY}, tg_neg, .of_one = negated, .torch = "-x[0]"},
    {"add_scalar", {ANY}, add_scalar, .of_one = add_scalar_formula, .torch = "x[0] + 1.5"},
    {"sub_scalar", {ANY}, sub_scalar, .of_one = sub_scalar_formula, .torch = "x[0] - 1.5"},
    {"scalar_sub", {ANY}, scalar_sub, .of_one = scalar_sub_formula, .torch = "1.5 - x[0]"},
    {"mul_scalar", {ANY}, mul_scalar, .of_one = mul_scalar_formula, .torch = "x[0] * 1.5"},
    {"div_scalar", {ANY}, div_scalar, .of_one = div_scalar_formula, .torch = "x[0] / 1.5"},
    {"scalar_div", {POSITIVE}, scalar_div, .of_one = scalar_div_formula, .torch = "1.5 / x[0]"},

    {"reciprocal", {POSITIVE}, tg_reciprocal, .of_one = inverse, .torch = "x[0].reciprocal()"},
    {"sqrt", {POSITIVE}, tg_sqrt, .of_one = sqrtl, .torch = "x[0].sqrt()"},
    {"exp", {ANY}, tg_exp, .of_one = expl, .torch = "x[0].exp()"},
    {"log", {POSITIVE}, tg_log, .of_one = logl, .torch = "x[0].log()"},
    {"log2", {POSITIVE}, tg_log2, .of_one = log2l, .torch = "x[0].log2()"},
    {"log10", {POSITIVE}, tg_log10, .of_one = log10l, .torch = "x[0].log10()"},
    {"log1p", {{"*", -0.8, 5}}, tg_log1p, .of_one = log1pl, .torch = "x[0].log1p()"},
    {"sinh", {ANY}, tg_sinh, .of_one = sinhl, .torch = "x[0].sinh()"},
    {"cosh", {ANY}, tg_cosh, .of_one = coshl, .torch = "x[0].cosh()"},
    {"tanh", {ANY}, tg_tanh, .of_one = tanhl, .torch = "x[0].tanh()"},
    {"sech2", {ANY}, tgi_sech2, .of_one = sech2, .torch = "x[0].cosh() ** -2"},
    {"relu", {ANY}, tg_relu, .of_one = relu, .torch = "x[0].relu()"},
    {"sigmoid", {ANY}, tg_sigmoid, .of_one = sigmoid, .torch = "x[0].sigmoid()"},

    {"eq", {WHOLE, WHOLE}, .binary = tg_eq, .of_each = eq, .torch = "x[0] == x[1]"},
    {"ne", {WHOLE, WHOLE}, .binary = tg_ne, .of_each = ne, .torch = "x[0] != x[1]"},
    {"lt", {WHOLE, WHOLE}, .binary = tg_lt, .of_each = lt, .torch = "x[0] < x[1]"},
    {"le", {WHOLE, WHOLE}, .binary = tg_le, .of_each = le, .torch = "x[0] <= x[1]"},
    {"gt", {WHOLE, WHOLE}, .binary = tg_gt, .of_each = gt, .torch = "x[0] > x[1]"},
    {"ge", {WHOLE, WHOLE}, .binary = tg_ge, .of_each = ge, .torch = "x[0] >= x[1]"},
    {"where", {{"*", .kind = BOOLS}, ANY, ANY}, .call = where, .of_each = choice, .torch = "torch.where(*x)"},
    {"cast", {ANY}, to_f64, .of_one = same, .torch = "x[0].double()"},
    {"detach", {ANY}, tg_detach, .of_one = same, .torch = "x[0].detach()"},
    {"abs", {ANY}, tg_abs, .of_one = abs_formula, .torch = "x[0].abs()"},
    {"sign", {ANY}, tg_sign, .of_one = sign_formula, .torch = "x[0].sign()"},
    {"square", {ANY}, tg_square, .of_one = square_formula, .torch = "x[0].square()"},
    {"rsqrt", {POSITIVE}, tg_rsqrt, .of_one = rsqrt_formula, .torch = "x[0].rsqrt()"},
    {"expm1", {ANY}, tg_expm1, .of_one = expm1_formula, .torch = "x[0].expm1()"},
    {"softplus", {ANY}, tg_softplus, .of_one = softplus_formula, .torch = "F.softplus(x[0])"},
    {"log_sigmoid", {ANY}, tg_log_sigmoid, .of_one = log_sigmoid_formula, .torch = "F.logsigmoid(x[0])"},
    {"gelu", {ANY}, tg_gelu, .of_one = gelu_formula, .torch = "F.gelu(x[0])"},
    {"normal_cdf", {ANY}, tgi_normal_cdf, .of_one = normal_cdf_formula, .torch = "torch.special.ndtr(x[0])"},
    {"normal_pdf",
     {ANY},
     tgi_normal_pdf,
     .of_one = normal_pdf_formula,
     .torch = "(-x[0] ** 2 / 2).exp() / (2 * torch.pi) ** 0.5"},
    {"isnan", {ANY}, tg_isnan, .of_one = isnan_formula, .torch = "x[0].isnan()"},
    {"isinf", {ANY}, tg_isinf, .of_one = isinf_formula, .torch = "x[0].isinf()"},
    {"logical_not", {WHOLE}, tg_logical_not, .of_one = logical_not_formula, .torch = "x[0].logical_not()"},
    {"pow", {POSITIVE, ANY}, .binary = tg_pow, .of_each = pow_formula, .torch = "x[0] ** x[1]"},
    {"xlogy", {ANY, POSITIVE}, .binary = tg_xlogy, .of_each = xlogy_formula, .torch = "torch.xlogy(*x)"},
    {"maximum", {ANY, ANY}, .binary = tg_maximum, .of_each = maximum_formula, .torch = "torch.maximum(*x)"},
    {"minimum", {ANY, ANY}, .binary = tg_minimum, .of_each = minimum_formula, .torch = "torch.minimum(*x)"},
    {"logical_and",
     {WHOLE, WHOLE},
     .binary = tg_logical_and,
     .of_each = logical_and_formula,
     .torch = "torch.logical_and(*x)"},
    {"logical_or",
     {WHOLE, WHOLE},
     .binary = tg_logical_or,
     .of_each = logical_or_formula,
     .torch = "torch.logical_or(*x)"},
    {"logical_xor",
     {WHOLE, WHOLE},
     .binary = tg_logical_xor,
     .of_each = logical_xor_formula,
     .torch = "torch.logical_xor(*x)"},
    {"pow_scalar", {POSITIVE}, pow_scalar, .of_one = pow_scalar_formula, .torch = "x[0] ** 1.5"},
    {"scalar_pow", {ANY}, scalar_pow, .of_one = scalar_pow_formula, .torch = "1.5 ** x[0]"},
    {"clamp", {ANY}, clamp, .of_one = clamp_formula, .torch = "x[0].clamp(-0.5, 1.25)"},
    {"eq_scalar", {WHOLE}, eq_scalar, .of_one = eq_scalar_formula, .torch = "x[0] == -1.0"},
    {"ne_scalar", {WHOLE}, ne_scalar, .of_one = ne_scalar_formula, .torch = "x[0] != -1.0"},
    {"lt_scalar", {WHOLE}, lt_scalar, .of_one = lt_scalar_formula, .torch = "x[0] < -1.0"},
    {"le_scalar", {WHOLE}, le_scalar, .of_one = le_scalar_formula, .torch = "x[0] <= -1.0"},
    {"gt_scalar", {WHOLE}, gt_scalar, .of_one = gt_scalar_formula, .torch = "x[0] > -1.0"},
    {"ge_scalar", {WHOLE}, ge_scalar, .of_one = ge_scalar_formula, .torch = "x[0] >= -1.0"},
};
CASES(elementwise_cases)
