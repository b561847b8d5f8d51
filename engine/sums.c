// The sum of gradients that each variable keeps.
#include "engine/trace.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "tapegrad/derivatives.h"
#include "tapegrad/layers.h"

void tgi_add_grad(tg_tape *tape, variable *to, void *buffer) {
  to->grad_bound = 0;
  if (!to->grad) {
    to->grad = buffer;
    if (to->rows) tgi_fold_rows(tape, to);
    return;
  }
  tgi_store(tape, real_type(to->node->dtype), to->grad, buffer, numel_of(to->node), true);
  tgi_pool_give(tape, buffer);
}

// ---- Reading and replacing. Only a trace records these as operations, on the variable as input 0. ----

static inline void copy_sum(tg_tape *tape, variable *of, node *to) {
  if (!of->grad && !(of->rows && tgi_whole_sum(tape, of))) {
    tgi_fill(data_of(to), to->dtype, numel_of(to), 0);
  } else if (of->grad == &of->own_grad && !to->has_body && to->dtype == real_type(to->dtype)) {
    to->value = of->own_grad;
  } else {
    tgi_convert(data_of(to), to->dtype, of->grad, real_type(to->dtype), numel_of(to));
  }
}

// With no value, it clears the sum.
static void replace_sum(tg_tape *tape, variable *of, const node *value) {
  const tg_dtype dtype = real_type(of->node->dtype);
  void *sum = value ? tgi_pool_take(tape, numel_of(value), size_of(dtype)) : NULL;
  if (failed(tape)) return;
  tgi_clear_grad(tape, of);
  if (value) tgi_convert(of->grad = sum, dtype, data_of(value), value->dtype, numel_of(value));
}

static void grad_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[0])); }
static void grad_forward(tg_tape *tape, node *y) { copy_sum(tape, variable_of(y->in[0]), y); }

static void set_grad_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, TG_BOOL, &TG_DIMS(0)); }
static void set_grad_forward(tg_tape *tape, node *y) {
  replace_sum(tape, variable_of(y->in[0]), y->input_count > 1 ? y->in[1] : NULL);
}

const operation tgi_grad_op = {"grad", .shape = grad_shape, .forward = grad_forward, .has_effect = true};
const operation tgi_set_grad_op = {"set_grad", .shape = set_grad_shape, .forward = set_grad_forward,
                                   .has_effect = true};

tg_tensor tg_grad(tg_tensor x) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  variable *of = tgi_variable_of(tape, x);
  if (!of) return invalid(tape);
  if (tape->modes.trace) return tgi_record(tape, &tgi_grad_op, &x, 1, NULL);
  const node *n = of->node;
  node *copy = n->is_scalar ? tgi_push_number(tape, n->dtype) : tgi_new_constant(tape, n->dtype, shape_of(n));
  if (copy) copy_sum(tape, of, copy);
  return copy && !failed(tape) ? handle_of(tape, copy) : invalid(tape);
}

static tg_status set_sum(tg_tape *tape, variable *of, const node *value) {
  if (failed(tape)) return status_of(tape);
  if (tape->modes.trace) {
    const tg_tensor inputs[] = {handle_of(tape, of->node), value ? handle_of(tape, value) : TG_NONE};
    tgi_record(tape, &tgi_set_grad_op, inputs, value ? 2 : 1, NULL);
    of->has_traced_sum = value != NULL;
  } else {
    replace_sum(tape, of, value);
  }
  return tape->status;
}

tg_status tg_set_grad(tg_tensor x, tg_tensor value) {
  tg_tape *tape = TAPE_OF(x, value);
  ENTER(tape);
  variable *of = tgi_variable_of(tape, x);
  return of ? set_sum(tape, of, tgi_value_for(tape, of->node, value)) : status_of(tape);
}

tg_status tg_clear_grad(tg_tensor x) {
  ENTER(x.tape);
  variable *of = tgi_variable_of(x.tape, x);
  return of ? set_sum(x.tape, of, NULL) : status_of(x.tape);
}

static void clear_all(tg_tape *tape, resident *subject, double argument) {
  (void)subject, (void)argument;
  for (variable *each = tape->variables; each; each = each->older) tgi_clear_grad(tape, each);
}

static void record_clearing(tg_tape *tape, resident *subject, double argument) {
  (void)subject, (void)argument;
  trace *tracing = tape->modes.trace;
  for (variable *each = tape->variables; each; each = each->older)
    tracing->exporting->set_sum(tracing, each, (traced_sum){0});
}

const deferred_call tgi_zero_grad_call = {clear_all, .record = record_clearing};

void tg_zero_grad(tg_tape *tape) {
  ENTER(tape);
  if (failed(tape)) return;
  if (!is_deferred(tape, &tgi_zero_grad_call, NULL, 0)) clear_all(tape, NULL, 0);
  for (variable *each = tape->variables; tape->modes.trace && each; each = each->older) {
    each->has_traced_sum = false;
    if (each->node->is_unknown) set_sum(tape, each, NULL);  // it will not be on the tape
  }
}
