#include "grad/check/judge.h"

#include <string.h>

// An error estimate is one sample of the error, so it is given this much room.
static const double SAFETY = 4;
// Differences whose error is a larger share of the gradient than this prove nothing.
static const double ROUGHEST = 0.01;

static tg_dtype type_of_way(const trial *t, claim_way how) {
  return is_wide(how) ? t->of->base_type : t->of->given_type;
}

// The relative error that a right closure may have, before cancellation.
static double rounding_of(const trial *t, claim_way how) {
  const tg_dtype dtype = type_of_way(t, how);
  const double roundings = dtype == TG_F64 ? 256 : dtype == TG_F32 ? 32 : 4;
  return roundings * tgi_limits_of(dtype).epsilon + (is_wide(how) ? 0 : 4 * t->drift);
}

// A claim along t->steps.
typedef struct {
  double sum, size, span;  // size: of the sum's terms. span: of the steps.
} projection;

static projection project(const trial *t, const double *claim) {
  projection p = {0};
  root_sum size = {0};
  for (int64_t k = 0; k < t->size; k++) {
    if (t->steps[k] == 0) continue;
    p.sum += claim[k] * t->steps[k];
    p.span += fabs(t->steps[k]);
    add_square(&size, claim[k] * t->steps[k]);
  }
  p.size = root_of_sum(size);
  return p;
}

// Inf or NaN is the right answer where the gradient overflows its type, and no wrong one beside undefined results.
static bool may_be_non_finite(const trial *t, const measurement *m, const projection *p, claim_way how) {
  const double steepest = fmax(m->steepest, m->size) / p->span;
  return t->undefined || t->has_undefined_input || (t->has_mask && !m->moved) ||
         steepest > tgi_limits_of(type_of_way(t, how)).most / 256;
}

// What rounding can do to a claim beyond its last digits. A formula such as 1 - y^2 or p - 1 is only good to a few
// roundings of 1, however small the gradient. Cancellation and poor conditioning are measured, if they must be.
static bool is_within_rounding(trial *t, const measurement *m, claim_way how, double excess) {
  const double spread = sqrt(fmax(1, (double)t->outputs / (double)t->size));
  excess -= rounding_of(t, how) / 4 * t->usual_weight * m->length * spread * t->gain;
  if (excess <= 0) return true;
  tgi_measure_unrest(t, how);
  return excess <= 2 * SAFETY * project(t, t->unrest).size;
}

comparison tgi_compare(trial *t, const measurement *m, claim_way how) {
  const tg_check_options *options = &t->check->options;
  const projection p = project(t, t->claims[how]);
  comparison c = {m->rough ? AT_KINK : UNCLEAR, how, p.sum, m->slope, m->error};
  if (p.span == 0 || !isfinite(m->error) || !isfinite(m->slope)) return c;
  // A gradient of zero is resolved once the error is small beside any ordinary slope.
  double ordinary = (t->of->base_type == TG_F64 ? 1e-4 : 1e-2) * m->length;
  if (t->usual_slope > 0) ordinary = 10 * t->usual_slope * p.span;
  const double size = fmax(m->size, fabs(m->slope));
  const bool is_resolved =
      m->error <= ROUGHEST * fmax(size, ordinary) || (!m->moved && p.size == 0 && t->usual_slope == 0);
  if (m->rough && !is_resolved) return c;
  if (!isfinite(p.sum)) {
    if (may_be_non_finite(t, m, &p, how))
      c.found = AT_KINK;
    else if (is_resolved || !m->moved)
      c.found = DIFFERS;
    return c;
  }

  const double gap = fabs(p.sum - m->slope);
  const bool is_chosen = options->relative_tolerance > 0 || options->absolute_tolerance > 0;
  const double allowed =
      is_chosen ? options->relative_tolerance * size + options->absolute_tolerance * p.span
                : rounding_of(t, how) * (size + p.size) + tgi_limits_of(type_of_way(t, how)).least * p.span;
  const bool may_be_missing =
      t->usual_slope > 0 && m->moved && p.size == 0 && m->error > ROUGHEST * t->usual_slope * p.span;
  const double excess = gap - SAFETY * m->error - allowed;
  if (excess > 0 && (is_chosen || !is_within_rounding(t, m, how, excess))) {
    c.found = DIFFERS;
  } else if (is_resolved && !may_be_missing && (excess <= 0 || gap <= ROUGHEST * size || !m->moved)) {
    c.found = AGREES;
  }
  return c;
}

comparison tgi_compare_all(trial *t, const measurement *m) {
  comparison first = {.how = WAY_COUNT};
  for (claim_way how = 0; how < WAY_COUNT; how++) {
    if (!t->claims[how]) continue;
    const comparison c = tgi_compare(t, m, how);
    if (c.found == DIFFERS) return c;
    if (first.how == WAY_COUNT) first = c;
  }
  return first;
}

stride tgi_stride(const trial *t, int attempt) {
  const bool is_f64 = t->of->base_type == TG_F64;
  const double far = is_f64 ? 1024 : 8;
  const stride strides[STRIDE_COUNT] = {{AT_LEAST_ONE, 1},
                                        {OWN_SIZE, 1},
                                        {OWN_SIZE, 1 / far},
                                        {ONE, 1},
                                        {AT_LEAST_ONE, far},
                                        {RESULT_SIZE, is_f64 ? 1 : 64},
                                        {OWN_SIZE, is_f64 ? 0x1p-20 : 0x1p-8}};
  return strides[attempt];
}

static comparison compare_element(trial *t, int64_t k, stride by, claim_way how, measurement *taken) {
  const double step = tgi_aim_at(t, k, by);
  if (step == 0) return (comparison){UNCLEAR, how, .error = INFINITY};
  const measurement m = measure(t);
  const comparison c = how == WAY_COUNT ? tgi_compare_all(t, &m) : tgi_compare(t, &m, how);
  *taken = m;
  return (comparison){c.found, c.how, t->claims[c.how][k], c.numeric / step, c.error / step};
}

comparison tgi_examine(trial *t, int64_t k, claim_way how, int attempts) {
  comparison best = {isfinite(t->x[k]) ? UNCLEAR : AT_KINK};
  for (int attempt = 0; attempt < attempts && isfinite(t->x[k]); attempt++) {
    measurement m;
    const comparison c = compare_element(t, k, tgi_stride(t, attempt), how, &m);
    // In a narrow type, another stride may do much better.
    const bool is_sharp = t->of->base_type == TG_F64 || c.error <= 1e-4 * fmax(fabs(c.numeric), 4 * t->usual_slope);
    if (c.found == DIFFERS || (c.found == AGREES && is_sharp)) return c;
    if (c.found == AGREES ? best.found != AGREES || c.error < best.error : best.found == UNCLEAR) best = c;
  }
  return best;
}

// ---- Confirming a fault ----

// Some kinks lie off every axis: the median of three equal numbers ignores each of them alone. They show as a change
// in the slope along t->steps when all the elements are first moved a little. Leaves t->steps as they were.
static bool is_fragile(trial *t, stride by, const measurement *here, double change) {
  tg_tape *tape = t->check->tape;
  const uint32_t start = tape->count;
  trial nearby = *t;
  nearby.x = tgi_working_room(tape, t->size, sizeof(double));
  nearby.steps = tgi_working_room(tape, t->size, sizeof(double));
  nearby.y = tgi_working_room(tape, t->outputs, sizeof(double));
  bool fragile = false;
  for (int round = 0; round < 3 && !fragile && !failed(tape); round++) {
    trial aimed = *t;
    aimed.steps = nearby.x;
    tgi_aim_anywhere(&aimed, by, NULL);
    for (int64_t k = 0; k < t->size; k++) nearby.x[k] += t->x[k];
    memcpy(nearby.steps, t->steps, (size_t)t->size * sizeof(double));
    if (!tgi_evaluate(t->of, t->input, nearby.x, nearby.y)) continue;
    const measurement there = measure(&nearby);
    fragile =
        isfinite(there.error) && fabs(there.slope - here->slope) + there.error > change + 2 * SAFETY * here->error;
  }
  tgi_truncate(tape, start);
  return fragile;
}

static bool is_hidden_kink(trial *t, int64_t k, const comparison *fault) {
  const stride by = {OWN_SIZE, 1};
  const double gap = fabs(fault->analytic - fault->numeric) * tgi_aim_at(t, k, by);
  const measurement m = measure(t);
  if (t->size == 1 || !isfinite(m.error) || !isfinite(gap)) return false;
  if (t->of->base_type != TG_F64) return !m.moved && is_fragile(t, by, &m, gap / 4);
  return is_fragile(t, by, &m, m.moved ? gap / 8 : gap / 1e4);
}

// Where the numbers of a type are too far apart to show a staircase, or a chain of operations leaves its range.
static bool is_beyond_type(const trial *t, int64_t k, const comparison *fault) {
  const bool is_coarse = fabs(t->x[k]) * tgi_limits_of(t->of->base_type).epsilon > 0x1p-10;
  if (is_coarse && (fault->analytic == 0 || fabs(fault->numeric) <= SAFETY * fault->error)) return true;
  const tg_dtype dtype = type_of_way(t, fault->how);
  const bool has_other_witness = dtype == TG_F64 || t->of->wide;
  return !t->of->node && has_other_witness && t->extremity > log2(tgi_limits_of(dtype).most) / 5;
}

static bool are_consistent(const comparison *a, const comparison *b) {
  return fabs(a->numeric - b->numeric) <= SAFETY * (a->error + b->error);
}

enum { RUNGS = 11, LADDER = 2 * RUNGS };
typedef struct {
  comparison seen;
  double step;
  bool moved, rough;
  bool is_long;  // is_long: the step is many roundings of the numbers near 1 and near x
} rung;

// The most exact rung that differs from the claim and that another one bears out. Null if there is none.
static const rung *best_witness(const rung *ladder, int count) {
  const rung *best = NULL;
  for (const rung *r = ladder; r < ladder + count; r++) {
    bool borne_out = count == 1;
    for (const rung *other = ladder; other < ladder + count; other++) {
      borne_out |= other != r && other->seen.found == DIFFERS && other->moved == r->moved &&
                   are_consistent(&r->seen, &other->seen);
    }
    if (r->seen.found != DIFFERS || !borne_out) continue;
    if (!best || (r->moved == best->moved ? r->seen.error < best->seen.error : r->moved)) best = r;
  }
  return best;
}

// Steps of every size, from about the element's own down to a few roundings of it, and the same from about 1.
static int climb_ladder(trial *t, int64_t k, claim_way how, rung *ladder) {
  const bool is_f64 = t->of->base_type == TG_F64;
  const double top = is_f64 ? 0x1p14 : 128, ratio = is_f64 ? 13 : 3.1, size = fabs(t->x[k]);
  const bool one_scale_serves = size == 0 || (size > 0.25 && size < 4);
  const int count = t->check->options.step > 0 ? 1 : one_scale_serves ? RUNGS : LADDER;
  for (int i = 0; i < count; i++) {
    rung *r = &ladder[i];
    const stride by = {i < RUNGS ? OWN_SIZE : ONE, top / pow(ratio, i % RUNGS)};
    measurement m = {0};
    r->seen = compare_element(t, k, by, how, &m);
    r->moved = m.moved;
    r->rough = m.rough;
    r->step = t->steps[k];
    r->is_long = r->step > 16 * tgi_limits_of(t->of->base_type).epsilon * fmax(size, 1);
  }
  return count;
}

static bool contests(const rung *r, const rung *witness) {
  const comparison *fault = &witness->seen;
  if (r->seen.found == DIFFERS) return false;
  // Of two rungs that contradict each other, one has misjudged its error. The claim gets the benefit of that doubt.
  if (isfinite(r->seen.error) && (r->moved || r->is_long) && !are_consistent(&r->seen, fault)) return true;
  // From far off, a staircase or a ripple is a smooth slope. It shows in the roughness of shorter steps.
  const double telling = witness->step > 1 ? fabs(fault->analytic - fault->numeric) / (4 * SAFETY)
                                           : fmax(fabs(fault->numeric), fabs(fault->analytic));
  return r->rough && r->is_long && r->step < witness->step && r->seen.error > telling;
}

comparison tgi_confirm(trial *t, int64_t k, claim_way how) {
  rung ladder[LADDER];
  const int count = climb_ladder(t, k, how, ladder);
  const rung *best = best_witness(ladder, count);
  comparison cleared = {UNCLEAR, how};
  bool is_contested = false;
  for (const rung *r = ladder; r < ladder + count; r++) {
    if (r->seen.found == AGREES || (r->seen.found == AT_KINK && cleared.found != AGREES)) cleared = r->seen;
    is_contested |= best && contests(r, best);
  }
  if (!best || is_contested) return cleared;
  comparison fault = best->seen;
  if (is_beyond_type(t, k, &fault) || is_hidden_kink(t, k, &fault)) fault.found = AT_KINK;
  return fault;
}

comparison tgi_confirm_whole(trial *t, stride by, claim_way how) {
  comparison c = {UNCLEAR, how};
  measurement m;
  for (int round = 0; round < 4; round++) {
    // Along the claim's own signs every element's share adds up, so the slope stands far above the rounding.
    tgi_aim_anywhere(t, (stride){by.scale, by.factor / (1 + round % 2)}, t->claims[how]);
    m = measure(t);
    c = tgi_compare(t, &m, how);
    if (c.found != DIFFERS) return c;
  }
  if (is_fragile(t, by, &m, fabs(c.analytic - c.numeric) / 4)) c.found = AT_KINK;
  return c;
}
