// x86-64 with AVX2 and FMA.
#pragma once

#include <immintrin.h>

#define HAS_FMA 1
#define SLEEF_NAME(name, accuracy) \
  BY_TYPE(Sleef_finz_##name##f8_##accuracy##avx2, Sleef_finz_##name##d4_##accuracy##avx2)

INLINE vec v_fma(vec a, vec b, vec c) { return BY_TYPE(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c); }
INLINE vec v_sqrt(vec x) { return BY_TYPE(_mm256_sqrt_ps, _mm256_sqrt_pd)(x); }
INLINE vec v_min(vec a, vec b) { return BY_TYPE(_mm256_min_ps(a, b), _mm256_min_pd(a, b)); }
INLINE vec v_max(vec a, vec b) { return BY_TYPE(_mm256_max_ps(a, b), _mm256_max_pd(a, b)); }
INLINE vec v_where(mask m, vec a, vec b) { return BY_TYPE(_mm256_blendv_ps, _mm256_blendv_pd)(b, a, (vec)m); }
INLINE bool v_any(mask m) { return BY_TYPE(_mm256_movemask_ps, _mm256_movemask_pd)((vec)m) != 0; }

INLINE vec load_tail(const real *from, int64_t count) {
  return BY_TYPE(_mm256_maskload_ps, _mm256_maskload_pd)(from, (__m256i)v_first_lanes(count));
}

// In pieces of 16, 8 and 4 bytes, since a masked store takes some 40 micro-operations on Zen.
INLINE void store_tail(real *to, vec x, int64_t count) {
  const int64_t bytes = count * (int64_t)sizeof(real);
  char *at = (char *)to;
  __m128 rest = _mm256_castps256_ps128((__m256)x);
  if (bytes & 16) {
    memcpy(at, &rest, 16);
    rest = _mm256_extractf128_ps((__m256)x, 1);
  }
  if (bytes & 8) {
    memcpy(at + (bytes & 16), &rest, 8);
    rest = _mm_movehl_ps(rest, rest);
  }
  if (bytes & 4) memcpy(at + (bytes & 24), &rest, 4);
}
