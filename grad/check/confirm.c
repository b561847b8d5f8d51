#include "grad/check/confirm.h"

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
    tgi_aim_along(&aimed, by, NULL);
    for (int64_t k = 0; k < t->size; k++) nearby.x[k] += t->x[k];
    memcpy(nearby.steps, t->steps, (size_t)t->size * sizeof(double));
    if (!tgi_evaluate(t->of, t->range, nearby.x, nearby.y)) continue;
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
  if (is_narrow(t)) return !m.moved && is_fragile(t, by, &m, gap / 4);
  return is_fragile(t, by, &m, m.moved ? gap / 8 : gap / 1e4);
}

// Where the numbers of a type are too far apart to show a staircase, or a chain of operations leaves its range.
static bool is_beyond_type(const trial *t, int64_t k, const comparison *fault) {
  const double spacing = fabs(t->x[k]) * tgi_limits_of(t->of->base_type).epsilon;
  const bool is_coarse = spacing > (is_half(t->of->base_type) ? 0x1p-4 : 0x1p-10);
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
  bool is_long;  // the step is many roundings of the numbers near 1 and near x
  bool is_loud;  // and so is its error
} rung;

// Steps of every size, from about the element's own down to a few roundings of it, and the same from about 1.
static int climb_ladder(trial *t, int64_t k, claim_way how, rung *ladder) {
  // With only a few digits, no short step could contradict a long one that had gone past the function's bends.
  const bool is_coarse = noise_of(t) > 1e-4;
  const double top = is_coarse ? 3 : is_narrow(t) ? 128 : 0x1p14, ratio = is_coarse ? 1.45 : is_narrow(t) ? 3.1 : 13;
  const double size = fabs(t->x[k]);
  const bool one_scale_serves = size == 0 || (size > 0.25 && size < 4);
  const int rungs = is_large(t) && !is_narrow(t) ? RUNGS / 2 : RUNGS;
  const int count = t->check->options.step > 0 ? 1 : one_scale_serves ? rungs : 2 * rungs;
  for (int i = 0; i < count; i++) {
    rung *r = &ladder[i];
    const stride by = {i < rungs                                ? OWN_SIZE
                       : is_narrow(t) && t->usual_size < 0x1p-8 ? USUAL_SIZE
                                                                : ONE,
                       top / pow(ratio, i % rungs * (rungs < RUNGS ? 2 : 1))};
    measurement m;
    r->seen = tgi_compare_element(t, k, by, how, &m);
    if (m.rippled && r->seen.found == DIFFERS) r->seen.found = AT_KINK;
    r->moved = m.moved;
    r->rough = m.rough;
    r->step = t->steps[k];
    r->is_long = r->step > 16 * noise_of(t) * fmax(size, 1);
    r->is_loud = r->is_long && r->seen.error * r->step > 16 * noise_of(t);
  }
  return count;
}

static bool contests(const trial *t, const rung *r, const rung *witness) {
  const comparison *fault = &witness->seen;
  const double gap = fabs(fault->analytic - fault->numeric);
  if (r->seen.found == DIFFERS) return false;
  // A long step that has met a bend or a jump says nothing of a slope that a shorter one has followed.
  if (r->rough && r->step > witness->step && witness->step <= 1 && witness->moved && r->seen.error > gap / 64)
    return false;
  // Of two rungs that contradict each other, one has misjudged its error. The claim gets the benefit of that doubt.
  if (isfinite(r->seen.error) && (r->moved || r->is_long) && !are_consistent(&r->seen, fault)) return true;
  // From far off, a staircase or a ripple is a smooth slope. It shows in the roughness of shorter steps.
  const bool is_likely = witness->step > 1 || (fault->analytic == 0 && !t->of->is_opaque);
  const double telling = is_likely ? 0 : fmax(fabs(fault->numeric), fabs(fault->analytic));
  return r->rough && r->is_loud && r->step < witness->step && r->seen.error > telling;
}

// Whether a rung differs from the claim, another bears it out, and none contests it.
static bool is_witness(const trial *t, const rung *r, const rung *ladder, int count) {
  bool is_borne_out = count == 1;
  for (const rung *other = ladder; other < ladder + count; other++) {
    if (other == r) continue;
    if (contests(t, other, r)) return false;
    is_borne_out |= other->seen.found == DIFFERS && other->moved == r->moved && are_consistent(&r->seen, &other->seen);
  }
  return r->seen.found == DIFFERS && is_borne_out;
}

comparison tgi_confirm(trial *t, int64_t k, claim_way how) {
  rung ladder[LADDER];
  const int count = climb_ladder(t, k, how, ladder);
  const rung *best = NULL;
  comparison cleared = {UNCLEAR, how};
  for (const rung *r = ladder; r < ladder + count; r++) {
    if (r->seen.found == AGREES || (r->seen.found == AT_KINK && cleared.found != AGREES)) cleared = r->seen;
    if (!is_witness(t, r, ladder, count)) continue;
    if (!best || (r->moved == best->moved ? r->seen.error < best->seen.error : r->moved)) best = r;
  }
  if (!best) return cleared;
  comparison fault = best->seen;
  if (is_beyond_type(t, k, &fault) || is_hidden_kink(t, k, &fault)) fault.found = AT_KINK;
  return fault;
}

comparison tgi_confirm_along(trial *t, stride by, const double *signs, claim_way how) {
  comparison c = {UNCLEAR, how};
  measurement m;
  if (by.factor > 1) by = tgi_stride(t, 0);
  double least = INFINITY, most = 0;
  for (int round = 0; round < 4; round++) {
    tgi_aim_along(t, (stride){by.scale, by.factor / (1 + round % 2)}, signs);
    m = measure(t);
    c = tgi_compare(t, &m, how);
    if (c.found != DIFFERS) return c;
    least = fmin(least, fabs(c.analytic - c.numeric) / m.length);
    most = fmax(most, fabs(c.analytic - c.numeric) / m.length);
  }
  if (most > 1.5 * least)
    c.found = UNCLEAR;  // a fault's gap is in proportion to the steps; a bend's or a jump's is not
  // Slopes far too small to matter, as where a formula saturates, add up too.
  const double gap = fabs(c.analytic - c.numeric);
  if (gap < 1e-4 * t->usual_claim * m.length * sqrt((double)m.moving)) c.found = UNCLEAR;
  if (c.found == DIFFERS && is_fragile(t, by, &m, gap / 4)) c.found = AT_KINK;
  return c;
}

// Whether a result jumps when the zeros in the constant inputs, which no trial moves, are lifted by the least amount.
static bool jumps_with_a_constant(const trial *t) {
  const subject *s = t->of;
  tg_tape *tape = t->check->tape;
  for (int i = 0; i < s->count; i++) {
    const node *x = given_input(s, i);
    s->moved[i] = s->given[i];
    double *values = x->needs_grad || !is_float(x->dtype) ? NULL : tgi_working_room(tape, numel_of(x), sizeof *values);
    if (!values || !numel_of(x)) continue;
    tgi_convert(values, TG_F64, data_of(x), x->dtype, numel_of(x));
    for (int64_t k = 0; k < numel_of(x); k++) values[k] = values[k] == 0 ? tgi_limits_of(x->dtype).least : values[k];
    s->moved[i] = tgi_from_doubles(tape, x->dtype, shape_of(x), values);
  }
  const node *y = node_of(tape, tgi_run_subject(s, s->moved, false));
  tgi_forgive(tape);
  for (int64_t j = 0; y && j < smaller(t->outputs, numel_of(y)); j++) {
    if (t->weights[j] != 0 && !(fabs(tgi_read(data_of(y), y->dtype, j) - t->y[j]) <= 0.1 * greater(1, fabs(t->y[j]))))
      return true;
  }
  return false;
}

bool tgi_has_kink_elsewhere(const trial *t) {
  subject *s = t->of;
  if (s->order == 1 && (s->is_opaque || s->function)) return false;
  TEMPORARY_NODES(t->check->tape);
  if (jumps_with_a_constant(t)) return true;
  tg_check_report unused;
  trial all;
  if (!tgi_start_trial(&all, s, (input_range){0, s->count}, &unused)) return false;
  tgi_aim_along(&all, tgi_stride(&all, 2), NULL);
  return measure(&all).rough;
}
