#include "ops/core/checked.h"
#include "tests/ops/cases/elementwise.h"

static tg_tensor true_divide(tg_tensor a, tg_tensor b) { return tg_true_divide(a, b, TG_F64); }
static tg_tensor checked(tg_tensor x) {
  return tgi_checked_integers(tg_cast(x, TG_I64), (integer_rule){"digit", 0, 9});
}
static tg_tensor to_f64(tg_tensor x) { return tg_cast(x, TG_F64); }

static long double add_formula(const long double *x) { return x[0] + x[1]; }
static long double sub_formula(const long double *x) { return x[0] - x[1]; }
static long double mul_formula(const long double *x) { return x[0] * x[1]; }
static long double div_formula(const long double *x) { return x[0] / x[1]; }
static long double remainder_formula(const long double *x) { return x[0] - x[1] * floorl(x[0] / x[1]); }
static long double neg_formula(long double x) { return -x; }
static long double detach_formula(long double x) { return x; }
WITH_NUMBER(add_scalar, tg_add_scalar(x, 1.5), x + 1.5)
WITH_NUMBER(sub_scalar, tg_sub_scalar(x, 1.5), x - 1.5)
WITH_NUMBER(mul_scalar, tg_mul_scalar(x, 1.5), x * 1.5)
WITH_NUMBER(div_scalar, tg_div_scalar(x, 1.5), x / 1.5)
WITH_NUMBER(scalar_sub, tg_scalar_sub(1.5, x), 1.5 - x)
WITH_NUMBER(scalar_div, tg_scalar_div(1.5, x), 1.5 / x)

static const op_case arithmetic_cases[] = {
    {"add", {ANY, ANY}, .binary = tg_add, .of_each = add_formula, .torch = "x[0] + x[1]"},
    {"sub", {ANY, ANY}, .binary = tg_sub, .of_each = sub_formula, .torch = "x[0] - x[1]"},
    {"mul", {ANY, ANY}, .binary = tg_mul, .of_each = mul_formula, .torch = "x[0] * x[1]"},
    {"div", {ANY, POSITIVE}, .binary = tg_div, .of_each = div_formula, .torch = "x[0] / x[1]"},
    {"remainder", {WIDE, {"*", 0.5, 3}}, .binary = tg_remainder, .of_each = remainder_formula, .torch = "x[0] % x[1]"},
    {"remainder",
     {WIDE, {"*", -3, -0.5}},
     .binary = tg_remainder,
     .of_each = remainder_formula,
     .torch = "x[0] % x[1]"},
    {"checked_integers", {{"*", .kind = INDICES, "9"}}, checked, .of_one = detach_formula, .torch = "x[0].long()"},
    {"neg", {ANY}, tg_neg, .of_one = neg_formula, .torch = "x[0].neg()"},
    {"detach", {ANY}, tg_detach, .of_one = detach_formula, .torch = "x[0].detach()", .no_gradient = true},
    {"cast", {ANY}, to_f64, .of_one = detach_formula, .torch = "x[0].double()"},
    {"true_divide",
     {ANY, POSITIVE},
     .binary = true_divide,
     .of_each = div_formula,
     .torch = "x[0].double() / x[1].double()"},
    {"mul_or_zero", {ANY, ANY}, .binary = tgi_mul_or_zero, .of_each = mul_formula, .torch = "x[0] * x[1]"},
    {"div_or_zero", {ANY, POSITIVE}, .binary = tgi_div_or_zero, .of_each = div_formula, .torch = "x[0] / x[1]"},
    {"add_scalar", {ANY}, add_scalar, .of_one = add_scalar_formula, .torch = "x[0] + 1.5"},
    {"sub_scalar", {ANY}, sub_scalar, .of_one = sub_scalar_formula, .torch = "x[0] - 1.5"},
    {"mul_scalar", {ANY}, mul_scalar, .of_one = mul_scalar_formula, .torch = "x[0] * 1.5"},
    {"div_scalar", {ANY}, div_scalar, .of_one = div_scalar_formula, .torch = "x[0] / 1.5"},
    {"scalar_sub", {ANY}, scalar_sub, .of_one = scalar_sub_formula, .torch = "1.5 - x[0]"},
    {"scalar_div", {POSITIVE}, scalar_div, .of_one = scalar_div_formula, .torch = "1.5 / x[0]"},
};
CASES(arithmetic_cases)
