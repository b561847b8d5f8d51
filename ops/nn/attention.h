// What the parts of attention share.
#pragma once

#include "engine/operation.h"
#include "ops/nn/dropout.h"

// SEEN is bool, and false where a key is hidden. MASK is added to the other scores, and has the same shape.
enum { QUERY, KEY, VALUE, MASK, SEEN, DRAWN, ATTENTION_INPUTS };
enum { WIDEST_PANEL = 32 };  // of any instruction set

typedef struct {
  int64_t causal, query_offset;
  double scale, dropout;
  void *weights;  // [heads, panels of queries, keys, PANEL], or null if they are not saved
} attention_settings;

typedef struct {
  attention_settings settings;
  dropout_mask dropout;
  int64_t heads;  // the product of q's leading sizes
  int64_t group;  // how many neighbouring heads share one of k and v
  int64_t queries, keys, dim, values;
  const void *in[MASK + 1];      // the mask may be null, and has -inf where a key is hidden
  tg_dims scores, mask_strides;  // [..., queries, keys], and how to read the mask in that shape

  void *result;             // or in the reverse pass, its gradient
  gradient into[MASK + 1];  // the mask's is in the shape of the scores, and is only stored
} attention_call;

// How many keys, from the first on, a query may see.
static inline int64_t keys_in_sight(const attention_call *a, int64_t query) {
  return a->settings.causal ? larger(0, smaller(a->keys, query + a->settings.query_offset + 1)) : a->keys;
}

// Where the mask starts for a query, counted through all heads.
static inline int64_t mask_offset(const attention_call *a, int64_t row) {
  const tg_dims at = tgi_position(&a->scores, row * a->keys);
  int64_t offset = 0;
  for (int axis = 0; axis + 1 < a->scores.count; axis++) offset += at.at[axis] * a->mask_strides.at[axis];
  return offset;
}

static inline int64_t from_end(const tg_dims *shape, int back) { return shape->at[shape->count - back]; }

// `shape` with other sizes along its last two axes.
static inline tg_dims ending_in(tg_dims shape, int64_t rows, int64_t columns) {
  shape.at[shape.count - 2] = rows;
  shape.at[shape.count - 1] = columns;
  return shape;
}

// k or v in `shape`, with each of its heads repeated as often as that takes.
tg_tensor tgi_repeat_heads(tg_tensor x, const tg_dims *shape);
tg_tensor tgi_attention_definition(tg_tape *tape, const node *y, const tg_tensor *in);
void tgi_attention_c(c_writer *w, const node *y);

#if IN_KERNELS
// For one query, counted through all heads. `room` holds 3 `keys` numbers.
KERNEL(attend_one)(const tg_tape *tape, const attention_call *a, int64_t row, real *room);
// It adds to these gradients of its head's keys and values, either of which may be null.
KERNEL(attend_one_backward)
(const tg_tape *tape, const attention_call *a, int64_t row, real *room, real *keys, real *values);

static inline bool are_finite(const real *x, int64_t count) {
  mask bad = {0};
  for (int64_t i = 0; i < count; i += LANES) bad |= v_ne(0 * v_load_part(x + i, count - i), v_number(0));
  return !v_any(bad);
}
#endif
