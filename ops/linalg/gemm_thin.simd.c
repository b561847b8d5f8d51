// Matrix products with few rows, on one thread. They read b once, in the order of its memory, and do not copy it.
#include "ops/linalg/gemm_kernels.h"

#if IN_KERNELS

// A product, or its transposition c^T = b^T a^T.
typedef struct {
  int64_t m, n;
  matrix a, b;
  const product *whole;
  bool flipped;
} thin_product;

INLINE thin_product oriented(const product *p, bool flipped) {
  return flipped ? (thin_product){p->n, p->m, transposed(p->b), transposed(p->a), p, true}
                 : (thin_product){p->m, p->n, p->a, p->b, p, false};
}

// Gives c[i, column] and the next in its row the sums of a block of terms, which may be the first block.
static void put_sums(const thin_product *t, int64_t i, int64_t column, const real *sums, int64_t count, bool first) {
  const product *p = t->whole;
  const real *bias = first && p->bias ? (const real *)p->bias + (t->flipped ? i : column) : NULL;
  const bool add = p->add || !first, flipped = t->flipped;
  const real sign = p->negate ? -1 : 1;
  const int64_t stride = flipped ? p->c_row_stride : 1;
  real *c = (real *)p->c + column * stride + (flipped ? i : i * p->c_row_stride);
  if (stride == 1) {
    for (int64_t j = 0; j < count; j += LANES) {
      vec sum = v_load(sums + j);
      if (bias) sum += flipped ? v_splat(*bias) : v_load_part(bias + j, count - j);
      v_put_part(c + j, sign * sum, count - j, add);
    }
    return;
  }
  for (int64_t j = 0; j < count; j++, c += stride) {
    const real sum = sign * (bias ? sums[j] + *bias : sums[j]);
    *c = add ? *c + sum : sum;
  }
}

// ---- For b's columns contiguous: dot products ----

enum { DOT_ROWS = 3, DOT_COLUMNS = LANES < 4 ? LANES : 4, DOT_STRIP = 128 };

// Lanes whose number has the bit `distance` get sums of two of b's lanes, and the others of a's.
INLINE vec fold_pair(vec a, vec b, const int distance) {
  const mask of_b = (v_lane_numbers() & distance) != 0;
  return v_where(of_b, b, a) + v_swap_lanes(v_where(of_b, a, b), distance);
}

// Lane j gets the sum of x[j]'s lanes.
INLINE vec sum_each(const vec *x) {
  vec sums = fold_pair(x[0], x[1], 1);
  if (DOT_COLUMNS == 4) sums = fold_pair(sums, fold_pair(x[DOT_COLUMNS - 2], x[DOT_COLUMNS - 1], 1), 2);
#pragma GCC unroll 2
  for (int distance = DOT_COLUMNS; distance < LANES; distance *= 2) sums += v_swap_lanes(sums, distance);
  return sums;
}

// A few rows of a, contiguous and padded with zeros to a whole vector, and a strip of b that stays in the L1 cache.
typedef struct {
  const real *a;
  matrix b;
  int64_t a_stride, depth, width;
} dot_block;

INLINE void add_dots(vec sums[][DOT_COLUMNS], const dot_block *d, const void *const *columns, int64_t k, int64_t count,
                     const int rows, const tg_dtype half) {
  vec left[DOT_ROWS];
#pragma GCC unroll 3
  for (int i = 0; i < rows; i++) left[i] = v_load(d->a + i * d->a_stride + k);
#pragma GCC unroll 4
  for (int j = 0; j < DOT_COLUMNS; j++) {
    const vec right = load_elements(columns[j], half, k, count);
#pragma GCC unroll 3
    for (int i = 0; i < rows; i++) sums[i][j] = v_fma(left[i], right, sums[i][j]);
  }
}

INLINE void dot_tiles(real results[][DOT_STRIP + LANES], dot_block d, const int rows, const tg_dtype half) {
  d.b.half = half;
  for (int64_t column = 0; column < d.width; column += DOT_COLUMNS) {
    const void *columns[DOT_COLUMNS];  // past the strip's end, the last one again
    vec sums[DOT_ROWS][DOT_COLUMNS];
#pragma GCC unroll 4
    for (int j = 0; j < DOT_COLUMNS; j++) {
      columns[j] = corner(d.b, 0, smaller(column + j, d.width - 1)).data;
#pragma GCC unroll 3
      for (int i = 0; i < rows; i++) sums[i][j] = v_number(0);
    }
    int64_t k = 0;
    for (; k + LANES <= d.depth; k += LANES) add_dots(sums, &d, columns, k, LANES, rows, half);
    if (k < d.depth) add_dots(sums, &d, columns, k, d.depth - k, rows, half);
#pragma GCC unroll 3
    for (int i = 0; i < rows; i++) v_store(results[i] + column, sum_each(sums[i]));
  }
}

static void dot_strip(const thin_product *t, dot_block d, int64_t column, bool first) {
  for (int64_t row = 0, rows; row < t->m; row += rows, d.a += rows * d.a_stride) {
    real results[DOT_ROWS][DOT_STRIP + LANES];
    rows = t->m - row == 4 ? 2 : smaller(t->m - row, DOT_ROWS);
    if (rows == 3) FOR_HALF(d.b.half, dot_tiles, results, d, 3);
    if (rows == 2) FOR_HALF(d.b.half, dot_tiles, results, d, 2);
    if (rows == 1) FOR_HALF(d.b.half, dot_tiles, results, d, 1);
    for (int64_t i = 0; i < rows; i++) put_sums(t, row + i, column, results[i], d.width, first);
  }
}

KERNEL(multiply_by_dots)(const product *p, bool flipped) {
  enum { ROOM = PANEL_BYTES / sizeof(real) };
  _Alignas(64) real copy[ROOM];
  const thin_product t = oriented(p, flipped);
  // A block of a stays in the L1 cache, and each lane sums at most DEPTH terms.
  const int64_t most = smaller(DEPTH * LANES, t.m * p->k <= ROOM / 2 ? p->k : ROOM / t.m & -LANES);
  const int64_t strip =
      t.m <= DOT_ROWS ? DOT_STRIP : smaller(DOT_STRIP, larger(ROOM / most & -DOT_COLUMNS, DOT_COLUMNS));
  for (int64_t k = 0; k < p->k; k += most) {
    const matrix a = corner(t.a, 0, k);
    dot_block d = {a.data, t.b, a.row_stride, smaller(most, p->k - k)};
    if (a.half || a.column_stride != 1 || d.depth % LANES) {
      d.a = copy;
      d.a_stride = (d.depth + LANES - 1) & -LANES;
      THIS_INSTANCE(copy_matrix)(copy, d.a_stride, &a, t.m, d.depth);
    }
    for (int64_t column = 0; column < t.n; column += strip) {
      d.b = corner(t.b, k, column);
      d.width = smaller(strip, t.n - column);
      dot_strip(&t, d, column, k == 0);
    }
  }
}

// ---- For b's rows contiguous: sums of rows ----

enum { ROWS_AT_ONCE = 8, STRIP = PANEL_BYTES / sizeof(real) / MOST_ROWS_BY_ROWS };

// sums += factors[0] (row 0 of b) + factors[1] (row 1 of b) + ...
INLINE void add_rows(real *sums, const real *factors, int64_t factor_stride, matrix b, int64_t width, const int rows,
                     const tg_dtype half) {
  vec factor[ROWS_AT_ONCE];
#pragma GCC unroll 8
  for (int k = 0; k < rows; k++) factor[k] = v_splat(factors[k * factor_stride]);
  int64_t j = 0;
  for (; j + LANES <= width; j += LANES) {
    vec sum = v_load(sums + j);
#pragma GCC unroll 8
    for (int k = 0; k < rows; k++)
      sum = v_fma(factor[k], load_elements(b.data, half, k * b.row_stride + j, LANES), sum);
    v_store(sums + j, sum);
  }
  if (j == width) return;
  vec sum = v_load(sums + j);
  for (int k = 0; k < rows; k++)
    sum = v_fma(v_splat(factors[k * factor_stride]), load_elements(b.data, half, k * b.row_stride + j, width - j), sum);
  v_store(sums + j, sum);
}

INLINE void sum_block(real sums[][STRIP], matrix a, matrix b, int64_t m, int64_t width, int64_t depth,
                      const tg_dtype half) {
  b.half = half;
  for (int64_t k = 0, rows; k < depth; k += rows) {
    rows = depth - k < ROWS_AT_ONCE ? 1 : ROWS_AT_ONCE;
    for (int64_t i = 0; i < m; i++) {
      const real *factors = (const real *)a.data + i * a.row_stride + k * a.column_stride;
      if (rows == 1) {
        add_rows(sums[i], factors, a.column_stride, corner(b, k, 0), width, 1, half);
      } else {
        add_rows(sums[i], factors, a.column_stride, corner(b, k, 0), width, ROWS_AT_ONCE, half);
      }
    }
  }
}

KERNEL(multiply_by_rows)(const product *p, bool flipped) {
  _Alignas(64) real sums[MOST_ROWS_BY_ROWS][STRIP], widened[MOST_ROWS_BY_ROWS * DEPTH];
  const thin_product t = oriented(p, flipped);
  for (int64_t k = 0; k < p->k; k += DEPTH) {
    const int64_t depth = smaller(DEPTH, p->k - k);
    matrix a = corner(t.a, 0, k);
    if (a.half) {
      THIS_INSTANCE(copy_matrix)(widened, DEPTH, &a, t.m, depth);
      a = row_major(widened, DEPTH);
    }
    for (int64_t column = 0; column < t.n; column += STRIP) {
      const int64_t width = smaller(STRIP, t.n - column);
      for (int64_t i = 0; i < t.m; i++) memset(sums[i], 0, (size_t)ceil_div(width, LANES) * sizeof(vec));
      FOR_HALF(t.b.half, sum_block, sums, a, corner(t.b, k, column), t.m, width, depth);
      for (int64_t i = 0; i < t.m; i++) put_sums(&t, i, column, sums[i], width, k == 0);
    }
  }
}

// ---- For a handful of terms in all, which would not repay any preparation ----

KERNEL(multiply_by_elements)(const product *p) {
  const matrix a = p->a, b = p->b;
  const real *bias = p->bias, sign = p->negate ? -1 : 1;
  real *c = p->c;
  for (int64_t i = 0; i < p->m; i++, c += p->c_row_stride) {
    for (int64_t j = 0; j < p->n; j++) {
      const real *left = (const real *)a.data + i * a.row_stride, *right = (const real *)b.data + j * b.column_stride;
      real sum = bias ? bias[j] : 0;
      for (int64_t k = 0; k < p->k; k++) sum += left[k * a.column_stride] * right[k * b.row_stride];
      c[j] = p->add ? c[j] + sign * sum : sign * sum;
    }
  }
}

#endif
