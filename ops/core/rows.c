#include "ops/core/rows.h"

#include <string.h>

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

// Runs a kernel that fills whole rows of `into`. The job's arrays are already in the kernel's order.
static void fill_rows(tg_tape *tape, const row_layout *rows, row_job job, gradient into, range_kernel kernel) {
  if (numel_of(job.y->in[0]) == 0) return;
  job.length = rows->length;
  job.dtype = job.y->in[0]->dtype;
  job.to = tgi_open_rows(tape, rows, job.y->dtype, into);
  if (failed(tape)) return;
  share_rows(rows, kernel, &job);
  tgi_close_rows(tape, rows, job.y->dtype, job.to, into);
}

static bool choose_axes(tg_tape *tape, node *y) {
  reduction *c = capture_of(y);
  const reduction asked = *c;
  memset(c, 0, sizeof *c);
  if (!tgi_check_axes(tape, shape_of(y->in[0]), &asked.axes, &c->chosen)) return false;
  c->keep_dims = asked.keep_dims;
  for (; c->axes.count < asked.axes.count; c->axes.count++) c->axes.at[c->axes.count] = asked.axes.at[c->axes.count];
  return true;
}

bool tgi_give_reduced(tg_tape *tape, node *y, tg_dtype dtype) {
  if (!choose_axes(tape, y)) return false;
  const reduction *c = capture_of(y);
  const tg_dims shape = tgi_reduced_shape(shape_of(y->in[0]), c->chosen, c->keep_dims);
  return tgi_give_value(tape, y, dtype, &shape);
}

static tg_dtype summed_type(const node *x) { return is_float(x->dtype) ? x->dtype : TG_I64; }

void tgi_shape_reduced(tg_tape *tape, node *y) { tgi_give_reduced(tape, y, summed_type(y->in[0])); }

void tgi_shape_mapped(tg_tape *tape, node *y) {
  if (choose_axes(tape, y)) tgi_give_value(tape, y, summed_type(y->in[0]), shape_of(y->in[0]));
}

void tgi_reduce_rows(tg_tape *tape, const node *y, range_kernel kernel) {
  const node *x = y->in[0];
  row_layout rows;
  plan_input_rows(&rows, y);
  const row_job job = {rows.length, x->dtype, tgi_read_rows(tape, &rows, x->dtype, data_of(x)), .to = {data_of(y)},
                       .y = y};
  if (!failed(tape)) share_rows(&rows, kernel, &job);
}

void tgi_map_rows(tg_tape *tape, const node *y, range_kernel kernel) {
  row_layout rows;
  plan_input_rows(&rows, y);
  const row_job job = {.from = tgi_read_rows(tape, &rows, y->in[0]->dtype, data_of(y->in[0])), .y = y};
  fill_rows(tape, &rows, job, (gradient){data_of(y), false}, kernel);
}

void tgi_map_rows_backward(tg_tape *tape, const node *y, const void *grad, gradient into, range_kernel kernel) {
  row_layout rows;
  plan_input_rows(&rows, y);
  const row_job job = {.grad = tgi_read_rows(tape, &rows, y->dtype, grad), .y = y};
  fill_rows(tape, &rows, job, into, kernel);
}

tg_tensor tgi_run_as_stored(const operation *op, tg_tensor x, const void *capture) {
  const node *n = node_of(x.tape, x);
  return n ? (is_float(n->dtype) ? tgi_run : tgi_record)(x.tape, op, &x, 1, capture) : invalid(x.tape);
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
