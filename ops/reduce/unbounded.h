// Numbers with an exponent of their own, so that products of any length neither overflow nor underflow on the way.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

// fraction 2^exponent. The fraction is 0, not finite, or within 2^-400 to 2^400 in size.
typedef struct {
  double fraction;
  int64_t exponent;
} unbounded;

static inline bool needs_rescaling(double fraction) {
  const double size = fabs(fraction);
  return (size < 0x1p-400 && size != 0) || (size > 0x1p400 && size != INFINITY);
}

static inline unbounded unbounded_of(double fraction, int64_t exponent) {
  if (!needs_rescaling(fraction)) return (unbounded){fraction, exponent};
  int shift;
  fraction = frexp(fraction, &shift);
  return (unbounded){fraction, exponent + shift};
}

// x / 2^exponent
static inline double in_units_of(unbounded x, int64_t exponent) {
  return x.exponent == exponent ? x.fraction : scalbln(x.fraction, x.exponent - exponent);
}

static inline double unbounded_value(unbounded x) { return in_units_of(x, 0); }

// An empty sum. Unlike a sum that happens to be 0, it stays 0 when multiplied by inf or NaN.
#define NO_TERMS ((unbounded){0, INT64_MIN})

// sum + a b
static inline unbounded add_product(unbounded sum, unbounded a, unbounded b) {
  if (a.exponent == NO_TERMS.exponent || b.exponent == NO_TERMS.exponent) return sum;
  const unbounded term = unbounded_of(a.fraction * b.fraction, a.exponent + b.exponent);
  if (sum.fraction == 0) return term;
  if (term.fraction == 0) return sum;
  const int64_t exponent = sum.exponent > term.exponent ? sum.exponent : term.exponent;
  return unbounded_of(in_units_of(sum, exponent) + in_units_of(term, exponent), exponent);
}
