#include "tests/accuracy/subjects.h"

#include <math.h>
#include <string.h>

// Plain numbers that f32 holds, and that are not powers of two.
#define LEAK 0.1875
#define ALPHA 1.375

static tg_tensor run_leaky_relu(tg_tensor x) { return tg_leaky_relu(x, LEAK); }
static tg_tensor run_elu(tg_tensor x) { return tg_elu(x, ALPHA); }
static tg_tensor run_celu(tg_tensor x) { return tg_celu(x, ALPHA); }
static tg_tensor run_clamp(tg_tensor x) { return tg_clamp(x, -3, 3); }

static exact plus(double a, exact b) { return exact_2(mpfr_add, exact_number(a), b); }
static exact times(exact a, exact b) { return exact_2(mpfr_mul, a, b); }
static exact scaled(double a, exact b) { return times(exact_number(a), b); }
static exact over(exact a, exact b) { return exact_2(mpfr_div, a, b); }
static exact negated(exact x) { return exact_1(mpfr_neg, x); }
static bool is_above(exact x, double bound) { return !mpfr_nan_p(x) && mpfr_cmp_d(x, bound) > 0; }
static exact clamped(exact x, double bound) {
  return is_above(x, bound) ? exact_number(bound) : is_above(negated(x), bound) ? exact_number(-bound) : x;
}
// x times a weight from 0 to 1, which at -inf has the limit 0.
static exact weighted(exact x, exact weight) { return mpfr_zero_p(weight) ? weight : times(x, weight); }

static exact reciprocal(exact x) { return over(exact_number(1), x); }
static exact rsqrt(exact x) { return reciprocal(exact_1(mpfr_sqrt, x)); }
static exact sign(exact x) { return exact_number(is_above(x, 0) - is_above(negated(x), 0)); }
static exact logit(exact x) { return exact_1(mpfr_log, over(x, plus(1, negated(x)))); }
static int log_abs_gamma(mpfr_ptr y, exact x, mpfr_rnd_t rounding) { return mpfr_lgamma(y, &(int){0}, x, rounding); }

// In the tails MPFR's erf and erfc take milliseconds, and Laplace's continued fraction microseconds.
enum { TAIL = 6 };
static exact error_function(exact x) {
  const exact size = exact_1(mpfr_abs, x);
  return is_above(size, TAIL) ? times(sign(x), plus(1, negated(exact_erfc_tail(size)))) : exact_1(mpfr_erf, x);
}
static exact error_complement(exact x) {
  if (is_above(x, TAIL)) return exact_erfc_tail(x);
  return is_above(x, 1) ? exact_1(mpfr_erfc, x) : plus(1, negated(error_function(x)));
}

// Newton's method, first in long double. From 0 it never overshoots.
static int inverse_erf(mpfr_ptr result, exact x, mpfr_rnd_t rounding) {
  const int outside = mpfr_nan_p(x) ? 1 : mpfr_cmpabs_ui(x, 1);
  if (outside >= 0) return mpfr_set_d(result, outside ? NAN : mpfr_sgn(x) * INFINITY, rounding);
  const long double tail = mpfr_get_ld(plus(1, negated(exact_1(mpfr_abs, x))), rounding);
  long double start = 0;
  for (int i = 0; i < 60; i++) start += (erfcl(start) - tail) * expl(start * start) / M_2_SQRTPI;
  mpfr_t y, step, slope, root_pi;
  mpfr_inits2(mpfr_get_prec(result) + 64, y, step, slope, root_pi, NULL);
  mpfr_set_ld(y, start * mpfr_sgn(x), rounding);
  mpfr_const_pi(root_pi, rounding), mpfr_sqrt(root_pi, root_pi, rounding);
  for (mpfr_prec_t good = 40; good < 2 * mpfr_get_prec(y); good *= 2) {
    mpfr_erf(step, y, rounding), mpfr_sub(step, step, x, rounding);
    mpfr_sqr(slope, y, rounding), mpfr_exp(slope, slope, rounding), mpfr_mul(slope, slope, root_pi, rounding);
    mpfr_mul(step, step, slope, rounding), mpfr_div_2ui(step, step, 1, rounding), mpfr_sub(y, y, step, rounding);
  }
  const int inexact = mpfr_set(result, y, rounding);
  mpfr_clears(y, step, slope, root_pi, NULL);
  return inexact;
}

static exact leaky_relu(exact x) { return is_above(x, 0) ? x : scaled(LEAK, x); }
static exact relu(exact x) { return is_above(negated(x), 0) ? exact_number(0) : x; }
static exact elu(exact x) { return is_above(x, 0) ? x : scaled(ALPHA, exact_1(mpfr_expm1, x)); }
static exact celu(exact x) { return is_above(x, 0) ? x : elu(over(x, exact_number(ALPHA))); }
static exact selu(exact x) {
  const exact alpha = exact_decimal("1.6732632423543772848170429916717");
  return times(exact_decimal("1.0507009873554804934193349852946"),
               is_above(x, 0) ? x : times(alpha, exact_1(mpfr_expm1, x)));
}
static exact clamp(exact x) { return clamped(x, 3); }
static exact relu6(exact x) { return clamped(relu(x), 6); }
static exact hardtanh(exact x) { return clamped(x, 1); }
static exact hardsigmoid(exact x) { return over(plus(3, clamp(x)), exact_number(6)); }
static exact hardswish(exact x) { return weighted(x, hardsigmoid(x)); }

static exact sigmoid(exact x) { return reciprocal(plus(1, exact_1(mpfr_exp, negated(x)))); }
static exact softplus(exact x) {
  return exact_2(mpfr_add, relu(x), exact_1(mpfr_log1p, exact_1(mpfr_exp, negated(exact_1(mpfr_abs, x)))));
}
static exact log_sigmoid(exact x) { return negated(softplus(negated(x))); }
static exact softsign(exact x) { return mpfr_inf_p(x) ? sign(x) : over(x, plus(1, exact_1(mpfr_abs, x))); }
static exact silu(exact x) { return weighted(x, sigmoid(x)); }
static exact mish(exact x) { return weighted(x, exact_1(mpfr_tanh, softplus(x))); }
static exact gelu(exact x) {
  return weighted(x, scaled(0.5, error_complement(negated(times(x, rsqrt(exact_number(2)))))));
}
// (1 + tanh u) / 2 = sigmoid(2 u)
static exact gelu_tanh(exact x) {
  const exact cubic = times(x, plus(1, times(exact_decimal("0.044715"), times(x, x))));
  return weighted(x, sigmoid(scaled(2, times(rsqrt(scaled(0.5, exact_pi())), cubic))));
}

static exact xlogy(exact a, exact b) { return mpfr_zero_p(a) && !mpfr_nan_p(b) ? a : times(a, exact_1(mpfr_log, b)); }
static exact floored_remainder(exact a, exact b) {
  const exact rest = exact_2(mpfr_fmod, a, b);
  return mpfr_regular_p(rest) && is_above(rest, 0) != is_above(b, 0) ? exact_2(mpfr_add, rest, b) : rest;
}
static exact logaddexp(exact a, exact b) {
  if (mpfr_greater_p(b, a)) return logaddexp(b, a);
  const exact gap = mpfr_equal_p(a, b) ? exact_number(0) : exact_2(mpfr_sub, b, a);
  return exact_2(mpfr_add, a, softplus(gap));
}

static bool at_zero(const double *x) { return x[0] == 0; }
static bool at_one(const double *x) { return fabs(x[0]) == 1; }
static bool at_three(const double *x) { return fabs(x[0]) == 3; }
static bool at_zero_or_six(const double *x) { return x[0] == 0 || x[0] == 6; }
static bool at_whole(const double *x) { return x[0] == floor(x[0]); }
static bool at_half(const double *x) { return fabs(x[0] - trunc(x[0])) == 0.5; }
// A step of 2^-100 from 0 is not small beside a tiny other input. tests/ops has the slopes on the axes.
static bool on_an_axis(const double *x) { return x[0] == 0 || x[1] == 0; }
// Nor is it small beside a power of 1 or -1 that is huge.
static bool pow_is_too_steep(const double *x) { return on_an_axis(x) || (at_one(x) && fabs(x[1]) > 0x1p60); }
// Nor beside the distance between the jumps of a huge quotient.
static bool at_a_jump(const double *x) { return fmod(x[0], x[1]) == 0 || fabs(x[0] / x[1]) > 0x1p20; }

static const subject SUBJECTS[] = {
    {"neg", tg_neg, .exact.of_one = mpfr_neg},
    {"abs", tg_abs, .exact = {.of_one = mpfr_abs}, at_zero},
    {"sign", tg_sign, .exact = {.formula = sign}, at_zero},
    {"floor", tg_floor, .exact = {mpfr_rint_floor, .unit_scale = true}, at_whole},
    {"ceil", tg_ceil, .exact = {mpfr_rint_ceil, .unit_scale = true}, at_whole},
    {"round", tg_round, .exact = {mpfr_rint_roundeven, .unit_scale = true}, at_half},
    {"clamp", run_clamp, .exact = {.formula = clamp}, at_three},
    {"reciprocal", tg_reciprocal, .exact.formula = reciprocal},
    {"square", tg_square, .exact.of_one = mpfr_sqr},
    {"sqrt", tg_sqrt, .exact.of_one = mpfr_sqrt},
    {"rsqrt", tg_rsqrt, .exact.formula = rsqrt},
    {"exp", tg_exp, .exact.of_one = mpfr_exp},
    {"exp2", tg_exp2, .exact.of_one = mpfr_exp2},
    {"expm1", tg_expm1, .exact.of_one = mpfr_expm1},
    {"log", tg_log, .exact.of_one = mpfr_log},
    {"log2", tg_log2, .exact.of_one = mpfr_log2},
    {"log10", tg_log10, .exact.of_one = mpfr_log10},
    {"log1p", tg_log1p, .exact.of_one = mpfr_log1p},
    {"logit", tg_logit, .exact.formula = logit},
    {"sin", tg_sin, .exact = {mpfr_sin, .unit_scale = true}},
    {"cos", tg_cos, .exact = {mpfr_cos, .unit_scale = true}},
    {"tan", tg_tan, .exact = {mpfr_tan, .unit_scale = true}},
    {"asin", tg_asin, .exact.of_one = mpfr_asin},
    {"acos", tg_acos, .exact.of_one = mpfr_acos},
    {"atan", tg_atan, .exact.of_one = mpfr_atan},
    {"sinh", tg_sinh, .exact.of_one = mpfr_sinh},
    {"cosh", tg_cosh, .exact.of_one = mpfr_cosh},
    {"tanh", tg_tanh, .exact.of_one = mpfr_tanh},
    {"asinh", tg_asinh, .exact.of_one = mpfr_asinh},
    {"acosh", tg_acosh, .exact.of_one = mpfr_acosh},
    {"atanh", tg_atanh, .exact.of_one = mpfr_atanh},
    {"erf", tg_erf, .exact.formula = error_function, .conditioned = true},
    {"erfc", tg_erfc, .exact.formula = error_complement, .conditioned = true},
    {"lgamma", tg_lgamma, .exact.of_one = log_abs_gamma, .conditioned = true},
    {"erfinv", tg_erfinv, .exact.of_one = inverse_erf, .conditioned = true},
    {"digamma", tg_digamma, .exact.of_one = mpfr_digamma, .conditioned = true},
    {"relu6", tg_relu6, .exact = {.formula = relu6}, at_zero_or_six},
    {"relu", tg_relu, .exact = {.formula = relu}, at_zero},
    {"leaky_relu", run_leaky_relu, .exact = {.formula = leaky_relu}, at_zero},
    {"elu", run_elu, .exact = {.formula = elu}, at_zero},
    {"celu", run_celu, .exact = {.formula = celu}, at_zero},
    {"selu", tg_selu, .exact = {.formula = selu}, at_zero},
    {"hardtanh", tg_hardtanh, .exact = {.formula = hardtanh}, at_one},
    {"hardsigmoid", tg_hardsigmoid, .exact = {.formula = hardsigmoid}, at_three},
    {"hardswish", tg_hardswish, .exact = {.formula = hardswish}, at_three},
    {"sigmoid", tg_sigmoid, .exact.formula = sigmoid},
    {"log_sigmoid", tg_log_sigmoid, .exact.formula = log_sigmoid},
    {"softplus", tg_softplus, .exact.formula = softplus},
    {"softsign", tg_softsign, .exact = {.formula = softsign}, at_zero},
    {"silu", tg_silu, .exact.formula = silu, .conditioned = true},
    {"mish", tg_mish, .exact.formula = mish, .conditioned = true},
    {"gelu", tg_gelu, .exact.formula = gelu, .conditioned = true},
    {"gelu_tanh", tg_gelu_tanh, .exact.formula = gelu_tanh, .conditioned = true},

    {"div", .binary = tg_div, .exact = {.of_two = mpfr_div}, on_an_axis},
    {"remainder", .binary = tg_remainder, .exact = {.formula_of_two = floored_remainder}, at_a_jump},
    {"pow", .binary = tg_pow, .exact = {.of_two = mpfr_pow}, pow_is_too_steep},
    {"atan2", .binary = tg_atan2, .exact = {.of_two = mpfr_atan2}, on_an_axis},
    {"hypot", .binary = tg_hypot, .exact = {.of_two = mpfr_hypot}, on_an_axis},
    {"xlogy", .binary = tg_xlogy, .exact = {.formula_of_two = xlogy}, on_an_axis},
    {"logaddexp", .binary = tg_logaddexp, .exact = {.formula_of_two = logaddexp, .unit_scale = true},
     .conditioned = true},
};

int subject_count(void) { return sizeof SUBJECTS / sizeof *SUBJECTS; }
const subject *subject_at(int index) { return &SUBJECTS[index]; }

const subject *find_subject(const char *name) {
  for (int i = 0; i < subject_count(); i++) {
    if (strcmp(SUBJECTS[i].name, name) == 0) return &SUBJECTS[i];
  }
  return NULL;
}
