// For kernels: what the products of convolutions share.
#pragma once

#include "engine/call.h"
#include "engine/parallel.h"
#include "ops/nn/convolution.h"
#include "ops/nn/unfolding.h"

// A tile of 4 x 3 sums, 3 vectors of windows and 1 of an output fill AVX2's 16 registers. The last outputs of a group
// go one at a time.
enum { TILE_OUTPUTS = 4, TILE_WIDTH = 3 };

// Hides how a pointer was made. Otherwise the compiler makes it again from its neighbour, in the innermost loop.
INLINE const real *in_register(const real *pointer) {
  __asm__("" : "+r"(pointer));
  return pointer;
}

// Tiles of 3, and at the end of 2, since one of 1 would leave the multipliers waiting for each other.
INLINE bool takes_whole_width(int64_t left) { return left > 4 || left == 3; }

// The image under the result's windows.
static inline unfolding image_unfolding(const conv_call *call) {
  const conv_sizes *n = &call->sizes;
  const int64_t windows = n->h.windows * n->w.windows;
  return (unfolding){call->part[CONV_IMAGE],
                     n->batch,
                     n->groups,
                     n->inputs,
                     n->h,
                     n->w,
                     call->part[CONV_RESULT],
                     {n->groups * n->outputs * windows, windows, n->w.windows, 1},
                     n->outputs};
}

static inline double nanoseconds_for(const unfolding *u) {
  const double windows = (double)u->batch * (double)(u->h.windows * u->w.windows);
  return windows * (double)(u->groups * (u->outputs + 2)) * (double)(u->inputs * u->h.taps * u->w.taps + 4) /
         (5 * LANES);
}

// How many outputs one task takes: all, unless the tasks would then be too few to keep the threads equally busy.
static inline int64_t share_of_outputs(int64_t outputs, int64_t tile, int64_t tasks, int64_t threads) {
  return ceil_div(ceil_div(outputs, tile), tasks < 4 * threads && tasks % threads ? threads : 1) * tile;
}

// Adds the arrays of partial sums, each of `size` elements, into the first. In pairs, so that the sum does not drift.
static inline void add_up_parts(real *sums, int64_t parts, int64_t size) {
  for (int64_t apart = 1; apart < parts; apart *= 2) {
    for (int64_t part = 0; part + apart < parts; part += 2 * apart) {
      real *to = sums + part * size;
      for (int64_t i = 0; i < size; i += LANES)
        v_put_part(to + i, v_load_part(to + apart * size + i, size - i), size - i, true);
    }
  }
}

// Whether each channel is convolved by itself, and lanes of channels would mostly hold elements rather than zeros.
static inline bool suits_depthwise(const conv_call *call) {
  const conv_sizes *n = &call->sizes;
  const bool is_dense = padded_length(&n->h) / 4 <= n->h.length && padded_length(&n->w) / 4 <= n->w.length &&
                        (call->wanted != CONV_IMAGE || n->h.stride * n->w.stride <= 4);
  return n->inputs == 1 && n->outputs == 1 && n->batch * n->groups >= LANES && is_dense;
}

KERNEL(conv_depthwise)(tg_tape *tape, const conv_call *call);
