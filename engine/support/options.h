// Checks on what callers pass in options. Each returns false, with the tape failed, for a bad value.
#pragma once

#include "engine/call.h"

// NaN and the infinities are in no range.
typedef enum { ABOVE_ZERO, AT_LEAST_ZERO, FRACTION } option_range;  // a fraction is in [0, 1)
bool tgi_is_in_range(double value, option_range range);             // it fails no tape
bool tgi_check_option(tg_tape *tape, const char *name, double value, option_range range);

// The variables that a `params` option stands for: those listed, or if it is null every parameter, oldest first.
// The list is a pool buffer for the caller to give back. Null on failure.
variable **tgi_chosen_variables(tg_tape *tape, const tg_tensor *params, int *count);
