#include "grad/check/diagnosis.h"

#include <inttypes.h>
#include <string.h>

enum { SURVEY_WORK = 1 << 21, FEWEST_SURVEYED = 12, MOST_SURVEYED = 4096 };

// What the examined elements have in common.
typedef struct {
  int64_t examined, wrong, missing, non_finite, unexpected, transposed;  // the last four are among the wrong
  int64_t first_wrong, last_right;                                       // last_right: with a gradient other than zero
  int64_t first_column, last_right_column;                               // the same along the last axis
  double low_ratio, high_ratio;  // what analytic / numeric can be, to fit them all
  double largest_share;          // of a gap, beside the element's gradient or the usual one
  int64_t worst_at;
  comparison worst;
} pattern;

static double gap_of(const comparison *c) { return isfinite(c->analytic) ? fabs(c->analytic - c->numeric) : INFINITY; }

static int64_t row_length(const trial *t) {
  const tg_dims *shape = input_shape(t);
  return shape->count ? shape->at[shape->count - 1] : 1;
}

// How far a measured value may be from a claim that stands for it.
static double slack_of(const trial *t, claim_way how, double measured, double error) {
  return SAFETY * error +
         fmax(tgi_rounding_of(t, how), 1e-7) * fmax(fabs(measured), fmin(t->usual_claim, 16 * fabs(measured)));
}

// Whether `claim` is a measured value, and that tells: it fits far more closely than the fault is large.
static bool matches(const trial *t, const comparison *fault, double claim, double measured, double error) {
  const double slack = slack_of(t, fault->how, measured, error);
  return fabs(claim - measured) <= slack && slack < gap_of(fault) / 2 && fabs(claim - measured) < gap_of(fault) / 8;
}

// Where element k would lie if the last two axes changed places. A flat input is taken for a square if it can be one.
static int64_t transposed_index(const trial *t, int64_t k) {
  const tg_dims *shape = input_shape(t);
  const int64_t side = llround(sqrt((double)t->size));
  if (shape->count < 2 && side * side != t->size) return k;
  const int64_t rows = shape->count < 2 ? side : shape->at[shape->count - 2];
  const int64_t columns = shape->count < 2 ? side : row_length(t), within = k % (rows * columns);
  return k - within + within % columns * rows + within / columns;
}

static void add_to_pattern(const trial *t, pattern *p, int64_t k, const comparison *c) {
  const bool is_zero = fabs(c->numeric) <= 4 * c->error;
  const int64_t column = k % row_length(t);
  p->examined++;
  if (c->found == AGREES && fabs(c->numeric) > 1e4 * c->error) {
    p->last_right = larger(p->last_right, k);
    p->last_right_column = larger(p->last_right_column, column);
  }
  if (c->found != DIFFERS) return;
  p->wrong++;
  p->first_wrong = smaller(p->first_wrong, k);
  p->first_column = smaller(p->first_column, column);
  p->missing += c->analytic == 0;
  p->non_finite += !isfinite(c->analytic);
  p->unexpected += is_zero;
  p->transposed += matches(t, c, t->claims[c->how][transposed_index(t, k)], c->numeric, c->error);
  p->largest_share = fmax(p->largest_share, gap_of(c) / fmax(fabs(c->numeric), t->usual_claim));
  if (gap_of(c) > gap_of(&p->worst) * (1 + 1e-6)) p->worst = *c, p->worst_at = k;
  if (is_zero) return;
  const double ratio = c->analytic / c->numeric;
  const double slack = fabs(ratio / c->numeric) * slack_of(t, c->how, c->numeric, c->error);
  p->low_ratio = fmax(p->low_ratio, ratio - slack);
  p->high_ratio = fmin(p->high_ratio, ratio + slack);
}

// Examines every element if that is affordable, and otherwise the last ones and others evenly spread.
static pattern survey(trial *t, int64_t at, const comparison *fault) {
  pattern p = {.first_wrong = at,
               .first_column = INT64_MAX,
               .last_right = -1,
               .last_right_column = -1,
               .low_ratio = -INFINITY,
               .high_ratio = INFINITY,
               .worst_at = at,
               .worst = *fault};
  add_to_pattern(t, &p, at, fault);
  const int64_t work = (t->size + t->outputs) * (t->of->node ? 1 : 16);
  const int64_t count = smaller(t->size, smaller(MOST_SURVEYED, larger(FEWEST_SURVEYED, SURVEY_WORK / work)));
  const int64_t spread = count / 2, tail = t->size - (count - spread);
  for (int64_t i = 0; i < count && is_open(t); i++) {
    const int64_t k = i < spread ? (int64_t)((double)i / (double)spread * (double)tail) : tail + i - spread;
    if (k == at) continue;
    const comparison c = tgi_examine(t, k, fault->how, 2);
    add_to_pattern(t, &p, k, &c);
  }
  return p;
}

static bool ignores_upstream(trial *t, claim_way how) {
  for (int64_t j = 0; j < t->outputs; j++) t->sample[j] = -2 * t->upstream[j];
  memcpy(t->idle, t->claims[how], (size_t)t->size * sizeof(double));
  if (!tgi_claim(t->of, how, t->range, t->sample, false, t->idle)) return false;
  bool any = false;
  for (int64_t k = 0; k < t->size; k++) {
    const double claim = t->claims[how][k];
    if (fabs(t->idle[k] - claim) > 1e-3 * fabs(claim)) return false;
    any |= claim != 0 && isfinite(claim);
  }
  return any;
}

// "first" or "last", if several results depend on the worst element, and its claim is that one's share alone.
static const char *lone_share(trial *t, const pattern *p) {
  const double step = tgi_aim_at(t, p->worst_at, tgi_stride(t, 0));
  if (step == 0) return NULL;
  tgi_take_differences(t, false);
  int64_t ends[] = {-1, -1};
  for (int64_t j = 0; j < t->outputs; j++) {
    if (t->upstream[j] == 0 || !(fabs(t->slopes[j]) > 4 * t->errors[j])) continue;
    if (ends[0] < 0) ends[0] = j;
    ends[1] = j;
  }
  for (int end = 0; end < 2 && ends[0] < ends[1]; end++) {
    const double weight = t->upstream[ends[end]] / step, share = weight * t->slopes[ends[end]];
    const double error = fabs(weight) * t->errors[ends[end]];
    if (error < gap_of(&p->worst) / 100 && matches(t, &p->worst, p->worst.analytic, share, error))
      return end ? "last" : "first";
  }
  return NULL;
}

// Names the constant that a factor between `low` and `high` matches, if there is just one.
static void name_factor(const trial *t, double low, double high) {
  static const struct {
    const char *name;
    double value;
  } KNOWN[] = {{"ln 10", M_LN10},
               {"1 / ln 2", M_LOG2E},
               {"ln 10 / ln 2", M_LN10 / M_LN2},
               {"ln 10 * ln 2", M_LN10 * M_LN2},
               {"(ln 10)^2", M_LN10 * M_LN10},
               {"1 / (ln 2)^2", M_LOG2E * M_LOG2E},
               {"e", M_E},
               {"pi", M_PI},
               {"2 pi", 2 * M_PI},
               {"pi / 2", M_PI_2},
               {"180 / pi", 180 / M_PI},
               {"sqrt 2", M_SQRT2},
               {"sqrt pi", 2 / M_2_SQRTPI},
               {"2 / sqrt pi", M_2_SQRTPI},
               {"sqrt(2 pi)", 2 * M_SQRT2 / M_2_SQRTPI},
               {"sqrt(pi / 2)", M_SQRT2 / M_2_SQRTPI}};
  tg_check_report *r = t->found;
  if (low <= 2 && high >= 2) return;  // which has too many causes
  if (high - low > 0.01 * low || high - low > (low - 1) / 4) return;
  char name[80] = "";
  double named = 0;
  for (size_t i = 0; i < sizeof KNOWN / sizeof *KNOWN; i++) {
    if (KNOWN[i].value < low || KNOWN[i].value > high) continue;
    if (name[0]) return;
    APPEND(name, "%s", KNOWN[i].name);
    named = KNOWN[i].value;
  }
  const tg_dims *shape = input_shape(t);
  for (int axis = -1; axis < shape->count; axis++) {
    const double n = (double)(axis < 0 ? t->size : shape->at[axis]);
    const double forms[] = {n, sqrt(n), n / (n - 1)};
    for (int form = 0; form < 3 && n > 2; form++) {
      if (forms[form] < low || forms[form] > high) continue;
      if (name[0] && fabs(forms[form] - named) > 1e-12 * named) return;
      if (name[0]) continue;
      APPEND(name, "%s", (const char *[]){"", "the square root of ", "n / (n - 1), where n is "}[form]);
      if (axis < 0) APPEND(name, "the number of elements");
      if (axis >= 0) APPEND(name, "the size of axis %d", axis);
      named = forms[form];
    }
  }
  if (name[0]) APPEND(r->message, " (%s)", name);
}

// Whether these bounds on analytic / numeric are close enough to speak of one factor.
static bool is_one_factor(double low, double high) {
  const double middle = (low + high) / 2;
  return low <= high && low * high > 0 && high - low < fmin(fabs(middle - 1), fabs(middle) / 2);
}

static void say_factor(const trial *t, double low, double high, bool is_one) {
  tg_check_report *r = t->found;
  if (high < 0) {
    APPEND(r->message, "%s the wrong sign", is_one ? "has" : "have");
    if (low <= -1 && high >= -1) return;
    APPEND(r->message, " and ");
    say_factor(t, -high, -low, is_one);
    return;
  }
  const bool is_more = low + high > 2;
  const double from = is_more ? low : 1 / high, to = is_more ? high : 1 / low;
  const double factor = (from + to) / 2;
  // No more digits than are known, and enough to tell it from 1.
  const int digits = (int)fmax(fmin(5, 1.5 - log10((to - from) / factor + 1e-17)), 2 - log10(fmax(factor - 1, 1e-12)));
  APPEND(r->message, "%s %.*g times too %s", is_one ? "is" : "are", (int)fmax(digits, log10(factor) + 1), factor,
         is_more ? "large" : "small");
  name_factor(t, from, to);
}

static void say_kind(trial *t, const pattern *p) {
  tg_check_report *r = t->found;
  const bool is_one = p->wrong == 1;
  const char *are = is_one ? "is" : "are";
  const bool has_factor = !p->unexpected && !p->missing && !p->non_finite && is_one_factor(p->low_ratio, p->high_ratio);
  const char *lone = lone_share(t, p);
  if (p->non_finite == p->wrong) {
    APPEND(r->message, "%s not finite%s", are, t->of->node && !t->of->is_opaque ? ", or never stored" : "");
  } else if (p->missing == p->wrong) {
    APPEND(r->message, "%s zero: the gradient is missing", are);
  } else if (ignores_upstream(t, p->worst.how)) {
    APPEND(r->message, "%s wrong: the upstream gradient is ignored", are);
  } else if (p->unexpected == p->wrong) {
    APPEND(r->message, "should be zero");
  } else if (p->transposed == p->wrong && !is_one) {
    APPEND(r->message, "%s wrong: the gradient is transposed", are);
  } else if (lone) {
    APPEND(r->message, "%s wrong: of the results that use an element, only the %s is counted", are, lone);
  } else if (has_factor) {
    say_factor(t, p->low_ratio, p->high_ratio, is_one);
  } else if (p->largest_share < 0.01) {
    APPEND(r->message, "%s slightly wrong, by up to %.0e of their size, as with a lost eps or a rough approximation",
           are, p->largest_share);
  } else {
    APPEND(r->message, "%s wrong", are);
  }
}

static void say_where(const trial *t, const pattern *p) {
  tg_check_report *r = t->found;
  const int64_t tail = t->size - p->first_wrong, columns = row_length(t) - p->first_column;
  if (p->last_right < 0) return;
  if (p->last_right < p->first_wrong && tail <= t->size / 2) {
    if (tail == 1) APPEND(r->message, "; only the last element is wrong");
    if (tail > 1) APPEND(r->message, "; only the last %" PRId64 " elements are wrong", tail);
    APPEND(r->message, ", from flat index %" PRId64, p->first_wrong);
  } else if (p->last_right_column < p->first_column && p->wrong > columns) {
    APPEND(r->message, "; only the last %" PRId64 " of each row %s wrong", columns, columns == 1 ? "is" : "are");
  }
}

// The ways are judged in order, so those before the one at fault were right.
static void say_way(const trial *t, claim_way how) {
  tg_check_report *r = t->found;
  if (is_recorded(how)) APPEND(r->message, "; only in the recorded rule, which higher derivatives use");
  if (how == ADDED) APPEND(r->message, "; only when it adds to an earlier gradient");
  if (how == IN_PLACE) APPEND(r->message, "; only when it overwrites the upstream gradient");
  if (t->claims[WIDE_STORED] && (how == STORED || how == RECORDED)) {
    APPEND(r->message, "; in %s, though it is right when run again in f64", tg_dtype_name(t->of->given_type));
  }
}

static void say_figures(const trial *t, const comparison *c) {
  t->found->analytic = c->analytic;
  t->found->numeric = c->numeric;
  t->found->numeric_error = c->error;
  const double closeness = fabs(c->numeric) / gap_of(c);  // enough digits to show the difference
  const int digits = closeness > 100 ? (int)fmin(17, log10(closeness) + 3) : 4;
  APPEND(t->found->message, " got %.*g, expected %.*g ± %.0e", digits, c->analytic, digits, c->numeric + 0.0, c->error);
}

// With an upstream gradient of 1 the figures are plain derivatives, which the reader can work out. False if the fault
// does not show with it.
static bool restate_for_ones(trial *t, pattern *p) {
  for (int64_t j = 0; j < t->outputs; j++) t->sample[j] = t->upstream[j] != 0;
  if (!tgi_use_upstream(t, t->sample) || !t->claims[p->worst.how]) return false;
  const comparison plain = tgi_examine(t, p->worst_at, p->worst.how, FIRST_LONG_STRIDE + 2);
  if (plain.found == DIFFERS) p->worst = plain;
  return plain.found == DIFFERS;
}

void tgi_report_element(trial *t, int64_t k, comparison fault) {
  tg_check_report *r = t->found;
  if (!is_of_one_input(t)) {
    tgi_end_trial(t, TG_CHECK_FAILED);
    APPEND(r->message, "element %" PRId64 " of inputs %d to %d is wrong;", k, t->range.first, t->range.end - 1);
    say_figures(t, &fault);
    return;
  }
  pattern p = survey(t, k, &fault);
  if (!is_open(t)) return;
  tgi_end_trial(t, TG_CHECK_FAILED);
  r->checked += p.examined;
  r->failed = p.wrong;
  APPEND(r->message, "%" PRId64 " of %" PRId64 " element%s ", p.wrong, p.examined, p.examined == 1 ? "" : "s");
  if (p.examined < t->size) APPEND(r->message, "examined (of %" PRId64 ") ", t->size);
  say_kind(t, &p);
  say_where(t, &p);
  say_way(t, fault.how);

  const tg_check_report so_far = *r;
  r->verdict = TG_CHECK_PASSED;  // for one more measurement
  const bool is_plain = restate_for_ones(t, &p);
  *r = so_far;
  APPEND(r->message, ";");
  tgi_say_element(t, p.worst_at);
  say_figures(t, &p.worst);
  if (!is_plain) APPEND(r->message, " for a random upstream gradient");
}

void tgi_report_group(trial *t, int64_t k, comparison fault) {
  tg_check_report *r = t->found;
  tgi_end_trial(t, TG_CHECK_FAILED);
  for (int64_t i = 0; i < t->size; i++) r->failed += t->steps[i] != 0;
  r->checked = t->size;
  const double ratio = fault.analytic / fault.numeric;
  const double slack = fabs(ratio / fault.numeric) * slack_of(t, fault.how, fault.numeric, fault.error);
  APPEND(r->message, "no one element shows it in %s, but together %" PRId64 " of %" PRId64 " ",
         tg_dtype_name(t->of->given_type), r->failed, t->size);
  bool follows_claim = true;  // along any other direction, a ratio is one of two random sums
  for (int64_t i = 0; i < t->size; i++) {
    follows_claim &= t->steps[i] == 0 || t->steps[i] * t->claims[fault.how][i] > 0;
  }
  if (fault.analytic == 0) {
    APPEND(r->message, "are zero: the gradient is missing");
  } else if (follows_claim && is_one_factor(ratio - slack, ratio + slack)) {
    say_factor(t, ratio - slack, ratio + slack, false);
    APPEND(r->message, " on average");
  } else {
    APPEND(r->message, "are wrong");
  }
  APPEND(r->message, "; with the one");
  tgi_say_element(t, k);
  APPEND(r->message, " among them, their slope");
  say_figures(t, &fault);
}
