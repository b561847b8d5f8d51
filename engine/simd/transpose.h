// Transposes a square of LANES x LANES elements. The strides are those of the rows, which are stored in order.
#pragma once

#include "engine/simd/dispatch.h"

#if defined(ISA_AVX2) && REAL_BITS == 32

// Rows i and i + 4 share a vector, so that no shuffle has to cross its halves.
INLINE void transpose_square(real *to, int64_t to_stride, const real *from, int64_t from_stride) {
#pragma GCC unroll 2
  for (int half = 0; half < 8; half += 4) {
    vec rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
      rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_stride + half, from + i * from_stride + half);
    const vec low_01 = _mm256_unpacklo_ps(rows[0], rows[1]), high_01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    const vec low_23 = _mm256_unpacklo_ps(rows[2], rows[3]), high_23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    v_store(to + half * to_stride, _mm256_shuffle_ps(low_01, low_23, 0x44));
    v_store(to + (half + 1) * to_stride, _mm256_shuffle_ps(low_01, low_23, 0xEE));
    v_store(to + (half + 2) * to_stride, _mm256_shuffle_ps(high_01, high_23, 0x44));
    v_store(to + (half + 3) * to_stride, _mm256_shuffle_ps(high_01, high_23, 0xEE));
  }
}

#elif defined(ISA_AVX2)

// Likewise, rows i and i + 2.
INLINE void transpose_square(real *to, int64_t to_stride, const real *from, int64_t from_stride) {
#pragma GCC unroll 2
  for (int half = 0; half < 4; half += 2) {
    const vec even = _mm256_loadu2_m128d(from + 2 * from_stride + half, from + half);
    const vec odd = _mm256_loadu2_m128d(from + 3 * from_stride + half, from + from_stride + half);
    v_store(to + half * to_stride, _mm256_unpacklo_pd(even, odd));
    v_store(to + (half + 1) * to_stride, _mm256_unpackhi_pd(even, odd));
  }
}

#else

// The lanes that interleave half of one vector, from lane `at` on, with the same half of another.
#define ZIP_2(at) (at), (at) + LANES
#define ZIP_4(at) ZIP_2(at), ZIP_2((at) + 1)
#define ZIP_8(at) ZIP_4(at), ZIP_4((at) + 2)
#define ZIP_16(at) ZIP_8(at), ZIP_8((at) + 4)
#if VECTOR_BYTES == 16
#define ZIP BY_TYPE(ZIP_4, ZIP_2)
#elif VECTOR_BYTES == 32
#define ZIP BY_TYPE(ZIP_8, ZIP_4)
#else
#define ZIP BY_TYPE(ZIP_16, ZIP_8)
#endif

// log2(LANES) perfect shuffles are a transposition.
INLINE void transpose_square(real *to, int64_t to_stride, const real *from, int64_t from_stride) {
  vec rows[LANES], zipped[LANES];
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++) rows[i] = v_load(from + i * from_stride);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(LANES); round++) {
#pragma GCC unroll 8
    for (int i = 0; i < LANES / 2; i++) {
      zipped[2 * i] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], ZIP(0));
      zipped[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], ZIP(LANES / 2));
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++) v_store(to + i * to_stride, rows[i]);
}

#endif
