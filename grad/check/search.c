#include "grad/check/search.h"

#include "grad/check/confirm.h"
#include "grad/check/linearity.h"
#include "grad/check/noise.h"
#include "grad/check/probe.h"

enum {
  FEW_ELEMENTS = 4,       // an input this small is checked element by element
  SAMPLED_ELEMENTS = 16,  // in a narrow type, these are also measured alone, for slight faults
  MANY_INPUTS = 32,       // more are tried as one, since a run costs as much as all of them
  WORK = 1 << 29,         // a trial's limit, in runs times the elements of each
  FEWEST_RUNS = 600,
  RUNS_IN_MEASUREMENT = 6,
};

static int64_t runs_allowed(const trial *t) {
  const int64_t elements = tgi_read_inputs(t->of, (input_range){0, t->of->count}, NULL) + t->outputs;
  return larger(FEWEST_RUNS, WORK / (elements + 512));
}

// ---- First, the input as a whole ----

// No sum can hold a claim that is not finite. The first and last such elements are tried alone, and all are frozen.
static void set_aside_non_finite(trial *t) {
  for (claim_way how = 0; how < WAY_COUNT && is_open(t); how++) {
    int64_t first = -1, last = -1;
    for (int64_t k = 0; t->claims[how] && k < t->size; k++) {
      if (isfinite(t->claims[how][k])) continue;
      t->check->saw_non_finite = true;
      if (t->frozen[k]) continue;
      t->frozen[k] = true;
      last = k;
      if (first < 0) first = k;
    }
    for (int64_t k = first; k >= 0 && is_open(t); k = k < last ? last : -1) {
      if (tgi_examine(t, k, how, 2).found == DIFFERS && !tgi_has_kink_elsewhere(t)) tgi_prosecute(t, k, how);
    }
  }
}

static bool use_weights(inquiry *q) {
  if (!tgi_use_upstream(q->trial, q->trial->weights)) return false;
  tgi_take_weights(&q->evidence);
  return true;
}

// Random directions, with shorter steps for as long as some result has been rough at all of them. Such results are at
// a kink, and lose their weight. Returns an estimate of the elements that go with them.
static int64_t try_directions(inquiry *q) {
  trial *t = q->trial;
  bool *is_smooth = tgi_working_room(t->check->tape, t->outputs, sizeof *is_smooth);
  int64_t kinks = 0, rough;
  const int64_t weighed = t->outputs - t->undefined;
  tgi_fill(q->signs, TG_F64, t->size, NAN);
  for (int attempt = 0; attempt < 5 && is_open(t) && (attempt < 2 || kinks); attempt++) {
    if (attempt == 3 && !is_narrow(t)) continue;  // at steps so short, rounding would hide a kink
    tgi_probe_group(q, tgi_stride(t, attempt), WAY_COUNT, &rough);
    kinks = 0;
    for (int64_t j = 0; j < t->outputs; j++) {
      is_smooth[j] |= rough < weighed && t->upstream[j] != 0;
      kinks += !is_smooth[j] && t->weights[j] != 0;
    }
  }
  // A user's result that stands for many elements is kept, or one kink would excuse them all.
  if (!is_open(t) || kinks == weighed || (t->of->is_opaque && t->size > 16 * t->outputs)) kinks = 0;
  for (int64_t j = 0; kinks && j < t->outputs; j++) t->weights[j] *= is_smooth[j];
  use_weights(q);
  return (int64_t)ceil((double)(kinks + t->undefined) / (double)t->outputs * (double)t->size - 1e-6);
}

// Along the claim's own signs every element's share adds up, so the slope stands far above the rounding. So does that
// of all the elements whose gradient is said to be zero, or next to it.
static void try_claimed_directions(inquiry *q) {
  trial *t = q->trial;
  const double limits[] = {0, q->evidence.matters, INFINITY};
  for (int i = 0; i < 3; i++) {
    for (int attempt = 0; attempt < (i < 2 ? 2 : 3) && tgi_use_upstream(t, t->weights); attempt++) {
      int64_t count = 0, rough;
      for (int64_t k = 0; k < t->size; k++) {
        const double claim = t->claims[STORED][k];
        q->signs[k] = fabs(claim) > limits[i] || (i > 0 && claim == 0) ? 0 : claim < 0 ? -1 : 1;
        count += q->signs[k] != 0;
      }
      if (count < 2 || !tgi_probe_group(q, tgi_stride(t, attempt), WAY_COUNT, &rough).shape) break;
    }
  }
}

// Only a reference is exact enough to show it.
static void measure_common_factor(inquiry *q) {
  trial *t = q->trial;
  if (!tgi_use_upstream(t, t->weights)) return;
  tgi_aim_along(t, tgi_stride(t, 1), t->claims[STORED]);
  const measurement m = measure(t);
  const comparison c = tgi_compare(t, &m, STORED);
  const double gap = fabs(c.numeric - c.analytic);
  if (c.found == AGREES && gap > 16 * c.error && gap < fabs(c.analytic) / 100) {
    q->evidence.common_factor = c.numeric / c.analytic;
  }
}

// Elements evenly spread and ending with the last, where loops go wrong.
static void try_sample(inquiry *q, int64_t count) {
  trial *t = q->trial;
  for (int64_t i = 1; i <= count && tgi_use_upstream(t, t->weights); i++) {
    const int64_t k = t->size - 1 - (count - i) * (t->size / count);
    if (!t->frozen[k]) tgi_probe_element(q, k, whole_of(t), true);
  }
}

// In each of the other ways, the element that is farthest from the most exact claim.
static void try_other_ways(trial *t) {
  for (claim_way how = best_way(t) + 1; how < WAY_COUNT && tgi_use_upstream(t, t->weights); how++) {
    const double *best = t->claims[best_way(t)];
    double farthest = 4 * tgi_rounding_of(t, how);
    int64_t at = -1;
    for (int64_t k = 0; t->claims[how] && k < t->size; k++) {
      const double apart = fabs(t->claims[how][k] - best[k]), size = fabs(best[k]) + t->usual_claim;
      if (!t->frozen[k] && apart > farthest * size) farthest = apart / size, at = k;
    }
    if (at >= 0 && tgi_examine(t, at, how, 2).found == DIFFERS) tgi_prosecute(t, at, how);
  }
}

// ---- Then whatever is still pending, in ever smaller groups ----

// Deals the pending elements into groups, and moves each in turn. It gives up if the first ones yield little.
static obstacles sweep(inquiry *q, int64_t groups, stride by, int64_t *turns) {
  trial *t = q->trial;
  int64_t pending = 0, tried = 0, resolved = 0, rough;
  for (int64_t i = 0; i < t->size; i++) {
    const int64_t k = q->parts.inputs ? q->parts.inputs[i] : i;
    turns[k] = is_pending(&q->evidence, k) ? pending++ % groups : -1;
  }
  obstacles met = {0};
  for (int64_t turn = 0; turn < smaller(groups, pending) && is_open(t) && (tried < 8 || 8 * resolved >= tried);
       turn++) {
    for (int64_t k = 0; k < t->size; k++) q->signs[k] = turns[k] == turn ? NAN : 0;
    const obstacles here = tgi_probe_group(q, by, best_way(t), &rough);
    met = (obstacles){met.rounding || here.rounding, met.shape || here.shape};
    for (int64_t k = 0; k < t->size; k++) {
      if (turns[k] == turn) tried++, resolved += !is_pending(&q->evidence, k);
    }
  }
  return met;
}

static void sweep_with_each_stride(inquiry *q, int64_t groups, int64_t last_run, int64_t *turns) {
  trial *t = q->trial;
  obstacles met = {0};
  for (int attempt = 0; attempt < STRIDE_COUNT && t->runs + groups * RUNS_IN_MEASUREMENT <= last_run; attempt++) {
    if (!is_worth_trying(t, attempt, met)) continue;
    const obstacles here = sweep(q, groups, tgi_stride(t, attempt), turns);
    if (attempt == 0 || attempt >= FIRST_LONG_STRIDE) met.rounding = here.rounding;
    if (attempt < FIRST_LONG_STRIDE) met.shape = here.shape || (attempt > 0 && here.rounding);
  }
}

static void refine(inquiry *q, int64_t most_groups, int64_t last_run) {
  trial *t = q->trial;
  TEMPORARY_NODES(t->check->tape);
  int64_t pending = tgi_count_pending(&q->evidence), groups = 1;
  int64_t *turns = pending ? tgi_working_room(t->check->tape, t->size, sizeof *turns) : NULL;
  while (turns && is_open(t) && pending >= 2 * groups && groups <= most_groups) {
    if (t->runs + groups * RUNS_IN_MEASUREMENT > last_run) return;
    sweep_with_each_stride(q, groups, last_run, turns);
    const int64_t left = tgi_count_pending(&q->evidence);
    if (4 * left > 3 * pending) groups *= 4;
    pending = left;
  }
}

// Tries one in every `gap` of the pending elements alone, and returns how many resisted. After one has, the trial
// cannot pass, but a few more may still show a fault.
static int64_t try_pending(inquiry *q, int64_t gap, int64_t last_run) {
  trial *t = q->trial;
  int64_t seen = 0, resisted = 0;
  for (int64_t index = 0; index < q->parts.count; index++) {
    const part of = part_at(t, &q->parts, index);
    for (int64_t i = 0; i < of.size && t->runs < last_run && resisted < SAMPLED_ELEMENTS; i++) {
      const int64_t k = input_at(&of, i);
      if (!is_pending(&q->evidence, k) || seen++ % gap) continue;
      if (!tgi_use_upstream(t, t->weights)) return resisted;
      tgi_probe_element(q, k, of, false);
      resisted += is_pending(&q->evidence, k);
    }
  }
  return resisted;
}

// Small groups cost much in a large trial, so a few elements first show whether even one alone can be resolved.
static void resolve_the_rest(inquiry *q, int64_t last_run) {
  trial *t = q->trial;
  if (is_large(t)) {
    refine(q, 4, last_run);
    if (try_pending(q, tgi_count_pending(&q->evidence) / FEW_ELEMENTS + 1, last_run)) return;
  }
  refine(q, t->size, last_run);
  const int64_t pending = tgi_count_pending(&q->evidence);
  if (t->runs + pending * RUNS_IN_MEASUREMENT <= last_run) try_pending(q, 1, last_run);
}

static void resolve(inquiry *q) {
  trial *t = q->trial;
  evidence *e = &q->evidence;
  const int64_t allowed = runs_allowed(t), last_run = t->runs + allowed;
  if (!is_narrow(t)) refine(q, 1, t->runs + RUNS_IN_MEASUREMENT);
  if (is_narrow(t)) e->sought = tgi_faint_error(e);
  if (is_open(t) && t->outputs > 1 && tgi_count_pending(e) > FEW_ELEMENTS) {
    q->parts = tgi_find_parts(t);
    if (!use_weights(q)) return;
  }
  for (int round = 0; round < 2; round++) {
    e->sought = tgi_faint_error(e);
    if (e->sought < e->matters) refine(q, 4, t->runs + allowed / 16);
    e->sought = e->matters;
    resolve_the_rest(q, last_run);
    if (round || !is_open(t) || tgi_count_pending(e) || !t->of->is_opaque || !tgi_reopen_small(e)) return;
  }
}

static void search(trial *t) {
  if (t->of->node && t->of->is_opaque) tgi_check_linearity(t);
  set_aside_non_finite(t);
  inquiry q = {t, .parts = unsplit(), .signs = tgi_working_room(t->check->tape, t->size, sizeof(double))};
  if (!is_open(t) || !tgi_start_evidence(&q.evidence, t)) return;
  if (t->undefined == t->outputs) {
    t->found->kinks = t->size;
    return;
  }
  int64_t kinks = 0;
  if (t->size > FEW_ELEMENTS) {
    kinks = try_directions(&q);
    if (is_narrow(t) || t->of->reference) try_claimed_directions(&q);
    if (t->of->reference && t->outputs == 1) measure_common_factor(&q);
    const bool needs_more = is_narrow(t) && !is_large(t);
    try_sample(&q, needs_more ? smaller(t->size, SAMPLED_ELEMENTS) : 1);
    try_other_ways(t);
    if (tgi_use_upstream(t, t->weights)) resolve(&q);
  } else {
    try_sample(&q, t->size);
    kinks = t->undefined * t->size / t->outputs;
  }
  if (tgi_use_upstream(t, t->weights)) tgi_sum_up_evidence(&q.evidence, kinks);
}

// ---- The inputs ----

static void try_inputs(subject *s, input_range range, tg_check_report *found) {
  do {
    TEMPORARY_NODES(s->check->tape);
    trial t;
    if (tgi_start_trial(&t, s, range, found)) search(&t);
  } while (found->verdict == TG_CHECK_ERROR);  // void, and the subject's noise is now known
}

// A fault among several inputs is traced to its own by halving.
static void check_inputs(subject *s, input_range range, const reviewer *by) {
  const int count = range.end - range.first;
  const node *y = root_of(s)->node;
  if (!goes_on(s->check)) return;
  if (count == 1 && y && !s->name && tgi_is_known_fault(s->check, y->op->name, range.first)) return;
  tg_check_report found;
  try_inputs(s, range, &found);
  if (found.verdict == TG_CHECK_FAILED && count > 1) {
    const int faults = s->check->fault_count;
    check_inputs(s, (input_range){range.first, range.first + count / 2}, by);
    check_inputs(s, (input_range){range.first + count / 2, range.end}, by);
    if (by || s->check->fault_count > faults) return;
  }
  if (by) by->review(s, range, &found, by->context);
  tgi_add_findings(s->check, &found);
}

void tgi_check_subject(subject *s, const reviewer *by) {
  check *c = s->check;
  const int faults = c->fault_count, together = s->count > MANY_INPUTS ? s->count : 1;
  if (s->is_opaque) tgi_measure_noise(s);
  for (int i = 0; i < s->count; i += together) check_inputs(s, (input_range){i, i + together}, by);
  subject higher;
  if (s->order < c->options.order && goes_on(c) && c->fault_count == faults && tgi_higher_subject(&higher, s)) {
    tgi_check_subject(&higher, by);
  }
}
