// Turns an elementwise rule into an operation: its descriptor, and the body of its public function.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/core/run.h"
#include "ops/rule/kernel_call.h"

// In the tape instance, a kernel is asked to record one input's gradient.
typedef struct {
  tg_tape *tape;
  const node *y;
  int wanted;
  tg_tensor grad, *result;
} recording_call;

struct elementwise {
  void (*const (*kernels)[2])(const kernel_call *);  // [instruction set][is f64]
  void (*on_tape)(const recording_call *);
  int arity;
  int parameters;  // how many of the last inputs are plain numbers in the public function, and have no slope
  bool gives_bool, saves_slope;
  int64_t (*integer)(const int64_t *operands);  // for TAKES_NUMBERS
};

void tgi_elementwise_forward(tg_tape *tape, node *y);
void tgi_elementwise_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into);
void tgi_elementwise_backward_part(const tg_tape *tape, const node *y, int input, int64_t first, int64_t count,
                                   const void *grad, gradient into);
tg_tensor tgi_elementwise_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad);

// Here KERNEL(name) makes the table of the kernel's instances, and starts its tape instance.
#define KERNEL(name)                       \
  KERNEL_TABLE(name, const kernel_call *); \
  static void name##_on_tape

// The fields of a descriptor:  OPERATION(log_op) = {.name = "log", ELEMENTWISE(log_kernel, .arity = 1)};
#define RULE(kernel, ...)                                                          \
  .forward = tgi_elementwise_forward, .elementwise = &(const struct elementwise) { \
    .kernels = (kernel), .on_tape = kernel##_on_tape, __VA_ARGS__                  \
  }
#define SLOPES .backward_part = tgi_elementwise_backward_part, .recorded = tgi_elementwise_recorded, .in_place = true
#define ELEMENTWISE(kernel, ...) RULE(kernel, __VA_ARGS__), .backward = tgi_elementwise_backward, SLOPES
// For a kernel that is `unary_saving`. The capture points to the slopes.
#define SAVING_SLOPE(kernel) ELEMENTWISE(kernel, .arity = 1, .saves_slope = true), .capture_size = sizeof(void *)
#define PREDICATE(kernel, ...) \
  RULE(kernel, .gives_bool = true, __VA_ARGS__), .types = TAKES_NUMBERS, .own_result_type = true

// These are inlined into the public function, so that ENTER sees the user's return address.
INLINE tg_tensor run_unary(const operation *op, tg_tensor x) {
  ENTER_AS(x.tape, op->name);
  return tgi_run(x.tape, op, &x, 1, NULL);
}

INLINE tg_tensor run_binary(const operation *op, tg_tensor a, tg_tensor b) {
  tg_tape *tape = a.tape ? a.tape : b.tape;
  ENTER_AS(tape, op->name);
  return tgi_run(tape, op, (const tg_tensor[]){a, b}, 2, NULL);
}

// A plain number as an operand beside x. It counts as a float, and leaves a float x's type alone.
tg_tensor tgi_run_with_numbers(const operation *op, tg_tensor x, int x_position, const double *numbers);

INLINE tg_tensor run_with_number(const operation *op, tg_tensor x, double c) {
  ENTER_AS(x.tape, op->name);
  return tgi_run_with_numbers(op, x, 0, &c);
}

INLINE tg_tensor run_number_with(const operation *op, double c, tg_tensor x) {
  ENTER_AS(x.tape, op->name);
  return tgi_run_with_numbers(op, x, 1, &c);
}
