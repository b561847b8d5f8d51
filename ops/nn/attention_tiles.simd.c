// The arithmetic of attention, for a panel of queries at a time. The lanes of a vector hold queries, and the panel has
// a row for each key that they may see, so softmax never works across lanes and a causal mask skips half the work.
// Unless the weights were saved, the reverse pass computes them again. Queries that meet a NaN or an infinity are left
// to attention_rows.simd.c.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/parallel.h"
#include "engine/simd/functions.h"
#include "engine/walk.h"
#include "ops/linalg/panel.h"
#include "ops/nn/attention.h"

enum { LEAST_BACKWARD_TILES = 8, FEW_QUERIES = 2 };

typedef struct {
  const tg_tape *tape;
  attention_call a;
  int64_t blocks;  // of queries, in one head
  int64_t parts;   // the partial sums of the gradient of each head of k and v
  int64_t workspace_size;
  real *workspaces;
  real *partial_sums[VALUE + 1];  // all parts but the first
} plan;

// A panel of queries, and the memory to work on it.
typedef struct {
  int64_t head, first, count;
  int64_t row;   // the first query, counted through all heads
  int64_t keys;  // how many any of them may see
  const real *q, *k, *v;
  real *weights, *spare, *factors;  // [keys, PANEL]
  real *narrow;                     // [dim or values, PANEL]
} tile;

// Blocks are taken from both ends in turn, so that under a causal mask any run of them has its fair share of work.
static tile tile_at(const plan *p, int64_t head, int64_t turn, int thread) {
  const attention_call *a = &p->a;
  tile t = {head, (turn % 2 ? p->blocks - 1 - turn / 2 : turn / 2) * PANEL};
  t.count = smaller(PANEL, a->queries - t.first);
  t.row = head * a->queries + t.first;
  t.keys = keys_in_sight(a, t.first + t.count - 1);
  t.q = (const real *)a->in[QUERY] + t.row * a->dim;
  t.k = (const real *)a->in[KEY] + head / a->group * a->keys * a->dim;
  t.v = (const real *)a->in[VALUE] + head / a->group * a->keys * a->values;
  t.weights = p->workspaces + thread * p->workspace_size;
  t.spare = t.weights + a->keys * PANEL;
  t.factors = t.spare + a->keys * PANEL;
  t.narrow = t.factors + a->keys * PANEL;
  if (a->settings.weights) t.weights = (real *)a->settings.weights + (head * p->blocks + turn) * a->keys * PANEL;
  return t;
}

// ---- The three forms of product. Rows of keys and of queries are `size` long. ----

// panel[key, query] = the dot product of their rows
static void dot_rows(const plan *p, const tile *t, real *panel, const real *keys, const real *queries, int64_t size) {
  into_panel(p->tape, t->narrow, queries, size, t->count, size);
  tgi_multiply_here(p->tape, REAL_DTYPE,
                    &(product){t->keys, PANEL, size, row_major(keys, size), row_major(t->narrow, PANEL), panel, PANEL});
}

// each query's row = the sum of panel[key, query] times the key's row
static void mix_keys(const plan *p, const tile *t, gradient queries, const real *panel, const real *keys,
                     int64_t size) {
  const matrix weights = transposed(row_major(panel, PANEL));
  tgi_multiply_here(p->tape, REAL_DTYPE,
                    &(product){t->count, size, t->keys, weights, row_major(keys, size),
                               (real *)queries.data + t->row * size, size, .add = queries.add});
}

// each key's row += the sum of panel[key, query] times the query's row
static void mix_queries(const plan *p, const tile *t, real *keys, const real *panel, const real *queries,
                        int64_t size) {
  tgi_multiply_here(
      p->tape, REAL_DTYPE,
      &(product){t->keys, size, t->count, row_major(panel, PANEL), row_major(queries, size), keys, size, .add = true});
}

// ---- The weights ----

static void load_mask(const plan *p, const tile *t, real *panel) {
  const tg_dims *strides = &p->a.mask_strides;
  const int last = strides->count - 1;
  const real *from = (const real *)p->a.in[MASK] + mask_offset(&p->a, t->row);
  const int64_t rows = strides->at[last] ? t->keys : 1;
  into_panel(p->tape, panel, from, strides->at[last - 1], t->count, rows);
  for (int64_t j = rows; j < t->keys; j++) memcpy(panel + j * PANEL, panel, PANEL * sizeof(real));
}

// Scales and masks the scores of LANES queries, from `lane` on, and takes their softmax. A hidden score may be NaN.
static void softmax_lanes(const plan *p, const tile *t, int64_t lane) {
  real *const scores = t->weights + lane, *const end = scores + t->keys * PANEL;
  const real *added = p->a.in[MASK] ? t->spare + lane : NULL;
  const vec scale = v_number(p->a.settings.scale), hidden = v_number(-INFINITY), zero = v_number(0);
  const int64_t first = t->first + lane + p->a.settings.query_offset;
  const int64_t keys = smaller(t->keys, keys_in_sight(&p->a, t->first + lane + LANES - 1));
  const int64_t seen_by_all = p->a.settings.causal ? first : keys;
  real *const seen_end = scores + keys * PANEL;
  vec most = hidden, sum = zero;
  for (int64_t j = 0; j < keys; j++) {
    vec score = v_load(scores + j * PANEL) * scale;
    if (added) score = v_where(v_eq(v_load(added + j * PANEL), hidden), hidden, score + v_load(added + j * PANEL));
    if (j > seen_by_all) score = v_where(v_first_lanes(j - first), hidden, score);
    v_store(scores + j * PANEL, score);
    most = v_max(score, most);
  }
  most = v_zero_where(v_eq(most, hidden), most);
  for (real *at = scores; at < seen_end; at += PANEL) {
    const vec gap = v_load(at) - most;
    const mask unseen = v_eq(gap, hidden);  // kept from underflowing, which is slow on some processors
    const vec e = v_zero_where(unseen, v_decay(v_zero_where(unseen, gap)));
    v_store(at, e);
    sum += e;
  }
  const vec inverse = v_zero_where(v_eq(sum, zero), 1 / sum);
  for (real *at = scores; at < seen_end; at += PANEL) v_store(at, v_load(at) * inverse);
  for (real *at = seen_end; at < end; at += PANEL) v_store(at, zero);
}

static void compute_weights(const plan *p, const tile *t) {
  dot_rows(p, t, t->weights, t->k, t->q, p->a.dim);
  if (p->a.in[MASK]) load_mask(p, t, t->spare);
  for (int64_t lane = 0; lane < t->count; lane += LANES) softmax_lanes(p, t, lane);
  if (!p->a.dropout.p) return;
  THIS_INSTANCE(dropout_factors)(p->a.dropout, t->row * p->a.keys, t->count * p->a.keys, t->spare);
  into_panel(p->tape, t->factors, t->spare, p->a.keys, t->count, t->keys);
}

static void drop_out(const plan *p, const tile *t, real *panel) {
  for (int64_t i = 0; p->a.dropout.p && i < t->keys * PANEL; i += LANES) {
    v_store(panel + i, v_load(panel + i) * v_load(t->factors + i));
  }
}

static bool hides_keys(const attention_call *a) { return a->settings.causal || a->in[MASK] || a->dropout.p; }

// ---- Forward ----

static void forward_tile(void *context, int64_t index, int thread) {
  const plan *p = context;
  const tile t = tile_at(p, index / p->blocks, index % p->blocks, thread);
  const real *result = (const real *)p->a.result + t.row * p->a.values;
  const bool are_few = p->a.queries <= FEW_QUERIES;
  if (!are_few) {
    compute_weights(p, &t);
    drop_out(p, &t, t.weights);
    mix_keys(p, &t, (gradient){p->a.result, false}, t.weights, t.v, p->a.values);
    if (!hides_keys(&p->a) || are_finite(result, t.count * p->a.values)) return;
  }
  for (int64_t i = 0; i < t.count; i++) {
    if (are_few || !are_finite(result + i * p->a.values, p->a.values))
      THIS_INSTANCE(attend_one)(p->tape, &p->a, t.row + i, t.spare);
  }
}

// Returns the number of threads.
static int make_workspaces(tg_tape *tape, plan *p, int64_t tiles) {
  const attention_call *a = &p->a;
  const double scores = (double)(a->heads * a->queries) * (double)keys_in_sight(a, a->queries - 1);
  const int threads = tgi_threads_for(tiles, scores * (0.5 + (double)(a->dim + a->values) / (5 * LANES)));
  p->workspace_size = (3 * a->keys + larger(a->dim, a->values)) * PANEL;
  p->workspaces = tgi_scratch(tape, p->workspace_size, threads * sizeof(real));
  return threads;
}

KERNEL(attention_forward)(tg_tape *tape, const attention_call *call) {
  _Static_assert(WIDEST_PANEL % PANEL == 0, "saved weights are counted in the widest panels");
  plan p = {tape, *call, ceil_div(call->queries, PANEL)};
  const int threads = make_workspaces(tape, &p, call->heads * p.blocks);
  if (!failed(tape)) tgi_parallel(threads, call->heads * p.blocks, forward_tile, &p);
}

// ---- Backward ----

// For the two halves of a panel, the sum of w (g - centre).
INLINE void weighted_means(const real *w, const real *g, int64_t end, const vec centre[2], vec mean[2]) {
  vec low = {0}, high = {0};
  for (int64_t i = 0; i < end; i += PANEL) {
    low += v_load(w + i) * (v_load(g + i) - centre[0]);
    high += v_load(w + i + LANES) * (v_load(g + i + LANES) - centre[1]);
  }
  mean[0] = low;
  mean[1] = high;
}

// From the gradient g of softmax's result w, that of its argument: w (g - the sum of w g), times `scale`. That sum is
// found in two parts, since where one weight is nearly 1, all of its gradient is in the second. Returns whether all was
// finite.
static bool through_softmax(const tile *t, real *g, real scale) {
  const real *w = t->weights;
  const int64_t end = t->keys * PANEL;
  vec mean[2], rest[2];
  weighted_means(w, g, end, (const vec[2]){0}, mean);
  weighted_means(w, g, end, mean, rest);
  for (int64_t i = 0; i < end; i += PANEL) {
    v_store(g + i, v_load(w + i) * (v_load(g + i) - mean[0] - rest[0]) * scale);
    v_store(g + i + LANES, v_load(w + i + LANES) * (v_load(g + i + LANES) - mean[1] - rest[1]) * scale);
  }
  return !v_any(v_ne(0 * rest[0] + 0 * rest[1], v_number(0)));
}

// Stores the mask's gradient, and only then scales it.
static void pass_mask(const plan *p, const tile *t, real *grad) {
  real *rows =
      memset((real *)p->a.into[MASK].data + t->row * p->a.keys, 0, (size_t)(t->count * p->a.keys) * sizeof(real));
  out_of_panel(p->tape, rows, p->a.keys, grad, t->count, t->keys);
  for (int64_t i = 0; i < t->keys * PANEL; i += LANES) v_store(grad + i, v_load(grad + i) * (real)p->a.settings.scale);
}

static int64_t head_size(const attention_call *a, int input) { return a->keys * (input == KEY ? a->dim : a->values); }

// Where one part adds its gradient of a head of k or v. Null if that is not wanted.
static real *start_sum(const plan *p, int input, int64_t head, int64_t part) {
  const gradient into = p->a.into[input];
  if (!into.data) return NULL;
  const int64_t size = head_size(&p->a, input);
  real *sum =
      (part ? p->partial_sums[input] + (part - 1) * p->a.heads / p->a.group * size : (real *)into.data) + head * size;
  return part || !into.add ? memset(sum, 0, (size_t)size * sizeof(real)) : sum;
}

// Leaves the gradient of the scores in t->spare. False if a product with it could bring NaN to a hidden place.
static bool pass_to_scores(const plan *p, const tile *t, const real *grad) {
  const attention_call *a = &p->a;
  if (!a->settings.weights) compute_weights(p, t);
  dot_rows(p, t, t->spare, t->v, grad, a->values);
  drop_out(p, t, t->spare);
  const bool is_finite = through_softmax(t, t->spare, a->into[MASK].data ? 1 : (real)a->settings.scale);
  return !hides_keys(a) || (is_finite && are_finite(t->q, t->count * a->dim));
}

// A part is some of the panels of the heads that share one head of k and v.
static void backward_part(void *context, int64_t index, int thread) {
  const plan *p = context;
  const attention_call *a = &p->a;
  const int64_t shared = index / p->parts, part = index % p->parts, panels = a->group * p->blocks;
  real *key_sum = start_sum(p, KEY, shared, part), *value_sum = start_sum(p, VALUE, shared, part);
  const real *keys = (const real *)a->in[KEY] + shared * head_size(a, KEY);
  const bool are_keys_safe = !hides_keys(a) || are_finite(keys, keys_in_sight(a, a->queries - 1) * a->dim);
  for (int64_t turn = panels * part / p->parts; turn < panels * (part + 1) / p->parts; turn++) {
    const tile t = tile_at(p, shared * a->group + turn / p->blocks, turn % p->blocks, thread);
    const real *grad = (const real *)a->result + t.row * a->values;
    if (!are_keys_safe || !pass_to_scores(p, &t, grad)) {
      for (int64_t i = 0; i < t.count; i++)
        THIS_INSTANCE(attend_one_backward)(p->tape, a, t.row + i, t.spare, key_sum, value_sum);
      continue;
    }
    if (a->into[MASK].data) pass_mask(p, &t, t.spare);
    if (a->into[QUERY].data) mix_keys(p, &t, a->into[QUERY], t.spare, t.k, a->dim);
    if (key_sum) mix_queries(p, &t, key_sum, t.spare, t.q, a->dim);
    drop_out(p, &t, t.weights);
    if (value_sum) mix_queries(p, &t, value_sum, t.weights, grad, a->values);
  }
}

KERNEL(attention_backward)(tg_tape *tape, const attention_call *call) {
  plan p = {tape, *call, ceil_div(call->queries, PANEL)};
  const int64_t shared = call->heads / call->group;
  p.parts = smaller(ceil_div(call->group * p.blocks, 2), ceil_div(LEAST_BACKWARD_TILES, shared));
  const int threads = make_workspaces(tape, &p, shared * p.parts);
  for (int input = KEY; input <= VALUE; input++) {
    const int64_t size = call->into[input].data ? shared * head_size(call, input) : 0;
    p.partial_sums[input] = tgi_scratch(tape, (p.parts - 1) * size, sizeof(real));
  }
  if (failed(tape)) return;
  tgi_parallel(threads, shared * p.parts, backward_part, &p);
  for (int input = KEY; input <= VALUE; input++) {
    const int64_t size = shared * head_size(call, input);
    for (int64_t part = 0; call->into[input].data && part < p.parts - 1; part++) {
      tgi_store(tape, REAL_DTYPE, call->into[input].data, p.partial_sums[input] + part * size, size, true);
    }
  }
}

#endif
