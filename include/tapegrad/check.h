// Gradient checks: closures against finite differences, with no step or tolerance to choose. See docs/checking.md.
// A check leaves the tape as it found it: its tensors, gradients, states, random numbers, settings and status.
#pragma once

#include "tapegrad/derivatives.h"

TG_BEGIN_DECLARATIONS

typedef enum {
  TG_CHECK_ERROR,   // a bad argument, a failed tape, no memory, or nothing to check
  TG_CHECK_PASSED,  // a gradient of zero, or of twice the size, in any element that matters would have been noticed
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

// The message has a line for each wrong input. The fields that describe a fault are those of the first.
typedef struct {
  tg_verdict verdict;
  char op[64];       // the operation at fault, where one is
  int input, order;  // of the fault. Above order 1, an input past the last is an upstream gradient.
  tg_dims position;  // of the worst element, in that input
  // Elements of inputs: those compared, those found wrong, and those left out at a kink or a domain's edge.
  int64_t checked, failed, kinks;
  double analytic, numeric, numeric_error;  // at the worst element
  char message[2048];
  int64_t unresolved;  // elements whose gradient could be zero, or twice as large, without the check noticing
  double resolution;   // the smallest relative error that it would have noticed in each of the others
} tg_check_report;

// Checks each operation that passes a gradient from y to a variable: alone, and at the values it saw. y has any shape.
// Surrogates are exempt. TG_CHECK_ERROR if there is no such operation, or if one's input has been overwritten since, as
// by tg_step.
tg_check_report tg_check_tape(tg_tensor y, tg_check_options options);

// Checks f from end to end, for every float input, variable or not, so that it also finds a dependence that the tape
// never saw. f runs many times: on copies of the inputs, in f64 if it can, with the same random numbers each time, and
// with tg_assign doing nothing. `captured` is passed on to it.
tg_check_report tg_check_function(tg_function f, const tg_tensor *inputs, int count, const void *captured,
                                  tg_check_options options);

// Hand-written code over plain arrays of one float type. Integer arguments go in `context`.
typedef struct {
  tg_dtype dtype;
  int input_count;
  const void *const *inputs;
  const int64_t *input_sizes;  // in elements
  int64_t output_size;
  void (*forward)(const void *const *inputs, void *output, void *context);  // `output` starts as zeros
  // Adds to, or stores in, every one of `input_grads`, which start as zeros. It is called only straight after `forward`
  // on the same inputs, so it may read the output and whatever else that saved.
  void (*backward)(const void *const *inputs, const void *output_grad, void *const *input_grads, void *context);
  void *context;

  // The rest are optional.
  const char *const *input_names;  // with the shapes, so that a report says `weight[3, 17]`
  const tg_dims *input_shapes;     // `input_sizes` may then be null
  uint64_t constant_inputs;        // bit i: input i has no gradient, and is never moved
  bool accumulates;                // `backward` must add to what `input_grads` hold
  // `forward` in f64. Differences are then taken of this, and resolve far more.
  void (*reference)(const double *const *inputs, double *output, void *context);
} tg_kernel;

// Checks a kernel at order 1, on copies of its inputs. It also fails one that gives different results for the same
// call, writes to what it should only read or just outside a buffer, or is not linear in the upstream gradient.
// Without shapes, the report's position is a flat index.
tg_check_report tg_check_kernel(const tg_kernel *kernel, tg_check_options options);

// Writes the report as one line of JSON: "name", which may be null, and then each field under its own name. A number
// that is not finite is null. TG_ERROR_ARGUMENT for a null report or file, and TG_ERROR_FILE if writing fails.
tg_status tg_write_report(const tg_check_report *report, const char *name, FILE *out);

// "ERROR", "PASSED", "FAILED" or "INCONCLUSIVE"; "unknown" for any other value. The text is static.
const char *tg_verdict_name(tg_verdict verdict);

TG_END_DECLARATIONS
