// a = V diag(values) V^T. Either gradient is V M V^T for a symmetric M. The values and the vectors are two operations,
// so that a function of the values alone never meets the vectors' division by the gaps between values.
#include <math.h>

#include "ops/core/run.h"
#include "ops/linalg/eigensystem.h"
#include "ops/linalg/matmul.h"
#include "ops/linalg/square.h"

static tg_tensor values_of(tg_tensor a), vectors_of(tg_tensor a);

// A gap of fewer epsilons than this, times the largest value, is rounding.
static const double LEAST_GAP = 8;

// Saved for each matrix: its n values, and then V.
typedef struct {
  double *systems;
} saved_systems;

static bool is_of_vectors(const node *y) { return shape_of(y)->count == shape_of(y->in[0])->count; }

static void give_result(tg_tape *tape, node *y, int axes_dropped) {
  const node *a = y->in[0];
  saved_systems *saved = capture_of(y);
  tg_dims shape = *shape_of(a);
  shape.count -= axes_dropped;
  saved->systems = NULL;
  if (tgi_check_square(tape, shape_of(a)) && tgi_give_value(tape, y, a->dtype, &shape) && y->needs_grad)
    tgi_give_saved(tape, y, &saved->systems, numel_of(a) + matrices_in(a) * order_of(a), sizeof(double));
}

static void values_shape(tg_tape *tape, node *y) { give_result(tape, y, 1); }
static void vectors_shape(tg_tape *tape, node *y) { give_result(tape, y, 0); }

static void eigh_forward(tg_tape *tape, node *y) {
  const node *a = y->in[0];
  if (numel_of(a) == 0) return;
  const int64_t n = order_of(a), each = numel_of(y) / matrices_in(a);
  double *saved = ((saved_systems *)capture_of(y))->systems;
  double *room = saved ? NULL : tgi_scratch(tape, n + each, sizeof *room);
  for (int64_t i = 0, count = matrices_in(a); i < count && !failed(tape); i++) {
    double *values = saved ? saved + i * (n + n * n) : room, *vectors = saved || is_of_vectors(y) ? values + n : NULL;
    tgi_eigensystem(tape, a->dtype, element_at(data_of(a), a->dtype, i * n * n), n, values, vectors);
    tgi_convert(element_at(data_of(y), y->dtype, i * each), y->dtype, is_of_vectors(y) ? vectors : values, TG_F64,
                each);
  }
}

// ---- Closures ----

// V M, for M = diag(grad).
static void weigh_by_values(const double *v, const double *grad, int64_t n, double *weighted) {
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = 0; j < n; j++) weighted[i * n + j] = v[i * n + j] * grad[j];
  }
}

static bool is_zero_column(const double *column, int64_t n) {
  int64_t i = 0;
  while (i < n && column[i * n] == 0) i++;
  return i == n;
}

// V M, for M_ij = (N_ij - N_ji) / 2 (value j - value i) and N = V^T grad. Where the gap is rounding, so is the
// quotient, unless neither vector is used. It overwrites grad.
static void weigh_by_vectors(tg_tape *tape, tg_dtype dtype, const double *values, double *grad, int64_t n,
                             double *weighted) {
  const matrix v = row_major(values + n, n);
  const double least_gap = LEAST_GAP * epsilon_of(dtype) * fmax(-values[0], values[n - 1]);
  double *m = weighted;
  tgi_multiply(tape, TG_F64, &(product){n, n, n, transposed(v), row_major(grad, n), m, n});
  for (int64_t j = 0; j < n; j++) grad[j] = !is_zero_column(grad + j, n);
  const double *is_used = grad;
  for (int64_t i = 0; i < n; i++) {
    m[i * n + i] = 0;
    for (int64_t j = i + 1; j < n; j++) {
      const double gap = values[j] - values[i];
      const bool is_lost = gap <= least_gap && is_used[i] + is_used[j] > 0;
      m[i * n + j] = m[j * n + i] = is_lost ? NAN : (m[i * n + j] - m[j * n + i]) / 2 / gap;
    }
  }
  tgi_convert(grad, TG_F64, m, TG_F64, n * n);
  tgi_multiply(tape, TG_F64, &(product){n, n, n, v, row_major(grad, n), weighted, n});
}

static void eigh_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  if (numel_of(y) == 0) return;
  const int64_t n = order_of(y), count = matrices_in(y->in[0]), each = numel_of(y) / count;
  double *wide = tgi_scratch(tape, 2 * n * n, sizeof *wide);
  for (int64_t i = 0; i < count && !failed(tape); i++) {
    const double *values = ((const saved_systems *)capture_of(y))->systems + i * (n + n * n), *v = values + n;
    double *weighted = wide + n * n;
    tgi_convert(wide, TG_F64, element_at(grad, y->dtype, i * each), y->dtype, each);
    if (is_of_vectors(y)) {
      weigh_by_vectors(tape, y->dtype, values, wide, n, weighted);
    } else {
      weigh_by_values(v, wide, n, weighted);
    }
    tgi_multiply(tape, TG_F64, &(product){n, n, n, row_major(weighted, n), transposed(row_major(v, n)), wide, n});
    tgi_convert(weighted, y->dtype, wide, TG_F64, n * n);
    tgi_put_part(tape, y->dtype, gradient_from(into[0], y->dtype, i * n * n), weighted, n, SYMMETRIC_PART);
  }
}

// ---- The same, recorded ----

static tg_tensor values_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_tensor v = vectors_of(input_of(tape, y, input));
  return tgi_matmul_transposed(tg_mul(v, tg_unsqueeze(grad, -2)), v, false, true);
}

static tg_tensor vectors_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  if (numel_of(y) == 0) return grad;
  const tg_tensor v = handle_of(tape, y), row = tg_unsqueeze(values_of(input_of(tape, y, input)), -2);
  const tg_tensor gaps = tg_sub(row, tg_transpose(row, -1, -2)),
                  diagonal = tg_eye(tape, TG_BOOL, order_of(y), order_of(y));
  const tg_tensor least_gap =
      tg_mul_scalar(tg_max_over(tg_abs(row), TG_DIMS(-1), true), LEAST_GAP * epsilon_of(y->dtype));
  const tg_tensor is_used = tg_any_over(tg_ne_scalar(grad, 0), TG_DIMS(-2), true);
  const tg_tensor is_lost =
      tg_logical_and(tg_le(tg_abs(gaps), least_gap), tg_logical_or(is_used, tg_transpose(is_used, -1, -2)));
  const tg_tensor n = tg_masked_fill(tgi_matmul_transposed(v, grad, true, false), diagonal, 0);
  const tg_tensor divisors = tg_masked_fill(tg_masked_fill(tg_mul_scalar(gaps, 2), is_lost, NAN), diagonal, 1);
  const tg_tensor m = tg_div(tg_sub(n, tg_transpose(n, -1, -2)), divisors);
  return tgi_matmul_transposed(tg_matmul(v, m), v, false, true);
}

OPERATION(eigh_op) = {.name = "eigh",
                      .capture_size = sizeof(saved_systems),
                      .shape = values_shape,
                      .forward = eigh_forward,
                      .backward = eigh_backward,
                      .recorded = values_recorded,
                      .refuses_values = true};

OPERATION(eigenvectors_op) = {.name = "eigenvectors",
                              .capture_size = sizeof(saved_systems),
                              .shape = vectors_shape,
                              .forward = eigh_forward,
                              .backward = eigh_backward,
                              .recorded = vectors_recorded,
                              .refuses_values = true,
                              .internal = true};

static tg_tensor values_of(tg_tensor a) { return tgi_run(a.tape, &eigh_op, &a, 1, NULL); }
static tg_tensor vectors_of(tg_tensor a) { return tgi_run(a.tape, &eigenvectors_op, &a, 1, NULL); }

tg_tensor tg_eigh(tg_tensor a, tg_tensor *vectors) {
  ENTER(a.tape);
  if (vectors) *vectors = vectors_of(a);
  return values_of(a);
}
