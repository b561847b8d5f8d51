// A sum that keeps its rounding errors, and so does not drift.
#pragma once

#include <math.h>

// Terms times this cannot overflow when added. It is exact, except for terms too small to count beside an overflow.
#define SHRINK 0x1p-64

typedef struct {
  double sum, error;
} compensated;

// Knuth's two-sum.
static inline void add_compensated(compensated *to, double term) {
  const double next = to->sum + term, taken = next - to->sum;
  to->error += (to->sum - (next - taken)) + (term - taken);
  to->sum = next;
}

static inline double compensated_value(compensated s) { return isfinite(s.error) ? s.sum + s.error : s.sum; }
