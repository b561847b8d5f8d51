// The recorded sweep: the same walk as the fast one, but it builds the gradient from operations.
#pragma once

#include "grad/dependence.h"

// For each target of the route, the gradient of sum(y * seed), or TG_NONE if y does not depend on it. `seed` has y's
// shape and type. `origin` may be null.
bool tgi_recorded_sweep(tg_tape *tape, const route *way, const node *y, tg_tensor seed, const seed_origin *origin,
                        node *const *targets, int count, tg_tensor *results);

// One step of it: results[i] is what y passes to input i, or TG_NONE if that is nothing or is not wanted.
bool tgi_recorded_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results);

// For a trace, which has no values to mend: one sweep, with any kind of step.
void tgi_sweep_once(tg_tape *tape, const route *way, const node *y, tg_tensor seed, node *const *targets, int count,
                    tg_tensor *results, tensor_step step);
// Records a fused operation again from simpler ones, and sweeps those; in a trace, by `inner_step`.
void tgi_step_by_definition(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results,
                            tensor_step inner_step);
