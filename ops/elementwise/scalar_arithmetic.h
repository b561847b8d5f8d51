// The entry to the four rules of arithmetic: scalars go into the queue of engine/queue.h, and all else to the kernels.
#pragma once

#include "engine/queue.h"
#include "ops/rule/elementwise.h"

// The descriptors, by scalar_rule.
static const operation *const SCALAR_OPERATIONS[SCALAR_RULES];

typedef struct {
  double value;
  uint64_t flags;  // only NEEDS_GRAD counts
  uint32_t index;
} scalar_input;

INLINE bool is_queued(packed_handle x) { return place_of(x.tape, x) < x.tape->queue.count; }

INLINE scalar_input queued_input(packed_handle x) {
  const queued_scalar *record = x.tape->queue.at + place_of(x.tape, x);
  return (scalar_input){record->value, record->tag, (uint32_t)x.id};
}

// False, with no error, unless x is a good handle to a scalar, queued or not.
INLINE bool read_input(packed_handle x, scalar_input *found) {
  if (is_queued(x)) {
    *found = queued_input(x);
    return true;
  }
  const node *n = live_node(x.tape, unpacked(x));
  if (!n || !is_scalar(n)) return false;
  if (n->op && n->needs_grad) x.tape->queue.leads_on = true;
  *found = (scalar_input){scalar_value(n), n->needs_grad ? NEEDS_GRAD : 0, n->index};
  return true;
}

INLINE packed_handle enqueue_rule(tg_tape *tape, scalar_rule rule, const void *caller, scalar_input a, scalar_input b) {
  const uint64_t flags = ((a.flags | b.flags) & (tape->recording ? NEEDS_GRAD : 0)) | rule;
  tape->queue.operations = SCALAR_OPERATIONS;
  return enqueue(tape, scalar_forward(rule, a.value, b.value), a.index | (uint64_t)b.index << 32, flags, caller);
}

// With x as input `position`, and c as the other.
INLINE packed_handle enqueue_with(tg_tape *tape, scalar_rule rule, const void *caller, scalar_input x, int position,
                                  double c) {
  const scalar_input number = {c, 0, (uint32_t)enqueue(tape, c, 0, 0, caller).id};
  return enqueue_rule(tape, rule, caller, position == 0 ? x : number, position == 0 ? number : x);
}

// ---- When an input is a node, or the queue needs room. These stay out of line, so the short way saves no registers.

// Room is made only for a scalar, so that a tape of tensors has no queue.
INLINE bool has_room_for(packed_handle x, public_call by) {
  scalar_input unused;
  return queue_has_room(x.tape) || (x.tape && read_input(x, &unused) && tgi_make_queue_room(x.tape, by));
}

__attribute__((noinline)) static packed_handle run_pair(packed_handle a, packed_handle b, scalar_rule rule,
                                                        const void *caller) {
  const operation *op = SCALAR_OPERATIONS[rule];
  scalar_input left, right;
  if (a.tape == b.tape && has_room_for(a, (public_call){op->name, caller}) && read_input(a, &left) &&
      read_input(b, &right))
    return enqueue_rule(a.tape, rule, caller, left, right);
  ENTER_FROM(a.tape ? a.tape : b.tape, op->name, caller);
  return packed(run_binary(op, unpacked(a), unpacked(b)));
}

__attribute__((noinline)) static packed_handle run_number(packed_handle x, int position, double c, scalar_rule rule,
                                                          const void *caller) {
  const operation *op = SCALAR_OPERATIONS[rule];
  scalar_input given;
  if (has_room_for(x, (public_call){op->name, caller}) && read_input(x, &given))
    return enqueue_with(x.tape, rule, caller, given, position, c);
  ENTER_FROM(x.tape, op->name, caller);
  return packed(tgi_run_with_numbers(op, unpacked(x), position, &c));
}

// ---- The bodies of the public functions ----

INLINE tg_tensor run_arithmetic(scalar_rule rule, tg_tensor left, tg_tensor right) {
  const void *caller = __builtin_return_address(0);
  const packed_handle a = packed(left), b = packed(right);
  const packed_handle b_here = {a.tape, b.id};  // so that the compiler reads the queue's fields once
  const bool is_short = a.tape == b.tape && queue_has_room(a.tape) && is_queued(a) && is_queued(b_here);
  return unpacked(__builtin_expect(is_short, 1)
                      ? enqueue_rule(a.tape, rule, caller, queued_input(a), queued_input(b_here))
                      : run_pair(a, b, rule, caller));
}

INLINE tg_tensor run_arithmetic_with(scalar_rule rule, tg_tensor tensor, int position, double c) {
  const void *caller = __builtin_return_address(0);
  const packed_handle x = packed(tensor);
  const bool is_short = queue_has_room(x.tape) && is_queued(x);
  return unpacked(__builtin_expect(is_short, 1) ? enqueue_with(x.tape, rule, caller, queued_input(x), position, c)
                                                : run_number(x, position, c, rule, caller));
}
