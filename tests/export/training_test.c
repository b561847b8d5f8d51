// Exported training steps follow the library run after run, and one that fails changes nothing.
#include "tests/export/exported.h"
#include "tests/faults/model.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(export_training);

// `runs` times, each with new inputs of these shapes. They come from another tape, so that this one's stream is the
// function's alone.
static void expect_same_runs(tg_procedure f, void *context, tg_dtype dtype, int runs, double tolerance) {
  tg_tape *source = tg_tape_new();
  const tg_dims shape = TG_DIMS(6, 4);
  tg_tensor x = tg_zeros(t, dtype, shape, NULL), got[2], expected[2];
  tg_program *program = tg_compile(t, f, 1, 2, context);
  const exported c = build_export(program, &x, 1, 2, "");
  if (dtype == TG_F32) cr_expect(!file_has("model.c", "double") && !file_has("model.h", "double"));
  for (int run = 0; run < runs; run++) {
    x = tg_constant(t, dtype, shape, tg_data(tg_normal(source, dtype, shape, 0, 1)));
    f(&x, expected, context);
    cr_assert_eq(run_export(&c, &x, expected, got), 0, "run %d", run);
    for (int i = 0; i < 2; i++) {
      const char *problem = compare_tensors(got[i], expected[i], tolerance);
      cr_assert(!*problem, "run %d, output %d: %s", run, i, problem);
    }
  }
  close_export(&c);
  tg_program_free(program);
  tg_tape_free(source);
}

typedef struct {
  tg_tensor weight, bias;
  tg_optimizer *optimizer, *second;
  double clip_norm, clip_value;
} fit;

static fit new_fit(tg_dtype dtype) {
  static int count;
  char name[32];
  snprintf(name, sizeof name, "fc%d.weight", ++count);
  const tg_tensor weight = tg_param(name, tg_normal(t, dtype, TG_DIMS(3, 4), 0, 1));
  return (fit){weight, tg_variable_from(tg_normal(t, dtype, TG_DIMS(3), 0, 1))};
}

static tg_tensor loss_of(const fit *f, tg_tensor x) {
  return tg_mean(tg_square(tg_tanh(tg_linear(x, f->weight, f->bias))));
}

static void ordinary_step(const tg_tensor *x, tg_tensor *outputs, void *context) {
  const fit *f = context;
  outputs[0] = loss_of(f, *x);
  tg_backward(outputs[0]);
  if (f->clip_norm) tg_clip_grad_norm(f->optimizer, f->clip_norm);
  if (f->clip_value) tg_clip_grad_value(f->optimizer, f->clip_value);
  tg_step(f->optimizer);
  outputs[1] = f->weight;
}

static tg_optimizer *optimizer_number(int kind, const fit *f) {
  const tg_tensor params[] = {f->weight, f->bias};
  const double decay = kind / 3 ? 0.1 : 0, momentum = kind / 3 ? 0.8 : 0;
  if (kind % 3 == 0) {
    return tg_sgd(t, (tg_sgd_options){.learning_rate = 0.1,
                                      .momentum = momentum,
                                      .weight_decay = decay,
                                      .nesterov = kind > 5,
                                      .params = params,
                                      .param_count = 2});
  }
  if (kind % 3 == 1) {
    return tg_adamw(t, (tg_adamw_options){.learning_rate = 0.02,
                                          .beta1 = 0.9,
                                          .beta2 = 0.99,
                                          .eps = 1e-3,
                                          .weight_decay = decay,
                                          .coupled_decay = kind > 5,
                                          .params = params,
                                          .param_count = 2});
  }
  return tg_rmsprop(t, (tg_rmsprop_options){.learning_rate = 0.01,
                                            .alpha = 0.9,
                                            .eps = 1e-3,
                                            .weight_decay = decay,
                                            .momentum = momentum,
                                            .centered = kind > 5,
                                            .params = params,
                                            .param_count = 2});
}

// Each is exported after two steps, so that its moments and counts carry over.
Test(export_training, every_optimizer) {
  for (int kind = 0; kind < 9; kind++) {
    static const tg_dtype TYPES[] = {TG_F32, TG_F64, TG_F16};
    static const double TOLERANCES[] = {1e-5, 1e-13, 5e-3};
    for (int type = 0; type < (kind < 6 ? 2 : 3); type++) {
      fit f = new_fit(TYPES[type]);
      f.optimizer = optimizer_number(kind, &f);
      f.clip_norm = kind % 2 ? 0.2 : 0;
      f.clip_value = kind % 4 > 1 ? 0.05 : 0;
      tg_tensor x = tg_normal(t, TYPES[type], TG_DIMS(6, 4), 0, 1), outputs[2];
      for (int step = 0; step < 2; step++) ordinary_step(&x, outputs, &f);
      expect_same_runs(ordinary_step, &f, TYPES[type], 8, TOLERANCES[type]);
      tg_optimizer_free(f.optimizer);
    }
  }
}

static void accumulate(const tg_tensor *x, tg_tensor *outputs, void *context) {
  const fit *f = context;
  outputs[0] = loss_of(f, *x);
  tg_backward(outputs[0]);
  outputs[1] = tg_grad(f->weight);
}

static void step_first(const tg_tensor *x, tg_tensor *outputs, void *context) {
  const fit *f = context;
  tg_step(f->optimizer);
  outputs[0] = loss_of(f, *x);
  tg_backward(outputs[0]);
  outputs[1] = f->weight;
}

// As in a GAN: each optimiser finds a gradient that the other's loss left.
static void two_optimizers(const tg_tensor *x, tg_tensor *outputs, void *context) {
  const fit *f = context;
  tg_backward(loss_of(f, *x));
  tg_step(f->optimizer);
  tg_optimizer_zero_grad(f->second);
  outputs[0] = tg_neg(loss_of(f, tg_dropout(*x, 0.3, true)));
  tg_backward(outputs[0]);
  tg_set_grad(f->bias, tg_mul_scalar(tg_grad(f->bias), 2));
  tg_step(f->second);
  outputs[1] = tg_add(f->weight, tg_unsqueeze(f->bias, 1));
}

Test(export_training, sums_that_last_from_run_to_run) {
  fit f = new_fit(TG_F32);
  f.optimizer = optimizer_number(4, &f);
  expect_same_runs(step_first, &f, TG_F32, 4, 1e-5);
  expect_same_runs(step_first, &f, TG_F32, 4, 1e-5);  // now there is a sum at the export
  expect_same_runs(accumulate, &f, TG_F32, 4, 1e-5);
  expect_same_runs(ordinary_step, &f, TG_F32, 4, 1e-5);
  cr_expect(file_has("model.h", "fc1_weight_grad"));
  expect_same_runs(ordinary_step, &f, TG_F32, 1, 1e-5);
  cr_expect(!file_has("model.h", "fc1_weight_grad["));
  tg_optimizer_free(f.optimizer);
  f.optimizer = tg_sgd(t, (tg_sgd_options){.learning_rate = 0.1, .params = &f.weight, .param_count = 1});
  f.second = tg_sgd(t, (tg_sgd_options){.learning_rate = 0.2, .params = &f.bias, .param_count = 1});
  expect_same_runs(two_optimizers, &f, TG_F32, 4, 1e-5);
  tg_optimizer_free(f.optimizer);
  tg_optimizer_free(f.second);
}

static tg_tensor cube(tg_call *call) { return tg_pow_scalar(call->inputs[0], 3); }
static tg_tensor cube_gradient(const tg_call *call, int input, tg_tensor grad) {
  return tg_mul(grad, tg_mul_scalar(tg_square(call->inputs[input]), 3));
}

static tg_tensor noisy_block(const tg_tensor *x, const void *captured) {
  (void)captured;
  return tg_sin(tg_dropout(*x, 0.5, true));
}

static void with_everything_else(const tg_tensor *x, tg_tensor *outputs, void *context) {
  static const tg_op CUBE = {"cube */", cube, cube_gradient};
  const fit *f = context;
  const tg_tensor memory = tg_find_param(t, "memory"), moved = tg_variable_from(*x);
  tg_assign_slice(memory, 0, 1, tg_slice(memory, 0, 0, 2, 1));
  tg_assign_slice(memory, 0, 0, tg_slice(*x, 0, 0, 1, 1));
  tg_assign(memory, memory);
  const tg_tensor h = tg_linear(tg_add(moved, tg_mean_over(memory, TG_DIMS(0), true)), f->weight, f->bias);
  const tg_tensor y = tg_recompute(noisy_block, &h, 1, NULL, 0), sum = tg_sum(tg_apply(&CUBE, &y, 1, NULL, 0));
  outputs[0] = tg_add(sum, tg_mean(tg_square(tg_derivative(sum, moved))));
  tg_backward(outputs[0]);
  tg_step(f->optimizer);
  outputs[1] = tg_add(tg_normal(t, TG_F32, TG_DIMS(3, 4), 0, 1), tg_index_select(f->weight, 0, tg_randperm(t, 3)));
}

Test(export_training, states_recomputing_and_users_operations) {
  fit f = new_fit(TG_F32);
  f.optimizer = optimizer_number(1, &f);
  tg_state("memory", tg_full(t, TG_F32, TG_DIMS(3, 4), 1));
  expect_same_runs(with_everything_else, &f, TG_F32, 5, 1e-4);
  tg_optimizer_free(f.optimizer);
}

static void step_and_statistics(const tg_tensor *unused, tg_tensor *outputs, void *context) {
  const model *m = context;
  step_of_model(unused, outputs, context);
  outputs[1] = m->batch_norm.running_var;
}

Test(export_training, a_network_of_most_kinds_of_layer) {
  model m = make_model(t);
  expect_same_runs(step_and_statistics, &m, TG_F32, 4, 1e-4);
  tg_optimizer_free(m.optimizer);
}

typedef struct {
  tg_layer fc;
  tg_tensor mean, variance;
  tg_optimizer *adam;
} classifier;

static void classify(const tg_tensor *inputs, tg_tensor *loss, void *context) {
  const classifier *c = context;
  const tg_tensor x = tg_batch_norm(inputs[0], c->mean, c->variance, TG_NONE, TG_NONE, true, 0.1, 1e-5);
  *loss = tg_cross_entropy(tg_linear(tg_dropout(x, 0.2, true), c->fc.weight, c->fc.bias), inputs[1]);
  tg_backward(*loss);
  tg_step(c->adam);
}

Test(export_training, a_run_that_fails_changes_nothing) {
  classifier c = {tg_linear_layer(t, "fc", 2, 3, (tg_layer_options){0}), tg_state("mean", VECTOR(TG_F32, 0, 0)),
                  tg_state("variance", VECTOR(TG_F32, 1, 1))};
  c.adam = tg_adamw(t, tg_adamw_defaults());
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(3, 2), 1, 2, 3, 5, -1, 0), labels = VECTOR(TG_I64, 0, 2, 1);
  const tg_tensor good[] = {x, labels};
  tg_program *program = tg_compile(t, classify, 2, 1, &c);
  const exported e = build_export(program, good, 2, 1,
                                  "double first_mean(void) { return state.mean[0]; }\n"
                                  "double last_weight(void) { return state.fc_weight[5]; }\n"
                                  "double hurry(void) { return state.learning_rate = INFINITY; }\n"
                                  "double slow_down(void) { return state.learning_rate = 0.5f; }\n");
  tg_tensor got, expected;
  for (int run = 0; run < 3; run++) {
    classify(good, &expected, &c);
    cr_expect_eq(run_export(&e, (const tg_tensor[]){x, VECTOR(TG_I64, 0, 3, 1)}, &expected, &got), BAD_INDEX);
    cr_expect_eq(run_export(&e, (const tg_tensor[]){x, VECTOR(TG_I64, -1, 0, 1)}, &expected, &got), BAD_INDEX);
    cr_expect_eq(run_export(&e, (const tg_tensor[]){tg_log(x), labels}, &expected, &got), NOT_FINITE);
    EXPECT_VALUES(got, 0);
    cr_expect_eq(run_export(&e, good, &expected, &got), 0);
    EXPECT_SAME(got, expected, 1e-5);
    cr_expect_float_eq(call_export(&e, "first_mean"), value_at(c.mean, 0), 1e-6);
    cr_expect_float_eq(call_export(&e, "last_weight"), value_at(c.fc.weight, 5), 1e-5);
    call_export(&e, "slow_down");
    tg_set_learning_rate(c.adam, 0.5);
  }
  const double before = call_export(&e, "last_weight");
  call_export(&e, "hurry");
  cr_expect_eq(run_export(&e, good, &expected, &got), NOT_FINITE);
  cr_expect_eq(call_export(&e, "last_weight"), before);
  close_export(&e);
  tg_program_free(program);
  tg_optimizer_free(c.adam);
}

static void step_on_given(const tg_tensor *inputs, tg_tensor *outputs, void *optimizer) {
  outputs[0] = tg_sum(tg_square(inputs[0]));
  tg_backward(outputs[0]);
  tg_step(optimizer);
}

Test(export_training, refuses_what_it_could_not_repeat) {
  const tg_tensor w = tg_param("w", VECTOR(TG_F32, 1, 2));
  tg_optimizer *optimizer = tg_sgd(t, tg_sgd_defaults());
  tg_program *program = tg_compile(t, step_on_given, 1, 1, optimizer);
  EXPECT_ERROR(tg_export_c(program, &w, scratch_folder(), "model"), TG_ERROR_ARGUMENT, "find its parameters by itself");
  tg_program_free(program);
  tg_optimizer_free(optimizer);

  fit f = new_fit(TG_F32);
  f.optimizer = tg_adamw(t, (tg_adamw_options){.learning_rate = 0.1, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-30});
  const tg_tensor x = tg_full(t, TG_F32, TG_DIMS(6, 4), 1);
  program = tg_compile(t, ordinary_step, 1, 2, &f);
  EXPECT_ERROR(tg_export_c(program, &x, scratch_folder(), "model"), TG_ERROR_ARGUMENT, "with an eps of 1e-30");
  tg_program_free(program);
  tg_optimizer_free(f.optimizer);
}
