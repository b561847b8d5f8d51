// Attention for one query at a time, with keys in the lanes. It serves decoding, which has too few queries to fill a
// panel. It also serves wherever a NaN or an infinity is about, since it skips a hidden key, where a product of
// matrices multiplies it by 0.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "ops/core/row_words.h"
#include "ops/linalg/panel.h"
#include "ops/nn/attention.h"

typedef struct {
  int64_t keys;  // in sight
  const real *q, *k, *v;
  const real *mask;  // or null
  int64_t mask_step;
  real *weights, *factors, *slopes;  // one for each key; the factors are dropout's, or null
} query;

static bool is_seen(const query *one, int64_t key) {
  return !one->mask || one->mask[key * one->mask_step] != -INFINITY;
}
static real factor_of(const query *one, int64_t key) {
  return !is_seen(one, key) ? 0 : one->factors ? one->factors[key] : 1;
}

// to[key] = the dot product of x and that key's row
static void dot_with_keys(const tg_tape *tape, real *to, const real *x, const real *rows, int64_t keys, int64_t size) {
  tgi_multiply_here(tape, REAL_DTYPE,
                    &(product){1, keys, size, row_major(x, size), transposed(row_major(rows, size)), to, keys});
}

static void add_multiple(real *to, real factor, const real *row, int64_t size) {
  FOR_EACH_VECTOR(size, v_put_part(to + i, factor * v_load_part(row + i, left), left, true););
}

// Scores that are all -inf give zeros.
static void softmax(real *scores, int64_t keys) {
  const vec hidden = v_number(-INFINITY);
  vec most = hidden, sum = {0};
  FOR_EACH_VECTOR(keys, most = v_max(v_where(v_first_lanes(left), v_load_part(scores + i, left), hidden), most););
  const real largest = v_max_lanes(most), shift = largest == -INFINITY ? 0 : largest;
  FOR_EACH_VECTOR(keys, {
    const vec gap = v_load_part(scores + i, left) - shift;
    const mask unseen = v_eq(gap, hidden) | ~v_first_lanes(left);
    const vec e = v_zero_where(unseen, v_decay(v_zero_where(unseen, gap)));
    v_store_part(scores + i, e, left);
    sum += e;
  });
  const real total = v_sum_lanes(sum), inverse = total ? 1 / total : 0;
  FOR_EACH_VECTOR(keys, v_store_part(scores + i, v_load_part(scores + i, left) * inverse, left););
}

static query weigh_keys(const tg_tape *tape, const attention_call *a, int64_t row, real *room) {
  const int64_t first_key = row / a->queries / a->group * a->keys;
  query one = {keys_in_sight(a, row % a->queries),
               (const real *)a->in[QUERY] + row * a->dim,
               (const real *)a->in[KEY] + first_key * a->dim,
               (const real *)a->in[VALUE] + first_key * a->values,
               .weights = room,
               a->dropout.p ? room + a->keys : NULL,
               room + 2 * a->keys};
  if (a->in[MASK]) {
    one.mask = (const real *)a->in[MASK] + mask_offset(a, row);
    one.mask_step = from_end(&a->mask_strides, 1);
  }
  real *scores = one.weights;
  const real scale = (real)a->settings.scale;
  dot_with_keys(tape, scores, one.q, one.k, one.keys, a->dim);
  FOR_EACH_VECTOR(one.keys, v_store_part(scores + i, v_load_part(scores + i, left) * scale, left););
  for (int64_t j = 0; one.mask && j < one.keys; j++) {
    scores[j] = is_seen(&one, j) ? scores[j] + one.mask[j * one.mask_step] : -INFINITY;
  }
  softmax(scores, one.keys);
  if (one.factors) THIS_INSTANCE(dropout_factors)(a->dropout, row * a->keys, one.keys, one.factors);
  return one;
}

KERNEL(attend_one)(const tg_tape *tape, const attention_call *a, int64_t row, real *room) {
  const query one = weigh_keys(tape, a, row, room);
  real *result = (real *)a->result + row * a->values;
  for (int64_t j = 0; one.factors && j < one.keys; j++) one.weights[j] *= one.factors[j];
  tgi_multiply_here(tape, REAL_DTYPE,
                    &(product){1, a->values, one.keys, row_major(one.weights, one.keys), row_major(one.v, a->values),
                               result, a->values});
  if (are_finite(result, a->values)) return;
  memset(result, 0, (size_t)a->values * sizeof(real));
  for (int64_t j = 0; j < one.keys; j++) {
    if (factor_of(&one, j)) add_multiple(result, one.weights[j], one.v + j * a->values, a->values);
  }
}

static real weighted_mean(const query *one, real centre) {
  double sum = 0;
  for (int64_t j = 0; j < one->keys; j++) sum += one->weights[j] * (one->slopes[j] - centre);
  return (real)sum;
}

KERNEL(attend_one_backward)
(const tg_tape *tape, const attention_call *a, int64_t row, real *room, real *keys, real *values) {
  const query one = weigh_keys(tape, a, row, room);
  const real *grad = (const real *)a->result + row * a->values, scale = (real)a->settings.scale;
  real *q_grad = element_at(a->into[QUERY].data, REAL_DTYPE, row * a->dim);
  real *mask_grad = element_at(a->into[MASK].data, REAL_DTYPE, row * a->keys);
  if (q_grad && !a->into[QUERY].add) memset(q_grad, 0, (size_t)a->dim * sizeof(real));
  if (mask_grad) memset(mask_grad, 0, (size_t)a->keys * sizeof(real));

  dot_with_keys(tape, one.slopes, grad, one.v, one.keys, a->values);
  for (int64_t j = 0; j < one.keys; j++) one.slopes[j] = factor_of(&one, j) ? factor_of(&one, j) * one.slopes[j] : 0;
  const real mean = weighted_mean(&one, 0), rest = weighted_mean(&one, mean);
  for (int64_t j = 0; j < one.keys; j++) {
    if (!is_seen(&one, j)) continue;
    const real of_score = one.weights[j] * (one.slopes[j] - mean - rest), factor = factor_of(&one, j);
    if (mask_grad) mask_grad[j] = of_score;
    if (q_grad) add_multiple(q_grad, of_score * scale, one.k + j * a->dim, a->dim);
    if (keys) add_multiple(keys + j * a->dim, of_score * scale, one.q, a->dim);
    if (values && factor) add_multiple(values + j * a->values, one.weights[j] * factor, grad, a->values);
  }
}

// to = `added`, or 0 if that is null, where a key is seen, and -inf elsewhere
KERNEL(merge_masks)(void *to, const bool *seen, const void *added, int64_t count) {
  FOR_EACH_VECTOR(count, {
    int8_t __attribute__((vector_size(LANES))) bytes = {0};
    memcpy(&bytes, seen + i, (size_t)smaller(left, LANES));
    const vec bias = added ? v_load_part((const real *)added + i, left) : v_number(0);
    v_store_part((real *)to + i, v_where(-__builtin_convertvector(bytes, mask), bias, v_number(-INFINITY)), left);
  });
}

#endif
