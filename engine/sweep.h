// The reverse sweep: one loop down the tape, in which each node that a gradient has reached passes it on to its inputs.
#pragma once

#include "engine/route.h"

// dL/d node, in real_type(its dtype).
typedef union {
  number_slot value;  // for a node of rank 0
  void *buffer;       // for any other: from the pool
} adjoint;

typedef struct {
  tg_tape *tape;
  const route *way;
  struct observer *observer;  // null, or who watches each step: see engine/observer.h
  struct row_sum **rows;      // if not null, a list that takes the gradients which are only a few rows of a variable
  node_table adjoints;        // a node is marked once a gradient has reached it
  uint32_t *targets;          // those that were reached, whose adjoints stay until the sweep is closed
  uint32_t target_count;
  bool is_finished;
} sweep;

// Sweeps from y, whose adjoint is `seed`. A closure may start another sweep. False if the tape fails.
bool tgi_run_sweep(sweep *s, const node *y, const void *seed);
// Frees the adjoints. The sweep may then be run again.
void tgi_close_sweep(sweep *s);

// The place of x's adjoint, which holds 0 or no buffer if this is the first gradient to reach x.
static inline adjoint *reach(const node_table *adjoints, const node *x) {
  const uint32_t index = x->index;
  mark_node(adjoints, index, true);
  return (adjoint *)adjoints->entries + index;
}

// The elements of x's adjoint, or null if it has none.
static inline void *adjoint_of(const sweep *s, const node *x) {
  if (!marks_of(&s->adjoints, x->index)) return NULL;
  adjoint *own = (adjoint *)s->adjoints.entries + x->index;
  return x->is_scalar ? &own->value : own->buffer;
}
