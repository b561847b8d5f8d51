// A C++ exception out of any callback of a check leaves the tape as it was, and leaks nothing.
#include <criterion/criterion.h>

#include <cmath>
#include <initializer_list>

#include "tapegrad.h"

namespace {

struct gave_up {};
int calls_left;

void count_call() {
  if (--calls_left == 0) throw gave_up();
}

tg_tensor square_forward(tg_call *call) {
  count_call();
  return tg_square(call->inputs[0]);
}

tg_tensor square_backward(const tg_call *call, int input, tg_tensor grad) {
  count_call();
  return tg_mul(grad, tg_mul_scalar(call->inputs[input], 2));
}

tg_tensor square(tg_tensor x) {
  const tg_op op = {"square", square_forward, square_backward, true, false};
  return tg_apply(&op, &x, 1, nullptr, 0);
}

// It draws, sweeps and throws.
tg_tensor function(const tg_tensor *in, const void *outer) {
  const tg_tensor y = tg_mul(square(in[0]), *static_cast<const tg_tensor *>(outer));
  tg_dropout(y, 0.5, true);
  tg_backward(y);
  count_call();
  return y;
}

void sine_forward(const void *const *in, void *out, void *) {
  count_call();
  *static_cast<double *>(out) = std::sin(*static_cast<const double *>(in[0]));
}

void sine_backward(const void *const *in, const void *up, void *const *grads, void *) {
  count_call();
  *static_cast<double *>(grads[0]) = *static_cast<const double *>(up) * std::cos(*static_cast<const double *>(in[0]));
}

void sine_reference(const double *const *in, double *out, void *) {
  count_call();
  *out = std::sin(*in[0]);
}

tg_verdict check_tape(tg_tensor, tg_tensor y) { return tg_check_tape(y, {}).verdict; }
tg_verdict check_function(tg_tensor x, tg_tensor) { return tg_check_function(function, &x, 1, &x, {}).verdict; }

tg_verdict check_kernel(tg_tensor x, tg_tensor) {
  const void *input = tg_data(x);
  const int64_t size = 1;
  tg_kernel kernel = {TG_F64, 1, &input, &size, 1, sine_forward, sine_backward};
  kernel.reference = sine_reference;
  return tg_check_kernel(&kernel, {}).verdict;
}

}  // namespace

Test(exceptions, leave_the_tape_whole) {
  for (const auto check : {check_tape, check_function, check_kernel}) {
    tg_tape *tape = tg_tape_new();
    const tg_mark empty = tg_tape_mark(tape);
    calls_left = 0;
    const tg_tensor x = tg_param("x", tg_full(tape, TG_F64, tg_dims{}, 3)), y = square(x);
    tg_backward(y);
    tg_tape_set_recording(tape, false);
    const tg_mark before = tg_tape_mark(tape);
    calls_left = 0;
    cr_assert(check(x, y) == TG_CHECK_PASSED);
    const int calls = -calls_left;
    const size_t memory = tg_tape_memory(tape);
    for (int call = 1; call <= calls; call++) {
      calls_left = call;
      try {
        check(x, y);
        cr_assert_fail("call %d did not throw", call);
      } catch (const gave_up &) {
        cr_assert(tg_tape_mark(tape).index == before.index && tg_tape_status(tape) == TG_OK);
      }
    }
    cr_expect(calls > 10 && tg_tape_memory(tape) == memory);
    cr_expect(tg_tape_random_state(tape).draws == 0);
    cr_expect(!tg_tape_set_recording(tape, true));
    cr_expect(tg_item(tg_grad(x)) == 6);
    cr_expect(check(x, y) == TG_CHECK_PASSED);
    tg_assign(x, tg_full(tape, TG_F64, tg_dims{}, 7));
    cr_expect(tg_item(x) == 7);
    tg_tape_rewind(tape, empty);
    cr_expect(tg_tape_status(tape) == TG_OK);
    tg_tape_free(tape);
  }
}
