// A derivative of something that was computed with recording off is an error, never a 0.
#include "tests/support/both_sweeps.h"

TAPE_SUITE(unrecorded);

#define EXPECT_REFUSED(call) EXPECT_ERROR(call, TG_ERROR_ARGUMENT, "recording was off")

static tg_tensor off_the_record(tg_tensor (*f)(tg_tensor), tg_tensor x) {
  const bool was_recording = tg_tape_set_recording(t, false);
  const tg_tensor y = f(x);
  tg_tape_set_recording(t, was_recording);
  return y;
}

static void expect_all_refused(tg_tensor y, tg_tensor x) {
  const tg_tensor loss = tg_sum(y), ones = tg_full(t, TG_F64, tg_shape(x), 1);
  const tg_tensor tall = tg_broadcast_to(loss, TG_DIMS(9));
  for (int recording = 0; recording < 2; recording++) {
    tg_tape_set_recording(t, recording);
    EXPECT_REFUSED(tg_derivative(loss, x));
    EXPECT_REFUSED(gradient_by(recording, y, TG_NONE, x));
    EXPECT_REFUSED(tg_jvp(y, &x, &ones, 1));
    EXPECT_REFUSED(tg_jacobian(y, x));
    EXPECT_REFUSED(tg_jacobian(tall, x));
    EXPECT_REFUSED(tg_hessian(loss, x));
    EXPECT_REFUSED(tg_hvp(loss, x, ones));
  }
}

static tg_tensor square_of_first(const tg_tensor *in, const void *captured) { return (void)captured, tg_square(in[0]); }
static tg_tensor recomputed_square(tg_tensor x) { return tg_recompute(square_of_first, &x, 1, NULL, 0); }
static tg_tensor square_forward(tg_call *call) { return tg_square(call->inputs[0]); }
static tg_tensor square_closure(const tg_call *call, int input, tg_tensor grad) {
  return tg_mul(grad, tg_mul_scalar(call->inputs[input], 2));
}
static tg_tensor users_square(tg_tensor x) {
  return tg_apply(&(tg_op){"square", square_forward, square_closure}, &x, 1, NULL, 0);
}
static tg_tensor as_column(tg_tensor x) { return tg_reshape(x, TG_DIMS(-1, 1)); }
static tg_tensor in_f16(tg_tensor x) { return tg_cast(x, TG_F16); }

Test(unrecorded, as_a_whole_or_in_part) {
  tg_tensor (*const functions[])(tg_tensor) = {tg_square, tg_norm, as_column, in_f16, recomputed_square, users_square};
  const tg_tensor points[] = {tg_scalar_variable(t, 2), VARIABLE(TG_F64, 1, 2)};
  for (int i = 0; i < 12; i++) {
    const tg_tensor x = points[i % 2], y = off_the_record(functions[i / 2], x);
    expect_all_refused(y, x);
    expect_all_refused(tg_exp(y), x);
    expect_all_refused(tg_mul(y, x), x);
    expect_all_refused(off_the_record(functions[i / 2], tg_sin(x)), x);
  }
}

Test(unrecorded, derivatives_that_were_taken_with_recording_off) {
  const tg_tensor x = tg_scalar_variable(t, 2), y = tg_exp(x), one = tg_full(t, TG_F64, TG_NO_DIMS, 1);
  tg_tape_set_recording(t, false);
  const tg_tensor found[] = {tg_derivative(y, x), tg_jvp(y, &x, &one, 1), tg_jacobian(y, x), tg_hessian(y, x),
                             tg_hvp(y, x, one)};
  for (int i = 0; i < 5; i++) {
    EXPECT_CLOSE(found[i], 1e-15, exp(2));
    expect_all_refused(found[i], x);
  }
}

Test(unrecorded, a_derivative_depends_on_its_cotangent_and_tangent) {
  const tg_tensor x = tg_scalar_variable(t, 2), v = tg_scalar_variable(t, 3), y = tg_exp(x);
  expect_all_refused(gradient_by(false, y, v, x), v);
  tg_tape_set_recording(t, false);
  expect_all_refused(tg_jvp(y, &x, &v, 1), v);
}

static tg_tensor partly_recorded(const tg_tensor *in, const void *captured) {
  return (void)captured, tg_mul(in[0], off_the_record(tg_square, in[0]));
}

Test(unrecorded, inside_a_recomputed_function) {
  const tg_tensor x = tg_scalar_variable(t, 2), y = tg_recompute(partly_recorded, &x, 1, NULL, 0);
  expect_all_refused(y, x);
  tg_backward(y);
  EXPECT_VALUES(tg_grad(x), 4);
}

Test(unrecorded, a_derivative_that_is_zero_stays_so) {
  const tg_tensor x = tg_scalar_variable(t, 2), w = tg_scalar_variable(t, 3);
  const tg_tensor curvature = tg_derivative(tg_derivative(tg_square(x), x), x), square = off_the_record(tg_square, x);
  EXPECT_GRADIENT(curvature, TG_NONE, x, 0, 0);
  EXPECT_GRADIENT(tg_square(tg_detach(x)), TG_NONE, x, 0, 0);
  EXPECT_GRADIENT(tg_mul(tg_detach(square), x), TG_NONE, x, 0, 4);
  EXPECT_GRADIENT(tg_mul(square, w), TG_NONE, w, 0, 4);
  EXPECT_GRADIENT(tg_where(tg_gt_scalar(square, 1), x, w), TG_NONE, x, 0, 1);
}
