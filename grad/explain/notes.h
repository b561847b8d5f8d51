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

// On the tape of a derivative, a rule may give a product its known limit. Null unless that settled y's value.
const char *tgi_limit_note(words *w, const node *y);
