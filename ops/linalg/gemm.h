// Matrix products over plain arrays of f32 or f64, for every operation that needs one.
#pragma once

#include <stddef.h>

#include "tapegrad/engine.h"

// Element [i, j] is data[i * row_stride + j * column_stride]. Exchanging the strides transposes it.
typedef struct {
  const void *data;
  int64_t row_stride, column_stride;
  tg_dtype half;  // TG_F16 or TG_BF16 for elements that are widened as they are used; one stride must then be 1
} matrix;

static inline matrix row_major(const void *data, int64_t row_stride) { return (matrix){data, row_stride, 1}; }
static inline matrix transposed(matrix a) { return (matrix){a.data, a.column_stride, a.row_stride, a.half}; }
// `a`, whose elements are of the product's own type or of a 16-bit one.
static inline matrix stored_as(tg_dtype dtype, matrix a) {
  if (dtype == TG_F16 || dtype == TG_BF16) a.half = dtype;
  return a;
}
static inline tg_dtype type_of_elements(const matrix *a, tg_dtype of_product) { return a->half ? a->half : of_product; }

// c = a b + bias, or c += a b + bias: [m, k] x [k, n] gives [m, n]. Any size may be 0.
typedef struct {
  int64_t m, n, k;
  matrix a, b;
  void *c;
  int64_t c_row_stride;
  const void *bias;  // [n], added to every row; or null
  bool add;
  bool negate;  // a b + bias changes its sign
  void *room;   // for tgi_multiply_here: tgi_room_for bytes, which only 16-bit operands cannot do without
} product;

// For tgi_threads_for. A thin product takes the time to read its operands and write its result.
static inline double product_nanoseconds(int64_t m, int64_t n, int64_t k) {
  return (double)m * (double)n * (double)k / 40 + (double)(m * k + k * n + m * n) / 20;
}

// The working memory with which a large product is faster, and a long one more accurate. A multiple of 64, often 0.
size_t tgi_room_for(tg_dtype dtype, const product *p);

// On the calling thread, with no allocation: for use inside a tile_task.
void tgi_multiply_here(const tg_tape *tape, tg_dtype dtype, const product *p);
// Shared among threads if it is large enough, so not for use inside a tile_task. It borrows its room from the tape's
// scratch, and fails the tape if there is none.
void tgi_multiply(tg_tape *tape, tg_dtype dtype, const product *p);

// to[j, i] = from[i, j], for [rows, columns] elements of f32 or f64. The strides are those of the rows.
void tgi_transpose(const tg_tape *tape, tg_dtype dtype, void *to, int64_t to_stride, const void *from,
                   int64_t from_stride, int64_t rows, int64_t columns);
