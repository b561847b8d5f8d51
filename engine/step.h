// One step of the sweep: running a node's closure on the adjoints of the node and its inputs.
#pragma once

#include "engine/elementwise.h"
#include "engine/sweep.h"

// Gives the first node a copy of `seed` as its adjoint.
void tgi_start_adjoint(const sweep *s, const node *y, const void *seed);

static inline void *new_adjoint(tg_tape *tape, const node *n) {
  return tgi_pool_take(tape, numel_of(n), size_of(real_type(n->dtype)));
}

static inline void drop_adjoint(const sweep *s, const node *n) {
  if (n->is_scalar) return;
  adjoint *own = reach(&s->adjoints, n);
  tgi_pool_give(s->tape, own->buffer);
  own->buffer = NULL;
}

// The closure is lent a buffer for each input.
void tgi_step_with_buffers(const sweep *s, const node *y);

// A node with no body is an elementwise result of scalars, and its rule adds straight to their adjoints.
static inline void step(const sweep *s, const route *way, const node_table *adjoints, const node *y) {
  if (y->has_body || s->observer) {
    tgi_step_with_buffers(s, y);
    return;
  }
  // Processors fetch ahead poorly when going backwards.
  __builtin_prefetch((const void *)((uintptr_t)y - 48 * sizeof *y));  // NOLINT(performance-no-int-to-ptr)
  const node *a = y->few_inputs[0], *b = y->few_inputs[1];
  adjoint *to_a = is_wanted(way, a) ? reach(adjoints, a) : NULL, *to_b = is_wanted(way, b) ? reach(adjoints, b) : NULL;
  const adjoint *grad = (const adjoint *)adjoints->entries + y->index;
  const rule_kernels *rule = y->op->elementwise->kernels[s->tape->isa][y->dtype - TG_F32];
  rule->gradients(&y->value, data_of(a), data_of(b), grad, to_a, to_b);
}
