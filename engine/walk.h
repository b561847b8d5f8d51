// Walks a shape row by row, following several strided arrays at once.
#pragma once

#include "tapegrad/engine.h"

enum { MAX_WALKED = 3 };

// Neighbouring axes are merged where every array allows it, so rows are as long as they can be.
typedef struct {
  int64_t rows, length;
  int64_t step[MAX_WALKED];  // along a row, in elements
  int outer_rank;
  int64_t outer_size[TG_MAX_RANK], outer_stride[TG_MAX_RANK][MAX_WALKED];  // innermost first
} row_walk;

// strides[i] belongs to array i, and has the shape's rank.
void tgi_plan_walk(row_walk *walk, const tg_dims *shape, const tg_dims *strides, int arrays);

// Where a row starts in each array.
static inline void row_start(const row_walk *walk, int64_t row, int64_t start[MAX_WALKED]) {
  for (int i = 0; i < MAX_WALKED; i++) start[i] = 0;
  for (int axis = 0; axis < walk->outer_rank; axis++) {
    int64_t at = row;
    if (axis + 1 < walk->outer_rank) {
      at = row % walk->outer_size[axis];
      row /= walk->outer_size[axis];
    }
    for (int i = 0; i < MAX_WALKED; i++) start[i] += at * walk->outer_stride[axis][i];
  }
}

// Copies a shape's elements from one strided array to another, or adds them (f32 and f64 only).
typedef struct {
  void *to;
  const void *from;
  tg_dims to_strides, from_strides;
  bool add;
} strided_copy;
void tgi_copy_strided(const tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const strided_copy *copy);

// to = from, or to += from (f32 and f64 only), over contiguous arrays. Storing an array into itself does nothing.
void tgi_store(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, int64_t count, bool add);

// The size of the largest element of an f32 or f64 array, or NaN if one is not finite.
double tgi_largest_size(const tg_tape *tape, tg_dtype dtype, const void *data, int64_t count);
static inline bool tgi_all_finite(const tg_tape *tape, tg_dtype dtype, const void *data, int64_t count) {
  return !__builtin_isnan(tgi_largest_size(tape, dtype, data, count));
}
