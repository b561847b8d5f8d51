// The loop that every optimiser's kernel is: load, apply the rule, store.
#pragma once

#include "engine/simd/dispatch.h"
#include "train/optim/optimizer.h"

#if IN_KERNELS

#include "engine/simd/two_arguments.h"

// LANES elements of a parameter, its gradient and its moments. A moment that is not kept reads as 0.
typedef struct {
  vec g, eps, moments[MAX_MOMENTS];
  vec p, direction, divisor;
  bool lifts;
} lanes;

// A rule in two stages. The loop runs the first some way ahead, so that a division never waits for its square root.
typedef struct {
  // Optional: updates the moments before MOMENTUM from g, and sets `direction`, which starts as g, and `divisor`.
  void (*gather)(lanes *x, const void *constants);
  // Updates MOMENTUM and p from those two.
  void (*descend)(lanes *x, const void *constants);
  const void *constants;
} lane_rule;

typedef struct {
  unsigned moments;        // bit i: the rule keeps moment i
  double decay;            // g += decay p, before the rule
  double eps, eps_factor;  // the rule sees their product; 0 unless it keeps ROOT
  bool forgets;            // the old moments before MOMENTUM have no weight
} loop_plan;

// The same, as the loop uses it.
typedef struct {
  unsigned moments;
  bool decays, lifts, forgets;
  vec decay, eps, lifted_eps, up, down;
} loop_constants;

// Arithmetic on subnormal numbers is slow, and a moment with no gradient decays into them. It becomes 0 instead.
INLINE vec flushed(vec moment, vec g) {
  const mask exponent = (mask)moment & (mask)v_number(INFINITY);
  return v_zero_where(v_eq((vec)(exponent | (mask)g), v_number(0)), moment);
}

// ---- Lifting ----
// Beside an ordinary eps, moments near the bottom of the range do not matter. Beside a tiny one they do, and a huge one
// may not fit in `real`. A step is the same if g, eps and the moments are all multiplied by one number, so for such an
// eps each element is, unless it is too large. The sign of its ROOT records that.

// eps keeps a divisor from 0, so it must not round to 0 itself.
INLINE vec v_eps(const loop_plan *plan, double lift) {
  return v_max(v_number(plan->eps * lift * plan->eps_factor), v_number(REAL_MIN));
}

INLINE void gather_lifted(lanes *x, const loop_constants *c, lane_rule rule) {
  const vec one = v_number(1), up = c->up, down = c->down;
  const mask was = (mask)x->moments[ROOT] < 0;
  x->moments[ROOT] = v_abs(x->moments[ROOT]);
  const vec size = larger_size(x->moments[ROOT], x->moments[MEAN]) * v_where(was, one, up);
  const mask is = v_lt(larger_size(size, x->g * up), v_number(REAL_MAX / 4));
#pragma GCC unroll 3
  for (int i = 0; i < MOMENTUM; i++) x->moments[i] *= v_where(was == is, one, v_where(is, up, down));
  x->direction = x->g *= v_where(is, up, one);
  x->eps = v_where(is, c->lifted_eps, x->eps);
  rule.gather(x, rule.constants);
  x->moments[ROOT] = v_where(is, -x->moments[ROOT], x->moments[ROOT]);
}

// ---- The root of a running mean square ----

// Squares are taken this much larger, so that only those of no account beside an ordinary eps underflow.
#define ROOT_SCALE BY_TYPE(0x1p32, 0x1p256)

typedef struct {
  vec old, fresh, root_of_old, root_of_fresh;
} root_weights;

INLINE root_weights root_weights_for(double old, double fresh) {
  const double scale = ROOT_SCALE * ROOT_SCALE;
  return (root_weights){v_number(old * scale), v_number(fresh * scale), v_number(sqrt(old)), v_number(sqrt(fresh))};
}

// ROOT = sqrt(old ROOT^2 + fresh term^2). The divisor is ROOT + eps.
INLINE void update_root(lanes *x, vec term, const root_weights *w) {
  const vec root = x->moments[ROOT], floor = v_number(REAL_MIN);  // which keeps the square from turning subnormal
  const vec square = v_fma(w->fresh * term, term, v_fma(w->old * root, root, floor));
  if (x->lifts || __builtin_expect(v_any(v_gt(square, v_number(REAL_MAX))), 0)) {
    x->moments[ROOT] = flushed(v_hypot(w->root_of_old * root, w->root_of_fresh * term), term);
    x->divisor = x->moments[ROOT] + x->eps;
    return;
  }
  const vec scaled = v_sqrt(square), unscale = v_number(1 / ROOT_SCALE);
  x->moments[ROOT] = scaled * unscale;
  x->divisor = v_fma(scaled, unscale, x->eps);
}

// ---- The loop ----

INLINE void load_moments(const update_call *k, unsigned which, int64_t at, int64_t count, lanes *x) {
#pragma GCC unroll 4
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (which >> i & 1) x->moments[i] = v_load_part((real *)k->moments[i] + at, count);
  }
}

INLINE void store_moments(const update_call *k, unsigned which, int64_t at, int64_t count, const lanes *x, vec input) {
#pragma GCC unroll 4
  for (int i = 0; i < MAX_MOMENTS; i++) {
    const vec moment = i == ROOT ? x->moments[i] : flushed(x->moments[i], input);
    if (which >> i & 1) v_store_part((real *)k->moments[i] + at, moment, count);
  }
}

// What passes from one stage to the other.
typedef struct {
  vec direction, divisor;
} quotient;

INLINE quotient gather_lanes(const update_call *k, const loop_constants *c, lane_rule rule, int64_t at, int64_t count) {
  const unsigned which = c->moments & ~(1U << MOMENTUM);
  lanes x = {v_load_part((const real *)k->grad + at, count), c->eps, .lifts = c->lifts};
  if (c->decays) x.g = v_fma(c->decay, v_load_part((real *)k->value + at, count), x.g);
  x.direction = x.g;
  if (!c->forgets) load_moments(k, which, at, count, &x);  // else their size would keep a tiny g from being lifted
  if (c->lifts) {
    gather_lifted(&x, c, rule);
  } else if (rule.gather) {
    rule.gather(&x, rule.constants);
  }
  store_moments(k, which, at, count, &x, x.g);
  return (quotient){x.direction, x.divisor};
}

INLINE void descend_lanes(const update_call *k, const loop_constants *c, lane_rule rule, int64_t at, int64_t count,
                          quotient q) {
  const unsigned which = c->moments & 1U << MOMENTUM;
  lanes x = {.p = v_load_part((real *)k->value + at, count), .direction = q.direction, .divisor = q.divisor};
  load_moments(k, which, at, count, &x);
  rule.descend(&x, rule.constants);
  v_store_part((real *)k->value + at, x.p, count);
  store_moments(k, which, at, count, &x, q.direction);
}

// Returns how many elements it took.
INLINE int64_t update_whole_vectors(const update_call *k, const loop_constants *c, lane_rule rule) {
  if (k->count < 2 * LANES) return 0;
  quotient first = gather_lanes(k, c, rule, 0, LANES), second = gather_lanes(k, c, rule, LANES, LANES);
  int64_t at = 0;
  for (; at + 3 * LANES <= k->count; at += LANES) {
    descend_lanes(k, c, rule, at, LANES, first);
    first = second;
    second = gather_lanes(k, c, rule, at + 2 * LANES, LANES);
  }
  descend_lanes(k, c, rule, at, LANES, first);
  descend_lanes(k, c, rule, at + LANES, LANES, second);
  return at + 2 * LANES;
}

INLINE void update_loop(const update_call *call, loop_plan plan, lane_rule rule) {
  const update_call k = *call;  // a copy, which stores cannot alias
  const double lift = lift_for(plan.eps, BY_TYPE(TG_F32, TG_F64));
  loop_constants c = {plan.moments, plan.decay != 0, .decay = v_number(plan.decay), .eps = v_eps(&plan, 1)};
  int64_t at = 0;
  if (lift != 0) {
    c.lifts = true, c.forgets = plan.forgets, c.lifted_eps = v_eps(&plan, lift), c.up = v_number(lift),
    c.down = v_number(1 / lift);
  } else {
    // NOLINTNEXTLINE(bugprone-branch-clone,misc-redundant-expression): each is compiled knowing the answer
    at = c.decays ? update_whole_vectors(&k, &c, rule) : update_whole_vectors(&k, &c, rule);
  }
  for (; at < k.count; at += LANES)
    descend_lanes(&k, &c, rule, at, k.count - at, gather_lanes(&k, &c, rule, at, k.count - at));
}

#endif
