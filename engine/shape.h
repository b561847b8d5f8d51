// Shapes, axes and broadcasting. A function that takes a tape and returns false has failed that tape.
#pragma once

#include "tapegrad/engine.h"

// Small enough that no byte count overflows.
#define MAX_ELEMENTS ((int64_t)1 << 56)

extern const tg_dims tgi_scalar_shape;

// For messages: "[64, 784]".
typedef struct {
  char text[22 * TG_MAX_RANK + 8];
} dims_text;
dims_text tgi_dims_text(const tg_dims *dims);
#define SHAPE_TEXT(dims) (tgi_dims_text(dims).text)

// Checks a shape that came from outside, and counts its elements.
bool tgi_check_shape(tg_tape *tape, const tg_dims *shape, int64_t *numel);
// Checks that a list from outside has 0 to 8 entries.
bool tgi_check_rank(tg_tape *tape, const tg_dims *dims);

bool tgi_same_shape(const tg_dims *a, const tg_dims *b);

// The product of the sizes of axes [first, end).
int64_t tgi_span(const tg_dims *shape, int first, int end);
// Row-major strides, in elements.
tg_dims tgi_strides(const tg_dims *shape);
// The coordinates of a flat index.
tg_dims tgi_position(const tg_dims *shape, int64_t index);

// Makes *axis non-negative. As in PyTorch, a rank-0 tensor takes axis 0 or -1.
bool tgi_check_axis(tg_tape *tape, const tg_dims *shape, int *axis);
// Sets bit i of *chosen for each listed axis i. An empty list means every axis.
bool tgi_check_axes(tg_tape *tape, const tg_dims *shape, const tg_dims *axes, unsigned *chosen);
// The shape with the chosen axes removed, or kept with size 1.
tg_dims tgi_reduced_shape(const tg_dims *shape, unsigned chosen, bool keep_dims);

// A tensor seen as [outer, size, inner] around one checked axis.
typedef struct {
  int64_t outer, size, inner;
} axis_split;
axis_split tgi_split_at(const tg_dims *shape, int axis);

// The shape that both broadcast to. `result` may be either of them.
bool tgi_broadcast_shapes(tg_tape *tape, const tg_dims *a, const tg_dims *b, tg_dims *result);
// The strides that read `from` as if it had the shape `to`: 0 along each axis that repeats.
tg_dims tgi_broadcast_strides(const tg_dims *from, const tg_dims *to);

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
