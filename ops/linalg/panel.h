// For kernels: panels, and a matrix product on them whose left operand is read through tables, and so never unfolded.
#pragma once

#include "engine/memory.h"
#include "engine/simd/dispatch.h"
#include "ops/linalg/gemm.h"

#define REAL_DTYPE BY_TYPE(TG_F32, TG_F64)

// A panel is a matrix with PANEL columns, one for each of some neighbouring channels.
#define PANEL (2 * LANES)
enum { TILE_ROWS = 6 };    // 6 x 2 sums, 2 vectors of b and 1 of a fill 15 of AVX2's 16 registers
enum { NARROW_ROWS = 9 };  // if one vector holds the columns in use

// Transposes `width` rows, each of `length` elements, into the columns of a panel. Its other columns get zeros.
static inline void into_panel(const tg_tape *tape, real *to, const real *from, int64_t stride, int64_t width,
                              int64_t length) {
  if (width < PANEL) memset(to, 0, (size_t)(length * PANEL) * sizeof(real));
  tgi_transpose(tape, REAL_DTYPE, to, PANEL, from, stride, width, length);
}

static inline void out_of_panel(const tg_tape *tape, real *to, int64_t stride, const real *from, int64_t width,
                                int64_t length) {
  tgi_transpose(tape, REAL_DTYPE, to, stride, from, PANEL, length, width);
}

// In scratch: table[i columns + j] = i row_step + j column_step. Null if memory ran out.
static inline int64_t *offset_table(tg_tape *tape, int64_t rows, int64_t row_step, int64_t columns,
                                    int64_t column_step) {
  int64_t *table = tgi_scratch(tape, rows * columns, sizeof *table);
  for (int64_t i = 0; table && i < rows; i++) {
    for (int64_t j = 0; j < columns; j++) table[i * columns + j] = i * row_step + j * column_step;
  }
  return table;
}

// For i < m: row c_rows[i] of c = start + the sum over j < k of a[a_rows[i] + a_columns[j]] (row j of b).
typedef struct {
  int64_t m, k;
  int64_t width;  // the columns in use; the others may get any value
  const real *a;
  const int64_t *a_rows, *a_columns;
  const real *b;  // a panel
  real *c;        // a panel
  const int64_t *c_rows;
  const real *start;  // PANEL numbers; if null, the sum is added to c
} gathered_product;

INLINE void multiply_tile(const gathered_product *p, int64_t first, const int rows, const int vectors) {
  const real *a[NARROW_ROWS], *b = p->b;
  vec sums[NARROW_ROWS][2] = {0};
#pragma GCC unroll 9
  for (int i = 0; i < rows; i++) a[i] = p->a + p->a_rows[first + i];
  for (const int64_t *column = p->a_columns, *end = column + p->k; column < end; column++, b += PANEL) {
    const vec low = v_load(b), high = v_load(b + LANES);
#pragma GCC unroll 9
    for (int i = 0; i < rows; i++) {
      const vec factor = v_splat(a[i][*column]);
      sums[i][0] = v_fma(factor, low, sums[i][0]);
      if (vectors == 2) sums[i][1] = v_fma(factor, high, sums[i][1]);
    }
  }
  real *const c = p->c;
  const real *const start = p->start;
  const int64_t *const c_rows = p->c_rows + first;
#pragma GCC unroll 9
  for (int i = 0; i < rows; i++) {
    real *row = c + c_rows[i] * PANEL;
    const real *base = start ? start : row;
    v_store(row, v_load(base) + sums[i][0]);
    if (vectors == 2) v_store(row + LANES, v_load(base + LANES) + sums[i][1]);
  }
}

// Fewer than four rows leave the multipliers waiting for each other, so 8 rows go as 4 + 4 and 9 as 5 + 4.
INLINE void multiply_tiles(const gathered_product *p, const int vectors) {
  int64_t i = 0;
  for (; vectors == 1 && p->m - i >= NARROW_ROWS; i += NARROW_ROWS) multiply_tile(p, i, NARROW_ROWS, 1);
  for (; p->m - i >= 10 || p->m - i == 6; i += 6) multiply_tile(p, i, 6, vectors);
  for (; p->m - i == 9 || p->m - i == 5; i += 5) multiply_tile(p, i, 5, vectors);
  for (; p->m - i >= 4; i += 4) multiply_tile(p, i, 4, vectors);
  for (; p->m - i >= 3; i += 3) multiply_tile(p, i, 3, vectors);
  for (; i < p->m; i++) multiply_tile(p, i, 1, vectors);
}

// Each row gets the same bits, however the rows are divided among calls.
static __attribute__((unused, noinline)) void multiply_gathered(const gathered_product *p) {
  if (p->width > LANES) {
    multiply_tiles(p, 2);
  } else {
    multiply_tiles(p, 1);
  }
}
