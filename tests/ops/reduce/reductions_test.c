// Reductions at their edges: long sums, huge and tiny values, zeros, ties, empty axes and integers.
#include <float.h>

#include "engine/parallel.h"
#include "tests/support/both_sweeps.h"

TAPE_SUITE(reductions);

static double largest_in(tg_dtype dtype) { return dtype == TG_F64 ? DBL_MAX : FLT_MAX; }

// ---- Sums ----

Test(reductions, f32_ones_sum_exactly_along_any_axis) {
  const int64_t count = 1 << 25;
  const tg_tensor ones = tg_full(t, TG_F32, TG_DIMS(count, 2), 1);
  EXPECT_VALUES(tg_sum(ones), 2.0 * count);
  EXPECT_VALUES(tg_sum_over(ones, TG_DIMS(0), false), count, count);
  EXPECT_VALUES(tg_sum_over(tg_reshape(ones, TG_DIMS(2, count)), TG_DIMS(1), false), count, count);
  EXPECT_VALUES(tg_mean_over(tg_reshape(ones, TG_DIMS(-1, 2, 64)), TG_DIMS(0, 2), false), 1, 1);
  const tg_tensor half = tg_borrow(t, TG_F32, TG_DIMS(count), tg_data(ones));
  cr_expect_eq(value_at(tg_cumsum(half, 0), count - 1), count);
}

Test(reductions, long_rows_do_not_drift) {
  const int64_t count = 1 << 19;
  FOR_EACH_REAL(dtype) {
    const tg_mark start = tg_tape_mark(t);
    const tg_tensor x = tg_full(t, dtype, TG_DIMS(count), 0.1);
    const double each = value_at(x, 0);
    EXPECT_VALUES(tg_sum(x), each * count);
    EXPECT_VALUES(tg_mean_over(tg_reshape(x, TG_DIMS(-1, 2)), TG_DIMS(0), false), each, each);
    EXPECT_VALUES(tg_select(tg_cumsum(x, 0), 0, -1), each * count);
    EXPECT_CLOSE(tg_norm(x), close_in(dtype), each * sqrt(count));
    EXPECT_VALUES(tg_var(x, 1), 0);
    EXPECT_CLOSE(tg_logsumexp(x), close_in(dtype), each + log(count));
    tg_tape_rewind(t, start);
  }
}

// Whole numbers, so that the integer sums are exactly what the floats should give.
Test(reductions, float_sums_match_integer_sums_across_tiles) {
  const tg_dims shapes[] = {TG_DIMS(3, 70, 531), TG_DIMS(2, 40001, 1), TG_DIMS(2, 3, 1, 2, 5, 2, 1, 3)};
  for (int s = 0; s < 3; s++) {
    const tg_tensor whole = tg_uniform(t, TG_I64, shapes[s], -9, 10);
    for (unsigned chosen = 1; chosen < 1U << shapes[s].count; chosen++) {
      const tg_mark start = tg_tape_mark(t);
      tg_dims axes = {0};
      for (int i = 0; i < shapes[s].count; i++) {
        if (chosen >> i & 1) axes.at[axes.count++] = i;
      }
      const tg_tensor expected = tg_sum_over(whole, axes, true), largest = tg_max_over(whole, axes, true);
      FOR_EACH_REAL(dtype) {
        EXPECT_SAME(tg_sum_over(tg_cast(whole, dtype), axes, true), expected, 0);
        EXPECT_SAME(tg_max_over(tg_cast(whole, dtype), axes, true), largest, 0);
      }
      tg_tape_rewind(t, start);
    }
  }
}

Test(reductions, sums_and_their_gradients_do_not_depend_on_threads) {
  const tg_tensor x = tg_variable_from(tg_uniform(t, TG_F64, TG_DIMS(23, 10007), -1, 1));
  for (int axis = 0; axis < 2; axis++) {
    tgi_limit_threads(1);
    const tg_tensor sums = tg_sum_over(x, TG_DIMS(axis), true);
    tgi_limit_threads(3);
    EXPECT_SAME(tg_sum_over(x, TG_DIMS(axis), true), sums, 0);
    EXPECT_SAME_GRADIENT(sums, sums, x, tg_broadcast_to(sums, tg_shape(x)), 0);
  }
}

Test(reductions, sums_overflow_only_if_their_result_does) {
  FOR_EACH_REAL(dtype) {
    const double big = largest_in(dtype), least = dtype == TG_F64 ? DBL_TRUE_MIN : FLT_TRUE_MIN;
    EXPECT_VALUES(tg_sum(VECTOR(dtype, big, big, -big)), big);
    EXPECT_VALUES(tg_cumsum(VECTOR(dtype, big, big, -big), 0), big, INFINITY, big);
    EXPECT_VALUES(tg_mean(tg_full(t, dtype, TG_DIMS(64), big)), big);
    EXPECT_VALUES(tg_mean_over(TENSOR(dtype, TG_DIMS(2, 2), big, least, big, least), TG_DIMS(0), false), big, least);
    EXPECT_VALUES(
        tg_sum_over(TENSOR(dtype, TG_DIMS(2, 3), INFINITY, INFINITY, NAN, 1, -INFINITY, 1), TG_DIMS(0), false),
        INFINITY, NAN, NAN);
  }
}

// ---- Products ----

Test(reductions, products_leave_the_range_and_return) {
  FOR_EACH_REAL(dtype) {
    const double big = dtype == TG_F64 ? 0x1p1000 : 0x1p100, small = 1 / big;
    const tg_tensor x = VARIABLE(dtype, big, big, small, small), tiny = VARIABLE(dtype, small, small);
    EXPECT_VALUES(tg_prod(x), 1);
    EXPECT_GRADIENT(tg_prod(x), TG_NONE, x, 0, small, small, big, big);
    EXPECT_VALUES(tg_cumprod(x, 0), big, INFINITY, big, 1);
    EXPECT_GRADIENT(tg_cumprod(x, 0), VECTOR(dtype, 0, 0, 0, 1), x, 0, small, small, big, big);
    EXPECT_VALUES(tg_prod(tiny), 0);
    EXPECT_GRADIENT(tg_prod(tiny), TG_NONE, tiny, 0, small, small);
    EXPECT_VALUES(tg_hessian(tg_prod(tiny), tiny), 0, 1, 1, 0);
    const tg_tensor up = tg_full(t, dtype, TG_DIMS(100), big);
    EXPECT_VALUES(tg_prod(tg_concat((const tg_tensor[]){up, tg_reciprocal(up)}, 2, 0)), 1);
  }
  EXPECT_VALUES(tg_prod(VECTOR(TG_F32, 0, INFINITY)), NAN);
  EXPECT_CLOSE(tg_prod(tg_full(t, TG_F64, TG_DIMS(100000), 1.0001)), 1e-15, pow(1.0001, 100000));
}

Test(reductions, products_with_zeros_have_every_derivative) {
  const tg_tensor one_zero = VARIABLE(TG_F64, 2, 0, 3), two_zeros = VARIABLE(TG_F64, 0, 0, 3);
  EXPECT_GRADIENT(tg_prod(one_zero), TG_NONE, one_zero, 0, 0, 6, 0);
  EXPECT_GRADIENT(tg_cumprod(one_zero, 0), TG_NONE, one_zero, 0, 1, 8, 0);
  EXPECT_GRADIENT(tg_prod(two_zeros), TG_NONE, two_zeros, 0, 0, 0, 0);
  EXPECT_VALUES(tg_hessian(tg_prod(two_zeros), two_zeros), 0, 3, 0, 3, 0, 0, 0, 0, 0);
  EXPECT_VALUES(tg_hessian(tg_sum(tg_cumprod(two_zeros, 0)), two_zeros), 0, 4, 0, 4, 0, 0, 0, 0, 0);

  // Derivative n of x^n is n!, and the limit is an error rather than an exponential cost.
  const tg_tensor x = tg_scalar_variable(t, 0);
  tg_tensor y = tg_prod(tg_broadcast_to(x, TG_DIMS(11)));
  for (int order = 1; order <= 11; order++) y = tg_derivative(y, x);
  EXPECT_VALUES(y, 39916800);
  EXPECT_ERROR(tg_derivative(y, x), TG_ERROR_ARGUMENT, "up to order 11");
}

// ---- Spread ----

// x = (1, 2, 3, 6) unit has mean 3 unit, and squared deviations that sum to 14 unit^2.
static void expect_spread(tg_dtype dtype, double offset, double unit) {
  const tg_tensor x = VARIABLE(dtype, offset + unit, offset + 2 * unit, offset + 3 * unit, offset + 6 * unit);
  const double tolerance = close_in(dtype), root = sqrt(14 * 4.0);
  EXPECT_CLOSE(tg_var(x, 0), tolerance, value_at(VECTOR(dtype, 3.5 * unit * unit), 0));
  EXPECT_GRADIENT(tg_var(x, 0), TG_NONE, x, tolerance, -unit, -unit / 2, 0, 1.5 * unit);
  EXPECT_CLOSE(tg_std(x, 0), tolerance, sqrt(3.5) * unit);
  EXPECT_SAME_GRADIENT(tg_std(x, 0), TG_NONE, x, VECTOR(TG_F64, -2 / root, -1 / root, 0, 3 / root), tolerance);
  if (offset != 0) return;
  const double length = sqrt(50);
  EXPECT_CLOSE(tg_norm(x), tolerance, length * unit);
  EXPECT_GRADIENT(tg_norm(x), TG_NONE, x, tolerance, 1 / length, 2 / length, 3 / length, 6 / length);
  // The first row of the Hessian is ((1, 0, 0, 0) - x x[0] / 50 unit^2) / norm.
  const double scale = 1 / (50 * length) / unit;
  if (unit < 0x1p100) {
    EXPECT_CLOSE(tg_hvp(tg_norm(x), x, VECTOR(dtype, 1, 0, 0, 0)), tolerance, 49 * scale, -2 * scale, -3 * scale,
                 -6 * scale);
  }
}

Test(reductions, spread_holds_at_every_scale_and_offset) {
  FOR_EACH_REAL(dtype) {
    const int most = dtype == TG_F64 ? 1020 : 124;
    for (int step = -4; step <= 4; step++) {
      const double unit = ldexp(1, most * step / 4);
      expect_spread(dtype, 0, unit);
      if (step < 4) expect_spread(dtype, unit * (dtype == TG_F64 ? 0x1p52 : 0x1p23), unit);
    }
    const double big = largest_in(dtype);
    EXPECT_CLOSE(tg_std(VECTOR(dtype, big, -big, -big, -big), 0), close_in(dtype), sqrt(0.75) * big);
    EXPECT_VALUES(tg_var(VECTOR(dtype, big, big, big), 1), 0);
  }
}

Test(reductions, one_step_in_a_long_row_is_measured) {
  enum { COUNT = 10007 };
  FOR_EACH_REAL(dtype) {
    const double level = dtype == TG_F64 ? 7e15 : 1.3e7;
    const tg_tensor x = tg_pad(VECTOR(dtype, level + 1), TG_DIMS(COUNT - 1, 0), level);
    EXPECT_CLOSE(tg_var(x, 1), close_in(dtype), 1.0 / COUNT);
  }
}

Test(reductions, roots_have_gradient_zero_at_zero) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor zeros = VARIABLE(dtype, 0, 0), level = VARIABLE(dtype, 0.1, 0.1, 0.1);
    EXPECT_GRADIENT(tg_norm(zeros), TG_NONE, zeros, 0, 0, 0);
    EXPECT_VALUES(tg_hessian(tg_norm(zeros), zeros), NAN, NAN, NAN, NAN);
    EXPECT_GRADIENT(tg_std(level, 1), TG_NONE, level, 0, 0, 0, 0);
    EXPECT_VALUES(tg_hessian(tg_var(zeros, 1), zeros), 1, -1, -1, 1);
    EXPECT_VALUES(tg_norm(VECTOR(dtype, 1, -INFINITY)), INFINITY);
    EXPECT_VALUES(tg_norm(VECTOR(dtype, NAN, 1)), NAN);
    EXPECT_VALUES(tg_var(VECTOR(dtype, 1, INFINITY), 1), NAN);
    EXPECT_VALUES(tg_var(VECTOR(dtype, 1), 1), NAN);
    EXPECT_VALUES(tg_var(VECTOR(dtype, 1, 2), 3), INFINITY);
  }
}

Test(reductions, every_row_has_a_direction) {
  FOR_EACH_REAL(dtype) {
    const double big = largest_in(dtype);
    const tg_tensor rows = TENSOR(dtype, TG_DIMS(3, 2), big, -big, 3e-30, 4e-30, 0, 2), zeros = VARIABLE(dtype, 0, 0);
    EXPECT_CLOSE(tg_normalize(rows, -1, 0), close_in(dtype), M_SQRT1_2, -M_SQRT1_2, 0.6, 0.8, 0, 1);
    EXPECT_GRADIENT(tg_normalize(zeros, 0, 0.25), TG_NONE, zeros, 0, 4, 4);
    EXPECT_VALUES(tg_hessian(tg_sum(tg_normalize(zeros, 0, 0.25)), zeros), 0, 0, 0, 0);
  }
  EXPECT_VALUES(tg_normalize(VECTOR(TG_F16, 0, 0), 0, 1e-12), 0, 0);
  EXPECT_ERROR(tg_normalize(VECTOR(TG_F32, 1), 0, -1), TG_ERROR_ARGUMENT, "eps is -1");
  EXPECT_ERROR(tg_normalize(VECTOR(TG_F32, 1), 1, 0), TG_ERROR_SHAPE, "normalize: axis 1");
}

static tg_tensor second_derivative(bool recorded, tg_tensor y, tg_tensor x) {
  return gradient_by(recorded, tg_derivative(y, x), TG_NONE, x);
}

Test(reductions, a_kink_has_no_second_derivative) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 0), line = tg_mul(x, VECTOR(dtype, 1, 2));
    const tg_tensor lengths[] = {tg_norm(line), tg_std(line, 1), tg_hypot(x, tg_add(x, x))};
    for (int i = 0; i < 6; i++) {
      EXPECT_VALUES(second_derivative(i % 2, lengths[i / 2], x), NAN);
      EXPECT_VALUES(second_derivative(i % 2, tg_square(lengths[i / 2]), x), NAN);
    }
    const tg_tensor rows = tg_variable_from(TENSOR(dtype, TG_DIMS(2, 2), 0, 0, 0, 2));
    const tg_tensor norms = tg_norm_over(rows, TG_DIMS(1), false);
    EXPECT_VALUES(second_derivative(true, tg_sum(norms), rows), NAN, NAN, 0.5, 0);
    EXPECT_VALUES(second_derivative(true, tg_select(norms, 0, 1), rows), 0, 0, 0.5, 0);
  }
}

// Each of these has a finite slope that is not 0, and meets a slope that only happens to be 0 on the way.
Test(reductions, a_chance_zero_does_not_beat_infinity) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 0), zero = VECTOR(dtype, 0), two = VECTOR(dtype, 2);
    const tg_tensor far = tg_concat((const tg_tensor[]){tg_sub_scalar(x, 1000), zero}, 2, 0);
    const tg_tensor logs = tg_log(tg_concat((const tg_tensor[]){x, two}, 2, 0));
    const tg_tensor ys[] = {tg_cos(tg_sqrt(tg_prod(tg_concat((const tg_tensor[]){x, two}, 2, 0)))),
                            tg_prod(tg_broadcast_to(tg_sqrt(x), TG_DIMS(2))),
                            tg_mse_loss(tg_sqrt(x), zero),
                            tg_var(tg_concat((const tg_tensor[]){tg_sqrt(x), zero}, 2, 0), 0),
                            tg_log(tg_select(tg_softmax(far, 0), 0, 0)),
                            tg_select(tg_softmax(logs, 0), 0, 0),
                            tg_logsumexp(logs)};
    for (int i = 0; i < 7; i++) EXPECT_GRADIENT(ys[i], TG_NONE, x, 0, NAN);
    EXPECT_GRADIENT(tg_sqrt(tg_prod(tg_concat((const tg_tensor[]){x, zero}, 2, 0))), TG_NONE, x, 0, 0);
    EXPECT_GRADIENT(tg_max(tg_concat((const tg_tensor[]){tg_sqrt(x), two}, 2, 0)), TG_NONE, x, 0, 0);
  }
}

// ---- Extremes ----

Test(reductions, ties_share_and_nan_wins) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 0, -1, 0, -1, -1, 0, 0, -1, -1), with_nan = VARIABLE(dtype, 1, NAN, 9, NAN);
    EXPECT_GRADIENT(tg_max(x), TG_NONE, x, 0, 0.25, 0, 0.25, 0, 0, 0.25, 0.25, 0, 0);
    EXPECT_GRADIENT(tg_min(x), tg_full(t, dtype, TG_NO_DIMS, 5), x, 0, 0, 1, 0, 1, 1, 0, 0, 1, 1);
    EXPECT_VALUES(tg_argmin(x, 0), 1);
    EXPECT_VALUES(tg_max(with_nan), NAN);
    EXPECT_VALUES(tg_min(with_nan), NAN);
    EXPECT_VALUES(tg_argmax(with_nan, 0), 1);
    EXPECT_GRADIENT(tg_max(with_nan), TG_NONE, with_nan, 0, 0, 0.5, 0, 0.5);
    EXPECT_VALUES(tg_argmax(VECTOR(dtype, -INFINITY, -INFINITY), 0), 0);
  }
}

// ---- Types and shapes ----

Test(reductions, types_follow_pytorch) {
  const tg_tensor small = VECTOR(TG_I8, 100, -3, 100), truths = VECTOR(TG_BOOL, 1, 0, 1);
  const tg_tensor wide[] = {tg_sum(small), tg_prod(small), tg_cumsum(truths, 0), tg_cumprod(small, 0),
                            tg_argmax(VECTOR(TG_F16, 1, 2), 0)};
  for (int i = 0; i < 5; i++) cr_expect_eq(tg_dtype_of(wide[i]), TG_I64);
  EXPECT_VALUES(wide[0], 197);
  EXPECT_VALUES(wide[1], -30000);
  EXPECT_VALUES(wide[2], 1, 1, 2);
  EXPECT_VALUES(wide[3], 100, -300, -30000);
  EXPECT_VALUES(tg_min(small), -3);
  cr_expect_eq(tg_dtype_of(tg_min(small)), TG_I8);
  cr_expect_eq(tg_dtype_of(tg_max(truths)), TG_BOOL);
  cr_expect_eq(tg_dtype_of(tg_mean(small)), TG_F32);
  cr_expect_eq(tg_dtype_of(tg_all(small)), TG_BOOL);
  EXPECT_VALUES(tg_all(VECTOR(TG_F64, NAN, 1e-300)), 1);
  const int64_t close[] = {INT64_MAX - 1, INT64_MAX};
  EXPECT_VALUES(tg_argmax(tg_constant(t, TG_I64, TG_DIMS(2), close), 0), 1);

  const tg_tensor halves = tg_variable_from(tg_full(t, TG_F16, TG_DIMS(4096), 32)), mean = tg_mean(halves);
  cr_expect_eq(tg_dtype_of(mean), TG_F16);
  EXPECT_VALUES(mean, 32);
  EXPECT_SAME_GRADIENT(mean, TG_NONE, halves, tg_full(t, TG_F16, TG_DIMS(4096), 1.0 / 4096), 0);
}

Test(reductions, empty_axes_follow_pytorch) {
  const tg_tensor x = tg_variable(t, TG_F32, TG_DIMS(2, 0), NULL);
  const tg_dims last = TG_DIMS(1);
  const struct {
    tg_tensor y;
    double value;
  } results[] = {{tg_sum_over(x, last, false), 0},     {tg_mean_over(x, last, false), NAN},
                 {tg_prod_over(x, last, false), 1},    {tg_logsumexp_over(x, last, false), -INFINITY},
                 {tg_norm_over(x, last, false), 0},    {tg_var_over(x, last, false, 0), NAN},
                 {tg_std_over(x, last, false, 1), NAN}};
  for (int i = 0; i < 7; i++) {
    EXPECT_VALUES(results[i].y, results[i].value, results[i].value);
    EXPECT_SAME_GRADIENT(results[i].y, TG_NONE, x, x, 0);
  }
  EXPECT_VALUES(tg_any(x), 0);
  EXPECT_VALUES(tg_all(x), 1);
  EXPECT_SAME_GRADIENT(tg_max_over(x, TG_DIMS(0), false), TG_NONE, x, x, 0);
  EXPECT_ERROR(tg_max(x), TG_ERROR_SHAPE, "max: a reduced axis of [2, 0] is empty");
  EXPECT_ERROR(tg_argmin(x, 1), TG_ERROR_SHAPE, "is empty");

  const tg_tensor vast = tg_variable(t, TG_F32, TG_DIMS(1LL << 50, 0), NULL);  // and no loop may run over its rows
  const tg_tensor maps[] = {tg_cumsum(vast, 1), tg_cumprod(vast, 1), tg_softmax(vast, 1)};
  for (int i = 0; i < 3; i++) EXPECT_SHAPE(gradient_by(false, maps[i], TG_NONE, vast), tg_shape(vast));
  EXPECT_VALUES(tg_sum(vast), 0);
}

Test(reductions, rank_0_takes_axis_0_and_other_axes_are_refused) {
  const tg_tensor x = tg_scalar_variable(t, -3), row = VECTOR(TG_F32, 1, 2);
  const tg_tensor same[] = {tg_cumsum(x, 0), tg_cumprod(x, -1), tg_max(x), tg_prod(x), tg_logsumexp(x), tg_mean(x)};
  for (int i = 0; i < 6; i++) {
    EXPECT_SAME(same[i], x, 0);
    EXPECT_GRADIENT(same[i], TG_NONE, x, 0, 1);
  }
  EXPECT_GRADIENT(tg_norm(x), TG_NONE, x, 1e-15, -1);
  EXPECT_VALUES(tg_argmax(x, 0), 0);
  EXPECT_ERROR(tg_mean_over(row, TG_DIMS(1), false), TG_ERROR_SHAPE, "mean_over: axis 1 is out of range");
  EXPECT_ERROR(tg_var_over(row, TG_DIMS(0, -1), false, 1), TG_ERROR_SHAPE, "twice");
  EXPECT_ERROR(tg_cumprod(row, -2), TG_ERROR_SHAPE, "out of range");
  EXPECT_ERROR(tg_any_over(row, (tg_dims){9}, false), TG_ERROR_SHAPE, "9 axes");
}
