// The short way for rank-0 f64 tensors, which costs far less than writing a node.
//
// A user's scalar variables, and their add, sub, mul and div, go into a queue of small records at the end of the tape,
// with their indices reserved. tg_backward, tg_grad and tg_item work on the queue as it is. A call that needs nodes
// first turns it into ordinary ones (see enter_call), so the rest of the library never meets it.
#pragma once

#include "engine/scalar.h"

// A record's flags are a scalar_rule and these. With no rule, it is a variable if it needs a gradient, else a constant.
enum { RULE_BITS = 7, NEEDS_GRAD = 8, HAS_GRAD = 16, FLAG_COUNT = 5 };

struct queued_scalar {
  double value;
  union {
    uint32_t in[2];   // a result's inputs, as tape indices
    uint64_t inputs;  // the two as one
    double grad;      // a variable's sum of gradients: 0 unless it HAS_GRAD
  };
  uint64_t tag;  // the flags, and above them the return address in the user's program, which has at most 57 bits
};

static inline scalar_rule rule_of(const queued_scalar *record) { return record->tag & RULE_BITS; }
static inline bool is_queued_variable(const queued_scalar *record) {
  return (record->tag & (RULE_BITS | NEEDS_GRAD)) == NEEDS_GRAD;
}

// A handle with its index and epoch as one number, in which form it is checked at once and stays in its registers.
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the index must be the low half");
typedef struct {
  tg_tape *tape;
  uint64_t id;
} packed_handle;
typedef union {
  tg_tensor tensor;
  packed_handle packed;
} either_handle;
static inline packed_handle packed(tg_tensor x) { return (either_handle){.tensor = x}.packed; }
static inline tg_tensor unpacked(packed_handle x) { return (either_handle){.packed = x}.tensor; }

// Whatever raises the epoch empties the queue, so a good handle has the first record's, and any other is past the end.
static inline uint64_t place_of(const tg_tape *tape, packed_handle x) { return x.id - tape->queue.first; }

// The record behind a good handle; otherwise null.
static inline queued_scalar *queued_of(const tg_tape *tape, tg_tensor x) {
  const uint64_t place = place_of(tape, packed(x));
  return place < tape->queue.count ? tape->queue.at + place : NULL;
}

// Nothing else in the queue reserves memory.
static inline bool queue_has_variables(const tg_tape *tape) {
  return tape->queue.count && tape->queue.arena_position != tape->memory.values.position;
}

// Whether two more records can be queued. The room is 0 while there is an error, a trap or a running call.
static inline bool queue_has_room(const tg_tape *tape) { return tape && tape->queue.count < tape->queue.room; }

// Makes that room, if the user is calling and nothing is wrong. Running out of memory is put down to `call`.
bool tgi_make_queue_room(tg_tape *tape, public_call call);
// The same, unless the room is there already.
static inline bool find_queue_room(tg_tape *tape, public_call by) {
  return queue_has_room(tape) || tgi_make_queue_room(tape, by);
}

// Appends a record. `rest` is its inputs, or 0.
static inline packed_handle enqueue(tg_tape *tape, double value, uint64_t rest, uint64_t flags, const void *caller) {
  const uint64_t place = tape->queue.count++, id = tape->queue.first + place;
  queued_scalar *record = tape->queue.at + place;
  record->value = value;
  record->inputs = rest;
  record->tag = (uint64_t)(uintptr_t)caller << FLAG_COUNT | flags;
  return (packed_handle){tape, id};
}

// tg_backward from a queued loss, when no gradient can go on from the queue through a node.
void tgi_sweep_queue(tg_tape *tape, const queued_scalar *loss);
