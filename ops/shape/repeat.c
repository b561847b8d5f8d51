// Rolling, tiling and spreading along a diagonal, from the other operations that move elements.
#include "ops/shape/window.h"

tg_tensor tg_roll(tg_tensor x, int64_t shift, int axis) {
  ENTER(x.tape);
  const node *n = tgi_node_with_axis(x, &axis);
  if (!n) return invalid(x.tape);
  const int64_t size = shape_of(n)->at[axis], cut = size ? (size - shift % size) % size : 0;
  const tg_tensor back = tg_slice(x, axis, cut, size, 1);
  return cut ? tg_concat((const tg_tensor[]){back, tg_slice(x, axis, 0, cut, 1)}, 2, axis) : back;
}

static int64_t from_end_or_1(const tg_dims *dims, int back) {
  return back <= dims->count ? dims->at[dims->count - back] : 1;
}

tg_tensor tg_tile(tg_tensor x, tg_dims times) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const node *n = node_of(tape, x);
  int64_t copies;
  if (!n || !tgi_check_shape(tape, &times, &copies)) return invalid(tape);
  tg_dims shape = {.count = (int)larger(shape_of(n)->count, times.count)};
  for (int back = 1; back <= shape.count; back++) shape.at[shape.count - back] = from_end_or_1(shape_of(n), back);
  if (copies == 1) return tg_broadcast_to(x, shape);
  for (int axis = shape.count - 1; axis >= 0 && !failed(tape); axis--) {
    const int64_t repeats = from_end_or_1(&times, shape.count - axis);
    if (repeats == 1) continue;
    const axis_split split = tgi_split_at(&shape, axis);
    x = tg_broadcast_to(tg_reshape(x, TG_DIMS(split.outer, 1, split.size, split.inner)), TG_DIMS(-1, repeats, -1, -1));
    if (!failed(tape)) shape.at[axis] *= repeats;
  }
  return tg_reshape(x, shape);
}

tg_tensor tg_diag_embed(tg_tensor x) {
  ENTER(x.tape);
  int last = -1;
  const node *n = tgi_node_with_axis(x, &last);
  if (!n) return invalid(x.tape);
  tg_dims shape = *shape_of(n);
  int64_t numel;
  if (!tgi_insert_axis(x.tape, &shape, &(int){-1}, shape.at[last]) || !tgi_check_shape(x.tape, &shape, &numel)) {
    return invalid(x.tape);
  }
  tensor_window diagonal = whole_window(&shape);
  diagonal.strides.at[last]++;
  drop_axes(&diagonal, 2U << last);
  return tgi_write_window(x, &diagonal, &shape, 0);
}
