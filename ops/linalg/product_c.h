// Matrix products in exported C, for the operations that are made of them.
#pragma once

#include "ops/core/c_writer.h"

// Element [i, j] is array[start + i * row_step + j * column_step]. The texts are C, and no `start` means 0.
typedef struct {
  const char *array, *start, *row_step, *column_step;
  bool is_half;
} c_matrix;

static inline c_matrix c_rows(const char *array, const char *start, const char *row_step) {
  return (c_matrix){array, start, row_step, "1"};
}

static inline c_matrix c_transposed(c_matrix x) {
  return (c_matrix){x.array, x.start, x.column_step, x.row_step, x.is_half};
}

// c [m, n] += a [m, k] b [k, n]. Each size is given in C, and as the most that it can be. c's column step is 1.
typedef struct {
  c_size m, n, k;
  c_matrix a, b, c;
  const char *panel;  // a name for its scratch, if the function has several products
} c_product;

// Writes the statement, and asks for the scratch that it needs. The dtype is c's: f32, f64 or i64.
void tgi_c_product(c_writer *w, tg_dtype dtype, c_product p);

// Defines $multiply_add(a, b, c), which is fused where that is quick.
void tgi_c_define_multiply_add(c_writer *w);
