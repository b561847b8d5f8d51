// Any processor: the compiler's own vectors, and SLEEF one lane at a time.
#pragma once

#include "engine/simd/tail.h"

#define HAS_FMA 0
#define SLEEF_NAME(name, accuracy) \
  BY_TYPE(Sleef_cinz_##name##f1_##accuracy##purec, Sleef_cinz_##name##d1_##accuracy##purec)

INLINE vec v_fma(vec a, vec b, vec c) { return a * b + c; }
INLINE vec v_where(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE vec v_min(vec a, vec b) { return v_where((mask)(a < b), a, b); }
INLINE vec v_max(vec a, vec b) { return v_where((mask)(a > b), a, b); }

INLINE vec v_sqrt(vec x) {
  for (int i = 0; i < LANES; i++) x[i] = BY_TYPE(sqrtf, sqrt)(x[i]);
  return x;
}

INLINE bool v_any(mask m) {
  real_bits any = 0;
  for (int i = 0; i < LANES; i++) any |= m[i];
  return any != 0;
}
