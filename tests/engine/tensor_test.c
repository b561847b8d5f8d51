// Making, reading, overwriting and printing tensors.
#include "tests/support/expect.h"

TAPE_SUITE(tensor);

Test(tensor, a_constant_is_copied_and_borrowed_data_is_not) {
  float data[] = {1, 2, 3};
  const tg_tensor copy = tg_constant(t, TG_F32, TG_DIMS(3), data);
  cr_expect_eq(tg_data_f32(tg_borrow(t, TG_F32, TG_DIMS(3), data)), data);
  data[0] = 9;
  EXPECT_VALUES(copy, 1, 2, 3);
  EXPECT_VALUES(tg_constant(t, TG_I32, TG_DIMS(2), NULL), 0, 0);
  EXPECT_VALUES(tg_constant(t, TG_BOOL, TG_DIMS(2), (const uint8_t[]){0, 7}), 0, 1);
  EXPECT_ERROR(tg_borrow(t, TG_F32, TG_DIMS(2), (char *)data + 1), TG_ERROR_ARGUMENT, "aligned");
}

Test(tensor, every_type_at_every_rank) {
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) {
    for (int rank = 0; rank <= TG_MAX_RANK; rank++) {
      const tg_tensor ones = tg_full(t, dtype, (tg_dims){rank, {2, 2, 2, 2, 2, 2, 2, 2}}, 1);
      cr_expect_eq(tg_dtype_of(ones), dtype);
      cr_expect_eq(tg_shape(ones).count, rank);
      EXPECT_VALUES(tg_sum(tg_mul(ones, ones)), 1 << rank);
    }
  }
  EXPECT_ERROR(tg_zeros(t, (tg_dtype)9, TG_NO_DIMS, NULL), TG_ERROR_DTYPE, "9 is not");
  EXPECT_ERROR(tg_full(t, TG_U8, TG_NO_DIMS, 256), TG_ERROR_ARGUMENT, "range of u8");
  EXPECT_ERROR(tg_full(t, TG_I64, TG_NO_DIMS, NAN), TG_ERROR_ARGUMENT, "range of i64");
}

Test(tensor, empty_tensors_broadcast_and_have_gradients) {
  const tg_tensor empty = tg_variable(t, TG_F32, TG_DIMS(0, 3), NULL), row = tg_variable_from(VECTOR(TG_F32, 1, 2, 3));
  const tg_tensor product = tg_mul(tg_exp(empty), row);
  EXPECT_SHAPE(product, TG_DIMS(0, 3));
  cr_expect_not_null(tg_data(product));
  EXPECT_VALUES(tg_sum(product), 0);
  tg_backward(tg_sum(product));
  EXPECT_VALUES(tg_grad(row), 0, 0, 0);
  EXPECT_SHAPE(tg_grad(empty), TG_DIMS(0, 3));
}

Test(tensor, readers_check_type_and_size) {
  const tg_tensor x = tg_label(VECTOR(TG_F64, 1, 2), "pair");
  cr_expect_eq(tg_data_f64(x)[1], 2);
  EXPECT_ERROR(tg_data_f32(x), TG_ERROR_DTYPE, "is f64, not f32");
  EXPECT_ERROR(tg_data_i64(x), TG_ERROR_DTYPE, "\"pair\"");
  EXPECT_ERROR(tg_item(x), TG_ERROR_SHAPE, "[2]");
  void *storage = &storage;
  EXPECT_ERROR(tg_zeros(t, TG_F32, TG_DIMS(-1), &storage), TG_ERROR_SHAPE, "negative");
  cr_expect_null(storage);
}

Test(tensor, only_floats_are_variables) {
  const tg_tensor counts = VECTOR(TG_I32, 1, 2);
  EXPECT_ERROR(tg_variable(t, TG_BOOL, TG_NO_DIMS, NULL), TG_ERROR_DTYPE, "bool");
  EXPECT_ERROR(tg_param("counts", counts), TG_ERROR_DTYPE, "i32");
  EXPECT_ERROR(tg_grad(counts), TG_ERROR_DTYPE, "only a float");
  EXPECT_ERROR(tg_derivative(tg_sum(tg_div(counts, counts)), counts), TG_ERROR_DTYPE, "only a float");
  EXPECT_ERROR(tg_backward(tg_sum(counts)), TG_ERROR_DTYPE, "only a float");
  EXPECT_ERROR(tg_grad(VECTOR(TG_F32, 1)), TG_ERROR_ARGUMENT, "not a variable");
  EXPECT_VALUES(tg_state("counts", counts), 1, 2);
}

Test(tensor, a_name_is_taken_until_it_is_rewound) {
  const tg_tensor zero = VECTOR(TG_F32, 0);
  const tg_mark mark = tg_tape_mark(t);
  tg_param("w", zero);
  EXPECT_ERROR(tg_state("w", zero), TG_ERROR_ARGUMENT, "\"w\" is taken");
  EXPECT_ERROR(tg_param("", zero), TG_ERROR_ARGUMENT, "empty");
  tg_tape_rewind(t, mark);
  EXPECT_VALUES(tg_param("w", zero), 0);
}

Test(tensor, assignment_checks_its_arguments) {
  const tg_tensor w = tg_variable(t, TG_F32, TG_DIMS(2), NULL), count = tg_state("count", VECTOR(TG_I64, 0));
  tg_assign(w, VECTOR(TG_F64, 1, 2));
  EXPECT_ERROR(tg_assign(w, VECTOR(TG_F32, 1)), TG_ERROR_SHAPE, "[2]");
  EXPECT_ERROR(tg_assign(tg_neg(w), w), TG_ERROR_ARGUMENT, "not a variable");
  EXPECT_ERROR(tg_assign(tg_reshape(w, TG_DIMS(2)), w), TG_ERROR_ARGUMENT, "not a variable");
  EXPECT_ERROR(tg_assign(count, VECTOR(TG_F32, 0.5)), TG_ERROR_DTYPE, "tg_cast");
  EXPECT_VALUES(w, 1, 2);
}

static const char *printed(tg_tensor x) {
  static char text[1024];
  FILE *out = fmemopen(text, sizeof text, "w");
  tg_print(x, out);
  fclose(out);
  return text;
}

Test(tensor, printing) {
  cr_expect_str_eq(printed(tg_scalar_variable(t, 0.25)), "f64 [] 0.25\n");
  cr_expect_str_eq(printed(VECTOR(TG_F64, NAN, -NAN)), "f64 [2] [nan, nan]\n");
  cr_expect_str_eq(printed(tg_label(VECTOR(TG_BOOL, 1, 0), "mask")), "mask: bool [2] [true, false]\n");
  cr_expect_str_eq(printed(tg_param("w", TENSOR(TG_F16, TG_DIMS(2, 2), 1, -2.5, INFINITY, 4))),
                   "w: f16 [2, 2]\n[[1, -2.5],\n [inf, 4]]\n");
  cr_expect_str_eq(printed(tg_constant(t, TG_I64, TG_DIMS(1), &(int64_t){INT64_MAX})),
                   "i64 [1] [9223372036854775807]\n");
  cr_expect_str_eq(printed(tg_full(t, TG_U8, TG_DIMS(2000), 7)), "u8 [2000] [7, 7, 7, ..., 7, 7, 7]\n");
  cr_expect_str_eq(printed(tg_zeros(t, TG_F32, TG_DIMS(1 << 30, 0), NULL)), "f32 [1073741824, 0] []\n");
}
