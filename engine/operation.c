#include "engine/operation.h"

#include <string.h>

#include "engine/trace.h"
#include "engine/trap.h"

static bool attach_inputs(tg_tape *tape, node *y, const tg_tensor *inputs, int count) {
  if (count > 2) y->in = tgi_keep(tape, count, sizeof(node *));
  if (!y->in) return false;
  bool from_variable = false;
  for (int i = 0; i < count; i++) {
    const bool left_out = is_none(inputs[i]) && is_optional(y->op, i);
    y->in[i] = left_out ? node_at(tape, 0) : node_of(tape, inputs[i]);
    if (!y->in[i]) return false;
    from_variable |= y->in[i]->needs_grad;
  }
  y->input_count = count;
  for (int i = 0; tape->modes.trace && i < count; i++) y->is_unknown |= is_open(y->in[i]);
  if (tape->modes.trace) y->is_unknown |= from_variable || y->op->has_effect;
  y->needs_grad = from_variable && tape->modes.recording && y->op->backward;
  return true;
}

tg_tensor tgi_record(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture) {
  node *y = failed(tape) ? NULL : tgi_push_node(tape, op->capture_size);
  if (!y) return invalid(tape);
  y->op = op;
  if (op->capture_size) {
    y->body->capture =
        capture ? memcpy(y->body + 1, capture, op->capture_size) : memset(y->body + 1, 0, op->capture_size);
  }
  if (attach_inputs(tape, y, inputs, count)) op->shape(tape, y);
  if (!failed(tape) && op->forward && !y->is_unknown) op->forward(tape, y);
  if (!is_float(y->dtype)) y->needs_grad = false;
  if (!failed(tape) && tape->modes.trace) tape->modes.trace->recorded(tape->modes.trace, y);
  if (!failed(tape) && tape->modes.trapping && !tape->modes.trace) tgi_trap_value(tape, y);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  if (failed(tape)) {
    tgi_truncate(tape, y->index);
    return invalid(tape);
  }
  return handle_of(tape, y);
}

// Most results have the shape of an input, and share its copy.
static bool give_shape(tg_tape *tape, node *y, const tg_dims *shape) {
  y->is_scalar = shape->count == 0;
  for (int i = 0; i < y->input_count; i++) {
    if (shape != shape_of(y->in[i]) || is_absent(y->in[i])) continue;
    y->body->shape = shape;
    y->body->numel = numel_of(y->in[i]);
    return true;
  }
  y->body->numel = 1;
  if (y->is_scalar) return true;
  tg_dims *copy = tgi_check_shape(tape, shape, &y->body->numel) ? tgi_keep(tape, 1, sizeof *copy) : NULL;
  if (!copy) return false;
  *copy = (tg_dims){.count = shape->count};
  memcpy(copy->at, shape->at, (size_t)shape->count * sizeof *shape->at);
  y->body->shape = copy;
  return true;
}

bool tgi_give_value(tg_tape *tape, node *y, tg_dtype dtype, const tg_dims *shape) {
  if (!give_shape(tape, y, shape)) return false;
  y->dtype = dtype;
  if (y->is_unknown) return true;
  y->body->data = tgi_keep(tape, larger(y->body->numel, 1), size_of(dtype));
  return y->body->data != NULL;
}

bool tgi_give_view(tg_tape *tape, node *y, const node *x, const tg_dims *shape, int64_t first) {
  if (tape->modes.trace) {
    y->is_unknown = is_open(x);
    tape->modes.trace->views(tape->modes.trace, y, x, first);
  }
  // A value that sits in its node is copied, so that no other node points there.
  if (!x->has_body) return tgi_give_value(tape, y, x->dtype, shape) && memcpy(data_of(y), &x->value, size_of(x->dtype));
  y->dtype = x->dtype;
  y->body->data = element_at(x->body->data, x->dtype, first);
  y->body->variable = x->body->variable;
  return give_shape(tape, y, shape);
}

bool tgi_give_saved(tg_tape *tape, node *y, void *pointer, int64_t count, size_t element_size) {
  if (tape->modes.trace) tape->modes.trace->saves(tape->modes.trace, y, pointer, (size_t)count * element_size);
  void *room = y->is_unknown ? NULL : tgi_keep(tape, count, element_size);
  memcpy(pointer, &room, sizeof room);
  return !failed(tape);
}

static node *push_leaf(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, bool is_unknown) {
  node *n = tgi_push_node(tape, 0);
  if (n) n->is_unknown = is_unknown;
  if (!n || tgi_give_value(tape, n, dtype, shape)) return n;
  tgi_truncate(tape, n->index);
  return NULL;
}

node *tgi_push_constant(tg_tape *tape, tg_dtype dtype, const tg_dims *shape) {
  return push_leaf(tape, dtype, shape, false);
}

node *tgi_push_unknown(tg_tape *tape, tg_dtype dtype, const tg_dims *shape) {
  return push_leaf(tape, dtype, shape, true);
}

node *tgi_new_constant(tg_tape *tape, tg_dtype dtype, const tg_dims *shape) {
  return !failed(tape) && tgi_check_dtype(tape, dtype) ? tgi_push_constant(tape, dtype, shape) : NULL;
}

void *tgi_ready_to_add(gradient into, const node *x) {
  if (into.data && !into.add) memset(into.data, 0, (size_t)numel_of(x) * size_of(real_type(x->dtype)));
  return into.data;
}
