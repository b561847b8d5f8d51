// tg_save_training and tg_load_training.
#include <stdlib.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(training);

enum { VARIABLES = 4, OPTIMIZERS = 3 };

// Every kind of optimiser, a 16-bit parameter, a variable with no name, and a state.
typedef struct {
  tg_tensor variables[VARIABLES], epoch;
  tg_optimizer *optimizers[OPTIMIZERS];
  tg_mark start;
} run;

static run begin_run(double initial, double momentum) {
  run r = {.start = tg_tape_mark(t)};
  r.variables[0] = tg_param("w", tg_full(t, TG_F32, TG_DIMS(2), initial));
  r.variables[1] = tg_param("half", tg_full(t, TG_BF16, TG_DIMS(3), initial));
  r.variables[2] = tg_scalar_variable(t, initial);
  r.variables[3] = tg_param("v", tg_full(t, TG_F64, TG_DIMS(1, 2), initial));
  r.epoch = tg_state("epoch", tg_full(t, TG_I64, TG_NO_DIMS, initial));
  r.optimizers[0] = tg_adamw(t, (tg_adamw_options){0.125, 0.5, 0.75, 1e-8, .params = r.variables, .param_count = 2});
  r.optimizers[1] = tg_sgd(t, (tg_sgd_options){0.25, momentum, .params = r.variables + 2, .param_count = 1});
  r.optimizers[2] = tg_rmsprop(t, (tg_rmsprop_options){0.25, 0.75, 1e-8, .params = r.variables + 3, .param_count = 1});
  return r;
}

// Other values for every setting, and so other moments too.
static void change_every_setting(run *r) {
  for (int i = 0; i < OPTIMIZERS; i++) tg_optimizer_free(r->optimizers[i]);
  r->optimizers[0] = tg_adamw(t, (tg_adamw_options){0.01, 0.8, 0.9, 1e-40, 0.5, r->variables, 2, true});
  r->optimizers[1] = tg_sgd(t, (tg_sgd_options){0.02, 0.7, 0.1, true, r->variables + 2, 1});
  r->optimizers[2] = tg_rmsprop(t, (tg_rmsprop_options){0.03, 0.6, 0.125, 0.2, 0.4, true, r->variables + 3, 1});
}

static void end_run(run *r) {
  for (int i = 0; i < OPTIMIZERS; i++) tg_optimizer_free(r->optimizers[i]);
  tg_tape_rewind(t, r->start);
}

// With no noise, every element's gradient is 1.
static void add_gradients(const run *r, double noise) {
  for (int i = 0; i < VARIABLES; i++) {
    const tg_tensor x = r->variables[i];
    const tg_tensor slopes = tg_dropout(tg_normal(t, TG_F64, tg_shape(x), 1, noise), 0.25, noise != 0);
    tg_backward(tg_sum(tg_mul(x, slopes)));
  }
}

static void step(const run *r) {
  for (int i = 0; i < OPTIMIZERS; i++) tg_step(r->optimizers[i]);
}

static tg_status save(const run *r, const char *name) {
  return tg_save_training(t, r->optimizers, OPTIMIZERS, scratch_path(name));
}

static tg_status load(const run *r, const char *name) {
  return tg_load_training(t, r->optimizers, OPTIMIZERS, scratch_path(name));
}

static void expect_same_files(const char *first, const char *second) {
  const file_bytes a = bytes_of_file(scratch_path(first)), b = bytes_of_file(scratch_path(second));
  cr_expect(a.count == b.count && memcmp(a.at, b.at, a.count) == 0, "%s and %s differ", first, second);
  free(a.at);
  free(b.at);
}

// Two backward passes to a step, so that every other place to stop has gradients waiting.
static void train(const run *r, int first, int end) {
  for (int i = first; i < end; i++) {
    add_gradients(r, 2);
    if (i % 2) step(r);
    if (i == 3) tg_set_learning_rate(r->optimizers[0], 0.001);
  }
}

Test(training, resumes_bit_for_bit_from_anywhere_whatever_settings_the_optimisers_have_now) {
  enum { PASSES = 8 };
  for (int stop = 0; stop < PASSES; stop++) {
    run unbroken = begin_run(1, 0);
    tg_tie("tied", unbroken.variables[1]);
    if (stop & 2) change_every_setting(&unbroken);
    tg_tape_seed(t, UINT64_MAX - stop);
    train(&unbroken, 0, stop);
    save(&unbroken, "middle");
    train(&unbroken, stop, PASSES);
    save(&unbroken, "unbroken");
    end_run(&unbroken);

    run resumed = begin_run(5, 0);
    tg_tie("tied", resumed.variables[1]);
    if (stop & 4) change_every_setting(&resumed);
    tg_tape_seed(t, 1);
    train(&resumed, 0, 3);  // state and gradients that the load must replace
    cr_assert_eq(load(&resumed, "middle"), TG_OK, "%s", tg_tape_error(t));
    cr_expect_eq(tg_step_count(resumed.optimizers[1]), stop / 2);
    train(&resumed, stop, PASSES);
    save(&resumed, "resumed");
    expect_same_files("unbroken", "resumed");
    end_run(&resumed);
  }
}

// Each file is begin_run(1, 0.5) with seed 7, after a step and one more backward pass, all with gradients of 1.
static void resume_fixture(run r, const char *path) {
  cr_assert_eq(tg_load_training(t, r.optimizers, OPTIMIZERS, path), TG_OK, "%s", tg_tape_error(t));
  cr_expect_eq(tg_tape_random_state(t).mask_seed, 7);
  step(&r);
  EXPECT_CLOSE(r.variables[0], 1e-6, 0.75, 0.75);  // Adam moves by its rate while the gradient is constant
  EXPECT_VALUES(r.variables[1], 0.75, 0.75, 0.75);
  EXPECT_VALUES(r.variables[2], 1 - 0.25 * (1 + 1.5));
  const double rmsprop = 1 - 0.25 / sqrt(1 - 0.75) - 0.25 / sqrt(1 - 0.75 * 0.75);
  EXPECT_CLOSE(r.variables[3], 1e-6, rmsprop, rmsprop);
  EXPECT_VALUES(r.epoch, 1);
  cr_expect_eq(tg_step_count(r.optimizers[0]), 2);
  EXPECT_VALUES(tg_read_safetensors(t, path, "__training__.random"), 7, 2 * VARIABLES);
  cr_expect_eq(tg_load(t, path, (tg_load_options){0}), TG_OK);
  EXPECT_CLOSE(r.variables[0], 1e-6, 0.875, 0.875);
  cr_expect_eq(tg_step_count(r.optimizers[0]), 2);
  end_run(&r);
}

#define FIXTURE(name) "tests/train/checkpoint/fixtures/" name ".safetensors"

Test(training, loads_a_file_of_format_version_1) {
  resume_fixture(begin_run(5, 0.5), FIXTURE("version_1"));
  run r = begin_run(5, 0);
  EXPECT_ERROR(tg_load_training(t, r.optimizers, OPTIMIZERS, FIXTURE("version_1")), TG_ERROR_FILE,
               "optimiser settings");
  end_run(&r);
}

Test(training, loads_a_file_of_format_version_2) {
  run r = begin_run(5, 0);
  change_every_setting(&r);
  resume_fixture(r, FIXTURE("version_2"));
}

// Release 1.0 wrote the file after one step from 1. Adam's gradient was 1e21, whose square overflowed; RMSprop's was 2.
Test(training, turns_the_squares_of_version_1_into_roots) {
  const tg_tensor stuck = tg_param("stuck", VECTOR(TG_F32, 0)), centred = tg_param("centred", VECTOR(TG_F64, 0));
  tg_optimizer *const both[] = {tg_adamw(t, (tg_adamw_options){0.125, 0.5, 0.75, 1e-8, 0, &stuck, 1}),
                                tg_rmsprop(t, (tg_rmsprop_options){0.25, 0.75, 1e-20, 0, 0, true, &centred, 1})};
  tg_load_training(t, both, 2, FIXTURE("version_1_squares"));
  tg_set_grad(stuck, VECTOR(TG_F32, 1e21));
  tg_set_grad(centred, VECTOR(TG_F64, 2));
  for (int i = 0; i < 2; i++) tg_step(both[i]), tg_optimizer_free(both[i]);
  EXPECT_CLOSE(stuck, 1e-6, 0.875);
  EXPECT_CLOSE(centred, 1e-14,
               1 - 0.25 / sqrt(0.75 * 0.25) - 0.25 / sqrt(0.5625 * 0.4375));  // variance g^2 a^t (1 - a^t)
}

Test(training, refuses_another_run_and_changes_nothing) {
  run r = begin_run(1, 0.5);
  change_every_setting(&r);
  train(&r, 0, 3);
  tg_state("more", VECTOR(TG_F32, 1));
  save(&r, "larger");
  tg_save(t, scratch_path("model"));
  end_run(&r);
  r = begin_run(5, 0);
  train(&r, 0, 3);
  save(&r, "before");
  EXPECT_ERROR(load(&r, "larger"), TG_ERROR_FILE, "\"more\" that the tape lacks; resume with the same model");
  EXPECT_ERROR(load(&r, "model"), TG_ERROR_FILE, "not from tg_save_training");
  EXPECT_ERROR(tg_load_training(t, r.optimizers, 2, scratch_path("before")), TG_ERROR_FILE,
               "[adamw,sgd,rmsprop], not [adamw,sgd]");
  save(&r, "after");
  expect_same_files("before", "after");
  end_run(&r);
}

Test(training, refuses_an_impossible_rate_count_or_setting) {
  run r = begin_run(1, 0.5);
  tg_set_learning_rate(r.optimizers[0], 0.3);
  for (int i = 0; i < 77; i++) add_gradients(&r, 0), step(&r);
  save(&r, "good");
  const void *const values[] = {&(double){0.3}, &(int64_t){77}, &(double){1e-8}};
  for (int i = 0; i < 3; i++) {
    const file_bytes file = bytes_of_file(scratch_path("good"));
    for (size_t at = 0; at + 8 <= file.count; at += 8) file.at[at + 7] |= memcmp(file.at + at, values[i], 8) ? 0 : 0x80;
    scratch_file("negated", file.at, file.count);
    EXPECT_ERROR(load(&r, "negated"), TG_ERROR_FILE, "no run can have saved");
    free(file.at);
  }
  end_run(&r);
}

Test(training, leaves_out_the_gradients_of_a_failed_step) {
  run r = begin_run(1, 0.5);
  tg_set_grad(r.variables[0], VECTOR(TG_F32, NAN, 1));
  step(&r);
  cr_expect_eq(save(&r, "rescued"), TG_OK);
  EXPECT_ERROR(0, TG_ERROR_NOT_FINITE, "step: ");
  load(&r, "rescued");
  EXPECT_VALUES(tg_grad(r.variables[0]), 0, 0);
  end_run(&r);
}

Test(training, refuses_bad_optimisers) {
  run r = begin_run(1, 0.5);
  const char *path = scratch_path("a");
  EXPECT_ERROR(tg_save_training(t, r.optimizers, -1, path), TG_ERROR_ARGUMENT, "-1 optimisers");
  EXPECT_ERROR(tg_save_training(t, NULL, 1, path), TG_ERROR_ARGUMENT, "null");
  EXPECT_ERROR(tg_load_training(t, (tg_optimizer *[]){NULL}, 1, path), TG_ERROR_ARGUMENT, "null");
  EXPECT_ERROR(tg_load_training(t, (tg_optimizer *[]){r.optimizers[0], r.optimizers[0]}, 2, path), TG_ERROR_ARGUMENT,
               "twice");
  cr_expect(tg_save_training(t, NULL, 0, path) == TG_OK && tg_load_training(t, NULL, 0, path) == TG_OK);
  tg_tape_rewind(t, r.start);
  EXPECT_ERROR(save(&r, "a"), TG_ERROR_STALE, "stale");
  end_run(&r);
}

Test(training, a_frozen_parameter_stays_put_whatever_gives_it_a_gradient) {
  run r = begin_run(1, 0.5);
  add_gradients(&r, 0);
  save(&r, "waiting");
  tg_set_frozen(t, "w", true);
  load(&r, "waiting");
  step(&r);
  EXPECT_VALUES(r.variables[0], 1, 1);
  EXPECT_VALUES(r.variables[1], 0.875, 0.875, 0.875);
  tg_set_grad(r.variables[0], tg_full(t, TG_F32, TG_DIMS(2), 5));
  step(&r);
  EXPECT_VALUES(r.variables[0], 1, 1);
  end_run(&r);
}
