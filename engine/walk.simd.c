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

INLINE void copy_elements(char *to, const char *from, const row_walk *walk, int64_t size) {
  const int64_t length = walk->length, to_step = walk->step[0] * size, from_step = walk->step[1] * size;
  for (int64_t i = 0; i < length; i++) memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

static void copy_row(void *to, const void *from, const row_walk *walk, size_t size) {
  if (walk->step[0] == 1 && walk->step[1] == 1) {
    memcpy(to, from, (size_t)walk->length * size);
    return;
  }
  switch (size) {  // with a constant size, each memcpy is one move
    case 1:
      copy_elements(to, from, walk, 1);
      break;
    case 2:
      copy_elements(to, from, walk, 2);
      break;
    case 4:
      copy_elements(to, from, walk, 4);
      break;
    default:
      copy_elements(to, from, walk, 8);
  }
}

void tgi_copy_strided(const tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const strided_copy *copy) {
  row_walk walk;
  tgi_plan_walk(&walk, shape, (const tg_dims[]){copy->to_strides, copy->from_strides}, 2);
  for (int64_t row = 0; row < walk.rows; row++) {
    int64_t start[MAX_WALKED];
    row_start(&walk, row, start);
    void *to = element_at(copy->to, dtype, start[0]);
    const void *from = element_at(copy->from, dtype, start[1]);
    if (copy->add) {
      DISPATCH(add_row, tape, dtype)(to, walk.step[0], from, walk.step[1], walk.length);
    } else {
      copy_row(to, from, &walk, size_of(dtype));
    }
  }
}

void tgi_store(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, int64_t count, bool add) {
  if (add) {
    DISPATCH(add_row, tape, dtype)(to, 1, from, 1, count);
  } else {
    tgi_convert(to, dtype, from, dtype, count);
  }
}

#endif
