// x86-64 with AVX-512 F and DQ.
#pragma once

#include <immintrin.h>

#define HAS_FMA 1
#define SLEEF_NAME(name, accuracy) \
  BY_TYPE(Sleef_finz_##name##f16_##accuracy##avx512f, Sleef_finz_##name##d8_##accuracy##avx512f)

INLINE vec v_fma(vec a, vec b, vec c) { return BY_TYPE(_mm512_fmadd_ps(a, b, c), _mm512_fmadd_pd(a, b, c)); }
INLINE vec v_sqrt(vec x) { return BY_TYPE(_mm512_sqrt_ps, _mm512_sqrt_pd)(x); }
INLINE vec v_min(vec a, vec b) { return BY_TYPE(_mm512_min_ps(a, b), _mm512_min_pd(a, b)); }
INLINE vec v_max(vec a, vec b) { return BY_TYPE(_mm512_max_ps(a, b), _mm512_max_pd(a, b)); }
INLINE vec v_where(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE bool v_any(mask m) { return _mm512_test_epi32_mask((__m512i)m, (__m512i)m) != 0; }

INLINE vec load_tail(const real *from, int64_t count) {
  return BY_TYPE(_mm512_maskz_loadu_ps, _mm512_maskz_loadu_pd)(count > 0 ? (1U << count) - 1 : 0, from);
}

INLINE void store_tail(real *to, vec x, int64_t count) {
  BY_TYPE(_mm512_mask_storeu_ps, _mm512_mask_storeu_pd)(to, count > 0 ? (1U << count) - 1 : 0, x);
}
