// Records elementwise operations. One on f32 or f64 scalars has no shapes or types to work out, and its node no body.
#include "ops/rule/rule.h"

// x's node, if it is such a scalar and there is room for two more nodes that nothing has to look at.
INLINE node *plain_scalar(tg_tape *tape, tg_tensor x) {
  if (failed(tape) || tape->modes.trapping || tape->modes.trace || tape->capacity - tape->count < 2) return NULL;
  node *n = live_node(tape, x);
  return n && n->is_scalar && n->dtype >= TG_F32 ? n : NULL;
}

INLINE tg_tensor record_scalar(tg_tape *tape, const operation *op, node *a, node *b, int count, const void *caller) {
  const struct elementwise *rule = op->elementwise;
  const rule_kernels *kernels = rule->kernels[tape->isa][a->dtype == TG_F64];
  const void *left = data_of(a), *right = data_of(b);
  const bool from_variable = a->needs_grad | b->needs_grad;
  node *y = append_node(tape, (node){.op = op,
                                     .few_inputs = {a, b},
                                     .caller = tape->modes.call.caller ? tape->modes.call.caller : caller,
                                     .input_count = count,
                                     .dtype = rule->gives_bool ? TG_BOOL : a->dtype,
                                     .needs_grad = from_variable & tape->modes.recording & !rule->gives_bool,
                                     .is_scalar = true});
  const tg_tensor result = {tape, y->index, (uint32_t)y->epoch};
  kernels->value(&y->value, left, right);
  return result;
}

// The rest stay out of line, so that the callers save few registers.
__attribute__((noinline)) static tg_tensor record_tensors(tg_tensor a, tg_tensor b, const operation *op,
                                                          const void *caller) {
  tg_tape *tape = a.tape ? a.tape : b.tape;
  ENTER_FROM(tape, op->name, caller);
  return tgi_run(tape, op, (const tg_tensor[]){a, b}, op->elementwise->arity, NULL);
}

__attribute__((noinline)) static tg_tensor record_tensor_with(tg_tensor x, double c, int x_position,
                                                              const operation *op, const void *caller) {
  ENTER_FROM(x.tape, op->name, caller);
  return tgi_run_with_numbers(op, x, x_position, &c);
}

tg_tensor tgi_run_unary(tg_tensor x, const operation *op, const void *caller) {
  node *n = plain_scalar(x.tape, x);
  return n ? record_scalar(x.tape, op, n, node_at(x.tape, 0), 1, caller) : record_tensors(x, TG_NONE, op, caller);
}

tg_tensor tgi_run_binary(tg_tensor a, tg_tensor b, const operation *op, const void *caller) {
  node *left = plain_scalar(a.tape, a), *right = left ? live_node(a.tape, b) : NULL;
  if (!right || !right->is_scalar || right->dtype != left->dtype) return record_tensors(a, b, op, caller);
  return record_scalar(a.tape, op, left, right, 2, caller);
}

tg_tensor tgi_run_with_number(tg_tensor x, double c, int x_position, const operation *op, const void *caller) {
  node *n = plain_scalar(x.tape, x);
  if (!n) return record_tensor_with(x, c, x_position, op, caller);
  const number_slot value = n->dtype == TG_F64 ? (number_slot){.f64 = c} : (number_slot){.f32 = (float)c};
  node *number = append_node(x.tape, (node){.value = value, .dtype = n->dtype, .is_scalar = true});
  return record_scalar(x.tape, op, x_position ? number : n, x_position ? n : number, 2, caller);
}

tg_tensor tgi_run_with_numbers(const operation *op, tg_tensor x, int x_position, const double *numbers) {
  tg_tape *tape = x.tape;
  const node *n = node_of(tape, x);
  if (!n) return invalid(tape);
  const tg_dtype result = is_float(n->dtype) ? n->dtype : TG_F32, computed = real_type(result);
  if (n->dtype != computed) x = tg_cast(x, computed);
  tg_tensor inputs[MAX_OPERANDS];
  for (int i = 0; i < op->elementwise->arity; i++)
    inputs[i] = i == x_position ? x : tgi_number(tape, computed, *numbers++);
  const tg_tensor y = tgi_record(tape, op, inputs, op->elementwise->arity, NULL);
  return result == computed ? y : tg_cast(y, result);
}

// With a stand-in for each operand, since two of y's may be one tensor.
unsigned tgi_rule_reads(tg_tape *tape, const node *y, int input) {
  TEMPORARY_NODES(tape);
  const tg_tensor zero = tgi_number(tape, y->dtype, 0);
  tg_tensor in[MAX_OPERANDS], share = TG_NONE;
  for (int i = 0; i < y->input_count; i++) in[i] = tgi_number(tape, y->in[i]->dtype, 0);
  const node *result = node_of(tape, tgi_record(tape, y->op, in, y->input_count, NULL));
  if (result) y->op->elementwise->on_tape(&(recording_call){tape, result, input, zero, &share});
  unsigned reads = y->op->reads;
  for (uint32_t index = result ? result->index + 1 : tape->count; index < tape->count; index++) {
    const node *user = node_at(tape, index);
    for (int used = 0; used < user->input_count; used++) {
      if (user->in[used] == result) reads |= RESULT;
      for (int i = 0; i < y->input_count; i++) reads |= user->in[used] == result->in[i] ? INPUT(i) : 0;
    }
  }
  return reads;
}
