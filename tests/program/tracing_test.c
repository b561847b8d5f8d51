// A program is never silently stale: it makes a new plan, or refuses.
#include "tests/support/expect.h"

TAPE_SUITE(program_tracing);

typedef struct {
  tg_tensor w;
  tg_optimizer *optimizer;
  int calls, choice;
} setting;

static setting new_setting(void) {
  setting s = {tg_param("w", VECTOR(TG_F32, 2))};
  s.optimizer = tg_sgd(t, (tg_sgd_options){.learning_rate = 1});
  return s;
}

static void scale(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  setting *s = context;
  s->calls++;
  *outputs = inputs->tape ? tg_mul(*inputs, s->w) : s->w;
}

Test(program_tracing, keeps_a_plan_for_each_kind_of_run) {
  setting s = new_setting();
  tg_program *program = tg_compile(t, scale, 1, 1, &s);
  cr_expect_eq(s.calls, 0);
  for (int round = 0; round < 2; round++) {
    tg_tensor x = VECTOR(TG_F32, 1, 2 + round);
    tg_run(program, &x, &x);
    EXPECT_VALUES(x, 2, 4 + 2 * round);
    x = VECTOR(TG_F64, 1, 2, 3);
    tg_run(program, &x, &x);
    EXPECT_VALUES(x, 2, 4, 6);
    tg_set_frozen(t, "w", true);
    tg_run(program, &x, &x);
    tg_set_frozen(t, "w", false);
    tg_tape_set_recording(t, false);
    tg_run(program, &x, &x);
    tg_tape_set_recording(t, true);
    EXPECT_VALUES(x, 8, 16, 24);
    tg_run(program, &TG_NONE, &x);
    EXPECT_ERROR(tg_backward(x), TG_ERROR_ARGUMENT, "constant");
    cr_expect_eq(s.calls, 2 * 5);
  }
  const tg_mark mark = tg_tape_mark(t);
  size_t memory = 0;
  for (int size = 1; size < 100; size++) {
    tg_tensor x = tg_full(t, TG_F32, TG_DIMS(size), 3);
    tg_run(program, &x, &x);
    cr_expect_eq(value_at(x, size - 1), 6);
    tg_tape_rewind(t, mark);
    if (size == 20) memory = tg_tape_memory(t);
  }
  cr_expect_leq(tg_tape_memory(t), memory + 1000);
  tg_program_free(program);
  tg_optimizer_free(s.optimizer);
}

static tg_tensor raw_forward(tg_call *call) { return tg_full(t, TG_F32, TG_NO_DIMS, tg_item(call->inputs[0])); }

static void misbehave(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  setting *s = context;
  int choice = s->choice;
  *outputs = *inputs;
  if (!choice--) tg_item(tg_sum(*inputs));
  if (!choice--) tg_data(tg_detach(s->w));
  if (!choice--) tg_data_f32(tg_normal(t, TG_F32, TG_DIMS(2), 0, 1));
  if (!choice--) tg_apply(&(tg_op){"raw", raw_forward}, &s->w, 1, NULL, 0);
  if (!choice--) *outputs = tg_mul_scalar(*inputs, ++s->calls);
  if (!choice--) *outputs = tg_select(*inputs, 0, s->calls++ % 2);
  if (!choice--) *outputs = tg_dropout(*inputs, 1.0 / (2 + s->calls++), true);
  if (!choice--) *outputs = s->calls++ ? tg_sin(*inputs) : *inputs;
  if (!choice--) tg_param("late", *inputs);
  if (!choice--) tg_set_learning_rate(s->optimizer, 0.5);
  if (!choice--) tg_step_count(s->optimizer);
  if (!choice--) tg_tape_seed(t, 1);
  if (!choice--) tg_save(t, "/dev/null");
  if (!choice--) tg_borrow(t, TG_I32, TG_NO_DIMS, &s->calls);
  if (!choice--) tg_batch_indices(t, (tg_batches){4, 2}, 0);
  if (!choice--) tg_print(*inputs, stdout);
  if (!choice--) tg_set_frozen(t, "w", true);
  if (!choice--) tg_explain(s->w, TG_EXPLAIN_TEXT, stdout);
}

Test(program_tracing, refuses_what_it_cannot_follow) {
  static const char *const WORDS[] = {"item: tensor",
                                      "data: tensor",
                                      "data_f32: tensor",
                                      "has no value while",
                                      "something else when it was traced again, from mul",
                                      "something else",
                                      "something else",
                                      "something else",
                                      "param: a program's function cannot",
                                      "set_learning_rate: a program's",
                                      "step_count: a program's",
                                      "tape_seed: a program's",
                                      "save: a program's",
                                      "borrow: a program's",
                                      "batch_indices: a program's",
                                      "print: a program's",
                                      "set_frozen: a program's",
                                      "explain: a program's"};
  setting s = new_setting();
  const tg_tensor x = VECTOR(TG_F32, 1, 2);
  const uint32_t nodes = node_count();
  for (s.choice = 0; s.choice < (int)(sizeof WORDS / sizeof *WORDS); s.choice++, s.calls = 0) {
    tg_program *program = tg_compile(t, misbehave, 1, 1, &s);
    tg_tensor y;
    EXPECT_ERROR(tg_run(program, &x, &y), TG_ERROR_ARGUMENT, WORDS[s.choice]);
    cr_expect(y.tape == t && !y.index && node_count() == nodes);
    tg_program_free(program);
  }
  cr_expect(!tg_is_frozen(s.w) && tg_learning_rate(s.optimizer) == 1 && tg_tape_random_state(t).draws == 0);
  tg_optimizer_free(s.optimizer);
}

static void read_constants(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  const tg_tensor outer = *(const tg_tensor *)context;
  const double fixed = tg_item(tg_sum(tg_arange(t, TG_F32, 0, 4, 1))) + tg_item(tg_max(outer));
  *outputs = tg_mul_scalar(tg_add(*inputs, tg_neg(outer)), fixed);
}

Test(program_tracing, may_read_constants_but_notices_when_they_are_gone) {
  const tg_tensor x = VECTOR(TG_F32, 5, 7);
  const tg_mark mark = tg_tape_mark(t);
  tg_tensor outer = VECTOR(TG_F32, 1, 4), y;
  tg_program *program = tg_compile(t, read_constants, 1, 1, &outer);
  tg_run(program, &x, &y);
  EXPECT_VALUES(y, 40, 30);
  tg_tape_rewind(t, mark);
  outer = VECTOR(TG_F32, 2, 2);
  EXPECT_ERROR(tg_run(program, &x, &y), TG_ERROR_STALE, "rewound");
  tg_run(program, &x, &y);
  EXPECT_VALUES(y, 24, 40);
  tg_program_free(program);
}

static void descend(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)inputs, (void)outputs;
  const setting *s = context;
  const tg_tensor loss = tg_square(s->w);
  tg_backward(loss);
  tg_step(s->optimizer);
  if (s->choice) tg_backward(loss);
}

Test(program_tracing, meets_the_errors_that_a_call_would_and_leaves_no_trace) {
  setting s = new_setting();
  const tg_tensor earlier = tg_square(s.w);
  tg_program *program = tg_compile(t, descend, 0, 0, &s);
  s.choice = 1;
  EXPECT_ERROR(tg_run(program, NULL, NULL), TG_ERROR_STALE, "overwritten");
  EXPECT_VALUES(tg_derivative(earlier, s.w), 4);
  s.choice = 0;
  tg_run(program, NULL, NULL);
  EXPECT_VALUES(s.w, -2);
  EXPECT_ERROR(tg_backward(earlier), TG_ERROR_STALE, "overwritten");
  tg_optimizer_free(s.optimizer);
  s.optimizer = tg_sgd(t, (tg_sgd_options){.learning_rate = 1});
  EXPECT_ERROR(tg_run(program, NULL, NULL), TG_ERROR_STALE, "tg_step when it was traced has been freed");
  tg_program_free(program);
  tg_optimizer_free(s.optimizer);
}

Test(program_tracing, bad_arguments) {
  setting s = new_setting();
  tg_tensor y;
  EXPECT_ERROR(tg_compile(t, NULL, 0, 0, NULL), TG_ERROR_ARGUMENT, "null");
  EXPECT_ERROR(tg_compile(t, scale, -1, 0, NULL), TG_ERROR_ARGUMENT, "-1 inputs");
  tg_program *program = tg_compile(t, scale, 1, 1, &s);
  EXPECT_ERROR(tg_print_program(program, stdout), TG_ERROR_ARGUMENT, "no plan yet");
  EXPECT_ERROR(tg_run(program, NULL, &y), TG_ERROR_ARGUMENT, "list of 1 inputs");
  EXPECT_ERROR(tg_run(program, &s.w, NULL), TG_ERROR_ARGUMENT, "room for 1 outputs");
  cr_expect_eq(tg_run(NULL, &s.w, &y), TG_ERROR_ARGUMENT);
  tg_program_free(NULL);
  tg_program_free(program);
  tg_optimizer_free(s.optimizer);
}
