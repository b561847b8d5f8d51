// Turns an elementwise rule into an operation: its descriptor, and the body of its public function.
#pragma once

#include "engine/elementwise.h"
#include "engine/simd/dispatch.h"
#include "ops/core/run.h"

// In the tape instance, a rule is asked to record one input's gradient, or THE_VALUE.
typedef struct recording_call {
  tg_tape *tape;
  const node *y;
  int wanted;
  tg_tensor grad, *result;
} recording_call;

void tgi_elementwise_shape(tg_tape *tape, node *y);
void tgi_elementwise_forward(tg_tape *tape, node *y);
void tgi_elementwise_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into);
tg_tensor tgi_elementwise_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad);

// Whose elements y's rule reads for one input's gradient, as in `reads`. It finds out by recording that,
// so a descriptor names only what the vector words use and the tape's do not.
unsigned tgi_rule_reads(tg_tape *tape, const node *y, int input);

// Here RULE(name) makes the table of the rule's kernels, and starts its tape instance.
#define DECLARE_KERNELS(isa, name) extern const rule_kernels INSTANCE_NAME(name, isa, 32), INSTANCE_NAME(name, isa, 64);
#define LIST_KERNELS(isa, name) {&INSTANCE_NAME(name, isa, 32), &INSTANCE_NAME(name, isa, 64)},
#define RULE(name)                                                                      \
  EACH_ISA(DECLARE_KERNELS, name)                                                       \
  static const rule_kernels *const name[ISA_COUNT][2] = {EACH_ISA(LIST_KERNELS, name)}; \
  static void name##_on_tape

// The fields of a descriptor:  OPERATION(log_op) = {.name = "log", ELEMENTWISE(log_rule, .arity = 1)};
#define VALUES(rule, ...)                                                                                          \
  .shape = tgi_elementwise_shape, .forward = tgi_elementwise_forward, .elementwise = &(const struct elementwise) { \
    .kernels = (rule), .on_tape = rule##_on_tape, __VA_ARGS__                                                      \
  }
#define SLOPES .recorded = tgi_elementwise_recorded, .in_place = true
#define ELEMENTWISE(rule, ...) VALUES(rule, __VA_ARGS__), .backward = tgi_elementwise_backward, SLOPES
// For a rule that is `unary_saving`. The capture points to the slopes.
#define SAVING_SLOPE(...) ELEMENTWISE(__VA_ARGS__, .arity = 1, .saves_slope = true), .capture_size = sizeof(void *)
#define PREDICATE(rule, ...) \
  VALUES(rule, .gives_bool = true, __VA_ARGS__), .types = TAKES_NUMBERS, .own_result_type = true

// The bodies of the public functions. `caller` is the return address in the user's program.
tg_tensor tgi_run_unary(tg_tensor x, const operation *op, const void *caller);
tg_tensor tgi_run_binary(tg_tensor a, tg_tensor b, const operation *op, const void *caller);
// With a plain number as the other operand. It counts as a float, and leaves a float x's type alone.
tg_tensor tgi_run_with_number(tg_tensor x, double c, int x_position, const operation *op, const void *caller);
// The same for any count of numbers, in a function that has entered.
tg_tensor tgi_run_with_numbers(const operation *op, tg_tensor x, int x_position, const double *numbers);

#define CALLER __builtin_return_address(0)
INLINE tg_tensor run_unary(const operation *op, tg_tensor x) { return tgi_run_unary(x, op, CALLER); }
INLINE tg_tensor run_binary(const operation *op, tg_tensor a, tg_tensor b) { return tgi_run_binary(a, b, op, CALLER); }
INLINE tg_tensor run_with_number(const operation *op, tg_tensor x, double c) {
  return tgi_run_with_number(x, c, 0, op, CALLER);
}
INLINE tg_tensor run_number_with(const operation *op, double c, tg_tensor x) {
  return tgi_run_with_number(x, c, 1, op, CALLER);
}
