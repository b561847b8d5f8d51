// Sums, and the un-broadcast that every broadcasting gradient shares.
#include "engine/simd/dispatch.h"

#include <stdint.h>

// A running sum. f32 terms are added in f64, which is enough; f64 terms keep their rounding errors too.
typedef struct {
  double *sum, *error;
} totals;

#if IN_KERNELS

INLINE void add_term(double *sum, double *error, double x) {
  const double next = *sum + x;
  if (REAL_BITS == 64) {  // Knuth's two-sum
    const double taken = next - *sum;
    *error += (*sum - (next - taken)) + (x - taken);
  }
  *sum = next;
}

// Adds a row to one total (step 0), or to as many totals (step 1).
KERNEL(add_to_totals)(totals to, int64_t step, const void *row, int64_t count) {
  enum { WAYS = 16 };
  const real *restrict x = row;
  double *restrict sum = to.sum, *restrict error = to.error;
  double sums[WAYS] = {0}, errors[WAYS] = {0};
  int64_t i = 0;
  for (; i + WAYS <= count && step; i += WAYS) {
    for (int way = 0; way < WAYS; way++) add_term(&sum[i + way], &error[i + way], x[i + way]);
  }
  for (; i + WAYS <= count; i += WAYS) {
    for (int way = 0; way < WAYS; way++) add_term(&sums[way], &errors[way], x[i + way]);
  }
  for (int way = 0; i && !step && way < WAYS; way++) {
    add_term(sum, error, sums[way]);
    *error += errors[way];
  }
  for (; i < count; i++) add_term(&sum[i * step], &error[i * step], x[i]);
}

#else

#include <math.h>
#include <string.h>

#include "engine/walk.h"
#include "ops/run.h"

KERNEL_TABLE(add_to_totals, totals, int64_t, const void *, int64_t);

static void plan_sum(row_walk *walk, const tg_dims *shape, const tg_dims *summed_shape) {
  tgi_plan_walk(walk, shape, (const tg_dims[]){tgi_broadcast_strides(summed_shape, shape), tgi_strides(shape)}, 2);
}

// Sums x down to a shape that broadcasts to its own.
static void sum_floats(tg_tape *tape, tg_dtype dtype, const void *x, const tg_dims *shape, const tg_dims *summed_shape,
                       double scale, gradient into) {
  const int64_t count = tgi_span(summed_shape, 0, summed_shape->count);
  double *sum = tgi_scratch(tape, 2 * count, sizeof *sum);
  if (!sum) return;
  double *error = sum + count;
  memset(sum, 0, 2 * (size_t)count * sizeof *sum);
  row_walk walk;
  plan_sum(&walk, shape, summed_shape);
  for (int64_t row = 0; row < walk.rows; row++) {
    int64_t start[MAX_WALKED];
    row_start(&walk, row, start);
    const totals to = {sum + start[0], error + start[0]};
    DISPATCH(add_to_totals, tape, dtype)(to, walk.step[0], element_at(x, dtype, start[1]), walk.length);
  }
  for (int64_t i = 0; i < count; i++) {
    const double total = scale * (isfinite(sum[i]) ? sum[i] + error[i] : sum[i]);
    tgi_write(into.data, dtype, i, into.add ? tgi_read(into.data, dtype, i) + total : total);
  }
}

static void sum_integers(const node *x, const tg_dims *summed_shape, node *y) {
  uint64_t *sum = memset(y->data, 0, (size_t)y->numel * sizeof *sum);
  row_walk walk;
  plan_sum(&walk, x->shape, summed_shape);
  for (int64_t row = 0; row < walk.rows; row++) {
    int64_t start[MAX_WALKED];
    row_start(&walk, row, start);
    for (int64_t i = 0; i < walk.length; i++)
      sum[start[0] + i * walk.step[0]] += ((const uint64_t *)x->data)[start[1] + i];
  }
}

void tgi_unbroadcast(tg_tape *tape, const void *grad, const tg_dims *shape, double scale, const node *x,
                     gradient into) {
  if (!into.data) return;
  if (scale == 1 && x->numel == tgi_span(shape, 0, shape->count)) {
    tgi_store(tape, real_type(x->dtype), into.data, grad, x->numel, into.add);
  } else {
    sum_floats(tape, real_type(x->dtype), grad, shape, x->shape, scale, into);
  }
}

typedef struct {
  tg_dims axes;
  bool keep_dims;
  tg_dims kept_shape;  // saved: y's shape with the summed axes kept
} sum_capture;

static void sum_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  sum_capture *c = y->capture;
  unsigned chosen;
  if (!tgi_check_axes(tape, x->shape, &c->axes, &chosen)) return;
  c->kept_shape = tgi_reduced_shape(x->shape, chosen, true);
  const tg_dims shape = tgi_reduced_shape(x->shape, chosen, c->keep_dims);
  if (!tgi_give_value(tape, y, x->dtype, &shape)) return;
  if (is_float(x->dtype)) {
    sum_floats(tape, x->dtype, x->data, x->shape, &c->kept_shape, 1, (gradient){y->data, false});
  } else {
    sum_integers(x, &c->kept_shape, y);
  }
}

// Every term gets its sum's gradient.
static void sum_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_dims *shape = y->in[0]->shape;
  const sum_capture *c = y->capture;
  const strided_copy copy = {into[0].data, grad, tgi_strides(shape), tgi_broadcast_strides(&c->kept_shape, shape),
                             into[0].add};
  tgi_copy_strided(tape, y->dtype, shape, &copy);
}

static tg_tensor sum_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  const sum_capture *c = y->capture;
  return tg_broadcast_to(tg_reshape(grad, c->kept_shape), *y->in[input]->shape);
}

OPERATION(sum_op) = {.name = "sum",
                     .forward = sum_forward,
                     .capture_size = sizeof(sum_capture),
                     .backward = sum_backward,
                     .recorded = sum_recorded,
                     .types = TAKES_NUMBERS,
                     .own_result_type = true};

tg_tensor tg_sum_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run(x.tape, &sum_op, &x, 1, &(sum_capture){.axes = axes, .keep_dims = keep_dims});
}

tg_tensor tg_sum(tg_tensor x) {
  ENTER(x.tape);
  return tg_sum_over(x, TG_NO_DIMS, false);
}

tg_tensor tgi_sum_to(tg_tensor x, const tg_dims *shape) {
  const node *n = node_of(x.tape, x);
  if (!n) return invalid(x.tape);
  if (tgi_same_shape(n->shape, shape)) return x;
  const int new_axes = n->shape->count - shape->count;
  tg_dims axes = {0};
  for (int i = 0; i < n->shape->count; i++) {
    if (i < new_axes || shape->at[i - new_axes] != n->shape->at[i]) axes.at[axes.count++] = i;
  }
  return tg_reshape(tg_sum_over(x, axes, true), *shape);
}

#endif
