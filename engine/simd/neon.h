// aarch64 with NEON.
#pragma once

#include <arm_neon.h>

#include "engine/simd/tail.h"

#define HAS_FMA 1
#define SLEEF_NAME(name, accuracy) \
  BY_TYPE(Sleef_finz_##name##f4_##accuracy##advsimd, Sleef_finz_##name##d2_##accuracy##advsimd)

typedef BY_TYPE(float32x4_t, float64x2_t) neon_vec;

INLINE vec v_fma(vec a, vec b, vec c) {
  return (vec)BY_TYPE(vfmaq_f32, vfmaq_f64)((neon_vec)c, (neon_vec)a, (neon_vec)b);
}
INLINE vec v_sqrt(vec x) { return (vec)BY_TYPE(vsqrtq_f32, vsqrtq_f64)((neon_vec)x); }
INLINE vec v_where(mask m, vec a, vec b) { return (vec)vbslq_u32((uint32x4_t)m, (uint32x4_t)a, (uint32x4_t)b); }
INLINE vec v_min(vec a, vec b) { return v_where((mask)(a < b), a, b); }
INLINE vec v_max(vec a, vec b) { return v_where((mask)(a > b), a, b); }
INLINE bool v_any(mask m) { return vmaxvq_u32((uint32x4_t)m) != 0; }
