#include "grad/check/linearity.h"

#include <inttypes.h>

// Scaling by a power of two changes no digit, within a type's range. The first asks only for the same claim again.
enum { SCALE_COUNT = 5 };
static const double SCALES[SCALE_COUNT] = {1, 0x1p12, 0x1p-16, 0x1p30, 0x1p-44};
static const double F16_SCALES[SCALE_COUNT] = {1, 0x1p5, 0x1p-6, 0x1p11, 0x1p-12};

typedef struct {
  int64_t wrong, worst_at;
  bool is_unchanged;
} outcome;

// Compares t->idle with the claim times the scale.
static outcome compare_scaled(const trial *t, double scale) {
  const tg_dtype dtype = t->of->given_type;
  const float_limits limits = tgi_limits_of(dtype);
  const double share = is_half(dtype) ? 0.25 : 1e-3;
  const double underflow = limits.least * sqrt(greater(1, (double)t->outputs / (double)t->size)) *
                           (dtype == TG_F16 ? 0x1p-4 : 0x1p10 * t->gain);
  outcome o = {.is_unchanged = true};
  double worst = 0;
  for (int64_t k = 0; k < t->size; k++) {
    const double claim = t->claims[STORED][k], got = t->idle[k];
    if (!(fabs(claim) * scale < limits.most / (dtype == TG_F16 ? 4 : 0x1p30))) continue;
    if (!isfinite(got) && dtype == TG_F16) continue;  // a sum on the way may overflow
    o.is_unchanged &= got == claim;
    const double gap = isfinite(got) ? fabs(got - claim * scale) : INFINITY;
    if (gap <= share * (fabs(claim) + t->usual_claim) * scale + underflow) continue;
    o.wrong++;
    if (gap > worst) worst = gap, o.worst_at = k;
  }
  return o;
}

static void report_scale(trial *t, double scale, outcome o) {
  tg_check_report *r = t->found;
  tgi_end_trial(t, TG_CHECK_FAILED);
  r->checked = t->size;
  r->failed = o.wrong;
  r->analytic = t->idle[o.worst_at];
  r->numeric = t->claims[STORED][o.worst_at] * scale;
  APPEND(r->message, "%" PRId64 " of %" PRId64 " element%s ", o.wrong, t->size, t->size == 1 ? "" : "s");
  if (scale == 1) {
    APPEND(r->message, "differ%s between two identical calls", o.wrong == 1 ? "s" : "");
  } else if (o.is_unchanged) {
    APPEND(r->message, "%s wrong: the upstream gradient is ignored", o.wrong == 1 ? "is" : "are");
  } else {
    APPEND(r->message, "%s not linear in the upstream gradient when that is %s, as after %s",
           o.wrong == 1 ? "is" : "are", scale > 1 ? "large" : "tiny",
           scale > 1 ? "a clamp or an overflow" : "a threshold, an eps or a cast to a narrower type");
  }
  APPEND(r->message, ";");
  tgi_say_element(t, o.worst_at);
  APPEND(r->message, " got %.4g, expected %.4g for an upstream gradient near %.0e", r->analytic, r->numeric, scale);
}

void tgi_check_linearity(trial *t) {
  for (int i = 0; i < SCALE_COUNT && is_open(t); i++) {
    const double scale = (t->of->given_type == TG_F16 ? F16_SCALES : SCALES)[i];
    for (int64_t j = 0; j < t->outputs; j++) t->sample[j] = t->upstream[j] * scale;
    if (!tgi_claim(t->of, STORED, t->range, t->sample, false, t->idle)) {
      tgi_forgive(t->check->tape);
      continue;
    }
    const outcome o = compare_scaled(t, scale);
    if (o.wrong) report_scale(t, scale, o);
  }
}
