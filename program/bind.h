// A plan made ready to run: an instruction for each step, with every address filled in.
#pragma once

#include "program/blocks.h"

// One variable's gradient, on its way to the sum.
typedef struct {
  void *buffer;  // from the pool
  double size;   // of its largest element
} pending_sum;

typedef struct {
  rule_kernel kernel;  // for a rule that one call settles, which is most of the steps of a small model
  union {
    kernel_call call;
    struct {
      const plan_step *step;
      gradient *into;        // for a closure
      pending_sum *pending;  // for the sums
    };
  };
} instruction;

// An address that changes from run to run.
typedef struct {
  void **place;
  const buffer *buffer;
  ptrdiff_t offset;
} moving_address;

struct bound_plan {
  instruction *instructions, *end;
  const void *arena;  // that the addresses are in

  moving_address *moving;
  buffer **own;  // the inputs, outputs and gradients, and the variables that the function makes
  const plan_step **outputs, **calls;
  const plan_step **reversible;  // the effects that come before a check
  int64_t moving_count, own_count, output_count, call_count, reversible_count;
};

void tgi_bind_plan(plan *p);
void tgi_move_to_arena(const plan *p, char *start);
