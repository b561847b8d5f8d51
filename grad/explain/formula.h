// Writes nodes as formulas. A slope's formula is read off the nodes that its recorded rule makes.
#pragma once

#include "grad/explain/words.h"

typedef struct {
  words *words;
  const char *(*name_of)(void *context, const node *n);  // for a node that was on the tape before the rule ran
  void *context;
} vocabulary;

// Whether n is the result of the library's operation of this name.
bool tgi_is_operation(const node *n, const char *name);
// An input that formulas leave out: one that was not given, or the stream that random numbers come from.
bool tgi_is_unspoken(const node *n);
// A plain number, which formulas show by its value.
bool tgi_is_plain_number(const tg_tape *tape, const node *n);

// y in terms of its inputs: "v1 * y".
const char *tgi_value_formula(const vocabulary *v, const node *y);

// Records the slope of an elementwise y by one input, in a shape that broadcasts to y's. The caller truncates the tape.
// Null if there is none.
const node *tgi_record_slope(tg_tape *tape, const node *y, int input);
// The formula of that slope: "1/(x ln 10)". As a factor, it is in parentheses if it needs them after a `*`.
const char *tgi_slope_formula(const vocabulary *v, const node *y, int input, bool as_factor);

// What any other y passes to one input, in terms of its adjoint: "matmul(dv3, transpose(W))". Where the rule is long,
// fused or not made of operations, just "layer_norm_backward(dv3)".
const char *tgi_gradient_formula(const vocabulary *v, const node *y, int input, const char *adjoint_name);
