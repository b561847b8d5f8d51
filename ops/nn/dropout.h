// Dropout with a given mask, for operations that fuse it.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/core/draw.h"

typedef struct {
  double p;
  random_stream stream;
} dropout_mask;

// `drawn` is a result of tgi_draw.
tg_tensor tgi_dropout(tg_tensor x, double p, tg_tensor drawn);
// Writes the C that drops `count` elements of an array in place: a tensor's elements from `start` on. The draw is
// the input called `stream`.
void tgi_c_drop(c_writer *w, double p, const char *array, const char *count, const char *start);

#if IN_KERNELS
// What tgi_dropout multiplies elements [start, start + count) by: 0 or 1 / (1 - p).
KERNEL(dropout_factors)(dropout_mask draw, int64_t start, int64_t count, real *factors);
#endif
