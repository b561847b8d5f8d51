// Numbers with an exponent of their own, so that products of any length neither overflow nor underflow on the way.
#pragma once

#include <math.h>
#include <stdint.h>

// fraction 2^exponent. The fraction is 0, not finite, or within 2^-400 to 2^400 in size.
typedef struct {
  long double fraction;
  int64_t exponent;
} unbounded;

static inline unbounded unbounded_of(long double fraction, int64_t exponent) {
  const long double size = fabsl(fraction);
  int shift = 0;
  if ((size < 0x1p-400 && size != 0) || (size > 0x1p400 && size != INFINITY)) fraction = frexpl(fraction, &shift);
  return (unbounded){fraction, exponent + shift};
}

// x / 2^exponent
static inline long double in_units_of(unbounded x, int64_t exponent) {
  const int64_t shift = x.exponent - exponent, far = 1 << 20;
  return shift ? ldexpl(x.fraction, (int)(shift > far ? far : shift < -far ? -far : shift)) : x.fraction;
}

static inline double unbounded_value(unbounded x) { return (double)in_units_of(x, 0); }

static inline unbounded unbounded_product(unbounded a, unbounded b) {
  return unbounded_of(a.fraction * b.fraction, a.exponent + b.exponent);
}

// sum + a b, where a zero factor wins, even against inf and NaN.
static inline unbounded add_product(unbounded sum, unbounded a, unbounded b) {
  if (a.fraction == 0 || b.fraction == 0) return sum;
  const unbounded term = unbounded_product(a, b);
  if (sum.fraction == 0) return term;
  const int64_t exponent = sum.exponent > term.exponent ? sum.exponent : term.exponent;
  return unbounded_of(in_units_of(sum, exponent) + in_units_of(term, exponent), exponent);
}
