#include "ops/core/rows.h"

#include "engine/parallel.h"
#include "engine/walk.h"
#include "ops/core/run.h"

static const double NANOSECONDS_A_ROW = 10, NANOSECONDS_AN_ELEMENT = 0.5;

typedef struct {
  range_kernel kernel;
  const void *job;
  int64_t count, share;
} shared_job;

static void run_share(void *context, int64_t tile, int thread) {
  (void)thread;
  const shared_job *s = context;
  s->kernel(s->job, smaller(tile * s->share, s->count), smaller((tile + 1) * s->share, s->count));
}

void tgi_share(range_kernel kernel, const void *job, int64_t count, double nanoseconds) {
  const int threads = tgi_threads_for(count, (double)count * nanoseconds);
  if (threads == 1) {
    kernel(job, 0, count);
  } else {
    tgi_parallel(threads, threads, run_share, &(shared_job){kernel, job, count, ceil_div(count, threads)});
  }
}

// ---- Layout ----

void tgi_plan_rows(row_layout *rows, const tg_dims *shape, unsigned chosen) {
  rows->count = rows->length = 1;
  rows->in_order = true;
  for (int i = 0; i < shape->count; i++) {
    if (shape->at[i] > 1 && rows->length > 1 && !has_bit(chosen, i)) rows->in_order = false;
    *(has_bit(chosen, i) ? &rows->length : &rows->count) *= shape->at[i];
  }
  if (rows->in_order) return;
  const tg_dims strides = tgi_strides(shape);
  rows->shape = rows->strides = TG_NO_DIMS;
  for (int last = 0; last < 2; last++) {
    for (int i = 0; i < shape->count; i++) {
      if (has_bit(chosen, i) != last) continue;
      rows->shape.at[rows->shape.count++] = shape->at[i];
      rows->strides.at[rows->strides.count++] = strides.at[i];
    }
  }
}

const void *tgi_read_rows(tg_tape *tape, const row_layout *rows, tg_dtype dtype, const void *data) {
  if (rows->in_order) return data;
  void *copy = tgi_scratch(tape, rows->count * rows->length, size_of(dtype));
  if (!copy) return NULL;
  tgi_copy_strided(tape, dtype, &rows->shape, &(strided_copy){copy, data, tgi_strides(&rows->shape), rows->strides});
  return copy;
}

gradient tgi_open_rows(tg_tape *tape, const row_layout *rows, tg_dtype dtype, gradient into) {
  if (rows->in_order || !into.data) return into;
  return (gradient){tgi_scratch(tape, rows->count * rows->length, size_of(dtype)), false};
}

void tgi_close_rows(tg_tape *tape, const row_layout *rows, tg_dtype dtype, gradient opened, gradient into) {
  if (opened.data == into.data) return;
  const strided_copy copy = {into.data, opened.data, rows->strides, tgi_strides(&rows->shape), into.add};
  tgi_copy_strided(tape, dtype, &rows->shape, &copy);
}

// ---- Forward functions and closures ----

static void plan_input_rows(row_layout *rows, const node *y) {
  tgi_plan_rows(rows, shape_of(y->in[0]), ((const reduction *)capture_of(y))->chosen);
}

static void share_rows(const row_layout *rows, range_kernel kernel, const row_job *job) {
  tgi_share(kernel, job, rows->count, NANOSECONDS_A_ROW + NANOSECONDS_AN_ELEMENT * (double)rows->length);
}

// Runs a kernel that fills whole rows of `into`. `grad` is already in the kernel's order.
static void fill_rows(tg_tape *tape, const node *y, const row_layout *rows, const void *from, const void *grad,
                      gradient into, range_kernel kernel) {
  if (numel_of(y->in[0]) == 0) return;
  const row_job job = {rows->length, tgi_read_rows(tape, rows, y->dtype, from), grad,
                       tgi_open_rows(tape, rows, y->dtype, into), y};
  if (failed(tape)) return;
  share_rows(rows, kernel, &job);
  tgi_close_rows(tape, rows, y->dtype, job.to, into);
}

bool tgi_give_reduced(tg_tape *tape, node *y, tg_dtype dtype) {
  reduction *c = capture_of(y);
  if (!tgi_check_axes(tape, shape_of(y->in[0]), &c->axes, &c->chosen)) return false;
  const tg_dims shape = tgi_reduced_shape(shape_of(y->in[0]), c->chosen, c->keep_dims);
  return tgi_give_value(tape, y, dtype, &shape);
}

bool tgi_give_mapped(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  reduction *c = capture_of(y);
  return tgi_check_axes(tape, shape_of(x), &c->axes, &c->chosen) && tgi_give_value(tape, y, x->dtype, shape_of(x));
}

void tgi_reduce_rows(tg_tape *tape, const node *y, range_kernel kernel) {
  const node *x = y->in[0];
  row_layout rows;
  plan_input_rows(&rows, y);
  const row_job job = {rows.length, tgi_read_rows(tape, &rows, x->dtype, data_of(x)), .to = {data_of(y)}, .y = y};
  if (!failed(tape)) share_rows(&rows, kernel, &job);
}

void tgi_reduce_rows_backward(tg_tape *tape, const node *y, const void *grad, gradient into, range_kernel kernel) {
  row_layout rows;
  plan_input_rows(&rows, y);
  fill_rows(tape, y, &rows, data_of(y->in[0]), grad, into, kernel);
}

void tgi_map_rows(tg_tape *tape, node *y, range_kernel kernel) {
  if (!tgi_give_mapped(tape, y)) return;
  row_layout rows;
  plan_input_rows(&rows, y);
  fill_rows(tape, y, &rows, data_of(y->in[0]), NULL, (gradient){data_of(y), false}, kernel);
}

void tgi_map_rows_backward(tg_tape *tape, const node *y, const void *grad, gradient into, range_kernel kernel) {
  row_layout rows;
  plan_input_rows(&rows, y);
  fill_rows(tape, y, &rows, data_of(y), tgi_read_rows(tape, &rows, y->dtype, grad), into, kernel);
}

int64_t tgi_row_length(const node *y) {
  row_layout rows;
  plan_input_rows(&rows, y);
  return rows.length;
}

tg_tensor tgi_keeping_dims(const node *y, tg_tensor reduced) {
  const reduction *c = capture_of(y);
  return c->keep_dims ? reduced : tg_reshape(reduced, tgi_reduced_shape(shape_of(y->in[0]), c->chosen, true));
}
