// Which elements a result depends on, anywhere near the point.
//
// Sweeps multiply as IEEE does, so 0 times inf is NaN. That is right where the 0 only happens to be one, as in
// cos(sqrt(x)) at 0. But a branch that was not taken must get 0, whatever its slope. So a sweep whose result is not
// finite is run again, and this time each share that has a NaN is mended: what the result does not depend on gets 0.
#pragma once

#include "engine/route.h"

// Each level costs more, and a sweep goes up them until its results are finite.
typedef enum {
  CARE_NONE,
  CARE_FOR_UNUSED,  // elements that do not reach the result, or only times a constant 0
  CARE_FOR_STEADY,  // also those that cannot change near the point, such as relu's flat side times anything
} care_level;

// Which elements of a sweep's first node count. With neither of these, those whose seed is not 0.
typedef struct {
  const node *step;  // the sweep takes this node's step in the sweep around it, so the same ones count as there
  bool all_count;
} seed_origin;

typedef struct dependence dependence;
struct dependence {
  tg_tape *tape;
  const route *way;
  const node *root;
  const void *seed;
  tg_dtype seed_type;
  seed_origin origin;
  dependence *outer;  // of the sweep around this one, if origin.step is set
  care_level care;
  bool is_root_finite;  // in each element that counts
  tg_tensor on_trial;   // while a step is taken out of turn, which of its elements count; else TG_NONE

  // Both are filled only on demand. An entry is a bool for each of the node's elements, from the pool.
  node_table used;     // whether the root depends on it
  uint32_t next;       // the nodes above this one have passed theirs on
  node_table varying;  // whether it can change near the point: see grad/varying.h
};

dependence tgi_new_dependence(tg_tape *tape, const route *way, const node *root, const void *seed, tg_dtype seed_type,
                              const seed_origin *origin);
void tgi_close_dependence(dependence *d);
// Goes up a level, for another run of the sweep. False if there is none, or it is for the sweep around to decide.
bool tgi_take_more_care(dependence *d);

// One step of a sweep, on tensors: shares[i] is what y passes to input i, or TG_NONE if that is nothing or not wanted.
typedef bool (*tensor_step)(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *shares);
// The step of y's fast closure. The shares are constants of real_type.
bool tgi_closure_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *shares);

// Takes y's step again, so that nothing the root does not depend on adds a NaN. Nodes must come in the sweep's order.
void tgi_mend_step(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, const bool *wanted,
                   tg_tensor *shares);
