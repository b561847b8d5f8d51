#include <stdlib.h>

#include "tests/grad/explain/explained.h"

TAPE_SUITE(explain);

#define FOR_EACH_FORMAT(format) \
  for (tg_explain_format format = TG_EXPLAIN_TEXT; (format) <= TG_EXPLAIN_HTML; (format)++)

static const char *text_of(tg_tensor y) { return explained(y, TG_EXPLAIN_TEXT); }

static tg_tensor example(void) {
  const tg_tensor x = named_scalar("x", 2), y = named_scalar("y", 3), product = tg_mul(tg_log10(x), y);
  return tg_add(product, tg_scalar_div(1, x));
}

Test(explain, reads_as_a_textbook) {
  cr_expect_str_eq(text_of(example()),
                   "Forward\n"
                   "  x = 2\n"
                   "  y = 3\n"
                   "  v1 = log10(x) = 0.30103\n"
                   "  v2 = v1 * y = 0.90309\n"
                   "  v3 = 1/x = 0.5\n"
                   "  v4 = v2 + v3 = 1.40309\n"
                   "\n"
                   "Reverse: dv is the derivative of v4 with respect to v\n"
                   "  dv4 = 1\n"
                   "  dv2 += dv4 * 1 = 1 * 1 = 1\n"
                   "  dv3 += dv4 * 1 = 1 * 1 = 1\n"
                   "  dx += dv3 * (-1/x^2) = 1 * (-0.25) = -0.25\n"
                   "  dv1 += dv2 * y = 1 * 3 = 3\n"
                   "  dy += dv2 * v1 = 1 * 0.30103 = 0.30103\n"
                   "  dx += dv1 * 1/(x ln 10) = 3 * 0.217147 = 0.651442  (dx is now 0.401442)\n"
                   "\n"
                   "Gradient\n"
                   "  dx = 0.401442\n"
                   "  dy = 0.30103\n");
}

Test(explain, slopes_have_textbook_formulas) {
  const tg_tensor x = named_scalar("x", 0.5), unnamed = tg_scalar_variable(t, 2);
  cr_expect_str_eq(slope_text(tg_sqrt(x), 0), "1/(2 sqrt(x))");
  cr_expect_str_eq(slope_text(tg_exp(x), 0), "exp(x)");
  cr_expect_str_eq(slope_text(tg_tanh(x), 0), "sech(x)^2");
  cr_expect_str_eq(slope_text(tg_reciprocal(x), 0), "-1/x^2");
  cr_expect_str_eq(slope_text(tg_relu(x), 0), "0 if x <= 0 else 1");
  cr_expect_str_eq(slope_text(tg_pow_scalar(x, 3), 0), "3 x^2");
  cr_expect_str_eq(slope_text(tg_pow_scalar(x, 2), 0), "2 x");
  cr_expect_str_eq(slope_text(tg_pow_scalar(x, 1), 0), "1");
  cr_expect_str_eq(slope_text(tg_scalar_pow(2, x), 1), "2^x ln 2");
  cr_expect_str_eq(slope_text(tg_asin(x), 0), "1/sqrt(1 - x^2)");
  cr_expect_str_eq(slope_text(tg_erf(x), 0), "2 exp(-x^2)/sqrt(pi)");
  cr_expect_str_eq(slope_text(tg_div_scalar(x, 3), 0), "1/3");
  cr_expect_str_eq(slope_text(tg_div(x, unnamed), 1), "-x/b^2");
  cr_expect_str_eq(slope_text(tg_log(tg_label(tg_add(x, x), "x + x")), 0), "1/(x + x)");
  EXPECT_ERROR(slope_text(tg_sum(x), 0), TG_ERROR_ARGUMENT, "no elementwise slope");
  EXPECT_ERROR(slope_text(tg_exp(x), 1), TG_ERROR_ARGUMENT, "no elementwise slope for input 1");
  EXPECT_ERROR(slope_text(tg_gt(x, x), 0), TG_ERROR_ARGUMENT, "no elementwise slope");
  EXPECT_ERROR(slope_text(tg_clamp(x, 0, 1), 2), TG_ERROR_ARGUMENT, "no elementwise slope");
}

Test(explain, one_value_used_twice_by_one_operation) {
  const tg_tensor x = named_scalar("x", 3);
  EXPECT_HAS(text_of(tg_mul(x, x)), "  dx += dv1 * x = 1 * 3 = 3\n  dx += dv1 * x = 1 * 3 = 3  (dx is now 6)\n");
}

Test(explain, tensors_appear_as_shape_and_summary) {
  const tg_tensor x = tg_label(tg_constant(t, TG_F32, TG_DIMS(2, 4), (float[]){1, 2, 3, 4, 5, 6, 7, NAN}), "X");
  const tg_tensor b = tg_param("bias", VECTOR(TG_F32, 1, 2, 3, 4));
  const char *text = text_of(tg_add(x, b));
  EXPECT_HAS(text, "X = 2×4 f32 matrix: mean 4, from 1 to 7, but 1 not finite  (constant)\n");
  EXPECT_HAS(text, "the derivative of sum(v1)");
  EXPECT_HAS(text, "    (broadcast: bias is a vector of 4, and is repeated to make a 2×4 matrix)\n");
  EXPECT_HAS(text, "d(bias) += sum(dv1 * 1) = [2, 2, 2, 2]\n    (broadcast: bias was repeated to make a 2×4 matrix");
  const tg_tensor w = tg_param("W", tg_full(t, TG_F32, TG_DIMS(4, 3), 1));
  EXPECT_HAS(text_of(tg_matmul(x, w)), "dW += matmul(transpose(X), dv1) = ");
}

Test(explain, products_say_which_operand_is_transposed) {
  const tg_tensor a = tg_param("A", tg_full(t, TG_F32, TG_DIMS(2, 2), 1)), b = tg_param("B", tg_exp(a));
  const tg_tensor y = tg_sum(tg_square(tg_matmul(a, b)));
  EXPECT_HAS(text_of(y), "dA += matmul(dv1, transpose(B)) = ");
  EXPECT_HAS(text_of(y), "dB += matmul(transpose(A), dv1) = ");
  EXPECT_HAS(text_of(tg_derivative(y, b)), " = matmul(transpose(A), v");
}

Test(explain, random_numbers_show_no_stream) {
  const tg_tensor w = tg_label(tg_variable(t, TG_F32, TG_DIMS(20), NULL), "w");
  const char *text = text_of(tg_dropout(tg_add(w, tg_normal(t, TG_F32, TG_DIMS(20), 0, 1)), 0.5, true));
  EXPECT_HAS(text, "  c1 = f32 vector of 20: mean ");
  EXPECT_HAS(text, "  v1 = w + c1 = ");
  EXPECT_HAS(text, "  v2 = dropout(v1) = ");
  EXPECT_HAS(text, "  dv1 += dropout_backward(dv2) = ");
  EXPECT_LACKS(text, "draw");
}

Test(explain, says_where_the_value_is_undefined) {
  const tg_tensor x = named_scalar("x", -2), y = tg_add(tg_mul_scalar(tg_log10(x), 3), tg_scalar_div(1, x));
  FOR_EACH_FORMAT(format) {
    EXPECT_HAS(explained(y, format), "v4 is undefined at this point, so it has no derivative there: log10(-2) is not");
  }
  EXPECT_HAS(text_of(y), "No derivative\n  dx = undefined  (the sweep gives -0.901442, which");
  EXPECT_HAS(text_of(tg_exp(tg_scalar_div(1, tg_add_scalar(x, 2)))), "1/0 is inf.");
  const tg_tensor v = tg_variable_from(VECTOR(TG_F32, -4, 2, 0.5));
  EXPECT_HAS(text_of(tg_sum(tg_where(tg_gt_scalar(v, 0), tg_asin(v), v))),
             "asin(2) is not a real number, in element 2 of 3");
  EXPECT_HAS(text_of(tg_where(tg_gt_scalar(x, 0), tg_sqrt(x), tg_log(x))), "there: log(-2) is not");
  EXPECT_HAS(text_of(tg_exp(named_scalar("u", NAN))), "there: u is nan.");
  EXPECT_LACKS(text_of(tg_where(tg_gt_scalar(x, 0), tg_sqrt(x), x)), "undefined");
}

Test(explain, takes_any_type_and_shape) {
  const tg_dims shapes[] = {TG_NO_DIMS, TG_DIMS(0), TG_DIMS(3, 0), TG_DIMS(1, 1, 1, 2, 1, 1, 1, 1), TG_DIMS(50)};
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++) {
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
      const tg_tensor y = tg_exp(tg_variable(t, dtype, shapes[i], NULL));
      FOR_EACH_FORMAT(format) EXPECT_HAS(explained(y, format), "dx1");
    }
  }
  EXPECT_HAS(text_of(tg_gt_scalar(named_scalar("x", 1), 0)), "v1 = x > 0 = true\n\nReverse: no gradient reaches");
  EXPECT_HAS(text_of(tg_full(t, TG_I64, TG_NO_DIMS, 7)), "c1 = 7");
  EXPECT_HAS(text_of(named_scalar("x", 5)), "Gradient\n  dx = 1\n");
  const tg_tensor x = named_scalar("x", 5), y = named_scalar("y", 5);
  EXPECT_HAS(text_of(tg_mul(x, tg_detach(y))), "dy = 0  (no gradient reaches it)");
}

Test(explain, a_parameter_frozen_since_is_a_constant) {
  const tg_tensor w = tg_param("w", tg_full(t, TG_F32, TG_NO_DIMS, 2)),
                  y = tg_mul(tg_cast(w, TG_F64), named_scalar("x", 1));
  tg_set_frozen(t, "w", true);
  EXPECT_HAS(text_of(y), "w = 2  (constant)");
  EXPECT_HAS(text_of(y), "Gradient\n  dx = 2\n");
}

Test(explain, says_why_zero_times_inf_counts_as_zero) {
  const tg_tensor x = named_scalar("x", 0), y = tg_mul_scalar(tg_sqrt(x), 0);
  tg_tape_trap_non_finite(t, true);
  FOR_EACH_FORMAT(format) {
    EXPECT_HAS(explained(y, format), "0 * inf counts as 0, since the result does not depend on v1");
  }
  EXPECT_ERROR(tg_log(x), TG_ERROR_NOT_FINITE, "log");
  tg_tape_trap_non_finite(t, false);
  EXPECT_HAS(text_of(tg_sqrt(tg_mul_scalar(x, 0))), "inf * 0 counts as 0, since v1 does not depend on x");
  EXPECT_HAS(text_of(tg_sqrt(tg_relu(tg_sub_scalar(x, 1)))), "inf * 0 counts as 0, since v2 does not depend on v1");
  const tg_tensor v = tg_variable_from(VECTOR(TG_F32, -1, 4, -9));
  EXPECT_HAS(text_of(tg_where(tg_gt_scalar(v, 0), tg_sqrt(v), v)), "0 * nan counts as 0 in 2 of 3 elements");
  EXPECT_LACKS(text_of(tg_sqrt(tg_relu(tg_add_scalar(x, 1)))), "counts as");
  EXPECT_LACKS(text_of(tg_exp(tg_relu(x))), "counts as");
  EXPECT_LACKS(text_of(tg_derivative(tg_square(x), x)), "counts as");
  EXPECT_HAS(text_of(tg_derivative(y, x)), "the result does not depend on the nan in v");
  const tg_tensor far = named_scalar("u", INFINITY);
  EXPECT_HAS(text_of(tg_derivative(tg_derivative(tg_gelu(far), far), far)), "counts as 0, which is the limit");
}

Test(explain, says_why_zero_times_inf_is_nan) {
  const tg_tensor x = named_scalar("x", 0), y = tg_cos(tg_sqrt(x));
  FOR_EACH_FORMAT(format) {
    EXPECT_HAS(explained(y, format), "0 * inf is nan: the adjoint only happens to be 0 here");
    EXPECT_LACKS(explained(y, format), "counts as");
  }
  EXPECT_HAS(text_of(y), "Gradient\n  dx = nan");
  EXPECT_HAS(text_of(tg_sqrt(tg_square(x))), "inf * 0 is nan: the slope only happens to be 0 here");
  const tg_tensor v = tg_variable_from(VECTOR(TG_F32, -1, 0, 4));
  const char *both = text_of(tg_where(tg_ge_scalar(v, 0), tg_cos(tg_sqrt(v)), v));
  EXPECT_HAS(both, "0 * nan counts as 0 in 1 of 3 elements");
  EXPECT_HAS(both, "0 * inf is nan in 1 of 3 elements");
}

static tg_tensor add_repeatedly(tg_tensor y, tg_tensor x, int times) {
  for (int i = 0; i < times; i++) y = tg_add(y, x);
  return y;
}

Test(explain, folds_a_long_tape) {
  const tg_tensor x = named_scalar("x", 1), zero = named_scalar("z", 0), half = add_repeatedly(x, x, 500000);
  const tg_tensor y = add_repeatedly(tg_add(half, tg_square(tg_sqrt(zero))), x, 499997);
  const char *text = text_of(y);
  cr_expect_lt(strlen(text), 10000);
  EXPECT_HAS(text, "  v30 = v29 + x = 31\n");
  EXPECT_HAS(text, "  v31 ... v999970: 999940 operations, folded\n  v999971 = v999970 + x = 999969\n");
  EXPECT_HAS(text, "  dx += 999937 folded contributions  (dx is now 999967)\n");
  EXPECT_HAS(text, "at v500001 = sqrt(z), 0 * inf is nan");
  EXPECT_HAS(text, "Gradient\n  dx = 999998\n  dz = nan");
}

Test(explain, folds_a_wide_tape) {
  enum { PARTS = 5000 };
  static tg_tensor parts[PARTS];
  for (int i = 0; i < PARTS; i++) parts[i] = tg_scalar_variable(t, i);
  const char *text = text_of(tg_sum(tg_stack(parts, PARTS, 0)));
  cr_expect_lt(strlen(text), 30000);
  EXPECT_HAS(text, "more variables");
}

Test(explain, labels_stay_text) {
  const tg_tensor y = tg_exp(named_scalar("</script><b>\"&\\N\n", 1));
  const char *page = explained(y, TG_EXPLAIN_HTML);
  EXPECT_LACKS(page, "<b>");
  EXPECT_HAS(page, "\\u003c/script\\u003e\\u003cb\\u003e\\u0022\\u0026\\u005cN\\u005cx0a");
  EXPECT_HAS(explained(y, TG_EXPLAIN_DOT), "label=<&#60;/script&#62;&#60;b&#62;&#34;&#38;\\\\N\\\\x0a = 1<");
  EXPECT_HAS(text_of(tg_exp(named_scalar("aααααααααααααααααααααααααααααααααα", 1))), "αα... = 1\n");
  EXPECT_HAS(text_of(tg_label(tg_exp(named_scalar("h", 0)), "h")), "  h#2 = exp(h) = 1\n");
  const tg_tensor x = named_scalar("x", 2);
  EXPECT_LACKS(text_of(tg_derivative(tg_log10(tg_log10(x)), x)), "#");
}

Test(explain, the_page_needs_no_other_file) {
  const char *page = explained(example(), TG_EXPLAIN_HTML);
  const char *const signs[] = {"src=", "href=", "http://", "https://", "url(", "@import"};
  for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) EXPECT_LACKS(page, signs[i]);
  EXPECT_HAS(page, "function layOut");
}

// ---- A user's own operations ----

static tg_tensor cube(tg_call *call) { return tg_pow_scalar(call->inputs[0], 3); }
static tg_tensor cube_by_operations(const tg_call *call, int input, tg_tensor grad) {
  return tg_mul(grad, tg_mul_scalar(tg_square(call->inputs[input]), 3));
}
static tg_tensor cube_by_raw_data(const tg_call *call, int input, tg_tensor grad) {
  const double x = tg_item(call->inputs[input]);
  return tg_mul_scalar(grad, 3 * x * x);
}
static tg_tensor cube_by_many_steps(const tg_call *call, int input, tg_tensor grad) {
  for (int i = 0; i < 2000; i++) grad = tg_mul_scalar(tg_add(grad, grad), 0.5);
  return cube_by_operations(call, input, grad);
}

Test(explain, a_users_operation) {
  const tg_tensor x = named_scalar("x", 2);
  EXPECT_HAS(text_of(tg_apply(&(tg_op){"cube", cube, cube_by_operations}, &x, 1, NULL, 0)),
             "dx += 3 dv1 * x^2 = 1 * 12 = 12\n");
  EXPECT_HAS(text_of(tg_apply(&(tg_op){"cube", cube, cube_by_raw_data}, &x, 1, NULL, 0)),
             "dx += cube_backward(dv1) = 1 * 12 = 12\n");
  EXPECT_HAS(text_of(tg_apply(&(tg_op){"where", cube, cube_by_many_steps}, &x, 1, NULL, 0)),
             "dx += where_backward(dv1) = 1 * 12 = 12\n");
}

// ---- What explaining leaves behind ----

static tg_tensor noisy(const tg_tensor *inputs, const void *captured) {
  (void)captured;
  return tg_mul(inputs[0], tg_uniform(t, TG_F64, TG_NO_DIMS, 1, 2));
}

Test(explain, changes_nothing) {
  const tg_tensor x = named_scalar("x", 2), y = tg_log10(tg_recompute(noisy, &x, 1, NULL, 0));
  tg_backward(y);
  const double gradient = tg_item(tg_grad(x));
  tg_tape_seed(t, 5);
  const double next_draw = tg_item(tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1));
  tg_tape_seed(t, 5);
  tg_tape_set_recording(t, false);
  const tg_mark before = tg_tape_mark(t);
  FOR_EACH_FORMAT(format) EXPECT_HAS(explained(y, format), "recompute_backward(dv1)");
  const size_t memory = tg_tape_memory(t);
  for (int i = 0; i < 20; i++) text_of(y);
  const tg_mark after = tg_tape_mark(t);
  cr_expect_eq(tg_tape_memory(t), memory);
  cr_expect(before.index == after.index && before.epoch == after.epoch);
  cr_expect_not(tg_tape_set_recording(t, true));
  EXPECT_VALUES(tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1), next_draw);
  EXPECT_VALUES(tg_grad(x), gradient);
  tg_backward(y);
  EXPECT_VALUES(tg_grad(x), 2 * gradient);
}

Test(explain, refuses_bad_arguments) {
  const tg_tensor x = named_scalar("x", 2), y = tg_exp(x);
  EXPECT_ERROR(tg_explain(y, TG_EXPLAIN_TEXT, NULL), TG_ERROR_ARGUMENT, "the stream is null");
  EXPECT_ERROR(tg_explain(y, (tg_explain_format)3, stdout), TG_ERROR_ARGUMENT, "format 3");
  cr_expect_eq(tg_explain(TG_NONE, TG_EXPLAIN_TEXT, stdout), TG_ERROR_ARGUMENT);
  char too_small[16];
  FILE *full = fmemopen(too_small, sizeof too_small, "w");
  EXPECT_ERROR(tg_explain(y, TG_EXPLAIN_DOT, full), TG_ERROR_FILE, "cannot write");
  fclose(full);
  tg_assign(x, y);
  cr_expect_str_empty(text_of(y));
  EXPECT_ERROR(0, TG_ERROR_STALE, "was overwritten");
}

Test(explain, gives_all_or_nothing_as_memory_runs_out) {
  const tg_tensor x = tg_variable(t, TG_F32, TG_DIMS(3), NULL);
  const tg_tensor y = tg_sum(tg_mul(tg_square(tg_sqrt(x)), add_repeatedly(example(), x, 130)));
  char *whole = strdup(text_of(y));
  const tg_mark before = tg_tape_mark(t);
  tg_tape_set_memory_limit(t, 1);  // which frees what was kept for reuse
  int refusals = 0;
  for (size_t limit = tg_tape_memory(t);; limit += 997, refusals++) {
    tg_tape_set_memory_limit(t, limit);
    const char *text = text_of(y);
    cr_assert_eq(tg_tape_mark(t).index, before.index);
    if (tg_tape_status(t) == TG_OK) break;
    cr_expect_str_empty(text);
    EXPECT_ERROR(0, TG_ERROR_MEMORY, "memory limit");
  }
  cr_expect_str_eq(text_of(y), whole);
  cr_expect_gt(refusals, 20);
  free(whole);
}

// ---- Operations by name ----

Test(explain, applies_elementwise_operations_by_name) {
  const tg_tensor x = named_scalar("x", 100), one = tg_full(t, TG_F64, TG_NO_DIMS, 1);
  EXPECT_VALUES(tg_elementwise("log10", &x, 1), 2);
  EXPECT_VALUES(tg_elementwise("where", (tg_tensor[]){x, one, x}, 3), 1);
  EXPECT_VALUES(tg_elementwise("clamp", (tg_tensor[]){x, one, one}, 3), 1);
  EXPECT_ERROR(tg_elementwise("clamp", (tg_tensor[]){x, one, x}, 3), TG_ERROR_ARGUMENT,
               "argument 3 must be a constant");
  EXPECT_ERROR(tg_elementwise("add", &x, 1), TG_ERROR_ARGUMENT, "add: it takes 2 inputs, not 1");
  const char *const unlisted[] = {"chain", "matmul", "", NULL};
  for (int i = 0; i < 4; i++) EXPECT_ERROR(tg_elementwise(unlisted[i], &x, 1), TG_ERROR_ARGUMENT, "not an elementwise");
  cr_expect_null(tg_elementwise("exp", NULL, 1).tape);
  tg_elementwise_info two[3] = {0};
  cr_expect_eq(tg_elementwise_list(two, 2), tg_elementwise_list(NULL, 0));
  cr_expect(two[1].name && !two[2].name);
}

static tg_tensor unchanged(tg_call *call) { return call->inputs[0]; }
static tg_tensor counting_its_calls(const tg_call *call, int input, tg_tensor grad) {
  const tg_tensor calls = *(const tg_tensor *)call->captured;
  tg_assign(calls, tg_add_scalar(calls, 1));
  return (void)input, grad;
}

Test(explain, a_closure_assigns_nothing) {
  const tg_tensor x = named_scalar("x", 2), calls = tg_state("calls", VECTOR(TG_F32, 0));
  const tg_tensor y = tg_apply(&(tg_op){"hook", unchanged, counting_its_calls}, &x, 1, &calls, sizeof calls);
  EXPECT_HAS(text_of(y), "dx = 1");
  EXPECT_VALUES(calls, 0);
  tg_backward(y);
  EXPECT_VALUES(calls, 1);
}
