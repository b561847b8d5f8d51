// Matrix products over plain arrays of f32 or f64, for every operation that needs one.
#pragma once

#include <stddef.h>

#include "tapegrad/engine.h"

// Element [i, j] is data[i * row_stride + j * column_stride]. Exchanging the strides transposes it.
typedef struct {
  const void *data;
  int64_t row_stride, column_stride;
} matrix;

static inline matrix row_major(const void *data, int64_t row_stride) { return (matrix){data, row_stride, 1}; }
static inline matrix transposed(matrix a) { return (matrix){a.data, a.column_stride, a.row_stride}; }

// c = a b + bias, or c += a b + bias: [m, k] x [k, n] gives [m, n]. Any size may be 0.
// It is fastest when b's column stride is 1, since b is otherwise copied a panel at a time; a's strides do not matter.
typedef struct {
  int64_t m, n, k;
  matrix a, b;
  void *c;
  int64_t c_row_stride;
  const void *bias;  // [n], added to every row; or null
  bool add;
} product;

// For tgi_threads_for.
static inline double product_nanoseconds(int64_t m, int64_t n, int64_t k) {
  return (double)m * (double)n * (double)k / 40;
}

// On the calling thread, with no allocation: for use inside a tile_task.
void tgi_multiply_here(const tg_tape *tape, tg_dtype dtype, const product *p);
// Shared among threads if it is large enough.
void tgi_multiply(const tg_tape *tape, tg_dtype dtype, const product *p);

// to[j, i] = from[i, j], for [rows, columns] elements of f32 or f64. The strides are those of the rows.
void tgi_transpose(const tg_tape *tape, tg_dtype dtype, void *to, int64_t to_stride, const void *from,
                   int64_t from_stride, int64_t rows, int64_t columns);
