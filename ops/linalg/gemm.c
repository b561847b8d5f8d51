// Chooses how to compute a matrix product, and shares it among threads.
#include "ops/linalg/gemm.h"

#include <blis.h>

#include "engine/parallel.h"
#include "engine/simd/dispatch.h"
#include "engine/walk.h"
#include "ops/core/run.h"

KERNEL_TABLE(multiply_by_tiles, const product *);
KERNEL_TABLE(multiply_by_dots, const product *);
KERNEL_TABLE(transpose_matrix, void *, int64_t, const void *, int64_t, int64_t, int64_t);

// From this size on every side, BLIS's packing of both matrices pays for itself.
enum { LEAST_FOR_BLIS = 512, BLIS_TILE_ROWS = 512, BLIS_TILE_COLUMNS = 1024 };

typedef enum { BY_TILES, BY_DOTS, BY_BLIS } method;

typedef struct {
  const tg_tape *tape;
  tg_dtype dtype;
  product whole;
  method way;
  int64_t part_rows, part_columns;
} plan;

// c = bias, or c += bias.
static void apply_bias(const tg_tape *tape, tg_dtype dtype, const product *p) {
  for (int64_t i = 0; i < p->m; i++) {
    void *row = element_at(p->c, dtype, i * p->c_row_stride);
    if (p->bias) {
      tgi_store(tape, dtype, row, p->bias, p->n, p->add);
    } else if (!p->add) {
      tgi_fill(row, dtype, p->n, 0);
    }
  }
}

static void multiply_by_blis(const tg_tape *tape, tg_dtype dtype, const product *p) {
  if (p->bias) apply_bias(tape, dtype, p);
  rntm_t one_thread = BLIS_RNTM_INITIALIZER;
  bli_rntm_set_num_threads(1, &one_thread);
  bli_rntm_disable_l3_sup(&one_thread);  // BLIS 0.9's kernels for thin matrices read past their ends
  const bool add = p->add || p->bias;
#define BLIS_PRODUCT(function, type)                                                                               \
  function(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, p->m, p->n, p->k, &(type){1}, (void *)p->a.data, p->a.row_stride, \
           p->a.column_stride, (void *)p->b.data, p->b.row_stride, p->b.column_stride, &(type){add}, p->c,         \
           p->c_row_stride, 1, NULL, &one_thread)
  if (dtype == TG_F32) {
    BLIS_PRODUCT(bli_sgemm_ex, float);
  } else {
    BLIS_PRODUCT(bli_dgemm_ex, double);
  }
#undef BLIS_PRODUCT
}

// A single column would fill one lane of each vector, so it is computed as dot products, or as the row c^T = b^T a^T.
static method choose_small(product *p) {
  if (p->a.column_stride == 1 && p->b.row_stride == 1 && p->k >= 16 && (p->m == 1 || p->n <= 2)) return BY_DOTS;
  if (p->n == 1 && p->c_row_stride == 1 && p->a.row_stride == 1 && !p->bias) {
    *p = (product){1, p->m, p->k, transposed(p->b), transposed(p->a), p->c, p->m, NULL, p->add};
  }
  return BY_TILES;
}

// On a processor that BLIS does not know, it has only slow generic code.
static bool suits_blis(const product *p) {
  return smaller(p->m, smaller(p->n, p->k)) >= LEAST_FOR_BLIS && bli_arch_query_id() != BLIS_ARCH_GENERIC;
}

static void multiply(const tg_tape *tape, tg_dtype dtype, const product *p, method way) {
  if (p->m == 0 || p->n == 0) return;
  if (p->k == 0) {
    apply_bias(tape, dtype, p);
  } else if (way == BY_TILES) {
    DISPATCH(multiply_by_tiles, tape, dtype)(p);
  } else if (way == BY_DOTS) {
    DISPATCH(multiply_by_dots, tape, dtype)(p);
  } else {
    multiply_by_blis(tape, dtype, p);
  }
}

void tgi_multiply_here(const tg_tape *tape, tg_dtype dtype, const product *p) {
  product arranged = *p;
  const method way = choose_small(&arranged);
  multiply(tape, dtype, &arranged, way);
}

static void multiply_part(void *context, int64_t index, int thread) {
  (void)thread;
  const plan *job = context;
  const product *whole = &job->whole;
  const int64_t across = ceil_div(whole->n, job->part_columns);
  const int64_t row = index / across * job->part_rows, column = index % across * job->part_columns;
  product part = *whole;
  part.m = smaller(job->part_rows, whole->m - row);
  part.n = smaller(job->part_columns, whole->n - column);
  part.a.data = element_at(whole->a.data, job->dtype, row * whole->a.row_stride);
  part.b.data = element_at(whole->b.data, job->dtype, column * whole->b.column_stride);
  part.c = element_at(whole->c, job->dtype, row * whole->c_row_stride + column);
  part.bias = element_at(whole->bias, job->dtype, column);
  multiply(job->tape, job->dtype, &part, job->way);
}

void tgi_multiply(const tg_tape *tape, tg_dtype dtype, const product *p) {
  enum { ROW_GRAIN = 4, COLUMN_GRAIN = 16, MANY_ROWS = 64 };
  plan job = {tape, dtype, *p, BY_BLIS, BLIS_TILE_ROWS, BLIS_TILE_COLUMNS};
  if (!suits_blis(p)) job.way = choose_small(&job.whole);
  const int64_t m = job.whole.m, n = job.whole.n;
  const double nanoseconds = product_nanoseconds(m, n, p->k);
  if (job.way != BY_BLIS) {
    // Our own kernels give the same bits however c is divided, so each thread takes one strip. Rows are preferred: a
    // thread then keeps to the same rows of a batch, or of a weight, from one operation to the next.
    const bool by_rows = m > n || (m >= MANY_ROWS && job.whole.b.column_stride == 1);
    const int threads = tgi_threads_for(by_rows ? m / ROW_GRAIN : n / COLUMN_GRAIN, nanoseconds);
    if (threads == 1) {
      multiply(tape, dtype, &job.whole, job.way);
      return;
    }
    job.part_rows = by_rows ? ceil_div(m, threads * ROW_GRAIN) * ROW_GRAIN : m;
    job.part_columns = by_rows ? n : ceil_div(n, threads * COLUMN_GRAIN) * COLUMN_GRAIN;
  }
  const int64_t parts = ceil_div(m, job.part_rows) * ceil_div(n, job.part_columns);
  tgi_parallel(tgi_threads_for(parts, nanoseconds), parts, multiply_part, &job);
}

void tgi_transpose(const tg_tape *tape, tg_dtype dtype, void *to, int64_t to_stride, const void *from,
                   int64_t from_stride, int64_t rows, int64_t columns) {
  enum { BLOCK = 64 };  // so that the lines being written stay in cache
  for (int64_t row = 0; row < rows; row += BLOCK) {
    for (int64_t column = 0; column < columns; column += BLOCK) {
      DISPATCH(transpose_matrix, tape, dtype)
      (element_at(to, dtype, column * to_stride + row), to_stride, element_at(from, dtype, row * from_stride + column),
       from_stride, smaller(BLOCK, rows - row), smaller(BLOCK, columns - column));
    }
  }
}
