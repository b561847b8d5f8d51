// The matrix product on one thread: a tile of c stays in registers while a and b stream past.
#include "engine/shape.h"
#include "engine/simd/dispatch.h"
#include "ops/linalg/gemm.h"

#if IN_KERNELS

#include "engine/simd/transpose.h"

KERNEL(transpose_matrix)
(void *to_array, int64_t to_stride, const void *from_array, int64_t from_stride, int64_t rows, int64_t columns) {
  real *to = to_array;
  const real *from = from_array;
  const bool by_squares = rows >= LANES && columns >= LANES;
  for (int64_t row = 0; by_squares && row < rows; row += LANES) {
    for (int64_t column = 0; column < columns; column += LANES) {
      const int64_t i = smaller(row, rows - LANES), j = smaller(column, columns - LANES);  // the last squares overlap
      transpose_square(to + j * to_stride + i, to_stride, from + i * from_stride + j, from_stride);
    }
  }
  for (int64_t i = 0; !by_squares && i < rows; i++) {
    for (int64_t j = 0; j < columns; j++) to[j * to_stride + i] = from[i * from_stride + j];
  }
}

// A tile of 6 rows by 2 vectors takes 12 of AVX2's 16 registers. A panel of b, [depth, WIDTH], stays in the L1 cache,
// and a block of a, [BLOCK_ROWS, depth], in L2.
enum { TILE_ROWS = 6, WIDTH = 2 * LANES, PANEL_BYTES = 16 << 10, BLOCK_ROWS = 192 };
enum { DEPTH = PANEL_BYTES / (WIDTH * sizeof(real)) };

// One panel of b, and the columns of c that it adds to.
typedef struct {
  int64_t depth, width;
  int64_t a_row_stride, a_column_stride, b_stride, c_stride;
  const real *b;
  vec start[2];  // the bias, or zeros
  bool add;
  const real *next;  // the rows of the next panel, which are fetched into the cache while this one is multiplied
  int64_t next_stride, next_rows;
} panel;

INLINE void fetch_some(panel *p) {
  enum { ROWS_A_TILE = 24 };
  const int64_t end = larger(p->next_rows - ROWS_A_TILE, 0);
  for (int64_t row = p->next_rows; row > end; row--) __builtin_prefetch(p->next + (row - 1) * p->next_stride, 0, 2);
  p->next_rows = end;
}

INLINE void multiply_tile(panel *p, const real *a, real *c, const int rows, const int vectors) {
  fetch_some(p);
  vec sum[TILE_ROWS][2];
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    for (int j = 0; j < vectors; j++) sum[i][j] = p->start[j];
  }
  const real *b = p->b;
  const int64_t row_stride = p->a_row_stride, column_stride = p->a_column_stride, b_stride = p->b_stride;
  for (int64_t left = p->depth; left; left--, a += column_stride, b += b_stride) {
    const vec first = v_load(b), second = vectors > 1 ? v_load(b + LANES) : first;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      const vec factor = v_splat(a[i * row_stride]);
      sum[i][0] = v_fma(factor, first, sum[i][0]);
      if (vectors > 1) sum[i][1] = v_fma(factor, second, sum[i][1]);
    }
  }
  const int64_t width = p->width, c_stride = p->c_stride;
  const bool add = p->add;
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    if (vectors > 1) v_put_part(c + i * c_stride, sum[i][0], LANES, add);
    v_put_part(c + i * c_stride + (vectors - 1) * LANES, sum[i][vectors - 1], width - (vectors - 1) * LANES, add);
  }
}

INLINE void multiply_rows(panel *p, const real *a, real *c, int64_t rows, const int vectors) {
#define TILES(size, condition)                                                            \
  for (; condition; rows -= (size), a += (size)*p->a_row_stride, c += (size)*p->c_stride) \
  multiply_tile(p, a, c, size, vectors)
  // Fewer than 4 rows cannot hide the latency of a multiply-add, so 8 go as 4 + 4.
  TILES(6, rows >= 6 && rows != 8);
  TILES(4, rows >= 4);
  TILES(2, rows >= 2);
  TILES(1, rows >= 1);
#undef TILES
}

// Copies a panel so that its rows are contiguous and padded with zeros.
static void pack_panel(real *to, const real *from, const matrix *b, int64_t depth, int64_t width) {
  const int64_t row_stride = b->row_stride, column_stride = b->column_stride;
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; k++, to += WIDTH, from += row_stride) {
      v_store(to, v_load_part(from, width));
      if (width > LANES) v_store(to + LANES, v_load_part(from + LANES, width - LANES));
    }
    return;
  }
  for (int64_t k = 0; width % LANES && k < depth; k++) v_store(to + k * WIDTH + width / LANES * LANES, v_number(0));
  if (row_stride == 1) {
    THIS_INSTANCE(transpose_matrix)(to, WIDTH, from, column_stride, width, depth);
    return;
  }
  for (int64_t k = 0; k < depth; k++) {
    for (int64_t j = 0; j < width; j++) to[k * WIDTH + j] = from[k * row_stride + j * column_stride];
  }
}

// The next panel is the one to the right, or else the first of the next terms.
static void plan_fetch(panel *p, const product *whole, int64_t k, int64_t column) {
  const bool is_last = column + WIDTH >= whole->n;
  p->next_stride = whole->b.row_stride;
  p->next_rows = is_last ? smaller(p->depth, whole->k - k - p->depth) : p->depth;
  if (p->next_rows)
    p->next =
        (const real *)whole->b.data + (is_last ? (k + p->depth) * p->next_stride : k * p->next_stride + column + WIDTH);
}

// Rows [row, row + rows) of c get the terms [k, k + depth).
static void multiply_block(const product *whole, int64_t row, int64_t rows, int64_t k, int64_t depth) {
  _Alignas(64) real packed[DEPTH * WIDTH];
  const matrix *b = &whole->b;
  const real *a = (const real *)whole->a.data + row * whole->a.row_stride + k * whole->a.column_stride;
  const real *bias = k ? NULL : whole->bias;
  // Rows far apart evict each other from L1, which matters only if several tiles read them.
  const bool scattered = rows > 2 * TILE_ROWS && depth * b->row_stride > DEPTH * WIDTH;
  panel p = {.depth = depth,
             .a_row_stride = whole->a.row_stride,
             .a_column_stride = whole->a.column_stride,
             .c_stride = whole->c_row_stride,
             .add = whole->add || k};
  for (int64_t column = 0; column < whole->n; column += WIDTH) {
    p.width = smaller(WIDTH, whole->n - column);
    p.b = (const real *)b->data + k * b->row_stride + column * b->column_stride;
    p.b_stride = b->row_stride;
    if (b->column_stride != 1 || p.width % LANES || scattered) {
      pack_panel(packed, p.b, b, depth, p.width);
      p.b = packed;
      p.b_stride = WIDTH;
    }
    if (scattered && row == 0 && b->column_stride == 1) plan_fetch(&p, whole, k, column);
    for (int j = 0; bias && j * LANES < p.width; j++)
      p.start[j] = v_load_part(bias + column + j * LANES, p.width - j * LANES);
    real *c = (real *)whole->c + row * whole->c_row_stride + column;
    if (p.width > LANES) {
      multiply_rows(&p, a, c, rows, 2);
    } else {
      multiply_rows(&p, a, c, rows, 1);
    }
  }
}

// Each element adds its terms in one order, however the rows and columns are divided among calls.
KERNEL(multiply_by_tiles)(const product *p) {
  const int64_t depth = p->k > DEPTH ? ceil_div(p->k, ceil_div(p->k, DEPTH)) : p->k;
  for (int64_t row = 0, rows; row < p->m; row += rows) {
    rows = p->m - row < BLOCK_ROWS * 3 / 2 ? p->m - row : BLOCK_ROWS;
    for (int64_t k = 0; k < p->k; k += depth) multiply_block(p, row, rows, k, smaller(depth, p->k - k));
  }
}

static real dot(const real *a, const real *b, int64_t count) {
  enum { WAYS = 4, RUN = 1024 };
  double total = 0;  // of short runs, so that a long f32 product does not drift
  for (int64_t i = 0; i < count;) {
    vec sum[WAYS] = {0};
    const int64_t end = smaller(i + RUN, count);
    for (; i + WAYS * LANES <= end; i += WAYS * LANES) {
#pragma GCC unroll 4
      for (int way = 0; way < WAYS; way++)
        sum[way] = v_fma(v_load(a + i + way * LANES), v_load(b + i + way * LANES), sum[way]);
    }
    for (; i < end; i += LANES) sum[0] = v_fma(v_load_part(a + i, end - i), v_load_part(b + i, end - i), sum[0]);
    total += v_sum_lanes((sum[0] + sum[1]) + (sum[2] + sum[3]));
  }
  return (real)total;
}

// For a's rows and b's columns contiguous.
KERNEL(multiply_by_dots)(const product *p) {
  const real *a = p->a.data, *b = p->b.data, *bias = p->bias;
  for (int64_t i = 0; i < p->m; i++) {
    real *c = (real *)p->c + i * p->c_row_stride;
    for (int64_t j = 0; j < p->n; j++) {
      const real sum = dot(a + i * p->a.row_stride, b + j * p->b.column_stride, p->k) + (bias ? bias[j] : 0);
      c[j] = p->add ? c[j] + sum : sum;
    }
  }
}

#endif
