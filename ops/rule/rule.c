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
  tg_dtype dtype, out_type;
  kernel_call whole;
  bool broadcasts;  // otherwise y is a single row, and `walk` is unset
  row_walk walk;
} pass;

static void run_kernel(const pass *p, const kernel_call *k) {
  if (p->kernel) p->kernel(k);
  for (int64_t at = 0; !p->kernel && at < k->count; at++) {
    int64_t operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < p->rule->arity; i++) operands[i] = ((const int64_t *)k->in[i])[k->repeats[i] ? 0 : at];
    const int64_t value = p->rule->integer(operands);
    if (p->out_type == TG_BOOL) {
      ((bool *)k->out)[at] = value;
    } else {
      ((int64_t *)k->out)[at] = value;
    }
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
    k.out = element_at(p->whole.out, p->out_type, at);
    run_kernel(p, &k);
  }
}

static void run_pass(pass *p) {
  if (!p->broadcasts && p->whole.count <= TILE) {
    run_kernel(p, &p->whole);
    return;
  }
  const int64_t tiles = ceil_div(p->whole.count, TILE);
  tgi_parallel(tgi_threads_for(tiles, (double)p->whole.count * NANOSECONDS_AN_ELEMENT), tiles, run_tile, p);
}

// The type that y's kernel runs in: that of its last input, which is never a mask.
static tg_dtype kernel_type(const node *y) { return y->in[y->input_count - 1]->dtype; }

static void *saved_slopes(const node *y) { return capture_of(y) ? *(void **)capture_of(y) : NULL; }

static bool plan_pass(tg_tape *tape, const node *y, pass *p) {
  p->rule = y->op->elementwise;
  p->dtype = kernel_type(y);
  p->out_type = y->dtype;
  p->kernel = is_float(p->dtype) ? DISPATCH(p->rule->kernels, tape, p->dtype)->on_arrays : NULL;
  p->whole = (kernel_call){.wanted = THE_VALUE, .count = numel_of(y), .slopes = saved_slopes(y)};
  p->broadcasts = false;
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    const int64_t count = numel_of(x);
    void *data = x->dtype == p->dtype ? data_of(x) : tgi_scratch(tape, count, size_of(p->dtype));
    if (!data) return false;
    if (x->dtype != p->dtype) tgi_convert(data, p->dtype, data_of(x), x->dtype, count);
    p->whole.in[i] = data;
    p->whole.repeats[i] = count == 1;
    p->broadcasts |= count != p->whole.count && count != 1;
  }
  if (!p->broadcasts) return true;
  tg_dims strides[MAX_OPERANDS];
  for (int i = 0; i < y->input_count; i++) strides[i] = tgi_broadcast_strides(shape_of(y->in[i]), shape_of(y));
  tgi_plan_walk(&p->walk, shape_of(y), strides, y->input_count);
  for (int i = 0; i < y->input_count; i++) p->whole.repeats[i] = p->walk.step[i] == 0;
  return true;
}

void tgi_elementwise_shape(tg_tape *tape, node *y) {
  tg_dims broadcast;
  const tg_dims *shape = shape_of(y->in[0]);
  for (int i = 1; i < y->input_count; i++) {
    const tg_dims *other = shape_of(y->in[i]);
    if (other->count == 0 || shape == other || tgi_same_shape(shape, other)) continue;
    if (shape->count && !tgi_broadcast_shapes(tape, shape, other, &broadcast)) return;
    shape = shape->count ? &broadcast : other;
  }
  const struct elementwise *rule = y->op->elementwise;
  if (!tgi_give_value(tape, y, rule->gives_bool ? TG_BOOL : kernel_type(y), shape) || !rule->saves_slope) return;
  *(void **)capture_of(y) = NULL;
  if (y->needs_grad) tgi_give_saved(tape, y, capture_of(y), numel_of(y), size_of(y->dtype));
}

void tgi_elementwise_forward(tg_tape *tape, node *y) {
  pass p;
  if (!plan_pass(tape, y, &p)) return;
  p.whole.out = data_of(y);
  run_pass(&p);
}

static void put_gradient(tg_tape *tape, const node *y, pass *p, int input, gradient into) {
  const node *x = y->in[input];
  const bool was_broadcast = numel_of(x) != p->whole.count;
  p->whole.wanted = input;
  p->whole.add = into.add && !was_broadcast;
  p->whole.out = was_broadcast ? tgi_scratch(tape, p->whole.count, size_of(p->dtype)) : into.data;
  if (!p->whole.out) return;
  run_pass(p);
  if (was_broadcast) tgi_unbroadcast(tape, p->whole.out, shape_of(y), 1, x, into);
}

void tgi_elementwise_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  pass p;
  if (!plan_pass(tape, y, &p)) return;
  p.whole.y = data_of(y);
  p.whole.grad = grad;
  int overwriter = -1;  // the input that overwrites `grad` goes last
  for (int i = 0; i < y->input_count; i++) {
    if (into[i].data == grad) {
      overwriter = i;
    } else if (into[i].data) {
      put_gradient(tape, y, &p, i, into[i]);
    }
  }
  if (overwriter >= 0) put_gradient(tape, y, &p, overwriter, into[overwriter]);
}

void tgi_elementwise_backward_part(const tg_tape *tape, const node *y, int input, int64_t first, int64_t count,
                                   const void *grad, gradient into) {
  kernel_call k = {input,
                   count,
                   .y = element_at(data_of(y), y->dtype, first),
                   .grad = grad,
                   .out = into.data,
                   .add = into.add,
                   .slopes = element_at(saved_slopes(y), y->dtype, first)};
  for (int i = 0; i < y->input_count; i++) {
    k.repeats[i] = numel_of(y->in[i]) == 1;
    k.in[i] = element_at(data_of(y->in[i]), y->dtype, k.repeats[i] ? 0 : first);
  }
  DISPATCH(y->op->elementwise->kernels, tape, y->dtype)->on_arrays(&k);
}

tg_tensor tgi_elementwise_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  tg_tensor result = TG_NONE;
  y->op->elementwise->on_tape(&(recording_call){tape, y, input, grad, &result});
  if (is_none(result)) return tgi_fail(tape, TG_ERROR_ARGUMENT, "%s has no slope for input %d", y->op->name, input);
  return tgi_sum_to(result, shape_of(y->in[input]));
}
