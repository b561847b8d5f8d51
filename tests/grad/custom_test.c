// A user's own operations.
#include "grad/replay.h"
#include "tests/support/expect.h"

TAPE_SUITE(custom);

// c x^3, saving x^2.
static tg_tensor cube(tg_call *call) {
  call->saved[0] = tg_square(call->inputs[0]);
  return tg_mul_scalar(tg_mul(call->saved[0], call->inputs[0]), *(const double *)call->captured);
}
static tg_tensor cube_gradient(const tg_call *call, int input, tg_tensor grad) {
  (void)input;
  return tg_mul(grad, tg_mul_scalar(call->saved[0], 3 * *(const double *)call->captured));
}
static const tg_op CUBE = {"cube", cube, cube_gradient, .any_dtype = true};

// e^x over plain arrays.
static tg_tensor raw_exp(tg_call *call) {
  const tg_tensor x = call->inputs[0];
  void *out;
  const tg_tensor y = tg_zeros(x.tape, TG_F64, tg_shape(x), &out);
  for (int64_t i = 0; i < tg_numel(y); i++) ((double *)out)[i] = exp(tg_data_f64(x)[i]);
  return y;
}
static tg_tensor times_output(const tg_call *call, int input, tg_tensor grad) {
  return (void)input, tg_mul(grad, call->output);
}
static tg_tensor raw_gradient(const tg_call *call, int input, tg_tensor grad) {
  return (void)input, tg_mul(grad, raw_exp(&(tg_call){call->inputs, 1}));
}
static tg_tensor raw_saving(tg_call *call) { return call->saved[0] = raw_exp(call); }
static tg_tensor times_saved(const tg_call *call, int input, tg_tensor grad) {
  return (void)input, tg_mul(grad, call->saved[0]);
}

static tg_tensor identity(tg_call *call) { return call->inputs[0]; }

Test(custom, saved_tensors_serve_every_order) {
  const tg_tensor x = tg_scalar_variable(t, 2);
  double scale = 5;
  char name[] = "cube";
  tg_op op = CUBE;
  op.name = name;
  const tg_tensor y = tg_apply(&op, &x, 1, &scale, sizeof scale);
  scale = 0, op = (tg_op){0}, name[0] = 'X';
  tg_backward(y);
  EXPECT_VALUES(tg_grad(x), 60);
  const tg_tensor second = tg_derivative(tg_derivative(y, x), x);
  EXPECT_VALUES(second, 60);
  EXPECT_VALUES(tg_derivative(second, x), 30);
  cr_expect_str_eq(node_of(t, y)->op->name, "cube");
  EXPECT_VALUES(tgi_replay(t, node_of(t, y), (const tg_tensor[]){tg_scalar_variable(t, 3)}), 135);
}

Test(custom, a_raw_forward_function_with_a_recorded_closure_has_every_order) {
  const tg_tensor x = tg_scalar_variable(t, 1), y = tg_apply(&(tg_op){"raw", raw_exp, times_output}, &x, 1, NULL, 0);
  EXPECT_VALUES(tg_derivative(tg_derivative(tg_derivative(y, x), x), x), exp(1));
}

// Other ways to e^x and its gradient that the tape cannot follow.
static tg_tensor plain_exp(tg_call *call) { return tg_exp(call->inputs[0]); }
static tg_tensor saving_unrecorded(tg_call *call) {
  const bool recording = tg_tape_set_recording(t, false);
  call->saved[0] = tg_exp(call->inputs[0]);
  tg_tape_set_recording(t, recording);
  return call->saved[0];
}
static tg_tensor unrecorded_gradient(const tg_call *call, int input, tg_tensor grad) {
  const tg_tensor slope = tg_exp(call->inputs[input]);
  tg_tape_set_recording(t, false);
  return tg_mul(grad, slope);
}
static tg_tensor by_a_new_variable(const tg_call *call, int input, tg_tensor grad) {
  const tg_tensor copy = tg_variable_from(call->inputs[input]);
  return tg_mul(grad, tg_derivative(tg_exp(copy), copy));
}
static tg_tensor by_the_fast_sweep(const tg_call *call, int input, tg_tensor grad) {
  const tg_tensor y = tg_exp(call->inputs[input]);
  tg_tape_set_recording(t, false);
  const tg_tensor slope = tg_derivative(y, call->inputs[input]);
  tg_tape_set_recording(t, true);
  return tg_mul(grad, slope);
}

static tg_tensor raw_saving_its_input(tg_call *call) { return call->saved[0] = call->inputs[0], raw_exp(call); }
static tg_tensor by_another_operation(const tg_call *call, int input, tg_tensor grad) {
  return (void)input,
         tg_mul(grad, tg_apply(&(tg_op){"inner", raw_saving_its_input, by_another_operation}, call->saved, 1, NULL, 0));
}

Test(custom, a_saved_input_is_not_raw) {
  const tg_tensor x = tg_scalar_variable(t, 1);
  const tg_tensor y = tg_apply(&(tg_op){"outer", raw_saving_its_input, by_another_operation}, &x, 1, NULL, 0);
  EXPECT_VALUES(tg_derivative(tg_derivative(tg_derivative(y, x), x), x), exp(1));
}

Test(custom, raw_gradients_are_right_once_and_then_an_error) {
  const tg_op ops[] = {{"raw", raw_exp, raw_gradient},          {"raw", raw_saving, times_saved},
                       {"raw", saving_unrecorded, times_saved}, {"raw", plain_exp, unrecorded_gradient},
                       {"raw", plain_exp, by_a_new_variable},   {"raw", plain_exp, by_the_fast_sweep}};
  for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
    const tg_tensor x = tg_scalar_variable(t, 1), y = tg_apply(&ops[i], &x, 1, NULL, 0), slope = tg_derivative(y, x);
    EXPECT_VALUES(slope, exp(1));
    EXPECT_ERROR(tg_derivative(slope, x), TG_ERROR_ARGUMENT, "raw data");
    EXPECT_ERROR(tg_backward(slope), TG_ERROR_ARGUMENT, "(raw,");
    EXPECT_ERROR(tg_hessian(y, x), TG_ERROR_ARGUMENT, "raw data");
    EXPECT_ERROR(tg_jvp(y, &x, &y, 1), TG_ERROR_ARGUMENT, "raw data");
    EXPECT_VALUES(tg_jacobian(tg_mul(y, VECTOR(TG_F64, 1, 2, 4)), x), exp(1), 2 * exp(1), 4 * exp(1));
  }
}

static tg_tensor signs(tg_call *call) { return tg_sign(call->inputs[0]); }
static tg_tensor straight_through(const tg_call *call, int input, tg_tensor grad) {
  return (void)call, (void)input, grad;
}

Test(custom, the_closure_replaces_the_forward_functions_own_gradient) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_F16, 0.25, 1.75));
  const tg_tensor y = tg_apply(&(tg_op){"ste", signs, straight_through, .surrogate = true},
                               (const tg_tensor[]){x, TG_NONE}, 2, NULL, 0);
  tg_backward(tg_sum(tg_mul(y, x)));
  EXPECT_VALUES(tg_grad(x), 1.25, 2.75);
}

static tg_tensor wrong_shape(const tg_call *call, int input, tg_tensor grad) {
  return (void)call, (void)input, tg_sum(grad);
}
static tg_tensor wrong_type(const tg_call *call, int input, tg_tensor grad) {
  return (void)call, (void)input, tg_cast(grad, TG_F64);
}
static tg_tensor nothing(const tg_call *call, int input, tg_tensor grad) {
  return (void)call, (void)input, (void)grad, TG_NONE;
}
static tg_tensor rewinding(const tg_call *call, int input, tg_tensor grad) {
  tg_tape_rewind(grad.tape, *(const tg_mark *)call->captured);
  return (void)input, grad;
}

static tg_tensor endless(const tg_call *call, int input, tg_tensor grad) {
  return (void)grad, tg_derivative(tg_sum(call->output), call->inputs[input]);
}

static tg_tensor differentiates_itself(const tg_call *call, int input, tg_tensor grad) {
  const tg_tensor again = tg_apply(&(tg_op){"mine", identity, differentiates_itself}, call->inputs, 1, NULL, 0);
  return tg_mul(grad, tg_derivative(tg_sum(again), call->inputs[input]));
}

// Doubles x once for each level that is left.
static tg_tensor nested(tg_call *call) {
  const int left = *(const int *)call->captured - 1;
  const tg_tensor doubled = tg_mul_scalar(call->inputs[0], 2);
  return left ? tg_apply(&(tg_op){"nested", nested}, &doubled, 1, &left, sizeof left) : doubled;
}

Test(custom, callbacks_nest_a_hundred_deep) {
  const tg_tensor x = tg_scalar_variable(t, 1);
  EXPECT_ERROR(tg_apply(&(tg_op){"nested", nested}, &x, 1, &(int){101}, sizeof(int)), TG_ERROR_ARGUMENT, "the limit");
  EXPECT_VALUES(tg_apply(&(tg_op){"nested", nested}, &x, 1, &(int){100}, sizeof(int)), 0x1p100);
}

Test(custom, a_closures_result_is_checked) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2));
  const tg_mark mark = tg_tape_mark(t);
  const struct {
    tg_op op;
    tg_status status;
    const char *words;
  } faults[] = {{{"mine", identity, wrong_shape}, TG_ERROR_SHAPE, "gave shape [] for input 0"},
                {{"mine", identity, wrong_type}, TG_ERROR_DTYPE, "gave f64"},
                {{"mine", identity, nothing}, TG_ERROR_ARGUMENT, "no gradient"},
                {{"mine", identity, NULL}, TG_ERROR_ARGUMENT, "no gradient closure"},
                {{"mine", identity, endless}, TG_ERROR_ARGUMENT, "differentiates its own output"},
                {{"mine", identity, differentiates_itself}, TG_ERROR_ARGUMENT, "one inside another"},
                {{"mine", identity, rewinding}, TG_ERROR_ARGUMENT, "a mark of its own"}};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
    const tg_tensor loss = tg_sum(tg_apply(&faults[i].op, &x, 1, &mark, sizeof mark));
    EXPECT_ERROR(tg_backward(loss), faults[i].status, faults[i].words);
    EXPECT_ERROR(tg_derivative(loss, x), faults[i].status, faults[i].words);
  }
  EXPECT_ERROR(tg_apply(&(tg_op){"mine"}, &x, 1, NULL, 0), TG_ERROR_ARGUMENT, "forward function");
  EXPECT_ERROR(tg_apply(&CUBE, &x, 1, NULL, 8), TG_ERROR_ARGUMENT, "null pointer");
}

static tg_tensor times_captured(tg_call *call) { return tg_mul(call->inputs[0], *(const tg_tensor *)call->captured); }

Test(custom, a_variable_that_is_not_an_input_is_refused) {
  const tg_tensor x = tg_scalar_variable(t, 2), w = tg_param("w", x), constant = tg_detach(w);
  const tg_op op = {"scale", times_captured, straight_through};
  EXPECT_ERROR(tg_apply(&op, &x, 1, &w, sizeof w), TG_ERROR_ARGUMENT, "scale reads \"w\"");
  EXPECT_VALUES(tg_apply(&op, &x, 1, &constant, sizeof constant), 4);
}
