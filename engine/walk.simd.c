#include "engine/walk.h"

#include "engine/simd/dispatch.h"

#if IN_KERNELS

KERNEL(add_row)(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count) {
  real *sum = to;
  const real *x = from;
  int64_t i = 0;
  if (to_step == 1 && from_step == 1) {
    for (; i + LANES <= count; i += LANES) v_store(sum + i, v_load(sum + i) + v_load(x + i));
  }
  for (; i < count; i++) sum[i * to_step] += x[i * from_step];
}

#else

#include <string.h>

#include "engine/dtype.h"
#include "engine/parallel.h"
#include "engine/shape.h"
#include "engine/tape.h"

KERNEL_TABLE(add_row, void *, int64_t, const void *, int64_t, int64_t);

void tgi_plan_walk(row_walk *walk, const tg_dims *shape, const tg_dims *strides, int arrays) {
  int64_t size[TG_MAX_RANK] = {1}, stride[TG_MAX_RANK][MAX_WALKED] = {{0}};
  int rank = 0;
  for (int axis = shape->count - 1; axis >= 0; axis--) {
    if (shape->at[axis] == 1) continue;
    bool merges = rank > 0;
    for (int i = 0; merges && i < arrays; i++) merges = strides[i].at[axis] == stride[rank - 1][i] * size[rank - 1];
    if (merges) {
      size[rank - 1] *= shape->at[axis];
      continue;
    }
    for (int i = 0; i < arrays; i++) stride[rank][i] = strides[i].at[axis];
    size[rank++] = shape->at[axis];
  }
  walk->length = size[0];
  walk->rows = size[0] ? 1 : 0;
  walk->outer_rank = rank ? rank - 1 : 0;
  memcpy(walk->step, stride[0], sizeof walk->step);
  for (int axis = 0; axis < walk->outer_rank; axis++) {
    walk->rows *= walk->outer_size[axis] = size[axis + 1];
    memcpy(walk->outer_stride[axis], stride[axis + 1], sizeof walk->step);
  }
}

INLINE void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, int64_t size) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

// With a constant size, each memcpy is one move.
static inline void copy_row(void *to, const void *from, const row_walk *walk, size_t size) {
  enum { PIECE = 16, SHORT_ROW = 256 };
  const size_t bytes = (size_t)walk->length * size;
  const int64_t to_step = walk->step[0], from_step = walk->step[1];
  if (to_step == 1 && from_step == 1) {
    if (bytes % PIECE || bytes > SHORT_ROW) {
      memcpy(to, from, bytes);
    } else {
      for (size_t done = 0; done != bytes; done += PIECE) {
        memcpy((char *)to + done, (const char *)from + done, PIECE);
        __asm__("");  // or the compiler makes the loop one call to memcpy again
      }
    }
    return;
  }
  switch (size) {
    case 1:
      copy_elements(to, to_step, from, from_step, walk->length, 1);
      break;
    case 2:
      copy_elements(to, to_step, from, from_step, walk->length, 2);
      break;
    case 4:
      copy_elements(to, to_step, from, from_step, walk->length, 4);
      break;
    default:
      copy_elements(to, to_step, from, from_step, walk->length, 8);
  }
}

typedef struct {
  const tg_tape *tape;
  tg_dtype dtype;
  const strided_copy *copy;
  row_walk walk;
  int64_t rows_in_tile;
} copy_job;

// Rows along the innermost outer axis are a fixed distance apart, so only the first of them has to be looked up.
static void copy_tile(void *context, int64_t tile, int thread) {
  (void)thread;
  const copy_job *job = context;
  const row_walk walk = job->walk;
  const size_t size = size_of(job->dtype);
  const bool add = job->copy->add;
  const int64_t end = smaller(walk.rows, (tile + 1) * job->rows_in_tile),
                in_line = walk.outer_rank ? walk.outer_size[0] : 1;
  const int64_t to_stride = walk.outer_rank ? walk.outer_stride[0][0] : 0,
                from_stride = walk.outer_rank ? walk.outer_stride[0][1] : 0;
  char *to_start = job->copy->to;
  const char *from_start = job->copy->from;
  for (int64_t row = tile * job->rows_in_tile; row < end;) {
    int64_t at[MAX_WALKED];
    row_start(&walk, row, at);
    for (const int64_t last = smaller(end, row - row % in_line + in_line); row < last;
         row++, at[0] += to_stride, at[1] += from_stride) {
      void *to = to_start + at[0] * (int64_t)size;
      const void *from = from_start + at[1] * (int64_t)size;
      if (add) {
        DISPATCH(add_row, job->tape, job->dtype)(to, walk.step[0], from, walk.step[1], walk.length);
      } else {
        copy_row(to, from, &walk, size);
      }
    }
  }
}

void tgi_copy_strided(const tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const strided_copy *copy) {
  enum { TILE = 8192 };
  copy_job job = {tape, dtype, copy};
  tgi_plan_walk(&job.walk, shape, (const tg_dims[]){copy->to_strides, copy->from_strides}, 2);
  if (job.walk.rows == 0) return;
  job.rows_in_tile = ceil_div(TILE, job.walk.length);
  const int64_t tiles = ceil_div(job.walk.rows, job.rows_in_tile);
  const double nanoseconds = 0.3 * (double)job.walk.rows * (double)job.walk.length;
  // Rows that are added may land on each other.
  tgi_parallel(copy->add ? 1 : tgi_threads_for(tiles, nanoseconds), tiles, copy_tile, &job);
}

void tgi_store(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, int64_t count, bool add) {
  if (add) {
    DISPATCH(add_row, tape, dtype)(to, 1, from, 1, count);
  } else {
    tgi_convert(to, dtype, from, dtype, count);
  }
}

#endif
