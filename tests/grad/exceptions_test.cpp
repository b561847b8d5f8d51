// The tape is whole after a C++ exception out of any callback of the engine or of a derivative, at any of its calls.
#include <criterion/criterion.h>

#include <cstring>
#include <initializer_list>

#include "tapegrad.h"

namespace {

tg_tape *tape;
tg_tensor x, state;
int calls_left;

struct thrown {};

void count_call() {
  if (--calls_left == 0) throw thrown{};
}

tg_tensor number(double value) { return tg_full(tape, TG_F64, tg_dims{}, value); }

// It draws, assigns and changes modes, so that there is something to put back.
tg_tensor busy_root(tg_tensor of) {
  tg_dropout(of, 0.5, true);
  tg_assign(state, number(1));
  const bool was_recording = tg_tape_set_recording(tape, false);
  count_call();
  tg_tape_set_recording(tape, was_recording);
  return tg_sqrt(of);
}

tg_tensor root_forward(tg_call *call) { return busy_root(call->inputs[0]); }
tg_tensor root_closure(const tg_call *call, int, tg_tensor grad) {
  const tg_tensor share = tg_div(grad, tg_mul_scalar(call->output, 2));
  count_call();
  return share;
}
tg_tensor applied(tg_tensor of) {
  const tg_op root = {"root", root_forward, root_closure};
  return tg_apply(&root, &of, 1, nullptr, 0);
}

tg_tensor block(const tg_tensor *in, const void *) { return busy_root(tg_add(in[0], tg_mul_scalar(x, 0))); }
tg_tensor recomputed(tg_tensor of) { return tg_recompute(block, &of, 1, nullptr, 0); }
tg_tensor outer_block(const tg_tensor *in, const void *) { return applied(tg_square(recomputed(in[0]))); }
tg_tensor nested(tg_tensor of) { return tg_recompute(outer_block, &of, 1, nullptr, 0); }

// Each gives the first or the second derivative of y in x[1].
double last_of(tg_tensor found) { return tg_numel(found) ? tg_data_f64(found)[tg_numel(found) - 1] : 0; }
double by_backward(tg_tensor y) { return tg_backward(y), last_of(tg_grad(x)); }
double by_derivative(tg_tensor y) { return last_of(tg_derivative(y, x)); }
double by_jvp(tg_tensor y) {
  const tg_tensor tangent = tg_mul_scalar(tg_detach(x), 0.25);
  return last_of(tg_jvp(y, &x, &tangent, 1));
}
double by_jacobian(tg_tensor y) { return last_of(tg_jacobian(y, x)); }
double by_hessian(tg_tensor y) { return -8 * last_of(tg_hessian(y, x)); }
double by_hvp(tg_tensor y) { return -2 * last_of(tg_hvp(y, x, tg_detach(x))); }

void open_tape() {
  tape = tg_tape_new();
  tg_tape_on_error(tape, nullptr, nullptr);
  const double values[] = {0, 4};  // the pole at 0 makes each sweep mend itself
  x = tg_variable(tape, TG_F64, tg_dims{1, {2}}, values);
  state = tg_state("state", number(0));
}

void expect_whole(bool recording, tg_mark start) {
  cr_assert(tg_tape_status(tape) == TG_OK, "%s", tg_tape_error(tape));
  cr_assert(tg_tape_set_recording(tape, true) == recording);
  tg_assign(state, number(7));
  cr_assert(tg_item(state) == 7 && tg_data_f64(x)[0] == 0 && tg_data_f64(x)[1] == 4);
  tg_reshape(x, tg_dims{1, {3}});
  cr_assert(std::strncmp(tg_tape_error(tape), "reshape: ", 9) == 0, "%s", tg_tape_error(tape));
  tg_tape_clear_error(tape);
  tg_tape_rewind(tape, start);
  cr_assert(tg_tape_status(tape) == TG_OK, "%s", tg_tape_error(tape));
}

// Throws at the callbacks' first call, then at their second, and so on until the derivative comes out.
void throw_at_each_call(tg_tensor (*root)(tg_tensor), double (*slope)(tg_tensor), bool recording) {
  const tg_mark start = tg_tape_mark(tape);
  for (int call = 1;; call++) {
    calls_left = call;
    bool is_recorded = false;
    tg_random_state random = {};
    try {
      const tg_tensor y = tg_select(root(x), 0, 1);
      is_recorded = true;
      random = tg_tape_random_state(tape);
      tg_tape_set_recording(tape, recording);
      const double found = slope(y);
      cr_assert(found == 0.25 && call > 2, "%g after %d calls: %s", found, call, tg_tape_error(tape));
      tg_zero_grad(tape);
      return expect_whole(recording, start);
    } catch (thrown) {
      cr_assert(!is_recorded || tg_tape_random_state(tape).draws == random.draws);
      cr_assert(!tg_has_grad(x));
      expect_whole(recording || !is_recorded, start);
    }
  }
}

void throw_from_handler(const char *, void *) { count_call(); }

}  // namespace

Test(exceptions, out_of_a_users_operation_or_a_recomputed_function) {
  open_tape();
  size_t memory = 0;
  for (int round = 0; round < 3; round++) {
    memory = tg_tape_memory(tape);
    for (const auto root : {applied, recomputed}) {
      for (const auto slope : {by_backward, by_derivative, by_jvp, by_jacobian, by_hessian, by_hvp}) {
        for (const bool recording : {false, true}) throw_at_each_call(root, slope, recording);
      }
    }
    throw_at_each_call(nested, by_backward, true);
  }
  cr_expect(tg_tape_memory(tape) == memory);
  tg_tape_free(tape);
}

Test(exceptions, out_of_the_error_handler) {
  open_tape();
  const tg_mark start = tg_tape_mark(tape);
  void (*const mistakes[])() = {
      [] {
        tg_add(x, tg_zeros(tape, TG_F64, tg_dims{1, {3}}, nullptr));
      },
      [] { tg_tape_fail(tape, TG_ERROR_INDEX, "mine"); }, [] { tg_hessian(x, x); },
      [] { tg_recompute([](const tg_tensor *in, const void *) { return tg_select(in[0], 0, 5); }, &x, 1, nullptr, 0); },
      [] {
        const tg_op op = {"op", [](tg_call *call) { return tg_neg(call->inputs[0]); },
                          [](const tg_call *, int, tg_tensor grad) { return tg_select(grad, 0, 5); }};
        tg_backward(tg_sum(tg_apply(&op, &x, 1, nullptr, 0)));
      }};
  size_t memory = 0;
  for (int round = 0; round < 200; round++) {
    if (round == 2) memory = tg_tape_memory(tape);
    for (const auto mistake : mistakes) {
      calls_left = 1;
      tg_tape_on_error(tape, throw_from_handler, nullptr);
      bool was_thrown = false;
      try {
        mistake();
      } catch (thrown) {
        was_thrown = true;
      }
      cr_assert(was_thrown && tg_tape_status(tape) != TG_OK);
      tg_tape_clear_error(tape);
      expect_whole(true, start);
      cr_assert(calls_left == -1);  // the handler is still called
    }
  }
  cr_expect(tg_tape_memory(tape) == memory);
  tg_tape_free(tape);
}
