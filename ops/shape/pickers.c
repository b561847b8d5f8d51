#include "ops/shape/pickers.h"

#include <stdlib.h>

#include "engine/walk.h"

typedef struct {
  int axis;
  int64_t offset;  // of its window, if it has one
  const node *y;
  tg_tensor grad;
} picker;

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_place(const void *first, const void *second) {
  const picker *a = first, *b = second;
  return 4 * compare(a->axis, b->axis) + 2 * compare(a->offset, b->offset) + compare(a->y->index, b->y->index);
}

// Pickers of one tensor along one axis.
typedef struct {
  const picker *first;
  int count;
  tg_dims whole;  // the tensor's shape, flattened if they have no one axis
  int axis;
  int64_t in_row;  // the elements at one place along that axis
} picker_run;

static int64_t rows_of(const picker_run *run, int i) { return numel_of(run->first[i].y) / run->in_row; }

// Lists the rows that a window has, or its elements if it has no one axis.
static void list_places(const picker_run *run, int i, int64_t *places) {
  const node *y = run->first[i].y;
  const tensor_window part = y->op->read_window(y);
  if (run->first->axis != SEVERAL_AXES) {
    const int64_t stride = tgi_split_at(&run->whole, run->axis).inner;
    for (int64_t k = 0; k < rows_of(run, i); k++) places[k] = (part.offset + k * part.strides.at[run->axis]) / stride;
    return;
  }
  row_walk walk;
  tgi_plan_walk(&walk, &part.shape, &part.strides, 1);
  for (int64_t row = 0; row < walk.rows; row++) {
    int64_t start[MAX_WALKED];
    row_start(&walk, row, start);
    for (int64_t k = 0; k < walk.length; k++) *places++ = part.offset + start[0] + k * walk.step[0];
  }
}

// Whether the windows lie end to end and fill the axis, as the parts of a split do.
static bool are_a_split(const picker_run *run) {
  const axis_split split = tgi_split_at(&run->whole, run->axis);
  int64_t end = 0;
  for (int i = 0; i < run->count; i++) {
    const node *y = run->first[i].y;
    if (!y->op->read_window || run->first->axis == SEVERAL_AXES || run->first[i].offset != end * split.inner)
      return false;
    if (rows_of(run, i) > 1 && y->op->read_window(y).strides.at[run->axis] != split.inner) return false;
    end += rows_of(run, i);
  }
  return end == split.size;
}

static tg_tensor in_shape(tg_tensor x, const tg_dims *shape) {
  const tg_dims own = tg_shape(x);
  return tgi_same_shape(&own, shape) ? x : tg_reshape(x, *shape);
}

static tg_tensor joined_places(tg_tape *tape, const picker_run *run, const picker_kind *kind, int64_t rows,
                               tg_tensor *room) {
  if (kind->places_of) {
    for (int i = 0; i < run->count; i++) room[i] = kind->places_of(tape, run->first[i].y);
    return tg_concat(room, run->count, 0);
  }
  const node *places = tgi_new_constant(tape, TG_I64, &TG_DIMS(rows));
  if (!places) return invalid(tape);
  int64_t *next = data_of(places);
  for (int i = 0; i < run->count; next += rows_of(run, i++)) list_places(run, i, next);
  return handle_of(tape, places);
}

static tg_tensor plus(tg_tensor sum, tg_tensor term) { return is_none(sum) ? term : tg_add(sum, term); }

static tg_tensor share_of_run(tg_tape *tape, const picker *first, int count, const picker_kind *kind, tg_tensor *room) {
  const node *x = first->y->in[0];
  const bool is_flat = first->axis == SEVERAL_AXES || x->is_scalar;
  picker_run run = {first, count, is_flat ? TG_DIMS(numel_of(x)) : *shape_of(x), is_flat ? 0 : first->axis};
  const int64_t size = run.whole.at[run.axis];
  run.in_row = numel_of(x) / size;
  int64_t rows = 0;
  for (int i = 0; i < count; i++) rows += rows_of(&run, i);

  const bool is_split = are_a_split(&run);
  if (!is_split && (count == 1 || rows / count >= size / 4)) {  // large parts are as cheap one by one
    tg_tensor sum = TG_NONE;
    for (int i = 0; i < count; i++) sum = plus(sum, first[i].y->op->recorded(tape, first[i].y, 0, first[i].grad));
    return sum;
  }
  for (int i = 0; i < count; i++) {
    tg_dims shape = run.whole;
    shape.at[run.axis] = rows_of(&run, i);
    room[i] = in_shape(first[i].grad, &shape);
  }
  const tg_tensor joined = tg_concat(room, count, run.axis);
  if (is_split) return joined;
  const tg_tensor places = joined_places(tape, &run, kind, rows, room);
  return in_shape(tg_index_add(tg_zeros(tape, x->dtype, run.whole, NULL), run.axis, places, joined), shape_of(x));
}

tg_tensor tgi_picked_together(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count,
                              const picker_kind *kind) {
  SCOPED picker *pickers = tgi_pool_take(tape, count, sizeof *pickers);
  SCOPED tg_tensor *room = tgi_pool_take(tape, count, sizeof *room);
  if (!pickers || !room) return invalid(tape);
  int kept = 0;
  for (int i = 0; i < count; i++) {
    const int64_t offset = kind->places_of ? 0 : ys[i]->op->read_window(ys[i]).offset;
    if (numel_of(ys[i])) pickers[kept++] = (picker){kind->axis_of(ys[i]), offset, ys[i], grads[i]};
  }
  qsort(pickers, (size_t)kept, sizeof *pickers, by_place);
  tg_tensor sum = kept ? TG_NONE : zeros_like(tape, ys[0]->in[0]);
  for (int first = 0, end = 0; first < kept; first = end) {
    while (end < kept && pickers[end].axis == pickers[first].axis) end++;
    sum = plus(sum, share_of_run(tape, pickers + first, end - first, kind, room));
  }
  return sum;
}
