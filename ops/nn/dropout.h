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

#if IN_KERNELS
// What tgi_dropout multiplies elements [start, start + count) by: 0 or 1 / (1 - p).
KERNEL(dropout_factors)(dropout_mask draw, int64_t start, int64_t count, real *factors);
#endif
