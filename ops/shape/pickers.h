// The recorded gradient of many operations that each pick a part of one tensor. Each one's own would be as large as the
// whole, so their gradients are joined end to end, and added into one tensor of zeros.
#pragma once

#include "ops/core/axes.h"

enum { SEVERAL_AXES = -1 };

typedef struct {
  // The axis along which y picks whole rows. With SEVERAL_AXES, it picks elements of the flattened tensor.
  int (*axis_of)(const node *y);
  // The integer vector of those rows or elements. Null for operations that have a `read_window`.
  tg_tensor (*places_of)(tg_tape *tape, const node *y);
} picker_kind;

// An operation's `recorded_together`.
tg_tensor tgi_picked_together(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count,
                              const picker_kind *kind);
