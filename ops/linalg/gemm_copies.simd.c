// Copies of matrices: transposed, widened or padded.
#include "ops/linalg/gemm_kernels.h"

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

INLINE void copy_rows(real *to, int64_t stride, matrix x, int64_t rows, int64_t columns, const tg_dtype half) {
  for (int64_t i = 0, at = 0; i < rows; i++, to += stride, at += x.row_stride) {
    int64_t j = 0;
    for (; j + LANES <= columns; j += LANES) v_store(to + j, load_elements(x.data, half, at + j, LANES));
    if (j < columns) v_store(to + j, load_elements(x.data, half, at + j, columns - j));
  }
}

KERNEL(copy_matrix)(void *to_array, int64_t stride, const matrix *x, int64_t rows, int64_t columns) {
  real *to = to_array;
  if (x->column_stride == 1) {
    FOR_HALF(x->half, copy_rows, to, stride, *x, rows, columns);
    return;
  }
  for (int64_t i = 0; columns % LANES && i < rows; i++) v_store(to + i * stride + columns / LANES * LANES, v_number(0));
  if (x->row_stride == 1 && !x->half) {
    THIS_INSTANCE(transpose_matrix)(to, stride, x->data, x->column_stride, columns, rows);
    return;
  }
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0, at = i * x->row_stride; j < columns; j++, at += x->column_stride)
      to[i * stride + j] = x->half ? load_elements(x->data, x->half, at, 1)[0] : ((const real *)x->data)[at];
  }
}

#endif
