// The lower triangle L for which L L^T is the symmetric part of a. The kernels work on U = L^T, by halves:
//
//   U11 = factor(A11),   U12 = U11^-T A12,   U22 = factor(A22 - U12^T U12)
#include <math.h>

#include "ops/core/run.h"
#include "ops/linalg/elimination.h"
#include "ops/linalg/matmul.h"
#include "ops/linalg/solve.h"

#if IN_KERNELS

#define DTYPE BY_TYPE(TG_F32, TG_F64)

// c -= a b in the upper triangle of c [n, n], and in some of the rest.
static void subtract_above(tg_tape *tape, real *c, int64_t stride, matrix a, matrix b, int64_t n, int64_t k) {
  enum { MOST_AS_A_SQUARE = 48 };
  if (n <= MOST_AS_A_SQUARE) {
    subtract_product(tape, c, stride, a, b, n, n, k);
    return;
  }
  const int64_t h = first_half(n);
  subtract_above(tape, c, stride, a, b, h, k);
  subtract_product(tape, c + h, stride, a, corner(b, 0, h), h, n - h, k);
  subtract_above(tape, c + h * stride + h, stride, corner(a, h, 0), corner(b, 0, h), n - h, k);
}

static void factor(tg_tape *tape, real *u, int64_t stride, int64_t n) {
  if (n == 1) {
    *u = *u < 0 ? 0 : BY_TYPE(sqrtf, sqrt)(*u);  // 0 is refused as singular, where NaN is not
    return;
  }
  const int64_t h = first_half(n);
  const matrix u12 = row_major(u + h, stride);
  factor(tape, u, stride, h);
  THIS_INSTANCE(solve_triangle)(tape, &(triangle){transposed(row_major(u, stride))}, u + h, stride, h, n - h);
  subtract_above(tape, u + h * stride + h, stride, transposed(u12), u12, n - h, h);
  factor(tape, u + h * stride + h, stride, n - h);
}

// `room` is left with U.
KERNEL(factor_cholesky)(tg_tape *tape, void *lower, const void *a, void *room, int64_t n) {
  real *l = lower;
  tgi_put_part(tape, DTYPE, (gradient){room}, a, n, SYMMETRIC_PART);
  factor(tape, room, n, n);
  tgi_transpose(tape, DTYPE, l, n, room, n, n, n);
  for (int64_t i = 0; i < n; i++) memset(l + i * n + i + 1, 0, (size_t)(n - i - 1) * sizeof *l);
}

// The steps of `factor`, in reverse. g has the gradient in U above its diagonal, and ends as twice that in A.
static void unfactor(tg_tape *tape, matrix u, real *g, int64_t stride, int64_t n) {
  if (n == 1) {
    *g /= *(const real *)u.data;
    return;
  }
  const int64_t h = first_half(n);
  real *g12 = g + h, *g21 = g + h * stride, *g22 = g21 + h;
  unfactor(tape, corner(u, h, h), g22, stride, n - h);
  subtract_product(tape, g12, stride, corner(u, 0, h), row_major(g22, stride), h, n - h, n - h);
  THIS_INSTANCE(solve_triangle)(tape, &(triangle){u, .is_upper = true}, g12, stride, h, n - h);
  tgi_transpose(tape, DTYPE, g21, stride, g12, stride, h, n - h);
  subtract_above(tape, g, stride, corner(u, 0, h), row_major(g21, stride), h, n - h);
  unfactor(tape, u, g, stride, h);
}

KERNEL(reverse_cholesky)(tg_tape *tape, gradient into, const void *lower, const void *grad, void *room, int64_t n) {
  real *g = room, *to = into.data;
  tgi_transpose(tape, DTYPE, g, n, grad, n, n, n);
  unfactor(tape, transposed(row_major(lower, n)), g, n, n);
  for (int64_t i = 0, left = n * n; left > 0; i += LANES, left -= LANES)
    v_put_part(to + i, v_load_part(g + i, left) * v_number(0.5), left, into.add);
}

#else

KERNEL_TABLE(factor_cholesky, tg_tape *, void *, const void *, void *, int64_t);
KERNEL_TABLE(reverse_cholesky, tg_tape *, gradient, const void *, const void *, void *, int64_t);

static void cholesky_shape(tg_tape *tape, node *y) {
  if (tgi_check_square(tape, shape_of(y->in[0]))) tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[0]));
}

static void cholesky_forward(tg_tape *tape, node *y) {
  const int64_t n = order_of(y);
  void *room = numel_of(y) ? tgi_scratch(tape, n * n, size_of(y->dtype)) : NULL;
  for (int64_t at = 0; at < numel_of(y) && !failed(tape); at += n * n) {
    void *l = element_at(data_of(y), y->dtype, at);
    DISPATCH(factor_cholesky, tape, y->dtype)(tape, l, element_at(data_of(y->in[0]), y->dtype, at), room, n);
    if (tgi_is_singular(tape, y->dtype, (triangle){row_major(l, n)}, (triangle){row_major(room, n), .is_upper = true},
                        n)) {
      tgi_refuse_matrix(tape, y, at / (n * n),
                        "is not positive definite, to within the rounding of %s; add a little to its diagonal?",
                        tg_dtype_name(y->dtype));
    }
  }
}

static void cholesky_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const int64_t n = order_of(y);
  void *room = numel_of(y) ? tgi_scratch(tape, n * n, size_of(y->dtype)) : NULL;
  for (int64_t at = 0; at < numel_of(y) && !failed(tape); at += n * n) {
    DISPATCH(reverse_cholesky, tape, y->dtype)
    (tape, gradient_from(into[0], y->dtype, at), element_at(data_of(y), y->dtype, at), element_at(grad, y->dtype, at),
     room, n);
  }
}

// L^-T M L^-1 / 2, where M is the symmetric matrix with the lower triangle of L^T grad.
static tg_tensor cholesky_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  const tg_tensor l = handle_of(tape, y), lower = tg_tril(tgi_matmul_transposed(l, tg_tril(grad, 0), true, false), 0);
  const tg_tensor middle = tg_mul_scalar(tg_add(lower, tg_transpose(tg_tril(lower, -1), -1, -2)), 0.5);
  return tgi_solve_part(l, tg_transpose(tgi_solve_part(l, middle, LOWER_TRIANGLE, true), -1, -2), LOWER_TRIANGLE, true);
}

OPERATION(cholesky_op) = {.name = "cholesky",
                          .shape = cholesky_shape,
                          .forward = cholesky_forward,
                          .backward = cholesky_backward,
                          .reads = RESULT,
                          .recorded = cholesky_recorded,
                          .refuses_values = true};

tg_tensor tg_cholesky(tg_tensor a) {
  ENTER(a.tape);
  return tgi_run(a.tape, &cholesky_op, &a, 1, NULL);
}

#endif
