// Runs maps a block at a time, so that what passes between them stays in the first-level cache.
#pragma once

#include "engine/elementwise.h"
#include "program/plan.h"

enum {
  FEWEST_FUSED = 256,  // elements; smaller maps cost less one by one
  MOST_MEMBERS = 48,
  MOST_IN_CALL = 8192,  // elements that a rule is given at once
};

// Axes along which each of a map's operands has strides.
tg_dims tgi_axes_of(const plan_step *map);

// For a fused step or a map. Null if memory ran out.
struct blocks *tgi_plan_blocks(plan *p, const plan_step *s);
// The operands must have their addresses.
void tgi_run_blocks(tg_tape *tape, const struct blocks *b);
int64_t tgi_block_elements(const struct blocks *b);

// ---- Rules ----

typedef void (*rule_kernel)(const kernel_call *);
static inline rule_kernel kernel_of(const tg_tape *tape, const plan_step *rule) {
  return rule->op->elementwise->kernels[tape->isa][rule->operands[1].dtype == TG_F64]->on_arrays;
}

// Whether the rule's kernel takes this operand as one element, if it repeats.
static inline bool may_repeat(const plan_step *rule, const operand *o) {
  return o->role == AS_INPUT && rule->op->elementwise->arity > 1;
}

// A call with no operand's address yet, and where in it that address belongs.
kernel_call tgi_empty_call(const plan_step *rule, int64_t count);
void **tgi_place_in_call(kernel_call *call, const operand *o);
// Zeros, for what a kernel or a closure is given but does not read.
void *tgi_unread(void);
