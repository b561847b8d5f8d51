// Linear algebra at sizes that cross every halving, and at singular, degenerate and extreme matrices.
#include "engine/parallel.h"
#include "tests/support/expect.h"

TAPE_SUITE(matrices);

static const int SIZES[] = {1, 2, 9, 17, 50, 131};
#define FOR_EACH_SIZE_AND_TYPE                                                       \
  for (const int *size = SIZES; size < SIZES + sizeof SIZES / sizeof *SIZES; size++) \
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++)

static double tolerance_of(tg_dtype dtype) { return dtype == TG_F32 ? 2e-4 : 1e-12; }
static tg_tensor turned(tg_tensor a) { return tg_transpose(a, -1, -2); }
static tg_tensor noise(tg_dtype dtype, int64_t rows, int64_t columns) {
  return tg_uniform(t, dtype, TG_DIMS(rows, columns), -1, 1);
}

static tg_tensor positive_definite(tg_dtype dtype, int64_t n) {
  const tg_tensor root = noise(dtype, n, 2 * n + 2);
  return tg_matmul(root, turned(root));
}

// Well conditioned, with its large elements anywhere.
static tg_tensor shuffled(tg_dtype dtype, int64_t n) {
  return tg_index_select(positive_definite(dtype, n), 0, tg_randperm(t, n));
}

// The closures against the recorded rules, which use other formulas.
static void expect_sweeps_agree(tg_tensor y, tg_tensor x) {
  const tg_tensor loss = tg_sum(tg_mul(y, tg_uniform(t, tg_dtype_of(y), tg_shape(y), 0.5, 1)));
  tg_zero_grad(t);
  tg_backward(loss);
  EXPECT_SAME(tg_grad(x), tg_derivative(loss, x), 10 * tolerance_of(tg_dtype_of(x)));
}

Test(matrices, solutions_satisfy_their_systems) {
  FOR_EACH_ISA FOR_EACH_SIZE_AND_TYPE {
    const tg_tensor a = tg_variable_from(shuffled(dtype, *size)), b = noise(dtype, *size, 1 + *size % 13);
    const tg_tensor x = tg_solve(a, b), dense = tg_variable_from(positive_definite(dtype, *size));
    EXPECT_SAME(tg_matmul(a, x), b, tolerance_of(dtype));
    EXPECT_SAME(tg_matmul(tg_triu(dense, 0), tg_solve_triangular(dense, b, true)), b, tolerance_of(dtype));
    EXPECT_SAME(tg_matmul(tg_tril(dense, 0), tg_solve_triangular(dense, b, false)), b, tolerance_of(dtype));
    expect_sweeps_agree(x, a);
    tg_backward(tg_logabsdet(dense));
    EXPECT_SAME(tg_matmul(tg_grad(dense), tg_matmul(dense, b)), b, tolerance_of(dtype));
  }
}

Test(matrices, factors_multiply_back) {
  FOR_EACH_ISA FOR_EACH_SIZE_AND_TYPE {
    const tg_tensor a = tg_variable_from(positive_definite(dtype, *size)), l = tg_cholesky(a);
    EXPECT_SAME(tg_tril(l, 0), l, 0);
    EXPECT_SAME(tg_matmul(l, turned(l)), a, tolerance_of(dtype));
    EXPECT_SAME(tg_mul_scalar(tg_sum(tg_log(tg_diagonal(l, 0, 0, 1))), 2), tg_logabsdet(a), tolerance_of(dtype));
    expect_sweeps_agree(l, a);
  }
}

static void expect_eigensystem(tg_tensor a) {
  tg_tensor v;
  const tg_tensor values = tg_eigh(a, &v);
  const int64_t n = tg_numel(values);
  const double tolerance = tolerance_of(tg_dtype_of(a));
  EXPECT_SAME(tg_sort(values, 0, false, NULL), values, 0);
  cr_expect_leq(tg_item(tg_max(tg_abs(tg_sub(tg_matmul(tg_mul(v, values), turned(v)), a)))),
                tolerance * tg_item(tg_max(tg_abs(values))));
  cr_expect_leq(tg_item(tg_max(tg_abs(tg_sub(tg_matmul(turned(v), v), tg_eye(t, TG_F32, n, n))))), tolerance);
}

Test(matrices, eigensystems_multiply_back) {
  FOR_EACH_SIZE_AND_TYPE {
    const tg_tensor a = positive_definite(dtype, *size), thin = noise(dtype, *size, 2), x = tg_variable_from(a);
    expect_eigensystem(a);
    expect_eigensystem(tg_mul_scalar(a, dtype == TG_F32 ? -1e30 : -1e300));
    expect_eigensystem(tg_mul_scalar(a, dtype == TG_F32 ? 1e-30 : 1e-300));
    expect_eigensystem(tg_matmul(thin, turned(thin)));
    expect_eigensystem(tg_full(t, dtype, TG_DIMS(*size, *size), 1));
    expect_eigensystem(tg_full(t, dtype, TG_DIMS(*size, *size), 0));
    expect_sweeps_agree(tg_eigh(x, NULL), x);
  }
}

Test(matrices, eigenvectors_have_a_sign_that_ties_do_not_shake) {
  tg_tensor v;
  EXPECT_CLOSE(tg_eigh(TENSOR(TG_F64, TG_DIMS(2, 2), 2, 1, 1, 2 + 1e-15), &v), 1e-14, 1, 3);
  EXPECT_CLOSE(tg_mul_scalar(v, sqrt(2)), 1e-14, 1, 1, -1, 1);
}

// The sum of squared eigenvalues is that of squared elements, and the logarithm at the identity has slope 1.
Test(matrices, equal_eigenvalues) {
  const tg_tensor u = noise(TG_F64, 4, 1), eye = tg_eye(t, TG_F64, 4, 4);
  for (int turn = 0; turn < 2; turn++) {
    const tg_tensor a = tg_variable_from(tg_add(eye, tg_mul_scalar(tg_matmul(u, turned(u)), turn)));
    tg_tensor v;
    const tg_tensor values = tg_eigh(a, &v), squares = tg_sum(tg_square(values));
    tg_backward(squares);
    const tg_tensor ones = tg_full(t, TG_F64, TG_DIMS(4, 4), 1), expected = tg_add(tg_mul_scalar(a, 2), ones);
    EXPECT_SAME(tg_add(tg_grad(a), ones), expected, 1e-14);
    EXPECT_SAME(tg_add(tg_derivative(squares, a), ones), expected, 1e-14);
    const tg_tensor of_logarithm = tg_sum(tg_mul(noise(TG_F64, 4, 4), tg_matmul(tg_mul(v, tg_log(values)), turned(v))));
    cr_expect(isnan(tg_item(tg_sum(tg_derivative(of_logarithm, a)))));
    tg_backward(of_logarithm);
    cr_expect(isnan(tg_item(tg_sum(tg_grad(a)))));
  }
}

// The largest eigenvalue's vector is (cos, sin) of half the angle of (a00 - a11, 2 a01), whatever the other two do.
Test(matrices, a_lone_eigenvector_beside_two_that_differ_by_rounding) {
  const tg_tensor block = tg_variable_from(TENSOR(TG_F64, TG_DIMS(2, 2), 7, 1, 1, 5));
  const tg_tensor others = tg_mul(tg_eye(t, TG_F64, 4, 4), VECTOR(TG_F64, 0, 0, 1, 1 + 0x1p-50));
  tg_tensor v;
  tg_eigh(tg_add(tg_pad(block, TG_DIMS(0, 2, 0, 2), 0), others), &v);
  const tg_tensor sine = tg_select(tg_select(v, 1, 3), 0, 1);
  const double slope = cos(M_PI / 8) / 8;
  tg_backward(sine);
  EXPECT_CLOSE(tg_grad(block), 1e-13, -slope, slope, slope, slope);
  EXPECT_CLOSE(tg_derivative(sine, block), 1e-13, -slope, slope, slope, slope);
}

// Laplace's expansion along the first row.
static tg_tensor expanded(tg_tensor a) {
  const int64_t n = tg_shape(a).at[0];
  if (n == 1) return tg_sum(a);
  tg_tensor sum = tg_full(t, TG_F64, TG_NO_DIMS, 0);
  for (int64_t j = 0; j < n; j++) {
    const tg_tensor rest = tg_slice(a, 0, 1, n, 1),
                    sides[] = {tg_slice(rest, 1, 0, j, 1), tg_slice(rest, 1, j + 1, n, 1)};
    const tg_tensor term = tg_mul(tg_select(tg_select(a, 0, 0), 0, j), expanded(tg_concat(sides, 2, 1)));
    sum = j % 2 ? tg_sub(sum, term) : tg_add(sum, term);
  }
  return sum;
}

Test(matrices, every_derivative_of_det_at_every_rank) {
  enum { N = 4 };
  for (int rank = 0; rank <= N; rank++) {
    const tg_tensor left = tg_round(tg_mul_scalar(noise(TG_F64, N, rank), 3));
    const tg_tensor a = tg_variable_from(tg_matmul(left, tg_round(tg_mul_scalar(noise(TG_F64, rank, N), 3))));
    tg_tensor ours = tg_det(a), exact = expanded(a);
    for (int order = 1; order <= N + 1; order++) {
      const tg_tensor direction = noise(TG_F64, N, N), slopes = tg_derivative(ours, a),
                      exact_slopes = tg_derivative(exact, a);
      tg_zero_grad(t);
      tg_backward(ours);
      cr_expect_lt(tg_item(tg_norm(tg_sub(slopes, exact_slopes))), 1e-10, "rank %d, order %d", rank, order);
      cr_expect_lt(tg_item(tg_norm(tg_sub(tg_grad(a), exact_slopes))), 1e-10, "rank %d, order %d", rank, order);
      ours = tg_sum(tg_mul(slopes, direction));
      exact = tg_sum(tg_mul(exact_slopes, direction));
    }
  }
}

Test(matrices, determinants_do_not_overflow_on_the_way) {
  const tg_tensor a = tg_variable_from(tg_mul(tg_eye(t, TG_F64, 4, 4), VECTOR(TG_F64, 1e200, -1e200, 1e-200, 1e-200)));
  EXPECT_CLOSE(tg_det(a), 1e-15, -1);
  tg_backward(tg_det(a));
  EXPECT_CLOSE(tg_diagonal(tg_grad(a), 0, 0, 1), 1e-15, -1e-200, 1e-200, -1e200, -1e200);
  EXPECT_CLOSE(tg_logabsdet(tg_mul_scalar(tg_eye(t, TG_F32, 100, 100), 10)), 1e-6, 100 * log(10));
  EXPECT_CLOSE(tg_solve(a, VECTOR(TG_F64, 1, 1, 1, 1)), 1e-15, 1e-200, -1e-200, 1e200, 1e200);
  EXPECT_VALUES(tg_logabsdet(TENSOR(TG_F64, TG_DIMS(2, 2), 1, 2, 2, 4)), -INFINITY);
}

Test(matrices, a_refusal_gives_the_place_in_the_batch) {
  const tg_tensor a = TENSOR(TG_F64, TG_DIMS(2, 1, 2, 2), 2, 1, 1, 2, 1, 0, 0, 0), b = VECTOR(TG_F64, 1, 2);
  EXPECT_ERROR(tg_solve(a, b), TG_ERROR_ARGUMENT,
               "matrix [1, 0] of the batch is singular, to within the rounding of f64");
  EXPECT_ERROR(tg_inverse(a), TG_ERROR_ARGUMENT, "matrix [1, 0] of the batch is singular");
  EXPECT_ERROR(tg_solve_triangular(a, b, true), TG_ERROR_ARGUMENT, "[1, 0] of the batch is singular: element 1 of");
  EXPECT_ERROR(tg_cholesky(a), TG_ERROR_ARGUMENT, "[1, 0] of the batch is not positive definite");
  EXPECT_ERROR(tg_cholesky(TENSOR(TG_F32, TG_DIMS(2, 2), 1, 2, 2, 1)), TG_ERROR_ARGUMENT, "the matrix is not positive");
  EXPECT_ERROR(tg_cholesky(tg_neg(positive_definite(TG_F32, 40))), TG_ERROR_ARGUMENT, "not positive definite");
}

// Products of whole numbers, so exactly singular. Rounding leaves most with no pivot of 0.
Test(matrices, singular_ones_are_refused_however_they_round) {
  FOR_EACH_ISA FOR_EACH_SIZE_AND_TYPE {
    for (int trial = 0; trial < (*size < 20 ? 20 : 2); trial++) {
      const int64_t n = *size + 1;
      const tg_tensor left = tg_round(tg_mul_scalar(noise(dtype, n, n - 1), 9));
      const tg_tensor a = tg_matmul(left, tg_round(tg_mul_scalar(noise(dtype, n - 1, n), 9)));
      EXPECT_ERROR(tg_solve(a, left), TG_ERROR_ARGUMENT, "singular");
      EXPECT_ERROR(tg_cholesky(tg_matmul(left, turned(left))), TG_ERROR_ARGUMENT, "not positive definite");
    }
  }
}

Test(matrices, badly_scaled_and_ill_conditioned_ones_are_not) {
  const tg_tensor scales = tg_exp(tg_mul_scalar(noise(TG_F64, 20, 1), 100)), a = positive_definite(TG_F64, 20);
  EXPECT_SAME(tg_div(tg_cholesky(tg_mul(tg_mul(a, scales), turned(scales))), scales), tg_cholesky(a), 1e-12);
  EXPECT_SAME(tg_mul(tg_inverse(tg_mul(a, turned(scales))), scales), tg_inverse(a), 1e-12);
  EXPECT_SAME(tg_mul(tg_inverse(tg_mul(a, scales)), turned(scales)), tg_inverse(a), 1e-10);
  // The elements of the inverse of Hilbert's matrix add up to n², and at 10 it has a condition number of 1.6e13.
  const tg_tensor places = tg_arange(t, TG_F64, 0.5, 10, 1),
                  hilbert = tg_reciprocal(tg_add(places, tg_unsqueeze(places, 1)));
  EXPECT_CLOSE(tg_sum(tg_solve(hilbert, tg_full(t, TG_F64, TG_DIMS(10), 1))), 1e-3, 100);
  // A smooth kernel, which only the usual jitter keeps positive definite.
  const tg_tensor x = tg_linspace(t, TG_F32, 0, 10, 100),
                  kernel = tg_exp(tg_neg(tg_square(tg_sub(x, tg_unsqueeze(x, 1)))));
  const tg_tensor l = tg_cholesky(tg_add(kernel, tg_mul_scalar(tg_eye(t, TG_F32, 100, 100), 1e-6)));
  EXPECT_SAME(tg_matmul(l, turned(l)), kernel, 1e-5);
}

Test(matrices, nan_stays_in_its_own_matrix_and_triangle) {
  const tg_tensor a = tg_variable_from(TENSOR(TG_F64, TG_DIMS(2, 2, 2), 4, 0, 0, 9, 1, NAN, 1, 1)),
                  b = VECTOR(TG_F64, 4, 9);
  EXPECT_VALUES(tg_solve(a, b), 1, 1, NAN, NAN);
  EXPECT_VALUES(tg_cholesky(a), 2, 0, 0, 3, 1, 0, NAN, NAN);
  EXPECT_VALUES(tg_det(a), 36, NAN);
  EXPECT_VALUES(tg_eigh(a, NULL), 4, 9, NAN, NAN);
  tg_backward(tg_sum(tg_solve_triangular(a, b, false)));
  EXPECT_CLOSE(tg_grad(a), 1e-15, -0.25, 0, -1.0 / 9, -1.0 / 9, 0, 0, -4, -5);
}

Test(matrices, empty_ones) {
  const tg_tensor none = tg_variable(t, TG_F32, TG_DIMS(2, 0, 0), NULL),
                  few = tg_variable(t, TG_F32, TG_DIMS(0, 3, 3), NULL);
  EXPECT_VALUES(tg_det(none), 1, 1);
  EXPECT_VALUES(tg_logabsdet(none), 0, 0);
  for (int i = 0; i < 2; i++) {
    const tg_tensor a = i ? few : none;
    tg_tensor v;
    const tg_tensor values = tg_eigh(a, &v),
                    all[] = {values, v, tg_cholesky(a), tg_inverse(a), tg_det(a), tg_logabsdet(a)};
    for (size_t j = 0; j < sizeof all / sizeof *all; j++) {
      cr_expect_eq(tg_backward(tg_sum(all[j])), TG_OK);
      EXPECT_SHAPE(tg_derivative(tg_sum(all[j]), a), tg_shape(a));
    }
  }
  const tg_tensor one = tg_variable_from(tg_eye(t, TG_F32, 1, 1));
  tg_backward(tg_sum(tg_solve(one, tg_zeros(t, TG_F32, TG_DIMS(1, 0), NULL))));
  EXPECT_VALUES(tg_grad(one), 0);
}

Test(matrices, wrong_shapes) {
  const tg_tensor wide = noise(TG_F32, 2, 3), batch = tg_zeros(t, TG_F32, TG_DIMS(2, 3, 3), NULL);
  tg_tensor (*const functions[])(tg_tensor) = {tg_cholesky, tg_inverse, tg_det, tg_logabsdet};
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    EXPECT_ERROR(functions[i](wide), TG_ERROR_SHAPE, "[2, 3] is not a square matrix");
    EXPECT_ERROR(functions[i](tg_sum(wide)), TG_ERROR_SHAPE, "not a square matrix");
  }
  EXPECT_ERROR(tg_eigh(tg_sum(wide), NULL), TG_ERROR_SHAPE, "not a square matrix");
  EXPECT_ERROR(tg_solve(batch, wide), TG_ERROR_SHAPE, "for a batch of vectors, use tg_unsqueeze");
  EXPECT_ERROR(tg_solve(batch, tg_zeros(t, TG_F32, TG_DIMS(5, 3, 1), NULL)), TG_ERROR_SHAPE, "broadcast");
  EXPECT_ERROR(tg_solve(TG_NONE, wide), TG_ERROR_ARGUMENT, "");
}

Test(matrices, the_same_bits_at_any_thread_count) {
  const tg_tensor a = tg_variable_from(positive_definite(TG_F64, 200));
  tg_tensor results[2];
  for (int i = 0; i < 2; i++) {
    tgi_limit_threads(1 + 2 * i);
    tg_tensor v;
    tg_eigh(a, &v);
    const tg_tensor y = tg_add(tg_add(tg_cholesky(a), tg_inverse(a)), v);
    tg_zero_grad(t);
    tg_backward(tg_sum(tg_square(y)));
    results[i] = tg_add(y, tg_grad(a));
  }
  tgi_limit_threads(0);
  EXPECT_SAME(results[0], results[1], 0);
}
