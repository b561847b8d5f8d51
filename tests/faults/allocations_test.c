// Fails each allocation of an action in turn. Each time the action must give TG_ERROR_MEMORY, leave the parameters and
// the optimiser alone, succeed when it is tried again, and leak nothing.
#include <glob.h>
#include <stdlib.h>

#include "engine/call.h"
#include "tests/faults/allocator.h"
#include "tests/faults/model.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

enum { BATCH = 2 };

typedef tg_status (*action)(const model *m);

static tg_tape *silent_tape(void) {
  tg_tape *tape = tg_tape_new();
  tg_tape_on_error(tape, NULL, NULL);
  return tape;
}

static void free_model(const model *m) {
  tg_optimizer_free(m->optimizer);
  tg_tape_free(m->tape);
}

// One step gives the optimiser some state. The tape then gives back its spare memory, so the action must ask for more.
static model trained_model(void) {
  model m = make_model(silent_tape());
  cr_assert_eq(train_step(&m, BATCH), TG_OK, "%s", tg_tape_error(m.tape));
  m.start = tg_tape_mark(m.tape);
  tg_tape_set_memory_limit(m.tape, 1);
  tg_tape_set_memory_limit(m.tape, 0);
  return m;
}

static uint64_t run_unbroken(action act, const model *m) {
  tg_tape_clear_error(m->tape);
  tg_tape_rewind(m->tape, m->start);
  tg_zero_grad(m->tape);
  tg_tape_seed(m->tape, 1);
  if (act(m) != TG_OK) cr_assert_fail("%s", tg_tape_error(m->tape));
  return fingerprint(m);
}

typedef struct {
  allocation_kind kind;
  int64_t successes;
  size_t room;  // if not 0, the memory limit allows this much more
} fault;

// Returns whether the fault struck. Criterion's assertions are slow even when they hold, hence the ifs.
static bool try_fault(action act, fault f, uint64_t unbroken) {
  const int64_t live = live_allocations();
  const model m = trained_model();
  const uint64_t before = fingerprint(&m);
  const size_t limit = f.room ? tg_tape_memory(m.tape) + f.room : 0;
  tg_tape_set_memory_limit(m.tape, limit);
  tg_tape_seed(m.tape, 1);
  fail_allocation(f.kind, f.successes);
  const tg_status status = act(&m);
  const bool struck = stop_failing() || (limit && status != TG_OK);

  const char *problem = NULL;
  if (status != (struck ? TG_ERROR_MEMORY : TG_OK)) problem = "the wrong status";
  if (limit && tg_tape_memory(m.tape) > limit) problem = "more memory than the limit";
  if (fingerprint(&m) != (struck ? before : unbroken)) problem = "the wrong parameters";
  char message[MESSAGE_BYTES];
  snprintf(message, sizeof message, "%s", tg_tape_error(m.tape));
  tg_tape_set_memory_limit(m.tape, 0);
  if (struck && run_unbroken(act, &m) != unbroken) problem = "another result when tried again";
  free_model(&m);
  if (live_allocations() != live) problem = "a leak";
  if (problem) {
    cr_assert_fail("allocation %lld of kind %d, room %zu: %s; status %d, \"%s\"", (long long)f.successes, f.kind,
                   f.room, problem, status, message);
  }
  return struck;
}

static uint64_t result_of(action act) {
  const model m = trained_model();
  const uint64_t result = run_unbroken(act, &m);
  free_model(&m);
  return result;
}

static void fail_each_allocation(action act) {
  const uint64_t unbroken = result_of(act);
  int64_t failures = 0;
  for (allocation_kind kind = SYSTEM_ALLOCATIONS; kind <= TAPE_ALLOCATIONS; kind++) {
    for (fault f = {kind}; try_fault(act, f, unbroken); f.successes++) failures++;
  }
  for (fault f = {.successes = -1, .room = 1}; try_fault(act, f, unbroken); f.room += 200 + f.room / 8) failures++;
  cr_expect_gt(failures, 0);
  printf("%s: %lld failures\n", criterion_current_test->name, (long long)failures);
}

// ---- Training ----

static tg_status step(const model *m) { return train_step(m, BATCH); }

Test(allocations, training_step) { fail_each_allocation(step); }

static void step_function(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)inputs;
  const model *m = context;
  tg_backward(*outputs = model_loss(m, BATCH));
  tg_clip_grad_norm(m->optimizer, 1);
  tg_step(m->optimizer);
}

static tg_status step_by_program(const model *m) {
  tg_program *program = tg_compile(m->tape, step_function, 0, 1, (void *)m);
  tg_tensor loss;
  tg_run(program, NULL, &loss);
  tg_program_free(program);
  return tg_tape_status(m->tape);
}

Test(allocations, program) { fail_each_allocation(step_by_program); }

static void small_step(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)inputs;
  const model *m = context;
  tg_backward(*outputs = tg_sum(tg_relu(tg_dropout(tg_mul(m->conv.bias, tg_exp(m->batch_norm.bias)), 0.5, true))));
  tg_clear_grad(m->batch_norm.bias);
  tg_step(m->optimizer);
}

static tg_status export(const model *m) {
  tg_program *program = tg_compile(m->tape, small_step, 0, 1, (void *)m);
  tg_export_c(program, NULL, scratch_folder(), "model");
  tg_program_free(program);
  return tg_tape_status(m->tape);
}

Test(allocations, export) { fail_each_allocation(export); }

Test(allocations, making_a_tape_and_a_model) {
  int64_t failures = 0;
  for (allocation_kind kind = SYSTEM_ALLOCATIONS; kind <= TAPE_ALLOCATIONS; kind++) {
    for (int64_t successes = 0, struck = true; struck; successes++, failures += struck) {
      const int64_t live = live_allocations();
      fail_allocation(kind, successes);
      const model m = make_model(silent_tape());
      tg_progress_free(tg_progress_new(m.tape, (tg_progress_options){1, 1, .style = TG_PROGRESS_SILENT}));
      struck = stop_failing();
      cr_assert_eq(tg_tape_status(m.tape), struck ? TG_ERROR_MEMORY : TG_OK, "%s", tg_tape_error(m.tape));
      free_model(&m);
      cr_assert_eq(live_allocations(), live);
    }
  }
  cr_expect_gt(failures, 20);
}

// ---- Checks, higher derivatives and explanations ----

static tg_tensor small_function(const tg_tensor *in, const void *captured) {
  (void)captured;
  return tg_sum(tg_mul(tg_tanh(*in), *in));
}

// A check reports its own errors, and leaves the tape's status alone.
static tg_status status_of_check(const model *m, tg_check_report report) {
  if (failed(m->tape) || report.verdict == TG_CHECK_PASSED) return tg_tape_status(m->tape);
  return report.verdict == TG_CHECK_ERROR && strstr(report.message, "memory") ? TG_ERROR_MEMORY : TG_ERROR_ARGUMENT;
}

static tg_status check_tape(const model *m) {
  return status_of_check(m, tg_check_tape(tg_tanh(m->conv.bias), (tg_check_options){0}));
}

static tg_status check_function(const model *m) {
  return status_of_check(m, tg_check_function(small_function, &m->conv.bias, 1, NULL, (tg_check_options){0}));
}

static tg_status differentiate_twice(const model *m) {
  const tg_tensor x = m->conv.bias, y = small_function(&x, NULL);
  tg_backward(tg_add(tg_sum(tg_hessian(y, x)), tg_jvp(y, &x, &x, 1)));
  return tg_tape_status(m->tape);
}

static tg_status explain(const model *m) {
  FILE *out = fopen("/dev/null", "w");
  for (int format = TG_EXPLAIN_TEXT; format <= TG_EXPLAIN_HTML; format++) {
    tg_explain(small_function(&m->conv.bias, NULL), format, out);
  }
  tg_explain_function(m->tape, small_function, &m->conv.bias, 1, NULL, (tg_view){.order = 2}, TG_EXPLAIN_TEXT, out);
  fclose(out);
  return tg_tape_status(m->tape);
}

Test(allocations, check_tape) { fail_each_allocation(check_tape); }
Test(allocations, check_function) { fail_each_allocation(check_function); }
Test(allocations, higher_derivatives) { fail_each_allocation(differentiate_twice); }
Test(allocations, explain) { fail_each_allocation(explain); }

// ---- Files ----

// A run that is further on than trained_model, and has gradients waiting.
static void save_later_run(void) {
  const model m = trained_model();
  train_step(&m, BATCH);
  tg_backward(model_loss(&m, BATCH));
  cr_assert_eq(tg_save_training(m.tape, &m.optimizer, 1, scratch_path("run")), TG_OK);
  free_model(&m);
}

Test(allocations, save, .init = save_later_run) {
  const model m = trained_model();
  const file_bytes old = bytes_of_file(scratch_path("run"));
  const int64_t live = live_allocations();
  int64_t failures = 0;
  for (;; failures++) {
    fail_allocation(SYSTEM_ALLOCATIONS, failures);
    const tg_status status = tg_save_training(m.tape, &m.optimizer, 1, scratch_path("run"));
    if (!stop_failing()) break;
    const file_bytes now = bytes_of_file(scratch_path("run"));
    const bool kept = now.count == old.count && memcmp(now.at, old.at, old.count) == 0;
    free(now.at);
    if (status != TG_ERROR_MEMORY || !kept || live_allocations() != live) {
      cr_assert_fail("allocation %lld: \"%s\"", (long long)failures, tg_tape_error(m.tape));
    }
    tg_tape_clear_error(m.tape);
  }
  cr_expect(failures > 100 && tg_tape_status(m.tape) == TG_OK);
  printf("save: %lld failures\n", (long long)failures);
  glob_t temporary;
  cr_expect_eq(glob(scratch_path("*.tmp"), 0, NULL, &temporary), GLOB_NOMATCH);
  free(old.at);
  free_model(&m);
}

static tg_status load(const model *m) { return tg_load_training(m->tape, &m->optimizer, 1, scratch_path("run")); }

Test(allocations, load, .init = save_later_run) { fail_each_allocation(load); }

static tg_status read_data(const model *m) {
  tg_read_idx(m->tape, scratch_path("a.idx"));
  tg_read_npy(m->tape, scratch_path("a.npy"));
  tg_read_csv_columns(m->tape, scratch_path("a.csv"), (tg_csv_options){0});
  tg_read_csv(m->tape, scratch_path("a.csv"), TG_F32, (tg_csv_options){(const char *[]){"x"}, 1});
  tg_read_csv_classes(m->tape, scratch_path("a.csv"), "kind", (tg_csv_options){0}, NULL);
  return tg_tape_status(m->tape);
}

Test(allocations, data_files) {
  scratch_gzip("a.idx", BYTES("\0\0\x08\1\0\0\0\3\1\2\3"));
  scratch_file("a.npy", BYTES("\x93NUMPY\1\0\x31\0{'descr':'u1','fortran_order':True,'shape':(2,2)}\1\2\3\4"));
  scratch_gzip("a.csv", BYTES("A \"title\"\nx;kind\n1,5;cat\n2,5;dog\n2,5;dog\n2,5;dog\n2,5;dog\n2,5;dog\n2,5;dog\n"));
  fail_each_allocation(read_data);
}

// ---- Every operation: forward, its closure, its recorded rule, and the closures of that ----

static void differentiate_case(tg_tape *tape, const sample *s, const tg_tensor *in) {
  const tg_tensor y = run_case(tape, s->of, in);
  const node *n = node_of(tape, y);
  if (!n || !n->needs_grad) return;
  const tg_tensor loss = tg_sum(tg_square(y));
  tg_backward(loss);
  for (int i = 0; i < s->count; i++) {
    if (s->of->inputs[i].kind != FLOATS) continue;
    const node *slope = node_of(tape, tg_sum(tg_derivative(loss, in[i])));
    if (slope && slope->needs_grad) tg_backward(handle_of(tape, slope));
    break;
  }
}

Test(allocations, every_operation) {
  int64_t failures = 0;
  for (int i = 0; i < case_count(); i++) {
    const int64_t live = live_allocations();
    tg_tape *tape = silent_tape();
    const sample s = draw_sample(tape, case_at(i), 1);
    tg_tensor in[MAX_CASE_INPUTS];
    make_inputs(tape, &s, i % 4 ? TG_F32 : TG_BF16, in);
    const tg_mark start = tg_tape_mark(tape);
    for (int64_t successes = 0, struck = true; struck; successes++, failures += struck) {
      fail_allocation(TAPE_ALLOCATIONS, successes);
      differentiate_case(tape, &s, in);
      struck = stop_failing();
      if (tg_tape_status(tape) != (struck ? TG_ERROR_MEMORY : TG_OK) || !tape->modes.recording) {
        cr_assert_fail("%s, allocation %lld: \"%s\"", s.of->function, (long long)successes, tg_tape_error(tape));
      }
      tg_tape_clear_error(tape);
      tg_tape_rewind(tape, start);
      tg_zero_grad(tape);
    }
    tg_tape_free(tape);
    cr_expect_eq(live_allocations(), live, "%s leaks", s.of->function);
  }
  cr_expect_gt(failures, case_count());
  printf("every_operation: %lld failures in %d cases\n", (long long)failures, case_count());
}
