// Where each traced node's elements will be.
#include <string.h>

#include "engine/label.h"
#include "engine/variable.h"
#include "program/tracer.h"

static uint64_t key_of(const node *x) { return (uint64_t)x->index << 32 | x->epoch; }
static size_t bytes_in(const node *x) { return (size_t)numel_of(x) * size_of(x->dtype); }

const traced_value *tgi_given_value(const tracer *t, const node *x) { return tgi_look_up(&t->values, key_of(x)); }

void tgi_give_traced(tracer *t, const node *y, traced_value value) {
  traced_value *kept = value.buffer ? tgi_plan_take(t->plan, 1, sizeof *kept) : NULL;
  if (kept) tgi_enter(&t->values, key_of(y), memcpy(kept, &value, sizeof value));
}

bool tgi_is_fixed(const tracer *t, const node *x) {
  if (is_absent(x)) return true;
  if (x->index < t->boundary || is_open(x)) return false;
  const traced_value *given = tgi_given_value(t, x);
  return !given || given->buffer->home == IN_PLAN;
}

const char *tgi_kept_text(tracer *t, const char *text) {
  char *copy = text ? tgi_plan_take(t->plan, 1, strlen(text) + 1) : NULL;
  return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

const tg_dims *tgi_kept_shape(tracer *t, const tg_dims *shape) {
  enum { SHAPES = 1 };
  const uint64_t key = tgi_mix_bytes(SHAPES, shape->at, (size_t)shape->count * sizeof *shape->at);
  tg_dims *kept = tgi_look_up(&t->known, key);
  if (kept && tgi_same_shape(kept, shape)) return kept;
  kept = tgi_plan_take(t->plan, 1, sizeof *kept);
  if (!kept) return &tgi_scalar_shape;
  kept->count = shape->count;
  memcpy(kept->at, shape->at, (size_t)shape->count * sizeof *shape->at);
  tgi_enter(&t->known, key, kept);
  return kept;
}

// Equal constants share a buffer, so that the steps that use them can be seen to be the same.
static buffer *constant_buffer(tracer *t, const node *x) {
  enum { CONSTANTS = 2 };
  const size_t bytes = bytes_in(x);
  const uint64_t key = tgi_mix_bytes(CONSTANTS, data_of(x), bytes);
  buffer *b = tgi_look_up(&t->known, key);
  if (b && b->bytes == bytes && memcmp(b->data, data_of(x), bytes) == 0) return b;
  b = tgi_new_buffer(t->plan, IN_PLAN, bytes);
  if (!b || !(b->data = tgi_plan_take(t->plan, 1, bytes + 1))) return NULL;
  memcpy(b->data, data_of(x), bytes);
  tgi_enter(&t->known, key, b);
  return b;
}

static traced_value outer_value(tracer *t, const node *x) {
  outer_tensor *outer = tgi_plan_take(t->plan, 1, sizeof *outer);
  if (!outer) return (traced_value){0};
  *outer = (outer_tensor){t->plan->outers, handle_of(t->tape, x), x->needs_grad};
  t->plan->outers = outer;
  t->reads_recorded |= x->op && x->needs_grad;
  const node *whole = variable_of(x) ? variable_of(x)->node : x;
  if (whole != x) {
    const traced_value *of = tgi_value_of(t, whole);
    const ptrdiff_t bytes = (char *)data_of(x) - (char *)data_of(whole);
    return (traced_value){of ? of->buffer : NULL, bytes / (ptrdiff_t)size_of(x->dtype)};
  }
  buffer *b = tgi_new_buffer(t->plan, IN_OUTER, bytes_in(x));
  if (!b) return (traced_value){0};
  b->data = data_of(x);
  b->variable = variable_of(x);
  b->name = tgi_kept_text(t, tgi_label_of(t->tape, x));
  return (traced_value){b};
}

const traced_value *tgi_value_of(tracer *t, const node *x) {
  if (failed(t->tape)) return NULL;
  const traced_value *given = tgi_given_value(t, x);
  if (given) return given;
  tgi_give_traced(t, x, x->index < t->boundary ? outer_value(t, x) : (traced_value){constant_buffer(t, x)});
  return failed(t->tape) ? NULL : tgi_given_value(t, x);
}

tg_tensor tgi_tensor_for(tracer *t, traced_value value, tg_dtype dtype, const tg_dims *shape) {
  const node *n = failed(t->tape) ? NULL : tgi_push_unknown(t->tape, dtype, shape);
  if (n) tgi_give_traced(t, n, value);
  return n ? handle_of(t->tape, n) : invalid(t->tape);
}

// ---- Hooks ----

static void views(trace *self, const node *y, const node *x, int64_t first) {
  tracer *t = (tracer *)self;
  const traced_value *of = t->is_muted || tgi_is_fixed(t, x) ? NULL : tgi_value_of(t, x);
  if (of) tgi_give_traced(t, y, (traced_value){of->buffer, of->offset + first});
}

static const traced_value *copy_of(trace *self, const node *x) {
  tracer *t = (tracer *)self;
  const traced_value *now = tgi_value_of(t, x);
  if (!now || !now->buffer->variable) return now;
  traced_value *copy = tgi_plan_take(t->plan, 1, sizeof *copy);
  if (copy) copy->buffer = tgi_trace_copy(t, x, x->dtype);
  return failed(t->tape) ? NULL : copy;
}

// A variable that the function makes has a buffer of its own, and a record that outlives the trace.
static void holds(trace *self, const node *y, const traced_value *value) {
  tracer *t = (tracer *)self;
  if (value) tgi_give_traced(t, y, (traced_value){value->buffer, value->offset});
  if (!value || !variable_of(y)) return;
  buffer *own = tgi_trace_copy(t, y, y->dtype);
  variable *record = tgi_plan_take(t->plan, 1, sizeof *record);
  if (!record) return;
  record->node = tgi_private_node(t, y);
  own->variable = record;
  tgi_give_traced(t, y, (traced_value){own});
}

static void labels(trace *self, const node *x, const char *text) {
  tracer *t = (tracer *)self;
  const traced_value *given = tgi_given_value(t, x);
  if (given && is_temporary(given->buffer)) given->buffer->name = tgi_kept_text(t, text);
}

void tgi_set_value_hooks(trace *hooks) {
  hooks->views = views;
  hooks->copy_of = copy_of;
  hooks->holds = holds;
  hooks->labels = labels;
}
