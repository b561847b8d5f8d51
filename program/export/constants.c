// What no run changes is worked out now, so that it lies in read-only memory: a batch norm folded into its layer, say.
#include <string.h>

#include "engine/elementwise.h"
#include "engine/walk.h"
#include "program/export/export.h"

void tgi_freeze_unchanged(plan *p) {
  tgi_count_uses(p);
  EACH_BUFFER(b, p) {
    if (b->home != IN_OUTER || b->writes) continue;
    b->home = IN_PLAN;
    b->variable = NULL;
  }
}

// A result that is larger than its inputs, such as a broadcast, is better made at each run.
static bool can_fold(const plan_step *s) {
  const bool gives_value = s->kind == COPY_STEP || (s->kind == RULE_STEP && s->wanted == THE_VALUE) ||
                           (s->kind == FORWARD_STEP && !s->op->has_effect);
  const operand *result = s->operands;
  if (!gives_value || !is_temporary(result->buffer) || result->buffer->writes != 1 || !is_whole(result)) return false;
  int64_t largest = 0;
  EACH_OPERAND(o, s) {
    if (o->role != AS_INPUT || !o->count) continue;
    if (o->buffer->home != IN_PLAN) return false;
    largest = larger(largest, (int64_t)(o->buffer->bytes / size_of(o->dtype)));
  }
  return !largest || result->count <= largest;
}

static tg_tensor tensor_of(tg_tape *tape, const operand *o, const tg_dims *shape) {
  const node *n = tgi_new_constant(tape, o->dtype, shape);
  if (!n) return invalid(tape);
  const layout order = layout_of(o);
  const void *first = element_at(o->buffer->data, o->dtype, o->offset);
  if (o->count)
    tgi_copy_strided(tape, o->dtype, &order.sizes,
                     &(strided_copy){data_of(n), first, tgi_strides(&order.sizes), order.strides});
  return handle_of(tape, n);
}

static void fold(plan *p, const plan_step *s) {
  tg_tape *tape = p->tape;
  TEMPORARY_NODES(tape);
  const node *y = s->kind == FORWARD_STEP ? s->node : NULL;
  const int count = y ? y->input_count : s->kind == RULE_STEP ? s->op->elementwise->arity : 1;
  SCOPED tg_tensor *in = tgi_pool_take_zeroed(tape, count, sizeof *in);
  buffer *b = s->operands->buffer;
  if (!in) return;
  EACH_OPERAND(o, s) {
    if (o->role != AS_INPUT) continue;
    in[o->index] = tensor_of(tape, o, y ? shape_of(y->in[o->index]) : &TG_DIMS(o->count));
    if (!b->name) b->name = o->buffer->name;
  }
  const node *value =
      node_of(tape, s->kind == COPY_STEP ? *in : tgi_record(tape, s->op, in, count, y ? capture_of(y) : NULL));
  if (!value || !(b->data = tgi_plan_take(p, 1, b->bytes + 1))) return;
  tgi_convert(b->data, s->operands->dtype, data_of(value), value->dtype, numel_of(value));
  b->home = IN_PLAN;
}

static bool is_passed_check(const tg_tape *tape, const plan_step *s) {
  if (s->kind != CHECK_STEP) return false;
  EACH_OPERAND(o, s) {
    const buffer *b = o->buffer;
    if (b->home != IN_PLAN || !is_whole(o) || !tgi_all_finite(tape, o->dtype, b->data, o->count)) return false;
  }
  return true;
}

void tgi_fold_constants(plan *p) {
  tgi_count_uses(p);
  for (plan_step **link = &p->steps, *s; (s = *link) && !failed(p->tape);) {
    const bool folds = can_fold(s);
    if (folds) fold(p, s);
    if (folds || is_passed_check(p->tape, s)) {
      *link = s->next;
    } else {
      link = &s->next;
    }
  }
}
