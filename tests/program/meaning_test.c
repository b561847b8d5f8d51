// tg_run does what calling the function would.
#include "tests/faults/model.h"
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(program_meaning);

// Each test runs one function on two equal tapes: by calls on one, and as a program on the other.
typedef struct {
  tg_tape *tape;
  tg_tensor w, v, state;
  tg_optimizer *first, *second;
  model net;
  int calls;
} side;

static side new_side(void) {
  side s = {tg_tape_new()};
  tg_tape_on_error(s.tape, NULL, NULL);
  s.w = tg_param("w", tg_uniform(s.tape, TG_F32, TG_DIMS(40, 8), -1, 1));
  s.v = tg_param("v", tg_uniform(s.tape, TG_F32, TG_DIMS(8), 0.5, 1));
  s.state = tg_state("state", tg_zeros(s.tape, TG_F32, TG_DIMS(8), NULL));
  s.first = tg_sgd(s.tape, (tg_sgd_options){0.1, .params = &s.w, .param_count = 1});
  tg_adamw_options options = tg_adamw_defaults();
  options.params = &s.v, options.param_count = 1;
  s.second = tg_adamw(s.tape, options);
  return s;
}

static void free_side(const side *s) {
  tg_optimizer_free(s->first);
  tg_optimizer_free(s->second);
  tg_tape_free(s->tape);
}

static void expect_alike(tg_tensor got, tg_tensor expected) {
  const tg_dtype dtype = tg_dtype_of(got);
  EXPECT_SAME(tg_constant(t, dtype, tg_shape(got), tg_data(got)),
              tg_constant(t, tg_dtype_of(expected), tg_shape(expected), tg_data(expected)), 1e-5);
}

typedef tg_tensor (*input_maker)(tg_tape *tape, int step);
static tg_tensor numbers(tg_tape *tape, int step) { return tg_uniform(tape, TG_F32, TG_DIMS(40, 8), 0, 1 + step); }

// Returns how often the program called f.
static int compare_runs(tg_procedure f, input_maker make_input, tg_status last_status) {
  enum { STEPS = 4 };
  side called = new_side(), planned = new_side();
  tg_program *program = tg_compile(planned.tape, f, 1, 1, &planned);
  for (int step = 0; step < STEPS; step++) {
    const tg_tensor input = make_input(called.tape, step), same_input = make_input(planned.tape, step);
    tg_tensor expected, got;
    tg_set_learning_rate(called.first, 0.1 / (1 + step));
    tg_set_learning_rate(planned.first, 0.1 / (1 + step));
    f(&input, &expected, &called);
    const tg_status status = tg_run(program, &same_input, &got);
    cr_expect_eq(status, step == STEPS - 1 ? last_status : TG_OK, "%s", tg_tape_error(planned.tape));
    cr_expect_str_eq(tg_tape_error(planned.tape), tg_tape_error(called.tape));
    if (status == TG_OK) expect_alike(got, expected);
    tg_tape_clear_error(called.tape);
    tg_tape_clear_error(planned.tape);
    expect_alike(planned.w, called.w);
    expect_alike(planned.v, called.v);
    expect_alike(planned.state, called.state);
    cr_expect_eq(tg_has_grad(planned.w), tg_has_grad(called.w));
    expect_alike(tg_grad(planned.v), tg_grad(called.v));
    cr_expect_eq(tg_step_count(planned.second), tg_step_count(called.second));
    cr_expect_eq(tg_tape_random_state(planned.tape).draws, tg_tape_random_state(called.tape).draws);
  }
  free_side(&called);
  free_side(&planned);
  tg_program_free(program);  // after its tape
  return planned.calls;
}

static tg_tensor plain_loss(side *s, tg_tensor x) {
  s->calls++;
  return tg_mean(tg_square(tg_mul(tg_dropout(tg_tanh(tg_mul(x, s->w)), 0.25, true), s->v)));
}

static void clipped_step(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  tg_zero_grad(s->tape);
  tg_backward(*outputs = plain_loss(s, *inputs));
  tg_clip_grad_norm(s->first, 1e-3);
  tg_clip_grad_value(s->second, 1e-2);
  tg_step(s->first);
  tg_step(s->second);
}

Test(program_meaning, clips_and_steps) { cr_expect_eq(compare_runs(clipped_step, numbers, TG_OK), 2); }

static void accumulate(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  const tg_mark mark = tg_tape_mark(s->tape);
  tg_tensor carried = *inputs;
  for (int part = 0; part < 3; part++) {
    tg_backward(plain_loss(s, carried));
    carried = tg_add(carried, s->w);
    tg_tape_rewind_keeping(s->tape, mark, &carried, 1);
  }
  *outputs = tg_grad(s->v);
  tg_set_grad(s->w, tg_mul_scalar(tg_grad(s->w), 0.5));
}

Test(program_meaning, sums_gradients_within_and_across_runs) { compare_runs(accumulate, numbers, TG_OK); }

static void read_around_assignments(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  const tg_tensor before = tg_flip(s->state, TG_DIMS(0)), wide_before = tg_add(*inputs, s->state);
  tg_assign(s->state, tg_flip(tg_add(s->state, tg_select(*inputs, 0, 3)), TG_DIMS(0)));
  tg_assign(s->state, tg_flip(s->state, TG_DIMS(0)));
  tg_assign_slice(s->state, 0, 2, tg_slice(s->state, 0, 1, 4, 1));
  *outputs = tg_mul(tg_add(tg_add(*inputs, s->state), before), wide_before);
}

Test(program_meaning, reads_states_as_they_are_then) { compare_runs(read_around_assignments, numbers, TG_OK); }

static void saliency(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  const tg_tensor x = tg_variable_from(*inputs);
  for (int i = 0; i < 2; i++) {
    tg_backward(plain_loss(s, x));
    tg_assign(x, tg_add(x, tg_mul_scalar(tg_grad(x), 100)));
    if (i == 0) tg_zero_grad(s->tape);
  }
  *outputs = tg_add(x, tg_grad(x));
}

Test(program_meaning, makes_variables_of_its_own) { compare_runs(saliency, numbers, TG_OK); }

static void higher_orders(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  const tg_tensor loss = plain_loss(s, *inputs), y = tg_sin(tg_mul(s->v, tg_select(*inputs, 0, 0)));
  tg_backward(tg_add(tg_sum(tg_hessian(loss, s->v)), tg_sum(tg_jvp(y, &s->v, &s->v, 1))));
  tg_tape_set_recording(s->tape, false);
  *outputs = tg_add(tg_jacobian(y, s->v), tg_add(tg_derivative(loss, s->v), tg_hvp(loss, s->v, s->v)));
  tg_tape_set_recording(s->tape, true);
}

Test(program_meaning, takes_higher_derivatives) { cr_expect_eq(compare_runs(higher_orders, numbers, TG_OK), 2); }

// The untaken branch has a slope of NaN only once the input is negative.
static void two_players(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  tg_assign(s->state, tg_add(s->state, tg_mean_over(*inputs, TG_DIMS(0), false)));
  tg_backward(plain_loss(s, *inputs));
  tg_step(s->second);
  tg_optimizer_zero_grad(s->first);
  const tg_tensor x = tg_mul(*inputs, s->v);
  tg_backward(*outputs = tg_sum(tg_where(tg_gt_scalar(x, 0), tg_sqrt(x), tg_mul(x, s->w))));
  tg_step(s->first);
}

static tg_tensor negative_once(tg_tape *tape, int step) { return tg_sub_scalar(numbers(tape, step), step == 2); }

Test(program_meaning, undoes_a_run_whose_gradient_needs_mending) {
  cr_expect_eq(compare_runs(two_players, negative_once, TG_OK), 3);
}

static tg_tensor nan_at_last(tg_tape *tape, int step) {
  return tg_add_scalar(numbers(tape, step), step == 3 ? NAN : 0);
}

Test(program_meaning, refuses_a_gradient_that_is_not_finite) {
  compare_runs(clipped_step, nan_at_last, TG_ERROR_NOT_FINITE);
}

static void trapped_step(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  tg_tape_trap_non_finite(s->tape, true);
  *outputs = tg_label(tg_sqrt(tg_sub_scalar(tg_neg(*inputs), -3.5)), "root");
  tg_tape_trap_non_finite(s->tape, false);
}

// The step finds a gradient only in the second run, and then overwrites what the loss has read.
static void step_too_early(const tg_tensor *inputs, tg_tensor *loss, void *sgd) {
  *loss = tg_sum(tg_square(inputs[0].tape ? inputs[0] : tg_find_param(t, "w")));
  tg_step(sgd);
  tg_backward(*loss);
}

Test(program_meaning, sees_a_step_make_the_loss_stale) {
  const tg_tensor w = tg_param("w", VECTOR(TG_F32, 1));
  tg_optimizer *sgd = tg_sgd(t, (tg_sgd_options){.learning_rate = 0.25});
  for (int is_input = 0; is_input < 2; is_input++) {
    tg_program *program = tg_compile(t, step_too_early, 1, 1, sgd);
    tg_tensor input = is_input ? w : TG_NONE, loss;
    cr_expect_eq(tg_run(program, &input, &loss), TG_OK);
    EXPECT_ERROR(tg_run(program, &input, &loss), TG_ERROR_STALE, "overwritten");
    EXPECT_VALUES(w, is_input ? 0.25 : 0.5);
    tg_program_free(program);
  }
  tg_optimizer_free(sgd);
}

// The first step cannot touch v, so the second sweep needs no call.
static void step_by_turns(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  const tg_tensor made = tg_mul(*inputs, s->v);
  tg_backward(plain_loss(s, tg_detach(made)));
  tg_step(s->first);
  tg_backward(*outputs = tg_mean(tg_mul(made, s->w)));
  tg_step(s->second);
}

Test(program_meaning, plans_two_optimisers_by_turns) { cr_expect_eq(compare_runs(step_by_turns, numbers, TG_OK), 2); }

Test(program_meaning, keeps_the_traps_message) {
  side s = new_side();
  tg_program *program = tg_compile(s.tape, trapped_step, 1, 1, &s);
  tg_tensor x = numbers(s.tape, 3), y;
  const tg_mark mark = tg_tape_mark(s.tape);
  trapped_step(&x, &y, &s);
  char expected[1024];
  snprintf(expected, sizeof expected, "%s", tg_tape_error(s.tape));
  for (int is_on = 0; is_on < 2; is_on++) {
    tg_tape_clear_error(s.tape);
    tg_tape_rewind(s.tape, mark);
    tg_tape_trap_non_finite(s.tape, is_on);
    cr_expect_eq(tg_run(program, &x, &y), TG_ERROR_NOT_FINITE);
    cr_expect_str_eq(tg_tape_error(s.tape), expected);
  }
  tg_program_free(program);
  free_side(&s);
}

static void look_up(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  tg_assign(s->state, tg_add_scalar(s->state, 1));
  tg_index_select(s->w, 0, tg_add(*inputs, *inputs));  // unused, but it may fail
  const tg_tensor rows = tg_embedding(*inputs, s->w), again = tg_index_select(s->w, 0, tg_flip(*inputs, TG_DIMS(0)));
  tg_backward(*outputs = tg_sum(tg_mul(tg_sin(rows), again)));
  tg_step(s->first);
}

static tg_tensor bad_index_at_last(tg_tape *tape, int step) {
  return tg_constant(tape, TG_I64, TG_DIMS(4), (const int64_t[]){3, step, 3, 7 * step});
}

Test(program_meaning, refuses_a_bad_index) { compare_runs(look_up, bad_index_at_last, TG_ERROR_INDEX); }

static void inner_loss(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  *outputs = plain_loss(context, *inputs);
}

static void nested(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  side *s = context;
  tg_program *inner = tg_compile(s->tape, inner_loss, 1, 1, s);
  tg_run(inner, inputs, outputs);
  tg_program_free(inner);
  tg_backward(tg_mul(*outputs, plain_loss(s, *inputs)));
}

Test(program_meaning, runs_other_programs) { compare_runs(nested, numbers, TG_OK); }

// ---- Inputs with a history ----

static void slope_of_product(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  const tg_tensor *x = context;
  *outputs = tg_derivative(tg_mul(inputs[0], tg_mul(inputs[1], *x)), inputs[0]);
}

Test(program_meaning, sees_that_two_tensors_are_one) {
  tg_tensor x = tg_scalar_variable(t, 3), a = tg_scalar_variable(t, 5), b = tg_scalar_variable(t, 7), slope;
  tg_program *program = tg_compile(t, slope_of_product, 2, 1, &x);
  tg_run(program, (const tg_tensor[]){a, b}, &slope);
  EXPECT_VALUES(slope, 7 * 3);
  tg_run(program, (const tg_tensor[]){a, a}, &slope);
  EXPECT_VALUES(slope, 2 * 5 * 3);
  tg_run(program, (const tg_tensor[]){x, b}, &slope);
  EXPECT_VALUES(slope, 2 * 7 * 3);
  tg_run(program, (const tg_tensor[]){a, tg_square(a)}, &slope);
  EXPECT_VALUES(slope, 3 * 25 * 3);
  x = tg_square(a);
  tg_program_free(program);
  program = tg_compile(t, slope_of_product, 2, 1, &x);
  tg_run(program, (const tg_tensor[]){a, b}, &slope);
  EXPECT_VALUES(slope, 3 * 25 * 7);
  tg_program_free(program);
}

// ---- A network with running statistics, a block that is run again, and a user's operation ----

static void network_step(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)inputs;
  const model *m = context;
  tg_backward(*outputs = model_loss(m, 6));
  tg_clip_grad_norm(m->optimizer, 1);
  tg_step(m->optimizer);
}

static void free_model(const model *m) {
  tg_optimizer_free(m->optimizer);
  tg_tape_free(m->tape);
}

Test(program_meaning, trains_a_network_and_resumes_bit_for_bit) {
  model called = make_model(tg_tape_new()), planned = make_model(tg_tape_new()), resumed = make_model(tg_tape_new());
  tg_program *program = tg_compile(planned.tape, network_step, 0, 1, &planned);
  tg_program *later = tg_compile(resumed.tape, network_step, 0, 1, &resumed);
  tg_tensor expected, got;
  for (int step = 0; step < 6; step++) {
    if (step == 3) {
      tg_save_training(planned.tape, &planned.optimizer, 1, scratch_path("run"));
      tg_load_training(resumed.tape, &resumed.optimizer, 1, scratch_path("run"));
    }
    if (step >= 3) tg_run(later, NULL, &got);
    network_step(NULL, &expected, &called);
    cr_assert_eq(tg_run(program, NULL, &got), TG_OK);
    cr_expect_float_eq(tg_item(got), tg_item(expected), 1e-3);
  }
  expect_alike(planned.batch_norm.running_var, called.batch_norm.running_var);
  cr_expect_eq(tg_item(planned.batch_norm.num_batches_tracked), 6);
  cr_expect_eq(fingerprint(&resumed), fingerprint(&planned));
  tg_program_free(program);
  tg_program_free(later);
  free_model(&called);
  free_model(&planned);
  free_model(&resumed);
}
