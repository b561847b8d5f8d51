// A window is a strided part of a tensor. Reading one and writing one are each other's gradients.
#pragma once

#include "engine/window.h"
#include "ops/core/axes.h"

// The three functions of an operation that reads a window of its input. The window is its capture.
void tgi_window_forward(tg_tape *tape, node *y);
void tgi_window_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into);
tg_tensor tgi_window_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad);
#define READS_WINDOW(op_name)                                                                \
  {                                                                                          \
    .name = (op_name), .forward = tgi_window_forward, .capture_size = sizeof(tensor_window), \
    .backward = tgi_window_backward, .recorded = tgi_window_recorded, .types = TAKES_ANY     \
  }

// A window of x.
tg_tensor tgi_read_window(tg_tensor x, const tensor_window *part);
// A tensor of the given shape, with x in a window and `fill` everywhere else.
tg_tensor tgi_write_window(tg_tensor x, const tensor_window *part, const tg_dims *shape, double fill);
