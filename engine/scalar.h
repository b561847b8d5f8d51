// The short way for arithmetic on rank-0 f64 tensors, which costs far less than writing a node.
//
// A user's add, sub, mul or div on scalars goes into a queue of small records at the end of the tape, with its index
// reserved. tg_backward, tg_grad and tg_item work on the queue as it is. A call that needs nodes first turns it into
// ordinary ones (see enter_call), so the rest of the library never meets it.
#pragma once

#include <math.h>

#include "engine/operation.h"

struct queued_scalar {
  double value, grad;
  const void *caller;
  uint32_t in[2];    // tape indices
  scalar_rule rule;  // NOT_SCALAR for a constant
  bool needs_grad, reached;
};

// ---- The four rules. The tests hold them to the same results as ops/arithmetic.simd.c. ----

static inline double scalar_forward(scalar_rule rule, double a, double b) {
  return rule == SCALAR_ADD ? a + b : rule == SCALAR_SUB ? a - b : rule == SCALAR_MUL ? a * b : a / b;
}

// Zero wins, as in v_chain. Only a NaN can have come from zero meeting inf or NaN.
static inline double scalar_chain(double grad, double slope) {
  const double product = grad * slope;
  return __builtin_expect(isnan(product), 0) && (grad == 0 || slope == 0) ? 0 : product;
}
static inline double scalar_chain_div(double grad, double divisor) {
  return grad == 0 || isinf(divisor) ? 0 : grad / divisor;
}

typedef struct {
  double a, b;
} scalar_pair;

static inline scalar_pair scalar_backward(scalar_rule rule, double grad, double a, double b) {
  if (rule == SCALAR_ADD) return (scalar_pair){grad, grad};
  if (rule == SCALAR_MUL) return (scalar_pair){scalar_chain(grad, b), scalar_chain(grad, a)};
  if (rule == SCALAR_SUB) return (scalar_pair){grad, -grad};
  return (scalar_pair){scalar_chain_div(grad, b), scalar_chain_div(scalar_chain(grad, -(a / b)), b)};
}

// ---- Scalars that are nodes ----

static inline bool is_scalar(const node *n) { return n->dtype == TG_F64 && n->shape == &tgi_scalar_shape; }
static inline double scalar_value(const node *n) { return *(const double *)n->data; }

static inline void give_scalar(node *n, double value) {
  n->scalar = value;
  n->data = &n->scalar;
  n->shape = &tgi_scalar_shape;
  n->numel = 1;
  n->dtype = TG_F64;
}

// ---- The queue ----

// The record behind a good handle; otherwise null. Whatever raises the epoch empties the queue, so all have the newest.
static inline queued_scalar *queued_of(const tg_tape *tape, tg_tensor x) {
  const uint32_t place = x.index - tape->count;
  return place < tape->queue.count && x.epoch == (uint32_t)tape->epoch ? tape->queue.at + place : NULL;
}

// The value of a good handle to a scalar on this tape, queued or not. Otherwise false, and no error.
static inline bool read_scalar(const tg_tape *tape, tg_tensor x, double *value, bool *needs_grad) {
  const queued_scalar *queued = queued_of(tape, x);
  if (queued) {
    *value = queued->value;
    *needs_grad = queued->needs_grad;
    return true;
  }
  const node *n = live_node(tape, x);
  if (!n || !is_scalar(n)) return false;
  *value = scalar_value(n);
  *needs_grad = n->needs_grad;
  return true;
}

// Whether two more records can be queued. The room is 0 while there is an error, a trap or a running call.
static inline bool queue_has_room(const tg_tape *tape) { return tape && tape->queue.count + 2 <= tape->queue.room; }

// Makes that room, if the user is calling and nothing is wrong. Running out of memory is put down to `call`.
bool tgi_make_queue_room(tg_tape *tape, const operation *const *operations, public_call call);

// Appends a constant, which the caller may go on to make a result.
static inline queued_scalar *enqueue(tg_tape *tape, double value, const void *caller, tg_tensor *handle) {
  const uint32_t place = tape->queue.count++;
  queued_scalar *record = tape->queue.at + place;
  *handle = (tg_tensor){tape, tape->count + place, (uint32_t)tape->epoch};
  record->value = value;
  record->grad = 0;
  record->caller = caller;
  record->rule = NOT_SCALAR;
  record->needs_grad = record->reached = false;
  return record;
}
