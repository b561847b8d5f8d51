#include "engine/operation.h"

#include <string.h>

#include "engine/trap.h"

static bool attach_inputs(tg_tape *tape, node *y, const tg_tensor *inputs, int count) {
  if (count > 2) y->in = tgi_keep(tape, count, sizeof(node *));
  if (!y->in) return false;
  for (int i = 0; i < count; i++) {
    const bool left_out = is_none(inputs[i]) && is_optional(y->op, i);
    y->in[i] = left_out ? node_at(tape, 0) : node_of(tape, inputs[i]);
    if (!y->in[i]) return false;
    y->needs_grad |= y->in[i]->needs_grad;
  }
  y->input_count = count;
  return true;
}

static bool attach_capture(tg_tape *tape, node *y, const void *capture) {
  const size_t bytes = y->op->capture_size;
  if (!bytes) return true;
  y->capture = tgi_keep(tape, 1, bytes);
  return y->capture && (capture ? memcpy(y->capture, capture, bytes) : memset(y->capture, 0, bytes));
}

tg_tensor tgi_record(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture) {
  node *y = failed(tape) ? NULL : push_node(tape);
  if (!y) return invalid(tape);
  y->op = op;
  y->epoch = 0;  // so that no stale handle to this place matches the unfinished node
  if (attach_inputs(tape, y, inputs, count) && attach_capture(tape, y, capture)) {
    y->needs_grad = y->needs_grad && tape->recording && op->backward;  // forward saves nothing for a constant
    op->forward(tape, y);
    if (tape->trapping && !failed(tape)) tgi_trap_value(tape, y);
    tgi_arena_rewind(&tape->memory.scratch, 0);
  }
  if (failed(tape)) {
    tgi_truncate(tape, y->index);
    return invalid(tape);
  }
  y->epoch = tape->epoch;
  y->needs_grad = y->needs_grad && is_float(y->dtype);
  return handle_of(tape, y);
}

// Most results have the shape of an input, and share its copy.
static bool give_shape(tg_tape *tape, node *y, const tg_dims *shape) {
  for (int i = 0; i < y->input_count; i++) {
    if (shape != y->in[i]->shape || is_absent(y->in[i])) continue;
    y->shape = shape;
    y->numel = y->in[i]->numel;
    return true;
  }
  if (!tgi_check_shape(tape, shape, &y->numel)) return false;
  y->shape = &tgi_scalar_shape;
  if (shape->count == 0) return true;
  tg_dims *copy = tgi_keep(tape, 1, sizeof *copy);
  if (!copy) return false;
  *copy = (tg_dims){.count = shape->count};
  memcpy(copy->at, shape->at, (size_t)shape->count * sizeof *shape->at);
  y->shape = copy;
  return true;
}

bool tgi_give_value(tg_tape *tape, node *y, tg_dtype dtype, const tg_dims *shape) {
  if (!give_shape(tape, y, shape)) return false;
  y->dtype = dtype;
  y->data = y->numel <= 1 ? &y->scalar : tgi_keep(tape, y->numel, size_of(dtype));
  return y->data != NULL;
}

bool tgi_give_view(tg_tape *tape, node *y, const node *x, const tg_dims *shape) {
  y->dtype = x->dtype;
  y->data = x->data;
  y->variable = x->variable;
  return give_shape(tape, y, shape);
}

node *tgi_new_constant(tg_tape *tape, tg_dtype dtype, const tg_dims *shape) {
  node *n = !failed(tape) && tgi_check_dtype(tape, dtype) ? push_node(tape) : NULL;
  if (!n || tgi_give_value(tape, n, dtype, shape)) return n;
  tgi_truncate(tape, n->index);
  return NULL;
}

void *tgi_ready_to_add(gradient into, const node *x) {
  if (into.data && !into.add) memset(into.data, 0, (size_t)x->numel * size_of(real_type(x->dtype)));
  return into.data;
}
