// Indexing, ordering and patterns: their edges, types and errors. tests/ops/cases has their ordinary values.
#include <float.h>

#include "tests/support/expect.h"

TAPE_SUITE(indexing);

Test(indexing, indices_of_every_integer_type_and_no_other) {
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) {
    const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 5, 7)), at = VECTOR(dtype, 1, 1, 0);
    if (dtype == TG_BOOL || dtype >= TG_F16) {
      EXPECT_ERROR(tg_index_select(x, 0, at), TG_ERROR_DTYPE, "indices must be integers");
      EXPECT_ERROR(tg_gather(x, 0, at), TG_ERROR_DTYPE, tg_dtype_name(dtype));
      continue;
    }
    EXPECT_VALUES(tg_index_add(x, 0, at, VECTOR(TG_F32, 1, 2, 4)), 9, 10);
    EXPECT_VALUES(tg_scatter_add(x, 0, at, VECTOR(TG_F32, 1, 2, 4)), 9, 10);
    EXPECT_VALUES(tg_one_hot(at, -1), 0, 1, 0, 1, 1, 0);
    tg_backward(tg_sum(tg_add(tg_gather(x, 0, at), tg_index_select(x, 0, at))));
    EXPECT_VALUES(tg_grad(x), 2, 4);
  }
}

Test(indexing, a_bad_index_is_named_with_its_place_and_range) {
  const tg_tensor table = tg_zeros(t, TG_F32, TG_DIMS(3, 2), NULL), at = TENSOR(TG_I8, TG_DIMS(2, 2), 0, 1, 3, -1);
  const char *words = "index 3, at [1, 0] of the indices, is outside the range [0, 3)";
  EXPECT_ERROR(tg_embedding(at, table), TG_ERROR_INDEX, words);
  EXPECT_ERROR(tg_gather(table, 0, at), TG_ERROR_INDEX, words);
  EXPECT_ERROR(tg_scatter_add(table, 0, at, table), TG_ERROR_INDEX, words);
  EXPECT_ERROR(tg_one_hot(at, 3), TG_ERROR_INDEX, words);
  EXPECT_ERROR(tg_one_hot(at, -1), TG_ERROR_INDEX, "index -1, at [1, 1]");
  EXPECT_ERROR(tg_index_select(table, 1, VECTOR(TG_I64, 0, -1)), TG_ERROR_INDEX, "index -1, at [1]");
  EXPECT_ERROR(tg_index_add(table, 1, VECTOR(TG_I64, 0, 0x1p62), table), TG_ERROR_INDEX, "4611686018427387904");
  EXPECT_ERROR(tg_index_select(tg_slice(table, 0, 0, 0, 1), 0, VECTOR(TG_U8, 0)), TG_ERROR_INDEX, "[0, 0)");
}

Test(indexing, changed_indices_cannot_make_a_closure_write_out_of_range) {
  int64_t borrowed = 0;
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2));
  const tg_tensor y = tg_index_select(x, 0, tg_borrow(t, TG_I64, TG_DIMS(1), &borrowed));
  borrowed = 1000;
  EXPECT_ERROR(tg_backward(y), TG_ERROR_INDEX, "index 1000");

  const tg_tensor state = tg_state("at", VECTOR(TG_I32, 0)), z = tg_gather(x, 0, state);
  tg_assign(state, VECTOR(TG_I32, 1));
  EXPECT_ERROR(tg_backward(z), TG_ERROR_STALE, "overwritten");
}

Test(indexing, shapes_are_checked) {
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(2, 3), NULL), at = tg_zeros(t, TG_I64, TG_DIMS(3, 1), NULL);
  EXPECT_ERROR(tg_index_select(x, 0, at), TG_ERROR_SHAPE, "must be a vector");
  EXPECT_ERROR(tg_index_add(x, 0, VECTOR(TG_I64, 0), x), TG_ERROR_SHAPE, "need [1, 3]");
  EXPECT_ERROR(tg_gather(x, 1, at), TG_ERROR_SHAPE, "no larger except along axis 1");
  EXPECT_ERROR(tg_gather(x, 0, VECTOR(TG_I64, 0)), TG_ERROR_SHAPE, "the rank of [2, 3]");
  EXPECT_ERROR(tg_scatter_add(x, 0, at, x), TG_ERROR_SHAPE, "the source [2, 3]");
  EXPECT_ERROR(tg_embedding(at, VECTOR(TG_F32, 1)), TG_ERROR_SHAPE, "not [rows, features]");
  EXPECT_ERROR(tg_embedding(tg_zeros(t, TG_I64, TG_DIMS(1, 1, 1, 1, 1, 1, 1, 1), NULL), x), TG_ERROR_SHAPE, "no room");
  EXPECT_ERROR(tg_embedding(TG_NONE, x), TG_ERROR_ARGUMENT, "embedding");
  EXPECT_ERROR(tg_scatter_add(x, 0, at, TG_NONE), TG_ERROR_ARGUMENT, "scatter_add");
  EXPECT_ERROR(tg_one_hot(at, -2), TG_ERROR_ARGUMENT, "-2 classes");
  EXPECT_ERROR(tg_one_hot(tg_slice(at, 0, 0, 0, 1), -1), TG_ERROR_ARGUMENT, "give their number");
  EXPECT_ERROR(tg_one_hot(at, INT64_MAX), TG_ERROR_SHAPE, "overflows");
}

Test(indexing, rank_0_and_empty_indices) {
  const tg_tensor scalar = tg_scalar_variable(t, 3), zero = tg_zeros(t, TG_I32, TG_NO_DIMS, NULL);
  const tg_tensor results[] = {tg_index_select(scalar, 0, zero), tg_gather(scalar, -1, zero),
                               tg_sort(scalar, 0, true, NULL), tg_topk(scalar, 1, 0, true, NULL)};
  for (int i = 0; i < 4; i++) {
    EXPECT_SAME(results[i], scalar, 0);
    EXPECT_VALUES(tg_derivative(results[i], scalar), 1);
  }
  EXPECT_VALUES(tg_derivative(tg_sum(tg_gather(scalar, 0, VECTOR(TG_U8, 0, 0))), scalar), 2);

  const tg_tensor table = tg_variable(t, TG_F32, TG_DIMS(2, 2), NULL), none = tg_zeros(t, TG_U8, TG_DIMS(0), NULL);
  EXPECT_SHAPE(tg_embedding(zero, table), TG_DIMS(2));
  EXPECT_VALUES(tg_derivative(tg_sum(tg_embedding(zero, table)), table), 1, 1, 0, 0);
  EXPECT_SHAPE(tg_index_select(table, 0, zero), TG_DIMS(1, 2));
  EXPECT_SHAPE(tg_embedding(none, table), TG_DIMS(0, 2));
  tg_backward(tg_sum(tg_embedding(none, table)));
  EXPECT_VALUES(tg_grad(table), 0, 0, 0, 0);
}

Test(indexing, integer_sums_are_exact_and_wrap) {
  const int64_t large[] = {(1LL << 60) + 1, INT64_MAX};
  const tg_tensor x = tg_constant(t, TG_I64, TG_DIMS(2), large), at = VECTOR(TG_U8, 0, 1), ones = VECTOR(TG_I64, 1, 1);
  const int64_t *sums[] = {tg_data_i64(tg_index_add(x, 0, at, ones)), tg_data_i64(tg_scatter_add(x, 0, at, ones))};
  for (int i = 0; i < 2; i++) cr_expect(sums[i][0] == (1LL << 60) + 2 && sums[i][1] == INT64_MIN);
  EXPECT_VALUES(tg_index_add(VECTOR(TG_U8, 255, 1), 0, at, VECTOR(TG_U8, 2, 2)), 1, 3);
}

// ---- Order ----

Test(indexing, nan_is_largest_and_ties_keep_their_order) {
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++) {
    const tg_tensor x = VECTOR(dtype, NAN, 0, INFINITY, -0.0, -NAN, -INFINITY, 0, -1);
    tg_tensor at;
    EXPECT_VALUES(tg_sort(x, 0, false, &at), -INFINITY, -1, 0, 0, 0, INFINITY, NAN, NAN);
    EXPECT_VALUES(at, 5, 7, 1, 3, 6, 2, 0, 4);
    EXPECT_VALUES(tg_argsort(x, 0, true), 0, 4, 2, 1, 3, 6, 7, 5);
    EXPECT_VALUES(tg_topk(x, 4, 0, true, &at), NAN, NAN, INFINITY, 0);
    EXPECT_VALUES(at, 0, 4, 2, 1);
  }
}

Test(indexing, large_integers_are_ordered_exactly) {
  const int64_t values[] = {INT64_MAX, INT64_MAX - 1, INT64_MIN + 1, INT64_MIN, 0};
  EXPECT_VALUES(tg_argsort(tg_constant(t, TG_I64, TG_DIMS(5), values), 0, false), 3, 2, 4, 1, 0);
}

Test(indexing, a_long_sort_is_stable_and_topk_is_its_start) {
  enum { SIZE = 100003 };
  const tg_tensor x = tg_uniform(t, TG_I32, TG_DIMS(SIZE), -500, 500), order = tg_argsort(x, 0, false);
  const int32_t *values = tg_data(x);
  const int64_t *at = tg_data_i64(order);
  int wrong = 0;
  for (int i = 1; i < SIZE; i++)
    wrong += values[at[i - 1]] == values[at[i]] ? at[i - 1] >= at[i] : values[at[i - 1]] > values[at[i]];
  cr_expect_eq(wrong, 0);
  for (int64_t k = 1; k <= SIZE; k = 7 * k + 2) {
    tg_tensor first;
    tg_topk(x, k, 0, false, &first);
    EXPECT_SAME(first, tg_slice(order, 0, 0, k, 1), 0);
  }
  tg_tensor first;
  EXPECT_ERROR(tg_topk(x, SIZE + 1, 0, true, &first), TG_ERROR_ARGUMENT, "allows 0 to 100003");
  cr_expect(first.tape == t && first.index == 0);
  EXPECT_ERROR(tg_topk(x, -1, 0, true, NULL), TG_ERROR_ARGUMENT, "k is -1");
}

// ---- Patterns ----

Test(indexing, arange) {
  EXPECT_VALUES(tg_arange(t, TG_F32, 1, -0.5, -0.5), 1, 0.5, 0);
  EXPECT_VALUES(tg_arange(t, TG_U8, 253, 256, 1), 253, 254, 255);
  EXPECT_VALUES(tg_arange(t, TG_I8, 1, -5, -3), 1, -2);
  EXPECT_VALUES(tg_arange(t, TG_I32, 0, 1, 1e300), 0);
  EXPECT_VALUES(tg_arange(t, TG_F64, 0, 1e-300, 1e300), 0);
  EXPECT_VALUES(tg_arange(t, TG_F64, -DBL_MAX, DBL_MAX, DBL_MAX), -DBL_MAX, 0);
  EXPECT_SHAPE(tg_arange(t, TG_I64, 2, 2, 1), TG_DIMS(0));
  cr_expect_eq(tg_data_i64(tg_arange(t, TG_I64, 0x1p60, 0x1p60 + 256, 1))[1], (1LL << 60) + 1);
  EXPECT_ERROR(tg_arange(t, TG_U8, 0, 257, 1), TG_ERROR_ARGUMENT, "u8 cannot hold 256");
  EXPECT_ERROR(tg_arange(t, TG_F16, 0, 8e4, 1e4), TG_ERROR_ARGUMENT, "f16 cannot hold 70000");
  EXPECT_VALUES(tg_arange(t, TG_F16, 0, 1e5, 65504), 0, 65504);
  EXPECT_ERROR(tg_arange(t, TG_I64, 0, 1, 0.5), TG_ERROR_ARGUMENT, "whole");
  EXPECT_ERROR(tg_arange(t, TG_F32, 0, 1, 0), TG_ERROR_ARGUMENT, "does not lead");
  EXPECT_ERROR(tg_arange(t, TG_F32, 0, 1, -1), TG_ERROR_ARGUMENT, "does not lead");
  EXPECT_ERROR(tg_arange(t, TG_F32, 0, 1, NAN), TG_ERROR_ARGUMENT, "does not lead");
  EXPECT_ERROR(tg_arange(t, TG_F32, NAN, 1, 1), TG_ERROR_ARGUMENT, "finite");
  EXPECT_ERROR(tg_arange(t, TG_F32, 0, 1, 1e-300), TG_ERROR_SHAPE, "overflow");
  EXPECT_ERROR(tg_arange(t, TG_BOOL, 0, 1, 1), TG_ERROR_DTYPE, "bool");
  cr_expect_null(tg_arange(NULL, TG_F32, 0, 1, 1).tape);
}

Test(indexing, linspace_and_eye) {
  const tg_tensor x = tg_linspace(t, TG_F64, 0.1, 0.7, 50);
  cr_expect(value_at(x, 0) == 0.1 && value_at(x, 49) == 0.7);
  EXPECT_VALUES(tg_linspace(t, TG_F64, -DBL_MAX, DBL_MAX, 3), -DBL_MAX, 0, DBL_MAX);
  EXPECT_VALUES(tg_linspace(t, TG_F64, -DBL_MAX, DBL_MAX, 2), -DBL_MAX, DBL_MAX);
  EXPECT_VALUES(tg_linspace(t, TG_F32, 3, 9, 1), 3);
  EXPECT_VALUES(tg_linspace(t, TG_I32, 0, 5, 3), 0, 2, 5);
  EXPECT_SHAPE(tg_linspace(t, TG_F32, 3, 9, 0), TG_DIMS(0));
  EXPECT_VALUES(tg_eye(t, TG_BOOL, 2, 3), 1, 0, 0, 0, 1, 0);
  EXPECT_ERROR(tg_linspace(t, TG_F32, 0, INFINITY, 2), TG_ERROR_ARGUMENT, "finite");
  EXPECT_ERROR(tg_linspace(t, TG_F32, 0, 1, -1), TG_ERROR_SHAPE, "negative");
  EXPECT_ERROR(tg_linspace(t, TG_F32, -1e39, 0, 3), TG_ERROR_ARGUMENT, "f32 cannot hold");
  EXPECT_ERROR(tg_linspace(t, TG_I8, 0, 128, 2), TG_ERROR_ARGUMENT, "i8 cannot hold 128");
  EXPECT_ERROR(tg_eye(t, TG_F32, 1LL << 40, 1LL << 40), TG_ERROR_SHAPE, "overflows");
}
