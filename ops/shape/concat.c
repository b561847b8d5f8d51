// Joining tensors. Each part's gradient is its own slice of the result's.
#include "engine/walk.h"
#include "ops/shape/window.h"

enum { MARKS = 32 };

typedef struct {
  int axis;
  int new_axis;          // stack: each part is one place along an axis that it lacks
  int64_t each;          // the size of every part along the axis, or -1 if they differ
  int64_t marks[MARKS];  // where some evenly spaced parts start, so that none is far to find
} joint;

static int64_t size_of_part(const node *y, int part) {
  const joint *at = capture_of(y);
  return at->new_axis ? 1 : shape_of(y->in[part])->at[at->axis];
}

static int parts_to_a_mark(const node *y) { return (int)ceil_div(y->input_count, MARKS); }

static int64_t start_of_part(const node *y, int part) {
  const joint *at = capture_of(y);
  if (at->each >= 0) return part * at->each;
  int64_t start = at->marks[part / parts_to_a_mark(y)];
  for (int i = part - part % parts_to_a_mark(y); i < part; i++) start += size_of_part(y, i);
  return start;
}

static void join_shape(tg_tape *tape, node *y) {
  joint *at = capture_of(y);
  const tg_dims *first = shape_of(y->in[0]);
  tg_dims shape = *first;
  if (!at->new_axis && first->count == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "a tensor of rank 0 has no axis; join these with tg_stack");
    return;
  }
  if (!(at->new_axis ? tgi_insert_axis(tape, &shape, &at->axis, 0) : tgi_check_axis(tape, &shape, &at->axis))) return;
  at->each = size_of_part(y, 0);
  int64_t end = 0;
  for (int i = 0, spacing = parts_to_a_mark(y), marked = 0; i < y->input_count; i++) {
    const tg_dims *own = shape_of(y->in[i]);
    tg_dims expected = *first;
    if (!at->new_axis) expected.at[at->axis] = own->at[at->axis];
    if (!tgi_same_shape(own, &expected)) {
      tgi_fail(tape, TG_ERROR_SHAPE, "part %d is %s and part 0 is %s, but they %s", i, SHAPE_TEXT(own),
               SHAPE_TEXT(first), at->new_axis ? "must have one shape" : "may differ only along the joined axis");
      return;
    }
    if (i == (int64_t)marked * spacing) at->marks[marked++] = end;
    if (size_of_part(y, i) != at->each) at->each = -1;
    // Past the limit the shape is refused, so the sum need not go on.
    end = smaller(end + size_of_part(y, i), 2 * MAX_ELEMENTS);
  }
  shape.at[at->axis] = end;
  tgi_give_value(tape, y, y->in[0]->dtype, &shape);
}

// Seen as matrices with one row for each place before the axis, a part is some of the result's columns.
// This copies the parts into `joined`; or, if there is an `into`, their gradients out of it.
static void copy_parts(const tg_tape *tape, const node *y, tg_dtype dtype, void *joined, const gradient *into) {
  const axis_split split = tgi_split_at(shape_of(y), ((const joint *)capture_of(y))->axis);
  const tg_dims joined_strides = TG_DIMS(split.size * split.inner, 1);
  for (int i = 0; numel_of(y) && i < y->input_count; i++) {
    const int64_t width = size_of_part(y, i) * split.inner;
    const strided_copy copy = into
                                  ? (strided_copy){into[i].data, joined, TG_DIMS(width, 1), joined_strides, into[i].add}
                                  : (strided_copy){joined, data_of(y->in[i]), joined_strides, TG_DIMS(width, 1)};
    if (copy.to) tgi_copy_strided(tape, dtype, &TG_DIMS(split.outer, width), &copy);
    joined = element_at(joined, dtype, width);
  }
}

static void join_forward(tg_tape *tape, node *y) { copy_parts(tape, y, y->dtype, data_of(y), NULL); }

static void join_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  copy_parts(tape, y, real_type(y->dtype), (void *)grad, into);
}

static tg_tensor join_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  const joint *at = capture_of(y);
  const int64_t start = start_of_part(y, input);
  return at->new_axis ? tg_select(grad, at->axis, start)
                      : tg_slice(grad, at->axis, start, start + size_of_part(y, input), 1);
}

static tensor_window join_window(const node *y, int input) {
  const joint *at = capture_of(y);
  tensor_window part = whole_window(shape_of(y));
  narrow_window(&part, at->axis, start_of_part(y, input), size_of_part(y, input), 1);
  if (at->new_axis) drop_axes(&part, 1U << at->axis);
  return part;
}

#define JOINS(op_name)                                                                                      \
  {                                                                                                         \
    .name = (op_name), .capture_size = sizeof(joint), .shape = join_shape, .forward = join_forward,         \
    .backward = join_backward, .recorded = join_recorded, .written_window = join_window, .types = TAKES_ANY \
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
