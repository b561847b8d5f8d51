// What max and average pooling share: where the windows lie.
#pragma once

#include "ops/core/rows.h"
#include "ops/nn/sliding.h"
#include "tapegrad/network.h"

typedef struct {
  int64_t planes;  // the product of the leading sizes
  window_axis h, w;
  tg_dims pooled_shape;
} pool_sizes;

// False, with the tape failed, if the options do not suit an input of this shape.
bool tgi_plan_pool(tg_tape *tape, const tg_dims *shape, const tg_pool_options *options, pool_sizes *sizes);

void tgi_share_planes(const pool_sizes *sizes, range_kernel kernel, const void *job);

// The places [first, end) of the input that a window covers. It is never empty.
typedef struct {
  int64_t first, end;
} covered;

static inline covered covered_by(const window_axis *axis, int64_t window) {
  const int64_t start = window * axis->stride - axis->padding;
  return (covered){larger(start, 0), smaller(start + axis->taps, axis->length)};
}

// The adjoint of tg_avg_pool2d on an input of the given shape: each window shares its gradient among its elements.
tg_tensor tgi_avg_unpool2d(tg_tensor grad, tg_dims shape, tg_pool_options options);
// Where each element of tg_max_pool2d lies in its plane of x, as row times width plus column.
tg_tensor tgi_max_pool_winners(tg_tensor x, tg_pool_options options);
