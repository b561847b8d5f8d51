// Dropout with a given mask, for operations that fuse it.
#pragma once

#include "engine/random.h"
#include "engine/simd/dispatch.h"

typedef struct {
  double p;
  random_stream stream;
} dropout_capture;

tg_tensor tgi_dropout(tg_tensor x, dropout_capture draw);

#if IN_KERNELS
// What tgi_dropout multiplies elements [start, start + count) by: 0 or 1 / (1 - p).
KERNEL(dropout_factors)(dropout_capture draw, int64_t start, int64_t count, real *factors);
#endif
