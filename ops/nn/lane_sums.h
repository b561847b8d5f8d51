// For kernels: a sum in each lane that does not drift.
#pragma once

#include "engine/simd/dispatch.h"

typedef struct {
  vec sum, error;  // the error is what the last addition lost; it goes in with the next term
} lane_sums;

INLINE void add_to_lanes(lane_sums *to, vec term) {
  term += to->error;
  const vec next = to->sum + term, taken = next - to->sum, error = (to->sum - (next - taken)) + (term - taken);
  *to = (lane_sums){next, v_zero_where(v_ne(error, error), error)};
}

INLINE double lane_total(const lane_sums *s, int64_t lane) { return (double)s->sum[lane] + s->error[lane]; }
