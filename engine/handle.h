// Between the tensors that users hold and the nodes that they stand for.
#pragma once

#include "engine/tape.h"

static inline bool is_none(tg_tensor x) { return !x.tape; }
// The result of a call that failed.
static inline tg_tensor invalid(tg_tape *tape) { return (tg_tensor){tape, 0, 0}; }

static inline tg_tensor handle_of(tg_tape *tape, const node *n) {
  return is_absent(n) ? TG_NONE : (tg_tensor){tape, n->index, n->epoch};
}

// Null unless x is this tape's, and has not been rewound away. No node has the epoch of an invalid tensor.
static inline node *live_node(const tg_tape *tape, tg_tensor x) {
  if (x.tape != tape || x.index >= tape->count) return NULL;
  node *n = node_at(tape, x.index);
  return n->epoch == x.epoch ? n : NULL;
}

// Fails the tape with the reason why x names no node. Returns null.
node *tgi_refuse_handle(tg_tape *tape, tg_tensor x) __attribute__((cold));

// The node behind a handle. Null if the tape has failed, or fails now because the handle is bad.
static inline node *node_of(tg_tape *tape, tg_tensor x) {
  if (failed(tape)) return NULL;
  node *n = live_node(tape, x);
  return n ? n : tgi_refuse_handle(tape, x);
}

// The tape of the first tensor that has one, which is where a missing first argument is reported.
static inline tg_tape *tape_among(const tg_tensor *tensors, int count) {
  for (int i = 0; i < count; i++) {
    if (tensors[i].tape) return tensors[i].tape;
  }
  return NULL;
}
#define TAPE_OF(...) \
  tape_among((const tg_tensor[]){__VA_ARGS__}, sizeof((const tg_tensor[]){__VA_ARGS__}) / sizeof(tg_tensor))
