// What an elementwise kernel is asked to do.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_OPERANDS = 3, THE_VALUE = -1 };

typedef struct {
  int wanted;  // THE_VALUE, or the input whose gradient to compute
  int64_t count;
  const void *in[MAX_OPERANDS];
  bool repeats[MAX_OPERANDS];  // that input is one element, broadcast
  const void *y, *grad;        // for a gradient: the result, and dL/dy
  void *out;                   // may be `grad` itself
  bool add;
  void *slopes;  // if the rule saves its slope: where the value puts it and the gradient finds it. Otherwise null.
} kernel_call;
