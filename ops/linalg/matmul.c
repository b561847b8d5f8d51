// Matrix products, with vectors and broadcast batches.
#include <inttypes.h>

#include "engine/parallel.h"
#include "ops/core/run.h"
#include "ops/linalg/gemm.h"

// [batch..., m, k] x [batch..., k, n], a vector being [1, k] on the left and [k, 1] on the right.
typedef struct {
  int64_t m, n, k;
  tg_dims batch[2], whole_batch;
} matmul_sizes;

static tg_dims batch_of(const node *x) {
  tg_dims batch = *shape_of(x);
  batch.count = batch.count > 2 ? batch.count - 2 : 0;
  return batch;
}

static bool measure(tg_tape *tape, const node *a, const node *b, matmul_sizes *sizes) {
  const int rank_a = shape_of(a)->count, rank_b = shape_of(b)->count;
  if (rank_a == 0 || rank_b == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s x %s: a tensor of rank 0 has no inner size; use tg_mul", SHAPE_TEXT(shape_of(a)),
             SHAPE_TEXT(shape_of(b)));
    return false;
  }
  *sizes = (matmul_sizes){.m = rank_a > 1 ? shape_of(a)->at[rank_a - 2] : 1,
                          .n = rank_b > 1 ? shape_of(b)->at[rank_b - 1] : 1,
                          .k = shape_of(a)->at[rank_a - 1],
                          .batch = {batch_of(a), batch_of(b)}};
  const int64_t inner = shape_of(b)->at[rank_b > 1 ? rank_b - 2 : 0];
  if (inner != sizes->k) {
    const char *remedy = rank_b > 1 && sizes->n == sizes->k ? "; transpose b?"
                         : rank_a > 1 && sizes->m == inner  ? "; transpose a?"
                                                            : "";
    tgi_fail(tape, TG_ERROR_SHAPE, "%s x %s: inner sizes %" PRId64 " and %" PRId64 " differ%s", SHAPE_TEXT(shape_of(a)),
             SHAPE_TEXT(shape_of(b)), sizes->k, inner, remedy);
    return false;
  }
  return tgi_broadcast_shapes(tape, &sizes->batch[0], &sizes->batch[1], &sizes->whole_batch);
}

// Unsigned, so that overflow wraps.
static void multiply_integers(const product *p) {
  const uint64_t *a = p->a.data, *b = p->b.data;
  uint64_t *c = p->c;
  tgi_fill(c, TG_I64, p->m * p->n, 0);
  for (int64_t i = 0; i < p->m; i++) {
    for (int64_t k = 0; k < p->k; k++) {
      for (int64_t j = 0; j < p->n; j++) c[i * p->n + j] += a[i * p->k + k] * b[k * p->n + j];
    }
  }
}

static int64_t count_of(const tg_dims *batch) { return tgi_span(batch, 0, batch->count); }

// A product for each matrix of the batch. Operands 0, 1 and 2 are p.a, p.b and p.c.
typedef struct {
  tg_tape *tape;
  tg_dtype dtype;
  product p;
  const tg_dims *batch, *own_batch[3];

  tg_dims strides[3];  // in matrices
  int64_t count, run;  // of products: in all, and in a tile
  bool each_is_shared;
  char *rooms;
  size_t room_bytes;
} batched_product;

static void multiply_run(void *context, int64_t tile, int thread) {
  const batched_product *job = context;
  const int64_t first = tile * job->run, end = smaller(first + job->run, job->count);
  tg_dims position = tgi_position(job->batch, first);
  product p = job->p;
  p.room = job->rooms ? job->rooms + thread * job->room_bytes : NULL;
  for (int64_t index = first; index < end; index++) {
    int64_t at[3] = {0};
    for (int axis = 0; axis < position.count; axis++) {
      for (int i = 0; i < 3; i++) at[i] += position.at[axis] * job->strides[i].at[axis];
    }
    p.a.data = element_at(job->p.a.data, type_of_elements(&p.a, job->dtype), at[0] * p.m * p.k);
    p.b.data = element_at(job->p.b.data, type_of_elements(&p.b, job->dtype), at[1] * p.k * p.n);
    p.c = element_at(job->p.c, job->dtype, at[2] * p.m * p.n);
    if (!is_float(job->dtype)) {
      multiply_integers(&p);
    } else if (job->each_is_shared) {
      tgi_multiply(job->tape, job->dtype, &p);
    } else {
      tgi_multiply_here(job->tape, job->dtype, &p);
    }
    for (int axis = position.count - 1; axis >= 0 && ++position.at[axis] == job->batch->at[axis]; axis--)
      position.at[axis] = 0;
  }
}

// Threads take runs of products, unless there are too few or they add to the same c: each product is then shared.
static void multiply_batch(batched_product *job) {
  enum { CALL_NANOSECONDS = 40, RUN_NANOSECONDS = 4000 };
  job->run = job->count = count_of(job->batch);
  if (job->count == 0) return;
  for (int i = 0; i < 3; i++) job->strides[i] = tgi_broadcast_strides(job->own_batch[i], job->batch);
  const double each = CALL_NANOSECONDS + product_nanoseconds(job->p.m, job->p.n, job->p.k);
  const int threads =
      count_of(job->own_batch[2]) != job->count ? 1 : tgi_threads_for(job->count, each * (double)job->count);
  job->each_is_shared = threads == 1;
  if (job->each_is_shared) {
    multiply_run(job, 0, 0);
    return;
  }
  job->run = 1 + (int64_t)(RUN_NANOSECONDS / each);
  job->room_bytes = is_float(job->dtype) ? tgi_room_for(job->dtype, &job->p) : 0;
  if (job->room_bytes && !(job->rooms = tgi_scratch(job->tape, threads, job->room_bytes))) return;
  tgi_parallel(threads, ceil_div(job->count, job->run), multiply_run, job);
}

// Against a single b, the whole batch of a is one tall matrix.
static matmul_sizes folded(const matmul_sizes *sizes) {
  if (count_of(&sizes->batch[1]) != 1) return *sizes;
  return (matmul_sizes){.m = sizes->m * count_of(&sizes->batch[0]), .n = sizes->n, .k = sizes->k};
}

static tg_dims with_matrix(tg_dims batch, int64_t rows, int64_t columns) {
  if (rows >= 0) batch.at[batch.count++] = rows;
  if (columns >= 0) batch.at[batch.count++] = columns;
  return batch;
}

static void matmul_forward(tg_tape *tape, node *y) {
  const node *a = y->in[0], *b = y->in[1];
  matmul_sizes *sizes = capture_of(y);
  if (!measure(tape, a, b, sizes)) return;
  const tg_dims shape =
      with_matrix(sizes->whole_batch, shape_of(a)->count > 1 ? sizes->m : -1, shape_of(b)->count > 1 ? sizes->n : -1);
  if (!tgi_give_value(tape, y, a->dtype, &shape) || numel_of(y) == 0) return;
  const matmul_sizes s = folded(sizes);
  const product p = {s.m, s.n, s.k, row_major(data_of(a), s.k), row_major(data_of(b), s.n), data_of(y), s.n};
  multiply_batch(&(batched_product){tape, y->dtype, p, &s.whole_batch, {&s.batch[0], &s.batch[1], &s.whole_batch}});
}

// da = grad b^T and db = a^T grad, summed over the batch where that input was broadcast.
static void matmul_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const matmul_sizes s = folded(capture_of(y));
  const matrix a = row_major(data_of(y->in[0]), s.k), b = row_major(data_of(y->in[1]), s.n), g = row_major(grad, s.n);
  batched_product jobs[2] = {
      {tape,
       y->dtype,
       {s.m, s.k, s.n, g, transposed(b), into[0].data, s.k},
       &s.whole_batch,
       {&s.whole_batch, &s.batch[1], &s.batch[0]}},
      {tape,
       y->dtype,
       {s.k, s.n, s.m, transposed(a), g, into[1].data, s.n},
       &s.whole_batch,
       {&s.batch[0], &s.whole_batch, &s.batch[1]}},
  };
  for (int i = 0; i < 2; i++) {
    if (!into[i].data || numel_of(y->in[i]) == 0) continue;
    const bool summed = count_of(&s.batch[i]) != count_of(&s.whole_batch);
    if (summed) tgi_ready_to_add(into[i], y->in[i]);
    jobs[i].p.add = into[i].add || summed;
    multiply_batch(&jobs[i]);
  }
}

static tg_tensor matmul_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const matmul_sizes s = folded(capture_of(y));
  const tg_dims shapes[2] = {with_matrix(s.batch[0], s.m, s.k), with_matrix(s.batch[1], s.k, s.n)};
  const tg_tensor g = tg_reshape(grad, with_matrix(s.whole_batch, s.m, s.n));
  const tg_tensor other = tg_transpose(tg_reshape(input_of(tape, y, 1 - input), shapes[1 - input]), -1, -2);
  const tg_tensor each = input == 0 ? tg_matmul(g, other) : tg_matmul(other, g);
  return tg_reshape(tgi_sum_to(each, &shapes[input]), *shape_of(y->in[input]));
}

OPERATION(matmul_op) = {.name = "matmul",
                        .factors = ALL_INPUTS,
                        .forward = matmul_forward,
                        .capture_size = sizeof(matmul_sizes),
                        .backward = matmul_backward,
                        .recorded = matmul_recorded,
                        .types = TAKES_NUMBERS};

tg_tensor tg_matmul(tg_tensor a, tg_tensor b) {
  tg_tape *tape = TAPE_OF(a, b);
  ENTER(tape);
  return tgi_run(tape, &matmul_op, (const tg_tensor[]){a, b}, 2, NULL);
}
