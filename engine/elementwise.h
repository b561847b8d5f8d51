// An elementwise operation's rule, in the forms that ops/rule makes of it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_OPERANDS = 3, THE_VALUE = -1 };
// Up to this many elements, work is not cut into tiles.
enum { SMALL_TENSOR = 8192 };

// What the rule is asked to do with arrays.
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

// The rule for one instruction set and type.
typedef struct {
  void (*on_arrays)(const kernel_call *call);
  // For single elements of one or two inputs. The gradients are added, to those of the two places that are not null.
  void (*value)(void *y, const void *a, const void *b);
  void (*gradients)(const void *y, const void *a, const void *b, const void *grad, void *to_a, void *to_b);
} rule_kernels;

struct recording_call;
struct elementwise {
  const rule_kernels *const (*kernels)[2];  // [instruction set][is f64]
  void (*on_tape)(const struct recording_call *);
  void (*textbook)(const struct recording_call *);  // for an internal operation: its value as explanations show it
  int64_t (*integer)(const int64_t *operands);      // for TAKES_NUMBERS
  // Its value in C, if that is one word of the vocabulary: an expression or a function's body, of x or of a, b and c.
  const char *c;
  const char *f32_c, *integer_c;  // the same, if f32 has a faster way; and for `integer`
  int arity;
  int parameters;  // how many of the last inputs are plain numbers in the public function, and have no slope
  bool gives_bool, saves_slope;
};
