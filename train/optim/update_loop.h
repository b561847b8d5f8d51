// The loop that every optimiser's kernel is: load, apply the rule, store.
#pragma once

#include "engine/simd/dispatch.h"
#include "train/optim/optimizer.h"

#if IN_KERNELS

// LANES elements of a parameter, its gradient and its moments.
typedef struct {
  vec p, g, moments[MAX_MOMENTS];
} lanes;
typedef void (*lane_rule)(lanes *x, const void *constants);

// Arithmetic on subnormal numbers is slow, and a moment with no gradient decays into them.
INLINE vec flushed(vec x) { return v_zero_where(v_lt(v_abs(x), v_number(REAL_MIN)), x); }

INLINE void update_lanes(const update_call *k, int64_t at, int64_t count, unsigned moments, lane_rule rule,
                         const void *constants) {
  lanes x = {v_load_part((real *)k->value + at, count), v_load_part((const real *)k->grad + at, count)};
#pragma GCC unroll 3
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (moments >> i & 1) x.moments[i] = v_load_part((real *)k->moments[i] + at, count);
  }
  rule(&x, constants);
  v_store_part((real *)k->value + at, x.p, count);
#pragma GCC unroll 3
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (moments >> i & 1) v_store_part((real *)k->moments[i] + at, flushed(x.moments[i]), count);
  }
}

// Bit i of `moments` says that the rule keeps moment i.
INLINE void update_loop(const update_call *call, unsigned moments, lane_rule rule, const void *constants) {
  const update_call k = *call;  // a copy, which stores cannot alias
  int64_t at = 0;
  for (; at + LANES <= k.count; at += LANES) update_lanes(&k, at, LANES, moments, rule, constants);
  if (at < k.count) update_lanes(&k, at, k.count - at, moments, rule, constants);
}

// eps keeps a divisor from 0, so it must not round to 0 itself.
INLINE vec v_eps(double eps) { return v_number(eps > REAL_MIN ? eps : REAL_MIN); }

#endif
