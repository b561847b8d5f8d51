// Where a NaN came from.
#include "tests/support/expect.h"

TAPE_SUITE(trap);

Test(trap, names_the_operation_the_element_and_its_inputs) {
  const tg_tensor x = tg_label(TENSOR(TG_F32, TG_DIMS(2, 2), 1, 4, -9, 16), "variance");
  cr_expect(isnan(value_at(tg_sqrt(x), 2)));
  tg_tape_trap_non_finite(t, true);
  EXPECT_ERROR(tg_sqrt(x), TG_ERROR_NOT_FINITE, "sqrt gave NaN at [1, 0], from \"variance\"");
  EXPECT_ERROR(tg_sqrt(x), TG_ERROR_NOT_FINITE, ") = -9");
  EXPECT_ERROR(tg_div(x, VECTOR(TG_F32, 1, 0)), TG_ERROR_NOT_FINITE, "div gave inf at [0, 1]");
  EXPECT_ERROR(tg_cast(tg_scalar_variable(t, 1e6), TG_F16), TG_ERROR_NOT_FINITE, "cast gave inf");
  const tg_tensor huge = tg_scalar_variable(t, 1e200), row = VECTOR(TG_F32, 1e30, 2);
  EXPECT_ERROR(tg_mul(huge, huge), TG_ERROR_NOT_FINITE, "mul gave inf, from");
  EXPECT_ERROR(tg_matmul(row, row), TG_ERROR_NOT_FINITE, "in [2, 1e+30]");
}

Test(trap, an_infinity_that_was_put_there_may_pass) {
  tg_tape_trap_non_finite(t, true);
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2)), mask = VECTOR(TG_F32, 0, -INFINITY);
  cr_expect_eq(tg_backward(tg_sum(tg_mul(x, tg_softmax(tg_add(x, mask), 0)))), TG_OK);
  EXPECT_VALUES(tg_masked_fill(x, VECTOR(TG_BOOL, 0, 1), -INFINITY), 1, -INFINITY);
  EXPECT_ERROR(tg_sub(mask, mask), TG_ERROR_NOT_FINITE, "sub gave NaN at [1]");
  EXPECT_ERROR(tg_exp(tg_add(VECTOR(TG_F32, 100, 0), mask)), TG_ERROR_NOT_FINITE, "exp gave inf at [0]");
}

Test(trap, finds_a_gradient_in_both_sweeps) {
  tg_tape_trap_non_finite(t, true);
  const tg_tensor x = tg_variable_from(VECTOR(TG_F64, 4, 0));
  char origin[64];
  snprintf(origin, sizeof origin, "sqrt, trap_test.c:%d) gave inf at [1] for input 0", __LINE__ + 1);
  const tg_tensor root = tg_sqrt(x);
  EXPECT_ERROR(tg_backward(tg_sum(root)), TG_ERROR_NOT_FINITE, origin);
  EXPECT_ERROR(tg_derivative(tg_sum(root), x), TG_ERROR_NOT_FINITE, origin);
  EXPECT_VALUES(tg_grad(x), 0, 0);
  // The infinite slope meets a zero gradient, so nothing non-finite comes of it.
  const tg_tensor first = tg_select(root, 0, 0);
  tg_backward(first);
  EXPECT_VALUES(tg_grad(x), 0.25, 0);
  EXPECT_VALUES(tg_derivative(first, x), 0.25, 0);
}

Test(trap, finds_gradients_that_overflow_as_they_add_up) {
  tg_tape_trap_non_finite(t, true);
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 0));
  EXPECT_ERROR(tg_backward(tg_add(tg_mul_scalar(x, 3e38), tg_mul_scalar(x, 3e38))), TG_ERROR_NOT_FINITE,
               "add up to inf");
}

Test(trap, finds_an_infinite_slope_in_forward_mode) {
  tg_tape_trap_non_finite(t, true);
  const tg_tensor x = tg_scalar_variable(t, 0), one = tg_scalar_variable(t, 1);
  const tg_tensor y = tg_sqrt(tg_add(x, VECTOR(TG_F64, 4, 0, 1)));
  for (int recording = 0; recording < 2; recording++) {
    tg_tape_set_recording(t, recording);
    EXPECT_ERROR(tg_jvp(y, &x, &one, 1), TG_ERROR_NOT_FINITE, "gave inf at [1] for input 0");
    EXPECT_ERROR(tg_jacobian(y, x), TG_ERROR_NOT_FINITE, "(sqrt,");
  }
  EXPECT_VALUES(tg_jvp(tg_select(y, 0, 0), &x, &one, 1), 0.25);
}
