// Measures an elementwise operation against MPFR, on every instruction set that runs here.
#pragma once

#include "tests/accuracy/points.h"

enum { VALUE_ULPS = 4, SLOPE_ULPS = 8 };  // the bounds that the documentation promises

// The worst error found, and where. It is infinite for a wrong NaN or overflow, or if the library failed.
typedef struct {
  double error;
  point at;
  int input;
  double got;
  long double expected;
  const char *instruction_set;
  int checked;  // how many true results were normal numbers
} finding;

typedef struct {
  finding value, slope;
} accuracy;

// In ULP of the true result, less the allowance of a conditioned subject. Slopes are taken both from the fast closure
// and from the recorded rule. Where the true result is below the normal numbers, ours need only be so too.
accuracy measure_accuracy(const subject *s, tg_dtype dtype, int random_count);

// The relative error of the derivative of order 2 or 3 in each input, by nested tg_derivative. Left out are points
// near a root, and results within a factor of 2^12 of the ends of the type, whose factors can be outside them.
finding measure_higher_order(const subject *s, tg_dtype dtype, int order, point_list points);

// One line of text.
typedef struct {
  char text[256];
} finding_text;
finding_text describe_finding(const finding *f);
