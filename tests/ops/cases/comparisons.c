#include "tests/ops/cases/elementwise.h"

static tg_tensor where(const tg_tensor *in) { return tg_where(in[0], in[1], in[2]); }
static long double choice(const long double *x) { return x[0] ? x[1] : x[2]; }

static long double eq_formula(const long double *x) { return x[0] == x[1]; }
static long double ne_formula(const long double *x) { return x[0] != x[1]; }
static long double lt_formula(const long double *x) { return x[0] < x[1]; }
static long double le_formula(const long double *x) { return x[0] <= x[1]; }
static long double gt_formula(const long double *x) { return x[0] > x[1]; }
static long double ge_formula(const long double *x) { return x[0] >= x[1]; }
static long double logical_and_formula(const long double *x) { return x[0] != 0 && x[1] != 0; }
static long double logical_or_formula(const long double *x) { return x[0] != 0 || x[1] != 0; }
static long double logical_xor_formula(const long double *x) { return (x[0] != 0) != (x[1] != 0); }
static long double logical_not_formula(long double x) { return x == 0; }
static long double isnan_formula(long double x) { return isnan(x) != 0; }
static long double isinf_formula(long double x) { return isinf(x) != 0; }
static long double sign_formula(long double x) { return (x > 0) - (x < 0); }
static long double maximum_formula(const long double *x) { return fmaxl(x[0], x[1]); }
static long double minimum_formula(const long double *x) { return fminl(x[0], x[1]); }
WITH_NUMBER(clamp, tg_clamp(x, -0.5, 1.25), fminl(fmaxl(x, -0.5), 1.25))
WITH_NUMBER(eq_scalar, tg_eq_scalar(x, -1), x == -1)
WITH_NUMBER(ne_scalar, tg_ne_scalar(x, -1), x != -1)
WITH_NUMBER(lt_scalar, tg_lt_scalar(x, -1), x < -1)
WITH_NUMBER(le_scalar, tg_le_scalar(x, -1), x <= -1)
WITH_NUMBER(gt_scalar, tg_gt_scalar(x, -1), x > -1)
WITH_NUMBER(ge_scalar, tg_ge_scalar(x, -1), x >= -1)

static const op_case comparisons_cases[] = {
    {"where", {{"*", .kind = BOOLS}, ANY, ANY}, .call = where, .of_each = choice, .torch = "torch.where(*x)"},
    {"eq", {WHOLE, WHOLE}, .binary = tg_eq, .of_each = eq_formula, .torch = "x[0] == x[1]", .no_gradient = true},
    {"ne", {WHOLE, WHOLE}, .binary = tg_ne, .of_each = ne_formula, .torch = "x[0] != x[1]", .no_gradient = true},
    {"lt", {WHOLE, WHOLE}, .binary = tg_lt, .of_each = lt_formula, .torch = "x[0] < x[1]", .no_gradient = true},
    {"le", {WHOLE, WHOLE}, .binary = tg_le, .of_each = le_formula, .torch = "x[0] <= x[1]", .no_gradient = true},
    {"gt", {WHOLE, WHOLE}, .binary = tg_gt, .of_each = gt_formula, .torch = "x[0] > x[1]", .no_gradient = true},
    {"ge", {WHOLE, WHOLE}, .binary = tg_ge, .of_each = ge_formula, .torch = "x[0] >= x[1]", .no_gradient = true},
    {"logical_and",
     {WHOLE, WHOLE},
     .binary = tg_logical_and,
     .of_each = logical_and_formula,
     .torch = "torch.logical_and(*x)",
     .no_gradient = true},
    {"logical_or",
     {WHOLE, WHOLE},
     .binary = tg_logical_or,
     .of_each = logical_or_formula,
     .torch = "torch.logical_or(*x)",
     .no_gradient = true},
    {"logical_xor",
     {WHOLE, WHOLE},
     .binary = tg_logical_xor,
     .of_each = logical_xor_formula,
     .torch = "torch.logical_xor(*x)",
     .no_gradient = true},
    {"logical_not",
     {WHOLE},
     tg_logical_not,
     .of_one = logical_not_formula,
     .torch = "x[0].logical_not()",
     .no_gradient = true},
    {"isnan", {ANY}, tg_isnan, .of_one = isnan_formula, .torch = "x[0].isnan()", .no_gradient = true},
    {"isinf", {ANY}, tg_isinf, .of_one = isinf_formula, .torch = "x[0].isinf()", .no_gradient = true},
    {"abs", {ANY}, tg_abs, .of_one = fabsl, .torch = "x[0].abs()"},
    {"sign", {ANY}, tg_sign, .of_one = sign_formula, .torch = "x[0].sign()"},
    {"floor", {ANY}, tg_floor, .of_one = floorl, .torch = "x[0].floor()"},
    {"ceil", {ANY}, tg_ceil, .of_one = ceill, .torch = "x[0].ceil()"},
    {"round", {ANY}, tg_round, .of_one = rintl, .torch = "x[0].round()"},
    {"maximum", {ANY, ANY}, .binary = tg_maximum, .of_each = maximum_formula, .torch = "torch.maximum(*x)"},
    {"minimum", {ANY, ANY}, .binary = tg_minimum, .of_each = minimum_formula, .torch = "torch.minimum(*x)"},
    {"clamp", {ANY}, clamp, .of_one = clamp_formula, .torch = "x[0].clamp(-0.5, 1.25)"},
    {"eq_scalar", {WHOLE}, eq_scalar, .of_one = eq_scalar_formula, .torch = "x[0] == -1.0", .no_gradient = true},
    {"ne_scalar", {WHOLE}, ne_scalar, .of_one = ne_scalar_formula, .torch = "x[0] != -1.0", .no_gradient = true},
    {"lt_scalar", {WHOLE}, lt_scalar, .of_one = lt_scalar_formula, .torch = "x[0] < -1.0", .no_gradient = true},
    {"le_scalar", {WHOLE}, le_scalar, .of_one = le_scalar_formula, .torch = "x[0] <= -1.0", .no_gradient = true},
    {"gt_scalar", {WHOLE}, gt_scalar, .of_one = gt_scalar_formula, .torch = "x[0] > -1.0", .no_gradient = true},
    {"ge_scalar", {WHOLE}, ge_scalar, .of_one = ge_scalar_formula, .torch = "x[0] >= -1.0", .no_gradient = true},
};
CASES(comparisons_cases)
