// Scaled dot-product attention: shapes and masks. attention_tiles.simd.c does the arithmetic.
#include "ops/nn/attention.h"

#include <math.h>

#include "engine/simd/dispatch.h"
#include "ops/core/run.h"

KERNEL_TABLE(attention_forward, tg_tape *, const attention_call *);
KERNEL_TABLE(attention_backward, tg_tape *, const attention_call *);
KERNEL_TABLE(merge_masks, void *, const bool *, const void *, int64_t);

// For a y that has elements. It fails the tape if memory runs out.
static attention_call call_for(tg_tape *tape, const node *y) {
  const tg_dims *q = shape_of(y->in[QUERY]), *v = shape_of(y->in[VALUE]);
  attention_call call = {*(const attention_settings *)capture_of(y),
                         .heads = tgi_span(q, 0, q->count - 2),
                         .group = q->count > 2 ? from_end(q, 3) / from_end(v, 3) : 1,
                         .queries = from_end(q, 2),
                         .keys = from_end(v, 2),
                         .dim = from_end(q, 1),
                         .values = from_end(v, 1),
                         .in = {data_of(y->in[QUERY]), data_of(y->in[KEY]), data_of(y->in[VALUE])},
                         .scores = ending_in(*q, from_end(q, 2), from_end(v, 2))};
  if (call.settings.dropout) call.dropout = (dropout_mask){call.settings.dropout, stream_of(y->in[DRAWN])};
  const node *seen = y->in[SEEN];
  void *mask = is_absent(seen) ? NULL : tgi_scratch(tape, numel_of(seen), size_of(y->dtype));
  if (!mask) return call;
  DISPATCH(merge_masks, tape, y->dtype)(mask, data_of(seen), data_of(y->in[MASK]), numel_of(seen));
  call.in[MASK] = mask;
  call.mask_strides = tgi_broadcast_strides(shape_of(seen), &call.scores);
  return call;
}

static bool has_no_work(const node *y) { return !numel_of(y) || !numel_of(y->in[VALUE]); }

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
  if (has_no_work(y)) {
    tgi_fill(data_of(y), y->dtype, numel_of(y), 0);
    return;
  }
  attention_call call = call_for(tape, y);
  call.result = data_of(y);
  if (!failed(tape)) DISPATCH(attention_forward, tape, y->dtype)(tape, &call);
}

static void run_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  if (has_no_work(y)) {
    for (int i = 0; i <= MASK; i++) tgi_ready_to_add(into[i], y->in[i]);
    return;
  }
  attention_call call = call_for(tape, y);
  call.result = (void *)grad;
  for (int i = 0; i < MASK; i++) call.into[i] = into[i];
  if (into[MASK].data)
    call.into[MASK].data = tgi_scratch(tape, call.heads * call.queries * call.keys, size_of(y->dtype));
  if (!failed(tape)) DISPATCH(attention_backward, tape, y->dtype)(tape, &call);
  if (!failed(tape)) tgi_unbroadcast(tape, call.into[MASK].data, &call.scores, 1, y->in[MASK], into[MASK]);
}

OPERATION(attention_op) = {.name = "attention",
                           .shape = run_shape,
                           .forward = run_forward,
                           .capture_size = sizeof(attention_settings),
                           .backward = run_backward,
                           .reads = ALL_INPUTS,
                           .definition = tgi_attention_definition,
                           .write_c = tgi_attention_c,
                           .unpromoted = INPUT(SEEN) | INPUT(DRAWN),
                           .optional = INPUT(MASK) | INPUT(SEEN) | INPUT(DRAWN)};

// ---- Checks ----

static int64_t heads_of(const tg_dims *shape) { return shape->count > 2 ? from_end(shape, 3) : 1; }
static bool are_shared(int64_t heads, int64_t by) { return heads > 0 && by > heads && by % heads == 0; }

// x with the leading sizes of the scores, except that it has `heads` heads.
static tg_tensor with_leading_sizes(tg_tensor x, const tg_dims *own, const tg_dims *scores, int64_t heads) {
  tg_dims shape = ending_in(*scores, from_end(own, 2), from_end(own, 1)), broadcast = shape;
  if (shape.count > 2) {
    shape.at[shape.count - 3] = heads;
    broadcast.at[shape.count - 3] = heads_of(own) == 1 ? heads : heads_of(own);
  }
  return tgi_repeat_heads(tgi_same_shape(&broadcast, own) ? x : tg_broadcast_to(x, broadcast), &shape);
}

// Gives q, k and v the same leading sizes, except that k and v may share their heads. Finds the shape of the scores.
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
      if (back == 3 && are_shared(heads_of(shapes[i]), heads_of(shapes[QUERY]))) continue;
      int64_t *size = &scores->at[scores->count - back];
      if (*size == 1) *size = from_end(shapes[i], back);
      if (from_end(shapes[i], back) != 1 && from_end(shapes[i], back) != *size)
        problem = back == 3 ? "the leading sizes do not broadcast, nor do the heads of k and v divide those of q"
                            : "the leading sizes do not broadcast";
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
  const int64_t of_k = heads_of(shapes[KEY]), of_v = heads_of(shapes[VALUE]), most = larger(of_k, of_v);
  const bool share = are_shared(most, heads_of(scores)) && most % smaller(of_k, of_v) == 0;
  for (int i = QUERY; i <= VALUE; i++) {
    in[i] = with_leading_sizes(in[i], shapes[i], scores, i != QUERY && share ? most : heads_of(scores));
  }
  int64_t count;
  return !failed(tape) && tgi_check_shape(tape, scores, &count);
}

// Where the mask lets a key be seen.
static tg_tensor seen_under(tg_tape *tape, tg_tensor mask, const tg_dims *scores) {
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
  return is_float(n->dtype) ? tg_ne_scalar(mask, -INFINITY) : mask;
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
  const int64_t offset = larger(-from_end(&scores, 2), smaller(options.query_offset, from_end(&scores, 1)));
  attention_settings settings = {options.causal, options.causal ? offset : 0, options.scale, options.dropout};
  if (!settings.scale) settings.scale = 1 / sqrt((double)larger(from_end(&shape, 1), 1));
  if (!is_none(options.mask)) {
    in[SEEN] = seen_under(tape, options.mask, &scores);
    if (is_float(tg_dtype_of(options.mask))) in[MASK] = options.mask;
  }
  if (options.dropout) in[DRAWN] = tgi_draw(tape, DRAW_MASK);
  return tgi_run(tape, &attention_op, in, ATTENTION_INPUTS, &settings);
}
