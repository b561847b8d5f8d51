// A number's node has no body, which must never show: it behaves as a tensor of shape [1] does.
#include "engine/call.h"
#include "engine/shape.h"
#include "tests/support/expect.h"

TAPE_SUITE(scalar);

enum { LIVE = 8, CALLS = 600 };

static tg_tensor random_call(tg_tensor a, tg_tensor b, int choice) {
  switch (choice % 40) {
    case 0:
      return tg_tanh(a);
    case 1:
      return tg_scalar_div(2, tg_add_scalar(tg_mul(a, a), 1));
    case 2:
      return tg_scalar_sub(1, a);
    default:
      return choice % 4 == 0   ? tg_div(a, tg_add_scalar(tg_mul(b, b), 1))
             : choice % 4 == 1 ? tg_sub(a, b)
             : choice % 4 == 2 ? tg_mul_scalar(tg_add(a, b), 0.5)
                               : tg_mul(a, tg_div_scalar(b, 3));
  }
}

static tg_tensor new_variable(tg_tape *tape, tg_dims shape, double value) {
  return shape.count ? tg_variable_from(tg_full(tape, TG_F64, shape, value)) : tg_scalar_variable(tape, value);
}

// Writes what each call gives, and its status.
static void run_program(tg_tape *tape, tg_dims shape, const int64_t *choices, double *seen) {
  tg_tape_on_error(tape, NULL, NULL);
  tg_tensor x[3], live[LIVE];  // the last x is made again now and then
  for (int i = 0; i < 3; i++) x[i] = new_variable(tape, shape, 0.7 + i);
  for (int i = 0; i < LIVE; i++) live[i] = x[i % 2];
  tg_mark mark = tg_tape_mark(tape);
  for (int call = 0; call < CALLS; call++, choices += 4, seen += 2) {
    tg_tensor *a = &live[choices[0] % LIVE];
    const tg_tensor some_x = x[smaller(choices[1] % 4, 2)];
    const int kind = (int)(choices[3] % 150);
    if (kind == 0) mark = tg_tape_mark(tape);
    if (kind == 1) tg_tape_rewind(tape, mark);
    if (kind == 2) tg_assign(some_x, tg_add_scalar(x[0], 0.01));
    if (kind == 3) tg_zero_grad(tape);
    if (kind >= 4 && kind < 8) x[2] = new_variable(tape, shape, 1 + call % 7);
    if (kind >= 8 && kind < 24) tg_backward(*a);
    tg_tape_set_recording(tape, kind != 24);
    *a = kind == 25                ? tg_full(tape, TG_F64, shape, tg_has_grad(some_x))
         : kind >= 26 && kind < 38 ? tg_grad(some_x)
         : kind >= 38 && kind < 68 ? some_x
                                   : random_call(*a, live[choices[1] % LIVE], (int)choices[2]);
    seen[0] = tg_item(*a);
    seen[1] = tg_tape_status(tape);
    if (seen[1] != TG_OK) *a = x[call % 2];
    tg_tape_clear_error(tape);
  }
  tg_tape_free(tape);
}

Test(scalar, random_programs_match_those_on_vectors) {
  for (int trial = 0; trial < 60; trial++) {
    const int64_t *choices = tg_data_i64(tg_uniform(t, TG_I64, TG_DIMS(CALLS, 4), 0, 1200));
    double of_numbers[2 * CALLS], of_vectors[2 * CALLS];
    run_program(tg_tape_new(), TG_NO_DIMS, choices, of_numbers);
    run_program(tg_tape_new(), TG_DIMS(1), choices, of_vectors);
    EXPECT_NO_PROBLEM(
        compare_values(tg_constant(t, TG_F64, TG_DIMS(2 * CALLS), of_numbers), 1e-6, of_vectors, 2 * CALLS));
  }
}

Test(scalar, at_the_memory_limit_no_result_is_lost) {
  const tg_tensor x = tg_scalar_variable(t, 1);
  const tg_mark mark = tg_tape_mark(t);
  for (size_t limit = 40000; limit < 400000; limit += 7001) {
    tg_tape_set_memory_limit(t, limit);
    tg_tensor sum = x;
    int terms = 1;
    for (tg_tensor next; next = tg_add(sum, x), tg_tape_status(t) == TG_OK; terms++) sum = next;
    EXPECT_ERROR(0, TG_ERROR_MEMORY, "add: ");
    EXPECT_VALUES(sum, terms);
    tg_tape_rewind(t, mark);
  }
}

Test(scalar, at_the_memory_limit_no_variable_or_gradient_is_lost) {
  const tg_mark mark = tg_tape_mark(t);
  for (size_t limit = 60000; limit < 400000; limit += 7001) {
    tg_tape_set_memory_limit(t, limit);
    const tg_tensor first = tg_scalar_variable(t, 3);
    tg_backward(tg_mul(first, first));
    tg_tensor last = first;
    int count = 3;
    for (tg_tensor next; next = tg_scalar_variable(t, count + 1), tg_tape_status(t) == TG_OK; count++) last = next;
    EXPECT_ERROR(0, TG_ERROR_MEMORY, "scalar_variable: ");
    cr_expect(tg_has_grad(first) && !tg_has_grad(last));
    cr_expect_leq(tg_tape_memory(t), limit);
    tg_tape_set_memory_limit(t, 0);
    EXPECT_VALUES(last, count);
    EXPECT_VALUES(tg_grad(first), 6);
    tg_tape_rewind(t, mark);
  }
}

Test(scalar, only_the_variables_that_the_loss_reads_get_a_gradient) {
  const tg_tensor three = tg_full(t, TG_F64, TG_NO_DIMS, 3);
  const tg_tensor frozen = tg_param("frozen", three), state = tg_state("state", three), w = tg_param("w", three);
  tg_set_frozen(t, "frozen", true);
  const tg_tensor x = tg_scalar_variable(t, 2), cancelled = tg_scalar_variable(t, 1), aside = tg_scalar_variable(t, 1);
  tg_mul(aside, x);
  tg_backward(tg_add(tg_mul(frozen, tg_mul(state, tg_mul(w, x))), tg_mul_scalar(cancelled, 0)));
  cr_expect(tg_has_grad(cancelled) && !tg_has_grad(aside) && !tg_has_grad(frozen));
  EXPECT_VALUES(tg_grad(x), 27);
  EXPECT_VALUES(tg_grad(w), 18);
}

Test(scalar, variables_give_their_memory_back) {
  const tg_mark mark = tg_tape_mark(t);
  size_t after_two = 0;
  for (int step = 0; step < 50; step++) {
    for (int i = 0; i < 1000; i++) tg_backward(tg_mul_scalar(tg_scalar_variable(t, i), 2));
    tg_tape_rewind(t, mark);
    if (step == 1) after_two = tg_tape_memory(t);
  }
  cr_expect_eq(tg_tape_memory(t), after_two);
}

Test(scalar, zero_grad_reaches_a_number) {
  const tg_tensor x = tg_scalar_variable(t, 3);
  tg_backward(tg_mul(x, x));
  tg_zero_grad(t);
  EXPECT_VALUES(tg_grad(x), 0);
}

Test(scalar, an_operation_keeps_its_source_line) {
  const tg_tensor x = tg_scalar_variable(t, 3);
  const tg_tensor y = tg_mul(x, x);
  char where[64];
  snprintf(where, sizeof where, "scalar_test.c:%d", __LINE__ - 2);
  tg_assign(x, y);
  EXPECT_ERROR(tg_backward(y), TG_ERROR_STALE, where);
}

static tg_tensor square(tg_call *call) { return tg_mul(call->inputs[0], call->inputs[0]); }
static tg_tensor slope_as_a_number(const tg_call *call, int input, tg_tensor grad) {
  return tg_mul_scalar(grad, tg_item(tg_mul_scalar(call->inputs[input], 2)));
}

Test(scalar, reading_a_number_counts_as_leaving_the_tape) {
  const tg_tensor x = tg_scalar_variable(t, 3);
  const tg_tensor slope = tg_derivative(tg_apply(&(tg_op){"square", square, slope_as_a_number}, &x, 1, NULL, 0), x);
  EXPECT_VALUES(slope, 6);
  EXPECT_ERROR(tg_derivative(slope, x), TG_ERROR_ARGUMENT, "raw");
}

static void rewind_to(const char *message, void *mark) { (void)message, tg_tape_rewind(t, *(tg_mark *)mark); }

Test(scalar, an_error_handler_may_rewind) {
  tg_mark mark = tg_tape_mark(t);
  tg_tape_on_error(t, rewind_to, &mark);
  for (size_t limit = 60000; limit < 400000; limit += 1009) {
    tg_tape_set_memory_limit(t, limit);
    while (tg_tape_status(t) == TG_OK) tg_scalar_variable(t, 1);
    EXPECT_ERROR(0, TG_ERROR_MEMORY, "scalar_variable: ");
    cr_assert_eq(t->memory.values.position, 0);
  }
}

Test(scalar, nodes_fill_the_memory_up_to_its_limit) {
  const size_t limit = 5890000;
  tg_tape_set_memory_limit(t, limit);
  for (tg_tensor x = tg_scalar_variable(t, 1); tg_tape_status(t) == TG_OK;) tg_add(x, x);
  EXPECT_ERROR(0, TG_ERROR_MEMORY, "add: ");
  cr_expect_gt(tg_tape_memory(t), limit - 20000);
}
