#include "tests/accuracy/exact.h"

#include <assert.h>
#include <math.h>

enum { MOST_TEMPORARIES = 64, STEP_BITS = 100, GOOD_BITS = 72, GUARD_BITS = 32, FRACTION_DEPTH = 40 };

static mpfr_t temporaries[MOST_TEMPORARIES];
static int temporaries_made, temporaries_used;
static mpfr_prec_t working_precision;

static mpfr_ptr temporary(void) {
  assert(temporaries_used < MOST_TEMPORARIES);
  if (temporaries_used == temporaries_made) mpfr_init(temporaries[temporaries_made++]);
  mpfr_set_prec(temporaries[temporaries_used], working_precision);
  return temporaries[temporaries_used++];
}

exact exact_number(double value) {
  mpfr_ptr y = temporary();
  mpfr_set_d(y, value, MPFR_RNDN);
  return y;
}

exact exact_decimal(const char *digits) {
  mpfr_ptr y = temporary();
  mpfr_set_str(y, digits, 10, MPFR_RNDN);
  return y;
}

exact exact_pi(void) {
  mpfr_ptr y = temporary();
  mpfr_const_pi(y, MPFR_RNDN);
  return y;
}

exact exact_1(mpfr_unary *function, exact x) {
  mpfr_ptr y = temporary();
  function(y, x, MPFR_RNDN);
  return y;
}

exact exact_2(mpfr_binary *function, exact a, exact b) {
  mpfr_ptr y = temporary();
  function(y, a, b, MPFR_RNDN);
  return y;
}

// e^(-x^2) / (sqrt(pi) (x + (1/2) / (x + (2/2) / (x + ...)))). Its depth is the same throughout a difference, so that
// what it leaves out is smooth, and stays as small in the derivative.
exact exact_erfc_tail(exact x) {
  mpfr_ptr fraction = temporary();
  mpfr_set_prec(fraction, working_precision < 500 ? working_precision : 500);
  mpfr_set(fraction, x, MPFR_RNDN);
  for (int k = FRACTION_DEPTH; k > 0; k--) {
    mpfr_d_div(fraction, k / 2.0, fraction, MPFR_RNDN);
    mpfr_add(fraction, fraction, x, MPFR_RNDN);
  }
  const exact decay = exact_1(mpfr_exp, exact_1(mpfr_neg, exact_1(mpfr_sqr, x)));
  return exact_2(mpfr_div, decay, exact_2(mpfr_mul, exact_1(mpfr_sqrt, exact_pi()), fraction));
}

// f with x[input] moved by `steps` times 2^step_exponent. That sum is exact.
static exact evaluate(const exact_function *f, const double *x, int input, int steps, long step_exponent) {
  exact in[2] = {exact_number(x[0]), exact_number(x[1])};
  if (steps) {
    mpfr_ptr moved = temporary();
    mpfr_set_prec(moved, (x[input] ? ilogb(x[input]) : 0) - step_exponent + 8);
    mpfr_set_si_2exp(moved, steps, step_exponent, MPFR_RNDN);
    mpfr_add_d(moved, moved, x[input], MPFR_RNDN);
    in[input] = moved;
  }
  if (f->of_one) return exact_1(f->of_one, in[0]);
  if (f->of_two) return exact_2(f->of_two, in[0], in[1]);
  return f->formula ? f->formula(in[0]) : f->formula_of_two(in[0], in[1]);
}

static long exponent_of(exact x) { return mpfr_regular_p(x) ? mpfr_get_exp(x) : MPFR_EMIN_DEFAULT; }

// The central difference, from points two steps apart. `noise` receives the exponent of its rounding error.
static exact difference(const exact_function *f, const double *x, int input, int order, long *noise) {
  const int size = x[input] ? ilogb(x[input]) : 0;
  const long step_exponent = (f->unit_scale && size > 0 ? 0 : size) - STEP_BITS;
  temporaries_used = 0;
  mpfr_ptr sum = temporary();
  mpfr_set_zero(sum, 1);
  long largest = MPFR_EMIN_DEFAULT;
  for (int i = 0, weight = 1; i <= order; weight = -weight * (order - i) / (i + 1), i++) {
    temporaries_used = 1;
    const exact y = evaluate(f, x, input, order - 2 * i, step_exponent);
    if (exponent_of(y) > largest) largest = exponent_of(y);
    mpfr_fma(sum, y, exact_number(weight), sum, MPFR_RNDN);
  }
  mpfr_mul_2si(sum, sum, -order * (step_exponent + 1), MPFR_RNDN);
  *noise = largest - working_precision + GUARD_BITS - order * (step_exponent + 1);
  return sum;
}

long double exact_derivative(const exact_function *f, const double *x, int input, int order, double negligible) {
  working_precision = GOOD_BITS + GUARD_BITS;
  temporaries_used = 0;
  const exact value = evaluate(f, x, 0, 0, 0);
  if (order == 0) return mpfr_get_ld(value, MPFR_RNDN);
  if (!mpfr_number_p(value) || !isfinite(x[0]) || !isfinite(x[1])) return NAN;
  working_precision += order * STEP_BITS + GUARD_BITS;
  for (;;) {
    long noise;
    const exact y = difference(f, x, input, order, &noise);
    if (!mpfr_number_p(y)) return NAN;
    const long good = exponent_of(y) - noise, to_negligible = noise - ilogb(negligible);
    if (good >= GOOD_BITS) return mpfr_get_ld(y, MPFR_RNDN);
    if (good <= 0 && to_negligible < 0) return 0;
    working_precision += good > 0                                ? GOOD_BITS - good
                         : to_negligible < 2 * working_precision ? to_negligible + GOOD_BITS
                                                                 : working_precision;
  }
}
