#include "tests/ops/cases/elementwise.h"

// The first or second derivative of lgamma. Its series is summed to x + 400, and the rest is an integral.
static long double lgamma_derivative(int order, long double x) {
  long double sum = 0;
  for (int k = 0; k < 400; k++) sum += order == 1 ? -1 / (x + k) : 1 / ((x + k) * (x + k));
  const long double w = 1 / (x + 399.5L), w2 = w * w;
  return sum + (order == 1 ? -logl(w) + w2 / 24 - 7 * w2 * w2 / 960 : w - w * w2 / 12 + 7 * w * w2 * w2 / 240);
}

static long double digamma_formula(long double x) { return lgamma_derivative(1, x); }
WITH_NUMBER(trigamma, tgi_polygamma(x, tgi_number(x.tape, tg_dtype_of(x), 1)), lgamma_derivative(2, x))

// Newton's method, which from 0 never overshoots.
static long double erfinv_formula(long double x) {
  long double y = 0;
  for (int step = 0; step < 20; step++) y += (x - erfl(y)) * expl(y * y) * sqrtl(atanl(1));
  return y;
}

static const op_case special_functions_cases[] = {
    {"erf", {ANY}, tg_erf, .of_one = erfl, .torch = "x[0].erf()"},
    {"erfc", {ANY}, tg_erfc, .of_one = erfcl, .torch = "x[0].erfc()"},
    {"erfinv", {WITHIN_ONE}, tg_erfinv, .of_one = erfinv_formula, .torch = "x[0].erfinv()"},
    {"lgamma", {POSITIVE}, tg_lgamma, .of_one = lgammal, .torch = "x[0].lgamma()"},
    {"lgamma", {{"*", -1.8, -1.2}}, tg_lgamma, .of_one = lgammal, .torch = "x[0].lgamma()"},
    {"digamma", {POSITIVE}, tg_digamma, .of_one = digamma_formula, .torch = "x[0].digamma()"},
    {"polygamma", {POSITIVE}, trigamma, .of_one = trigamma_formula, .torch = "torch.special.zeta(2, x[0])"},
};
CASES(special_functions_cases)
