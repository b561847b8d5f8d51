// x = a^-1 b, for a general or a triangular a.
#include "ops/linalg/solve.h"

#include <inttypes.h>
#include <string.h>

#include "ops/core/run.h"
#include "ops/linalg/elimination.h"
#include "ops/linalg/matmul.h"

enum { A, B };

// b has the whole batch, and a's broadcasts to it, so that each matrix is factored once.
typedef struct {
  lu_factors saved;  // of a general a
  matrix_part part;
  uint16_t is_transposed, refuses_singular;
} linear_system;

static void solve_shape(tg_tape *tape, node *y) {
  linear_system *s = capture_of(y);
  if (tgi_give_value(tape, y, y->in[B]->dtype, shape_of(y->in[B])) && s->part == WHOLE_MATRIX)
    tgi_give_saved_factors(tape, y, y->in[A], &s->saved);
}

// Which of a's matrices goes with one of y's.
static int64_t matrix_for(const node *y, int64_t index) {
  const tg_dims *own = shape_of(y->in[A]), *whole = shape_of(y);
  int64_t found = 0;
  for (int64_t back = 3, stride = 1; back <= own->count; back++) {
    const int64_t size = own->at[own->count - back], whole_size = whole->at[whole->count - back];
    found += index % whole_size % size * stride;
    index /= whole_size;
    stride *= size;
  }
  return found;
}

// x, which has y's shape, becomes a^-1 x or a^-T x.
static void solve_each(tg_tape *tape, const node *y, lu_factors lu, bool is_transposed, void *x) {
  const linear_system *s = capture_of(y);
  const int64_t n = order_of(y->in[A]), k = order_of(y);
  for (int64_t i = 0, count = matrices_in(y); i < count && !failed(tape); i++) {
    void *part = element_at(x, y->dtype, i * n * k);
    const int64_t which = matrix_for(y, i);
    if (s->part == WHOLE_MATRIX) {
      tgi_solve_lu(tape, y->dtype, factors_at(lu, y->dtype, n, which), is_transposed, part, n, k);
    } else {
      const triangle t = {row_major(element_at(data_of(y->in[A]), y->dtype, which * n * n), n),
                          s->part == UPPER_TRIANGLE};
      tgi_substitute(tape, y->dtype, is_transposed ? transposed_triangle(t) : t, part, k, n, k);
    }
  }
}

static lu_factors factor_each(tg_tape *tape, const node *a, const linear_system *s) {
  const lu_factors all = tgi_room_for_factors(tape, a, s->saved);
  for (int64_t i = 0, n = order_of(a), count = matrices_in(a); i < count && !failed(tape); i++) {
    const lu_factors lu = factors_at(all, a->dtype, n, i);
    tgi_factor_lu(tape, a->dtype, lu, element_at(data_of(a), a->dtype, i * n * n), n);
    if (s->refuses_singular && tgi_is_singular(tape, a->dtype, lower_factor(lu, n), upper_factor(lu, n), n))
      tgi_refuse_matrix(tape, a, i, "is singular, to within the rounding of %s", tg_dtype_name(a->dtype));
  }
  return all;
}

static void check_diagonals(tg_tape *tape, const node *a) {
  for (int64_t row = 0, n = order_of(a), rows = numel_of(a) / n; row < rows && !failed(tape); row++) {
    if (tgi_read(data_of(a), a->dtype, row * n + row % n) == 0)
      tgi_refuse_matrix(tape, a, row / n, "is singular: element %" PRId64 " of its diagonal is 0", row % n);
  }
}

static void solve_forward(tg_tape *tape, node *y) {
  const linear_system *s = capture_of(y);
  if (numel_of(y) == 0) return;
  const lu_factors lu = s->part == WHOLE_MATRIX ? factor_each(tape, y->in[A], s) : (lu_factors){0};
  if (s->part != WHOLE_MATRIX && s->refuses_singular) check_diagonals(tape, y->in[A]);
  memcpy(data_of(y), data_of(y->in[B]), (size_t)numel_of(y) * size_of(y->dtype));
  solve_each(tape, y, lu, s->is_transposed, data_of(y));
}

// da = -db x^T, or its transposition, in the part of a that counts.
static void put_matrix_gradient(tg_tape *tape, const node *y, const void *of_b, gradient into) {
  const linear_system *s = capture_of(y);
  const int64_t n = order_of(y->in[A]), k = order_of(y), count = matrices_in(y);
  void *square = tgi_scratch(tape, n * n, size_of(y->dtype));
  if (count != matrices_in(y->in[A])) into = (gradient){tgi_ready_to_add(into, y->in[A]), true};
  for (int64_t i = 0; i < count && !failed(tape); i++) {
    const matrix sides[2] = {row_major(element_at(of_b, y->dtype, i * n * k), k),
                             row_major(element_at(data_of(y), y->dtype, i * n * k), k)};
    tgi_multiply(
        tape, y->dtype,
        &(product){n, n, k, sides[s->is_transposed], transposed(sides[!s->is_transposed]), square, n, .negate = true});
    tgi_put_part(tape, y->dtype, gradient_from(into, y->dtype, matrix_for(y, i) * n * n), square, n, s->part);
  }
}

// db = a^-T grad.
static void solve_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const linear_system *s = capture_of(y);
  if (numel_of(y) == 0) {
    tgi_ready_to_add(into[A], y->in[A]);
    return;
  }
  void *of_b = tgi_scratch(tape, numel_of(y), size_of(y->dtype));
  if (!of_b) return;
  memcpy(of_b, grad, (size_t)numel_of(y) * size_of(y->dtype));
  solve_each(tape, y, s->saved, !s->is_transposed, of_b);
  if (into[A].data) put_matrix_gradient(tape, y, of_b, into[A]);
  tgi_unbroadcast(tape, of_b, shape_of(y), 1, y->in[B], into[B]);
}

static tg_tensor solve_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const linear_system *s = capture_of(y);
  const tg_tensor of_b = tgi_solve_part(input_of(tape, y, A), grad, s->part, !s->is_transposed);
  if (input == B) return of_b;
  const tg_tensor sides[2] = {tg_neg(of_b), handle_of(tape, y)};
  const tg_tensor each = tgi_matmul_transposed(sides[s->is_transposed], sides[!s->is_transposed], false, true);
  const tg_tensor of_a = tgi_sum_to(each, shape_of(y->in[A]));
  return s->part == WHOLE_MATRIX ? of_a : s->part == UPPER_TRIANGLE ? tg_triu(of_a, 0) : tg_tril(of_a, 0);
}

#define SOLVES(op_name, what_it_reads)                                                                        \
  {                                                                                                           \
    .name = (op_name), .capture_size = sizeof(linear_system), .shape = solve_shape, .forward = solve_forward, \
    .backward = solve_backward, .reads = (what_it_reads), .recorded = solve_recorded, .refuses_values = true  \
  }
OPERATION(solve_op) = SOLVES("solve", RESULT);
OPERATION(solve_triangular_op) = SOLVES("solve_triangular", INPUT(A) | RESULT);

static bool check_right_side(tg_tape *tape, const tg_dims *a, const tg_dims *b) {
  const int64_t n = a->at[a->count - 1];
  if (b->count && b->at[b->count > 1 ? b->count - 2 : 0] == n) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "a %s needs b of [%" PRId64 "] or [..., %" PRId64 ", k], not %s%s", SHAPE_TEXT(a), n,
           n, SHAPE_TEXT(b),
           b->count && b->at[b->count - 1] == n ? "; for a batch of vectors, use tg_unsqueeze(b, -1)" : "");
  return false;
}

static tg_tensor solve(tg_tensor a, tg_tensor b, const linear_system *s) {
  tg_tape *tape = TAPE_OF(a, b);
  const node *of_a = node_of(tape, a), *of_b = node_of(tape, b);
  if (!of_b || !tgi_check_square(tape, shape_of(of_a)) || !check_right_side(tape, shape_of(of_a), shape_of(of_b)))
    return invalid(tape);
  if (shape_of(of_b)->count == 1) return tg_squeeze(solve(a, tg_unsqueeze(b, -1), s), -1);
  const tg_dims batches[2] = {batch_of(of_a), batch_of(of_b)};
  tg_dims shape;
  if (!tgi_broadcast_shapes(tape, &batches[A], &batches[B], &shape)) return invalid(tape);
  shape.at[shape.count++] = order_of(of_a);
  shape.at[shape.count++] = order_of(of_b);
  const tg_tensor in[] = {a, tgi_same_shape(&shape, shape_of(of_b)) ? b : tg_broadcast_to(b, shape)};
  return tgi_run(tape, s->part == WHOLE_MATRIX ? &solve_op : &solve_triangular_op, in, 2, s);
}

tg_tensor tgi_solve_part(tg_tensor a, tg_tensor b, matrix_part part, bool is_transposed) {
  return solve(a, b, &(linear_system){.part = part, .is_transposed = is_transposed});
}

tg_tensor tg_solve(tg_tensor a, tg_tensor b) {
  ENTER(TAPE_OF(a, b));
  return solve(a, b, &(linear_system){.part = WHOLE_MATRIX, .refuses_singular = true});
}

tg_tensor tg_solve_triangular(tg_tensor a, tg_tensor b, bool upper) {
  ENTER(TAPE_OF(a, b));
  return solve(a, b, &(linear_system){.part = upper ? UPPER_TRIANGLE : LOWER_TRIANGLE, .refuses_singular = true});
}

tg_tensor tg_inverse(tg_tensor a) {
  ENTER(a.tape);
  const node *n = node_of(a.tape, a);
  if (!n || !tgi_check_square(a.tape, shape_of(n))) return invalid(a.tape);
  return tg_solve(a, tg_eye(a.tape, n->dtype, order_of(n), order_of(n)));
}
