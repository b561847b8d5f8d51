#include "engine/variable.h"

#include <string.h>

#include "engine/label.h"
#include "engine/trace.h"

static tg_tensor refuse_integer(tg_tape *tape, tg_dtype dtype) {
  return tgi_fail(tape, TG_ERROR_DTYPE, "only a float tensor has a gradient, and this is %s; convert it with tg_cast",
                  tg_dtype_name(dtype));
}

// Makes the newest node a variable or a state.
static tg_tensor attach_record(tg_tape *tape, node *n, variable *record, const char *name, bool is_state) {
  *record = (variable){.node = n, .older = tape->variables, .name = name, .is_state = is_state};
  tape->variables = n->body->variable = record;
  n->needs_grad = !is_state;
  return handle_of(tape, n);
}

static const char *enter_name(tg_tape *tape, variable *record, const char *name) {
  const size_t bytes = strlen(name) + 1;
  name_entry *entry = tgi_keep(tape, 1, sizeof *entry + bytes);
  if (entry) *entry = (name_entry){memcpy(entry + 1, name, bytes), record};
  return entry && tgi_add_name(tape, entry) ? entry->text : NULL;
}

// One that a traced function makes starts anew at each run.
static tg_tensor traced_variable(tg_tape *tape, const node *initial) {
  if (!is_float(initial->dtype)) return refuse_integer(tape, initial->dtype);
  trace *tracing = tape->modes.trace;
  const traced_value *value = tracing->copy_of(tracing, initial);
  node *n = value ? tgi_push_unknown(tape, initial->dtype, shape_of(initial)) : NULL;
  variable *record = n ? tgi_keep(tape, 1, sizeof *record) : NULL;
  if (!record) return invalid(tape);
  const tg_tensor result = attach_record(tape, n, record, NULL, false);
  tracing->holds(tracing, n, value);
  return result;
}

tg_tensor tgi_new_variable(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const void *data, const char *name,
                           bool is_state) {
  if (failed(tape) || (name && tgi_refuse_if_traced(tape))) return invalid(tape);
  if (name && !*name) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is empty");
  if (name && tgi_find_variable(tape, name)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "the name \"%.200s\" is taken; make each one once, before the loop", name);
  }
  if (!is_state && !is_float(dtype)) return refuse_integer(tape, dtype);
  node *n = node_of(tape, tg_constant(tape, dtype, *shape, data));
  if (n && tape->modes.trace) return traced_variable(tape, n);
  variable *record = n ? tgi_keep(tape, 1, sizeof *record) : NULL;
  if (record && name) name = enter_name(tape, record, name);
  return record && !failed(tape) ? attach_record(tape, n, record, name, is_state) : invalid(tape);
}

static tg_tensor copy_as_variable(tg_tensor initial, const char *name, bool is_state) {
  const node *x = node_of(initial.tape, initial);
  if (x && !name && initial.tape->modes.trace) return traced_variable(initial.tape, x);
  return x ? tgi_new_variable(initial.tape, x->dtype, shape_of(x), data_of(x), name, is_state) : invalid(initial.tape);
}

tg_tensor tg_variable(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data) {
  ENTER(tape);
  return tgi_new_variable(tape, dtype, &shape, data, NULL, false);
}

tg_tensor tg_variable_from(tg_tensor initial) {
  ENTER(initial.tape);
  return copy_as_variable(initial, NULL, false);
}

tg_tensor tg_scalar_variable(tg_tape *tape, double value) {
  ENTER(tape);
  if (tape && tape->modes.trace) return tgi_new_variable(tape, TG_F64, &tgi_scalar_shape, &value, NULL, false);
  struct {
    double value;
    variable record;
  } * own;
  node *n = failed(tape) ? NULL : tgi_push_node(tape, sizeof *own);
  if (!n) return invalid(tape);
  own = n->body->data = n->body + 1;
  own->value = value;
  n->body->numel = 1;
  n->dtype = TG_F64;
  n->is_scalar = true;
  return attach_record(tape, n, &own->record, NULL, false);
}

tg_tensor tg_param(const char *name, tg_tensor initial) {
  ENTER(initial.tape);
  return copy_as_variable(initial, name ? name : "", false);
}

tg_tensor tg_state(const char *name, tg_tensor initial) {
  ENTER(initial.tape);
  return copy_as_variable(initial, name ? name : "", true);
}

variable *tgi_variable_of(tg_tape *tape, tg_tensor x) {
  const node *n = node_of(tape, x);
  if (!n) return NULL;
  if (owns_variable(n) && !variable_of(n)->is_state) return variable_of(n);
  if (!is_float(n->dtype)) refuse_integer(tape, n->dtype);
  tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is not a variable; make one with tg_variable or tg_param%s",
           tgi_describe(tape, n).text, n->needs_grad ? ", or use tg_derivative" : "");
  return NULL;
}

static void drop_names(tg_tape *tape, const variable *of) {
  for (name_entry *entry = names_of(of), *next; entry; entry = next) {
    next = entry->tied;
    tgi_remove_name(tape, entry);
    if (entry != names_of(of)) tgi_pool_give(tape, entry);
  }
}

void tgi_drop_variables(tg_tape *tape, uint32_t first_node) {
  for (; tape->variables && tape->variables->node->index >= first_node; tape->variables = tape->variables->older) {
    drop_names(tape, tape->variables);
    tgi_clear_grad(tape, tape->variables);
  }
}

// ---- Overwriting ----

const node *tgi_value_for(tg_tape *tape, const node *target, tg_tensor value) {
  const node *from = node_of(tape, value);
  if (!from || tgi_same_shape(shape_of(target), shape_of(from))) return from;
  tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, but the value has %s", tgi_describe(tape, target).text,
           SHAPE_TEXT(shape_of(target)), SHAPE_TEXT(shape_of(from)));
  return NULL;
}

tg_status tgi_overwrite(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture) {
  const node *to = node_of(tape, inputs[0]);
  if (to && !owns_variable(to)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is not a variable or a state", tgi_describe(tape, to).text);
  }
  if (!to || failed(tape) || tape->modes.replaying) return status_of(tape);
  TEMPORARY_NODES(tape);
  KEEP_MODES(tape);
  tape->modes.trapping = false;
  tgi_record(tape, op, inputs, count, capture);
  if (!failed(tape)) note_overwrite(tape, variable_of(to));
  return tape->status;
}

static void assign_shape(tg_tape *tape, node *y) {
  const node *to = y->in[0], *from = tgi_value_for(tape, to, input_of(tape, y, 1));
  if (from && is_float(from->dtype) && !is_float(to->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "%s is %s, but the value is %s; convert it with tg_cast",
             tgi_describe(tape, to).text, tg_dtype_name(to->dtype), tg_dtype_name(from->dtype));
  }
  if (!failed(tape)) tgi_give_view(tape, y, to, shape_of(to), 0);
}

static void assign_forward(tg_tape *tape, node *y) {
  (void)tape;
  tgi_convert(data_of(y), y->dtype, data_of(y->in[1]), y->in[1]->dtype, numel_of(y));
}

tg_status tg_assign(tg_tensor target, tg_tensor value) {
  static const operation assign_op = {
      .name = "assign", .shape = assign_shape, .forward = assign_forward, .types = TAKES_ANY, .has_effect = true};
  tg_tape *tape = TAPE_OF(target, value);
  ENTER(tape);
  return tgi_overwrite(tape, &assign_op, (const tg_tensor[]){target, value}, 2, NULL);
}

bool tgi_refuse_stale(tg_tape *tape, const node *y) {
  tgi_fail(tape, TG_ERROR_STALE, "%s was overwritten after %s read it; run the forward pass again",
           tgi_describe(tape, variable_of(stale_input(tape, y))->node).text, tgi_describe(tape, y).text);
  return false;
}
