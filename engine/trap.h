// Finds where a NaN or an infinity first appears. Each of these fails the tape with TG_ERROR_NOT_FINITE if it is there.
#pragma once

#include "engine/tape.h"

typedef struct {
  const void *data;
  tg_dtype dtype;
} array;

static inline array array_of(const node *n) { return (array){n->data, n->dtype}; }

// In y's value.
void tgi_trap_value(tg_tape *tape, const node *y);
// In what y's closure made of `grad` for one input.
void tgi_trap_gradient(tg_tape *tape, const node *y, int input, array grad, array passed);
// In the sum of two of x's gradients.
void tgi_trap_sum(tg_tape *tape, const node *x, array a, array b);
