#include "tests/ops/cases/elementwise.h"

static long double sech2_formula(long double x) { return 1 / (coshl(x) * coshl(x)); }
static long double atan2_formula(const long double *x) { return atan2l(x[0], x[1]); }
static long double atan2_slope_formula(const long double *x) { return x[1] / (x[0] * x[0] + x[1] * x[1]); }
static long double hypot_formula(const long double *x) { return hypotl(x[0], x[1]); }
static long double hypot_slope_formula(const long double *x) { return x[0] / hypotl(x[0], x[1]); }

static const op_case trigonometry_cases[] = {
    {"sin", {WIDE}, tg_sin, .of_one = sinl, .torch = "x[0].sin()"},
    {"cos", {WIDE}, tg_cos, .of_one = cosl, .torch = "x[0].cos()"},
    {"tan", {{"*", -1.3, 1.3}}, tg_tan, .of_one = tanl, .torch = "x[0].tan()"},
    {"asin", {WITHIN_ONE}, tg_asin, .of_one = asinl, .torch = "x[0].asin()"},
    {"acos", {WITHIN_ONE}, tg_acos, .of_one = acosl, .torch = "x[0].acos()"},
    {"atanh", {WITHIN_ONE}, tg_atanh, .of_one = atanhl, .torch = "x[0].atanh()"},
    {"atan", {ANY}, tg_atan, .of_one = atanl, .torch = "x[0].atan()"},
    {"sinh", {ANY}, tg_sinh, .of_one = sinhl, .torch = "x[0].sinh()"},
    {"cosh", {ANY}, tg_cosh, .of_one = coshl, .torch = "x[0].cosh()"},
    {"tanh", {ANY}, tg_tanh, .of_one = tanhl, .torch = "x[0].tanh()"},
    {"asinh", {ANY}, tg_asinh, .of_one = asinhl, .torch = "x[0].asinh()"},
    {"acosh", {{"*", 1.2, 5}}, tg_acosh, .of_one = acoshl, .torch = "x[0].acosh()"},
    {"sech2", {ANY}, tgi_sech2, .of_one = sech2_formula, .torch = "x[0].cosh() ** -2"},
    {"atan2", {ANY, POSITIVE}, .binary = tg_atan2, .of_each = atan2_formula, .torch = "torch.atan2(*x)"},
    {"atan2", {POSITIVE, ANY}, .binary = tg_atan2, .of_each = atan2_formula, .torch = "torch.atan2(*x)"},
    {"atan2_slope",
     {POSITIVE, ANY},
     .binary = tgi_atan2_slope,
     .of_each = atan2_slope_formula,
     .torch = "x[1] / (x[0] ** 2 + x[1] ** 2)"},
    {"hypot", {POSITIVE, ANY}, .binary = tg_hypot, .of_each = hypot_formula, .torch = "torch.hypot(*x)"},
    {"hypot_slope",
     {ANY, POSITIVE},
     .binary = tgi_hypot_slope,
     .of_each = hypot_slope_formula,
     .torch = "x[0] / torch.hypot(*x)"},
};
CASES(trigonometry_cases)
