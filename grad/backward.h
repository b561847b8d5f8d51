// Gradients from the fast closures.
#pragma once

#include "engine/observer.h"
#include "grad/dependence.h"

// tgi_run_sweep, with the care that grad/dependence.h describes, and the trap if it is on. `origin` may be null.
bool tgi_sweep_with_care(sweep *s, const node *y, const void *seed, const seed_origin *origin);

// For each target, the gradient of sum(y * seed): a pool buffer of real_type(its dtype), which the caller gives back,
// or null if y does not depend on it. `seed` is in real_type(y's dtype). On failure every result is null.
bool tgi_sweep(tg_tape *tape, const node *y, const void *seed, node *const *targets, int count, uint32_t boundary,
               void **results);

// False, with the tape failed, unless y is a float tensor.
bool tgi_check_float(tg_tape *tape, const node *y);
// The same, with one element.
bool tgi_check_loss(tg_tape *tape, const node *y);
