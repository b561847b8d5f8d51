// A C++ exception out of any call of a user's function leaves the tape whole, and leaks nothing.
#include <criterion/criterion.h>

#include <cstdio>
#include <memory>

#include "tapegrad.h"

namespace {

struct gave_up {};
int calls_left;

void maybe_throw() {
  if (--calls_left == 0) throw gave_up();
}

tg_tensor square_forward(tg_call *call) {
  const tg_tensor y = tg_square(call->inputs[0]);
  maybe_throw();
  return y;
}

tg_tensor square_backward(const tg_call *call, int, tg_tensor grad) {
  const tg_tensor slope = tg_mul_scalar(call->inputs[0], 2);
  maybe_throw();
  return tg_mul(grad, slope);
}

tg_tensor square(tg_tensor x) {
  static const tg_op SQUARE = {"my_square", square_forward, square_backward, true};
  return tg_apply(&SQUARE, &x, 1, nullptr, 0);
}

tg_tensor block(const tg_tensor *inputs, const void *) {
  const tg_tensor y = square(inputs[0]);
  maybe_throw();
  return y;
}

// x^4 + x, in which the last term has its gradient before any callback runs
tg_tensor powers(tg_tensor x) {
  const tg_tensor squared = square(x);
  return tg_add(tg_recompute(block, &squared, 1, nullptr, 0), x);
}

tg_tensor loss(tg_tensor x) { return tg_sum(powers(x)); }

void explain(tg_tensor x) {
  static FILE *const nowhere = fopen("/dev/null", "w");
  tg_explain(loss(x), TG_EXPLAIN_TEXT, nowhere);
}

void explain_function(tg_tensor x) {
  static FILE *const nowhere = fopen("/dev/null", "w");
  tg_view view = {};
  view.order = 2;
  tg_explain_function(x.tape, block, &x, 1, nullptr, view, TG_EXPLAIN_TEXT, nowhere);
}

void differentiate(const tg_tensor *inputs, tg_tensor *outputs, void *) {
  outputs[0] = tg_derivative(loss(inputs[0]), inputs[0]);
  maybe_throw();
}

void run_program(tg_tensor x) {
  const std::unique_ptr<tg_program, void (*)(tg_program *)> program(tg_compile(x.tape, differentiate, 1, 1, nullptr),
                                                                    tg_program_free);
  tg_tensor slope;
  tg_run(program.get(), &x, &slope);
}

void fail_in_a_handler(tg_tensor x) {
  tg_tape_on_error(
      x.tape, [](const char *, void *) { maybe_throw(); }, nullptr);
  tg_backward(powers(x));  // which is not one number
}

const struct {
  const char *name;
  void (*run)(tg_tensor x);
} CALLS[] = {
    {"backward", [](tg_tensor x) { tg_backward(loss(x)); }},
    {"derivative", [](tg_tensor x) { tg_derivative(loss(x), x); }},
    {"jvp", [](tg_tensor x) { tg_jvp(powers(x), &x, &x, 1); }},
    {"jacobian", [](tg_tensor x) { tg_jacobian(powers(x), x); }},
    {"hessian", [](tg_tensor x) { tg_hessian(loss(x), x); }},
    {"hvp", [](tg_tensor x) { tg_hvp(loss(x), x, x); }},
    {"explain", explain},
    {"explain_function", explain_function},
    {"run", run_program},
    {"the error handler", fail_in_a_handler},
};

bool throws(void (*run)(tg_tensor), tg_tensor x, int at_call) {
  const tg_mark mark = tg_tape_mark(x.tape);
  bool thrown = false;
  calls_left = at_call;
  try {
    run(x);
  } catch (const gave_up &) {
    thrown = true;
  }
  calls_left = 0;
  if (run == fail_in_a_handler) tg_tape_clear_error(x.tape);
  tg_tape_rewind(x.tape, mark);
  return thrown;
}

// It assigns, records and differentiates, and the broken call has added to no gradient.
bool is_whole(tg_tensor x) {
  const tg_mark mark = tg_tape_mark(x.tape);
  tg_assign(x, tg_full(x.tape, TG_F64, tg_shape(x), 2));
  tg_backward(loss(x));
  const bool right = tg_item(tg_mean(tg_grad(x))) == 4 * 8 + 1;
  tg_assign(x, tg_full(x.tape, TG_F64, tg_shape(x), 3));
  tg_zero_grad(x.tape);
  tg_tape_rewind(x.tape, mark);
  return right && tg_tape_status(x.tape) == TG_OK;
}

}  // namespace

Test(exceptions, from_each_call_of_each_callback) {
  for (const auto &call : CALLS) {
    tg_tape *tape = tg_tape_new();
    const tg_tensor x = tg_param("x", tg_full(tape, TG_F64, tg_dims{1, {3}}, 3));
    int at = 1;
    for (; throws(call.run, x, at); at++) {
      cr_assert(is_whole(x), "%s, call %d: %s", call.name, at, tg_tape_error(tape));
      const size_t memory = tg_tape_memory(tape);
      for (int again = 0; again < 200; again++) throws(call.run, x, at);
      cr_expect(tg_tape_memory(tape) == memory, "%s leaks after call %d", call.name, at);
    }
    cr_expect(at > 4, "%s made %d calls", call.name, at - 1);
    tg_tape_free(tape);
  }
}
