// Which nodes lie between a result and the tensors whose gradients are wanted. Both sweeps follow a route.
#pragma once

#include "engine/node_table.h"
#include "engine/operation.h"

typedef struct {
  node_table marks;
  const node *unrecorded;  // a node on the way that was made with recording off, and so passes nothing on; or null
  bool is_strict;          // such a node is an error, in the sweeps inside this one too
} route;

// It needs no marks.
extern const route tgi_to_every_variable;

enum { ROUTE_SEEN = 1, ROUTE_TARGET = 2, ROUTE_PASSES_ON = 4 };

// Plans the way from y to the targets. It goes on through targets, but not through nodes below `boundary`.
// False if memory ran out.
bool tgi_plan_route(tg_tape *tape, route *way, const node *y, node *const *targets, int count, uint32_t boundary);
static inline void close_route(route *way) { tgi_close_table(&way->marks); }

// False, with the tape failed, if the way has an unrecorded node.
bool tgi_check_recorded(tg_tape *tape, const route *way);

// Whether x gets a gradient.
static inline bool is_wanted(const route *way, const node *x) {
  return way->marks.count ? marks_of(&way->marks, x->index) & (ROUTE_TARGET | ROUTE_PASSES_ON) : x->needs_grad;
}

// Of a node that gets one: whether the caller asked for it, and whether it goes on to any input.
static inline bool is_target(const route *way, const node *x) {
  return way->marks.count ? marks_of(&way->marks, x->index) & ROUTE_TARGET : !x->op;
}
static inline bool passes_on(const route *way, const node *y) {
  return way->marks.count ? marks_of(&way->marks, y->index) & ROUTE_PASSES_ON : y->op != NULL;
}

// Whether y passes a gradient on to its inputs, or would if it had been recorded.
static inline bool is_differentiable(const node *y) { return y->op && y->op->backward && is_float(y->dtype); }
