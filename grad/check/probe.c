#include "grad/check/probe.h"

#include "grad/check/confirm.h"
#include "grad/check/diagnosis.h"
#include "grad/check/noise.h"

enum { MOST_ACQUITTALS = 6 };

// A slight fault may be that of an iteration cut short, and any may be the slope on one step of a fine
// staircase. If so the trial is void, since it went by too little noise.
static bool is_void(trial *t, const comparison *fault, double usual) {
  const double gap = fabs(fault->analytic - fault->numeric) / fmax(fabs(fault->numeric), usual);
  const double most = gap < 0.02 ? fmin(1e-3, 1024 * gap) : fault->numeric == 0 || !is_large(t) ? 0x1p-6 : 0;
  subject *s = t->of;
  if (!s->is_opaque || most == 0) return false;
  const bool may_look_wider = gap < 0.02 && t->size < tgi_read_inputs(s, (input_range){0, s->count}, NULL);
  if (!tgi_find_jump(s, t->range, most) && !(may_look_wider && tgi_find_jump(s, (input_range){0, s->count}, most))) {
    return false;
  }
  t->found->verdict = TG_CHECK_ERROR;
  return true;
}

finding tgi_prosecute(trial *t, int64_t k, claim_way how) {
  const comparison c = tgi_confirm(t, k, how);
  if (c.found == DIFFERS && is_open(t) && !is_void(t, &c, t->usual_claim)) tgi_report_element(t, k, c);
  return c.found;
}

static obstacles obstacles_in(const measurement *m, const comparison *c) {
  const bool is_shape = m->rough || !(m->error <= 2 * m->rounding) || !(fabs(c->analytic - c->numeric) <= c->tolerance);
  return (obstacles){!m->rough && m->rounding > m->error / 8 && !(SAFETY * m->error < c->tolerance / 4), is_shape};
}

// ---- Groups ----

// Halves the elements that `direction` moves, down to one whose claim is wrong.
static int64_t narrow(trial *t, const double *direction, claim_way how) {
  int64_t count = 0, first = 0;
  for (int64_t k = 0; k < t->size; k++) count += direction[k] != 0;
  while (is_open(t)) {
    while (direction[first] == 0) first++;
    if (count == 1) break;
    memset(t->steps, 0, (size_t)t->size * sizeof *t->steps);
    int64_t middle = first;
    for (int64_t taken = 0; taken < count / 2; middle++) taken += (t->steps[middle] = direction[middle]) != 0;
    const measurement m = measure(t);
    const bool is_here = tgi_compare(t, &m, how).found == DIFFERS;
    count = is_here ? count / 2 : count - count / 2;
    if (!is_here) first = middle;
  }
  return first;
}

static void follow_up(inquiry *q, const measurement *m, stride by, claim_way how) {
  trial *t = q->trial;
  TEMPORARY_NODES(t->check->tape);
  double *direction = tgi_working_room(t->check->tape, t->size, sizeof *direction);
  if (!direction) return;
  int64_t largest = -1;
  for (int64_t i = 0; i < m->of.size; i++) {
    const int64_t k = input_at(&m->of, i);
    direction[k] = t->steps[k];
    if (t->steps[k] != 0 && (largest < 0 || fabs(t->claims[how][k]) > fabs(t->claims[how][largest]))) largest = k;
  }
  const int64_t suspect = narrow(t, direction, how);
  if (tgi_prosecute(t, suspect, how) == DIFFERS) return;
  if (largest != suspect && tgi_prosecute(t, largest, how) == DIFFERS) return;
  q->acquittals++;
  if (m->moving == 1 || (!is_narrow(t) && !t->of->is_opaque)) return;
  const comparison c = tgi_confirm_along(t, by, direction, how);
  if (c.found == DIFFERS && is_open(t) && !is_void(t, &c, 0)) tgi_report_group(t, largest, c);
}

// The results that are rough along the direction get no upstream gradient, so they spoil nothing. Returns their number.
static int64_t leave_out_rough(trial *t) {
  const measurement m = tgi_weigh(t, (part){.size = t->size});
  const double usual_length = m.length / sqrt((double)larger(m.moving, 1));
  int64_t rough = 0, kept = 0;
  for (int64_t j = 0; j < t->outputs; j++) {
    const bool is_rough = t->weights[j] != 0 && tgi_is_rough(t, j, usual_length);
    t->sample[j] = is_rough ? 0 : t->weights[j];
    rough += is_rough;
    kept += t->sample[j] != 0;
  }
  tgi_use_upstream(t, kept ? t->sample : t->weights);
  return rough;
}

static bool has_pending_step(const inquiry *q, const part *of) {
  for (int64_t i = 0; i < of->size; i++) {
    if (q->trial->steps[input_at(of, i)] != 0 && is_pending(&q->evidence, input_at(of, i))) return true;
  }
  return false;
}

obstacles tgi_probe_group(inquiry *q, stride by, claim_way how, int64_t *rough) {
  trial *t = q->trial;
  tgi_aim_along(t, by, q->signs);
  tgi_take_differences(t, false);
  *rough = leave_out_rough(t);
  obstacles met = {.shape = *rough > 0};
  measurement worst = {0};
  comparison fault = {AGREES};
  double worst_ratio = 0;
  for (int64_t i = 0; i < q->parts.count && is_open(t) && t->claims[STORED]; i++) {
    const measurement m = tgi_weigh(t, part_at(t, &q->parts, i));
    if (!m.moving) continue;
    const comparison c = tgi_compare(t, &m, how);
    const double gap = fabs(c.analytic - c.numeric);
    if (c.found != DIFFERS) tgi_add_evidence(&q->evidence, &m, &c);
    if (c.found == DIFFERS && !(gap / c.tolerance <= worst_ratio))
      worst = m, fault = c, worst_ratio = gap / c.tolerance;
    if (!has_pending_step(q, &m.of)) continue;
    const obstacles here = obstacles_in(&m, &c);
    met = (obstacles){met.rounding || here.rounding, met.shape || here.shape};
  }
  if (fault.found == DIFFERS && q->acquittals < MOST_ACQUITTALS) follow_up(q, &worst, by, fault.how);
  return met;
}

// ---- Single elements ----

// Beside a kink, steps that are long enough for a narrow type fit only on the far side. Returns whether the element is
// at the kink itself, as far as can be told: if the two sides have clear slopes, by whether they differ.
static bool try_each_side(inquiry *q, int64_t k, part of, bool seems_so) {
  trial *t = q->trial;
  double slopes[2] = {NAN, NAN}, errors = 0, reach = 0;
  for (int side = 0; side < 2; side++) {
    for (int factor = 1; factor <= 16 && is_pending(&q->evidence, k); factor *= 4) {
      const double step = t->steps[k] = (side ? 1 : -1) * tgi_aim_at(t, k, (stride){AT_LEAST_ONE, factor});
      tgi_take_differences(t, true);
      measurement m = tgi_weigh(t, of);
      if (isinf(m.error)) return seems_so;
      m.rough = false;  // its error is of first order, and so larger
      const comparison c = tgi_compare(t, &m, best_way(t));
      if (c.found == DIFFERS) {
        slopes[side] = m.slope / step;
        errors += m.error / fabs(step);
        reach = fmax(reach, 3 * fabs(step));
        break;
      }
      tgi_add_evidence(&q->evidence, &m, &c);
      if (m.error > 32 * m.rounding) break;
    }
  }
  if (isnan(slopes[0]) && isnan(slopes[1])) return seems_so;
  // Unless short steps were rough too, the kink may be only near, as zero is to a small number.
  const double claim = t->claims[best_way(t)][k];
  const bool may_be_here = (claim - slopes[0]) * (claim - slopes[1]) < 0 && (t->x[k] == 0 || fabs(t->x[k]) > reach);
  return fabs(slopes[1] - slopes[0]) > SAFETY * errors && (seems_so || may_be_here);
}

void tgi_probe_element(inquiry *q, int64_t k, part of, bool thorough) {
  trial *t = q->trial;
  const evidence *e = &q->evidence;
  obstacles met = {0};
  bool is_kink = false, is_acquitted = false;
  for (int attempt = 0; attempt < STRIDE_COUNT && is_open(t); attempt++) {
    if (!is_worth_trying(t, attempt, met)) continue;
    const double step = tgi_aim_at(t, k, tgi_stride(t, attempt));
    met.rounding |= step == 0 && attempt == 0;
    if (step == 0) continue;
    tgi_take_differences(t, false);
    const measurement m = tgi_weigh(t, of);
    const comparison c = tgi_compare(t, &m, is_acquitted ? best_way(t) : WAY_COUNT);
    if (c.found != DIFFERS) tgi_add_evidence(&q->evidence, &m, &c);
    if (c.found == DIFFERS && !is_acquitted) {
      is_acquitted = true;
      t->frozen[k] = tgi_prosecute(t, k, c.how) == AT_KINK && !(is_narrow(t) && t->of->is_opaque);
    }
    // Long steps may be rough only because they cross zero or a bend. In a narrow type most are long.
    const stride by = tgi_stride(t, attempt);
    const bool is_far = by.factor > 1 || (is_narrow(t) && by.scale != OWN_SIZE);
    is_kink |= c.found == AT_KINK && attempt < FIRST_LONG_STRIDE && !is_far;
    const bool is_sharp =
        c.found == AGREES && (!is_narrow(t) || c.error <= 1e-4 * step * fmax(e->gradient[k], t->usual_claim));
    if (t->frozen[k] || (!is_pending(e, k) && (!thorough || is_sharp))) return;
    const obstacles here = obstacles_in(&m, &c);
    met.shape |= here.shape;
    if (attempt == 0 || attempt >= FIRST_LONG_STRIDE) met.rounding = here.rounding || !m.moved;
  }
  if (!is_open(t) || !is_pending(e, k) || !met.shape) return;
  if ((is_narrow(t) || t->of->is_opaque) && t->check->options.step == 0) is_kink = try_each_side(q, k, of, is_kink);
  t->frozen[k] = is_kink && is_pending(e, k);
}
