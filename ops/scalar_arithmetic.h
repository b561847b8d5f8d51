// The entry to the four rules of arithmetic: scalars go into the queue of engine/scalar.h, and all else to the kernels.
#pragma once

#include "engine/scalar.h"
#include "ops/elementwise.h"

INLINE tg_tensor enqueue_rule(tg_tape *tape, scalar_rule rule, const void *caller, const uint32_t *in,
                              const double *values, bool needs_grad) {
  tg_tensor handle;
  const bool recorded = needs_grad & tape->recording;
  queued_scalar *y = enqueue(tape, scalar_forward(rule, values[0], values[1]), caller, &handle);
  y->in[0] = in[0];
  y->in[1] = in[1];
  y->rule = rule;
  y->needs_grad = recorded;
  return handle;
}

// These two return false unless the operands are scalars. The queue has room.
INLINE bool try_scalars(scalar_rule rule, const void *caller, tg_tensor a, tg_tensor b, tg_tensor *result) {
  double values[2];
  bool needs_grad[2];
  if (b.tape != a.tape || !read_scalar(a.tape, a, &values[0], &needs_grad[0]) ||
      !read_scalar(a.tape, b, &values[1], &needs_grad[1]))
    return false;
  *result =
      enqueue_rule(a.tape, rule, caller, (const uint32_t[]){a.index, b.index}, values, needs_grad[0] | needs_grad[1]);
  return true;
}

// With x as input `position`, and c as the other.
INLINE bool try_number(scalar_rule rule, const void *caller, tg_tensor x, int position, double c, tg_tensor *result) {
  double values[2] = {c, c};
  bool needs_grad;
  if (!read_scalar(x.tape, x, &values[position], &needs_grad)) return false;
  tg_tensor number;
  enqueue(x.tape, c, caller, &number);
  const uint32_t in[2] = {position == 0 ? x.index : number.index, position == 0 ? number.index : x.index};
  *result = enqueue_rule(x.tape, rule, caller, in, values, needs_grad);
  return true;
}

// The descriptors, by scalar_rule.
static const operation *const SCALAR_OPERATIONS[SCALAR_RULES];

// Room is made only for a scalar, so that a tape of tensors has no queue.
static bool make_room_for(tg_tensor x, public_call by) {
  double value;
  bool needs_grad;
  return x.tape && read_scalar(x.tape, x, &value, &needs_grad) && tgi_make_queue_room(x.tape, SCALAR_OPERATIONS, by);
}

// The longer ways are kept out of line, so that the short one saves no registers.
__attribute__((noinline)) static tg_tensor run_pair(tg_tensor a, tg_tensor b, scalar_rule rule, const void *caller) {
  const operation *op = SCALAR_OPERATIONS[rule];
  tg_tensor result;
  if (make_room_for(a, (public_call){op->name, caller}) && try_scalars(rule, caller, a, b, &result)) return result;
  ENTER_FROM(a.tape ? a.tape : b.tape, op->name, caller);
  return run_binary(op, a, b);
}

__attribute__((noinline)) static tg_tensor run_number(tg_tensor x, int position, double c, scalar_rule rule,
                                                      const void *caller) {
  const operation *op = SCALAR_OPERATIONS[rule];
  tg_tensor result;
  if (make_room_for(x, (public_call){op->name, caller}) && try_number(rule, caller, x, position, c, &result))
    return result;
  ENTER_FROM(x.tape, op->name, caller);
  return tgi_run_with_numbers(op, x, position, &c);
}

INLINE tg_tensor run_arithmetic(scalar_rule rule, tg_tensor a, tg_tensor b) {
  const void *caller = __builtin_return_address(0);
  tg_tensor result;
  return queue_has_room(a.tape) && try_scalars(rule, caller, a, b, &result) ? result : run_pair(a, b, rule, caller);
}

INLINE tg_tensor run_arithmetic_with(scalar_rule rule, tg_tensor x, int position, double c) {
  const void *caller = __builtin_return_address(0);
  tg_tensor result;
  return queue_has_room(x.tape) && try_number(rule, caller, x, position, c, &result)
             ? result
             : run_number(x, position, c, rule, caller);
}
