// Runs elementwise rules over tensors: broadcasting, tiles, and summing gradients back.
#include "ops/rule/rule.h"

#include "engine/parallel.h"
#include "engine/walk.h"

enum { TILE = 8192 };
static const double NANOSECONDS_AN_ELEMENT = 0.5;

// One kernel call over the whole of y, cut into rows along which each input either advances or repeats.
typedef struct {
  const struct elementwise *rule;
  void (*kernel)(const kernel_call *);  // null for integers
  tg_dtype dtype;
  kernel_call whole;
  bool broadcasts;  // otherwise y is a single row, and `walk` is unset
  row_walk walk;
} pass;

static void integer_kernel(const struct elementwise *rule, const kernel_call *k) {
  for (int64_t at = 0; at < k->count; at++) {
    int64_t operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < rule->arity; i++) operands[i] = ((const int64_t *)k->in[i])[k->repeats[i] ? 0 : at];
    ((int64_t *)k->out)[at] = rule->integer(operands);
  }
}

static void run_tile(void *context, int64_t tile, int thread) {
  (void)thread;
  const pass *p = context;
  kernel_call k = p->whole;
  const int64_t end = smaller((tile + 1) * TILE, p->whole.count);
  for (int64_t at = tile * TILE; at < end; at += k.count) {
    int64_t start[MAX_WALKED] = {0}, column = at;
    k.count = end - at;
    if (p->broadcasts) {
      row_start(&p->walk, at / p->walk.length, start);
      column = at % p->walk.length;
      k.count = smaller(k.count, p->walk.length - column);
    }
    for (int i = 0; i < p->rule->arity; i++) {
      k.in[i] = element_at(p->whole.in[i], p->dtype, start[i] + (k.repeats[i] ? 0 : column));
    }
    k.y = element_at(p->whole.y, p->dtype, at);
    k.grad = element_at(p->whole.grad, p->dtype, at);
    k.slopes = element_at(p->whole.slopes, p->dtype, at);
    k.out = element_at(p->whole.out, p->dtype, at);
    if (p->kernel) {
      p->kernel(&k);
    } else {
      integer_kernel(p->rule, &k);
    }
  }
}

static void run_pass(pass *p) {
  const int64_t tiles = ceil_div(p->whole.count, TILE);
  tgi_parallel(tgi_threads_for(tiles, (double)p->whole.count * NANOSECONDS_AN_ELEMENT), tiles, run_tile, p);
}

// The type that y's kernel runs in: that of its last input, which is never a mask.
static tg_dtype kernel_type(const node *y) { return y->in[y->input_count - 1]->dtype; }

static void *saved_slopes(const node *y) { return y->op->elementwise->saves_slope ? *(void **)y->capture : NULL; }

static bool plan_pass(tg_tape *tape, const node *y, pass *p) {
  p->rule = y->op->elementwise;
  p->dtype = kernel_type(y);
  p->kernel = is_float(p->dtype) ? DISPATCH(p->rule->kernels, tape, p->dtype) : NULL;
  p->whole = (kernel_call){.wanted = THE_VALUE, .count = y->numel};
  p->broadcasts = false;
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    void *data = x->dtype == p->dtype ? x->data : tgi_scratch(tape, x->numel, size_of(p->dtype));
    if (!data) return false;
    if (data != x->data) tgi_convert(data, p->dtype, x->data, x->dtype, x->numel);
    p->whole.in[i] = data;
    p->whole.repeats[i] = x->numel == 1;
    p->broadcasts |= x->numel != y->numel && x->numel != 1;
  }
  if (!p->broadcasts) return true;
  tg_dims strides[MAX_OPERANDS];
  for (int i = 0; i < y->input_count; i++) strides[i] = tgi_broadcast_strides(y->in[i]->shape, y->shape);
  tgi_plan_walk(&p->walk, y->shape, strides, y->input_count);
  for (int i = 0; i < y->input_count; i++) p->whole.repeats[i] = p->walk.step[i] == 0;
  return true;
}

void tgi_elementwise_forward(tg_tape *tape, node *y) {
  tg_dims broadcast;
  const tg_dims *shape = y->in[0]->shape;
  for (int i = 1; i < y->input_count; i++) {
    const tg_dims *other = y->in[i]->shape;
    if (other->count == 0 || tgi_same_shape(shape, other)) continue;
    if (shape->count && !tgi_broadcast_shapes(tape, shape, other, &broadcast)) return;
    shape = shape->count ? &broadcast : other;
  }
  const bool gives_bool = y->op->elementwise->gives_bool;
  pass p;
  if (!tgi_give_value(tape, y, gives_bool ? TG_BOOL : kernel_type(y), shape) || !plan_pass(tape, y, &p)) return;
  p.whole.out = gives_bool ? tgi_scratch(tape, y->numel, size_of(p.dtype)) : y->data;
  if (p.rule->saves_slope && y->needs_grad) p.whole.slopes = tgi_keep(tape, y->numel, size_of(p.dtype));
  if (p.rule->saves_slope) *(void **)y->capture = p.whole.slopes;
  if (failed(tape)) return;
  run_pass(&p);
  if (gives_bool) tgi_convert(y->data, TG_BOOL, p.whole.out, p.dtype, y->numel);
}

static void put_gradient(tg_tape *tape, const node *y, pass *p, int input, gradient into) {
  const node *x = y->in[input];
  const bool was_broadcast = x->numel != y->numel;
  p->whole.wanted = input;
  p->whole.add = into.add && !was_broadcast;
  p->whole.out = was_broadcast ? tgi_scratch(tape, y->numel, size_of(p->dtype)) : into.data;
  if (!p->whole.out) return;
  run_pass(p);
  if (was_broadcast) tgi_unbroadcast(tape, p->whole.out, y->shape, 1, x, into);
}

void tgi_elementwise_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  pass p;
  if (!plan_pass(tape, y, &p)) return;
  p.whole.y = y->data;
  p.whole.grad = grad;
  p.whole.slopes = saved_slopes(y);
  for (int overwriting = 0; overwriting < 2; overwriting++) {  // the input that overwrites `grad` goes last
    for (int i = 0; i < y->input_count; i++) {
      if (into[i].data && (into[i].data == grad) == overwriting) put_gradient(tape, y, &p, i, into[i]);
    }
  }
}

void tgi_elementwise_backward_part(const tg_tape *tape, const node *y, int input, int64_t first, int64_t count,
                                   const void *grad, gradient into) {
  kernel_call k = {input,
                   count,
                   .y = element_at(y->data, y->dtype, first),
                   .grad = grad,
                   .out = into.data,
                   .add = into.add,
                   .slopes = element_at(saved_slopes(y), y->dtype, first)};
  for (int i = 0; i < y->input_count; i++) {
    k.repeats[i] = y->in[i]->numel == 1;
    k.in[i] = element_at(y->in[i]->data, y->dtype, k.repeats[i] ? 0 : first);
  }
  DISPATCH(y->op->elementwise->kernels, tape, y->dtype)(&k);
}

tg_tensor tgi_elementwise_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  tg_tensor result = TG_NONE;
  y->op->elementwise->on_tape(&(recording_call){tape, y, input, grad, &result});
  if (is_none(result)) return tgi_fail(tape, TG_ERROR_ARGUMENT, "%s has no slope for input %d", y->op->name, input);
  return tgi_sum_to(result, y->in[input]->shape);
}

tg_tensor tgi_run_with_numbers(const operation *op, tg_tensor x, int x_position, const double *numbers) {
  tg_tape *tape = x.tape;
  const node *n = node_of(tape, x);
  if (!n) return invalid(tape);
  const tg_dtype result = is_float(n->dtype) ? n->dtype : TG_F32, computed = real_type(result);
  tg_tensor inputs[MAX_OPERANDS];
  for (int i = 0; i < op->elementwise->arity; i++) {
    inputs[i] = i == x_position ? tg_cast(x, computed) : tgi_number(tape, computed, *numbers++);
  }
  return tg_cast(tgi_record(tape, op, inputs, op->elementwise->arity, NULL), result);
}
