// Remarks on a step, for where its formula and numbers alone would puzzle or mislead.
#pragma once

#include "grad/explain/formula.h"

// One input's share of a step of the sweep. Both arrays are in the real type of their node.
typedef struct {
  const node *y;
  int input;
  const void *grad, *share;
} passed_share;

// Where y's adjoint times its slope is a product of 0 and inf or NaN: says why that gave 0, or why it gave NaN. See
// grad/dependence.h. Null if there is no such product. Unless `in_words`, any text stands for the note.
const char *tgi_zero_note(const vocabulary *v, const passed_share *passed, bool in_words);

// On the tape of a derivative, a step may give 0 in place of NaN: as a known limit, or for an element that does not
// count. Null unless that settled y's value.
const char *tgi_value_note(const vocabulary *v, const node *y);

// That an elementwise y repeats an input to its own shape, for the forward step or the reverse one. Null if it does
// not.
const char *tgi_broadcast_note(const vocabulary *v, const node *y, int input, bool in_reverse);

// Where a value that is not finite comes from.
typedef struct {
  const node *origin;  // null if the value is finite
  bool is_nan;
  const char *reason;  // "log10(-2) is not a real number"
} breakdown;
breakdown tgi_find_breakdown(words *w, const node *y);
