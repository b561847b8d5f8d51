// Triangular systems and LU factors, over plain arrays of f32 or f64. Each problem is halved until it is small, so
// nearly all the arithmetic is in matrix products, with their threads and their use of the tape's scratch.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/linalg/square.h"

// One side of a square matrix. The other side is never read.
typedef struct {
  matrix elements;
  bool is_upper;
  bool is_unit;  // its diagonal counts as ones, and is not read either
} triangle;

static inline triangle transposed_triangle(triangle t) {
  return (triangle){transposed(t.elements), !t.is_upper, t.is_unit};
}

// x = t^-1 x, for t [n, n] and x [n, k], whose rows are `stride` apart.
void tgi_substitute(tg_tape *tape, tg_dtype dtype, triangle t, void *x, int64_t stride, int64_t n, int64_t k);

// Whether the product of two row-major triangles is singular, or would be if they had been rounded otherwise.
bool tgi_is_singular(tg_tape *tape, tg_dtype dtype, triangle lower, triangle upper, int64_t n);

// P a = L U, with partial pivoting.
typedef struct {
  void *elements;  // [n, n]: U, and L but for its diagonal of ones
  int64_t *swaps;  // [n]: P exchanges row i with row swaps[i], for each i in turn
} lu_factors;

static inline triangle lower_factor(lu_factors lu, int64_t n) {
  return (triangle){row_major(lu.elements, n), .is_unit = true};
}
static inline triangle upper_factor(lu_factors lu, int64_t n) {
  return (triangle){row_major(lu.elements, n), .is_upper = true};
}

// Factors a, which may be singular.
void tgi_factor_lu(tg_tape *tape, tg_dtype dtype, lu_factors lu, const void *a, int64_t n);
// x = a^-1 x or a^-T x, for x [n, k].
void tgi_solve_lu(tg_tape *tape, tg_dtype dtype, lu_factors lu, bool is_transposed, void *x, int64_t n, int64_t k);

// Asks for saved room for the factors of all a's matrices, if y has a gradient. `saved` is in y's capture.
void tgi_give_saved_factors(tg_tape *tape, node *y, const node *a, lu_factors *saved);
// That room, or else the same in scratch.
lu_factors tgi_room_for_factors(tg_tape *tape, const node *a, lu_factors saved);

static inline lu_factors factors_at(lu_factors all, tg_dtype dtype, int64_t n, int64_t index) {
  return (lu_factors){element_at(all.elements, dtype, index * n * n), all.swaps + index * n};
}

#if IN_KERNELS

#include "ops/linalg/gemm_kernels.h"

// Where to split a size: about half, and at the edge of a tile if it is large.
INLINE int64_t first_half(int64_t n) { return n > COLUMN_GRAIN ? (n / 2 + 8) & -(int64_t)COLUMN_GRAIN : n / 2; }

// c -= a b, for [m, k] x [k, n].
INLINE void subtract_product(tg_tape *tape, real *c, int64_t stride, matrix a, matrix b, int64_t m, int64_t n,
                             int64_t k) {
  tgi_multiply(tape, BY_TYPE(TG_F32, TG_F64), &(product){m, n, k, a, b, c, stride, .add = true, .negate = true});
}

KERNEL(solve_triangle)(tg_tape *tape, const triangle *t, void *x, int64_t stride, int64_t n, int64_t k);

#endif
