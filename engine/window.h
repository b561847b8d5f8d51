// A strided part of a tensor.
#pragma once

#include "engine/shape.h"

// Element [i, j, ...] of the window is element offset + i strides[0] + j strides[1] + ... of the whole.
typedef struct {
  tg_dims shape, strides;
  int64_t offset;
} tensor_window;

static inline tensor_window whole_window(const tg_dims *shape) {
  return (tensor_window){*shape, tgi_strides(shape), 0};
}

// Keeps `count` places along an axis: start, start + step, ...
static inline void narrow_window(tensor_window *part, int axis, int64_t start, int64_t count, int64_t step) {
  if (count > 0) part->offset += start * part->strides.at[axis];
  if (count > 1) part->strides.at[axis] *= step;
  part->shape.at[axis] = count;
}
