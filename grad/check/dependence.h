// Whether a function's tape holds all of its dependence on an input.
#pragma once

#include "grad/check/subject.h"

typedef enum {
  RECORDED_IN_FULL,
  PASSES_EXEMPT,  // recorded, but in part through tg_detach or a surrogate
  NOT_RECORDED,
} dependence;

// Moves the inputs, and compares running the function again with replaying what it recorded the first time.
dependence tgi_trace_dependence(const subject *function, input_range range);
