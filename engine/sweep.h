// The fast reverse sweep: one loop down the tape, calling each node's closure.
#pragma once

#include "engine/operation.h"

// Which nodes a sweep from y towards some targets visits. Both sweeps share it.
typedef enum { ROLE_NONE, ROLE_ON_THE_WAY, ROLE_TARGET } node_role;
typedef struct {
  uint32_t first, last;  // the nodes that can get a gradient
  uint32_t first_run;    // no closure below this one runs
  uint8_t *roles;        // of nodes first to last; null when the targets are all the variables
} route;

// Plans the way from y to the targets, or to every variable if `targets` is null. The sweep passes on through targets,
// but not through nodes below `boundary`. False if memory ran out.
bool tgi_plan_route(tg_tape *tape, route *way, const node *y, node *const *targets, int count, uint32_t boundary);
void tgi_free_route(tg_tape *tape, route *way);

static inline node_role role_of(const route *way, const node *n) {
  if (!way->roles) return !n->needs_grad ? ROLE_NONE : n->op ? ROLE_ON_THE_WAY : ROLE_TARGET;
  return n->index < way->first || n->index > way->last ? ROLE_NONE : way->roles[n->index - way->first];
}

// Whether y passes a gradient on to any input.
bool tgi_leads_on(const route *way, const node *y);

// For each target, the gradient of sum(y * seed): a pool buffer of real_type(its dtype), which the caller gives back,
// or null if y does not depend on it. `seed` is in real_type(y's dtype). On failure every result is null.
// A closure may start another sweep.
bool tgi_sweep(tg_tape *tape, const node *y, const void *seed, node *const *targets, int count, uint32_t boundary,
               void **results);

// False, with the tape failed, unless y is a float tensor.
bool tgi_check_float(tg_tape *tape, const node *y);
// The same, with one element.
bool tgi_check_loss(tg_tape *tape, const node *y);
