// Marks, handles and sticky errors.
#include "tests/support/expect.h"

TAPE_SUITE(tape);

Test(tape, rewinding_makes_later_tensors_stale_and_keeps_earlier_ones) {
  const tg_tensor x = tg_scalar_variable(t, 3);
  const tg_mark mark = tg_tape_mark(t);
  const tg_tensor square = tg_mul(x, x);
  tg_backward(square);
  tg_tape_rewind(t, mark);
  EXPECT_ERROR(tg_neg(square), TG_ERROR_STALE, "rewound");  // its result would take the very same place
  const tg_tensor successor = tg_add(x, x);
  cr_assert_eq(successor.index, square.index);
  EXPECT_ERROR(tg_item(square), TG_ERROR_STALE, "rewound");
  EXPECT_VALUES(successor, 6);
  EXPECT_VALUES(tg_grad(x), 6);
}

Test(tape, a_mark_dies_when_the_tape_is_rewound_past_it) {
  const tg_mark outer = tg_tape_mark(t);
  tg_scalar_variable(t, 1);
  const tg_mark inner = tg_tape_mark(t);
  tg_tape_rewind(t, outer);
  EXPECT_ERROR(tg_tape_rewind(t, inner), TG_ERROR_STALE, "mark");
  const tg_tensor x = tg_scalar_variable(t, 2), y = tg_neg(x);
  EXPECT_ERROR(tg_tape_rewind(t, inner), TG_ERROR_STALE, "mark");
  EXPECT_ERROR(tg_tape_rewind(t, (tg_mark){0}), TG_ERROR_STALE, "mark");
  EXPECT_VALUES(y, -2);
}

Test(tape, another_tapes_tensors_and_marks_are_refused) {
  tg_tape *other = tg_tape_new();
  const tg_tensor mine = tg_scalar_variable(t, 1), theirs = tg_scalar_variable(other, 2);
  EXPECT_ERROR(tg_add(mine, theirs), TG_ERROR_ARGUMENT, "another tape");
  EXPECT_ERROR(tg_assign(mine, theirs), TG_ERROR_ARGUMENT, "another tape");
  EXPECT_ERROR(tg_tape_rewind(t, tg_tape_mark(other)), TG_ERROR_STALE, "another tape");
  cr_expect_eq(tg_tape_status(other), TG_OK);
  EXPECT_VALUES(tg_add(mine, mine), 2);
  tg_tape_free(other);
}

Test(tape, a_missing_tensor_is_reported_on_the_others_tape) {
  const tg_tensor x = tg_scalar_variable(t, 1);
  EXPECT_ERROR(tg_add(x, TG_NONE), TG_ERROR_ARGUMENT, "add: a tensor that it needs was left out");
  EXPECT_ERROR(tg_add(TG_NONE, x), TG_ERROR_ARGUMENT, "left out");
  cr_expect_null(tg_exp(TG_NONE).tape);
  cr_expect_eq(tg_backward(TG_NONE), TG_ERROR_ARGUMENT);
}

static void count_error(const char *message, void *count) { *(int *)count += strstr(message, "matmul") ? 1 : 100; }

Test(tape, the_first_error_sticks) {
  int errors = 0;
  tg_tape_on_error(t, count_error, &errors);
  const tg_tensor a = tg_variable(t, TG_F32, TG_DIMS(64, 784), NULL),
                  b = tg_variable(t, TG_F32, TG_DIMS(128, 784), NULL);
  const tg_mark mark = tg_tape_mark(t);
  const tg_tensor bad = tg_matmul(a, b);
  cr_expect_eq(bad.tape, t);
  cr_expect_eq(tg_backward(tg_sum(tg_add(a, b))), TG_ERROR_SHAPE);
  cr_expect(isnan(tg_item(bad)));
  cr_expect_null(tg_data(a));
  tg_tape_rewind(t, mark);
  cr_expect_eq(errors, 1);
  EXPECT_ERROR(0, TG_ERROR_SHAPE, "matmul: [64, 784] x [128, 784]: inner sizes 784 and 128 differ; transpose b?");
  EXPECT_ERROR(tg_linear(a, b, bad), TG_ERROR_ARGUMENT, "a call that failed");  // and is not taken for TG_NONE
  EXPECT_SHAPE(tg_linear(a, b, TG_NONE), TG_DIMS(64, 128));
}

Test(tape, an_error_is_named_after_the_function_that_was_called) {
  const tg_tensor x = VECTOR(TG_F32, 1, 2);
  EXPECT_ERROR(tg_transpose(x, 0, 1), TG_ERROR_SHAPE, "transpose: axis 1");
  EXPECT_ERROR(tg_true_divide(x, VECTOR(TG_F32, 1, 2, 3), TG_F32), TG_ERROR_SHAPE, "true_divide: [2] and [3]");
}

Test(tape, an_error_gives_the_callers_line) {
  char line[64];
  const tg_tensor x = VECTOR(TG_F32, 1, 2), y = VECTOR(TG_F32, 1, 2, 3);
  snprintf(line, sizeof line, "(tape_test.c:%d)", __LINE__ + 1);
  tg_add(x, y);
  EXPECT_ERROR(0, TG_ERROR_SHAPE, line);
}

Test(tape, a_user_can_fail_it) {
  cr_expect_eq(tg_tape_fail(t, TG_ERROR_INDEX, "row %d is missing", 7), TG_ERROR_INDEX);
  EXPECT_ERROR(tg_tape_fail(t, TG_ERROR_FILE, "too late"), TG_ERROR_INDEX, "row 7 is missing");
  EXPECT_ERROR(tg_tape_fail(t, TG_OK, "no cause"), TG_ERROR_ARGUMENT, "no cause");
}

Test(tape, a_null_tape_fails_quietly) {
  cr_expect_eq(tg_tape_status(NULL), TG_ERROR_MEMORY);
  cr_expect(isnan(tg_item(tg_sum(tg_normal(NULL, TG_F32, TG_DIMS(2), 0, 1)))));
  tg_tape_rewind(NULL, tg_tape_mark(NULL));
  tg_zero_grad(NULL);
  tg_tape_free(NULL);
}

Test(tape, with_recording_off_results_are_constants) {
  const tg_tensor x = tg_scalar_variable(t, 2);
  cr_expect(tg_tape_set_recording(t, false));
  const tg_tensor constant = tg_mul(x, x);
  cr_expect_not(tg_tape_set_recording(t, true));
  EXPECT_ERROR(tg_backward(constant), TG_ERROR_ARGUMENT, "constant");
  tg_backward(tg_mul(constant, x));
  EXPECT_VALUES(tg_grad(x), 4);
}

Test(tape, the_environment_chooses_the_instruction_set) {
  setenv("TAPEGRAD_ISA", "Portable", 1);
  tg_tape *forced = tg_tape_new();
  cr_expect_str_eq(tg_tape_instruction_set(forced), "portable");
  setenv("TAPEGRAD_ISA", "mmx", 1);
  tg_tape *refused = tg_tape_new();
  cr_expect_eq(tg_tape_status(refused), TG_ERROR_ARGUMENT);
  cr_expect(strstr(tg_tape_error(refused), "portable"));
  tg_tape_free(forced);
  tg_tape_free(refused);
}
