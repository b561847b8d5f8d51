// A program equals its function for every operation, on other inputs and seeds than those it was traced with.
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(program_cases);

enum { MOST_OUTPUTS = 1 + 2 * MAX_CASE_INPUTS };

typedef struct {
  const sample *sample;
  int order;
  int calls;
} trial;

static void value_and_gradients(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  trial *self = context;
  self->calls++;
  case_and_gradients(t, self->sample, self->order, inputs, outputs, outputs + 1 + MAX_CASE_INPUTS);
}

// The same elements, last first.
static tg_tensor reversed(const sample *s, int i, tg_tensor x) {
  const tg_tensor other = tg_flip(tg_reshape(x, TG_DIMS(-1)), TG_DIMS(0));
  const tg_tensor copy = tg_constant(t, tg_dtype_of(x), tg_shape(x), tg_data(other));
  return is_case_variable(s, i) ? tg_variable_from(copy) : copy;
}

static void compare(const op_case *of, uint64_t seed, tg_dtype dtype, int order, double tolerance) {
  const tg_mark start = tg_tape_mark(t);
  const sample s = draw_sample(t, of, seed);
  tg_tensor traced_with[MAX_CASE_INPUTS], inputs[MAX_CASE_INPUTS], got[MOST_OUTPUTS], expected[MOST_OUTPUTS] = {0};
  make_inputs(t, &s, dtype, inputs);
  for (int i = 0; i < s.count; i++) traced_with[i] = reversed(&s, i, inputs[i]);
  trial self = {&s, order};
  tg_program *program = tg_compile(t, value_and_gradients, s.count, MOST_OUTPUTS, &self);
  tg_run(program, traced_with, got);
  tg_tape_clear_error(t);  // the reversed elements need not be valid

  tg_tape_seed(t, seed + 77);
  const int calls = self.calls;
  tg_run(program, inputs, got);
  const bool was_called = self.calls != calls;
  const uint64_t draws = tg_tape_random_state(t).draws;
  tg_tape_seed(t, seed + 77);
  value_and_gradients(inputs, expected, &self);
  cr_expect_eq(tg_tape_status(t), TG_OK, "%s, order %d: %s", of->function, order, tg_tape_error(t));
  cr_expect_eq(draws, tg_tape_random_state(t).draws, "%s", of->function);
  for (int i = 0; i < MOST_OUTPUTS && tg_tape_status(t) == TG_OK; i++) {
    cr_assert_eq(got[i].tape, expected[i].tape, "%s, output %d", of->function, i);
    const char *problem = got[i].tape ? compare_tensors(got[i], expected[i], tolerance) : "";
    cr_expect(!*problem, "%s in %s, order %d, output %d: %s", of->function, tg_dtype_name(dtype), order, i, problem);
  }
  cr_expect(!was_called, "%s in %s did not run as a program at order %d", of->function, tg_dtype_name(dtype), order);
  tg_tape_clear_error(t);
  tg_program_free(program);
  tg_tape_rewind(t, start);
}

Test(program_cases, values) {
  for (int i = 0; i < case_count(); i++) compare(case_at(i), 1, TG_F32, 0, 1e-6);
}

Test(program_cases, gradients) {
  for (int i = 0; i < case_count(); i++) {
    compare(case_at(i), 2, TG_F32, 1, 1e-5);
    compare(case_at(i), 3, TG_F64, 1, case_at(i)->rounds ? 1e-5 : 1e-12);
    compare(case_at(i), 4, TG_BF16, 1, 2e-2);
  }
}

Test(program_cases, second_derivatives) {
  for (int i = 0; i < case_count(); i++) compare(case_at(i), 5, TG_F64, 2, case_at(i)->rounds ? 1e-5 : 1e-11);
}
