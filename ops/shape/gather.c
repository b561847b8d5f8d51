// Picking single elements by index, and adding elements at indices. Each is the other's gradient.
#include <string.h>

#include "engine/simd/dispatch.h"
#include "engine/walk.h"
#include "ops/core/compensated.h"
#include "ops/shape/indexing_c.h"
#include "ops/shape/pickers.h"
#include "ops/shape/table_rows.h"
#include "ops/shape/window.h"

// The inputs are x and the indices, and then scatter_add's source. The capture is the axis.
static int axis_of(const node *y) { return *(const int *)capture_of(y); }

static bool check_index_shape(tg_tape *tape, const node *y) {
  const tg_dims *x = shape_of(y->in[0]), *indices = shape_of(y->in[1]);
  int *axis = capture_of(y);
  if (!tgi_check_axis(tape, x, axis)) return false;
  bool fits = larger(indices->count, 1) == larger(x->count, 1);
  for (int i = 0; fits && i < x->count; i++) fits = i == *axis || indices->at[i] <= x->at[i];
  if (!fits) {
    tgi_fail(tape, TG_ERROR_SHAPE, "indices %s must have the rank of %s, and be no larger except along axis %d",
             SHAPE_TEXT(indices), SHAPE_TEXT(x), *axis);
  }
  return fits && tgi_check_index_type(tape, y->in[1]);
}

INLINE void copy_element(size_t size, void *to, int64_t i, const void *from, int64_t j) {
  if (size == 4) {  // with a constant size, memcpy is one move
    memcpy((uint32_t *)to + i, (const uint32_t *)from + j, 4);
  } else if (size == 8) {
    memcpy((uint64_t *)to + i, (const uint64_t *)from + j, 8);
  } else {
    memcpy((char *)to + i * size, (const char *)from + j * size, size);
  }
}

// The table is shaped like x, and the picked elements like the indices.
typedef enum { COPY_TO_PICKED, ADD_TO_PICKED, ADD_TO_TABLE, ADD_TO_WIDE, ADD_TO_COMPENSATED, LIST_PLACES } movement;

// With null indices, they are all 0.
INLINE void move_by(const int64_t *indices, const node *y, tg_dtype dtype, void *to, const void *from, movement how) {
  const int64_t inner = tgi_split_at(shape_of(y->in[0]), axis_of(y)).inner;
  tg_dims strides = tgi_strides(shape_of(y->in[0]));
  strides.at[axis_of(y)] = 0;  // the index takes the place of this coordinate
  row_walk walk;
  tgi_plan_walk(&walk, shape_of(y->in[1]), &strides, 1);
  const int64_t length = walk.length, step = walk.step[0];
  for (int64_t row = 0, in_picked = 0; row < walk.rows; row++) {
    int64_t start[MAX_WALKED];
    row_start(&walk, row, start);
    for (int64_t i = 0; i < length; i++, in_picked++) {
      const int64_t in_table = start[0] + i * step + (indices ? indices[in_picked] * inner : 0);
      if (how == COPY_TO_PICKED) copy_element(size_of(dtype), to, in_picked, from, in_table);
      if (how == ADD_TO_PICKED) add_element(dtype, to, in_picked, from, in_table);
      if (how == ADD_TO_TABLE) add_element(dtype, to, in_table, from, in_picked);
      if (how == ADD_TO_WIDE) ((double *)to)[in_table] += ((const float *)from)[in_picked];
      if (how == ADD_TO_COMPENSATED) add_compensated((compensated *)to + in_table, ((const double *)from)[in_picked]);
      if (how == LIST_PLACES) ((int64_t *)to)[in_picked] = in_table;
    }
  }
}

INLINE bool move_elements(tg_tape *tape, const node *y, tg_dtype dtype, void *to, const void *from, movement how) {
  const int64_t *indices = tgi_checked_indices(tape, y->in[1], tgi_split_at(shape_of(y->in[0]), axis_of(y)).size);
  if (!indices) return false;
  if (dtype == TG_F32) {  // a loop of its own, with no choice of type inside
    move_by(indices, y, TG_F32, to, from, how);
  } else {
    move_by(indices, y, dtype, to, from, how);
  }
  return true;
}

// Where many terms may meet, they are summed in a table of twice the digits; or in groups, if few places get any.
static void add_to_table(tg_tape *tape, const node *y, tg_dtype dtype, void *table, const void *picked) {
  const int64_t size = numel_of(y->in[0]), count = numel_of(y->in[1]);
  if (dtype == TG_I64 || tgi_split_at(shape_of(y->in[1]), axis_of(y)).size <= FEW_TERMS) {
    move_elements(tape, y, dtype, table, picked, ADD_TO_TABLE);
  } else if (size > 8 * count) {
    int64_t *places = tgi_scratch(tape, count, sizeof *places);
    if (!places || !move_elements(tape, y, dtype, places, NULL, LIST_PLACES)) return;
    tgi_add_rows(tape, dtype, (gradient){table, true}, picked, &(picking){{1, size, 1}, places, count});
  } else if (dtype == TG_F32) {
    double *sums = tgi_scratch(tape, size, sizeof *sums);
    if (!sums) return;
    tgi_convert(sums, TG_F64, table, TG_F32, size);
    if (move_elements(tape, y, TG_F32, sums, picked, ADD_TO_WIDE)) tgi_convert(table, TG_F32, sums, TG_F64, size);
  } else {
    compensated *sums = tgi_scratch(tape, size, sizeof *sums);
    for (int64_t i = 0; sums && i < size; i++) sums[i] = (compensated){((const double *)table)[i]};
    if (!sums || !move_elements(tape, y, TG_F64, sums, picked, ADD_TO_COMPENSATED)) return;
    for (int64_t i = 0; i < size; i++) ((double *)table)[i] = compensated_value(sums[i]);
  }
}

// ---- gather ----

static void gather_shape(tg_tape *tape, node *y) {
  if (check_index_shape(tape, y)) tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[1]));
}

static void gather_forward(tg_tape *tape, node *y) {
  move_elements(tape, y, y->dtype, data_of(y), data_of(y->in[0]), COPY_TO_PICKED);
}

static void gather_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  add_to_table(tape, y, real_type(y->dtype), tgi_ready_to_add(into[0], y->in[0]), grad);
}

static tg_tensor gather_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return tg_scatter_add(zeros_like(tape, y->in[input]), axis_of(y), input_of(tape, y, 1), grad);
}

static int no_one_axis(const node *y) { return (void)y, SEVERAL_AXES; }

static tg_tensor places_of(tg_tape *tape, const node *y) {
  const node *at_index_0 = tgi_new_constant(tape, TG_I64, &TG_DIMS(numel_of(y)));
  if (!at_index_0) return invalid(tape);
  move_by(NULL, y, TG_I64, data_of(at_index_0), NULL, LIST_PLACES);
  const int64_t inner = tgi_split_at(shape_of(y->in[0]), axis_of(y)).inner;
  const tg_tensor indices = tg_cast(tg_flatten(input_of(tape, y, 1), 0, -1), TG_I64);
  return tg_add(handle_of(tape, at_index_0), tg_mul(indices, tg_constant(tape, TG_I64, TG_NO_DIMS, &inner)));
}

static tg_tensor gathers_together(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count) {
  return tgi_picked_together(tape, ys, grads, count, &(picker_kind){no_one_axis, places_of});
}

OPERATION(gather_op) = {.name = "gather",
                        .shape = gather_shape,
                        .forward = gather_forward,
                        .write_c = tgi_pick_elements_c,
                        .capture_size = sizeof(int),
                        .backward = gather_backward,
                        .reads = INPUT(1),
                        .recorded = gather_recorded,
                        .recorded_together = gathers_together,
                        .types = TAKES_ANY,
                        .unpromoted = INPUT(1),
                        .refuses_values = true};

tg_tensor tg_gather(tg_tensor x, int axis, tg_tensor indices) {
  tg_tape *tape = TAPE_OF(x, indices);
  ENTER(tape);
  return tgi_record(tape, &gather_op, (const tg_tensor[]){x, indices}, 2, &axis);
}

// ---- scatter_add. Its source has been cut down to the indices' shape. ----

static void scatter_add_shape(tg_tape *tape, node *y) {
  if (check_index_shape(tape, y)) tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[0]));
}

static void scatter_add_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  tgi_store(tape, y->dtype, data_of(y), data_of(x), numel_of(y), false);
  add_to_table(tape, y, y->dtype, data_of(y), data_of(y->in[2]));
}

static void scatter_add_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  if (into[0].data) tgi_store(tape, y->dtype, into[0].data, grad, numel_of(y), into[0].add);
  if (into[2].data) move_elements(tape, y, y->dtype, tgi_ready_to_add(into[2], y->in[2]), grad, ADD_TO_PICKED);
}

static tg_tensor scatter_add_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return input == 0 ? grad : tg_gather(grad, axis_of(y), input_of(tape, y, 1));
}

OPERATION(scatter_add_op) = {.name = "scatter_add",
                             .shape = scatter_add_shape,
                             .forward = scatter_add_forward,
                             .write_c = tgi_add_elements_c,
                             .capture_size = sizeof(int),
                             .backward = scatter_add_backward,
                             .reads = INPUT(1),
                             .recorded = scatter_add_recorded,
                             .types = TAKES_NUMBERS,
                             .unpromoted = INPUT(1),
                             .refuses_values = true};

static tg_tensor cut_source(tg_tape *tape, tg_tensor source, tg_tensor indices) {
  const node *from = node_of(tape, source), *at = node_of(tape, indices);
  if (!from || !at) return invalid(tape);
  if (tgi_same_shape(shape_of(from), shape_of(at))) return source;
  bool fits = shape_of(from)->count == shape_of(at)->count;
  for (int i = 0; fits && i < shape_of(at)->count; i++) fits = shape_of(at)->at[i] <= shape_of(from)->at[i];
  if (!fits) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "the source %s must have the rank of the indices %s, and be no smaller",
                    SHAPE_TEXT(shape_of(from)), SHAPE_TEXT(shape_of(at)));
  }
  return tgi_read_window(source, &(tensor_window){*shape_of(at), tgi_strides(shape_of(from)), 0});
}

tg_tensor tg_scatter_add(tg_tensor x, int axis, tg_tensor indices, tg_tensor source) {
  tg_tape *tape = TAPE_OF(x, indices, source);
  ENTER(tape);
  return tgi_run(tape, &scatter_add_op, (const tg_tensor[]){x, indices, cut_source(tape, source, indices)}, 3, &axis);
}
