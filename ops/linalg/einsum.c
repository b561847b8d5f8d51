// Einstein's sums, as matrix products of two terms at a time.
#include <math.h>
#include <string.h>

#include "ops/core/run.h"
#include "ops/linalg/matmul.h"
#include "ops/linalg/subscripts.h"

// A tensor whose axes have distinct labels and their full sizes. It may be in any shape with the same elements.
typedef struct {
  tg_tensor x;
  label_list labels;
} term;

// ---- Lists of labels ----

static int axis_of(const label_list *list, int label) {
  return (int)((const uint8_t *)memchr(list->at, label, TG_MAX_RANK) - list->at);
}

static label_list within(label_list list, label_set set) {
  label_list kept = {0};
  for (int i = 0; i < list.count; i++) {
    if (set & only(list.at[i])) kept.at[kept.count++] = list.at[i];
  }
  return kept;
}

static label_list joined(label_list a, label_list b, label_list c) {
  for (int i = 0; i < b.count; i++) a.at[a.count++] = b.at[i];
  for (int i = 0; i < c.count; i++) a.at[a.count++] = c.at[i];
  return a;
}

static bool is_in_order(const term *t, label_list order) {
  return memcmp(t->labels.at, order.at, (size_t)order.count) == 0;
}

static tg_dims shape_for(const contraction *c, label_list list) {
  tg_dims shape = {.count = list.count};
  for (int i = 0; i < list.count; i++) shape.at[i] = c->sizes[list.at[i]];
  return shape;
}

static int64_t elements_in(const contraction *c, label_list list) {
  const tg_dims shape = shape_for(c, list);
  return tgi_span(&shape, 0, shape.count);
}

// ---- One term ----

// In the shape that the labels give, once they are in this order.
static tg_tensor arranged(const contraction *c, const term *t, label_list order) {
  const tg_tensor x = tgi_in_shape(t->x, shape_for(c, t->labels));
  tg_dims axes = {.count = order.count};
  for (int i = 0; i < order.count; i++) axes.at[i] = axis_of(&t->labels, order.at[i]);
  return is_in_order(t, order) ? x : tg_permute(x, axes);
}

// Drops the axes that broadcast, and takes the diagonal for a repeated label.
static term term_of(const contraction *c, tg_tensor x, label_list list) {
  const tg_dims shape = tg_shape(x);
  label_set full = 0;
  for (int i = 0; i < shape.count; i++) full |= shape.at[i] == c->sizes[list.at[i]] ? only(list.at[i]) : 0;
  term t = {x, within(list, full)};
  for (int axis = 0; axis < t.labels.count; axis++) {
    const uint8_t label = t.labels.at[axis];
    const int first = axis_of(&t.labels, label);
    if (first == axis) continue;
    t.x = tg_diagonal(arranged(c, &t, t.labels), 0, first, axis);
    t.labels.at[first] = t.labels.at[axis] = LABELS;
    t.labels = joined(within(t.labels, only(LABELS) - 1), (label_list){1, {label}}, (label_list){0});
    axis = -1;
  }
  return t;
}

static term summed(const contraction *c, term t, label_set needed) {
  tg_dims axes = {0};
  for (int i = 0; i < t.labels.count; i++) {
    if (!(needed & only(t.labels.at[i]))) axes.at[axes.count++] = i;
  }
  return axes.count ? (term){tg_sum_over(arranged(c, &t, t.labels), axes, false), within(t.labels, needed)} : t;
}

// ---- Two terms ----

// [batch, rows, columns], or [batch, columns, rows] if t lies that way already.
static tg_tensor as_matrices(const contraction *c, const term *t, label_list batch, label_list rows, label_list columns,
                             bool *is_transposed) {
  *is_transposed = rows.count && columns.count && is_in_order(t, joined(batch, columns, rows));
  const label_list first = *is_transposed ? columns : rows, second = *is_transposed ? rows : columns;
  return tgi_in_shape(arranged(c, t, joined(batch, first, second)),
                      TG_DIMS(elements_in(c, batch), elements_in(c, first), elements_in(c, second)));
}

static term multiplied(const contraction *c, const term *a, const term *b, label_set needed) {
  const label_set shared = set_of(&a->labels) & set_of(&b->labels);
  const label_list batch = within(a->labels, shared & needed), inner = within(a->labels, shared & ~needed);
  const label_list rows = within(a->labels, ~shared), columns = within(b->labels, ~shared);
  bool turned[2];
  const tg_tensor left = as_matrices(c, a, batch, rows, inner, &turned[0]);
  const tg_tensor right = as_matrices(c, b, batch, inner, columns, &turned[1]);
  return (term){inner.count ? tgi_matmul_transposed(left, right, turned[0], turned[1]) : tg_mul(left, right),
                joined(batch, rows, columns)};
}

// ---- The order ----

// The labels of the result, and of every term but two.
static label_set needed_beyond(const contraction *c, const term *terms, int count, int i, int j) {
  label_set needed = set_of(&c->result);
  for (int other = 0; other < count; other++) needed |= other == i || other == j ? 0 : set_of(&terms[other].labels);
  return needed;
}

static double volume_of(const contraction *c, label_set set) {
  double volume = 1;
  for (; set; set &= set - 1) volume *= (double)c->sizes[__builtin_ctzll(set)];
  return volume;
}

typedef struct {
  int i, j;
  label_set needed;
  bool is_outer;  // the two share no label
  double cost;
} pair;

// The pair whose product takes the fewest multiplications and elements. Outer products come last, and one with too many
// axes never.
static pair cheapest_pair(const contraction *c, const term *terms, int count) {
  pair best = {.is_outer = true, .cost = INFINITY};
  for (int j = 1; j < count; j++) {
    for (int i = 0; i < j; i++) {
      const label_set a = set_of(&terms[i].labels), b = set_of(&terms[j].labels),
                      needed = needed_beyond(c, terms, count, i, j);
      const pair p = {i, j, needed, a && b && !(a & b), volume_of(c, a | b) + volume_of(c, (a | b) & needed)};
      const bool is_better = p.is_outer == best.is_outer ? p.cost < best.cost : best.is_outer;
      if (is_better && __builtin_popcountll((a | b) & needed) <= TG_MAX_RANK) best = p;
    }
  }
  return best;
}

// Whether b's own labels come before a's in the result, so that b a needs no permutation where a b would.
static bool goes_first(const contraction *c, const term *b, const term *a) {
  const label_list unshared = within(c->result, set_of(&a->labels) ^ set_of(&b->labels));
  return unshared.count && only(unshared.at[0]) & set_of(&b->labels);
}

tg_tensor tg_einsum(const char *subscripts, const tg_tensor *operands, int count) {
  tg_tape *tape = operands ? tape_among(operands, count) : NULL;
  ENTER(tape);
  contraction c;
  if (failed(tape) || !tgi_read_subscripts(tape, subscripts, operands, count, &c)) return invalid(tape);
  tg_dtype common = TG_BOOL;  // so that no sum or product on the way is rounded to a narrower operand's type
  for (int i = 0; i < count; i++)
    common = tgi_promote_types(common, c.operands[i].count ? tg_dtype_of(operands[i]) : TG_BOOL);
  term terms[MOST_OPERANDS];
  for (int i = 0; i < count; i++)
    terms[i] = term_of(&c, c.operands[i].count ? tg_cast(operands[i], common) : operands[i], c.operands[i]);
  for (int i = 0; i < count; i++) terms[i] = summed(&c, terms[i], needed_beyond(&c, terms, count, i, i));
  while (count > 1 && !failed(tape)) {
    const pair p = cheapest_pair(&c, terms, count);
    if (p.i == p.j) {
      tgi_fail(tape, TG_ERROR_SHAPE, "the product of any two operands would have more than %d axes", TG_MAX_RANK);
      break;
    }
    const term *a = &terms[p.i], *b = &terms[p.j];
    terms[p.i] = goes_first(&c, b, a) ? multiplied(&c, b, a, p.needed) : multiplied(&c, a, b, p.needed);
    terms[p.j] = terms[--count];
  }
  return failed(tape) ? invalid(tape) : arranged(&c, &terms[0], c.result);
}
