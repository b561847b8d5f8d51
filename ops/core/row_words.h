// What kernels over rows share: sums that do not drift, largest elements, and exponentials that do not overflow.
#pragma once

#include "engine/simd/dispatch.h"
#include "engine/simd/functions.h"
#include "ops/core/compensated.h"
#include "ops/core/rows.h"

// Runs its body for each vector of a row: `i` is where the vector starts, and `left` the number of elements it has.
// The body stands twice, so that whole vectors run with no test for the tail.
#define FOR_EACH_VECTOR(length, ...)             \
  do {                                           \
    int64_t i = 0;                               \
    for (; i + LANES <= (length); i += LANES) {  \
      const int64_t left = LANES;                \
      __VA_ARGS__                                \
    }                                            \
    if (i < (length)) {                          \
      const int64_t left = ((length)-i) % LANES; \
      __VA_ARGS__                                \
    }                                            \
  } while (0)

// x in the first `count` lanes, and `fill` in the others.
INLINE vec v_pad(vec x, int64_t count, real fill) {
  return count >= LANES ? x : v_where(v_first_lanes(count), x, v_splat(fill));
}

// ---- Sums. A few vectors are added in `real`, and those short sums are added with more digits. ----

// For f32 terms, f64 has digits enough.
INLINE void add_term(compensated *to, double term) {
  if (REAL_BITS == 64) {
    add_compensated(to, term);
  } else {
    to->sum += term;
  }
}
INLINE double sum_of_terms(compensated s) { return REAL_BITS == 64 ? compensated_value(s) : s.sum; }

enum { VECTORS_IN_SHORT_SUM = 16 };

typedef struct {
  vec recent;
  compensated earlier;
} row_sum;

INLINE void end_short_sum(row_sum *s) {
  add_term(&s->earlier, v_sum_lanes(s->recent));
  s->recent = v_number(0);
}

// Adds the vector that starts at element i of a row.
INLINE void add_terms(row_sum *s, vec terms, int64_t i) {
  if (__builtin_expect(i && i % (VECTORS_IN_SHORT_SUM * LANES) == 0, 0)) end_short_sum(s);
  s->recent += terms;
}

INLINE double total_of(row_sum s) {
  end_short_sum(&s);
  return sum_of_terms(s.earlier);
}

// ---- Largest elements ----

// The largest of sign * x: NaN if any element is, and -inf if there is none.
INLINE real row_peak(const real *x, int64_t length, real sign) {
  vec peak = v_number(-INFINITY);
  mask has_nan = {0};
  FOR_EACH_VECTOR(length, {
    const vec each = v_pad(sign * v_load_part(x + i, left), left, -INFINITY);
    peak = v_max(each, peak);
    has_nan |= v_ne(each, each);
  });
  return v_any(has_nan) ? NAN : v_max_lanes(peak);
}

// ---- Exponentials ----

// sum e^(x - shift) = 1 + rest. The 1 is kept apart, since a confident row's loss and gradient are all in `rest`.
typedef struct {
  real peak, shift;  // the same, unless the row is all -inf: then shift is 0 and rest is -1
  double rest;
} exponentials;

INLINE bool is_masked_out(exponentials e) { return e.peak == -INFINITY; }
// What turns e^(x - shift) into a probability.
INLINE double normaliser_of(exponentials e) { return is_masked_out(e) ? 0 : 1 / (1 + e.rest); }

// Also stores each e^(x - shift), if `powers` is not null.
INLINE exponentials exponentials_below(real peak, const real *x, int64_t length, real *powers) {
  const real shift = peak == -INFINITY ? 0 : peak;
  row_sum below = {0}, peaks = {0};
  FOR_EACH_VECTOR(length, {
    const vec gap = v_pad(v_load_part(x + i, left) - shift, left, 0), power = v_pad(v_decay(gap), left, 0);
    const vec lesser = v_zero_where(v_eq(gap, v_number(0)), power);
    add_terms(&below, lesser, i);
    add_terms(&peaks, power - lesser, i);
    if (powers) v_store_part(powers + i, power, left);
  });
  return (exponentials){peak, shift, total_of(below) + (total_of(peaks) - 1)};
}
