#include "tests/support/expect.h"

TAPE_SUITE(least_squares);

static const tg_least_squares_options PLAIN = {0};
static tg_tensor a, b, xs, ys;

static void start_at(tg_tensor first, tg_tensor second) {
  a = tg_param("a", first);
  b = tg_param("b", second);
}

// sum of a[k] exp(-b[k] x)
static tg_tensor decays(tg_tensor heights, tg_tensor rates) {
  return tg_matmul(tg_exp(tg_neg(tg_mul(tg_reshape(xs, TG_DIMS(-1, 1)), rates))), heights);
}
static tg_tensor decay_misses(void *scale) { return tg_mul_scalar(tg_sub(decays(a, b), ys), *(double *)scale); }

Test(least_squares, fits_three_exponentials_at_any_scale) {
  xs = tg_arange(t, TG_F64, 0, 1.2, 0.05);
  ys = decays(VECTOR(TG_F64, 0.1, 0.9, 1.5), VECTOR(TG_F64, 1, 3, 5));
  const tg_mark mark = tg_tape_mark(t);
  for (int exponent = -280; exponent <= 280; exponent += 70) {
    double scale = pow(10, exponent);
    start_at(VECTOR(TG_F64, 1, 5, 6), VECTOR(TG_F64, 0.3, 5.5, 7.5));
    const tg_least_squares_result result = tg_least_squares(t, decay_misses, &scale, PLAIN);
    cr_expect(result.stop == TG_LBFGS_NO_LOWER_LOSS || result.stop == TG_LBFGS_SMALL_GRADIENT);
    EXPECT_CLOSE(a, 1e-10, 0.1, 0.9, 1.5);
    EXPECT_CLOSE(b, 1e-10, 1, 3, 5);
    tg_tape_rewind(t, mark);
  }
}

// Noise that is orthogonal to every column of the Jacobian leaves the minimum exactly where it was.
Test(least_squares, finds_a_noisy_minimum_to_more_digits_than_the_loss_shows) {
  xs = tg_arange(t, TG_F64, 0, 6, 0.1);
  const tg_tensor heights = VECTOR(TG_F64, 1, 2, 3), rates = VECTOR(TG_F64, 0.3, 1.5, 6);
  tg_tensor basis[7];
  for (int k = 0; k < 7; k++) {
    const tg_tensor decay = tg_exp(tg_mul_scalar(xs, -value_at(rates, k % 3)));
    tg_tensor v = k < 3 ? decay : k < 6 ? tg_mul(decay, xs) : tg_normal(t, TG_F64, tg_shape(xs), 0, 1);
    for (int j = 0; j < 2 * k; j++) v = tg_sub(v, tg_mul(basis[j % k], tg_matmul(basis[j % k], v)));
    basis[k] = tg_div(v, tg_norm(v));
  }
  ys = tg_add(decays(heights, rates), tg_mul_scalar(basis[6], 0.25));
  start_at(VECTOR(TG_F64, 1, 1, 1), VECTOR(TG_F64, 0.1, 1, 10));
  const tg_least_squares_result result = tg_least_squares(t, decay_misses, &(double){1}, PLAIN);
  EXPECT_SAME(a, heights, 1e-11);
  EXPECT_SAME(b, rates, 1e-11);
  cr_expect_float_eq(result.loss, 0.0625, 1e-14);
}

static tg_tensor saturation_misses(void *context) {
  (void)context;
  return tg_sub(tg_mul(a, tg_expm1(tg_neg(tg_mul(b, xs)))), ys);
}

// The first undamped step makes the rate so large that it no longer matters.
Test(least_squares, does_not_jump_onto_a_plateau) {
  xs = tg_arange(t, TG_F64, 1, 11, 1);
  ys = tg_mul_scalar(tg_expm1(tg_mul_scalar(xs, -0.5)), 200);
  start_at(VECTOR(TG_F64, 1), VECTOR(TG_F64, 1));
  tg_least_squares(t, saturation_misses, NULL, PLAIN);
  EXPECT_CLOSE(a, 1e-12, 200);
  EXPECT_CLOSE(b, 1e-12, 0.5);
}

// A steep penalty on a above 5, and a miss that nothing can mend.
static tg_tensor penalised(void *context) {
  (void)context;
  const tg_tensor parts[] = {tg_mul_scalar(tg_relu(tg_sub_scalar(a, 5)), 1e4), tg_sub_scalar(a, 2), tg_sub_scalar(b, 3),
                             VECTOR(TG_F64, 1000)};
  return tg_concat(parts, 4, 0);
}

Test(least_squares, crosses_a_kink_where_a_penalty_ends) {
  start_at(VECTOR(TG_F64, 6), VECTOR(TG_F64, 0));
  tg_least_squares(t, penalised, NULL, PLAIN);
  EXPECT_CLOSE(a, 1e-10, 2);
  EXPECT_CLOSE(b, 1e-10, 3);
}

static tg_tensor line_misses(void *context) {
  (void)context;
  return tg_sub(tg_add(tg_sum(a), tg_mul(b, xs)), ys);
}

// For x = 1 to 5: mean 3 and Sxx 10. The line is 2.2 + 0.6 x, and the loss 2.4, so s^2 is 0.8.
static void make_line(tg_dtype dtype, double x_unit, double y_unit) {
  xs = tg_mul_scalar(VECTOR(dtype, 1, 2, 3, 4, 5), x_unit);
  ys = tg_mul_scalar(VECTOR(dtype, 2, 4, 5, 4, 5), y_unit);
}
#define INTERCEPT_ERROR sqrt(0.8 * (1.0 / 5 + 3.0 * 3 / 10))
#define SLOPE_ERROR sqrt(0.8 / 10)

Test(least_squares, standard_errors_of_a_line_are_the_closed_form_in_any_units) {
  const double units[][2] = {{1, 1}, {1e-100, 1e160}, {1e100, 1e-170}, {1e250, 1}, {1e-20, 1e10}};
  const tg_mark mark = tg_tape_mark(t);
  for (int i = 0; i < 5; i++) {
    const tg_dtype dtype = i == 4 ? TG_F32 : TG_F64;
    const double x_unit = units[i][0], y_unit = units[i][1], tolerance = dtype == TG_F32 ? 1e-5 : 1e-13;
    make_line(dtype, x_unit, y_unit);
    start_at(VECTOR(dtype, 0), VECTOR(dtype, 0));
    const tg_least_squares_result result = tg_least_squares(t, line_misses, NULL, PLAIN);
    EXPECT_CLOSE(a, tolerance, 2.2 * y_unit);
    EXPECT_CLOSE(b, tolerance, 0.6 * y_unit / x_unit);
    EXPECT_CLOSE(result.standard_errors, tolerance, INTERCEPT_ERROR * y_unit, SLOPE_ERROR * y_unit / x_unit);
    tg_tape_rewind(t, mark);
  }
}

Test(least_squares, what_the_data_do_not_determine_has_an_infinite_error) {
  make_line(TG_F64, 1, 1);
  start_at(VECTOR(TG_F64, 1, 7), VECTOR(TG_F64, 0));
  const tg_tensor unused = tg_param("unused", VECTOR(TG_F64, 4));
  EXPECT_CLOSE(tg_least_squares(t, line_misses, NULL, PLAIN).standard_errors, 1e-6, INFINITY, INFINITY, SLOPE_ERROR,
               INFINITY);
  EXPECT_CLOSE(tg_sum(a), 1e-7, 2.2);
  cr_expect_lt(tg_item(tg_max(tg_abs(a))), 8);
  EXPECT_VALUES(unused, 4);
  xs = VECTOR(TG_F64, 1, 2), ys = VECTOR(TG_F64, 3, 5);
  EXPECT_VALUES(tg_least_squares(t, line_misses, NULL, PLAIN).standard_errors, INFINITY, INFINITY, INFINITY, INFINITY);
  EXPECT_CLOSE(b, 1e-13, 2);
}

Test(least_squares, a_frozen_parameter_keeps_its_value_and_its_place) {
  make_line(TG_F64, 1, 1);
  start_at(VECTOR(TG_F64, 2.2), VECTOR(TG_F64, 0));
  tg_set_frozen(t, "a", true);
  EXPECT_CLOSE(tg_least_squares(t, line_misses, NULL, PLAIN).standard_errors, 1e-13, 0, sqrt(2.4 / 4 / 55));
  EXPECT_VALUES(a, 2.2);
}

// Least at a = 0.001, and NaN where the first step lands.
static tg_tensor logarithm(void *context) {
  (void)context;
  return tg_add(tg_log(tg_mul_scalar(a, 1000)), tg_mul(b, tg_normal(t, TG_F64, TG_DIMS(9), 0, 1)));
}

Test(least_squares, backs_off_from_nan_and_leaves_the_tape_as_it_was) {
  start_at(VECTOR(TG_F64, 5), VECTOR(TG_F64, 1));
  tg_set_grad(a, VECTOR(TG_F64, 7));
  tg_tape_set_recording(t, false);
  const uint32_t before = node_count();
  tg_least_squares_result result =
      tg_least_squares(t, logarithm, NULL, (tg_least_squares_options){.max_iterations = 2});
  cr_expect(result.stop == TG_LBFGS_ITERATION_LIMIT && result.iterations == 2);
  cr_expect_eq(node_count(), before + 1);
  cr_expect_not(tg_tape_set_recording(t, true));
  cr_expect_float_eq(result.loss, tg_item(tg_sum(tg_square(logarithm(NULL)))), 1e-12 * result.loss);
  result = tg_least_squares(t, logarithm, NULL, (tg_least_squares_options){.gradient_tolerance = 1e-6});
  cr_expect(result.stop == TG_LBFGS_SMALL_GRADIENT && result.largest_gradient <= 1e-6);
  EXPECT_CLOSE(a, 1e-7, 0.001);
  EXPECT_VALUES(tg_grad(a), 7);
}

static tg_tensor fails_later(void *calls_left) {
  return --*(int *)calls_left ? logarithm(NULL) : tg_reshape(a, TG_DIMS(2));
}
static tg_tensor given(void *residuals) { return *(tg_tensor *)residuals; }
static tg_tensor none(void *context) { return (void)context, tg_mul(a, tg_zeros(t, TG_F64, TG_DIMS(0), NULL)); }
static tg_tensor root(void *context) { return (void)context, tg_sqrt(tg_sub_scalar(a, 5)); }
static tg_tensor pole(void *context) { return (void)context, tg_log(tg_sub_scalar(a, 5)); }

Test(least_squares, an_error_restores_the_first_values) {
  start_at(VECTOR(TG_F64, 5), VECTOR(TG_F64, 1));
  cr_expect_eq(tg_least_squares(t, fails_later, &(int){12}, PLAIN).stop, TG_LBFGS_ERROR);
  EXPECT_ERROR(0, TG_ERROR_SHAPE, "reshape: ");
  tg_tensor constant = VECTOR(TG_F64, 1), integer = VECTOR(TG_I32, 1);
  EXPECT_ERROR(tg_least_squares(t, given, &constant, PLAIN), TG_ERROR_ARGUMENT, "constant");
  EXPECT_ERROR(tg_least_squares(t, given, &integer, PLAIN), TG_ERROR_DTYPE, "i32");
  EXPECT_ERROR(tg_least_squares(t, none, NULL, PLAIN), TG_ERROR_SHAPE, "no residuals");
  EXPECT_ERROR(tg_least_squares(t, root, NULL, PLAIN), TG_ERROR_NOT_FINITE, "slope is not finite");
  EXPECT_ERROR(tg_least_squares(t, pole, NULL, PLAIN), TG_ERROR_NOT_FINITE, "a residual is not finite");
  EXPECT_ERROR(tg_least_squares(t, NULL, NULL, PLAIN), TG_ERROR_ARGUMENT, "null");
  EXPECT_VALUES(a, 5);
  tg_param("large", tg_zeros(t, TG_F32, TG_DIMS(100000), NULL));
  tg_tape_set_memory_limit(t, 1 << 26);
  EXPECT_ERROR(tg_least_squares(t, logarithm, NULL, PLAIN), TG_ERROR_MEMORY, "limit");
  cr_expect_eq(tg_least_squares(NULL, logarithm, NULL, PLAIN).stop, TG_LBFGS_ERROR);
}
