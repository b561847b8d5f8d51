// A C++ exception out of a fit's function leaves the parameters and the tape as they were, and leaks nothing.
#include <criterion/criterion.h>

#include <initializer_list>

#include "tapegrad.h"

namespace {

struct gave_up {};

struct problem {
  tg_tensor x;
  int calls_left;
};

// (x - 2)^2, as a loss or as a residual
tg_tensor miss(void *context) {
  problem *p = static_cast<problem *>(context);
  const tg_tensor y = tg_square(tg_sub_scalar(p->x, 2));
  tg_dropout(y, 0.5, true);
  if (--p->calls_left == 0) throw gave_up();
  return y;
}

void run_lbfgs(problem *p) { tg_lbfgs(p->x.tape, miss, p, {}); }
void run_least_squares(problem *p) { tg_least_squares(p->x.tape, miss, p, {}); }

bool throws(void (*run)(problem *), problem p) {
  try {
    run(&p);
  } catch (const gave_up &) {
    return true;
  }
  return false;
}

}  // namespace

Test(exceptions, leave_the_tape_whole) {
  for (const auto run : {run_lbfgs, run_least_squares}) {
    tg_tape *tape = tg_tape_new();
    const tg_mark empty = tg_tape_mark(tape);
    const tg_tensor x = tg_param("x", tg_full(tape, TG_F64, tg_dims{}, 50));
    const tg_mark before = tg_tape_mark(tape);
    tg_tape_set_recording(tape, false);
    cr_assert(throws(run, {x, 3}));
    const size_t memory = tg_tape_memory(tape);
    for (int round = 0; round < 100; round++) cr_assert(throws(run, {x, 1 + round % 3}));
    cr_expect(tg_tape_memory(tape) == memory);
    cr_expect(tg_item(x) == 50);
    cr_expect(tg_tape_mark(tape).index == before.index);
    cr_expect(tg_tape_random_state(tape).draws == 0);
    cr_expect(!tg_tape_set_recording(tape, true));
    tg_assign(x, tg_full(tape, TG_F64, tg_dims{}, 7));
    cr_expect(tg_item(x) == 7);
    cr_expect(!throws(run, {x, 0}) && tg_item(x) > 1.999 && tg_item(x) < 2.001);
    tg_tape_rewind(tape, empty);
    cr_expect(tg_tape_status(tape) == TG_OK);
    tg_tape_free(tape);
  }
}
