// Scaled dot-product attention: shapes and masks. attention_tiles.simd.c does the arithmetic.
#include "ops/nn/attention.h"

#include <math.h>

#include "engine/simd/dispatch.h"
#include "ops/core/run.h"

KERNEL_TABLE(attention_forward, tg_tape *, const attention_call *);
KERNEL_TABLE(attention_backward, tg_tape *, const attention_call *);

static int64_t from_end(const tg_dims *shape, int back) { return shape->at[shape->count - back]; }

// `shape` with other sizes along its last two axes.
static tg_dims ending_in(tg_dims shape, int64_t rows, int64_t columns) {
  shape.at[shape.count - 2] = rows;
  shape.at[shape.count - 1] = columns;
  return shape;
}

static attention_call sizes_of(const node *y) {
  const tg_dims *q = shape_of(y->in[QUERY]), *v = shape_of(y->in[VALUE]);
  return (attention_call){*(const attention_settings *)capture_of(y),
                          .heads = tgi_span(q, 0, q->count - 2),
                          .queries = from_end(q, 2),
                          .keys = from_end(v, 2),
                          .dim = from_end(q, 1),
                          .values = from_end(v, 1),
                          .scores = ending_in(*q, from_end(q, 2), from_end(v, 2))};
}

static attention_call call_for(const node *y) {
  attention_call call = sizes_of(y);
  for (int i = 0; i < ATTENTION_INPUTS; i++) call.in[i] = data_of(y->in[i]);
  if (call.in[DRAWN]) call.dropout = (dropout_mask){call.settings.dropout, stream_of(y->in[DRAWN])};
  if (call.in[MASK]) call.mask_strides = tgi_broadcast_strides(shape_of(y->in[MASK]), &call.scores);
  return call;
}

// Only short rows of weights are saved, so that memory stays linear in the length, and only if the queries fill a
// panel. Dropout would write over them.
static void run_shape(tg_tape *tape, node *y) {
  attention_settings *settings = capture_of(y);
  const tg_dims *q = shape_of(y->in[QUERY]), *v = shape_of(y->in[VALUE]);
  const int64_t queries = from_end(q, 2), keys = from_end(v, 2);
  const tg_dims shape = ending_in(*q, queries, from_end(v, 1));
  settings->weights = NULL;
  if (!tgi_give_value(tape, y, y->in[QUERY]->dtype, &shape) || !numel_of(y)) return;
  const bool are_compact = keys <= 4 * (from_end(q, 1) + from_end(v, 1)) && queries >= 16;
  if (y->needs_grad && are_compact && !settings->dropout) {
    const int64_t panels = tgi_span(q, 0, q->count - 2) * ceil_div(queries, WIDEST_PANEL);
    tgi_give_saved(tape, y, &settings->weights, panels * keys * WIDEST_PANEL, size_of(y->dtype));
  }
}

static void run_forward(tg_tape *tape, node *y) {
  attention_call call = call_for(y);
  call.result = data_of(y);
  if (numel_of(y) && call.keys) {
    DISPATCH(attention_forward, tape, y->dtype)(tape, &call);
  } else {
    tgi_fill(data_of(y), y->dtype, numel_of(y), 0);
  }
}

static void run_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  attention_call call = call_for(y);
  if (!numel_of(y) || !call.keys) {
    for (int i = 0; i < ATTENTION_INPUTS; i++) tgi_ready_to_add(into[i], y->in[i]);
    return;
  }
  call.result = (void *)grad;
  for (int i = 0; i < MASK; i++) call.into[i] = into[i];
  if (into[MASK].data)
    call.into[MASK].data = tgi_scratch(tape, call.heads * call.queries * call.keys, size_of(y->dtype));
  if (!failed(tape)) DISPATCH(attention_backward, tape, y->dtype)(tape, &call);
  if (!failed(tape)) tgi_unbroadcast(tape, call.into[MASK].data, &call.scores, 1, y->in[MASK], into[MASK]);
}

// ---- The same from simpler operations ----

static tg_tensor causal_mask(tg_tape *tape, const attention_call *call) {
  const node *seen = tgi_new_constant(tape, TG_BOOL, &TG_DIMS(call->queries, call->keys));
  if (!seen) return invalid(tape);
  for (int64_t i = 0; i < numel_of(seen); i++) ((bool *)data_of(seen))[i] = i % call->keys <= i / call->keys;
  return handle_of(tape, seen);
}

static tg_tensor attention_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const attention_call call = sizes_of(y);
  const tg_dtype dtype = tg_dtype_of(in[QUERY]);
  const tg_tensor hidden = tgi_number(tape, dtype, -INFINITY);
  tg_tensor scores = tg_mul_scalar(tg_matmul(in[QUERY], tg_transpose(in[KEY], -1, -2)), call.settings.scale);
  if (!is_none(in[MASK])) scores = tg_where(tg_eq(in[MASK], hidden), hidden, tg_add(scores, in[MASK]));
  if (call.settings.causal) scores = tg_where(causal_mask(tape, &call), scores, hidden);
  tg_tensor weights = tg_softmax(scores, -1);
  if (call.settings.dropout) weights = tgi_dropout(weights, call.settings.dropout, in[DRAWN]);
  return tg_matmul(weights, in[VALUE]);
}

OPERATION(attention_op) = {.name = "attention",
                           .shape = run_shape,
                           .forward = run_forward,
                           .capture_size = sizeof(attention_settings),
                           .backward = run_backward,
                           .reads = ALL_INPUTS,
                           .definition = attention_definition,
                           .unpromoted = INPUT(DRAWN),
                           .optional = INPUT(MASK) | INPUT(DRAWN)};

// ---- Checks ----

// Gives q, k and v the same leading sizes, and finds the shape of the scores.
static bool broadcast_inputs(tg_tape *tape, tg_tensor *in, tg_dims *scores) {
  const node *q = node_of(tape, in[QUERY]), *k = node_of(tape, in[KEY]), *v = node_of(tape, in[VALUE]);
  if (!q || !k || !v) return false;
  const tg_dims *shapes[] = {shape_of(q), shape_of(k), shape_of(v)};
  const char *problem = NULL;
  *scores = (tg_dims){(int)larger(shape_of(q)->count, larger(shape_of(k)->count, shape_of(v)->count)),
                      {1, 1, 1, 1, 1, 1, 1, 1}};
  for (int i = QUERY; i <= VALUE; i++) {
    if (shapes[i]->count < 2) problem = "each must be [..., length, dim]";
    for (int back = 3; back <= shapes[i]->count; back++) {
      int64_t *size = &scores->at[scores->count - back];
      if (*size == 1) *size = from_end(shapes[i], back);
      if (from_end(shapes[i], back) != 1 && from_end(shapes[i], back) != *size)
        problem = "the leading sizes do not broadcast";
    }
  }
  if (!problem && from_end(shape_of(q), 1) != from_end(shape_of(k), 1))
    problem = "q and k must have the same last size";
  if (!problem && from_end(shape_of(k), 2) != from_end(shape_of(v), 2)) problem = "k and v must have the same length";
  if (problem) {
    tgi_fail(tape, TG_ERROR_SHAPE, "q %s, k %s and v %s: %s", SHAPE_TEXT(shape_of(q)), SHAPE_TEXT(shape_of(k)),
             SHAPE_TEXT(shape_of(v)), problem);
    return false;
  }
  *scores = ending_in(*scores, from_end(shape_of(q), 2), from_end(shape_of(k), 2));
  for (int i = QUERY; i <= VALUE; i++) {
    const tg_dims shape = ending_in(*scores, from_end(shapes[i], 2), from_end(shapes[i], 1));
    if (!tgi_same_shape(&shape, shapes[i])) in[i] = tg_broadcast_to(in[i], shape);
  }
  int64_t count;
  return !failed(tape) && tgi_check_shape(tape, scores, &count);
}

// The mask as numbers to add. Those made from a bool mask are of q's type, and so promote nothing.
static tg_tensor additive_mask(tg_tape *tape, tg_tensor mask, const tg_dims *scores, tg_dtype q_type) {
  const node *n = node_of(tape, mask);
  if (!n) return invalid(tape);
  bool fits = shape_of(n)->count <= scores->count;
  for (int back = 1; fits && back <= shape_of(n)->count; back++) {
    fits = from_end(shape_of(n), back) == 1 || from_end(shape_of(n), back) == from_end(scores, back);
  }
  if (!fits) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "mask %s does not broadcast to [..., queries, keys], which is %s",
                    SHAPE_TEXT(shape_of(n)), SHAPE_TEXT(scores));
  }
  if (is_integer(n->dtype)) {
    return tgi_fail(tape, TG_ERROR_DTYPE,
                    "the mask is %s; cast it to bool, true where a key is seen, or give floats to add",
                    tg_dtype_name(n->dtype));
  }
  if (is_float(n->dtype)) return mask;
  const tg_dtype dtype = is_float(q_type) ? q_type : TG_F32;
  return tg_where(mask, tgi_number(tape, dtype, 0), tgi_number(tape, dtype, -INFINITY));
}

tg_tensor tg_attention(tg_tensor q, tg_tensor k, tg_tensor v, tg_attention_options options) {
  tg_tape *tape = TAPE_OF(q, k, v);
  ENTER(tape);
  tg_tensor in[ATTENTION_INPUTS] = {q, k, v};
  tg_dims scores;
  if (!broadcast_inputs(tape, in, &scores)) return invalid(tape);
  if (!isfinite(options.scale)) return tgi_fail(tape, TG_ERROR_ARGUMENT, "scale %g must be finite", options.scale);
  if (!(options.dropout >= 0 && options.dropout <= 1))
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "dropout %g must be from 0 to 1", options.dropout);
  const tg_dims shape = tg_shape(q);
  attention_settings settings = {options.causal, options.scale, options.dropout};
  if (!settings.scale) settings.scale = 1 / sqrt((double)larger(from_end(&shape, 1), 1));
  if (!is_none(options.mask)) in[MASK] = additive_mask(tape, options.mask, &scores, tg_dtype_of(q));
  if (options.dropout) in[DRAWN] = tgi_draw(tape, DRAW_MASK);
  return tgi_run(tape, &attention_op, in, ATTENTION_INPUTS, &settings);
}
