#include "ops/internal.h"
#include "ops/run.h"
#include "tests/ops/cases/case.h"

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

// A function of x and the number 1.5, beside its formula.
#define WITH_NUMBER(name, call, formula)              \
  static tg_tensor name(tg_tensor x) { return call; } \
  static long double name##_formula(long double x) { return formula; }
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

#define ANY \
  { "*" }
#define POSITIVE \
  { "*", 0.2, 5 }
#define WHOLE \
  { "*", .whole = true }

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
};
CASES(elementwise_cases)
