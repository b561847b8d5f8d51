// Sums and means, any and all, and the un-broadcast that every broadcasting gradient shares.
#include "ops/reduce/sum.h"

#include "engine/walk.h"
#include "ops/core/rows.h"
#include "ops/core/run.h"

// Integers wrap around.
static void sum_integer_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < j->length; i++) sum += (uint64_t)integer_at(j, row * j->length + i);
    ((uint64_t *)j->to.data)[row] = sum;
  }
}

static void sum_and_divide(tg_tape *tape, const node *y, double divisor) {
  const node *x = y->in[0];
  const reduction *c = capture_of(y);
  tgi_sum_floats(tape, x->dtype, data_of(x), shape_of(x), c->chosen, 1, divisor, (gradient){data_of(y), false});
}

static void sum_forward(tg_tape *tape, node *y) {
  if (is_float(y->dtype)) {
    sum_and_divide(tape, y, 1);
  } else {
    tgi_reduce_rows(tape, y, sum_integer_rows);
  }
}

// Every term gets its sum's gradient.
static void sum_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_dims *shape = shape_of(y->in[0]);
  const reduction *c = capture_of(y);
  row_layout rows;
  tgi_plan_rows(&rows, shape, c->chosen);
  if (rows.in_order) {
    tgi_repeat_floats(tape, y->dtype, grad, rows.count, rows.length, into[0]);
    return;
  }
  const tg_dims kept = tgi_reduced_shape(shape, c->chosen, true);
  const strided_copy copy = {into[0].data, grad, tgi_strides(shape), tgi_broadcast_strides(&kept, shape), into[0].add};
  tgi_copy_strided(tape, y->dtype, shape, &copy);
}

static tg_tensor sum_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tg_broadcast_to(tgi_keeping_dims(y, grad), *shape_of(y->in[input]));
}

static void mean_forward(tg_tape *tape, node *y) { sum_and_divide(tape, y, (double)tgi_row_length(y)); }

static void mean_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  void *shares = tgi_scratch(tape, numel_of(y), size_of(y->dtype));
  if (!shares) return;
  tgi_divide_floats(tape, y->dtype, grad, numel_of(y), (double)tgi_row_length(y), shares);
  sum_backward(tape, y, shares, into);
}

static tg_tensor mean_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  return sum_recorded(tape, y, input, tg_div_scalar(grad, (double)tgi_row_length(y)));
}

OPERATION(sum_op) = {.name = "sum",
                     .shape = tgi_shape_reduced,
                     .forward = sum_forward,
                     .write_c = tgi_sum_c,
                     .capture_size = sizeof(reduction),
                     .backward = sum_backward,
                     .recorded = sum_recorded,
                     .types = TAKES_NUMBERS,
                     .own_result_type = true};

OPERATION(mean_op) = {.name = "mean",
                      .shape = tgi_shape_reduced,
                      .forward = mean_forward,
                      .write_c = tgi_sum_c,
                      .capture_size = sizeof(reduction),
                      .backward = mean_backward,
                      .recorded = mean_recorded};

bool tgi_is_sum(const node *y, unsigned *chosen, double *divisor) {
  if (y->op != &sum_op && y->op != &mean_op) return false;
  *chosen = ((const reduction *)capture_of(y))->chosen;
  *divisor = y->op == &mean_op ? (double)tgi_row_length(y) : 1;
  return true;
}

tg_tensor tg_sum_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run_as_stored(&sum_op, x, &(reduction){axes, keep_dims});
}

tg_tensor tg_sum(tg_tensor x) {
  ENTER(x.tape);
  return tg_sum_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_mean_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  if (!n || n->dtype >= TG_I64) return tgi_run(x.tape, &mean_op, &x, 1, &(reduction){axes, keep_dims});
  // Narrow integers have an exact sum, and need no copy in floats.
  const tg_tensor sums = tg_sum_over(x, axes, keep_dims);
  if (failed(x.tape)) return sums;
  const double terms = (double)tgi_row_length(node_of(x.tape, sums));
  return tg_cast(tg_div_scalar(tg_cast(sums, TG_F64), terms), TG_F32);
}

tg_tensor tg_mean(tg_tensor x) {
  ENTER(x.tape);
  return tg_mean_over(x, TG_NO_DIMS, false);
}

// ---- Any and all count the true and the false elements ----

tg_tensor tg_any_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tg_cast(tg_sum_over(tg_cast(x, TG_BOOL), axes, keep_dims), TG_BOOL);
}

tg_tensor tg_any(tg_tensor x) {
  ENTER(x.tape);
  return tg_any_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_all_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tg_logical_not(tg_sum_over(tg_logical_not(x), axes, keep_dims));
}

tg_tensor tg_all(tg_tensor x) {
  ENTER(x.tape);
  return tg_all_over(x, TG_NO_DIMS, false);
}

// ---- Undoing a broadcast ----

// The axes of `to` that `from` lacks or is repeated along.
static unsigned repeated_axes(const tg_dims *from, const tg_dims *to) {
  const int new_axes = to->count - from->count;
  unsigned chosen = 0;
  for (int i = 0; i < to->count; i++) chosen |= (unsigned)(i < new_axes || from->at[i - new_axes] != to->at[i]) << i;
  return chosen;
}

void tgi_unbroadcast(tg_tape *tape, const void *grad, const tg_dims *shape, double scale, const node *x,
                     gradient into) {
  if (!into.data) return;
  if (scale == 1 && numel_of(x) == tgi_span(shape, 0, shape->count)) {
    tgi_store(tape, real_type(x->dtype), into.data, grad, numel_of(x), into.add);
  } else {
    tgi_sum_floats(tape, real_type(x->dtype), grad, shape, repeated_axes(shape_of(x), shape), scale, 1, into);
  }
}

tg_tensor tgi_sum_to(tg_tensor x, const tg_dims *shape) {
  const node *n = node_of(x.tape, x);
  if (!n) return invalid(x.tape);
  if (tgi_same_shape(shape_of(n), shape)) return x;
  const unsigned repeated = repeated_axes(shape, shape_of(n));
  tg_dims axes = {0};
  for (int i = 0; i < shape_of(n)->count; i++) {
    if (has_bit(repeated, i)) axes.at[axes.count++] = i;
  }
  return tg_reshape(tg_sum_over(x, axes, true), *shape);
}
