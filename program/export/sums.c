// Traces a function for an export, where the sums of gradients are followed as tensors. Most are used up within a run.
// One that is there at the export, or is left at the end of a run, is carried: it has a place in the state.
#include <string.h>

#include "engine/label.h"
#include "engine/variable.h"
#include "program/export/export.h"
#include "tapegrad/ops.h"

enum { SUM_KEY = 11, KEPT_KEY };  // in a tracer's `known`

typedef struct followed_sum {
  struct followed_sum *next;
  variable *outer;  // null for one that is an input, or that the function made
  const traced_value *value, *is_present;
  bool is_first;     // it is still what the run began with
  bool reads_state;  // and that has been asked for
} followed_sum;

typedef struct {
  trace_extension extension;  // first, so that one points to the other
  key_table carried, left;    // variables, by address
  void (*usual_recorded)(trace *self, const node *y);
  followed_sum *sums;
} follower;

static follower *follower_of(const tracer *t) { return (follower *)t->exporter; }

// ---- Arrays that last ----

static const char *name_of(tracer *t, const kept_array *array) {
  if (!array->owner) return array->name;
  const char *label = tgi_label_of(t->tape, array->owner->node);
  SCOPED_TEXT(name, t->tape);
  tgi_put(&name, "%s.%s", label ? label : "variable", array->name);
  return tgi_kept_text(t, text_of(&name));
}

static buffer *new_kept_buffer(tracer *t, const kept_array *array, const node *n) {
  buffer *b = tgi_new_buffer(t->plan, IN_EXPORT, (size_t)numel_of(n) * size_of(n->dtype));
  if (!b || !(b->variable = tgi_plan_take(t->plan, 1, sizeof(variable)))) return NULL;
  *b->variable = (variable){.node = tgi_private_node(t, n), .is_state = true};
  b->name = name_of(t, array);
  b->data = array->stored == array->dtype ? (void *)array->data : tgi_plan_take(t->plan, 1, b->bytes);
  if (b->data && b->data != array->data) tgi_convert(b->data, array->dtype, array->data, array->stored, numel_of(n));
  return b;
}

static tg_tensor state_for(trace *self, const kept_array *array) {
  tracer *t = (tracer *)self;
  node *n = failed(t->tape) ? NULL : tgi_push_unknown(t->tape, array->dtype, array->shape);
  const uint64_t whose = mixed(mixed(KEPT_KEY, (uintptr_t)array->owner), (uintptr_t)array->data);
  const uint64_t key = tgi_mix_bytes(whose, array->name, strlen(array->name));
  buffer *b = tgi_look_up(&t->known, key);
  if (n && !b && (b = new_kept_buffer(t, array, n))) tgi_enter(&t->known, key, b);
  if (!n || !b) return invalid(t->tape);
  n->body->variable = b->variable;
  tgi_give_traced(t, n, (traced_value){b});
  return handle_of(t->tape, n);
}

static traced_sum states_of_sum(tracer *t, variable *of) {
  static const bool YES = true;
  const tg_dtype dtype = real_type(of->node->dtype);
  const kept_array value = {of, "grad", shape_of(of->node), dtype, dtype, tgi_whole_sum(t->tape, of)};
  const kept_array is_present = {of, "has_grad", &tgi_scalar_shape, TG_BOOL, TG_BOOL, value.data ? &YES : NULL};
  const tg_tensor state = state_for(&t->hooks, &value);
  return (traced_sum){state, state_for(&t->hooks, &is_present)};
}

// ---- Sums ----

static bool is_carried(const tracer *t, const followed_sum *sum) {
  return sum->outer && (has_sum(sum->outer) || tgi_look_up(&follower_of(t)->carried, (uintptr_t)sum->outer));
}

static followed_sum *follow(tracer *t, variable *of) {
  const uint64_t key = mixed(SUM_KEY, (uint64_t)of->node->index << 32 | of->node->epoch);
  followed_sum *sum = tgi_look_up(&t->known, key);
  if (sum || !(sum = tgi_plan_take(t->plan, 1, sizeof *sum))) return sum;
  *sum = (followed_sum){follower_of(t)->sums, of->node->index < t->boundary ? of : NULL, .is_first = true};
  tgi_enter(&t->known, key, sum);
  return follower_of(t)->sums = sum;
}

static traced_sum tensors_of(tracer *t, const followed_sum *sum, const node *of) {
  if (!sum->value) return (traced_sum){0};
  const tg_tensor value = tgi_tensor_for(t, *sum->value, real_type(of->dtype), shape_of(of));
  return (traced_sum){value,
                      sum->is_present ? tgi_tensor_for(t, *sum->is_present, TG_BOOL, &tgi_scalar_shape) : TG_NONE};
}

static traced_sum sum_of(trace *self, variable *of) {
  tracer *t = (tracer *)self;
  followed_sum *sum = follow(t, of);
  if (!sum || !tgi_value_of(t, of->node)) return (traced_sum){0};  // the variable now counts as one that is used
  if (!sum->is_first || !is_carried(t, sum)) return tensors_of(t, sum, of->node);
  sum->reads_state = true;
  return states_of_sum(t, of);
}

static const traced_value *present_value(trace *self, tg_tensor x) {
  const node *n = is_none(x) ? NULL : node_of(((tracer *)self)->tape, x);
  return n ? self->copy_of(self, n) : NULL;
}

// A sum is checked where it leaves the run: here, in tg_grad, and in a step.
static void set_sum(trace *self, variable *of, traced_sum given) {
  tracer *t = (tracer *)self;
  followed_sum *sum = follow(t, of);
  if (!sum) return;
  sum->is_first = false;
  sum->value = present_value(self, given.value);
  sum->is_present = present_value(self, given.is_present);
  if (sum->value && is_carried(t, sum)) self->swept(self, &given.value, 1);
}

static void read_sum(tracer *t, const node *y) {
  TEMPORARY_NODES(t->tape);
  const tg_tensor sum = sum_of(&t->hooks, variable_of(y->in[0])).value;
  if (!is_none(sum)) t->hooks.swept(&t->hooks, &sum, 1);
  const tg_tensor grad = is_none(sum) ? tg_zeros(t->tape, y->dtype, *shape_of(y), NULL) : tg_cast(sum, y->dtype);
  t->hooks.holds(&t->hooks, y, present_value(&t->hooks, grad));
}

static void replace_sum(tracer *t, const node *y) {
  TEMPORARY_NODES(t->tape);
  const tg_tensor value = y->input_count > 1 ? tg_cast(input_of(t->tape, y, 1), real_type(y->in[0]->dtype)) : TG_NONE;
  set_sum(&t->hooks, variable_of(y->in[0]), (traced_sum){value});
}

// ---- The trace ----

static void recorded(trace *self, const node *y) {
  tracer *t = (tracer *)self;
  if (y->op == &tgi_grad_op) {
    read_sum(t, y);
  } else if (y->op == &tgi_set_grad_op) {
    replace_sum(t, y);
  } else {
    follower_of(t)->usual_recorded(self, y);
  }
}

static void defers(trace *self, const deferred_call *call, resident *subject, double argument) {
  tg_tape *tape = ((tracer *)self)->tape;
  TEMPORARY_NODES(tape);
  call->record(tape, subject, argument);
}

static void begin(tracer *t) {
  static const export_hooks HOOKS = {sum_of, set_sum, state_for};
  follower_of(t)->usual_recorded = t->hooks.recorded;
  follower_of(t)->sums = NULL;
  t->hooks.recorded = recorded;
  t->hooks.defers = defers;
  t->hooks.exporting = &HOOKS;
}

static void carry(tracer *t, const followed_sum *sum) {
  tg_tape *tape = t->tape;
  TEMPORARY_NODES(tape);
  const node *of = sum->outer->node;
  const traced_sum state = states_of_sum(t, sum->outer), last = tensors_of(t, sum, of);
  tg_assign(state.value, sum->value ? last.value : tg_zeros(tape, real_type(of->dtype), *shape_of(of), NULL));
  tg_assign(state.is_present,
            sum->is_present ? last.is_present : tg_full(tape, TG_BOOL, TG_NO_DIMS, sum->value != NULL));
}

static void end(tracer *t) {
  for (const followed_sum *sum = follower_of(t)->sums; sum; sum = sum->next) {
    if (!sum->outer || sum->is_first || !(sum->value || sum->reads_state)) continue;
    tgi_enter(&follower_of(t)->left, (uintptr_t)sum->outer, sum->outer);
    if (is_carried(t, sum)) carry(t, sum);
  }
}

static void close_follower(follower *f) {
  close_key_table(&f->carried);
  close_key_table(&f->left);
}

// Which sums are left is known only after a trace, so a function that leaves any is traced anew.
plan *tgi_trace_for_export(const tg_program *program, const tg_tensor *inputs) {
  tg_tape *tape = program->tape;
  AT_EXIT(close_follower) follower f = {{begin, end}, {tape}, {tape}};
  procedure what = program->what;
  what.exporter = &f.extension;
  plan *p = tgi_trace(tape, &what, inputs);
  if (!p || !f.left.count) return p;
  tgi_free_plan(p);
  f.carried = f.left;
  f.left = (key_table){tape};
  return tgi_trace(tape, &what, inputs);
}
