// Makes steps of the operations that a traced function records. Those that can be fused become maps.
#include <string.h>

#include "engine/elementwise.h"
#include "grad/replay.h"
#include "ops/core/run.h"
#include "ops/reduce/sum.h"
#include "program/tracer.h"

plan_step *tgi_new_step(tracer *t, step_kind kind, const node *y, int most_operands) {
  plan_step *s = tgi_plan_take(t->plan, 1, sizeof *s + (size_t)most_operands * sizeof(operand));
  if (!s) return NULL;
  const tg_tape *tape = t->tape;
  *s = (plan_step){.kind = kind,
                   .operands = (operand *)(s + 1),
                   .op = y ? y->op : NULL,
                   .shape = y ? tgi_kept_shape(t, shape_of(y)) : &tgi_scalar_shape,
                   .call = {tape->modes.call.name, y && y->op ? y->caller : tape->modes.call.caller},
                   .wanted = THE_VALUE,
                   .replay = tape->modes.replaying ? t->replays : 0,
                   .draws = tape->random.counter - t->first_draw};
  return s;
}

void tgi_append_step(tracer *t, plan_step *s) {
  if (failed(t->tape)) return;
  s->effects = t->effects;
  t->effects += has_effect(s);
  t->plan->traced_steps++;
  *t->end = s;
  t->end = &s->next;
}

static operand *add_operand(plan_step *s, operand o) {
  if (!s || !o.buffer) return NULL;
  s->operands[s->operand_count] = o;
  return &s->operands[s->operand_count++];
}

operand *tgi_add_read(tracer *t, plan_step *s, const node *x, operand_role role, int index) {
  const traced_value *value = tgi_value_of(t, x);
  if (!value) return NULL;
  return add_operand(s, (operand){value->buffer, value->offset, numel_of(x), .index = index, x->dtype, role});
}

operand *tgi_add_written(tracer *t, plan_step *s, tg_dtype dtype, int64_t count, operand_role role, int index) {
  buffer *b = tgi_new_buffer(t->plan, IN_ARENA, (size_t)count * size_of(dtype));
  return add_operand(s, (operand){b, 0, count, .index = index, dtype, role, .writes = true});
}

static void use_window(tracer *t, operand *o, const tensor_window *part) {
  if (!o) return;
  o->offset += part->offset;
  o->count = tgi_span(&part->shape, 0, part->shape.count);
  tgi_set_layout(t->plan, o, (layout){part->shape, part->strides});
}

buffer *tgi_trace_copy(tracer *t, const node *x, tg_dtype dtype) {
  plan_step *s = tgi_new_step(t, COPY_STEP, NULL, 2);
  const operand *to = tgi_add_written(t, s, dtype, numel_of(x), AS_RESULT, 0);
  if (!tgi_add_read(t, s, x, AS_INPUT, 0)) return NULL;
  s->shape = tgi_kept_shape(t, shape_of(x));
  if (numel_of(x)) tgi_append_step(t, s);
  return to->buffer;
}

operand *tgi_add_broadcast(tracer *t, plan_step *s, const node *x, int index, const tg_dims *shape, tg_dtype dtype) {
  operand *o =
      x->dtype == dtype || t->plan->is_for_export
          ? tgi_add_read(t, s, x, AS_INPUT, index)
          : add_operand(s, (operand){tgi_trace_copy(t, x, dtype), 0, numel_of(x), .index = index, dtype, AS_INPUT});
  if (o && o->count != s->operands[0].count)
    use_window(t, o, &(tensor_window){*shape, tgi_broadcast_strides(shape_of(x), shape)});
  return o;
}

// ---- Any operation ----

static node *copy_node(tracer *t, const node *x) {
  if (is_absent(x)) return (node *)x;
  struct {
    node own;
    node_body body;
  } *copy = tgi_plan_take(t->plan, 1, sizeof *copy);
  if (!copy) return NULL;
  copy->body = (node_body){.shape = tgi_kept_shape(t, shape_of(x)), .numel = numel_of(x)};
  copy->own = *x;
  copy->own.body = &copy->body;
  copy->own.has_body = true;
  copy->own.is_unknown = false;
  copy->own.op = NULL;
  copy->own.input_count = 0;
  return &copy->own;
}

node *tgi_private_node(tracer *t, const node *y) {
  node *copy = copy_node(t, y);
  if (!copy || !y->op) return copy;
  copy->op = y->op;
  copy->input_count = y->input_count;
  copy->in = tgi_plan_take(t->plan, y->input_count, sizeof(node *));
  for (int i = 0; copy->in && i < y->input_count; i++) copy->in[i] = copy_node(t, y->in[i]);
  void *capture = capture_of(y) ? tgi_plan_take(t->plan, 1, y->op->capture_size) : NULL;
  if (capture) copy->body->capture = memcpy(capture, capture_of(y), y->op->capture_size);
  return failed(t->tape) ? NULL : copy;
}

static void add_saved(tracer *t, plan_step *s) {
  for (const operand *each = t->saved; each < t->saved + t->saved_count; each++) {
    tgi_add_written(t, s, TG_U8, each->count, AS_SAVED, each->index);
    if (s && s->node) memset((char *)capture_of(s->node) + each->index, 0, sizeof(void *));
  }
  t->saved_count = 0;
}

// `result` is null for an operation that overwrites its input.
static plan_step *forward_step(tracer *t, const node *y, const operand *result) {
  plan_step *s = tgi_new_step(t, FORWARD_STEP, y, 1 + y->input_count + t->saved_count);
  if (!s || !(s->node = tgi_private_node(t, y))) return NULL;
  operand *own = result ? add_operand(s, *result) : tgi_add_read(t, s, y, AS_RESULT, 0);
  if (own && !result) own->writes = own->adds = true;
  for (int i = 0; i < y->input_count; i++) {
    if (!is_absent(y->in[i])) tgi_add_read(t, s, y->in[i], AS_INPUT, i);
  }
  add_saved(t, s);
  return failed(t->tape) ? NULL : s;
}

// Whether the closure will run is known only later. If it does not, this step takes the other's place.
static plan_step *without_gradient(tracer *t, const plan_step *s, const node *y) {
  node plain = *y;
  node_body body = *y->body;
  SCOPED void *capture = tgi_pool_take(t->tape, 1, y->op->capture_size);
  if (!capture) return NULL;
  body.capture = memcpy(capture, body.capture, y->op->capture_size);
  plain.body = &body;
  plain.needs_grad = false;
  y->op->shape(t->tape, &plain);
  return forward_step(t, &plain, s->operands);
}

static plan_step *lower_forward(tracer *t, const node *y, const operand *result) {
  const bool saves_for_closure = t->saved_count && y->needs_grad;
  plan_step *s = forward_step(t, y, result);
  if (s && saves_for_closure) s->without_gradient = without_gradient(t, s, y);
  tgi_append_step(t, s);
  if (y->op->has_effect && !y->input_count) t->tape->random.counter++;  // a draw
  return s;
}

// ---- Maps ----

static bool has_empty_part(const node *y) {
  bool found = numel_of(y) == 0;
  for (int i = 0; i < y->input_count; i++) found |= numel_of(y->in[i]) == 0;
  return found;
}

bool tgi_follows_rule(const tracer *t, const node *y) {
  if (t->plan->is_for_export) return y->op->elementwise && numel_of(y);
  bool is_real = y->op->elementwise && rule_type(y) >= TG_F32;
  for (int i = 0; is_real && i < y->input_count; i++)
    is_real = y->in[i]->dtype == rule_type(y) || y->in[i]->dtype == TG_BOOL;
  return is_real && !has_empty_part(y);
}

static plan_step *lower_rule(tracer *t, const node *y, const operand *result) {
  plan_step *s = tgi_new_step(t, RULE_STEP, y, 1 + y->input_count + t->saved_count);
  add_operand(s, *result);
  for (int i = 0; i < y->input_count; i++) tgi_add_broadcast(t, s, y->in[i], i, shape_of(y), rule_type(y));
  if (t->saved_count) tgi_add_written(t, s, y->dtype, numel_of(y), AS_SAVED, 0);
  t->saved_count = 0;
  tgi_append_step(t, s);
  return s;
}

static void lower_copy(tracer *t, const node *y, int input, const operand *result, const tensor_window *to,
                       const tensor_window *from) {
  plan_step *s = tgi_new_step(t, COPY_STEP, y, 2);
  operand *written = add_operand(s, *result), *read = tgi_add_read(t, s, y->in[input], AS_INPUT, 0);
  if (to) use_window(t, written, to);
  if (from) use_window(t, read, from);
  tgi_append_step(t, s);
}

static bool is_made_of_windows(const node *y) {
  int64_t covered = 0;
  for (int i = 0; y->op->written_window && i < y->input_count; i++) covered += numel_of(y->in[i]);
  return covered == numel_of(y);
}

// An f32 sum over one run of axes needs only wider terms, and so can be taken in parts.
static bool lower_sum(tracer *t, const node *y, const operand *result) {
  unsigned chosen;
  double divisor;
  if (y->dtype != TG_F32 || t->plan->is_for_export || !tgi_is_sum(y, &chosen, &divisor)) return false;
  const tg_dims *shape = shape_of(y->in[0]), kept = tgi_reduced_shape(shape, chosen, true);
  layout order = {*shape, tgi_broadcast_strides(&kept, shape)};
  tgi_simplify_layout(&order);
  int runs = 0;
  for (int axis = 0; axis < order.strides.count; axis++) runs += order.strides.at[axis] == 0;
  if (runs != 1) return false;
  plan_step *s = tgi_new_step(t, SUM_STEP, y, 2);
  use_window(t, add_operand(s, *result), &(tensor_window){order.sizes, order.strides});
  if (tgi_add_read(t, s, y->in[0], AS_INPUT, 0)) s->argument = divisor;
  tgi_append_step(t, s);
  return true;
}

// Returns the step that has y's saved arrays, if there is one.
static plan_step *lower(tracer *t, const node *y, const operand *result) {
  if (tgi_follows_rule(t, y)) return lower_rule(t, y, result);
  if (has_empty_part(y) && !(numel_of(y) && is_made_of_windows(y))) return lower_forward(t, y, result);
  if (y->op->read_window) {
    const tensor_window from = y->op->read_window(y);
    lower_copy(t, y, 0, result, NULL, &from);
  } else if (is_made_of_windows(y)) {
    for (int i = 0; i < y->input_count; i++) {
      const tensor_window to = y->op->written_window(y, i);
      if (numel_of(y->in[i])) lower_copy(t, y, i, result, &to, NULL);
    }
  } else if (tgi_is_cast(y)) {
    lower_copy(t, y, 0, result, NULL, NULL);
  } else if (!lower_sum(t, y, result)) {
    return lower_forward(t, y, result);
  }
  return NULL;
}

// ---- Definitions ----

// A gradient that comes from the definition needs that one's values anyway.
static bool is_exported_by_definition(const node *y) {
  return y->op->definition && numel_of(y) && (!y->op->write_c || (y->needs_grad && !y->op->recorded));
}

static void lower_definition(tracer *t, const node *y) {
  tg_tape *tape = t->tape;
  t->saved_count = 0;
  TEMPORARY_NODES(tape);
  KEEP_MODES(tape);
  tape->modes.call.caller = y->caller;
  SCOPED tg_tensor *in = tgi_input_handles(tape, y);
  const node *plain = in ? node_of(tape, y->op->definition(tape, y, in)) : NULL;
  const traced_value *value = plain ? t->hooks.copy_of(&t->hooks, plain) : NULL;
  if (value) tgi_give_traced(t, y, (traced_value){value->buffer, value->offset});
}

// ---- Hooks ----

static void recorded(trace *self, const node *y) {
  tracer *t = (tracer *)self;
  if (t->tape->modes.trapping) t->plan->why_called = "it turns the trap on";
  // What comes from constants alone is a constant, unless it only repeats one.
  bool is_fixed = !y->is_unknown && !(y->op->read_window && numel_of(y) > numel_of(y->in[0]));
  for (int i = 0; is_fixed && i < y->input_count; i++) is_fixed = tgi_is_fixed(t, y->in[i]);
  if (t->is_muted || is_fixed || !(y->op->forward || y->op->write_c)) {
    t->saved_count = 0;
  } else if (tgi_given_value(t, y)) {  // a view
    if (y->op->has_effect) lower_forward(t, y, NULL);
  } else if (t->plan->is_for_export && is_exported_by_definition(y)) {
    lower_definition(t, y);
  } else {
    buffer *own = tgi_new_buffer(t->plan, IN_ARENA, (size_t)numel_of(y) * size_of(y->dtype));
    const operand result = {own, 0, numel_of(y), .dtype = y->dtype, AS_RESULT, .writes = true};
    if (own) tgi_give_traced(t, y, (traced_value){own, 0, lower(t, y, &result)});
  }
}

static void saves(trace *self, const node *y, const void *pointer, size_t bytes) {
  tracer *t = (tracer *)self;
  const int index = (int)((const char *)pointer - (const char *)capture_of(y));
  if (t->saved_count < MOST_SAVED) {
    t->saved[t->saved_count++] = (operand){.count = (int64_t)bytes, .index = index};
  } else {
    tgi_fail(t->tape, TG_ERROR_ARGUMENT, "%s saves more than %d arrays", y->op->name, MOST_SAVED);
  }
}

static void defers(trace *self, const deferred_call *call, resident *subject, double argument) {
  tracer *t = (tracer *)self;
  plan_step *s = tgi_new_step(t, CALL_STEP, NULL, 0);
  if (!s) return;
  if (call->visit_changes) t->stepped_at = t->tape->count;
  s->deferred = call;
  s->subject = subject;
  s->subject_serial = subject ? subject->serial : 0;
  s->argument = argument;
  tgi_append_step(t, s);
}

void tgi_set_step_hooks(trace *hooks) {
  hooks->recorded = recorded;
  hooks->saves = saves;
  hooks->defers = defers;
}
