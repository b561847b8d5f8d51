// Views, parts, joins and borders: their edges, types and errors. tests/ops/cases has their ordinary values.
#include "tests/support/expect.h"

TAPE_SUITE(shapes);

// 0, 1, 2, ... in a shape.
static tg_tensor counting(tg_dtype dtype, tg_dims shape) {
  const double numel = (double)tg_numel(tg_zeros(t, TG_BOOL, shape, NULL));
  return tg_reshape(tg_cast(tg_arange(t, TG_I64, 0, numel, 1), dtype), shape);
}

static const tg_dims RANK_8 = {8, {2, 1, 2, 1, 2, 1, 2, 3}};

Test(shapes, views_at_ranks_0_and_8) {
  const tg_tensor scalar = tg_scalar_variable(t, 3), deep = counting(TG_F32, RANK_8);
  EXPECT_SHAPE(tg_squeeze(scalar, -1), TG_NO_DIMS);
  EXPECT_SHAPE(tg_unsqueeze(scalar, -1), TG_DIMS(1));
  EXPECT_SHAPE(tg_flatten(scalar, 0, -1), TG_DIMS(1));
  EXPECT_SHAPE(tg_flatten(deep, 1, -1), TG_DIMS(2, 24));
  EXPECT_SHAPE(tg_flatten(counting(TG_U8, TG_DIMS(0, 2, 3)), 1, 2), TG_DIMS(0, 6));
  EXPECT_ERROR(tg_unsqueeze(deep, 0), TG_ERROR_SHAPE, "no room for another axis");
  EXPECT_ERROR(tg_stack(&deep, 1, 0), TG_ERROR_SHAPE, "no room for another axis");
  EXPECT_ERROR(tg_unsqueeze(scalar, 1), TG_ERROR_SHAPE, "use -1 to 0");
  EXPECT_ERROR(tg_flatten(deep, 3, 2), TG_ERROR_SHAPE, "comes before");
  EXPECT_ERROR(tg_squeeze(deep, 8), TG_ERROR_SHAPE, "use -8 to 7");
  EXPECT_ERROR(tg_reshape(deep, TG_DIMS(-1, 5)), TG_ERROR_SHAPE, "48 elements");
  EXPECT_ERROR(tg_reshape(deep, TG_DIMS(-1, -1)), TG_ERROR_SHAPE, "one size of -1");
  EXPECT_ERROR(tg_broadcast_to(deep, TG_DIMS(3)), TG_ERROR_SHAPE, "does not expand");
  EXPECT_ERROR(tg_permute(deep, TG_DIMS(0, 1)), TG_ERROR_SHAPE, "each axis");
}

Test(shapes, every_type_moves_unchanged) {
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) {
    const tg_tensor x = TENSOR(dtype, TG_DIMS(2, 3), 1, 0, 0, 1, 1, 0), at = VECTOR(TG_U8, 2, 0);
    const tg_tensor results[] = {tg_flip(x, TG_DIMS(1)),  tg_transpose(x, 0, 1),     tg_select(x, 1, 1),
                                 tg_triu(x, 1),           tg_stack(&x, 1, 1),        tg_pad(x, TG_DIMS(1, -2), 1),
                                 tg_masked_fill(x, x, 0), tg_index_select(x, 1, at), tg_sort(x, 1, false, NULL)};
    const double expected[][6] = {{0, 0, 1, 0, 1, 1}, {1, 1, 0, 1, 0, 0}, {0, 1}, {0, 0, 0, 0, 0, 0},
                                  {1, 0, 0, 1, 1, 0}, {1, 1, 1, 1},       {0},    {0, 1, 0, 1},
                                  {0, 0, 1, 0, 1, 1}};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
      cr_expect_eq(tg_dtype_of(results[i]), dtype);
      EXPECT_NO_PROBLEM(compare_values(results[i], 0, expected[i], tg_numel(results[i])));
    }
  }
}

Test(shapes, sixteen_bit_gradients_add_up_in_f32) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_BF16, 1, 2, 3));
  const tg_tensor part = tg_slice(tg_concat((const tg_tensor[]){x, x}, 2, 0), 0, 1, 5, 1);
  tg_backward(tg_sum(tg_cast(tg_index_select(part, 0, tg_full(t, TG_I32, TG_DIMS(512), 3)), TG_F32)));
  EXPECT_VALUES(tg_grad(x), 0, 512, 0);  // bf16 itself stops counting at 256
}

// Sizes on both sides of a vector and of a transposed block.
Test(shapes, large_permutations) {
  const tg_dims shape = TG_DIMS(67, 5, 130),
                orders[] = {{3, {2, 1, 0}}, {3, {0, 2, 1}}, {3, {1, 2, 0}}, {3, {1, 0, 2}}};
  const int64_t strides[] = {650, 130, 1};
  FOR_EACH_ISA {
    for (int i = 0; i < 8; i++) {
      const int64_t *axes = orders[i / 2].at;
      const tg_tensor x = tg_variable_from(counting(i % 2 ? TG_F32 : TG_F64, shape)), y = tg_permute(x, orders[i / 2]);
      const double *values = tg_data_f64(tg_cast(y, TG_F64));
      const int64_t rows = shape.at[axes[1]], columns = shape.at[axes[2]];
      int64_t wrong = 0;
      for (int64_t j = 0, numel = tg_numel(y); j < numel; j++) {
        const int64_t source = j / columns / rows * strides[axes[0]] + j / columns % rows * strides[axes[1]];
        wrong += values[j] != (double)(source + j % columns * strides[axes[2]]);
      }
      cr_expect_eq(wrong, 0);
      tg_backward(tg_sum(tg_mul(y, tg_permute(x, orders[i / 2]))));  // one closure stores, and the other adds
      EXPECT_SAME(tg_grad(x), tg_add(x, x), 0);
    }
  }
}

// Python's rule, by walking.
static int python_slice(int64_t size, int64_t start, int64_t stop, int64_t step, double *places) {
  if (start < 0) start += size;
  if (stop < 0) stop += size;
  if (step > 0 && start < 0) start = 0;
  if (step < 0 && start >= size) start = size - 1;
  int count = 0;
  for (int64_t i = start; i >= 0 && i < size && (step > 0 ? i < stop : i > stop); i += step)
    places[count++] = (double)i;
  return count;
}

Test(shapes, slices_follow_python) {
  for (int size = 0; size <= 4; size++) {
    const tg_tensor x = counting(TG_F32, TG_DIMS(size));
    for (int bounds = 0; bounds < 13 * 13; bounds++) {
      for (int step = -3; step <= 3; step += step == -1 ? 2 : 1) {
        const int start = bounds / 13 - 6, stop = bounds % 13 - 6;
        double places[4];
        const int count = python_slice(size, start, stop, step, places);
        EXPECT_NO_PROBLEM(compare_values(tg_slice(x, 0, start, stop, step), 0, places, count));
      }
    }
  }
  const tg_tensor x = counting(TG_I8, TG_DIMS(3, 2));
  EXPECT_VALUES(tg_slice(x, 0, INT64_MIN, INT64_MAX, INT64_MAX), 0, 1);
  EXPECT_VALUES(tg_slice(x, 0, INT64_MAX, INT64_MIN, INT64_MIN), 4, 5);
  EXPECT_ERROR(tg_slice(x, 0, 0, 1, 0), TG_ERROR_ARGUMENT, "step is 0");
  EXPECT_ERROR(tg_slice(tg_scalar_variable(t, 1), 0, 0, 1, 1), TG_ERROR_SHAPE, "rank 0");
  EXPECT_ERROR(tg_select(x, 0, 3), TG_ERROR_INDEX, "index 3 is outside the range [-3, 3) of axis 0 of [3, 2]");
  EXPECT_ERROR(tg_select(x, 0, INT64_MIN), TG_ERROR_INDEX, "outside");
}

Test(shapes, parts_keep_their_values_and_views_do_not) {
  const tg_tensor x = tg_variable_from(counting(TG_F32, TG_DIMS(2, 2)));
  const tg_tensor part = tg_select(tg_detach(x), 0, 1), view = tg_flatten(x, 0, 1);
  tg_assign(x, tg_neg(x));
  EXPECT_VALUES(part, 2, 3);
  EXPECT_VALUES(view, 0, -1, -2, -3);
}

Test(shapes, a_batch_of_a_constant_is_not_copied) {
  const tg_tensor data = counting(TG_U8, TG_DIMS(10, 3));
  cr_expect_eq(tg_data(tg_slice(data, 0, 4, 6, 1)), (const uint8_t *)tg_data(data) + 12);
}

Test(shapes, empty_parts_have_zero_gradients) {
  const tg_tensor x = tg_variable_from(counting(TG_F64, TG_DIMS(2, 2)));
  const tg_tensor parts[] = {tg_slice(x, 1, 2, 0, 1), tg_diagonal(x, INT64_MIN, 0, 1), tg_diagonal(x, INT64_MAX, 0, 1),
                             tg_topk(x, 0, 1, true, NULL), tg_pad(x, TG_DIMS(-1, -1), 0)};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    cr_expect_eq(tg_numel(parts[i]), 0);
    tg_backward(tg_sum(parts[i]));
    EXPECT_VALUES(tg_grad(x), 0, 0, 0, 0);
    EXPECT_VALUES(tg_derivative(tg_sum(parts[i]), x), 0, 0, 0, 0);
  }
}

Test(shapes, a_huge_empty_tensor_takes_no_time) {
  const tg_tensor x = tg_variable(t, TG_F32, TG_DIMS(1LL << 50, 2, 0), NULL), at = VECTOR(TG_I64, 1, 0);
  const tg_tensor results[] = {tg_flip(x, TG_DIMS(0, 1)),      tg_tril(x, 0),       tg_index_select(x, 1, at),
                               tg_index_add(x, 1, at, x),      tg_concat(&x, 1, 1), tg_sort(x, 1, true, NULL),
                               tg_permute(x, TG_DIMS(0, 1, 2))};
  for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
    EXPECT_SHAPE(results[i], tg_shape(x));
    tg_tensor grad;
    tg_tape_set_recording(t, false);
    cr_expect_eq(tg_vjp(results[i], x, &x, 1, &grad), TG_OK);
  }
}

Test(shapes, split_refuses_sizes_that_do_not_fill_the_axis) {
  const tg_tensor x = counting(TG_F32, TG_DIMS(5));
  tg_tensor parts[2];
  EXPECT_ERROR(tg_split(x, NULL, 2, 0, parts), TG_ERROR_SHAPE, "2 parts of one size");
  cr_expect(parts[1].tape == t && parts[1].index == 0);
  EXPECT_ERROR(tg_split(x, (const int64_t[]){6, -1}, 2, 0, parts), TG_ERROR_SHAPE, "add up");
  EXPECT_ERROR(tg_split(x, (const int64_t[]){INT64_MAX, INT64_MAX}, 2, 0, parts), TG_ERROR_SHAPE, "add up");
  EXPECT_ERROR(tg_split(x, NULL, 0, 0, parts), TG_ERROR_ARGUMENT, "one part or more");
  EXPECT_ERROR(tg_split(x, NULL, 1, 0, NULL), TG_ERROR_ARGUMENT, "null");
  EXPECT_ERROR(tg_glu(x, 0), TG_ERROR_SHAPE, "glu: axis 0 of [5]");
  cr_expect_eq(tg_split(TG_NONE, NULL, 2, 0, parts), TG_ERROR_ARGUMENT);
}

Test(shapes, joining_promotes_and_checks) {
  const tg_tensor parts[] = {VECTOR(TG_I32, 1, 2), tg_zeros(t, TG_U8, TG_DIMS(0), NULL), VECTOR(TG_F16, 0.5)};
  cr_expect_eq(tg_dtype_of(tg_concat(parts, 3, 0)), TG_F16);
  EXPECT_VALUES(tg_concat(parts, 3, 0), 1, 2, 0.5);
  EXPECT_ERROR(tg_stack(parts, 3, 0), TG_ERROR_SHAPE, "part 1 is [0] and part 0 is [2]");
  const tg_tensor unlike[] = {counting(TG_F32, TG_DIMS(2, 3)), counting(TG_F32, TG_DIMS(3, 3)), TG_NONE};
  EXPECT_ERROR(tg_concat(unlike, 2, 1), TG_ERROR_SHAPE, "part 1 is [3, 3]");
  EXPECT_ERROR(tg_concat(unlike, 3, 0), TG_ERROR_ARGUMENT, "concat");
  EXPECT_ERROR(tg_concat((const tg_tensor[]){tg_scalar_variable(t, 1)}, 1, 0), TG_ERROR_SHAPE, "tg_stack");
  cr_expect_null(tg_stack(NULL, 2, 0).tape);
  EXPECT_ERROR(tg_add(parts[0], tg_concat(parts, 0, 0)), TG_ERROR_ARGUMENT, "add");

  const tg_tensor huge = tg_zeros(t, TG_F32, TG_DIMS(1LL << 56, 0), NULL);
  tg_tensor many[200];
  for (int i = 0; i < 200; i++) many[i] = huge;
  EXPECT_ERROR(tg_concat(many, 200, 0), TG_ERROR_SHAPE, "overflows");
}

Test(shapes, thousands_of_parts) {
  enum { PARTS = 3000 };
  const tg_tensor x = tg_scalar_variable(t, 2);
  static tg_tensor parts[PARTS];
  for (int i = 0; i < PARTS; i++) parts[i] = i % 2 ? tg_mul_scalar(x, i) : tg_full(t, TG_F32, TG_NO_DIMS, 1);
  const tg_tensor sum = tg_sum(tg_stack(parts, PARTS, 0));
  tg_backward(sum);
  EXPECT_VALUES(tg_grad(x), 1500 * 1500);  // the odd numbers
  EXPECT_VALUES(tg_derivative(sum, x), 1500 * 1500);
}

Test(shapes, borders) {
  const tg_tensor x = VECTOR(TG_U8, 1, 2, 3);
  EXPECT_VALUES(tg_pad(tg_zeros(t, TG_F32, TG_DIMS(0), NULL), TG_DIMS(1, 1), -INFINITY), -INFINITY, -INFINITY);
  EXPECT_VALUES(tg_pad(x, TG_DIMS(-3, 2), 9), 9, 9);
  EXPECT_VALUES(tg_pad_with(x, TG_DIMS(2, -1), TG_PAD_REFLECT), 3, 2, 1, 2);
  EXPECT_VALUES(tg_pad_with(x, TG_DIMS(3, 3), TG_PAD_CIRCULAR), 1, 2, 3, 1, 2, 3, 1, 2, 3);
  EXPECT_VALUES(tg_pad_with(x, TG_DIMS(-1, 2), TG_PAD_CIRCULAR), 2, 3, 2, 3);
  EXPECT_VALUES(tg_pad_with(x, TG_DIMS(1, -1), TG_PAD_CIRCULAR), 2, 1, 2);
  EXPECT_VALUES(tg_pad_with(x, TG_DIMS(-1, -1), TG_PAD_CIRCULAR), 2);
  EXPECT_ERROR(tg_pad_with(x, TG_DIMS(-1, 3), TG_PAD_CIRCULAR), TG_ERROR_SHAPE, "size 2 once cropped");
  EXPECT_VALUES(tg_pad_with(x, TG_DIMS(-1, 4), TG_PAD_REPLICATE), 2, 3, 3, 3, 3, 3);
  EXPECT_ERROR(tg_pad(x, TG_DIMS(1), 0), TG_ERROR_SHAPE, "a pair for each");
  EXPECT_ERROR(tg_pad(x, TG_DIMS(1, 1, 1, 1), 0), TG_ERROR_SHAPE, "a pair for each");
  EXPECT_ERROR(tg_pad(x, TG_DIMS(-2, -2), 0), TG_ERROR_SHAPE, "crop more");
  EXPECT_ERROR(tg_pad(x, TG_DIMS(INT64_MIN, INT64_MIN), 0), TG_ERROR_SHAPE, "crop more");
  EXPECT_ERROR(tg_pad(x, TG_DIMS(INT64_MAX, 1), 0), TG_ERROR_SHAPE, "overflow");
  EXPECT_ERROR(tg_pad(x, TG_DIMS(1, 1), 256), TG_ERROR_ARGUMENT, "u8 cannot hold 256");
  EXPECT_ERROR(tg_pad(VECTOR(TG_F16, 1), TG_DIMS(1, 1), 1e5), TG_ERROR_ARGUMENT, "f16 cannot hold 100000");
  EXPECT_ERROR(tg_pad_with(x, TG_DIMS(3, 0), TG_PAD_REFLECT), TG_ERROR_SHAPE, "can add 2 at each end, not 3");
  EXPECT_ERROR(tg_pad_with(x, TG_DIMS(0, 4), TG_PAD_CIRCULAR), TG_ERROR_SHAPE, "can add 3");
  EXPECT_ERROR(tg_pad_with(tg_slice(x, 0, 0, 0, 1), TG_DIMS(0, 1), TG_PAD_REPLICATE), TG_ERROR_SHAPE, "size 0");
  EXPECT_ERROR(tg_pad_with(x, TG_DIMS(0, 1), (tg_pad_mode)3), TG_ERROR_ARGUMENT, "tg_pad_mode");
}

Test(shapes, masks_drop_nan_and_inf) {
  const tg_tensor x = tg_variable_from(TENSOR(TG_F32, TG_DIMS(2, 2), 1, NAN, 4, INFINITY));
  EXPECT_VALUES(tg_tril(x, -1), 0, 0, 4, 0);
  EXPECT_VALUES(tg_derivative(tg_sum(tg_sqrt(tg_tril(x, -1))), x), 0, 0, 0.25, 0);
  EXPECT_VALUES(tg_tril(x, INT64_MAX), 1, NAN, 4, INFINITY);
  EXPECT_VALUES(tg_tril(x, INT64_MIN), 0, 0, 0, 0);
  EXPECT_VALUES(tg_triu(x, INT64_MAX), 0, 0, 0, 0);
  EXPECT_VALUES(tg_masked_fill(x, VECTOR(TG_BOOL, 0, 1), -INFINITY), 1, -INFINITY, 4, -INFINITY);
  EXPECT_VALUES(tg_masked_fill(VECTOR(TG_F16, 1, 2), VECTOR(TG_BOOL, 0, 1), -1e9), 1, -INFINITY);
  EXPECT_ERROR(tg_masked_fill(VECTOR(TG_I64, 1), VECTOR(TG_BOOL, 1), NAN), TG_ERROR_ARGUMENT, "i64 cannot hold");
  EXPECT_ERROR(tg_triu(VECTOR(TG_F32, 1), 0), TG_ERROR_SHAPE, "rows, columns");
  EXPECT_ERROR(tg_diagonal(x, 0, 1, -1), TG_ERROR_SHAPE, "twice");
  EXPECT_ERROR(tg_flip(x, TG_DIMS(0, -2)), TG_ERROR_SHAPE, "twice");
  EXPECT_SAME(tg_flip(x, TG_NO_DIMS), x, 0);
}

Test(shapes, roll_tile_and_diag_embed_at_their_edges) {
  const tg_tensor x = VECTOR(TG_U8, 1, 2, 3), scalar = tg_full(t, TG_F32, TG_NO_DIMS, 7);
  EXPECT_VALUES(tg_roll(x, INT64_MAX, 0), 3, 1, 2);
  EXPECT_VALUES(tg_roll(x, INT64_MIN, 0), 3, 1, 2);
  EXPECT_VALUES(tg_roll(x, -3, 0), 1, 2, 3);
  EXPECT_SHAPE(tg_roll(tg_slice(x, 0, 0, 0, 1), 1, 0), TG_DIMS(0));
  EXPECT_VALUES(tg_tile(scalar, TG_DIMS(2)), 7, 7);
  EXPECT_SHAPE(tg_tile(x, TG_DIMS(2, 0)), TG_DIMS(2, 0));
  EXPECT_SHAPE(tg_tile(x, TG_DIMS(1, 1)), TG_DIMS(1, 3));
  EXPECT_SHAPE(tg_tile(x, TG_DIMS(2, 1, 1, 1, 1, 1, 1, 2)), TG_DIMS(2, 1, 1, 1, 1, 1, 1, 6));
  EXPECT_ERROR(tg_tile(x, TG_DIMS(-1)), TG_ERROR_SHAPE, "negative");
  EXPECT_ERROR(tg_tile(x, TG_DIMS(1LL << 55)), TG_ERROR_SHAPE, "overflows");
  EXPECT_VALUES(tg_diag_embed(VECTOR(TG_F32, NAN, 2)), NAN, 0, 0, 2);
  EXPECT_ERROR(tg_diag_embed(scalar), TG_ERROR_SHAPE, "rank 0");
}

Test(shapes, assign_slice_overwrites_only_its_part) {
  const tg_tensor state = tg_state("cache", tg_zeros(t, TG_F16, TG_DIMS(2, 3), NULL));
  const tg_tensor column = TENSOR(TG_F32, TG_DIMS(2, 1), 1, 2), before = tg_select(state, 0, 0);
  const uint32_t count = node_count();
  tg_assign_slice(state, 1, 1, column);
  tg_assign_slice(state, -1, -1, column);
  cr_expect_eq(node_count(), count);
  tg_assign_slice(state, 0, 0, tg_reshape(state, TG_DIMS(2, 3)));
  EXPECT_VALUES(state, 0, 1, 1, 0, 2, 2);
  EXPECT_VALUES(before, 0, 0, 0);
  EXPECT_ERROR(tg_assign_slice(state, 1, 3, column), TG_ERROR_INDEX, "does not fit from 3 on along axis 1");
  EXPECT_ERROR(tg_assign_slice(state, 1, INT64_MIN, column), TG_ERROR_INDEX, "does not fit");
  EXPECT_ERROR(tg_assign_slice(state, 0, 0, column), TG_ERROR_SHAPE, "may differ only along axis 0");
  EXPECT_ERROR(tg_assign_slice(column, 0, 0, column), TG_ERROR_ARGUMENT, "not a variable or a state");
  EXPECT_ERROR(tg_assign_slice(tg_state("n", VECTOR(TG_I32, 1)), 0, 0, VECTOR(TG_F32, 1)), TG_ERROR_DTYPE, "tg_cast");
  EXPECT_VALUES(state, 0, 1, 1, 0, 2, 2);

  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2)), y = tg_sum(tg_square(x));
  tg_assign_slice(x, 0, 1, VECTOR(TG_F32, 5));
  EXPECT_ERROR(tg_backward(y), TG_ERROR_STALE, "overwritten");
}

// Element i of the source is i, wrapped to fit, so each result says where it came from.
static void expect_window(tg_dtype dtype, int64_t length, int64_t step) {
  const int64_t size = length * (step ? labs(step) : 1), width = step ? size : 1;
  const tg_tensor numbers = tg_cast(tg_cast(tg_arange(t, TG_I64, 0, (double)(30 * width), 1), TG_U8), dtype);
  const tg_tensor x = tg_reshape(dtype >= TG_F32 ? tg_variable_from(numbers) : numbers, TG_DIMS(2, 3, 5, width));
  const tg_tensor rows =
      step ? tg_slice(x, 3, step > 0 ? 0 : -1, step * INT32_MAX, step) : tg_broadcast_to(x, TG_DIMS(2, 3, 5, length));
  const tg_tensor y = tg_permute(rows, TG_DIMS(2, 1, 0, 3));
  int wrong = 0;
  for (int64_t i = 0; i < 30 * length; i++) {
    const int64_t row = i / length, source = row % 2 * 15 + row / 2 % 3 * 5 + row / 6;
    wrong += value_at(y, i) != (double)((source * width + (step < 0 ? size - 1 : 0) + i % length * step) % 256);
  }
  cr_expect_eq(wrong, 0, "%s, %d elements in steps of %d", tg_dtype_name(dtype), (int)length, (int)step);
  if (dtype < TG_F32 || labs(step) != 1) return;
  const tg_tensor again = tg_permute(tg_slice(x, 3, step > 0 ? 0 : -1, step * INT32_MAX, step), TG_DIMS(2, 1, 0, 3));
  const tg_tensor loss = tg_sum(tg_mul(y, again));
  tg_tape_set_recording(t, false);
  EXPECT_SAME(tg_derivative(loss, x), tg_mul_scalar(x, 2), 0);
  tg_tape_set_recording(t, true);
}

Test(shapes, rows_of_any_length_and_step_are_copied_and_added) {
  const tg_dtype dtypes[] = {TG_U8, TG_F16, TG_I32, TG_I64, TG_F32, TG_F64};
  const tg_mark mark = tg_tape_mark(t);
  FOR_EACH_ISA {
    for (int i = 0; i < 6 * 5; i++) {
      for (int64_t length = 1; length < 40; length += 1 + length / 4) expect_window(dtypes[i % 6], length, i / 6 - 2);
      tg_tape_rewind(t, mark);
    }
  }
}
