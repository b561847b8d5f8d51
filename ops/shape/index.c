// Picking whole rows by index, and adding rows at indices. Each is the other's gradient.
#include "engine/walk.h"
#include "ops/shape/indexing_c.h"
#include "ops/shape/pickers.h"
#include "ops/shape/table_rows.h"

// The inputs are the table and the indices, and then index_add's source. The capture is the axis.
static int axis_of(const node *y) { return *(const int *)capture_of(y); }

static bool plan_picking(tg_tape *tape, const node *y, picking *plan) {
  const axis_split table = tgi_split_at(shape_of(y->in[0]), axis_of(y));
  *plan = (picking){table, tgi_checked_indices(tape, y->in[1], table.size), numel_of(y->in[1])};
  return plan->indices != NULL;
}

// The shape of x's rows at these indices.
static bool picked_shape(tg_tape *tape, const node *y, tg_dims *shape) {
  const node *x = y->in[0], *indices = y->in[1];
  int *axis = capture_of(y);
  if (!tgi_check_axis(tape, shape_of(x), axis)) return false;
  if (shape_of(indices)->count > 1 || (shape_of(x)->count == 0 && numel_of(indices) != 1)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "indices %s into %s must be %s", SHAPE_TEXT(shape_of(indices)),
             SHAPE_TEXT(shape_of(x)),
             shape_of(x)->count ? "a vector; flatten them, or use tg_gather or tg_embedding" : "a single one");
    return false;
  }
  *shape = *shape_of(x);
  if (shape->count) shape->at[*axis] = numel_of(indices);
  return tgi_check_index_type(tape, indices);
}

// ---- index_select and embedding ----

static void index_select_shape(tg_tape *tape, node *y) {
  tg_dims shape;
  if (picked_shape(tape, y, &shape)) tgi_give_value(tape, y, y->in[0]->dtype, &shape);
}

static void embedding_shape(tg_tape *tape, node *y) {
  const tg_dims *table = shape_of(y->in[0]);
  if (table->count != 2) {
    tgi_fail(tape, TG_ERROR_SHAPE, "the table, which comes second, is %s, not [rows, features]", SHAPE_TEXT(table));
    return;
  }
  tg_dims shape = *shape_of(y->in[1]);
  if (tgi_insert_axis(tape, &shape, &(int){-1}, table->at[1]) && tgi_check_index_type(tape, y->in[1])) {
    tgi_give_value(tape, y, y->in[0]->dtype, &shape);
  }
}

static void pick_forward(tg_tape *tape, node *y) {
  picking plan;
  if (plan_picking(tape, y, &plan)) tgi_pick_rows(tape, y->dtype, (gradient){data_of(y)}, data_of(y->in[0]), &plan);
}

static void pick_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  picking plan;
  if (plan_picking(tape, y, &plan)) tgi_add_rows(tape, real_type(y->dtype), into[0], grad, &plan);
}

static bool picks_few_rows(const node *y) {
  const tg_dims *table = shape_of(y->in[0]);
  return table->count && axis_of(y) == 0 && numel_of(y) && numel_of(y->in[1]) <= table->at[0] / 8;
}

static row_sum *pick_backward_rows(tg_tape *tape, const node *y, const void *grad) {
  picking plan;
  return plan_picking(tape, y, &plan) ? tgi_sum_by_row(tape, real_type(y->dtype), grad, &plan) : NULL;
}

static tg_tensor index_select_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return tg_index_add(zeros_like(tape, y->in[input]), axis_of(y), input_of(tape, y, 1), grad);
}

static tg_tensor indices_of(tg_tape *tape, const node *y) { return tg_flatten(input_of(tape, y, 1), 0, -1); }

static tg_tensor embedding_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_tensor rows = tg_reshape(grad, TG_DIMS(numel_of(y->in[1]), shape_of(y->in[0])->at[1]));
  return tg_index_add(zeros_like(tape, y->in[input]), 0, indices_of(tape, y), rows);
}

static tg_tensor rows_together(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count) {
  return tgi_picked_together(tape, ys, grads, count, &(picker_kind){axis_of, indices_of});
}

OPERATION(index_select_op) = {.name = "index_select",
                              .shape = index_select_shape,
                              .forward = pick_forward,
                              .write_c = tgi_pick_rows_c,
                              .capture_size = sizeof(int),
                              .backward = pick_backward,
                              .picks_few_rows = picks_few_rows,
                              .backward_rows = pick_backward_rows,
                              .reads = INPUT(1),
                              .recorded = index_select_recorded,
                              .recorded_together = rows_together,
                              .types = TAKES_ANY,
                              .unpromoted = INPUT(1),
                              .refuses_values = true};

OPERATION(embedding_op) = {.name = "embedding",
                           .shape = embedding_shape,
                           .forward = pick_forward,
                           .write_c = tgi_pick_rows_c,
                           .capture_size = sizeof(int),
                           .backward = pick_backward,
                           .picks_few_rows = picks_few_rows,
                           .backward_rows = pick_backward_rows,
                           .reads = INPUT(1),
                           .recorded = embedding_recorded,
                           .recorded_together = rows_together,
                           .types = TAKES_ANY,
                           .unpromoted = INPUT(1),
                           .refuses_values = true};

tg_tensor tg_index_select(tg_tensor x, int axis, tg_tensor indices) {
  tg_tape *tape = TAPE_OF(x, indices);
  ENTER(tape);
  return tgi_record(tape, &index_select_op, (const tg_tensor[]){x, indices}, 2, &axis);
}

tg_tensor tg_embedding(tg_tensor indices, tg_tensor table) {
  tg_tape *tape = TAPE_OF(indices, table);
  ENTER(tape);
  return tgi_record(tape, &embedding_op, (const tg_tensor[]){table, indices}, 2, &(int){0});
}

// ---- index_add ----

static void index_add_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0], *source = y->in[2];
  tg_dims shape;
  if (!picked_shape(tape, y, &shape)) return;
  if (!tgi_same_shape(shape_of(source), &shape)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "the source is %s, but indices %s along axis %d of %s need %s",
             SHAPE_TEXT(shape_of(source)), SHAPE_TEXT(shape_of(y->in[1])), axis_of(y), SHAPE_TEXT(shape_of(x)),
             SHAPE_TEXT(&shape));
    return;
  }
  tgi_give_value(tape, y, x->dtype, shape_of(x));
}

static void index_add_forward(tg_tape *tape, node *y) {
  picking plan;
  if (!plan_picking(tape, y, &plan)) return;
  tgi_store(tape, y->dtype, data_of(y), data_of(y->in[0]), numel_of(y), false);
  tgi_add_rows(tape, y->dtype, (gradient){data_of(y), true}, data_of(y->in[2]), &plan);
}

static void index_add_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  picking plan;
  if (into[0].data) tgi_store(tape, y->dtype, into[0].data, grad, numel_of(y), into[0].add);
  if (into[2].data && plan_picking(tape, y, &plan)) tgi_pick_rows(tape, y->dtype, into[2], grad, &plan);
}

static tg_tensor index_add_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return input == 0 ? grad : tg_index_select(grad, axis_of(y), input_of(tape, y, 1));
}

OPERATION(index_add_op) = {.name = "index_add",
                           .shape = index_add_shape,
                           .forward = index_add_forward,
                           .write_c = tgi_add_rows_c,
                           .capture_size = sizeof(int),
                           .backward = index_add_backward,
                           .reads = INPUT(1),
                           .recorded = index_add_recorded,
                           .types = TAKES_NUMBERS,
                           .unpromoted = INPUT(1),
                           .refuses_values = true};

tg_tensor tg_index_add(tg_tensor x, int axis, tg_tensor indices, tg_tensor source) {
  tg_tape *tape = TAPE_OF(x, indices, source);
  ENTER(tape);
  return tgi_run(tape, &index_add_op, (const tg_tensor[]){x, indices, source}, 3, &axis);
}
