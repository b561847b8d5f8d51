// What gemm.c and its kernels agree on. In each kernel an element of c adds its terms in one order, however the
// product is divided among calls at multiples of the grains.
#pragma once

#include "engine/dtype.h"
#include "engine/memory.h"
#include "engine/shape.h"
#include "engine/simd/dispatch.h"
#include "ops/linalg/gemm.h"

enum { ROW_GRAIN = 12, COLUMN_GRAIN = 16 };

// Terms are summed by blocks of at most DEPTH, and the blocks' sums are then added.
enum { DEPTH = 256 };

// multiply_by_tiles works on a block of a, [rows, DEPTH], that stays in the L2 cache. The room has space for a panel
// of b, and then for a copy of a block, whose rows take up to two lines more than their elements.
enum { BLOCK_BYTES = 384 << 10, BLOCK_ROWS = 264, PANEL_BYTES = 16 << 10 };

// The most rows that multiply_by_rows and multiply_by_dots take.
enum { MOST_ROWS_BY_ROWS = 4, MOST_ROWS_BY_DOTS = 16 };

// Whether multiply_by_tiles copies a's blocks. In place, a block whose lines are far apart falls into few of the
// caches' sets, which matters once enough panels of b read it.
static inline bool copies_a(const product *p, size_t element_size) {
  enum { ROWS_APART = 4096, PANELS_FOR_ROWS = 16, COLUMNS_APART = 256, PANELS_FOR_COLUMNS = 6 };
  const size_t panels = p->n * element_size / CACHE_LINE;
  if (p->a.half) return true;
  if (p->a.column_stride == 1) return panels >= PANELS_FOR_ROWS && p->a.row_stride * element_size % ROWS_APART == 0;
  return p->a.row_stride == 1 && panels >= PANELS_FOR_COLUMNS && p->a.column_stride * element_size >= COLUMNS_APART;
}

#if IN_KERNELS

#include "engine/simd/half.h"

// Elements [at, at + count) of a matrix's data, as v_load_part gives them. `half` is the matrix's.
INLINE vec load_elements(const void *data, const tg_dtype half, int64_t at, int64_t count) {
  return half ? v_load_halves((const uint16_t *)data + at, half, count) : v_load_part((const real *)data + at, count);
}

// The part of x that starts at [row, column].
INLINE matrix corner(matrix x, int64_t row, int64_t column) {
  const int64_t size = x.half ? sizeof(uint16_t) : sizeof(real);
  x.data = (const char *)x.data + (row * x.row_stride + column * x.column_stride) * size;
  return x;
}

// Calls f(..., half) with `half` a constant.
#define FOR_HALF(half, f, ...) \
  ((half) == TG_F16 ? f(__VA_ARGS__, TG_F16) : (half) == TG_BF16 ? f(__VA_ARGS__, TG_BF16) : f(__VA_ARGS__, 0))

// Copies [rows, columns] of x to rows that are `stride` apart, and pads each with zeros to a whole vector. x's column
// stride is 1 if it is 16-bit and large.
KERNEL(copy_matrix)(void *to, int64_t stride, const matrix *x, int64_t rows, int64_t columns);

#endif
