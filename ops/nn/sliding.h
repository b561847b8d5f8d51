// A window that slides along one axis, as in convolution and pooling.
#pragma once

#include <stdint.h>

#include "engine/simd/dispatch.h"

// Tap t of window i reads place i stride + t dilation - padding, for i < windows and t < taps.
typedef struct {
  int64_t length, windows;
  int64_t taps, stride, padding, dilation;
} window_axis;

static inline int64_t padded_length(const window_axis *axis) { return axis->length + 2 * axis->padding; }
// From a window's first tap to its last.
static inline int64_t window_reach(const window_axis *axis) { return axis->dilation * (axis->taps - 1) + 1; }
// What the last tap of the last window reads.
static inline int64_t last_place(const window_axis *axis) {
  return (axis->windows - 1) * axis->stride + window_reach(axis) - 1 - axis->padding;
}

// Taps this many apart read the same places, from different windows.
static inline int64_t tap_period(const window_axis *axis) {
  int64_t divisor = axis->stride;
  for (int64_t other = axis->dilation, rest; other; divisor = other, other = rest) rest = divisor % other;
  return axis->stride / divisor;
}

static inline int64_t or_default(int option, int64_t otherwise) { return option ? option : otherwise; }

#if IN_KERNELS

// from[tap], from[tap + stride], ...; it may read up to from[tap + stride LANES - 1].
INLINE vec load_every(const real *from, int64_t tap, const int64_t stride) {
  if (stride == 1) return v_load(from + tap);
#if defined(ISA_AVX2) && REAL_BITS == 32
  if (stride == 2) {  // an even tap and the next share their loads, and no shuffle crosses the halves of a vector
    from += tap & ~1;
    const vec a = _mm256_loadu2_m128(from + 8, from), b = _mm256_loadu2_m128(from + 12, from + 4);
    return tap & 1 ? _mm256_shuffle_ps(a, b, 0xDD) : _mm256_shuffle_ps(a, b, 0x88);
  }
#endif
  vec x = {0};
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++) x[i] = from[tap + i * stride];
  return x;
}

#endif
