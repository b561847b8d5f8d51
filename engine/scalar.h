// The short way for rank-0 f64 tensors, whose arithmetic costs less than the checks around it.
// Whatever does not fit, errors included, takes the general way.
#pragma once

#include "engine/shape.h"
#include "engine/tape.h"

static inline bool is_scalar(const node *n) { return n->dtype == TG_F64 && n->shape == &tgi_scalar_shape; }

// Whether `count` nodes can be appended with nothing to allocate or look out for.
static inline bool has_room(const tg_tape *tape, uint32_t count) {
  return !failed(tape) && !tape->trapping && tape->count + count <= tape->chunk_count * CHUNK_NODES;
}

// The node behind a good handle to a scalar; otherwise null, and no error.
static inline node *scalar_of(const tg_tape *tape, tg_tensor x) {
  node *n = live_node(tape, x);
  return n && is_scalar(n) ? n : NULL;
}

static inline double scalar_value(const node *n) { return *(const double *)n->data; }

// Appends a constant, given room. Inlined into a public function, it stands in for ENTER.
__attribute__((always_inline)) static inline node *push_scalar(tg_tape *tape, double value) {
  node *n = append_node(tape, tape->call.name ? tape->call.caller : __builtin_return_address(0));
  n->scalar = value;
  n->data = &n->scalar;
  n->shape = &tgi_scalar_shape;
  n->numel = 1;
  n->dtype = TG_F64;
  return n;
}
