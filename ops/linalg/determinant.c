// det a is the product of the pivots, with a minus for each exchange of rows.
#include "ops/core/run.h"
#include "ops/linalg/cofactors.h"
#include "ops/linalg/elimination.h"
#include "ops/linalg/solve.h"

static void det_shape(tg_tape *tape, node *y) {
  if (!tgi_check_square(tape, shape_of(y->in[0]))) return;
  const tg_dims batch = batch_of(y->in[0]);
  tgi_give_value(tape, y, y->in[0]->dtype, &batch);
}

static void put_determinants(tg_tape *tape, node *y, lu_factors saved, bool as_logarithm) {
  const node *a = y->in[0];
  const int64_t n = order_of(a);
  if (numel_of(a) == 0) {
    tgi_fill(data_of(y), y->dtype, numel_of(y), as_logarithm ? 0 : 1);
    return;
  }
  const lu_factors all = tgi_room_for_factors(tape, a, saved);
  for (int64_t i = 0; i < numel_of(y) && !failed(tape); i++) {
    const lu_factors lu = factors_at(all, y->dtype, n, i);
    tgi_factor_lu(tape, y->dtype, lu, element_at(data_of(a), y->dtype, i * n * n), n);
    wide_product det = {1};
    double logarithm = 0;
    for (int64_t j = 0; j < n; j++) {
      const double pivot = tgi_read(lu.elements, y->dtype, j * n + j);
      if (as_logarithm) {
        logarithm += log(fabs(pivot));
      } else {
        det = times_factor(det, lu.swaps[j] == j ? pivot : -pivot);
      }
    }
    tgi_write(data_of(y), y->dtype, i, as_logarithm ? logarithm : value_of_product(det));
  }
}

static tg_tensor for_each_matrix(tg_tensor numbers) { return tg_unsqueeze(tg_unsqueeze(numbers, -1), -1); }

// ---- det, whose gradient is the matrix of cofactors ----

static void det_forward(tg_tape *tape, node *y) { put_determinants(tape, y, (lu_factors){0}, false); }

static void det_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_put_cofactors(tape, y->in[0], NULL, 0, grad, into[0]);
}

static tg_tensor det_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_tensor a = input_of(tape, y, input);
  return tg_mul(for_each_matrix(grad), tgi_cofactors(tape, &a, 1));
}

OPERATION(det_op) = {.name = "det",
                     .shape = det_shape,
                     .forward = det_forward,
                     .backward = det_backward,
                     .reads = INPUT(0),
                     .recorded = det_recorded};

tg_tensor tg_det(tg_tensor a) {
  ENTER(a.tape);
  return tgi_run(a.tape, &det_op, &a, 1, NULL);
}

// ---- ln |det|, whose gradient x solves a^T x = grad I ----

static void logabsdet_shape(tg_tape *tape, node *y) {
  det_shape(tape, y);
  if (!failed(tape)) tgi_give_saved_factors(tape, y, y->in[0], capture_of(y));
}

static void logabsdet_forward(tg_tape *tape, node *y) { put_determinants(tape, y, *(lu_factors *)capture_of(y), true); }

static void logabsdet_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const lu_factors *saved = capture_of(y);
  const int64_t n = order_of(y->in[0]);
  void *x = numel_of(y->in[0]) ? tgi_scratch(tape, n * n, size_of(y->dtype)) : NULL;
  for (int64_t i = 0; x && i < numel_of(y) && !failed(tape); i++) {
    tgi_fill(x, y->dtype, n * n, 0);
    for (int64_t j = 0; j < n; j++) tgi_write(x, y->dtype, j * n + j, tgi_read(grad, y->dtype, i));
    tgi_solve_lu(tape, y->dtype, factors_at(*saved, y->dtype, n, i), true, x, n, n);
    tgi_put_part(tape, y->dtype, gradient_from(into[0], y->dtype, i * n * n), x, n, WHOLE_MATRIX);
  }
}

static tg_tensor logabsdet_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const int64_t n = order_of(y->in[0]);
  const tg_tensor scaled_identity = tg_mul(for_each_matrix(grad), tg_eye(tape, y->dtype, n, n));
  return tgi_solve_part(input_of(tape, y, input), scaled_identity, WHOLE_MATRIX, true);
}

OPERATION(logabsdet_op) = {.name = "logabsdet",
                           .capture_size = sizeof(lu_factors),
                           .shape = logabsdet_shape,
                           .forward = logabsdet_forward,
                           .backward = logabsdet_backward,
                           .recorded = logabsdet_recorded};

tg_tensor tg_logabsdet(tg_tensor a) {
  ENTER(a.tape);
  return tgi_run(a.tape, &logabsdet_op, &a, 1, NULL);
}
