// Derivatives as tensors, against closed forms.
#include "tests/support/expect.h"

TAPE_SUITE(derivatives);

#define BOTH_SWEEPS for (int recording = 0; tg_tape_set_recording(t, true), recording < 2; recording++)

Test(derivatives, log10_to_order_five) {
  const tg_tensor x = tg_scalar_variable(t, 2);
  tg_tensor y = tg_log10(x);
  double expected = 1 / (2 * log(10));
  for (int order = 1; order <= 5; expected *= -order++ / 2.0) {
    y = tg_derivative(y, x);
    EXPECT_CLOSE(y, 1e-14, expected);
  }
  EXPECT_VALUES(tg_grad(x), 0);
}

// d/dx (x d/dy (x + y)) is 1, not 2.
Test(derivatives, nested_derivatives_keep_their_variables_apart) {
  const tg_tensor x = tg_scalar_variable(t, 1), y = tg_scalar_variable(t, 1);
  EXPECT_VALUES(tg_derivative(tg_mul(x, tg_derivative(tg_add(x, y), y)), x), 1);
  const tg_tensor one = tg_full(t, TG_F64, TG_NO_DIMS, 1), sum = tg_add(x, y), product = tg_mul(x, y);
  const tg_tensor outer = tg_mul(x, tg_add(tg_jvp(sum, &y, &one, 1), tg_jvp(product, &y, &one, 1)));  // x (1 + x)
  EXPECT_VALUES(tg_jvp(outer, &x, &one, 1), 3);
}

Test(derivatives, by_inner_unrelated_and_repeated_tensors) {
  BOTH_SWEEPS {
    const tg_tensor x = tg_scalar_variable(t, 3), u = tg_mul(x, x), y = tg_mul(u, x), later = tg_scalar_variable(t, 1);
    tg_tape_set_recording(t, recording);
    tg_tensor found[5];
    tg_vjp(y, tg_full(t, TG_F32, TG_NO_DIMS, 2), (const tg_tensor[]){x, u, later, x, y}, 5, found);
    EXPECT_VALUES(tg_stack(found, 5, 0), 54, 6, 0, 54, 2);
    cr_expect_eq(tg_backward(found[0]), recording ? TG_OK : TG_ERROR_ARGUMENT);
    tg_tape_clear_error(t);
  }
}

Test(derivatives, a_linear_functions_second_derivative_is_zero) {
  const tg_tensor x = tg_scalar_variable(t, 3);
  EXPECT_VALUES(tg_derivative(tg_derivative(tg_mul_scalar(x, 2), x), x), 0);
}

Test(derivatives, jacobians_by_rows_and_by_columns) {
  BOTH_SWEEPS {
    const tg_tensor a = TENSOR(TG_F64, TG_DIMS(3, 2), 1, 2, 3, 4, 5, 6);
    const tg_tensor x = tg_variable_from(VECTOR(TG_F64, 1, 2)), z = tg_variable_from(VECTOR(TG_F64, 1, 2, 3));
    const tg_tensor tall = tg_matmul(a, tg_square(x)), wide = tg_matmul(tg_square(z), a);
    tg_tape_set_recording(t, recording);
    EXPECT_SAME(tg_jacobian(tall, x), TENSOR(TG_F64, TG_DIMS(3, 2), 2, 8, 6, 16, 10, 24), 0);
    EXPECT_SAME(tg_jacobian(wide, z), TENSOR(TG_F64, TG_DIMS(2, 3), 2, 12, 30, 4, 16, 36), 0);
    EXPECT_VALUES(tg_jacobian(wide, x), 0, 0, 0, 0);
    EXPECT_VALUES(tg_jacobian(a, x), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    EXPECT_VALUES(tg_jvp(tall, &x, (const tg_tensor[]){VECTOR(TG_F64, 1, -1)}, 1), -6, -10, -14);
    if (recording) EXPECT_VALUES(tg_jacobian(tg_jacobian(tall, x), x), 2, 0, 0, 4, 6, 0, 0, 8, 10, 0, 0, 12);
  }
}

Test(derivatives, a_jacobian_has_xs_type_either_way) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2));
  const tg_tensor tall = tg_mul(x, TENSOR(TG_F64, TG_DIMS(2, 1), 3, 4));
  cr_expect_eq(tg_dtype_of(tg_jacobian(tall, x)), TG_F32);
  cr_expect_eq(tg_dtype_of(tg_jacobian(tg_sum(tall), x)), TG_F32);
  EXPECT_SHAPE(tg_jacobian(tg_slice(tall, 0, 0, 0, 1), x), TG_DIMS(0, 2, 2));
}

Test(derivatives, rosenbrocks_hessian_at_its_minimum) {
  BOTH_SWEEPS {
    const tg_tensor p = tg_variable_from(VECTOR(TG_F64, 1, 1)), x = tg_select(p, 0, 0), y = tg_select(p, 0, 1);
    const tg_tensor f = tg_add(tg_square(tg_scalar_sub(1, x)), tg_mul_scalar(tg_square(tg_sub(y, tg_square(x))), 100));
    tg_tape_set_recording(t, recording);
    EXPECT_SAME(tg_hessian(f, p), TENSOR(TG_F64, TG_DIMS(2, 2), 802, -400, -400, 200), 0);
    EXPECT_VALUES(tg_hvp(f, p, VECTOR(TG_F64, 1, 2)), 2, 0);
  }
}

Test(derivatives, forward_mode_leaves_nothing_that_takes_a_gradient) {
  const tg_tensor x = tg_scalar_variable(t, 3), one = tg_full(t, TG_F64, TG_NO_DIMS, 1);
  tg_backward(tg_jvp(tg_mul(x, tg_mul(x, x)), &x, &one, 1));
  EXPECT_VALUES(tg_grad(x), 18);
}

Test(derivatives, arguments_are_checked) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2)), y = tg_exp(x), three = VECTOR(TG_F32, 1, 2, 3);
  tg_tensor result;
  EXPECT_ERROR(tg_derivative(y, x), TG_ERROR_SHAPE, "not one element");
  EXPECT_ERROR(tg_derivative(tg_sum(y), three), TG_ERROR_ARGUMENT, "constant");
  EXPECT_ERROR(tg_vjp(y, three, &x, 1, &result), TG_ERROR_SHAPE, "cotangent has [3]");
  cr_expect(result.tape == t && result.index == 0);
  EXPECT_ERROR(tg_vjp(y, y, NULL, 1, &result), TG_ERROR_ARGUMENT, "1 tensors");
  EXPECT_ERROR(tg_jvp(y, &x, &three, 1), TG_ERROR_SHAPE, "tangent has [3]");
  EXPECT_ERROR(tg_hvp(tg_sum(y), x, three), TG_ERROR_SHAPE, "vector has [3]");
  EXPECT_ERROR(tg_hessian(y, x), TG_ERROR_SHAPE, "hessian");
  EXPECT_ERROR(tg_jacobian(tg_reshape(y, TG_DIMS(1, 1, 1, 1, 1, 1, 1, 2)), x), TG_ERROR_SHAPE, "more than 8");
}
