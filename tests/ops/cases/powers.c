#include "tests/ops/cases/elementwise.h"

static long double reciprocal_formula(long double x) { return 1 / x; }
static long double rsqrt_formula(long double x) { return 1 / sqrtl(x); }
static long double square_formula(long double x) { return x * x; }
static long double one_minus_square_formula(long double x) { return 1 - x * x; }
static long double logit_formula(long double x) { return logl(x / (1 - x)); }
static long double pow_formula(const long double *x) { return powl(x[0], x[1]); }
static long double pow_slope_a_formula(const long double *x) { return x[1] * powl(x[0], x[1] - 1); }
static long double pow_slope_b_formula(const long double *x) { return powl(x[0], x[1]) * logl(x[0]); }
static long double xlogy_formula(const long double *x) { return x[0] * logl(x[1]); }
static long double logaddexp_formula(const long double *x) { return logl(expl(x[0]) + expl(x[1])); }
static long double logaddexp_slope_formula(const long double *x) { return 1 / (1 + expl(x[1] - x[0])); }
WITH_NUMBER(pow_scalar, tg_pow_scalar(x, 1.5), powl(x, 1.5))
WITH_NUMBER(squared, tg_pow_scalar(x, 2), x *x)
WITH_NUMBER(cubed, tg_pow_scalar(x, 3), x *x *x)
WITH_NUMBER(scalar_pow, tg_scalar_pow(1.5, x), powl(1.5, x))
WITH_NUMBER(exp_quotient, tgi_exp_quotient(x, tgi_number(x.tape, tg_dtype_of(x), 1.5)), expl(x / 1.5))

static const op_case powers_cases[] = {
    {"reciprocal", {POSITIVE}, tg_reciprocal, .of_one = reciprocal_formula, .torch = "x[0].reciprocal()"},
    {"sqrt", {POSITIVE}, tg_sqrt, .of_one = sqrtl, .torch = "x[0].sqrt()"},
    {"rsqrt", {POSITIVE}, tg_rsqrt, .of_one = rsqrt_formula, .torch = "x[0].rsqrt()"},
    {"square", {ANY}, tg_square, .of_one = square_formula, .torch = "x[0].square()"},
    {"one_minus_square", {ANY}, tgi_one_minus_square, .of_one = one_minus_square_formula, .torch = "1 - x[0] ** 2"},
    {"exp", {ANY}, tg_exp, .of_one = expl, .torch = "x[0].exp()"},
    {"exp2", {ANY}, tg_exp2, .of_one = exp2l, .torch = "x[0].exp2()"},
    {"expm1", {ANY}, tg_expm1, .of_one = expm1l, .torch = "x[0].expm1()"},
    {"log", {POSITIVE}, tg_log, .of_one = logl, .torch = "x[0].log()"},
    {"log2", {POSITIVE}, tg_log2, .of_one = log2l, .torch = "x[0].log2()"},
    {"log10", {POSITIVE}, tg_log10, .of_one = log10l, .torch = "x[0].log10()"},
    {"log1p", {{"*", -0.8, 5}}, tg_log1p, .of_one = log1pl, .torch = "x[0].log1p()"},
    {"logit", {{"*", 0.05, 0.95}}, tg_logit, .of_one = logit_formula, .torch = "x[0].logit()"},
    {"pow", {POSITIVE, ANY}, .binary = tg_pow, .of_each = pow_formula, .torch = "torch.pow(*x)"},
    {"pow_slope_a",
     {POSITIVE, ANY},
     .binary = tgi_pow_slope_a,
     .of_each = pow_slope_a_formula,
     .torch = "x[1] * x[0] ** (x[1] - 1)"},
    {"pow_slope_b",
     {POSITIVE, ANY},
     .binary = tgi_pow_slope_b,
     .of_each = pow_slope_b_formula,
     .torch = "x[0] ** x[1] * x[0].log()"},
    {"xlogy", {ANY, POSITIVE}, .binary = tg_xlogy, .of_each = xlogy_formula, .torch = "torch.xlogy(*x)"},
    {"logaddexp", {ANY, ANY}, .binary = tg_logaddexp, .of_each = logaddexp_formula, .torch = "torch.logaddexp(*x)"},
    {"logaddexp_slope",
     {ANY, ANY},
     .binary = tgi_logaddexp_slope,
     .of_each = logaddexp_slope_formula,
     .torch = "(x[0] - x[1]).sigmoid()"},
    {"pow_scalar", {POSITIVE}, pow_scalar, .of_one = pow_scalar_formula, .torch = "x[0] ** 1.5"},
    {"pow_scalar", {ANY}, squared, .of_one = squared_formula, .torch = "x[0] ** 2.0"},
    {"pow_scalar", {ANY}, cubed, .of_one = cubed_formula, .torch = "x[0] ** 3.0"},
    {"scalar_pow", {ANY}, scalar_pow, .of_one = scalar_pow_formula, .torch = "1.5 ** x[0]"},
    {"exp_quotient", {ANY}, exp_quotient, .of_one = exp_quotient_formula, .torch = "(x[0] / 1.5).exp()"},
};
CASES(powers_cases)
