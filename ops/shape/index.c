// Picking whole rows by index, and adding rows at indices. Each is the other's gradient.
#include <string.h>

#include "engine/simd/dispatch.h"
#include "engine/walk.h"
#include "ops/core/axes.h"

// The table is seen as [outer, size, inner] and the picked rows as [outer, count, inner]. The capture is the axis.
typedef struct {
  axis_split table;
  const int64_t *indices;
  int64_t count;
} picking;

static bool plan_picking(tg_tape *tape, const node *y, picking *plan) {
  const axis_split table = tgi_split_at(shape_of(y->in[0]), *(const int *)capture_of(y));
  *plan = (picking){table, tgi_checked_indices(tape, y->in[1], table.size), numel_of(y->in[1])};
  if (table.inner == 0 || plan->count == 0) plan->table.outer = 0;  // nothing to move, however many rows
  return plan->indices != NULL;
}

INLINE void copy_rows(char *to, const char *table, const picking *plan, int64_t row_bytes) {
  for (int64_t outer = 0; outer < plan->table.outer; outer++, table += plan->table.size * row_bytes) {
    for (int64_t i = 0; i < plan->count; i++, to += row_bytes) {
      memcpy(to, table + plan->indices[i] * row_bytes, (size_t)row_bytes);
    }
  }
}

// to[o, i] = table[o, indices[i]]
static void pick_rows(void *to, const void *table, tg_dtype dtype, const picking *plan) {
  const int64_t row_bytes = plan->table.inner * (int64_t)size_of(dtype);
  if (row_bytes == 4) {  // with a constant size, each memcpy is one move
    copy_rows(to, table, plan, 4);
  } else if (row_bytes == 8) {
    copy_rows(to, table, plan, 8);
  } else {
    copy_rows(to, table, plan, row_bytes);
  }
}

// table[o, indices[i]] += picked[o, i], or with `into_table` false, picked[o, i] += table[o, indices[i]]
static void add_rows(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, const picking *plan,
                     bool into_table) {
  const int64_t inner = plan->table.inner;
  for (int64_t outer = 0; outer < plan->table.outer; outer++) {
    for (int64_t i = 0; i < plan->count; i++) {
      const int64_t in_table = (outer * plan->table.size + plan->indices[i]) * inner;
      const int64_t in_picked = (outer * plan->count + i) * inner;
      void *sum = element_at(to, dtype, into_table ? in_table : in_picked);
      const void *term = element_at(from, dtype, into_table ? in_picked : in_table);
      if (inner == 1 || dtype == TG_I64) {
        for (int64_t j = 0; j < inner; j++) add_element(dtype, sum, j, term, j);
      } else {
        tgi_store(tape, dtype, sum, term, inner, true);
      }
    }
  }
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
  if (plan_picking(tape, y, &plan)) pick_rows(data_of(y), data_of(y->in[0]), y->dtype, &plan);
}

static void pick_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  picking plan;
  if (!plan_picking(tape, y, &plan)) return;
  add_rows(tape, real_type(y->dtype), tgi_ready_to_add(into[0], y->in[0]), grad, &plan, true);
}

static tg_tensor index_select_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return tg_index_add(zeros_like(tape, y->in[input]), *(const int *)capture_of(y), input_of(tape, y, 1), grad);
}

static tg_tensor embedding_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_tensor rows = tg_reshape(grad, TG_DIMS(numel_of(y->in[1]), shape_of(y->in[0])->at[1]));
  return tg_index_add(zeros_like(tape, y->in[input]), 0, tg_flatten(input_of(tape, y, 1), 0, -1), rows);
}

OPERATION(index_select_op) = {.name = "index_select",
                              .shape = index_select_shape,
                              .forward = pick_forward,
                              .capture_size = sizeof(int),
                              .backward = pick_backward,
                              .reads = INPUT(1),
                              .recorded = index_select_recorded,
                              .types = TAKES_ANY,
                              .unpromoted = INPUT(1),
                              .refuses_values = true};

OPERATION(embedding_op) = {.name = "embedding",
                           .shape = embedding_shape,
                           .forward = pick_forward,
                           .capture_size = sizeof(int),
                           .backward = pick_backward,
                           .reads = INPUT(1),
                           .recorded = embedding_recorded,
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
             SHAPE_TEXT(shape_of(source)), SHAPE_TEXT(shape_of(y->in[1])), *(const int *)capture_of(y),
             SHAPE_TEXT(shape_of(x)), SHAPE_TEXT(&shape));
    return;
  }
  tgi_give_value(tape, y, x->dtype, shape_of(x));
}

static void index_add_forward(tg_tape *tape, node *y) {
  picking plan;
  if (!plan_picking(tape, y, &plan)) return;
  tgi_store(tape, y->dtype, data_of(y), data_of(y->in[0]), numel_of(y), false);
  add_rows(tape, y->dtype, data_of(y), data_of(y->in[2]), &plan, true);
}

static void index_add_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  picking plan;
  if (into[0].data) tgi_store(tape, y->dtype, into[0].data, grad, numel_of(y), into[0].add);
  if (!into[2].data || !plan_picking(tape, y, &plan)) return;
  add_rows(tape, y->dtype, tgi_ready_to_add(into[2], y->in[2]), grad, &plan, false);
}

static tg_tensor index_add_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return input == 0 ? grad : tg_index_select(grad, *(const int *)capture_of(y), input_of(tape, y, 1));
}

OPERATION(index_add_op) = {.name = "index_add",
                           .shape = index_add_shape,
                           .forward = index_add_forward,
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
