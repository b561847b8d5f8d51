// The state of a fast sweep.
#pragma once

#include "engine/sweep.h"

typedef struct {
  tg_tape *tape;
  route way;
  void **adjoints;  // dL/d node, for nodes way.first to way.last: a pool buffer, or null if nothing has reached it
  double *scalars;  // as many again: where the adjoints that scalar steps make are kept, in place of pool buffers
} sweep;

static inline void **adjoint_of(const sweep *s, const node *n) { return &s->adjoints[n->index - s->way.first]; }

static inline void *new_adjoint(tg_tape *tape, const node *n) {
  return tgi_pool_take(tape, n->numel, size_of(real_type(n->dtype)));
}

static inline bool is_pooled(const sweep *s, const void *adjoint) {
  return (uintptr_t)adjoint - (uintptr_t)s->scalars > (s->way.last - s->way.first) * sizeof *s->scalars;
}

static inline void recycle(const sweep *s, void *adjoint) {
  if (adjoint && is_pooled(s, adjoint)) tgi_pool_give(s->tape, adjoint);
}

// Only a target's adjoint is needed once it has been passed on.
static inline void retire(const sweep *s, const node *y) {
  if (role_of(&s->way, y) == ROLE_TARGET) return;
  recycle(s, *adjoint_of(s, y));
  *adjoint_of(s, y) = NULL;
}

// If y starts a run of large elementwise nodes, takes all their steps together and returns the index of the last.
// Otherwise 0.
uint32_t tgi_step_by_blocks(const sweep *s, const node *y);

// Takes y's step if it is arithmetic on scalars, and needs no further check.
bool tgi_step_on_scalars(const sweep *s, const node *y);
