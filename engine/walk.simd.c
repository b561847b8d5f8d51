#include "engine/walk.h"

#include "engine/simd/dispatch.h"

#if IN_KERNELS

KERNEL(add_strided)(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((real *)to)[i * to_step] += ((const real *)from)[i * from_step];
}

// Rows whose elements are contiguous. A copy does no arithmetic, so it serves any type of the size of `real`.
KERNEL(move_rows)
(void *to_rows, int64_t to_stride, const void *from_rows, int64_t from_stride, int64_t rows, int64_t length, bool add) {
  real *to = to_rows;
  const real *from = from_rows;
  const int64_t whole = length / LANES * LANES;
  for (int64_t row = 0; row < rows; row++) {
    real *target = to + row * to_stride;
    const real *source = from + row * from_stride;
    for (int64_t i = 0; i < whole; i += LANES) v_put_part(target + i, v_load(source + i), LANES, add);
    if (whole < length) v_put_part(target + whole, v_load_part(source + whole, length - whole), length - whole, add);
  }
}

#else

#include <string.h>

#include "engine/dtype.h"
#include "engine/parallel.h"
#include "engine/shape.h"
#include "engine/tape.h"

KERNEL_TABLE(add_strided, void *, int64_t, const void *, int64_t, int64_t);
KERNEL_TABLE(move_rows, void *, int64_t, const void *, int64_t, int64_t, int64_t, bool);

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
  const int64_t to_step = walk->step[0], from_step = walk->step[1];
  if (to_step == 1 && from_step == 1) {
    memcpy(to, from, (size_t)walk->length * size);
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
  const bool add = job->copy->add, by_vectors = walk.step[0] == 1 && walk.step[1] == 1 && size >= sizeof(float);
  const int64_t end = smaller(walk.rows, (tile + 1) * job->rows_in_tile),
                in_line = walk.outer_rank ? walk.outer_size[0] : 1;
  const int64_t to_stride = walk.outer_rank ? walk.outer_stride[0][0] : 0,
                from_stride = walk.outer_rank ? walk.outer_stride[0][1] : 0;
  char *to_start = job->copy->to;
  const char *from_start = job->copy->from;
  for (int64_t row = tile * job->rows_in_tile; row < end;) {
    int64_t at[MAX_WALKED];
    row_start(&walk, row, at);
    const int64_t rows = smaller(end - row, in_line - row % in_line);
    char *to = to_start + at[0] * (int64_t)size;
    const char *from = from_start + at[1] * (int64_t)size;
    if (by_vectors) {
      DISPATCH(move_rows, job->tape, size == sizeof(double) ? TG_F64 : TG_F32)
      (to, to_stride, from, from_stride, rows, walk.length, add);
    }
    for (int64_t i = 0; !by_vectors && i < rows; i++) {
      void *target = to + i * to_stride * (int64_t)size;
      const void *source = from + i * from_stride * (int64_t)size;
      if (add) {
        DISPATCH(add_strided, job->tape, job->dtype)(target, walk.step[0], source, walk.step[1], walk.length);
      } else {
        copy_row(target, source, &walk, size);
      }
    }
    row += rows;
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
    DISPATCH(move_rows, tape, dtype)(to, 0, from, 0, 1, count, true);
  } else {
    tgi_convert(to, dtype, from, dtype, count);
  }
}

#endif
