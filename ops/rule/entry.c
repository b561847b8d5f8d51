// Records elementwise operations. One on f32 or f64 scalars, or on small tensors of one shape and type, has no shapes
// or types to work out. A scalar's node has no body.
#include "ops/rule/rule.h"

// x's node, if it is f32 or f64 and there is room for two more nodes that nothing has to look at.
INLINE node *plain_operand(tg_tape *tape, tg_tensor x) {
  if (failed(tape) || tape->modes.trapping || tape->modes.trace || tape->capacity - tape->count < 2) return NULL;
  node *n = live_node(tape, x);
  return n && n->dtype >= TG_F32 ? n : NULL;
}

INLINE const void *caller_for(const tg_tape *tape, const void *caller) {
  return tape->modes.call.caller ? tape->modes.call.caller : caller;
}

INLINE void link_inputs(node *y, node *a, node *b, int count, bool needs_grad) {
  y->few_inputs[0] = a;
  y->few_inputs[1] = b;
  y->input_count = count;
  y->needs_grad = needs_grad;
}

INLINE tg_tensor record_scalar(tg_tape *tape, const operation *op, node *a, node *b, int count, const void *caller) {
  const struct elementwise *rule = op->elementwise;
  const rule_kernels *kernels = rule->kernels[tape->isa][a->dtype - TG_F32];
  const void *left = data_of(a), *right = data_of(b);
  const bool needs_grad = (a->needs_grad | b->needs_grad) & tape->modes.recording & !rule->gives_bool;
  const tg_tensor result = {tape, tape->count, (uint32_t)tape->epoch};
  node *y = append_node(tape, op, rule->gives_bool ? TG_BOOL : a->dtype, caller_for(tape, caller));
  y->is_scalar = true;
  link_inputs(y, a, b, count, needs_grad);
  kernels->value(&y->value, left, right);
  return result;
}

// For a and b of one type, one of which may be a scalar. TG_NONE unless one call of the rule gives a float result.
static tg_tensor record_small(tg_tape *tape, const operation *op, node *a, node *b, int count, const void *caller) {
  const struct elementwise *rule = op->elementwise;
  const node *x = a->is_scalar ? b : a;
  const int64_t numel = numel_of(x);
  const bool broadcasts =
      count == 2 && x == a && !b->is_scalar && shape_of(a) != shape_of(b) && !tgi_same_shape(shape_of(a), shape_of(b));
  if (broadcasts || numel > SMALL_TENSOR || rule->gives_bool) return TG_NONE;
  ENTER_FROM(tape, op->name, caller);
  const bool needs_grad = (a->needs_grad | b->needs_grad) & tape->modes.recording;
  node *y = tgi_push_node(tape, op->capture_size);
  void *data = y ? tgi_keep(tape, larger(numel, 1), size_of(x->dtype)) : NULL;
  void *slopes = data && rule->saves_slope && needs_grad ? tgi_keep(tape, numel, size_of(x->dtype)) : NULL;
  if (y && failed(tape)) tgi_truncate(tape, y->index);
  if (!y || failed(tape)) return invalid(tape);
  y->op = op;
  y->dtype = x->dtype;
  link_inputs(y, a, b, count, needs_grad);
  y->body->data = data;
  y->body->shape = shape_of(x);
  y->body->numel = numel;
  if (rule->saves_slope) *(void **)(y->body->capture = y->body + 1) = slopes;
  const kernel_call call = {THE_VALUE,   numel,           {data_of(a), data_of(b)}, {a->is_scalar, b->is_scalar},
                            .out = data, .slopes = slopes};
  rule->kernels[tape->isa][x->dtype == TG_F64]->on_arrays(&call);
  return handle_of(tape, y);
}

// The rest stay out of line, so that the callers save few registers.
__attribute__((noinline)) static tg_tensor record_tensors(tg_tensor a, tg_tensor b, const operation *op,
                                                          const void *caller) {
  tg_tape *tape = a.tape ? a.tape : b.tape;
  const int count = op->elementwise->arity;
  node *left = plain_operand(tape, a), *right = !left ? NULL : count == 1 ? node_at(tape, 0) : live_node(tape, b);
  const bool is_alike = right && (count == 1 || right->dtype == left->dtype);
  const tg_tensor small = is_alike ? record_small(tape, op, left, right, count, caller) : TG_NONE;
  if (!is_none(small)) return small;
  ENTER_FROM(tape, op->name, caller);
  return tgi_run(tape, op, (const tg_tensor[]){a, b}, count, NULL);
}

__attribute__((noinline)) static tg_tensor record_tensor_with(tg_tensor x, double c, int x_position,
                                                              const operation *op, const void *caller) {
  ENTER_FROM(x.tape, op->name, caller);
  return tgi_run_with_numbers(op, x, x_position, &c);
}

tg_tensor tgi_run_unary(tg_tensor x, const operation *op, const void *caller) {
  node *n = plain_operand(x.tape, x);
  if (!n || !n->is_scalar) return record_tensors(x, TG_NONE, op, caller);
  return record_scalar(x.tape, op, n, node_at(x.tape, 0), 1, caller);
}

tg_tensor tgi_run_binary(tg_tensor a, tg_tensor b, const operation *op, const void *caller) {
  node *left = plain_operand(a.tape, a), *right = left && left->is_scalar ? live_node(a.tape, b) : NULL;
  if (!right || !right->is_scalar || right->dtype != left->dtype) return record_tensors(a, b, op, caller);
  return record_scalar(a.tape, op, left, right, 2, caller);
}

tg_tensor tgi_run_with_number(tg_tensor x, double c, int x_position, const operation *op, const void *caller) {
  node *n = plain_operand(x.tape, x);
  if (!n) return record_tensor_with(x, c, x_position, op, caller);
  node *number = append_node(x.tape, NULL, n->dtype, NULL);
  number->is_scalar = true;
  number->value = n->dtype == TG_F64 ? (number_slot){.f64 = c} : (number_slot){.f32 = (float)c};
  node *a = x_position ? number : n, *b = x_position ? n : number;
  if (n->is_scalar) return record_scalar(x.tape, op, a, b, 2, caller);
  return record_tensors(handle_of(x.tape, a), handle_of(x.tape, b), op, caller);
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
