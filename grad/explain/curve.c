#include "grad/explain/curve.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

// A curve starts as evenly spaced points. Where it bends, an interval gets more, and one that is still steep after it
// has been split DEEPEST times holds a jump.
enum { POINTS = 601, DEEPEST = 26, MOST_IN_INTERVAL = 64, MOST_POINTS = POINTS * (MOST_IN_INTERVAL + 1) };
static const double UNSEEN = 1.0 / 600;  // as a part of the curve's height
static const double SPLIT = 0.45;        // off centre, since sign(x) at its jump lies midway between its two sides

typedef struct {
  double x, y;
} point;

typedef struct {
  study *study;
  int order;
  const double *even;  // the POINTS values
  curve *curve;
  point *points;
  int budget;  // how many more the interval may have
} tracer;

// With whole ends, this form hits 0 and the other whole numbers exactly.
static double even_x(const study *s, int i) {
  const double from = s->view.from, to = s->view.to, weighed = from * (POINTS - 1 - i) + to * i;
  if (i == 0 || i == POINTS - 1) return i ? to : from;
  return isfinite(weighed) ? fmin(fmax(weighed / (POINTS - 1), from), to) : from + (to - from) * (i / (POINTS - 1.0));
}

// values[k * stride] is derivative k. log(x) has no slope where it has no value.
static void evaluate(study *s, double x, int order, double *values, int64_t stride) {
  TEMPORARY_NODES(s->tape);
  bool is_defined = !failed(s->tape) && tgi_run_study(s, &x, order);
  for (int k = 0; k <= order; k++) {
    values[k * stride] = is_defined ? tgi_sum_of_elements(node_at(s->tape, s->orders[k].index)) : NAN;
    is_defined = isfinite(values[k * stride]);
  }
}

static point point_at(const tracer *t, double x) {
  double values[MOST_ORDER + 1];
  evaluate(t->study, x, t->order, values, 1);
  return (point){x, values[t->order]};
}

// ---- The scale ----

// NaN outside the range.
static point point_within(const tracer *t, double x) {
  return x >= t->study->view.from && x <= t->study->view.to ? point_at(t, x) : (point){x, NAN};
}

// Whether the curve still grows as it nears x from one side. The value at x itself may be anything.
static bool grows_towards(const tracer *t, double x, double offset, double sign, double spread) {
  const double far = point_within(t, x + offset / 0x1p13).y, near = point_within(t, x + offset / 0x1p20).y;
  return sign * (near - far) > fmax(spread, fabs(far)) / 100;
}

// Closes in on the highest point, or with a sign of -1 the lowest. Infinite at a pole.
static double find_extreme(const tracer *t, double sign, double spread) {
  const double interval = (t->study->view.to - t->study->view.from) / (POINTS - 1);
  point best = {0, NAN};
  for (int i = 0; i < POINTS; i++) {
    if (isfinite(t->even[i]) && !(sign * best.y >= sign * t->even[i])) best = (point){even_x(t->study, i), t->even[i]};
  }
  for (int depth = 1; depth <= DEEPEST && isfinite(best.y); depth++) {
    const double reach = ldexp(interval, -depth);
    const point left = point_within(t, best.x - reach), right = point_within(t, best.x + reach);
    if (fmax(fabs(left.y - best.y), fabs(right.y - best.y)) <= spread * UNSEEN) return best.y;
    if (sign * left.y > sign * best.y) best = left;
    if (sign * right.y > sign * best.y) best = right;
  }
  const bool is_pole =
      grows_towards(t, best.x, interval, sign, spread) || grows_towards(t, best.x, -interval, sign, spread);
  return is_pole ? sign * INFINITY : best.y;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// How many of the sorted values to leave out at each end: a quarter, unless the others are next to flat.
static int choose_tail(const double *sorted, int count) {
  int tail = count / 4;
  for (; tail; tail = tail * 2 / 5) {
    const int next = tail * 2 / 5;
    const double spread = sorted[count - 1 - tail] - sorted[tail];
    if (spread > 1e-3 * (sorted[count - 1 - next] - sorted[next])) break;
  }
  return tail;
}

// Differences below `noise` are rounding, as in the slope of sin(x)^2 + cos(x)^2.
static void choose_scale(const tracer *t, double noise) {
  double sorted[POINTS];
  int count = 0;
  for (int i = 0; i < POINTS; i++) {
    if (isfinite(t->even[i])) sorted[count++] = t->even[i];
  }
  if (!count) return;
  qsort(sorted, (size_t)count, sizeof *sorted, ascending);
  const int tail = choose_tail(sorted, count);
  const double lower = sorted[tail], upper = sorted[count - 1 - tail], spread = upper - lower;
  const double size = fmax(fabs(sorted[0]), fabs(sorted[count - 1]));
  double low = sorted[0], high = sorted[count - 1], margin = size > noise ? size / 2 : 1;
  if (high - low > fmax(noise, 1e-13 * size)) {
    low = find_extreme(t, -1, spread);
    high = find_extreme(t, 1, spread);
    if (isinf(low)) low = fmax(lower - 2 * spread, -DBL_MAX);
    if (isinf(high)) high = fmin(upper + 2 * spread, DBL_MAX);
    if (low < high) margin = high / 20 - low / 20;
  }
  t->curve->low = fmax(low - margin, -DBL_MAX);
  t->curve->high = fmin(high + margin, DBL_MAX);
}

// ---- The points ----

// From 0 to 1 inside the scale, level well outside it, and NaN at a gap.
static double height_of(const tracer *t, point p) {
  const curve *c = t->curve;
  return isfinite(p.y) ? fmin(fmax((p.y / 2 - c->low / 2) / (c->high / 2 - c->low / 2), -1), 2) : NAN;
}

static double rise(const tracer *t, point a, point b) {
  if (isfinite(a.y) != isfinite(b.y)) return INFINITY;
  return isfinite(a.y) ? fabs(height_of(t, b) - height_of(t, a)) : 0;
}

// The points are within a pixel across, so a steep line may stray further from its chord. A jump strays by SPLIT.
static bool is_straight(const tracer *t, point a, point between, point b) {
  if (!isfinite(a.y) && !isfinite(between.y) && !isfinite(b.y)) return true;
  const double start = height_of(t, a), part = (between.x - a.x) / (b.x - a.x);
  const double climb = height_of(t, b) - start;
  return fabs(start + part * climb - height_of(t, between)) <= UNSEEN / 4 + fabs(climb) / 8;
}

static void add_point(tracer *t, point p) {
  t->points[t->curve->count++] = p;
  t->budget--;
}

static void refine(tracer *t, point a, point b, int depth) {
  const double x = a.x + (b.x - a.x) * SPLIT;
  if (t->budget <= 0 || x <= a.x || x >= b.x) return;
  if (depth == DEEPEST) {
    if (rise(t, a, b) > UNSEEN) add_point(t, (point){x, NAN});
    return;
  }
  const point between = point_at(t, x);
  add_point(t, between);
  if (is_straight(t, a, between, b)) return;
  const bool left_first = rise(t, a, between) > rise(t, between, b);  // so that a jump is found within the budget
  if (left_first) refine(t, a, between, depth + 1);
  refine(t, between, b, depth + 1);
  if (!left_first) refine(t, a, between, depth + 1);
}

static point even_point(const tracer *t, int i) { return (point){even_x(t->study, i), t->even[i]}; }

// One undefined point in a smooth curve, as sin(x)/x has. Closer in there is only rounding error to find.
static bool is_hole(const tracer *t, int i) {
  if (i < 2 || i > POINTS - 3 || !isnan(t->even[i])) return false;
  const double *y = t->even + i, unseen = (t->curve->high - t->curve->low) * UNSEEN;
  const double from_left = 2 * y[-1] - y[-2], from_right = 2 * y[1] - y[2], between = (y[-1] + y[1]) / 2;
  return fabs(from_left - between) + fabs(from_right - between) <= 16 * unseen;
}

static bool bends_at(const tracer *t, int i) {
  if (i == 0 || i == POINTS - 1 || is_hole(t, i - 1) || is_hole(t, i) || is_hole(t, i + 1)) return false;
  return !is_straight(t, even_point(t, i - 1), even_point(t, i), even_point(t, i + 1));
}

static void trace(tracer *t) {
  curve *c = t->curve;
  for (int i = 0; i < POINTS; i++) {
    add_point(t, even_point(t, i));
    t->budget = MOST_IN_INTERVAL;
    if (i + 1 < POINTS && (bends_at(t, i) || bends_at(t, i + 1))) refine(t, even_point(t, i), even_point(t, i + 1), 0);
  }
  qsort(t->points, (size_t)c->count, sizeof *t->points, ascending);
  c->x = tgi_pool_take(t->study->tape, 2 * c->count, sizeof *c->x);
  if (!c->x) return;
  c->y = c->x + c->count;
  for (int64_t i = 0; i < c->count; i++) c->x[i] = t->points[i].x, c->y[i] = t->points[i].y;
}

bool tgi_trace_curves(study *s, int first, int last, curves *c) {
  tg_tape *tape = s->tape;
  *c = (curves){tape};
  SCOPED double *even = tgi_pool_take(tape, (int64_t)(last + 1) * POINTS, sizeof *even);
  SCOPED point *points = tgi_pool_take(tape, MOST_POINTS, sizeof *points);
  for (int i = 0; i < POINTS && !failed(tape); i++) evaluate(s, even_x(s, i), last, even + i, POINTS);
  const double rounding = tg_dtype_of(s->given[s->view.along]) == TG_F64 ? 1e-9 : 1e-5;
  double noise = 0;
  for (int k = 0; k <= last && !failed(tape); k++) {
    tracer t = {s, k, even + (int64_t)k * POINTS, &c->at[k], points};
    choose_scale(&t, noise);
    if (k >= first) trace(&t);
    noise = rounding * fmax(fabs(t.curve->low), fabs(t.curve->high)) / (s->view.to - s->view.from) * 10;
  }
  return !failed(tape);
}

void tgi_free_curves(curves *c) {
  for (int k = 0; k <= MOST_ORDER; k++) {
    if (c->at[k].x) tgi_pool_give(c->tape, c->at[k].x);
  }
}
