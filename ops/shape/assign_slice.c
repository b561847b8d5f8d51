// Overwriting a part of a state.
#include <inttypes.h>

#include "engine/label.h"
#include "engine/walk.h"
#include "ops/core/axes.h"
#include "ops/core/c_writer.h"
#include "ops/shape/window.h"

typedef struct {
  int64_t axis, start;
} place;

static void assign_slice_shape(tg_tape *tape, node *y) {
  const node *to = y->in[0], *from = y->in[1];
  place *at = capture_of(y);
  const int64_t size = shape_of(to)->at[at->axis], start = at->start < 0 ? at->start + size : at->start;
  tg_dims expected = *shape_of(to);
  expected.at[at->axis] = shape_of(from)->at[at->axis];
  if (!tgi_same_shape(shape_of(from), &expected)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s and the value %s, but they may differ only along axis %d",
             tgi_describe(tape, to).text, SHAPE_TEXT(shape_of(to)), SHAPE_TEXT(shape_of(from)), (int)at->axis);
  } else if (start < 0 || start > size - expected.at[at->axis]) {
    tgi_fail(tape, TG_ERROR_INDEX,
             "a value %s does not fit from %" PRId64 " on along axis %d of %s, which has shape %s",
             SHAPE_TEXT(&expected), at->start, (int)at->axis, tgi_describe(tape, to).text, SHAPE_TEXT(shape_of(to)));
  } else if (is_float(from->dtype) && !is_float(to->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "%s is %s, but the value is %s; convert it with tg_cast",
             tgi_describe(tape, to).text, tg_dtype_name(to->dtype), tg_dtype_name(from->dtype));
  } else {
    at->start = start;
    tgi_give_view(tape, y, to, shape_of(to), 0);
  }
}

static void assign_slice_forward(tg_tape *tape, node *y) {
  const node *from = y->in[1];
  const place *at = capture_of(y);
  if (!numel_of(from) || data_of(from) == data_of(y)) return;
  void *value = from->dtype == y->dtype ? data_of(from) : tgi_scratch(tape, numel_of(from), size_of(y->dtype));
  if (!value) return;
  tgi_convert(value, y->dtype, data_of(from), from->dtype, numel_of(from));
  const tg_dims strides = tgi_strides(shape_of(y));
  void *first = element_at(data_of(y), y->dtype, at->start * strides.at[at->axis]);
  tgi_copy_strided(tape, y->dtype, shape_of(from), &(strided_copy){first, value, strides, tgi_strides(shape_of(from))});
}

static void assign_slice_c(c_writer *w, const node *y) {
  const place *at = capture_of(y);
  tensor_window part = whole_window(shape_of(y));
  narrow_window(&part, (int)at->axis, at->start, shape_of(y->in[1])->at[at->axis], 1);
  C_INPUTS(w, "unused", "x");
  tgi_copy_into_window_c(w, y, y->in[1], &part);
}

tg_status tg_assign_slice(tg_tensor state, int axis, int64_t start, tg_tensor value) {
  static const operation assign_slice_op = {.name = "assign_slice",
                                            .capture_size = sizeof(place),
                                            .shape = assign_slice_shape,
                                            .forward = assign_slice_forward,
                                            .write_c = assign_slice_c,
                                            .types = TAKES_ANY,
                                            .has_effect = true};
  tg_tape *tape = TAPE_OF(state, value);
  ENTER(tape);
  if (!node_of(tape, state) || !tgi_node_with_axis(state, &axis)) return status_of(tape);
  return tgi_overwrite(tape, &assign_slice_op, (const tg_tensor[]){state, value}, 2, &(place){axis, start});
}
