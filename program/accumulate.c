// Turns  term = f(...); sum = partial + term  into  partial += f(...),  as the fast sweep adds gradients.
// From here on a buffer may be written more than once. Its mark is the position of its latest use so far.
#include "engine/elementwise.h"
#include "program/passes.h"

static bool is_addition(const plan_step *s) {
  if (s->kind != RULE_STEP || s->wanted != THE_VALUE || s->op->unit_slopes != ALL_INPUTS) return false;
  EACH_OPERAND(o, s) {
    if (!is_whole(o) || !is_temporary(o->buffer) || o->dtype < TG_F32) return false;
  }
  return s->operands[1].buffer != s->operands[2].buffer;
}

// The operand by which the term is written, if that could add instead.
static operand *adder_of(const buffer *term) {
  if (term->writes != 1 || term->reads != 1) return NULL;
  const plan_step *s = term->writer;
  EACH_OPERAND(o, s) {
    const bool can_add =
        o->role == AS_INTO || s->kind == SUM_STEP || (s->kind == COPY_STEP && o->dtype == s->operands[1].dtype);
    if (o->buffer == term) return can_add ? o : NULL;
  }
  return NULL;
}

static bool add_in_place(const plan_step *addition, buffer *partial, const buffer *term) {
  operand *adder = adder_of(term);
  if (!adder || partial->last_use != addition->position || partial->mark >= term->writer->position) return false;
  buffer *sum = addition->operands[0].buffer;
  adder->buffer = partial;
  adder->adds = true;
  sum->same_as = partial;
  partial->mark = term->writer->position;
  partial->last_use = sum->last_use;
  partial->writes++;
  return true;
}

void tgi_accumulate(plan *p) {
  tgi_count_uses(p);
  for (plan_step **link = &p->steps, *s; (s = *link);) {
    EACH_OPERAND(o, s) {
      if (o->buffer->same_as) o->buffer = o->buffer->same_as;
    }
    if (is_addition(s) && (add_in_place(s, s->operands[1].buffer, s->operands[2].buffer) ||
                           add_in_place(s, s->operands[2].buffer, s->operands[1].buffer))) {
      *link = s->next;
      continue;
    }
    EACH_OPERAND(o, s) o->buffer->mark = s->position;
    link = &s->next;
  }
}
