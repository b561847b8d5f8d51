// Values and derivatives from MPFR. A derivative is a central difference of the value, at whatever precision that
// needs, so no slope formula is taken on trust.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
// MPFR declares more if those come first.
#include <mpfr.h>

// A temporary at the working precision, which lasts until its formula returns.
typedef mpfr_srcptr exact;
typedef int mpfr_unary(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
typedef int mpfr_binary(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

exact exact_number(double value);
exact exact_decimal(const char *digits);
exact exact_pi(void);
exact exact_1(mpfr_unary *function, exact x);
exact exact_2(mpfr_binary *function, exact a, exact b);
// erfc x for x >= 6, whose derivatives are right to more than 64 bits too.
exact exact_erfc_tail(exact x);

// One of the first four is set.
typedef struct {
  mpfr_unary *of_one;
  mpfr_binary *of_two;
  exact (*formula)(exact x);
  exact (*formula_of_two)(exact a, exact b);
  bool unit_scale;  // however large x is, the function can turn within a distance of 1
} exact_function;

// The derivative of the given order (0 to 3) in x[input], to 64 bits. x has two elements. A result below `negligible`
// may be given as 0. A derivative is NaN where the function is not finite at x and on both sides of it.
long double exact_derivative(const exact_function *f, const double *x, int input, int order, double negligible);
