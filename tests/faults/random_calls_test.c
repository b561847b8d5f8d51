// Seeded sequences of public calls, misuse included. Most of its force comes from --config=sanitize.
// The environment's FIRST_SEED and SEEDS choose other sequences, and TRACE=1 prints each call that returns.
#include "tests/faults/random_calls.h"

#include <stdlib.h>

#include "engine/call.h"
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

enum { CALLS = 300, MEMORY_LIMIT = 2 << 20 };

typedef struct {
  int errors, tensors;
} tally;

static void count_error(const char *message, void *count) { *(int *)count += *message != '\0'; }

// What must hold after any call. Returns what does not, or null.
static const char *broken_promise(const player *c, tg_tensor result, tg_status before, int reports) {
  const tg_tape *tape = c->tape;
  if (before != TG_OK && tape->status != before) return "an error did not stick";
  if (reports != (before == TG_OK && failed(tape))) return "the handler was not called once for each error";
  if (tape->modes.call.name || tape->modes.replaying) return "the call is still open";
  if (tg_tape_memory(tape) > MEMORY_LIMIT) return "the memory limit was passed";
  if (result.tape != tape || failed(tape)) return NULL;
  // Reading every byte lets the sanitizer see a result that is too short, or that lies in memory given back.
  const void *data = tg_data(result);
  if (!data) return "a call gave no result and no error";
  const size_t bytes = (size_t)tg_numel(result) * tg_dtype_size(tg_dtype_of(result));
  unsigned all = 0;
  for (size_t i = 0; i < bytes; i++) all |= ((const unsigned char *)data)[i];
  if (tg_dtype_of(result) == TG_BOOL && all > 1) return "a bool is neither 0 nor 1";
  return NULL;
}

static void run_sequence(uint64_t seed, tally *total) {
  player c = {seed * 0x9E3779B97F4A7C15U, tg_tape_new(), tg_tape_new(), .out = fopen("/dev/null", "w")};
  int reports = 0;
  tg_tape_on_error(c.tape, count_error, &reports);
  tg_tape_on_error(c.other, NULL, NULL);
  tg_tape_set_memory_limit(c.tape, MEMORY_LIMIT);
  tg_tape_set_memory_limit(c.other, MEMORY_LIMIT);
  const tg_tensor witness = tg_constant(c.tape, TG_U8, TG_DIMS(sizeof "unharmed"), "unharmed");
  for (int i = 0; i < KEPT_TENSORS; i++)
    c.tensors[i] = tg_variable_from(tg_normal(c.tape, TG_F32, TG_DIMS(2, 2), 0, 1));
  for (int i = 0; i < KEPT_MARKS; i++) c.marks[i] = tg_tape_mark(c.tape);
  c.foreign = tg_scalar_variable(c.other, 1);

  for (int call = 0; call < CALLS; call++) {
    const tg_status before = tg_tape_status(c.tape);
    reports = 0;
    const tg_tensor result = call_at_random(&c);
    const char *problem = broken_promise(&c, result, before, reports);
    if (getenv("TRACE")) fprintf(stderr, "%d %s %s\n", call, c.last_call, tg_tape_error(c.tape));
    if (problem)
      cr_assert_fail("seed %llu, %s: %s. %s", (unsigned long long)seed, c.last_call, problem, c.tape->message);
    total->errors += reports;
    total->tensors += result.tape && !failed(c.tape);
    if (result.tape == c.tape && (!failed(c.tape) || draw(&c, 30) == 0)) {
      c.tensors[0] = c.tensors[draw(&c, KEPT_TENSORS)] = result;
    }
    if (draw(&c, 10)) tg_tape_clear_error(c.tape);
    tg_tape_clear_error(c.other);
  }

  tg_tape_clear_error(c.tape);
  cr_assert_str_eq(tg_data(witness), "unharmed");
  tg_optimizer_free(c.optimizers[0]);
  tg_tape_free(c.tape);
  tg_optimizer_free(c.optimizers[1]);
  tg_tape_free(c.other);
  fclose(c.out);
  remove(scratch_path("one"));  // so that a seed does the same alone as after others
  remove(scratch_path("two"));
}

static uint64_t setting(const char *name, uint64_t usual) {
  const char *text = getenv(name);
  return text ? strtoull(text, NULL, 10) : usual;
}

Test(random_calls, keep_the_librarys_promises) {
  const uint64_t first = setting("FIRST_SEED", 0), seeds = setting("SEEDS", 200);
  tally total = {0};
  for (uint64_t seed = first; seed < first + seeds; seed++) {
    fprintf(stderr, "seed %llu\n", (unsigned long long)seed);  // a crash would not say
    run_sequence(seed, &total);
  }
  printf("%d errors and %d results\n", total.errors, total.tensors);
  cr_expect(total.errors > (int)seeds * CALLS / 20 && total.tensors > (int)seeds * CALLS / 20);
}
