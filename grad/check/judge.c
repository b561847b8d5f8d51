#include "grad/check/judge.h"

// Differences whose error is a larger share of the gradient than this prove nothing.
static const double ROUGHEST = 0.01;

static double own_rounding(const trial *t, claim_way how) {
  const tg_dtype dtype = type_of_way(t, how);
  return (dtype == TG_F64 ? 256 : dtype == TG_F32 ? 32 : 2) * tgi_limits_of(dtype).epsilon;
}

double tgi_rounding_of(const trial *t, claim_way how) {
  const subject *s = t->of;
  return greater(own_rounding(t, how), 2 * s->noise.relative) + s->noise.of_slope + (is_wide(how) ? 0 : 4 * t->drift);
}

// A claim along t->steps.
typedef struct {
  double sum, size, span;  // size: of the sum's terms. span: of the steps.
} projection;

static projection project(const trial *t, const part *of, const double *claim) {
  projection p = {0};
  root_sum size = {0};
  for (int64_t i = 0; i < of->size; i++) {
    const int64_t k = input_at(of, i);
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
// roundings of its terms, however small the gradient. Cancellation and poor conditioning are measured, if they must be.
static bool is_within_rounding(trial *t, const measurement *m, claim_way how, double excess, bool is_gross) {
  const double spread = sqrt(greater(1, (double)t->outputs / (double)t->size));
  const double terms = t->gain * fmin(t->usual_weight, is_gross ? t->largest_term : INFINITY);
  const double of_slope = t->of->noise.of_slope;  // which is of the gradient's size, not of its terms'
  const double rounding = (tgi_rounding_of(t, how) - of_slope) / (is_half(type_of_way(t, how)) ? 2 : 4);
  excess -= (rounding * terms * spread + of_slope * t->usual_claim) * m->length;
  if (excess <= 0) return true;
  tgi_measure_unrest(t, how);
  return excess <= 2 * SAFETY * project(t, &m->of, t->unrest).size;
}

static comparison compare_way(trial *t, const measurement *m, claim_way how) {
  const tg_check_options *options = &t->check->options;
  const projection p = project(t, &m->of, t->claims[how]);
  comparison c = {m->rough ? AT_KINK : UNCLEAR, how, p.sum, m->slope, m->error, INFINITY, INFINITY};
  if (p.span == 0 || !isfinite(m->error) || !isfinite(m->slope)) return c;
  // A gradient of zero is clear once the error is small beside any ordinary slope.
  const double size = greater(m->size, fabs(m->slope)), ordinary = (is_narrow(t) ? 1e-2 : 1e-4) * m->length;
  const bool is_clear = m->error <= ROUGHEST * greater(size, ordinary) || (!m->moved && p.size == 0);
  if (m->rough && !is_clear) return c;
  if (!isfinite(p.sum)) {
    if (is_clear || !m->moved) c.found = DIFFERS;
    if (may_be_non_finite(t, m, &p, how)) c.found = AT_KINK;
    return c;
  }

  const double gap = fabs(p.sum - m->slope);
  const bool is_chosen = options->relative_tolerance > 0 || options->absolute_tolerance > 0;
  // A user's f64 code may hold a constant of f32's digits.
  const double relative = greater(tgi_rounding_of(t, how), t->of->is_opaque ? 5e-8 : 0);
  const double allowed = is_chosen ? options->relative_tolerance * size + options->absolute_tolerance * p.span
                                   : relative * (size + p.size) + tgi_limits_of(type_of_way(t, how)).least * p.span;
  c.tolerance = SAFETY * m->error + allowed;
  c.grain = SAFETY * m->error + own_rounding(t, how) * (size + p.size);
  const double excess = gap - c.tolerance;
  if (excess > 0 && (is_chosen || !is_within_rounding(t, m, how, excess, gap > size / 10))) {
    c.found = DIFFERS;
  } else if (is_clear && (excess <= 0 || gap <= ROUGHEST * size || !m->moved)) {
    c.found = AGREES;
  }
  return c;
}

comparison tgi_compare(trial *t, const measurement *m, claim_way how) {
  if (how != WAY_COUNT) return compare_way(t, m, how);
  const comparison best = compare_way(t, m, best_way(t));
  for (how = best.how + 1; how < WAY_COUNT && best.found != DIFFERS; how++) {
    const comparison c = t->claims[how] ? compare_way(t, m, how) : best;
    if (c.found == DIFFERS) return c;
  }
  return best;
}

comparison tgi_compare_element(trial *t, int64_t k, stride by, claim_way how, measurement *taken) {
  const double step = tgi_aim_at(t, k, by);
  *taken = (measurement){0};
  if (step == 0) return (comparison){UNCLEAR, how, .error = INFINITY, .tolerance = INFINITY};
  *taken = measure(t);
  const comparison c = tgi_compare(t, taken, how);
  return (comparison){c.found, c.how, t->claims[c.how][k], c.numeric / step, c.error / step, c.tolerance, c.grain};
}

comparison tgi_examine(trial *t, int64_t k, claim_way how, int attempts) {
  comparison best = {isfinite(t->x[k]) ? UNCLEAR : AT_KINK};
  for (int attempt = 0; attempt < attempts && isfinite(t->x[k]); attempt++) {
    measurement m;
    const comparison c = tgi_compare_element(t, k, tgi_stride(t, attempt), how, &m);
    // In a narrow type, another stride may do much better.
    const bool is_sharp = !is_narrow(t) || c.error <= 1e-4 * fmax(fabs(c.numeric), 4 * t->usual_claim);
    if (c.found == DIFFERS || (c.found == AGREES && is_sharp)) return c;
    if (c.found == AGREES ? best.found != AGREES || c.error < best.error : best.found == UNCLEAR) best = c;
  }
  return best;
}
