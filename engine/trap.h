// Finds where a NaN or an infinity first appears. Each of these fails the tape with TG_ERROR_NOT_FINITE if it is there.
#pragma once

#include "engine/observer.h"

typedef struct {
  const void *data;
  tg_dtype dtype;
} array;

static inline array array_of(const node *n) { return (array){data_of(n), n->dtype}; }

// In y's value.
void tgi_trap_value(tg_tape *tape, const node *y);
// In what y's closure made of `grad` for one input.
void tgi_trap_gradient(tg_tape *tape, const node *y, int input, array grad, array passed);
// In each share of a sweep, and in each sum of two.
observer tgi_trap_observer(observer *next);
