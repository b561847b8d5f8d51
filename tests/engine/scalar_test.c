// The queue of scalars must never show: random programs behave the same at rank 0 as at shape [1].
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

// Writes what each call gives, and its status.
static void run_program(tg_tape *tape, tg_dims shape, const int64_t *choices, double *seen) {
  tg_tape_on_error(tape, NULL, NULL);
  tg_tensor x[2], live[LIVE];
  for (int i = 0; i < 2; i++) x[i] = tg_variable_from(tg_full(tape, TG_F64, shape, 0.7 + i));
  for (int i = 0; i < LIVE; i++) live[i] = x[i % 2];
  tg_mark mark = tg_tape_mark(tape);
  for (int call = 0; call < CALLS; call++, choices += 4, seen += 2) {
    tg_tensor *a = &live[choices[0] % LIVE];
    const int kind = (int)(choices[3] % 100);
    if (kind == 0) mark = tg_tape_mark(tape);
    if (kind == 1) tg_tape_rewind(tape, mark);
    if (kind == 2) tg_assign(x[0], tg_add_scalar(x[0], 0.01));
    if (kind >= 3 && kind < 9) tg_backward(*a);
    tg_tape_set_recording(tape, kind != 9);
    *a = kind >= 10 && kind < 15   ? tg_grad(x[kind % 2])
         : kind >= 15 && kind < 30 ? x[kind % 2]
                                   : random_call(*a, live[choices[1] % LIVE], (int)choices[2]);
    seen[0] = tg_item(*a);
    seen[1] = tg_tape_status(tape);
    if (seen[1] != TG_OK) *a = x[call % 2];
    tg_tape_clear_error(tape);
  }
  tg_tape_free(tape);
}

Test(scalar, random_programs_match_the_general_way) {
  for (int trial = 0; trial < 60; trial++) {
    const int64_t *choices = tg_data_i64(tg_uniform(t, TG_I64, TG_DIMS(CALLS, 4), 0, 1200));
    double queued[2 * CALLS], general[2 * CALLS];
    run_program(tg_tape_new(), TG_NO_DIMS, choices, queued);
    run_program(tg_tape_new(), TG_DIMS(1), choices, general);
    EXPECT_NO_PROBLEM(compare_values(tg_constant(t, TG_F64, TG_DIMS(2 * CALLS), queued), 1e-6, general, 2 * CALLS));
  }
}

Test(scalar, at_the_memory_limit_nothing_queued_is_lost) {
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
