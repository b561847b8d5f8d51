// What max and average pooling share: where the windows lie, and how planes come to lie in lanes.
#pragma once

#include "ops/core/rows.h"
#include "ops/nn/sliding.h"
#include "tapegrad/network.h"

// An axis with no taps is adaptive: its windows divide its length as evenly as they can.
typedef struct {
  int64_t planes;  // the product of the leading sizes
  window_axis h, w;
  tg_dims shape, pooled_shape;
} pool_sizes;

// Each is false, with the tape failed, unless x is a tensor that suits the other arguments.
bool tgi_plan_pool(tg_tape *tape, tg_tensor x, const tg_pool_options *options, pool_sizes *sizes);
bool tgi_plan_adaptive_pool(tg_tape *tape, tg_tensor x, int64_t height, int64_t width, pool_sizes *sizes);

// The places first, first + dilation, ... before `end` of the input that a window covers. There is always one.
typedef struct {
  int64_t first, end;
} covered;

static inline covered covered_by(const window_axis *axis, int64_t window) {
  if (!axis->taps)
    return (covered){window * axis->length / axis->windows, ceil_div((window + 1) * axis->length, axis->windows)};
  const int64_t start = window * axis->stride - axis->padding, step = axis->dilation;
  return (covered){start < 0 ? start + ceil_div(-start, step) * step : start,
                   smaller(start + window_reach(axis), axis->length)};
}

// The adjoint of tg_avg_pool2d on an input like x: each window shares its gradient among its elements.
tg_tensor tgi_avg_unpool2d(tg_tensor grad, tg_tensor x, tg_pool_options options);
// Where each element of tg_max_pool2d lies in its plane of x, as row times width plus column.
tg_tensor tgi_max_pool_winners(tg_tensor x, tg_pool_options options);

void tgi_max_pool_c(c_writer *w, const pool_sizes *n, bool gives_winners);
void tgi_avg_pool_c(c_writer *w, const pool_sizes *n, bool exclude_padding, bool adjoint);

#if IN_KERNELS

#include "engine/call.h"
#include "engine/parallel.h"
#include "engine/walk.h"
#include "ops/linalg/gemm.h"

// Pooling transposes a block of planes, so that the lanes hold planes and no size of window wastes any.
typedef struct {
  const tg_tape *tape;
  const pool_sizes *n;
  const void *call;
  const covered *rows, *columns;  // of each window
  int64_t lanes;                  // planes in a block: LANES, or all if they are fewer
  real *rooms;
  int64_t room_size;
} pool_job;

typedef struct {
  int64_t first, count;       // of the planes
  real *pixels, *windows[2];  // [places, lanes], and a vector more that may be read
} plane_block;

static inline plane_block block_at(const pool_job *j, int64_t index, int thread) {
  const int64_t windows = j->n->h.windows * j->n->w.windows * j->lanes + LANES;
  real *room = j->rooms + thread * j->room_size;
  return (plane_block){
      index * j->lanes, smaller(j->lanes, j->n->planes - index * j->lanes), room + 2 * windows, {room, room + windows}};
}

// Between an array of planes of `size` elements and the block's copy.
static inline void into_lanes(const pool_job *j, const plane_block *b, real *to, const real *planes, int64_t size) {
  if (b->count < j->lanes) memset(to, 0, (size_t)(size * j->lanes) * sizeof(real));
  tgi_transpose(j->tape, BY_TYPE(TG_F32, TG_F64), to, j->lanes, planes + b->first * size, size, b->count, size);
}

static inline void out_of_lanes(const pool_job *j, const plane_block *b, gradient planes, const real *from,
                                int64_t size) {
  real *to = (real *)planes.data + b->first * size;
  if (!planes.add) {
    tgi_transpose(j->tape, BY_TYPE(TG_F32, TG_F64), to, size, from, j->lanes, size, b->count);
    return;
  }
  enum { PIECE = 16 * LANES };
  for (int64_t first = 0; first < size; first += PIECE) {
    real piece[LANES * PIECE];
    const int64_t length = smaller(PIECE, size - first);
    tgi_transpose(j->tape, BY_TYPE(TG_F32, TG_F64), piece, PIECE, from + first * j->lanes, j->lanes, length, b->count);
    for (int64_t plane = 0; plane < b->count; plane++) {
      for (int64_t i = 0; i < length; i += LANES)
        v_put_part(to + plane * size + first + i, v_load_part(piece + plane * PIECE + i, length - i), length - i, true);
    }
  }
}

// Runs task(job, block, thread) for each block of planes.
static inline void for_each_block(tg_tape *tape, const pool_sizes *n, tile_task task, const void *call) {
  if (!n->planes) return;
  const int64_t pixels = n->h.length * n->w.length, windows = n->h.windows * n->w.windows;
  pool_job j = {tape, n, call, .lanes = smaller(LANES, n->planes)};
  const int64_t blocks = ceil_div(n->planes, j.lanes);
  const int threads = tgi_threads_for(blocks, 2 * (double)blocks * (double)(pixels + windows));
  j.room_size = ceil_div((pixels + 2 * windows) * j.lanes + 3 * LANES, CACHE_LINE) * CACHE_LINE;
  j.rooms = tgi_scratch(tape, threads * j.room_size, sizeof(real));
  covered *covers = tgi_scratch(tape, n->h.windows + n->w.windows, sizeof *covers);
  if (failed(tape)) return;
  for (int64_t i = 0; i < n->h.windows; i++) covers[i] = covered_by(&n->h, i);
  for (int64_t i = 0; i < n->w.windows; i++) covers[n->h.windows + i] = covered_by(&n->w, i);
  j.rows = covers;
  j.columns = covers + n->h.windows;
  tgi_parallel(threads, blocks, task, &j);
}

#endif
