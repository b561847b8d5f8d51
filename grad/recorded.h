// The recorded sweep: the same walk as the fast one, but it builds the gradient from operations.
#pragma once

#include "engine/sweep.h"

// For each target, the gradient of sum(y * seed), or TG_NONE if y does not depend on it. `seed` has y's shape and type.
// The sweep passes on through targets, but not through nodes below `boundary`.
bool tgi_recorded_sweep(tg_tape *tape, const node *y, tg_tensor seed, node *const *targets, int count,
                        uint32_t boundary, tg_tensor *results);

// One step of it: results[i] is what y passes to input i, or TG_NONE if that is nothing or is not wanted.
bool tgi_recorded_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results);
