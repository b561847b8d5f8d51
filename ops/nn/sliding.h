// A window that slides along one axis, as in convolution and pooling.
#pragma once

#include <stdint.h>

// Tap t of window i reads place i stride + t dilation - padding, for i < windows and t < taps.
typedef struct {
  int64_t length, windows;
  int64_t taps, stride, padding, dilation;
} window_axis;

static inline int64_t padded_length(const window_axis *axis) { return axis->length + 2 * axis->padding; }
// From a window's first tap to its last.
static inline int64_t window_reach(const window_axis *axis) { return axis->dilation * (axis->taps - 1) + 1; }

static inline int64_t or_default(int option, int64_t otherwise) { return option ? option : otherwise; }
