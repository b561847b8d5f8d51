// An operation along an axis gives each row what it would give that row alone, however the rows lie in memory.
#include "engine/parallel.h"
#include "engine/shape.h"
#include "tests/support/both_sweeps.h"

TAPE_SUITE(layouts);

static tg_tensor sum(tg_tensor x) { return tg_sum_over(x, TG_DIMS(1), true); }
static tg_tensor mean(tg_tensor x) { return tg_mean_over(x, TG_DIMS(1), true); }
static tg_tensor smallest(tg_tensor x) { return tg_min_over(x, TG_DIMS(1), true); }
static tg_tensor logsumexp(tg_tensor x) { return tg_logsumexp_over(x, TG_DIMS(1), true); }
static tg_tensor softmax(tg_tensor x) { return tg_softmax(x, 1); }
static tg_tensor log_softmax(tg_tensor x) { return tg_log_softmax(x, 1); }
static tg_tensor var(tg_tensor x) { return tg_var_over(x, TG_DIMS(1), true, 0); }
static tg_tensor std(tg_tensor x) { return tg_std_over(x, TG_DIMS(1), true, 0); }
static tg_tensor norm(tg_tensor x) { return tg_norm_over(x, TG_DIMS(1), true); }

typedef tg_tensor along_axis_1(tg_tensor);
static along_axis_1 *const FUNCTIONS[] = {sum, mean, smallest, logsumexp, softmax, log_softmax, var, std, norm};
enum { FUNCTION_COUNT = sizeof FUNCTIONS / sizeof *FUNCTIONS, MOST_ROWS = 64 };

// f of x [outer, size, inner], with one call for each row.
static tg_tensor row_by_row(along_axis_1 *f, tg_tensor x) {
  const tg_dims shape = tg_shape(x);
  const tg_tensor rows = tg_flatten(tg_transpose(x, 1, 2), 0, 1);
  tg_tensor results[MOST_ROWS];
  const int count = (int)(shape.at[0] * shape.at[2]);
  for (int i = 0; i < count; i++) results[i] = f(tg_slice(rows, 0, i, i + 1, 1));
  return tg_transpose(tg_reshape(tg_concat(results, count, 0), TG_DIMS(shape.at[0], shape.at[2], -1)), 1, 2);
}

// Equal to within `tolerance` of each row's largest element, or of 1.
static void expect_rows(tg_tensor got, tg_tensor expected, double tolerance, int function) {
  const tg_tensor same = tg_logical_or(tg_eq(got, expected), tg_logical_and(tg_isnan(got), tg_isnan(expected)));
  const tg_tensor size = tg_clamp(tg_max_over(tg_masked_fill(tg_abs(expected), same, 0), TG_DIMS(1), true), 1, 1e300);
  const tg_tensor is_close = tg_le_scalar(tg_div(tg_abs(tg_sub(got, expected)), size), tolerance);
  cr_expect(tg_item(tg_all(tg_logical_or(same, is_close))) == 1, "function %d on %s, %s, %s", function,
            SHAPE_TEXT((tg_dims[]){tg_shape(got)}), tg_dtype_name(tg_dtype_of(got)), tg_tape_instruction_set(t));
}

// Each function is used twice, so that one closure stores and the other adds.
static void compare(tg_tensor values) {
  const double tolerance = 8 * close_in(tg_dtype_of(values));
  for (int i = 0; i < FUNCTION_COUNT; i++) {
    const tg_mark start = tg_tape_mark(t);
    const tg_tensor x = tg_variable_from(values), y = tg_add(FUNCTIONS[i](x), FUNCTIONS[i](x));
    const tg_tensor expected = tg_mul_scalar(row_by_row(FUNCTIONS[i], x), 2);
    const tg_tensor upstream = tg_uniform(t, tg_dtype_of(y), tg_shape(y), 0.5, 1);
    expect_rows(y, expected, tolerance, i);
    expect_rows(gradient_by(false, y, upstream, x), gradient_by(false, expected, upstream, x), 4 * tolerance, i);
    tg_tape_rewind(t, start);
  }
}

Test(layouts, short_rows_and_columns_match_single_rows) {
  const int64_t sizes[] = {1, 2, 3, 8, 10, 17, 32, 33};
  FOR_EACH_REAL(dtype) {
    for (int i = 0; i < 8; i++) {
      compare(tg_uniform(t, dtype, TG_DIMS(37 - i, sizes[i], 1), -3, 3));
      compare(tg_uniform(t, dtype, TG_DIMS(2, sizes[i], 19 - 2 * i), -3, 3));
    }
  }
}

Test(layouts, a_hard_row_leaves_its_neighbours_alone) {
  FOR_EACH_REAL(dtype) {
    const double big = dtype == TG_F64 ? 0x1p1000 : 0x1p100, level = dtype == TG_F64 ? 0x1p52 : 0x1p23;
    const tg_tensor rows =
        TENSOR(dtype, TG_DIMS(9, 3, 1), 1, 2, 4, big, -big, 0, 1 / big, 0, 3 / big, level, level + 1, level, 0, 0, 0,
               -INFINITY, -INFINITY, -INFINITY, NAN, 1, 2, 0.1, 0.1, 0.1, -INFINITY, 1, 1);
    compare(rows);
    compare(tg_transpose(rows, 0, 2));
    EXPECT_CLOSE(tg_slice(std(rows), 0, 1, 5, 1), close_in(dtype), sqrt(2.0 / 3) * big, sqrt(14.0 / 9) / big,
                 sqrt(2.0 / 9), 0);
  }
}

Test(layouts, long_columns_do_not_drift) {
  const int64_t count = 1 << 17;
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = tg_pad(tg_full(t, dtype, TG_DIMS(1, count, 2), 0.125), TG_DIMS(0, 0, 1, 0), 1);
    const double total = log(exp(1) + (double)count * exp(0.125)), length = sqrt(1 + (double)count / 64);
    EXPECT_CLOSE(logsumexp(x), close_in(dtype), total, total);
    EXPECT_CLOSE(norm(x), close_in(dtype), length, length);
  }
}

Test(layouts, do_not_depend_on_threads) {
  const tg_dims shapes[] = {TG_DIMS(20011, 7, 1), TG_DIMS(501, 9, 35)};
  for (int i = 0; i < 2 * FUNCTION_COUNT; i++) {
    const tg_mark start = tg_tape_mark(t);
    const tg_tensor x = tg_variable_from(tg_uniform(t, TG_F64, shapes[i % 2], -3, 3));
    tgi_limit_threads(1);
    const tg_tensor y = FUNCTIONS[i / 2](x), grad = gradient_by(false, y, y, x);
    tgi_limit_threads(3);
    EXPECT_SAME(FUNCTIONS[i / 2](x), y, 0);
    EXPECT_SAME(gradient_by(false, y, y, x), grad, 0);
    tg_tape_rewind(t, start);
  }
}
