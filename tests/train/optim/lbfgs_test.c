#include "tests/support/expect.h"

TAPE_SUITE(lbfgs);

static const tg_lbfgs_options PLAIN = {0};
static tg_tensor a, b, xs, ys;

static void start_at(tg_dtype dtype, double first, double second) {
  a = tg_param("a", VECTOR(dtype, first));
  b = tg_param("b", VECTOR(dtype, second));
}

// (1 - a)^2 + 100 (b - a^2)^2, least at (1, 1)
static tg_tensor rosenbrock(void *scale) {
  const tg_tensor valley = tg_mul_scalar(tg_square(tg_sub(b, tg_square(a))), 100);
  return tg_mul_scalar(tg_add(tg_square(tg_scalar_sub(1, a)), valley), scale ? *(double *)scale : 1);
}

Test(lbfgs, finds_rosenbrocks_minimum_at_any_scale_of_the_loss) {
  for (int exponent = -280; exponent <= 300; exponent += 10) {
    const tg_mark mark = tg_tape_mark(t);
    double scale = pow(10, exponent);
    start_at(TG_F64, -1.2, 1);
    const tg_lbfgs_result result = tg_lbfgs(t, rosenbrock, &scale, PLAIN);
    cr_expect(result.stop == TG_LBFGS_SMALL_GRADIENT || result.stop == TG_LBFGS_NO_LOWER_LOSS);
    cr_expect_lt(result.iterations, 100);
    EXPECT_CLOSE(a, 1e-9, 1);
    EXPECT_CLOSE(b, 1e-9, 1);
    tg_tape_rewind(t, mark);
  }
}

static tg_tensor in_other_units(void *unit) {
  const tg_tensor x = tg_div_scalar(a, *(double *)unit), y = tg_div_scalar(b, *(double *)unit);
  return tg_add(tg_cosh(tg_sub_scalar(x, 3)), tg_square(tg_add(x, y)));
}

Test(lbfgs, finds_a_minimum_at_any_scale_of_the_parameters) {
  start_at(TG_F64, 0, 0);
  for (int exponent = -200; exponent <= 200; exponent += 50) {
    double unit = pow(10, exponent);
    tg_assign(a, VECTOR(TG_F64, unit));
    tg_assign(b, VECTOR(TG_F64, 0));
    tg_lbfgs(t, in_other_units, &unit, PLAIN);
    EXPECT_CLOSE(a, 1e-7, 3 * unit);
    EXPECT_CLOSE(b, 1e-7, -3 * unit);
  }
}

Test(lbfgs, stops_as_asked_and_leaves_the_tape_as_it_was) {
  start_at(TG_F32, -1.2, 1);
  tg_set_grad(a, VECTOR(TG_F32, 7));
  const tg_mark before = tg_tape_mark(t);
  tg_tape_set_recording(t, false);
  tg_lbfgs_result result = tg_lbfgs(t, rosenbrock, NULL, (tg_lbfgs_options){.max_iterations = 3});
  cr_expect(result.stop == TG_LBFGS_ITERATION_LIMIT && result.iterations == 3);
  cr_expect_eq(tg_tape_mark(t).index, before.index);
  cr_expect_not(tg_tape_set_recording(t, true));
  cr_expect_eq(result.loss, tg_item(rosenbrock(NULL)));
  EXPECT_VALUES(tg_grad(a), 7);
  result = tg_lbfgs(t, rosenbrock, NULL, (tg_lbfgs_options){.gradient_tolerance = 1e-3});
  cr_expect(result.stop == TG_LBFGS_SMALL_GRADIENT && result.largest_gradient <= 1e-3);
  EXPECT_CLOSE(a, 3e-3, 1);
}

Test(lbfgs, frozen_parameters_are_left_out) {
  start_at(TG_F64, 3, 0);
  tg_set_frozen(t, "a", true);
  tg_lbfgs(t, rosenbrock, NULL, PLAIN);
  EXPECT_VALUES(a, 3);
  EXPECT_CLOSE(b, 1e-9, 9);
}

static tg_tensor decay_error(void *context) {
  (void)context;
  return tg_sum(tg_square(tg_sub(tg_mul(a, tg_exp(tg_mul(b, xs))), ys)));
}

Test(lbfgs, fits_a_badly_scaled_curve) {
  xs = VECTOR(TG_F64, 0, 100, 200, 400, 800, 1600);
  ys = tg_mul_scalar(tg_exp(tg_mul_scalar(xs, -0.002)), 5000);
  start_at(TG_F64, 1000, -0.0001);
  tg_lbfgs(t, decay_error, NULL, PLAIN);
  EXPECT_CLOSE(a, 1e-7, 5000);
  EXPECT_CLOSE(b, 1e-7, -0.002);
}

// 1000 a - ln a + noise: least at 0.001, and NaN where the first step lands
static tg_tensor barrier(void *context) {
  (void)context;
  return tg_add(tg_sub(tg_mul_scalar(a, 1000), tg_log(a)), tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1));
}

Test(lbfgs, backs_off_from_nan_and_repeats_random_numbers) {
  start_at(TG_F64, 0.5, 4);
  tg_lbfgs(t, barrier, NULL, PLAIN);
  EXPECT_CLOSE(a, 1e-6, 0.001);
  EXPECT_VALUES(b, 4);
  tg_assign(a, VECTOR(TG_F64, -1));
  EXPECT_ERROR(tg_lbfgs(t, barrier, NULL, PLAIN), TG_ERROR_NOT_FINITE, "loss is not finite");
}

static tg_tensor fails_later(void *calls_left) {
  return --*(int *)calls_left ? rosenbrock(NULL) : tg_reshape(a, TG_DIMS(2));
}
static tg_tensor given(void *loss) { return *(tg_tensor *)loss; }
static tg_tensor rewinds(void *mark) {
  tg_tape_rewind(t, *(tg_mark *)mark);
  return tg_scalar_variable(t, 1);
}

Test(lbfgs, an_error_restores_the_first_values) {
  tg_mark empty = tg_tape_mark(t);
  start_at(TG_F64, -1.2, 1);
  int calls_left = 10;
  cr_expect_eq(tg_lbfgs(t, fails_later, &calls_left, PLAIN).stop, TG_LBFGS_ERROR);
  EXPECT_ERROR(0, TG_ERROR_SHAPE, "reshape: ");
  cr_expect_eq(calls_left, 0);
  tg_tensor loss = rosenbrock(NULL);
  EXPECT_ERROR(tg_lbfgs(t, given, &loss, PLAIN), TG_ERROR_STALE, "overwritten");
  loss = VECTOR(TG_F64, 1);
  EXPECT_ERROR(tg_lbfgs(t, given, &loss, PLAIN), TG_ERROR_ARGUMENT, "constant");
  EXPECT_ERROR(tg_lbfgs(t, NULL, NULL, PLAIN), TG_ERROR_ARGUMENT, "null");
  EXPECT_ERROR(tg_lbfgs(t, rosenbrock, NULL, (tg_lbfgs_options){.history = -1}), TG_ERROR_ARGUMENT, "history");
  tg_tape_set_memory_limit(t, tg_tape_memory(t));
  EXPECT_ERROR(tg_lbfgs(t, rosenbrock, NULL, (tg_lbfgs_options){.history = 1000}), TG_ERROR_MEMORY, "limit");
  tg_tape_set_memory_limit(t, SIZE_MAX);
  EXPECT_VALUES(a, -1.2);
  EXPECT_ERROR(tg_lbfgs(t, rewinds, &empty, PLAIN), TG_ERROR_ARGUMENT, "mark of its own");
  cr_expect_eq(tg_lbfgs(NULL, rosenbrock, NULL, PLAIN).stop, TG_LBFGS_ERROR);
}
