// Partial loads and stores for instruction sets that have no masked ones.
#pragma once

INLINE vec load_tail(const real *from, int64_t count) {
  vec x = {0};
  for (int64_t i = 0; i < count && i < LANES; i++) x[i] = from[i];
  return x;
}

INLINE void store_tail(real *to, vec x, int64_t count) {
  for (int64_t i = 0; i < count && i < LANES; i++) to[i] = x[i];
}
