// What the operations on batches of square matrices, [..., n, n], share.
#pragma once

#include <float.h>

#include "engine/operation.h"
#include "ops/linalg/gemm.h"

// False, with the tape failed, for any other shape.
bool tgi_check_square(tg_tape *tape, const tg_dims *shape);

static inline int64_t order_of(const node *a) { return shape_of(a)->at[shape_of(a)->count - 1]; }
static inline int64_t matrices_in(const node *a) { return tgi_span(shape_of(a), 0, shape_of(a)->count - 2); }
static inline tg_dims batch_of(const node *a) {
  tg_dims batch = *shape_of(a);
  batch.count -= 2;
  return batch;
}
static inline double epsilon_of(tg_dtype dtype) { return dtype == TG_F64 ? DBL_EPSILON : FLT_EPSILON; }

// The part of a gradient that starts at element `first`.
static inline gradient gradient_from(gradient whole, tg_dtype dtype, int64_t first) {
  return (gradient){element_at(whole.data, dtype, first), whole.add};
}

// Fails the tape with "matrix [1, 0] of the batch " or "the matrix ", and then the fault.
void tgi_refuse_matrix(tg_tape *tape, const node *a, int64_t index, const char *fault, ...)
    __attribute__((format(printf, 4, 5), cold));

// The triangles include the diagonal. The symmetric part is (a + a^T) / 2.
typedef enum { WHOLE_MATRIX, LOWER_TRIANGLE, UPPER_TRIANGLE, SYMMETRIC_PART } matrix_part;

// Stores or adds a part of `from`, [n, n], with zeros for the rest.
void tgi_put_part(const tg_tape *tape, tg_dtype dtype, gradient to, const void *from, int64_t n, matrix_part part);
