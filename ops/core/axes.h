// What the shape and index operations share. A function that returns false or null has failed the tape.
#pragma once

#include "ops/core/run.h"

// x's node, with *axis checked and made non-negative.
const node *tgi_node_along(tg_tensor x, int *axis);
// The same, for an operation that needs the axis to exist: rank 0 is refused.
const node *tgi_node_with_axis(tg_tensor x, int *axis);

// Adds an axis to a shape. *axis counts among the result's axes, and is made non-negative.
bool tgi_insert_axis(tg_tape *tape, tg_dims *shape, int *axis, int64_t size);

// Captures are compared byte by byte, so this zeroes the padding of a good list, and the entries past its count.
void tgi_clear_unused(tg_dims *dims);

bool tgi_check_index_type(tg_tape *tape, const node *indices);
// The elements of an integer tensor as i64, each checked to lie in [0, size). They live as long as scratch memory.
const int64_t *tgi_checked_indices(tg_tape *tape, const node *indices, int64_t size);

// Whether `dtype` holds a value from outside, once an integer type has dropped its fraction.
bool tgi_check_fill(tg_tape *tape, tg_dtype dtype, double value);

// to[i] += from[j], in f32, f64 or i64, which wraps.
static inline void add_element(tg_dtype dtype, void *to, int64_t i, const void *from, int64_t j) {
  if (dtype == TG_F32) {
    ((float *)to)[i] += ((const float *)from)[j];
  } else if (dtype == TG_F64) {
    ((double *)to)[i] += ((const double *)from)[j];
  } else {
    ((uint64_t *)to)[i] += ((const uint64_t *)from)[j];
  }
}
