#include "program/bind.h"

static bool is_repeated(const operand *o) {
  return o->layout && o->layout->sizes.count == 1 && !inner_stride(o->layout);
}

static bool takes_one_call(const plan_step *s) {
  if (s->kind != RULE_STEP || s->operands->count > MOST_IN_CALL) return false;
  EACH_OPERAND(o, s) {
    if (o->layout && !(is_repeated(o) && may_repeat(s, o))) return false;
  }
  return true;
}

static void prepare_node(plan *p, const plan_step *s, instruction *made) {
  node *y = s->node;
  y->body->data = tgi_unread();
  for (int i = 0; i < y->input_count; i++) {
    if (!is_absent(y->in[i])) y->in[i]->body->data = tgi_unread();
  }
  if (s->kind != CLOSURE_STEP || !(made->into = tgi_plan_take(p, y->input_count, sizeof(gradient)))) return;
  EACH_OPERAND(o, s) {
    if (o->role == AS_INTO) made->into[o->index].add = o->adds;
  }
}

static instruction instruction_for(plan *p, plan_step *s) {
  if (takes_one_call(s)) {
    instruction made = {kernel_of(p->tape, s), .call = tgi_empty_call(s, s->operands->count)};
    EACH_OPERAND(o, s) {
      if (is_repeated(o)) made.call.repeats[o->index] = true;
    }
    return made;
  }
  instruction made = {.step = s};
  if (s->kind <= FUSED_STEP) s->blocks = tgi_plan_blocks(p, s);
  if (has_node(s)) prepare_node(p, s, &made);
  if (s->kind == SUMS_STEP) made.pending = tgi_plan_take(p, s->operand_count / 2, sizeof(pending_sum));
  return made;
}

static void **place_of(instruction *i, const plan_step *s, operand *o) {
  if (i->kernel) return tgi_place_in_call(&i->call, o);
  if (!has_node(s)) return &o->data;
  switch (o->role) {
    case AS_RESULT:
      return &s->node->body->data;
    case AS_INPUT:
      return &s->node->in[o->index]->body->data;
    case AS_SAVED:
      return (void **)((char *)capture_of(s->node) + o->index);
    case AS_INTO:
      return &i->into[o->index].data;
    default:
      return &o->data;
  }
}

static ptrdiff_t offset_in_bytes(const operand *o) { return o->offset * (ptrdiff_t)size_of(o->dtype); }
static bool moves(const buffer *b) { return b->home >= IN_INPUT; }

// Appends to a list, or only counts if there is none yet.
#define LIST(list, count, item) ((list) ? (void)((list)[(count)++] = (item)) : (void)(count)++)

static void fill_lists(const plan *p, uint32_t last_check) {
  struct bound_plan *bound = p->bound;
  bound->moving_count = bound->own_count = bound->output_count = bound->call_count = bound->reversible_count = 0;
  EACH_BUFFER(b, p) {
    if (moves(b) || (b->variable && b->home == IN_ARENA)) LIST(bound->own, bound->own_count, b);
  }
  instruction *i = bound->instructions;
  EACH_STEP(s, p->steps) {
    EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
      if (!moves(o->buffer)) continue;
      LIST(bound->moving, bound->moving_count, ((moving_address){place_of(i, m, o), o->buffer, offset_in_bytes(o)}));
    }
    if (s->kind == OUTPUT_STEP) LIST(bound->outputs, bound->output_count, s);
    if (s->kind == CALL_STEP) LIST(bound->calls, bound->call_count, s);
    if (has_effect(s) && s->position < last_check) LIST(bound->reversible, bound->reversible_count, s);
    i++;
  }
}

void tgi_bind_plan(plan *p) {
  uint32_t count = 0, last_check = 0;
  EACH_STEP(s, p->steps) {
    s->position = ++count;
    if (s->kind == CHECK_STEP || s->kind == SUMS_STEP) last_check = count;
  }
  struct bound_plan *bound = p->bound = tgi_plan_take(p, 1, sizeof *bound);
  if (!bound || !(bound->instructions = bound->end = tgi_plan_take(p, count, sizeof(instruction)))) return;
  EACH_STEP(s, p->steps) *bound->end++ = instruction_for(p, s);
  if (failed(p->tape)) return;
  fill_lists(p, last_check);
  bound->moving = tgi_plan_take(p, bound->moving_count, sizeof *bound->moving);
  bound->own = tgi_plan_take(p, bound->own_count, sizeof(buffer *));
  bound->outputs = tgi_plan_take(p, bound->output_count, sizeof(plan_step *));
  bound->calls = tgi_plan_take(p, bound->call_count, sizeof(plan_step *));
  bound->reversible = tgi_plan_take(p, bound->reversible_count, sizeof(plan_step *));
  fill_lists(p, last_check);
}

void tgi_move_to_arena(const plan *p, char *start) {
  p->bound->arena = start;
  instruction *i = p->bound->instructions;
  EACH_STEP(s, p->steps) {
    EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
      const buffer *b = o->buffer;
      char *first = b->home == IN_ARENA ? start + b->offset : b->data;
      if (!moves(b) && b->home != IN_BLOCKS) *place_of(i, m, o) = first + offset_in_bytes(o);
    }
    i++;
  }
}
