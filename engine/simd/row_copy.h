// Storing or adding one contiguous row into another that it does not overlap.
#pragma once

#include "engine/simd/dispatch.h"

// Partial stores are slow on some processors, so a tail is a whole vector that overlaps the one before, and a row
// shorter than a vector goes in pieces of 16 bytes, and then by elements. A store does no arithmetic, and keeps any
// bits.
INLINE void v_put_row(real *to, const real *from, int64_t length, const bool add) {
  if (length >= LANES) {
    const int64_t last = length - LANES;
    const vec tail = add ? v_load(to + last) + v_load(from + last) : v_load(from + last);
    for (int64_t i = 0; i < last; i += LANES)
      v_store(to + i, add ? v_load(to + i) + v_load(from + i) : v_load(from + i));
    v_store(to + last, tail);
    return;
  }
  typedef real piece __attribute__((vector_size(16), aligned(sizeof(real)), may_alias));
  typedef real element __attribute__((may_alias));
  enum { IN_PIECE = sizeof(piece) / sizeof(real) };
  int64_t i = 0;
  for (; i + IN_PIECE <= length; i += IN_PIECE) {
    if (add) *(piece *)(to + i) += *(const piece *)(from + i);
    if (!add) *(piece *)(to + i) = *(const piece *)(from + i);
  }
#pragma GCC unroll 4
  for (int k = 1; k < IN_PIECE; k++, i++) {
    if (i < length) *(element *)(to + i) = add ? to[i] + from[i] : *(const element *)(from + i);
  }
}
