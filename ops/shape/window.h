// A window is a strided part of a tensor. Reading one and writing one are each other's gradients.
#pragma once

#include "engine/window.h"
#include "ops/shape/pickers.h"

static inline void drop_axes(tensor_window *part, unsigned chosen) {
  part->shape = tgi_reduced_shape(&part->shape, chosen, false);
  part->strides = tgi_reduced_shape(&part->strides, chosen, false);
}

// The capture of an operation that reads a window of its input.
typedef struct {
  tensor_window part;
  int axis;     // the only one that is narrowed or dropped, or SEVERAL_AXES
  int is_view;  // set by its shape function
} reading;

void tgi_window_shape(tg_tape *tape, node *y);
void tgi_window_forward(tg_tape *tape, node *y);
void tgi_window_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into);
tg_tensor tgi_window_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad);
tg_tensor tgi_windows_together(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count);
tensor_window tgi_window_read(const node *y);
#define READS_WINDOW(op_name)                                                                                   \
  .name = (op_name), .capture_size = sizeof(reading), .shape = tgi_window_shape, .forward = tgi_window_forward, \
  .backward = tgi_window_backward, .recorded = tgi_window_recorded, .read_window = tgi_window_read, .types = TAKES_ANY

// A window of x.
tg_tensor tgi_read_window(tg_tensor x, const tensor_window *part);
// The same, for one that narrows a single axis.
tg_tensor tgi_read_along(tg_tensor x, int axis, const tensor_window *part);
// A tensor of the given shape, with x in a window and `fill` everywhere else.
tg_tensor tgi_write_window(tg_tensor x, const tensor_window *part, const tg_dims *shape, double fill);

// Exported C that copies an input, which is called x, to a part of y.
void tgi_copy_into_window_c(c_writer *w, const node *y, const node *x, const tensor_window *part);
