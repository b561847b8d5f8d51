// Taking parts of a tensor. Each is a window, whose gradient is zero outside it.
#include <inttypes.h>

#include "ops/shape/window.h"

OPERATION(select_op) = {READS_WINDOW("select"), .recorded_together = tgi_windows_together};
OPERATION(flip_op) = {READS_WINDOW("flip")};
OPERATION(diagonal_op) = {READS_WINDOW("diagonal"), .recorded_together = tgi_windows_together};

tg_tensor tg_select(tg_tensor x, int axis, int64_t index) {
  ENTER(x.tape);
  const node *n = tgi_node_with_axis(x, &axis);
  if (!n) return invalid(x.tape);
  const int64_t size = shape_of(n)->at[axis];
  if (index < -size || index >= size) {
    return tgi_fail(x.tape, TG_ERROR_INDEX,
                    "index %" PRId64 " is outside the range [%" PRId64 ", %" PRId64 ") of axis %d of %s", index, -size,
                    size, axis, SHAPE_TEXT(shape_of(n)));
  }
  tensor_window part = whole_window(shape_of(n));
  narrow_window(&part, axis, index < 0 ? index + size : index, 1, 1);
  drop_axes(&part, 1U << axis);
  return tgi_record(x.tape, &select_op, &x, 1, &(reading){part, axis});
}

// Going backwards, the bounds lie in [-1, size - 1] rather than [0, size].
static int64_t clamp_bound(int64_t bound, int64_t size, bool backwards) {
  return larger(-backwards, smaller(bound < 0 ? bound + size : bound, size - backwards));
}

tg_tensor tg_slice(tg_tensor x, int axis, int64_t start, int64_t stop, int64_t step) {
  ENTER(x.tape);
  const node *n = tgi_node_with_axis(x, &axis);
  if (!n) return invalid(x.tape);
  if (step == 0) return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "the step is 0; use 1 for every element");
  const int64_t size = shape_of(n)->at[axis], direction = step < 0 ? -1 : 1;
  start = clamp_bound(start, size, step < 0);
  const int64_t distance = clamp_bound(stop, size, step < 0) - start;
  tensor_window part = whole_window(shape_of(n));
  narrow_window(&part, axis, start, distance * direction > 0 ? (distance - direction) / step + 1 : 0, step);
  return tgi_read_along(x, axis, &part);
}

static bool check_sizes(tg_tape *tape, const tg_dims *shape, int axis, const int64_t *sizes, int count) {
  int64_t left = shape->at[axis];
  for (int i = 0; i < count && left >= 0; i++) {
    const int64_t size = sizes ? sizes[i] : shape->at[axis] / count;
    left = size < 0 ? -1 : left - size;
  }
  if (left == 0) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "axis %d of %s cannot be cut into %d parts of %s", axis, SHAPE_TEXT(shape), count,
           sizes ? "these sizes: they must add up to its own, and none be negative" : "one size");
  return false;
}

tg_status tg_split(tg_tensor x, const int64_t *sizes, int count, int axis, tg_tensor *parts) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const node *n = tgi_node_with_axis(x, &axis);
  if (n && (!parts || count < 1)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs room for one part or more, and got %s", parts ? "none" : "null");
  } else if (n && check_sizes(tape, shape_of(n), axis, sizes, count)) {
    for (int64_t i = 0, start = 0; i < count; i++) {
      const int64_t stop = start + (sizes ? sizes[i] : shape_of(n)->at[axis] / count);
      parts[i] = tg_slice(x, axis, start, stop, 1);
      start = stop;
    }
  }
  for (int i = 0; failed(tape) && parts && i < count; i++) parts[i] = invalid(tape);
  return status_of(tape);
}

tg_tensor tg_glu(tg_tensor x, int axis) {
  ENTER(x.tape);
  tg_tensor halves[2] = {{0}};
  // A 16-bit x is rounded once, at the end.
  const tg_dtype given = tg_dtype_of(x), computed = real_type(given);
  tg_split(tg_cast(x, computed), NULL, 2, axis, halves);
  return tg_cast(tg_mul(halves[0], tg_sigmoid(halves[1])), is_float(given) ? given : computed);
}

tg_tensor tg_flip(tg_tensor x, tg_dims axes) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  unsigned chosen;
  if (!n || !tgi_check_axes(x.tape, shape_of(n), &axes, &chosen)) return invalid(x.tape);
  tensor_window part = whole_window(shape_of(n));
  for (int axis = 0; axes.count && axis < shape_of(n)->count; axis++) {
    if (has_bit(chosen, axis)) narrow_window(&part, axis, shape_of(n)->at[axis] - 1, shape_of(n)->at[axis], -1);
  }
  return tgi_record(x.tape, &flip_op, &x, 1, &(reading){part, SEVERAL_AXES});
}

tg_tensor tg_diagonal(tg_tensor x, int64_t offset, int axis_a, int axis_b) {
  ENTER(x.tape);
  const node *n = tgi_node_with_axis(x, &axis_a);
  unsigned both;
  if (!n || !tgi_check_axis(x.tape, shape_of(n), &axis_b) ||
      !tgi_check_axes(x.tape, shape_of(n), &TG_DIMS(axis_a, axis_b), &both)) {
    return invalid(x.tape);
  }
  const int64_t rows = shape_of(n)->at[axis_a], columns = shape_of(n)->at[axis_b];
  offset = larger(-rows, smaller(offset, columns));
  const int64_t row = larger(-offset, 0), column = larger(offset, 0), count = smaller(rows - row, columns - column);
  tensor_window part = whole_window(shape_of(n));
  narrow_window(&part, axis_a, row, count, 1);
  narrow_window(&part, axis_b, column, count, 1);
  const int64_t stride = part.strides.at[axis_a] + part.strides.at[axis_b];
  drop_axes(&part, both);
  part.shape.at[part.shape.count++] = count;
  part.strides.at[part.strides.count++] = stride;
  return tgi_record(x.tape, &diagonal_op, &x, 1, &(reading){part, SEVERAL_AXES});
}
