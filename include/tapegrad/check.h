// Gradient checks: closures against finite differences, with no step or tolerance to choose. See docs/checking.md.
// A check leaves the tape as it found it: its tensors, gradients, states, random numbers, settings and status.
#pragma once

#include "tapegrad/derivatives.h"

TG_BEGIN_DECLARATIONS

typedef enum {
  TG_CHECK_ERROR,  // a bad argument, a failed tape, no memory, or nothing to check
  TG_CHECK_PASSED,
  TG_CHECK_FAILED,
  TG_CHECK_INCONCLUSIVE,  // no fault was found, but the differences were too rough to show that there is none
} tg_verdict;

// Zero means the default. A negative or non-finite number is TG_CHECK_ERROR.
typedef struct {
  int order;  // checks the derivatives up to this order: 1 by default, and at most 4
  // If either tolerance is set, the two replace the allowance for rounding, which is otherwise measured.
  // `step` is the smallest distance that an input is moved by; otherwise it is chosen for each element.
  double relative_tolerance, absolute_tolerance, step;
  uint64_t seed;  // of the random directions and upstream gradients
} tg_check_options;

typedef struct {
  tg_verdict verdict;
  char op[64];       // the operation at fault, where one is
  int input, order;  // of the fault. Above order 1, an input past the last is an upstream gradient.
  tg_dims position;  // of the worst element, in that input
  // Elements of inputs: those compared, those found wrong, and those left out at a kink or a domain's edge.
  int64_t checked, failed, kinks;
  double analytic, numeric, numeric_error;  // at the worst element
  char message[1024];
} tg_check_report;

// Checks each operation that passes a gradient from y to a variable: alone, and at the values it saw. y has any shape.
// It stops at the first operation that is wrong. Surrogates are exempt. TG_CHECK_ERROR if there is no such operation,
// or if one's input has been overwritten since, as by tg_step.
tg_check_report tg_check_tape(tg_tensor y, tg_check_options options);

// Checks f from end to end, for every float input, variable or not, so that it also finds a dependence that the tape
// never saw. f runs many times: on copies of the inputs, in f64 if it can, with the same random numbers each time, and
// with tg_assign doing nothing. `captured` is passed on to it.
tg_check_report tg_check_function(tg_function f, const tg_tensor *inputs, int count, const void *captured,
                                  tg_check_options options);

// Hand-written code over plain arrays of one type, TG_F32 or TG_F64. Integer arguments go in `context`.
typedef struct {
  tg_dtype dtype;
  int input_count;
  const void *const *inputs;
  const int64_t *input_sizes;  // in elements
  int64_t output_size;
  void (*forward)(const void *const *inputs, void *output, void *context);  // `output` starts as zeros
  // Adds to, or stores in, every one of `input_grads`, which start as zeros.
  void (*backward)(const void *const *inputs, const void *output_grad, void *const *input_grads, void *context);
  void *context;
} tg_kernel;

// Checks a kernel at order 1, on copies of its inputs. The report's position is a flat index.
tg_check_report tg_check_kernel(const tg_kernel *kernel, tg_check_options options);

// "ERROR", "PASSED", "FAILED" or "INCONCLUSIVE"; "unknown" for any other value. The text is static.
const char *tg_verdict_name(tg_verdict verdict);

TG_END_DECLARATIONS
