// Attention from simpler operations, for its higher derivatives.
#include <math.h>

#include "ops/core/run.h"
#include "ops/nn/attention.h"

tg_tensor tgi_repeat_heads(tg_tensor x, const tg_dims *shape) {
  const tg_dims own = tg_shape(x);
  if (failed(x.tape) || tgi_same_shape(&own, shape)) return x;
  const tg_tensor heads =
      tg_reshape(x, TG_DIMS(tgi_span(&own, 0, own.count - 2), 1, from_end(&own, 2), from_end(&own, 1)));
  return tg_reshape(tg_broadcast_to(heads, TG_DIMS(-1, from_end(shape, 3) / from_end(&own, 3), -1, -1)), *shape);
}

// Where a key is seen, or TG_NONE if all are.
static tg_tensor seen_keys(tg_tape *tape, const node *y, tg_tensor given) {
  const attention_settings *settings = capture_of(y);
  if (!settings->causal) return given;
  const double queries = (double)from_end(shape_of(y), 2), keys = (double)from_end(shape_of(y->in[KEY]), 2);
  const double offset = (double)settings->query_offset;
  const tg_tensor places = tg_unsqueeze(tg_arange(tape, TG_I32, offset, offset + queries, 1), 1);
  const tg_tensor earlier = tg_ge(places, tg_arange(tape, TG_I32, 0, keys, 1));
  return is_none(given) ? earlier : tg_logical_and(given, earlier);
}

// A product would spread a NaN or an infinity in *x to the places that hide it, so they become ones. The result,
// [..., rows, 1], is NaN for each row that had one and 0 for the rest: added to the scores, it reaches those that see
// it.
static tg_tensor take_out_non_finite(tg_tensor *x) {
  const tg_tensor zero = tgi_number(x->tape, tg_dtype_of(*x), 0), is_finite = tg_lt_scalar(tg_abs(*x), INFINITY);
  const tg_tensor rest = tg_sum_over(tg_where(is_finite, zero, *x), TG_DIMS(-1), true);
  *x = tg_where(is_finite, *x, tgi_number(x->tape, tg_dtype_of(*x), 1));
  return tg_sub(rest, rest);
}

static tg_tensor for_each_head(tg_tensor x, const tg_dims *q) {
  const tg_dims own = tg_shape(x), shape = failed(x.tape) ? own : ending_in(*q, from_end(&own, 2), from_end(&own, 1));
  return tgi_repeat_heads(x, &shape);
}

tg_tensor tgi_attention_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const attention_settings *settings = capture_of(y);
  const tg_tensor seen = seen_keys(tape, y, in[SEEN]);
  tg_tensor q = in[QUERY], k = for_each_head(in[KEY], shape_of(y)), v = for_each_head(in[VALUE], shape_of(y));
  tg_tensor of_queries = TG_NONE, of_keys = TG_NONE;
  if (!is_none(seen)) {
    of_queries = take_out_non_finite(&q);
    of_keys = take_out_non_finite(&k);
    of_keys = tg_transpose(tg_add(of_keys, take_out_non_finite(&v)), -1, -2);
  }
  tg_tensor scores = tg_mul_scalar(tg_matmul(q, tg_transpose(k, -1, -2)), settings->scale);
  if (!is_none(in[MASK])) scores = tg_add(scores, in[MASK]);
  if (!is_none(seen)) {
    scores = tg_add(tg_add(scores, of_queries), of_keys);
    scores = tg_where(seen, scores, tgi_number(tape, y->dtype, -INFINITY));
  }
  tg_tensor weights = tg_softmax(scores, -1);
  if (!is_none(seen)) weights = tg_where(seen, weights, tgi_number(tape, y->dtype, 0));  // even in a row of NaN
  if (settings->dropout) weights = tgi_dropout(weights, settings->dropout, in[DRAWN]);
  return tg_matmul(weights, v);
}
