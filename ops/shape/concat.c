// Joining tensors. Each part's gradient is its own slice of the result's.
#include "engine/walk.h"
#include "ops/core/axes.h"

typedef struct {
  int axis;
  bool new_axis;    // stack: each part is one place along an axis that it lacks
  int64_t *starts;  // [parts + 1]: where each begins along the axis. Always saved.
} joint;

// The result's shape, and the starts.
static bool join_shapes(tg_tape *tape, const node *y, joint *at, tg_dims *shape) {
  const tg_dims *first = shape_of(y->in[0]);
  *shape = *first;
  if (!at->new_axis && first->count == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "a tensor of rank 0 has no axis; join these with tg_stack");
    return false;
  }
  if (!(at->new_axis ? tgi_insert_axis(tape, shape, &at->axis, 0) : tgi_check_axis(tape, shape, &at->axis)))
    return false;
  at->starts = tgi_keep(tape, (int64_t)y->input_count + 1, sizeof *at->starts);
  if (!at->starts) return false;
  at->starts[0] = 0;
  for (int i = 0; i < y->input_count; i++) {
    const tg_dims *own = shape_of(y->in[i]);
    tg_dims expected = *first;
    if (!at->new_axis) expected.at[at->axis] = own->at[at->axis];
    if (!tgi_same_shape(own, &expected)) {
      tgi_fail(tape, TG_ERROR_SHAPE, "part %d is %s and part 0 is %s, but they %s", i, SHAPE_TEXT(own),
               SHAPE_TEXT(first), at->new_axis ? "must have one shape" : "may differ only along the joined axis");
      return false;
    }
    // Past the limit the shape is refused, so the sum need not go on.
    at->starts[i + 1] = smaller(at->starts[i] + (at->new_axis ? 1 : own->at[at->axis]), 2 * MAX_ELEMENTS);
  }
  shape->at[at->axis] = at->starts[y->input_count];
  return true;
}

// Seen as matrices with one row for each place before the axis, a part is some of the result's columns.
typedef struct {
  tg_dims shape, own_strides, joined_strides;
  int64_t offset;
} columns;

static columns columns_of(const node *y, int part) {
  const joint *at = capture_of(y);
  const axis_split split = tgi_split_at(shape_of(y), at->axis);
  const int64_t width = (at->starts[part + 1] - at->starts[part]) * split.inner;
  return (columns){TG_DIMS(split.outer, width), TG_DIMS(width, 1), TG_DIMS(split.size * split.inner, 1),
                   at->starts[part] * split.inner};
}

static void join_forward(tg_tape *tape, node *y) {
  tg_dims shape;
  if (!join_shapes(tape, y, capture_of(y), &shape) || !tgi_give_value(tape, y, y->in[0]->dtype, &shape)) return;
  for (int i = 0; numel_of(y) && i < y->input_count; i++) {
    const columns part = columns_of(y, i);
    const strided_copy copy = {element_at(data_of(y), y->dtype, part.offset), data_of(y->in[i]), part.joined_strides,
                               part.own_strides, false};
    tgi_copy_strided(tape, y->dtype, &part.shape, &copy);
  }
}

static void join_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_dtype dtype = real_type(y->dtype);
  for (int i = 0; numel_of(y) && i < y->input_count; i++) {
    if (!into[i].data) continue;
    const columns part = columns_of(y, i);
    const strided_copy copy = {into[i].data, element_at(grad, dtype, part.offset), part.own_strides,
                               part.joined_strides, into[i].add};
    tgi_copy_strided(tape, dtype, &part.shape, &copy);
  }
}

static tg_tensor join_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  const joint *at = capture_of(y);
  if (at->new_axis) return tg_select(grad, at->axis, input);
  return tg_slice(grad, at->axis, at->starts[input], at->starts[input + 1], 1);
}

#define JOINS(op_name)                                                                                    \
  {                                                                                                       \
    .name = (op_name), .forward = join_forward, .capture_size = sizeof(joint), .backward = join_backward, \
    .recorded = join_recorded, .types = TAKES_ANY                                                         \
  }
OPERATION(concat_op) = JOINS("concat");
OPERATION(stack_op) = JOINS("stack");

static tg_tape *tape_of_parts(const tg_tensor *parts, int count) { return parts ? tape_among(parts, count) : NULL; }

tg_tensor tg_concat(const tg_tensor *parts, int count, int axis) {
  tg_tape *tape = tape_of_parts(parts, count);
  ENTER(tape);
  return tape ? tgi_run(tape, &concat_op, parts, count, &(joint){.axis = axis}) : TG_NONE;
}

tg_tensor tg_stack(const tg_tensor *parts, int count, int axis) {
  tg_tape *tape = tape_of_parts(parts, count);
  ENTER(tape);
  return tape ? tgi_run(tape, &stack_op, parts, count, &(joint){.axis = axis, .new_axis = true}) : TG_NONE;
}
