// Drops the steps, gradients and saved arrays that no output or effect needs. A buffer's mark says that it is needed.
#include "program/passes.h"

static plan_step *reversed(plan_step *list) {
  plan_step *result = NULL;
  while (list) {
    plan_step *s = list;
    list = s->next;
    s->next = result;
    result = s;
  }
  return result;
}

// An operation that may refuse its elements stays, for its error.
static bool is_needed(const plan_step *s) {
  if (s->kind >= ROWS_STEP || has_effect(s) || (s->kind == FORWARD_STEP && s->op->refuses_values)) return true;
  EACH_OPERAND(o, s) {
    if (o->writes && o->buffer->mark) return true;
  }
  return false;
}

static bool is_saved_in_vain(const plan_step *s) {
  EACH_OPERAND(o, s) {
    if (o->role == AS_SAVED && o->buffer->mark) return false;
  }
  return true;
}

// The plain step has the same result and inputs, in the same order, before its own saved arrays.
static void stop_saving(plan_step *s) {
  const plan_step *plain = s->without_gradient;
  for (int i = 0; i < s->operand_count && s->operands[i].role != AS_SAVED; i++) plain->operands[i] = s->operands[i];
  s->node = plain->node;
  s->operands = plain->operands;
  s->operand_count = plain->operand_count;
  s->without_gradient = NULL;
}

static void drop_operands(plan_step *s, operand_role role) {
  int kept = 0;
  EACH_OPERAND(o, s) {
    if (o->role != role || !o->writes || o->buffer->mark) s->operands[kept++] = *o;
  }
  s->operand_count = kept;
}

void tgi_drop_unused(plan *p) {
  EACH_BUFFER(b, p) b->mark = 0;
  plan_step *last_first = reversed(p->steps);
  for (plan_step **link = &last_first, *s; (s = *link);) {
    if (!is_needed(s)) {
      *link = s->next;
      continue;
    }
    if (s->kind == FORWARD_STEP && s->without_gradient && is_saved_in_vain(s)) stop_saving(s);
    if (s->kind == RULE_STEP) drop_operands(s, AS_SAVED);
    if (s->kind == CLOSURE_STEP) drop_operands(s, AS_INTO);
    EACH_OPERAND(o, s) o->buffer->mark |= reads_buffer(o);
    link = &s->next;
  }
  p->steps = reversed(last_first);
}
