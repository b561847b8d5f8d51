#include "grad/check/evidence.h"

#include <inttypes.h>

#include "grad/replay.h"

bool tgi_start_evidence(evidence *e, trial *t) {
  tg_tape *tape = t->check->tape;
  *e = (evidence){t, tgi_working_room(tape, t->size, sizeof(double)), tgi_working_room(tape, t->size, sizeof(double))};
  if (failed(tape)) return false;
  e->common_factor = 1;
  tgi_fill(e->noticed, TG_F64, t->size, INFINITY);
  tgi_take_weights(e);
  return true;
}

// The gradient below which an input as a whole has no effect to speak of. A user's code may work at any small scale,
// so there it is relative to the results.
static double no_effect(const trial *t, tg_dtype dtype) {
  double results = 0;
  for (int64_t j = 0; j < t->outputs; j++) {
    if (t->upstream[j] == 0) continue;
    results += fabs(t->upstream[j]) * (t->of->is_opaque ? fmin(1, fabs(t->y[j])) : greater(1, fabs(t->y[j])));
  }
  const double noise = greater(tgi_limits_of(dtype).epsilon, t->of->noise.relative);
  const double share = fmin(greater(1024 * noise, 1e-9), 1e-3), size = (double)t->size;
  if (t->of->is_opaque) return share * results / size;
  return results * greater(1e-6 / size, share / fmin(size, (double)t->outputs));
}

// Elements below this share of the mean together hold less than that share of the whole gradient.
static double error_that_matters(const trial *t, claim_way how) {
  const double share = is_narrow(t) || tgi_rounding_of(t, how) > 1e-4 ? 1.0 / 16 : 1e-3;
  const tg_dtype dtype = t->of->reference ? t->of->base_type : type_of_way(t, how);
  return greater(share * t->usual_claim, no_effect(t, dtype)) + 4 * t->check->options.absolute_tolerance +
         tgi_limits_of(type_of_way(t, how)).least * (type_of_way(t, how) == TG_F16 ? 0x1p-6 : 1024);
}

void tgi_take_weights(evidence *e) {
  trial *t = e->trial;
  for (int64_t k = 0; k < t->size; k++) {
    e->gradient[k] = fabs(t->claims[best_way(t)][k]);
    t->frozen[k] |= !isfinite(e->gradient[k]);
  }
  e->sought = e->matters = error_that_matters(t, best_way(t));
}

bool tgi_reopen_small(evidence *e) {
  trial *t = e->trial;
  e->sought = e->matters / 64;
  const bool is_needed = t->outputs > 1 && tgi_count_pending(e);
  if (is_needed) {
    for (int64_t k = 0; k < t->size; k++) {  // as a share of the gradient, which is about to change
      e->noticed[k] = is_pending(e, k) ? INFINITY : e->noticed[k] / greater(e->gradient[k], 2 * e->matters);
    }
    tgi_draw_signed(t->check, t->sample, t->outputs, M_SQRT1_2);
    for (int64_t j = 0; j < t->outputs; j++) t->weights[j] *= t->sample[j];
    if (!tgi_use_upstream(t, t->weights)) return false;
    tgi_take_weights(e);
    for (int64_t k = 0; k < t->size; k++) e->noticed[k] *= greater(e->gradient[k], 2 * e->matters);
  }
  e->sought = e->matters;
  return is_needed;
}

double tgi_faint_error(const evidence *e) {
  const trial *t = e->trial;
  int64_t count = 0, exponents = 0;
  for (int64_t k = 0; k < t->size; k++) {
    if (!t->frozen[k] && e->gradient[k] > 0) count++, exponents += ilogb(e->gradient[k]);
  }
  // A few huge elements make the mean say little of the rest.
  const double geometric_mean = count ? exp2((double)exponents / (double)count) : INFINITY;
  const double faint = fmin(t->of->is_opaque ? e->matters / 64 : e->matters, geometric_mean);
  return greater(faint, no_effect(t, t->of->base_type) / (t->of->is_opaque ? 64 : 1));
}

int64_t tgi_count_pending(const evidence *e) {
  int64_t count = 0;
  for (int64_t k = 0; k < e->trial->size; k++) count += is_pending(e, k);
  return count;
}

static bool has_every_result(const trial *t, const part *of) {
  for (int64_t i = 0; i < of->output_count; i++) {
    if (t->upstream[output_at(of, i)] != t->weights[output_at(of, i)]) return false;
  }
  return true;
}

void tgi_add_evidence(evidence *e, const measurement *m, const comparison *c) {
  const trial *t = e->trial;
  const double gap = fabs(c->analytic * e->common_factor - c->numeric);
  // The errors of several elements may cancel, but seldom to a sixteenth.
  const double bound = greater(gap + c->grain, m->moving > 1 ? 16 * gap : 0);
  if (!isfinite(bound)) return;
  // A gradient that is borne out to a share of itself is right. That one is near zero is a weaker finding: it would
  // seem so too if its result had been left out, or if the steps had gone far past where the function changes.
  const bool is_local = has_settled(m) || (!is_narrow(t) && !m->rough);
  const bool is_whole = has_every_result(t, &m->of);
  const double *claim = t->claims[best_way(t)];
  for (int64_t i = 0; i < m->of.size; i++) {
    const int64_t k = input_at(&m->of, i);
    if (t->steps[k] == 0) continue;
    double noticed = bound / fabs(t->steps[k]);
    if (noticed <= fabs(claim[k]) / 2) {
      if (!is_whole) noticed *= e->gradient[k] / fabs(claim[k]);
    } else if (!is_whole || !is_local || fabs(t->steps[k]) > 0.4 * greater(1, fabs(t->x[k]))) {
      continue;
    }
    if (noticed < e->noticed[k]) e->noticed[k] = noticed;
  }
}

static const char *other_remedy(const subject *s) {
  const node *y = root_of(s)->node;
  if (s->wide) return "";
  if (y && s->is_opaque && !runs_user_code(y->op)) return ", or give the kernel a `reference`";
  return s->given_type == TG_F64 ? "" : ", or let it run in f64, as `any_dtype` does";
}

void tgi_sum_up_evidence(evidence *e, int64_t kinks) {
  const trial *t = e->trial;
  tg_check_report *r = t->found;
  // The other ways are known through the most exact one.
  const double matters_as_given = error_that_matters(t, STORED), *best = t->claims[best_way(t)];
  e->sought = e->matters;
  for (int64_t k = 0; k < t->size; k++) {
    r->kinks += t->frozen[k];
    if (t->frozen[k]) continue;
    double apart = 0;
    for (claim_way how = best_way(t) + 1; how < WAY_COUNT; how++) {
      if (t->claims[how]) apart = greater(apart, fabs(t->claims[how][k] - best[k]));
    }
    if (is_pending(e, k) || apart > greater(e->gradient[k] / 2, matters_as_given)) {
      r->unresolved++;
    } else if (e->gradient[k] > 2 * e->matters) {
      r->resolution = greater(r->resolution, e->noticed[k] / e->gradient[k]);
    }
  }
  if (r->resolution > 0) r->resolution = fmin(greater(r->resolution, 2 * tgi_rounding_of(t, STORED)), 0.5);
  r->kinks = smaller(larger(r->kinks, kinks), t->size - r->unresolved);
  r->checked = t->size - r->kinks - r->unresolved;
  if (!r->unresolved) return;
  tgi_end_trial(t, TG_CHECK_INCONCLUSIVE);
  APPEND(r->message,
         "in %s, the gradient of %" PRId64 " of %" PRId64
         " elements could be zero, or twice as large, without the check noticing; check a smaller size%s",
         tg_dtype_name(t->of->given_type), r->unresolved, t->size, other_remedy(t->of));
}
