// Matrix products, with vectors and broadcast batches.
#include "ops/linalg/matmul.h"

#include <inttypes.h>
#include <string.h>

#include "engine/parallel.h"
#include "ops/core/run.h"
#include "ops/linalg/gemm.h"
#include "ops/linalg/product_c.h"

// [batch..., m, k] x [batch..., k, n], a vector being [1, k] on the left and [k, 1] on the right.
typedef struct {
  int64_t m, n, k;
  bool is_transposed[2];  // a lies as [k, m], or b as [n, k]
  tg_dims batch[2], whole_batch;
} matmul_sizes;

static void copy_batch(tg_dims *batch, const tg_dims *shape) {
  batch->count = shape->count > 2 ? shape->count - 2 : 0;
  memcpy(batch->at, shape->at, (size_t)batch->count * sizeof *shape->at);
}

// The rows (0) or columns (1) of a matrix, or `of_vector`.
static int64_t side_of(const tg_dims *shape, int side, int64_t of_vector) {
  return shape->count > 1 ? shape->at[shape->count - 2 + side] : of_vector;
}

static bool measure(tg_tape *tape, const tg_dims *a, const tg_dims *b, matmul_sizes *s) {
  if (a->count == 0 || b->count == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s x %s: a tensor of rank 0 has no inner size; use tg_mul", SHAPE_TEXT(a),
             SHAPE_TEXT(b));
    return false;
  }
  s->m = side_of(a, s->is_transposed[0], 1);
  s->k = side_of(a, !s->is_transposed[0], a->at[0]);
  s->n = side_of(b, !s->is_transposed[1], 1);
  const int64_t inner = side_of(b, s->is_transposed[1], b->at[0]);
  if (inner != s->k) {
    const char *remedy = b->count > 1 && s->n == s->k    ? "; transpose b?"
                         : a->count > 1 && s->m == inner ? "; transpose a?"
                                                         : "";
    tgi_fail(tape, TG_ERROR_SHAPE, "%s x %s: inner sizes %" PRId64 " and %" PRId64 " differ%s", SHAPE_TEXT(a),
             SHAPE_TEXT(b), s->k, inner, remedy);
    return false;
  }
  copy_batch(&s->batch[0], a);
  copy_batch(&s->batch[1], b);
  tg_dims whole;
  if (!tgi_broadcast_shapes(tape, &s->batch[0], &s->batch[1], &whole)) return false;
  s->whole_batch.count = whole.count;
  memcpy(s->whole_batch.at, whole.at, sizeof whole.at);
  return true;
}

// Unsigned, so that overflow wraps.
static void multiply_integers(const product *p) {
  const uint64_t *a = p->a.data, *b = p->b.data;
  uint64_t *c = p->c;
  tgi_fill(c, TG_I64, p->m * p->n, 0);
  for (int64_t i = 0; i < p->m; i++) {
    for (int64_t k = 0; k < p->k; k++) {
      for (int64_t j = 0; j < p->n; j++)
        c[i * p->n + j] +=
            a[i * p->a.row_stride + k * p->a.column_stride] * b[k * p->b.row_stride + j * p->b.column_stride];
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
  if (job->count == 1 && is_float(job->dtype)) {
    tgi_multiply(job->tape, job->dtype, &job->p);
    return;
  }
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
static matmul_sizes folded(const matmul_sizes *s) {
  if (count_of(&s->batch[1]) != 1 || s->is_transposed[0]) return *s;
  return (matmul_sizes){s->m * count_of(&s->batch[0]), s->n, s->k, {false, s->is_transposed[1]}};
}

static tg_dims with_matrix(tg_dims batch, int64_t rows, int64_t columns) {
  if (rows >= 0) batch.at[batch.count++] = rows;
  if (columns >= 0) batch.at[batch.count++] = columns;
  return batch;
}

static void matmul_shape(tg_tape *tape, node *y) {
  const tg_dims *a = shape_of(y->in[0]), *b = shape_of(y->in[1]);
  matmul_sizes *s = capture_of(y);
  if (!measure(tape, a, b, s)) return;
  const tg_dims shape = with_matrix(s->whole_batch, a->count > 1 ? s->m : -1, b->count > 1 ? s->n : -1);
  tgi_give_value(tape, y, type_of_product(y), &shape);
}

static matrix operand(const node *y, const matmul_sizes *s, int i) {
  const int64_t rows = i ? s->k : s->m, columns = i ? s->n : s->k;
  const void *data = data_of(y->in[i]);
  return stored_as(y->in[i]->dtype, s->is_transposed[i] ? transposed(row_major(data, rows)) : row_major(data, columns));
}

static void matmul_forward(tg_tape *tape, node *y) {
  if (numel_of(y) == 0) return;
  const matmul_sizes s = folded(capture_of(y));
  const product p = {s.m, s.n, s.k, operand(y, &s, 0), operand(y, &s, 1), data_of(y), s.n};
  multiply_batch(&(batched_product){tape, y->dtype, p, &s.whole_batch, {&s.batch[0], &s.batch[1], &s.whole_batch}});
}

// The product that gives c^T = b^T a^T.
static void transpose_result(batched_product *job) {
  const product p = job->p;
  const tg_dims *of_a = job->own_batch[0];
  job->p = (product){p.n, p.m, p.k, transposed(p.b), transposed(p.a), p.c, p.m};
  job->own_batch[0] = job->own_batch[1];
  job->own_batch[1] = of_a;
}

// da = grad b^T and db = a^T grad, summed over the batch where that input was broadcast.
static void matmul_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const matmul_sizes s = folded(capture_of(y));
  const matrix g = row_major(grad, s.n);
  const tg_dims *whole = &s.whole_batch;
  for (int i = 0; i < 2; i++) {
    if (!into[i].data || numel_of(y->in[i]) == 0) continue;
    const matrix other = transposed(operand(y, &s, 1 - i));
    batched_product job = {tape, y->dtype, .batch = whole,
                           .own_batch = {i ? &s.batch[0] : whole, i ? whole : &s.batch[1], &s.batch[i]}};
    job.p = i ? (product){s.k, s.n, s.m, other, g, into[1].data, s.n}
              : (product){s.m, s.k, s.n, g, other, into[0].data, s.k};
    if (s.is_transposed[i]) transpose_result(&job);
    const bool summed = count_of(&s.batch[i]) != count_of(whole);
    if (summed) tgi_ready_to_add(into[i], y->in[i]);
    job.p.add = into[i].add || summed;
    multiply_batch(&job);
  }
}

tg_tensor tgi_in_shape(tg_tensor x, tg_dims shape) {
  const tg_dims now = tg_shape(x);
  return tgi_same_shape(&now, &shape) ? x : tg_reshape(x, shape);
}

static tg_tensor matmul_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const matmul_sizes s = folded(capture_of(y));
  const bool *lies_transposed = s.is_transposed, wants_transposed = lies_transposed[input];
  const tg_dims shapes[2] = {
      lies_transposed[0] ? with_matrix(s.batch[0], s.k, s.m) : with_matrix(s.batch[0], s.m, s.k),
      lies_transposed[1] ? with_matrix(s.batch[1], s.n, s.k) : with_matrix(s.batch[1], s.k, s.n)};
  const tg_tensor g = tgi_in_shape(grad, with_matrix(s.whole_batch, s.m, s.n));
  const tg_tensor other = tgi_in_shape(input_of(tape, y, 1 - input), shapes[1 - input]);
  const bool turns_other = lies_transposed[1 - input] == wants_transposed;
  const tg_tensor each = input == wants_transposed ? tgi_matmul_transposed(g, other, wants_transposed, turns_other)
                                                   : tgi_matmul_transposed(other, g, turns_other, wants_transposed);
  return tg_cast(tgi_in_shape(tgi_sum_to(each, &shapes[input]), *shape_of(y->in[input])), y->in[input]->dtype);
}

static void matmul_c(c_writer *w, const node *y) {
  const matmul_sizes s = folded(capture_of(y));
  const c_size m = {"M", s.m}, n = {"N", s.n}, k = {"K", s.k};
  C_INPUTS(w, "a", "b");
  C_SIZES(w, {"BATCH", count_of(&s.whole_batch)}, m, n, k, {"COUNT", numel_of(y)});
  tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = 0;\n");
  c_matrix a = s.is_transposed[0] && s.m > 1 ? c_transposed(c_rows("a", NULL, "M")) : c_rows("a", NULL, "K");
  c_matrix b = s.is_transposed[1] || s.n == 1 ? c_transposed(c_rows("b", NULL, "K")) : c_rows("b", NULL, "N");
  c_matrix c = c_rows("y", NULL, "N");
  a.is_half = is_half(y->in[0]->dtype);
  b.is_half = is_half(y->in[1]->dtype);
  const bool has_batch = s.k && count_of(&s.whole_batch) > 1;
  if (has_batch) {
    tgi_c(w, "for (int index = 0; index < BATCH; index++) {\n");
    for (int i = 0; i < 2; i++) {
      const tg_dims strides = tgi_broadcast_strides(&s.batch[i], &s.whole_batch);
      tgi_c(w, "const int which_%s = ", i ? "b" : "a");
      tgi_c(w, "%s", tgi_c_counted_offset(w, "index", &s.whole_batch, &strides, 0, s.whole_batch.count));
      tgi_c(w, ";\n");
    }
    a.start = "which_a * M * K", b.start = "which_b * K * N", c.start = "index * M * N";
  }
  tgi_c_product(w, y->dtype, (c_product){m, n, k, a, b, c});
  if (has_batch) tgi_c(w, "}\n");
}

OPERATION(matmul_op) = {.name = "matmul",
                        .capture_size = sizeof(matmul_sizes),
                        .shape = matmul_shape,
                        .forward = matmul_forward,
                        .backward = matmul_backward,
                        .reads = INPUT(0) | INPUT(1),
                        .recorded = matmul_recorded,
                        .write_c = matmul_c,
                        .types = TAKES_NUMBERS,
                        .factors = ALL_INPUTS};

tg_tensor tgi_run_product(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture) {
  enum { FACTORS = 2, MOST_INPUTS = 3 };
  tg_dtype common = TG_BOOL;
  bool stays[MOST_INPUTS] = {0};
  for (int i = 0; !failed(tape) && i < count; i++) {
    const node *x = live_node(tape, inputs[i]);
    if (x && x->dtype != common) common = tgi_promote_types(common, x->dtype);
    stays[i] = !x || (i < FACTORS && is_half(x->dtype));
  }
  if (!(stays[0] || stays[1]) || common == TG_F64) return tgi_run(tape, op, inputs, count, capture);
  tg_tensor in[MOST_INPUTS];
  for (int i = 0; i < count; i++) in[i] = stays[i] ? inputs[i] : tg_cast(inputs[i], TG_F32);
  return tg_cast(tgi_record(tape, op, in, count, capture), common);
}

tg_tensor tgi_matmul_transposed(tg_tensor a, tg_tensor b, bool a_is_transposed, bool b_is_transposed) {
  tg_tape *tape = TAPE_OF(a, b);
  matmul_sizes sizes;
  memset(&sizes, 0, sizeof sizes);
  sizes.is_transposed[0] = a_is_transposed && tg_shape(a).count > 1;
  sizes.is_transposed[1] = b_is_transposed && tg_shape(b).count > 1;
  return tgi_run_product(tape, &matmul_op, (const tg_tensor[]){a, b}, 2, &sizes);
}

bool tgi_reads_transposed(const node *y, int input) {
  return ((const matmul_sizes *)capture_of(y))->is_transposed[input];
}

tg_tensor tg_matmul(tg_tensor a, tg_tensor b) {
  ENTER(TAPE_OF(a, b));
  return tgi_matmul_transposed(a, b, false, false);
}
