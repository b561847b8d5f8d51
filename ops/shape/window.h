// A window is a strided part of a tensor. Reading one and writing one are each other's gradients.
#pragma once

#include "ops/core/axes.h"

// Element [i, j, ...] of the window is element offset + i strides[0] + j strides[1] + ... of the whole. No two meet.
typedef struct {
  tg_dims shape, strides;
  int64_t offset;
} window;

static inline window whole_window(const tg_dims *shape) { return (window){*shape, tgi_strides(shape), 0}; }

// Keeps `count` places along an axis: start, start + step, ...
static inline void narrow_window(window *part, int axis, int64_t start, int64_t count, int64_t step) {
  if (count > 0) part->offset += start * part->strides.at[axis];
  if (count > 1) part->strides.at[axis] *= step;
  part->shape.at[axis] = count;
}

// The three functions of an operation that reads a window of its input. The window is its capture.
void tgi_window_forward(tg_tape *tape, node *y);
void tgi_window_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into);
tg_tensor tgi_window_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad);
#define READS_WINDOW(op_name)                                                                                          \
  {                                                                                                                    \
    .name = (op_name), .forward = tgi_window_forward, .capture_size = sizeof(window), .backward = tgi_window_backward, \
    .recorded = tgi_window_recorded, .types = TAKES_ANY                                                                \
  }

// A window of x.
tg_tensor tgi_read_window(tg_tensor x, const window *part);
// A tensor of the given shape, with x in a window and `fill` everywhere else.
tg_tensor tgi_write_window(tg_tensor x, const window *part, const tg_dims *shape, double fill);
