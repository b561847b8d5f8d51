// Runs elementwise rules over tensors: broadcasting, tiles, and summing gradients back.
#include "ops/rule/rule.h"

#include "engine/parallel.h"
#include "ops/rule/staging.h"

// Threads share tiles. Operands that a kernel cannot read where they lie are staged, a block at a time.
enum { TILE = 8192, BLOCK = 1024, LONGEST_STAGED_ROW = 128 };
static const double NANOSECONDS_AN_ELEMENT = 0.5;

// One kernel call over the whole of y, cut into rows along which each input either advances or repeats.
typedef struct {
  const tg_tape *tape;
  const struct elementwise *rule;
  void (*kernel)(const kernel_call *);  // null for integers
  tg_dtype dtype, out_type, in_types[MAX_OPERANDS];
  kernel_call whole;
  bool broadcasts;  // otherwise y is a single row, and `walk` is unset
  bool converts;    // some input is not of the kernel's type, or the kernel is for integers
  unsigned staged;  // if the rows are short, the inputs that are broadcast. One call then does a block of rows.
  int64_t tile;
  row_walk walk;
} pass;

typedef union {
  double f64[BLOCK + STAGING_SLACK];
  float f32[BLOCK + STAGING_SLACK];
  int64_t i64[BLOCK];
} __attribute__((aligned(CACHE_LINE))) stage;

// Integers are computed in i64, and wrapped back.
static void run_on_integers(const pass *p, const kernel_call *k) {
  int64_t values[BLOCK], operands[MAX_OPERANDS] = {0};
  for (int64_t at = 0; at < k->count; at++) {
    for (int i = 0; i < p->rule->arity; i++) operands[i] = ((const int64_t *)k->in[i])[k->repeats[i] ? 0 : at];
    values[at] = p->rule->integer(operands);
  }
  tgi_convert(k->out, p->out_type, values, TG_I64, k->count);
}

// Does `count` elements from `at` on: a part of one row, or if the rows are short, several whole ones.
static void run_piece(const pass *p, int64_t at, int64_t count, int64_t row, int64_t column) {
  stage stages[MAX_OPERANDS];
  kernel_call k = p->whole;
  k.count = count;
  int64_t start[MAX_WALKED] = {0};
  if (p->broadcasts) row_start(&p->walk, row, start);
  for (int i = 0; i < p->rule->arity; i++) {
    k.in[i] = element_at(k.in[i], p->in_types[i], start[i] + (k.repeats[i] ? 0 : column));
    if (has_bit(p->staged, i)) {
      tgi_stage_rows(p->tape, p->dtype, &stages[i], p->whole.in[i], &p->walk, i, row, count / p->walk.length);
      k.in[i] = &stages[i];
    } else if (p->in_types[i] != p->dtype) {
      tgi_stage_as(p->tape, &stages[i], p->dtype, k.in[i], p->in_types[i], k.repeats[i] ? 1 : count);
      k.in[i] = &stages[i];
    }
  }
  k.y = element_at(k.y, p->dtype, at);
  k.grad = element_at(k.grad, p->dtype, at);
  k.slopes = element_at(k.slopes, p->dtype, at);
  k.out = element_at(k.out, p->out_type, at);
  if (p->kernel) {
    p->kernel(&k);
  } else {
    run_on_integers(p, &k);
  }
}

static void run_tile(void *context, int64_t tile, int thread) {
  (void)thread;
  const pass *p = context;
  const int64_t length = p->broadcasts ? p->walk.length : p->whole.count;
  const int64_t rows_at_once = p->staged ? BLOCK / length : 1, end = smaller((tile + 1) * p->tile, p->whole.count);
  int64_t at = tile * p->tile, row = at / length, column = at % length;
  while (at < end) {
    const int64_t count = smaller(smaller(end - at, rows_at_once * length - column), p->converts ? BLOCK : TILE);
    run_piece(p, at, count, row, column);
    at += count, column += count;
    if (column >= length) row += rows_at_once, column = 0;
  }
}

static void run_pass(pass *p) {
  if (!p->broadcasts && !p->converts && p->whole.count <= TILE) {
    p->kernel(&p->whole);
    return;
  }
  p->tile = p->staged ? TILE / BLOCK * (BLOCK / p->walk.length) * p->walk.length : TILE;
  const int64_t tiles = ceil_div(p->whole.count, p->tile);
  tgi_parallel(tgi_threads_for(tiles, (double)p->whole.count * NANOSECONDS_AN_ELEMENT), tiles, run_tile, p);
}

// The type that y's kernel runs in: that of its float inputs. With none it is i64, but bytes are compared in f32, which
// holds them all and is much faster.
static tg_dtype kernel_type(const node *y) {
  bool has_bytes = y->op->elementwise->gives_bool;
  for (int i = y->input_count - 1; i >= 0; i--) {
    if (is_float(y->in[i]->dtype)) return y->in[i]->dtype;
    has_bytes &= size_of(y->in[i]->dtype) == 1;
  }
  return has_bytes ? TG_F32 : TG_I64;
}

static void *saved_slopes(const node *y) { return capture_of(y) ? *(void **)capture_of(y) : NULL; }

static bool plan_rows(tg_tape *tape, const node *y, pass *p) {
  tg_dims strides[MAX_OPERANDS];
  for (int i = 0; i < y->input_count; i++) strides[i] = tgi_broadcast_strides(shape_of(y->in[i]), shape_of(y));
  tgi_plan_walk(&p->walk, shape_of(y), strides, y->input_count);
  const bool is_short = p->kernel && p->walk.rows > 1 && p->walk.length <= LONGEST_STAGED_ROW;
  for (int i = 0; i < y->input_count; i++) {
    const int64_t count = numel_of(y->in[i]);
    if (!is_short) p->whole.repeats[i] = p->walk.step[i] == 0;
    if (!is_short || count == 1 || count == p->whole.count) continue;
    p->staged |= INPUT(i);
    if (p->in_types[i] == p->dtype) continue;
    void *converted = tgi_scratch(tape, count, size_of(p->dtype));
    if (!converted) return false;
    tgi_stage_as(tape, converted, p->dtype, p->whole.in[i], p->in_types[i], count);
    p->whole.in[i] = converted;
    p->in_types[i] = p->dtype;
  }
  return true;
}

static bool plan_pass(tg_tape *tape, const node *y, pass *p) {
  p->tape = tape;
  p->rule = y->op->elementwise;
  p->dtype = kernel_type(y);
  p->out_type = y->dtype;
  p->kernel = is_float(p->dtype) ? DISPATCH(p->rule->kernels, tape, p->dtype)->on_arrays : NULL;
  p->whole = (kernel_call){.wanted = THE_VALUE, .count = numel_of(y), .slopes = saved_slopes(y)};
  p->broadcasts = false;
  p->converts = !p->kernel;
  p->staged = 0;
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    p->whole.in[i] = data_of(x);
    p->in_types[i] = x->dtype;
    p->whole.repeats[i] = numel_of(x) == 1;
    p->converts |= x->dtype != p->dtype;
    p->broadcasts |= numel_of(x) != p->whole.count && numel_of(x) != 1;
  }
  return !p->broadcasts || plan_rows(tape, y, p);
}

static tg_dtype result_type(const node *y) {
  if (y->op->elementwise->gives_bool) return TG_BOOL;
  const tg_dtype last = y->in[y->input_count - 1]->dtype;
  return is_float(last) ? last : tgi_common_type(y);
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
  if (!tgi_give_value(tape, y, result_type(y), shape) || !rule->saves_slope) return;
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

tg_tensor tgi_elementwise_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  tg_tensor result = TG_NONE;
  y->op->elementwise->on_tape(&(recording_call){tape, y, input, grad, &result});
  if (is_none(result)) return tgi_fail(tape, TG_ERROR_ARGUMENT, "%s has no slope for input %d", y->op->name, input);
  return tgi_sum_to(result, shape_of(y->in[input]));
}
