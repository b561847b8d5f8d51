#include "engine/walk.h"

#include "engine/simd/dispatch.h"

// Its walk's steps and strides are in elements of `size` bytes.
typedef struct {
  row_walk walk;
  char *to;
  const char *from;
  int64_t size;
  bool add;
} copy_job;

#if IN_KERNELS

#include "engine/shape.h"
#include "engine/simd/row_copy.h"

// A copy does no arithmetic, so it serves any type of the size of `real`, and element by element the smaller ones too.
typedef enum { CONTIGUOUS, REVERSED, REPEATED, STRIDED } row_kind;

INLINE void move_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t length, const int64_t size,
                     const row_kind kind, const bool add) {
  if (kind == CONTIGUOUS && size == sizeof(real)) {
    v_put_row((real *)to, (const real *)from, length, add);
    return;
  }
  if (kind == CONTIGUOUS) {
    memcpy(to, from, (size_t)(length * size));
    return;
  }
  int64_t i = 0;
  for (; kind == REVERSED && i + LANES <= length; i += LANES) {
    v_put_part((real *)to + i, v_swap_lanes(v_load((const real *)from - i - (LANES - 1)), LANES - 1), LANES, add);
  }
  for (real_bits bits; kind == REPEATED && i + LANES <= length; i += LANES) {
    memcpy(&bits, from, sizeof bits);
    v_put_part((real *)to + i, (vec)((mask){0} + bits), LANES, add);
  }
#pragma GCC unroll 4
  for (; i < length; i++) {
    if (add) ((real *)to)[i * to_step] += ((const real *)from)[i * from_step];
    if (!add) memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
  }
}

// The place along the outer axes counts up like an odometer, so that only the first row takes divisions.
INLINE void move_rows(const copy_job *job, int64_t row, int64_t end, const int64_t length, const int64_t size,
                      const row_kind kind, const bool add) {
  const row_walk *walk = &job->walk;
  const int64_t to_step = walk->step[0], from_step = walk->step[1], in_line = walk->outer_size[0];
  const int64_t to_stride = walk->outer_stride[0][0], from_stride = walk->outer_stride[0][1];
  char *const to_start = job->to;
  const char *const from_start = job->from;
  int64_t place[TG_MAX_RANK] = {0}, to = 0, from = 0;
  for (int64_t axis = 0, rest = row; rest; rest /= walk->outer_size[axis++]) {
    place[axis] = rest % walk->outer_size[axis];
    to += place[axis] * walk->outer_stride[axis][0];
    from += place[axis] * walk->outer_stride[axis][1];
  }
  for (int64_t count = smaller(end - row, in_line - place[0]);; count = smaller(end - row, in_line)) {
    for (row += count; count; count--, to += to_stride, from += from_stride) {
      move_row(to_start + to * size, to_step, from_start + from * size, from_step, length, size, kind, add);
    }
    if (row == end) return;
    for (int axis = 0;; place[axis] = 0) {
      to += walk->outer_stride[axis + 1][0] - walk->outer_size[axis] * walk->outer_stride[axis][0];
      from += walk->outer_stride[axis + 1][1] - walk->outer_size[axis] * walk->outer_stride[axis][1];
      axis++;
      if (++place[axis] < walk->outer_size[axis]) break;
    }
  }
}

INLINE void move_reals(const copy_job *job, int64_t row, int64_t end, const bool add) {
  const int64_t length = job->walk.length, from_step = job->walk.step[1];
  const bool by_vectors = job->walk.step[0] == 1 && (from_step == 1 || length >= LANES);
  if (length == 2) {
    move_rows(job, row, end, 2, sizeof(real), STRIDED, add);
  } else if (length == 3) {
    move_rows(job, row, end, 3, sizeof(real), STRIDED, add);
  } else if (by_vectors && from_step == 1) {
    move_rows(job, row, end, length, sizeof(real), CONTIGUOUS, add);
  } else if (by_vectors && from_step == -1) {
    move_rows(job, row, end, length, sizeof(real), REVERSED, add);
  } else if (by_vectors && from_step == 0) {
    move_rows(job, row, end, length, sizeof(real), REPEATED, add);
  } else {
    move_rows(job, row, end, length, sizeof(real), STRIDED, add);
  }
}

KERNEL(copy_walked_rows)(const copy_job *job, int64_t row, int64_t end) {
  const row_walk *walk = &job->walk;
  if (job->add) {
    move_reals(job, row, end, true);
  } else if (job->size == sizeof(real)) {
    move_reals(job, row, end, false);
  } else if (walk->step[0] == 1 && walk->step[1] == 1) {
    move_rows(job, row, end, walk->length, job->size == 1 ? 1 : 2, CONTIGUOUS, false);
  } else if (job->size == 1) {
    move_rows(job, row, end, walk->length, 1, STRIDED, false);
  } else {
    move_rows(job, row, end, walk->length, 2, STRIDED, false);
  }
}

KERNEL(add_array)(void *to, const void *from, int64_t count) { v_put_row(to, from, count, true); }

#else

#include <string.h>

#include "engine/dtype.h"
#include "engine/parallel.h"
#include "engine/shape.h"
#include "engine/tape.h"

KERNEL_TABLE(copy_walked_rows, const copy_job *, int64_t, int64_t);
KERNEL_TABLE(add_array, void *, const void *, int64_t);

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

typedef struct {
  copy_job job;
  copy_walked_rows_type *kernel;
  int64_t rows_in_tile;
} shared_copy;

static void copy_tile(void *context, int64_t tile, int thread) {
  (void)thread;
  const shared_copy *copy = context;
  copy->kernel(&copy->job, tile * copy->rows_in_tile, smaller(copy->job.walk.rows, (tile + 1) * copy->rows_in_tile));
}

static bool rows_may_meet(const row_walk *walk) {
  for (int axis = 0; axis < walk->outer_rank; axis++) {
    if (walk->outer_stride[axis][0] == 0) return true;
  }
  return false;
}

void tgi_copy_strided(const tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const strided_copy *copy) {
  shared_copy shared;
  copy_job *job = &shared.job;
  row_walk *walk = &job->walk;
  tgi_plan_walk(walk, shape, (const tg_dims[]){copy->to_strides, copy->from_strides}, 2);
  if (walk->rows == 0) return;
  if (walk->outer_rank == 0) walk->outer_size[0] = 1, walk->outer_stride[0][0] = walk->outer_stride[0][1] = 0;
  // A row that would be written backwards is read backwards instead.
  const int64_t first = walk->step[0] < 0 ? walk->length - 1 : 0;
  job->to = element_at(copy->to, dtype, first * walk->step[0]);
  job->from = element_at(copy->from, dtype, first * walk->step[1]);
  for (int i = 0; first && i < 2; i++) walk->step[i] = -walk->step[i];
  job->size = (int64_t)size_of(dtype);
  job->add = copy->add;
  shared.kernel = DISPATCH(copy_walked_rows, tape, job->size == sizeof(double) ? TG_F64 : TG_F32);
  const int threads = tgi_threads_for(walk->rows, (double)walk->rows * (0.5 + 0.2 * (double)walk->length));
  if (threads == 1 || rows_may_meet(walk)) {
    shared.kernel(job, 0, walk->rows);
    return;
  }
  shared.rows_in_tile = ceil_div(walk->rows, 4 * (int64_t)threads);
  tgi_parallel(threads, ceil_div(walk->rows, shared.rows_in_tile), copy_tile, &shared);
}

void tgi_store(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, int64_t count, bool add) {
  if (add) {
    DISPATCH(add_array, tape, dtype)(to, from, count);
  } else {
    tgi_convert(to, dtype, from, dtype, count);
  }
}

#endif
