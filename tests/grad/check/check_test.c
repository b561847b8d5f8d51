// tg_check_tape and tg_check_function on users' operations: the verdicts, the words, and the tape left as it was.
#include "engine/operation.h"
#include "tapegrad/criterion.h"
#include "tests/support/expect.h"

TAPE_SUITE(check);

#define EXPECT_REPORT(expected, words, ...)                                                 \
  do {                                                                                      \
    const tg_check_report said = __VA_ARGS__;                                               \
    cr_expect(said.verdict == TG_CHECK_##expected && strstr(said.message, words), "%s: %s", \
              tg_verdict_name(said.verdict), said.message);                                 \
  } while (0)
#define TAPE(y) tg_check_tape(y, TG_CHECK_DEFAULTS)
#define FUNCTION(f, x) tg_check_function(f, (tg_tensor[]){x}, 1, NULL, TG_CHECK_DEFAULTS)
#define VARIABLE(dtype, ...) tg_variable_from(VECTOR(dtype, __VA_ARGS__))

// A user's operation, from a value and a gradient written as expressions in x, y and g.
#define USER_OP(op_name, value, gradient, ...)                                       \
  static tg_tensor op_name##_forward(tg_call *call) {                                \
    const tg_tensor x = call->inputs[0];                                             \
    return value;                                                                    \
  }                                                                                  \
  static tg_tensor op_name##_backward(const tg_call *call, int input, tg_tensor g) { \
    const tg_tensor x = call->inputs[input], y = call->output;                       \
    (void)x, (void)y, (void)g;                                                       \
    return gradient;                                                                 \
  }                                                                                  \
  static tg_tensor op_name(tg_tensor x) {                                            \
    const tg_op op = {#op_name, op_name##_forward, op_name##_backward, __VA_ARGS__}; \
    return tg_apply(&op, &x, 1, NULL, 0);                                            \
  }

static tg_tensor over(tg_tensor g, tg_tensor x, double c) { return tg_div(g, tg_mul_scalar(x, c)); }
static tg_tensor raw_copy(tg_tensor x) { return tg_constant(t, tg_dtype_of(x), tg_shape(x), tg_data(x)); }
static tg_tensor with_last(tg_tensor g, double factor) {
  const tg_tensor last = tg_eq_scalar(tg_arange(t, TG_I64, 0, (double)tg_numel(g), 1), (double)tg_numel(g) - 1);
  return tg_where(tg_reshape(last, tg_shape(g)), tg_mul_scalar(g, factor), g);
}

USER_OP(right_log10, tg_log10(x), over(g, x, M_LN10), .any_dtype = true)
USER_OP(my_log10, tg_log10(x), over(g, x, M_LN2), .any_dtype = true)
USER_OP(narrow_log10, tg_log10(x), over(g, x, M_LN10 / 1.001), .any_dtype = false)
USER_OP(small_log10, tg_log10(x), over(g, x, -2 * M_LN10), .any_dtype = true)
USER_OP(last_log10, tg_log10(x), with_last(over(g, x, M_LN10), 1.001), .any_dtype = true)
USER_OP(f32_log10, tg_log10(x), over(g, x, tg_dtype_of(x) == TG_F32 ? 2.3 : M_LN10), .any_dtype = true)
USER_OP(sum_as_mean, tg_mean(x), tg_broadcast_to(g, tg_shape(x)), .any_dtype = true)
USER_OP(misshapen, tg_exp(x), tg_sum(g), .any_dtype = true)
USER_OP(plain_tanh, tg_tanh(x), tg_mul(g, tg_scalar_sub(1, tg_mul(y, y))), .any_dtype = true)
USER_OP(plain_softplus, tg_softplus(x), tg_div(tg_mul(g, tg_exp(x)), tg_add_scalar(tg_exp(x), 1)), .any_dtype = true)
USER_OP(raw_square, tg_square(x), tg_mul(g, tg_mul_scalar(raw_copy(x), 2)), .any_dtype = true)
USER_OP(frozen_square, tg_square(x), tg_mul(g, tg_mul_scalar(tg_detach(x), 2)), .any_dtype = true)
USER_OP(clipped_exp, tg_exp(x), tg_mul(tg_clamp(g, -10, 10), y), .any_dtype = true)
USER_OP(offset_sine, tg_add_scalar(tg_sin(x), 1e7), tg_mul_scalar(g, 0), .any_dtype = false)
USER_OP(straight_through, tg_round(x), g, .any_dtype = true, .surrogate = true)

static tg_tensor positive(tg_dtype dtype, tg_dims shape) { return tg_variable_from(tg_uniform(t, dtype, shape, 2, 5)); }

Test(check, names_the_operation_the_factor_and_the_element) {
  const tg_tensor x = positive(TG_F32, TG_DIMS(9, 9));
  ((float *)tg_data(x))[3] = 2;
  const tg_check_report r = TAPE(tg_sum(tg_tanh(tg_label(my_log10(x), "level"))));
  EXPECT_REPORT(FAILED, "my_log10 (node 5 \"level\"", r);
  EXPECT_REPORT(FAILED, "input 0: 81 of 81 elements are 3.3219 times too large (ln 10 / ln 2); at [", r);
  cr_expect(!strcmp(r.op, "my_log10") && r.input == 0 && r.order == 1 && r.failed == 81 && r.position.count == 2);
  const double at = value_at(x, 9 * r.position.at[0] + r.position.at[1]);
  cr_expect_float_eq(r.analytic, 1 / (at * M_LN2), 1e-6);
  cr_expect(fabs(r.numeric - 1 / (at * M_LN10)) <= 4 * r.numeric_error && r.numeric_error < 1e-9);
  EXPECT_REPORT(PASSED, "243 elements in 3 operations agree", TAPE(tg_sum(tg_tanh(right_log10(x)))));
}

Test(check, reports_each_wrong_operation_once) {
  const tg_tensor x = positive(TG_F32, TG_DIMS(4)), twice = tg_add(my_log10(x), my_log10(x));
  const tg_check_report r = TAPE(tg_add(twice, small_log10(x)));
  const char *second = strchr(r.message, '\n');
  cr_expect(!strcmp(r.op, "my_log10") && r.failed == 8, "%s", r.message);
  cr_expect(second && !strncmp(second, "\nsmall_log10", 12) && !strchr(second + 1, '\n'), "%s", r.message);
}

static tg_tensor three_rows(tg_tensor x) { return tg_broadcast_to(x, TG_DIMS(3, tg_numel(x))); }
static tg_tensor add_both(tg_call *call) { return tg_add(call->inputs[0], call->inputs[1]); }
static tg_tensor unsummed(const tg_call *call, int input, tg_tensor g) { return (void)call, (void)input, g; }
USER_OP(first_row_only, three_rows(x), tg_select(g, 0, 0), .any_dtype = true)
USER_OP(last_row_only, three_rows(x), tg_select(g, 0, 2), .any_dtype = false)
USER_OP(untransposed, tg_transpose(x, 0, 1), tg_reshape(g, tg_shape(x)), .any_dtype = false)

Test(check, diagnoses_missing_sums_and_transposes) {
  const tg_tensor in[] = {positive(TG_F32, TG_DIMS(5, 7)), positive(TG_F32, TG_DIMS(7))};
  EXPECT_REPORT(FAILED, "only the first is counted", TAPE(first_row_only(in[1])));
  EXPECT_REPORT(FAILED, "only the last is counted", TAPE(last_row_only(in[1])));
  EXPECT_REPORT(FAILED, "the gradient is transposed", TAPE(untransposed(in[0])));
  EXPECT_REPORT(FAILED, "input 1: its gradient fails: the closure of",
                TAPE(tg_apply(&(tg_op){"bias", add_both, unsummed}, in, 2, NULL, 0)));
}

Test(check, diagnoses_each_kind_of_fault) {
  const tg_tensor x = positive(TG_F32, TG_DIMS(5, 7));
  EXPECT_REPORT(FAILED, "have the wrong sign and are 2 times too small", TAPE(small_log10(x)));
  EXPECT_REPORT(FAILED, "35 times too large (the number of elements)", TAPE(sum_as_mean(x)));
  EXPECT_REPORT(FAILED, "1.001 times too large", TAPE(narrow_log10(x)));
  EXPECT_REPORT(FAILED, "only the last element is wrong, from flat index 34; at [4, 6]", TAPE(last_log10(x)));
  EXPECT_REPORT(FAILED, "in f32, though it is right when run again in f64", TAPE(f32_log10(x)));
  EXPECT_REPORT(FAILED, "its gradient fails", TAPE(misshapen(x)));
  EXPECT_REPORT(FAILED, "not linear in the upstream gradient when that is large", TAPE(clipped_exp(x)));
  EXPECT_REPORT(FAILED, "1 of 2 elements is not finite", TAPE(plain_softplus(VARIABLE(TG_F32, 1, 100))));
  EXPECT_REPORT(FAILED, "3.3219 times", TAPE(my_log10(VARIABLE(TG_F64, 1e-200, 1e200))));
  EXPECT_REPORT(FAILED, "3.3219 times", TAPE(my_log10(VARIABLE(TG_F32, 0, -1, NAN, INFINITY, 3, 1e-3))));
}

Test(check, finds_one_wrong_element_among_many) {
  const tg_check_report r = TAPE(last_log10(positive(TG_F32, TG_DIMS(100, 301))));
  EXPECT_REPORT(FAILED, "at [99, 300]", r);
  cr_expect_eq(r.failed, 1);
}

USER_OP(doubled_max, tg_max(x), tg_mul(tg_mul_scalar(g, 2), tg_eq(x, y)), .any_dtype = false)

Test(check, tries_the_largest_gradient_when_every_direction_meets_a_kink) {
  tg_tape_seed(t, 3);
  const tg_tensor x = tg_variable_from(tg_uniform(t, TG_F32, TG_DIMS(1000), 2, 2.01));
  ((float *)tg_data(x))[501] = 2.012F;
  EXPECT_REPORT(FAILED, "at [501]", TAPE(doubled_max(x)));
}

Test(check, counts_kinks_and_edges_and_fails_none) {
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++) {
    EXPECT_REPORT(PASSED, "", TAPE(plain_tanh(VARIABLE(dtype, -30, -9, 0, 0.5, 4, 8, 12, 19, 1e4))));
    EXPECT_REPORT(PASSED, "left out at a kink", TAPE(right_log10(VARIABLE(dtype, 0, -1, NAN, INFINITY, 1e-4, 1, 6e4))));
  }
  const tg_check_report r = TAPE(tg_relu(VARIABLE(TG_F32, 0, 1e-30, -1e-30, 2, -2, 0, 0)));
  cr_expect(r.verdict == TG_CHECK_PASSED && r.checked == 4 && r.kinks == 3, "%s", r.message);
  EXPECT_REPORT(INCONCLUSIVE, "every element is at a kink", TAPE(tg_abs(VARIABLE(TG_F64, 0))));
  const tg_tensor keys = TENSOR(TG_F32, TG_DIMS(2, 2), 1, 0, 1, 1);  // whose scores tie in f32, but not in f64
  tg_expect_tape(tg_attention(tg_variable_from(TENSOR(TG_F32, TG_DIMS(2, 2), 1e12, 1e3, 1, 2)), keys, keys,
                              (tg_attention_options){0}));
  tg_expect_tape(tg_sin(VARIABLE(TG_F64, 1e-300, 1e6, 1e12, 1e300)));
  const tg_tensor rippled = tg_remainder(VARIABLE(TG_F64, 2.2), VECTOR(TG_F64, 1e-30, 3, 5, 7));
  EXPECT_REPORT(INCONCLUSIVE, "left out at a kink", TAPE(rippled));
  tg_expect_tape(tg_floor(VARIABLE(TG_F32, 0.5, 1000, 1e6 + 0.5, 1e30)));
  tg_expect_tape(tg_add(VARIABLE(TG_F32, 1, 2), VECTOR(TG_F32, 1e30, 1)));
  tg_expect_tape(
      tg_cross_entropy(tg_reshape(VARIABLE(TG_F32, 20, 0, -INFINITY, 0, 90, 1), TG_DIMS(2, 3)), VECTOR(TG_I64, 0, 1)));
  tg_expect_tape(tg_var(tg_variable_from(tg_normal(t, TG_F32, TG_DIMS(100000), 1000, 0.01)), 1));
}

static tg_tensor median(const tg_tensor *in, const void *captured) {
  (void)captured;
  return tg_select(tg_sort(in[0], 0, false, NULL), 0, 2);
}

Test(check, sees_a_kink_that_no_single_element_shows) {
  const tg_tensor x = VARIABLE(TG_F64, 1, 1, 1, -5, 5);
  tg_expect_tape(median(&x, NULL));
  tg_expect_passed(FUNCTION(median, x));
}

Test(check, goes_to_higher_orders) {
  const tg_tensor x = positive(TG_F64, TG_DIMS(6));
  EXPECT_REPORT(PASSED, "up to order 4", tg_check_tape(right_log10(x), (tg_check_options){.order = 4}));
  tg_expect_tape(frozen_square(x));
  const tg_check_report r = tg_check_tape(frozen_square(x), (tg_check_options){.order = 2});
  EXPECT_REPORT(FAILED, "order 2, input 0: 6 of 6 elements are zero", r);
  cr_expect(r.order == 2 && !strcmp(r.op, "frozen_square"));
  tg_expect_tape(raw_square(x));
  const tg_check_report raw = tg_check_tape(raw_square(x), (tg_check_options){.order = 2});
  EXPECT_REPORT(INCONCLUSIVE, "no derivative of order 2: the gradient of", raw);
  EXPECT_REPORT(INCONCLUSIVE, "up to order 1,", raw);
  EXPECT_REPORT(INCONCLUSIVE, "it has no derivative", TAPE(tg_derivative(tg_sum(raw_square(x)), x)));
}

Test(check, honours_a_chosen_tolerance_and_step) {
  const tg_tensor y = last_log10(positive(TG_F64, TG_DIMS(3)));
  tg_expect_passed(tg_check_tape(y, (tg_check_options){.relative_tolerance = 0.01}));
  tg_expect_passed(tg_check_tape(y, (tg_check_options){.absolute_tolerance = 0.01}));
  EXPECT_REPORT(FAILED, "1.001", tg_check_tape(y, (tg_check_options){.relative_tolerance = 1e-4, .step = 1e-4}));
  EXPECT_REPORT(INCONCLUSIVE, "", tg_check_tape(y, (tg_check_options){.step = 100}));
}

// A function of in[0], which is called x.
#define OF_X(name, result)                                           \
  static tg_tensor name(const tg_tensor *in, const void *captured) { \
    (void)captured;                                                  \
    const tg_tensor x = in[0];                                       \
    return result;                                                   \
  }
OF_X(by_item, tg_div_scalar(x, tg_item(tg_norm(x))))
OF_X(by_tensor, tg_div(x, tg_norm(x)))
OF_X(only_item, tg_full(t, tg_dtype_of(x), TG_NO_DIMS, tg_item(tg_sum(x))))
OF_X(by_floats, tg_mul_scalar(x, tg_data_f32(x) ? tg_data_f32(x)[1] : 0))
OF_X(detached, tg_mul(x, tg_detach(x)))
OF_X(detached_and_item, tg_mul(by_item(&x, NULL), tg_detach(x)))
OF_X(item_in_block, tg_recompute(by_item, &x, 1, NULL, 0))
OF_X(detached_in_block, tg_recompute(detached, &x, 1, NULL, 0))
OF_X(faulty, tg_exp(my_log10(x)))
OF_X(rounded, tg_square(straight_through(x)))
OF_X(branching, tg_item(tg_sum(x)) > 0 ? tg_exp(x) : x)
OF_X(dropped, tg_tanh(tg_dropout(x, 0.5, true)))
OF_X(with_slope, tg_derivative(tg_sum(tg_sin(x)), x))
OF_X(cancelling_kinks, tg_sub(tg_relu(x), tg_relu(tg_neg(x))))
OF_X(failing, tg_matmul(x, tg_zeros(t, TG_F32, TG_DIMS(99, 2), NULL)))
OF_X(comparing, tg_gt(x, x))
static int calls;
OF_X(unrepeatable, tg_add_scalar(x, ++calls))

Test(check, finds_a_dependence_that_the_tape_never_saw) {
  for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
    const tg_tensor x = VECTOR(dtype, 1, 2, 3, 4, 5.25, 6);
    tg_expect_tape(by_item((tg_tensor[]){tg_variable_from(x)}, NULL));
    const tg_function wrong[] = {by_item, only_item, detached_and_item, item_in_block};
    for (int i = 0; i < 4; i++) EXPECT_REPORT(FAILED, "the tape never saw", FUNCTION(wrong[i], x));
    const tg_function right[] = {by_tensor, branching, dropped, with_slope, rounded};
    for (int i = 0; i < 5; i++) tg_expect_function(right[i], &x, 1, NULL);
    tg_expect_passed(tg_check_function(by_tensor, &x, 1, NULL, (tg_check_options){.order = 3}));
    EXPECT_REPORT(PASSED, "tg_detach", FUNCTION(detached, x));
    EXPECT_REPORT(PASSED, "tg_detach", FUNCTION(detached_in_block, x));
    EXPECT_REPORT(FAILED, "my_log10 (node", FUNCTION(faulty, x));
    EXPECT_REPORT(FAILED, "my_log10 (node", TAPE(tg_recompute(faulty, (tg_tensor[]){tg_variable_from(x)}, 1, NULL, 0)));
    EXPECT_REPORT(INCONCLUSIVE, "another result", FUNCTION(unrepeatable, x));
    EXPECT_REPORT(INCONCLUSIVE, "gets 0 where the function's slope is 1",
                  FUNCTION(cancelling_kinks, VECTOR(dtype, 0, 2)));
  }
  EXPECT_REPORT(FAILED, "the tape never saw", FUNCTION(by_floats, VECTOR(TG_F32, 1, 2, 3)));
}

OF_X(hidden_by_offset, offset_sine(x))

Test(check, does_not_pass_a_gradient_that_rounding_hides) {
  const tg_tensor x = positive(TG_F32, TG_DIMS(50));
  const tg_check_report reports[] = {TAPE(tg_sum(offset_sine(x))), FUNCTION(hidden_by_offset, x)};
  for (int i = 0; i < 2; i++) {
    EXPECT_REPORT(INCONCLUSIVE, "50 of 50 elements could be zero, or twice as large", reports[i]);
    EXPECT_REPORT(INCONCLUSIVE, "check a smaller size, or let it run in f64", reports[i]);
    cr_expect_eq(reports[i].unresolved, 50);
  }
}

OF_X(length, tg_norm(x))
OF_X(deviation, tg_std(x, 0))
OF_X(distance, tg_hypot(x, tg_flip(x, TG_DIMS(0))))

Test(check, takes_a_derivative_that_does_not_exist_for_a_kink) {
  const tg_check_options second = {.order = 2};
  const tg_tensor x = VARIABLE(TG_F64, 0, 1, 2, 3, 4, 0),
                  rows = tg_variable_from(TENSOR(TG_F32, TG_DIMS(2, 2), 0, 0, 3, 4));
  EXPECT_REPORT(PASSED, "left out at a kink", tg_check_tape(distance(&x, NULL), second));
  EXPECT_REPORT(PASSED, "left out at a kink", tg_check_function(distance, &x, 1, NULL, second));
  EXPECT_REPORT(PASSED, "left out at a kink", tg_check_tape(tg_norm_over(rows, TG_DIMS(1), false), second));
  EXPECT_REPORT(PASSED, "left out at a kink", tg_check_tape(tg_std_over(rows, TG_DIMS(1), false, 0), second));
  EXPECT_REPORT(PASSED, "", tg_check_tape(tg_hypot(VECTOR(TG_F64, 0, 3), VARIABLE(TG_F64, 0, 4)), second));
  EXPECT_REPORT(PASSED, "2 elements", TAPE(tg_pow(VARIABLE(TG_F64, 0, 0), VECTOR(TG_F64, 3, 5))));
  const tg_tensor origin = VARIABLE(TG_F64, 0, 0, 0);
  for (int i = 0; i < 3; i++) {
    const tg_check_report r =
        tg_check_function((tg_function[]){length, deviation, distance}[i], &origin, 1, NULL, second);
    cr_expect(r.verdict != TG_CHECK_FAILED && r.kinks >= 6, "%s", r.message);
  }
}

// A copy of stack's descriptor that counts the inputs that it handles, and may double one part's gradient.
static struct {
  operation op;
  const operation *original;
  int64_t work;
  int faulty;
} counted;

static void counted_forward(tg_tape *tape, node *y) {
  counted.work += y->input_count;
  counted.original->forward(tape, y);
}

static void counted_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  counted.work += y->input_count;
  counted.original->backward(tape, y, grad, into);
  if (counted.faulty && into[counted.faulty].data) ((double *)into[counted.faulty].data)[1] *= 2;
}

static tg_check_report check_a_stack(int count, int faulty) {
  tg_tensor *parts = calloc((size_t)count, sizeof *parts);
  for (int i = 0; i < count; i++) parts[i] = positive(TG_F64, TG_DIMS(2));
  node *y = node_of(t, tg_stack(parts, count, 0));
  free(parts);
  counted.op = *(counted.original = y->op);
  counted.op.forward = counted_forward, counted.op.backward = counted_backward;
  counted.work = 0, counted.faulty = faulty;
  y->op = &counted.op;
  return TAPE(handle_of(t, y));
}

Test(check, works_in_proportion_to_the_number_of_inputs) {
  EXPECT_REPORT(PASSED, "400 elements", check_a_stack(200, 0));
  const int64_t work = counted.work;
  EXPECT_REPORT(PASSED, "4000 elements", check_a_stack(2000, 0));
  cr_expect(work > 200 && counted.work <= 15 * work, "%ld, then %ld", (long)work, (long)counted.work);
  EXPECT_REPORT(FAILED, "input 137: 1 of 2 elements is 2 times too large", check_a_stack(200, 137));
}

Test(check, is_an_error_with_nothing_to_check) {
  const tg_tensor x = positive(TG_F32, TG_DIMS(3)), y = tg_exp(x);
  EXPECT_REPORT(ERROR, "nothing to check", TAPE(TG_NONE));
  EXPECT_REPORT(ERROR, "nothing to check", TAPE(x));
  EXPECT_REPORT(ERROR, "depends on no variable", TAPE(tg_exp(tg_detach(x))));
  EXPECT_REPORT(ERROR, "surrogate", TAPE(straight_through(x)));
  EXPECT_REPORT(ERROR, "nothing to check", TAPE(tg_exp(positive(TG_F32, TG_DIMS(0)))));
  EXPECT_REPORT(ERROR, "order", tg_check_tape(y, (tg_check_options){.order = 5}));
  EXPECT_REPORT(ERROR, "finite", tg_check_tape(y, (tg_check_options){.step = NAN}));
  EXPECT_REPORT(ERROR, "null", FUNCTION(NULL, x));
  EXPECT_REPORT(ERROR, "matmul", FUNCTION(failing, x));
  EXPECT_REPORT(ERROR, "only a float", FUNCTION(comparing, x));
  EXPECT_REPORT(ERROR, "nothing to check", FUNCTION(by_tensor, VECTOR(TG_I32, 1, 2)));
  EXPECT_REPORT(ERROR, "nothing to check", tg_check_function(by_tensor, NULL, 1, NULL, TG_CHECK_DEFAULTS));
  EXPECT_REPORT(ERROR, "nothing to check", tg_check_function(by_tensor, &x, -1, NULL, TG_CHECK_DEFAULTS));
  tg_assign(x, y);
  EXPECT_REPORT(ERROR, "overwritten", TAPE(y));
  cr_expect_eq(tg_tape_status(t), TG_OK);
  tg_item(x);
  EXPECT_REPORT(ERROR, "the tape has failed: item", TAPE(y));
  EXPECT_ERROR(0, TG_ERROR_SHAPE, "item");
}

static tg_tensor normalised(const tg_tensor *in, const void *captured) {
  const tg_tensor *states = captured;
  return tg_sqrt(
      tg_abs(tg_dropout(tg_batch_norm(in[0], states[0], states[1], TG_NONE, TG_NONE, true, 0.1, 1e-5), 0.2, true)));
}

static void count_error(const char *message, void *context) {
  (void)message;
  ++*(int *)context;
}

Test(check, leaves_the_tape_as_it_was) {
  const tg_tensor states[] = {tg_state("mean", VECTOR(TG_F32, 0, 0)), tg_state("var", VECTOR(TG_F32, 1, 1))};
  const tg_tensor x = positive(TG_F32, TG_DIMS(8, 2)), loss = tg_sum(normalised(&x, states));
  tg_backward(loss);
  const tg_tensor grad = tg_grad(x), mean = raw_copy(states[0]);
  int errors = 0;
  tg_tape_on_error(t, count_error, &errors);
  tg_tape_set_recording(t, false);
  tg_tape_trap_non_finite(t, true);
  const tg_tape before = *t;
  tg_expect_passed(tg_check_tape(loss, (tg_check_options){.order = 2}));
  tg_expect_function(normalised, &x, 1, states);
  EXPECT_REPORT(FAILED, "my_log10", FUNCTION(faulty, x));
  EXPECT_REPORT(ERROR, "matmul", FUNCTION(failing, x));
  cr_expect(node_count() == before.count && t->random.counter == before.random.counter && !t->modes.recording &&
            t->modes.trapping);
  cr_expect(t->handler == count_error && !errors && !t->modes.replaying && t->variables == before.variables);
  cr_expect_eq(t->memory.values.position, before.memory.values.position);
  tg_tape_trap_non_finite(t, false);
  EXPECT_SAME(states[0], mean, 0);
  EXPECT_SAME(tg_grad(x), grad, 0);
  cr_expect_eq(tg_backward(loss), TG_OK);
}

static tg_tensor with_a_sweep(const tg_tensor *in, const void *captured) {
  const tg_tensor *outer = captured, y = tg_sum(tg_mul(tg_mul(in[0], outer[0]), tg_mul(outer[1], outer[2])));
  tg_zero_grad(t);
  tg_backward(y);
  return y;
}

Test(check, leaves_the_sums_alone_when_the_function_sweeps) {
  const tg_tensor outer[] = {VARIABLE(TG_F32, 1, 2), tg_scalar_variable(t, 3), tg_scalar_variable(t, 4)};
  tg_backward(tg_add(tg_sum(tg_square(outer[0])), tg_mul(outer[1], outer[1])));
  tg_expect_function(with_a_sweep, outer, 1, outer);
  EXPECT_VALUES(tg_grad(outer[0]), 2, 4);
  EXPECT_VALUES(tg_grad(outer[1]), 6);
  EXPECT_VALUES(tg_grad(outer[2]), 0);
}

Test(check, reports_running_out_of_memory_at_any_point) {
  const tg_tensor x = positive(TG_F32, TG_DIMS(600)), y = tg_exp(my_log10(tg_softmax(x, 0)));
  const uint32_t count = node_count();
  const size_t held = tg_tape_memory(t);
  for (int by_function = 0; by_function < 2; by_function++) {
    tg_check_report r = {0};
    for (size_t limit = held; r.verdict == TG_CHECK_ERROR && limit < held + (4 << 20); limit += 3000) {
      tg_tape_set_memory_limit(t, limit);
      r = by_function ? FUNCTION(by_item, x) : TAPE(y);
      cr_assert(r.verdict == TG_CHECK_FAILED || strstr(r.message, "memory limit"), "%s", r.message);
      cr_assert(node_count() == count && tg_tape_status(t) == TG_OK);
    }
    cr_expect_eq(r.verdict, TG_CHECK_FAILED);
  }
}
