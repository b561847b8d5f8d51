#include "engine/variable.h"

#include <string.h>

#include "engine/label.h"
#include "engine/operation.h"
#include "engine/queue.h"
#include "engine/walk.h"
#include "tapegrad/derivatives.h"

static tg_tensor refuse_integer(tg_tape *tape, tg_dtype dtype) {
  return tgi_fail(tape, TG_ERROR_DTYPE, "only a float tensor has a gradient, and this is %s; convert it with tg_cast",
                  tg_dtype_name(dtype));
}

tg_tensor tgi_make_variable(tg_tape *tape, node *n, const char *name, bool is_state) {
  const size_t name_bytes = name ? strlen(name) + 1 : 0;
  variable *record = tgi_keep(tape, 1, sizeof *record + name_bytes);
  if (!record) return invalid(tape);
  *record = (variable){.node = n, .older = tape->variables, .is_state = is_state};
  if (name) record->name = memcpy(record + 1, name, name_bytes);
  tape->variables = n->variable = record;
  n->needs_grad = !is_state;
  return handle_of(tape, n);
}

static tg_tensor new_variable(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const void *data, const char *name,
                              bool is_state) {
  if (!is_state && !is_float(dtype)) return refuse_integer(tape, dtype);
  node *n = node_of(tape, tg_constant(tape, dtype, *shape, data));
  return n ? tgi_make_variable(tape, n, name, is_state) : invalid(tape);
}

static tg_tensor new_named(const char *name, tg_tensor initial, bool is_state) {
  tg_tape *tape = initial.tape;
  const node *x = node_of(tape, initial);
  if (!x) return invalid(tape);
  if (!name || !*name) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is empty");
  if (tgi_find_variable(tape, name)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "the name \"%.200s\" is taken; make each one once, before the loop", name);
  }
  return new_variable(tape, x->dtype, x->shape, x->data, name, is_state);
}

tg_tensor tg_variable(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data) {
  ENTER(tape);
  return new_variable(tape, dtype, &shape, data, NULL, false);
}

tg_tensor tg_variable_from(tg_tensor initial) {
  ENTER(initial.tape);
  const node *x = node_of(initial.tape, initial);
  return x ? new_variable(initial.tape, x->dtype, x->shape, x->data, NULL, false) : invalid(initial.tape);
}

// Sets aside what tgi_make_variable will take. Near the memory limit, that can cost the queue its room.
static bool reserve_variable(tg_tape *tape, public_call call) {
  const size_t position = tape->memory.values.position;
  tape->call = call;
  tgi_keep(tape, 1, sizeof(variable));
  tape->call.name = NULL;
  if (!failed(tape) && !queue_has_room(tape)) tgi_arena_rewind(&tape->memory.values, position);
  return queue_has_room(tape);
}

tg_tensor tg_scalar_variable(tg_tape *tape, double value) {
  const public_call call = {__func__, __builtin_return_address(0)};
  if (find_queue_room(tape, call) && reserve_variable(tape, call)) {
    return unpacked(enqueue(tape, value, 0, NEEDS_GRAD, call.caller));
  }
  ENTER(tape);
  return new_variable(tape, TG_F64, &tgi_scalar_shape, &value, NULL, false);
}

tg_tensor tg_param(const char *name, tg_tensor initial) {
  ENTER(initial.tape);
  return new_named(name, initial, false);
}

tg_tensor tg_state(const char *name, tg_tensor initial) {
  ENTER(initial.tape);
  return new_named(name, initial, true);
}

variable *tgi_find_variable(const tg_tape *tape, const char *name) {
  variable *found = tape->variables;
  while (found && !(found->name && strcmp(found->name, name) == 0)) found = found->older;
  return found;
}

variable *tgi_variable_of(tg_tape *tape, tg_tensor x) {
  const node *n = node_of(tape, x);
  if (!n) return NULL;
  if (owns_variable(n) && !n->variable->is_state) return n->variable;
  if (!is_float(n->dtype)) refuse_integer(tape, n->dtype);
  tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is not a variable; make one with tg_variable or tg_param%s",
           tgi_describe(tape, n).text, n->needs_grad ? ", or use tg_derivative" : "");
  return NULL;
}

void tgi_drop_variables(tg_tape *tape, uint32_t first_node) {
  for (; tape->variables && tape->variables->node->index >= first_node; tape->variables = tape->variables->older) {
    tgi_clear_grad(tape, tape->variables);
  }
}

// ---- Overwriting ----

static const node *value_for(tg_tape *tape, const node *target, tg_tensor value) {
  const node *from = node_of(tape, value);
  if (!from || tgi_same_shape(target->shape, from->shape)) return from;
  tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, but the value has %s", tgi_describe(tape, target).text,
           SHAPE_TEXT(target->shape), SHAPE_TEXT(from->shape));
  return NULL;
}

tg_status tg_assign(tg_tensor target, tg_tensor value) {
  tg_tape *tape = TAPE_OF(target, value);
  ENTER(tape);
  const node *to = node_of(tape, target);
  if (to && !owns_variable(to)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is not a variable or a state", tgi_describe(tape, to).text);
  }
  const node *from = to ? value_for(tape, to, value) : NULL;
  if (!from) return status_of(tape);
  if (is_float(from->dtype) && !is_float(to->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "%s is %s, but the value is %s; convert it with tg_cast",
             tgi_describe(tape, to).text, tg_dtype_name(to->dtype), tg_dtype_name(from->dtype));
    return tape->status;
  }
  if (tape->replaying) return TG_OK;
  tgi_convert(to->data, to->dtype, from->data, from->dtype, to->numel);
  note_overwrite(tape, to->variable);
  return TG_OK;
}

bool tgi_check_fresh(tg_tape *tape, const node *y) {
  for (int i = 0; i < y->input_count; i++) {
    if (!is_stale(y, y->in[i])) continue;
    tgi_fail(tape, TG_ERROR_STALE, "%s was overwritten after %s read it; run the forward pass again",
             tgi_describe(tape, y->in[i]->variable->node).text, tgi_describe(tape, y).text);
    return false;
  }
  return true;
}

// ---- Sums of gradients ----

void tgi_add_grad(tg_tape *tape, variable *to, void *buffer) {
  if (!to->grad) {
    to->grad = buffer;
    return;
  }
  tgi_store(tape, real_type(to->node->dtype), to->grad, buffer, to->node->numel, true);
  tgi_pool_give(tape, buffer);
}

// The sum of a scalar variable, queued or not, without emptying the queue. False for any other tensor.
static inline bool read_scalar_grad(const tg_tape *tape, tg_tensor x, double *sum) {
  const queued_scalar *queued = queued_of(tape, x);
  if (queued) {
    if (is_queued_variable(queued)) *sum = queued->grad;
    return is_queued_variable(queued);
  }
  const node *n = live_node(tape, x);
  if (!n || !owns_variable(n) || !n->variable->grad || !is_scalar(n)) return false;
  *sum = *(const double *)n->variable->grad;
  return true;
}

__attribute__((noinline)) static tg_tensor copy_grad(tg_tensor x, const void *caller) {
  tg_tape *tape = x.tape;
  ENTER_FROM(tape, "tg_grad", caller);
  const variable *of = tgi_variable_of(tape, x);
  const node *copy = of ? tgi_new_constant(tape, of->node->dtype, of->node->shape) : NULL;
  if (!copy) return invalid(tape);
  if (of->grad) {
    tgi_convert(copy->data, copy->dtype, of->grad, real_type(copy->dtype), copy->numel);
  } else {
    tgi_fill(copy->data, copy->dtype, copy->numel, 0);
  }
  return handle_of(tape, copy);
}

tg_tensor tg_grad(tg_tensor x) {
  const public_call call = {__func__, __builtin_return_address(0)};
  double sum;
  const bool is_queued = x.tape && read_scalar_grad(x.tape, x, &sum) && find_queue_room(x.tape, call);
  return is_queued ? unpacked(enqueue(x.tape, sum, 0, 0, call.caller)) : copy_grad(x, call.caller);
}

tg_status tg_set_grad(tg_tensor x, tg_tensor value) {
  tg_tape *tape = TAPE_OF(x, value);
  ENTER(tape);
  variable *of = tgi_variable_of(tape, x);
  const node *from = of ? value_for(tape, of->node, value) : NULL;
  if (!from) return status_of(tape);
  const tg_dtype dtype = real_type(of->node->dtype);
  if (!of->grad) of->grad = tgi_pool_take(tape, from->numel, size_of(dtype));
  if (of->grad) tgi_convert(of->grad, dtype, from->data, from->dtype, from->numel);
  return tape->status;
}

void tg_zero_grad(tg_tape *tape) {
  if (failed(tape)) return;
  if (queue_has_variables(tape)) close_queue(tape);
  for (variable *each = tape->variables; each; each = each->older) tgi_clear_grad(tape, each);
}
