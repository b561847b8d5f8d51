#include "grad/check/noise.h"

#include <stdlib.h>

enum { ORDER = 6, MOST_POINTS = 112, MOST_WATCHED = 255 };
static const double LOUDEST = 1.0 / 16;  // anything rougher is the function's own shape

// The points x (1 - share * distance), which never cross zero, and a sample of the results there.
typedef struct {
  subject *of;
  input_range range;
  int64_t size, outputs, watched;
  double *x, *shares, *point, *result;
  double *scales;  // [watched]: |y| + the usual result
  double *table;   // [watched][MOST_POINTS]: the sixth differences, over the scale
  bool *moved;     // [watched]
} line;

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile_of(double *values, int64_t count, double share) {
  qsort(values, (size_t)count, sizeof *values, ascending);
  return count ? values[(int64_t)(share * (double)count)] : 0;
}

// Spread evenly, but at different places in their rows.
static int64_t watched_result(const line *l, int64_t i) {
  const int64_t gap = l->outputs / l->watched;
  return i * gap + i * 37 % gap;
}

static bool start_line(line *l, subject *s, input_range range) {
  tg_tape *tape = s->check->tape;
  const node *base = node_at(tape, s->base.index);
  *l = (line){s, range, tgi_read_inputs(s, range, NULL), numel_of(base), smaller(numel_of(base), MOST_WATCHED)};
  l->x = tgi_working_room(tape, l->size, sizeof(double));
  l->shares = tgi_working_room(tape, l->size, sizeof(double));
  l->point = tgi_working_room(tape, l->size, sizeof(double));
  l->result = tgi_working_room(tape, l->outputs, sizeof(double));
  l->scales = tgi_working_room(tape, l->watched, sizeof(double));
  l->table = tgi_working_room(tape, l->watched * MOST_POINTS, sizeof(double));
  l->moved = tgi_working_room(tape, l->watched, sizeof(bool));
  if (failed(tape) || !l->size || !l->outputs) return false;
  tgi_read_inputs(s, range, l->x);
  tgi_draw_signed(s->check, l->shares, l->size, 0.5);
  int64_t count = 0;
  for (int64_t i = 0; i < l->watched; i++) {
    l->scales[i] = fabs(tgi_read(data_of(base), base->dtype, watched_result(l, i)));
    if (l->scales[i] > 0 && isfinite(l->scales[i])) l->result[count++] = l->scales[i];
  }
  s->noise.usual_result = quantile_of(l->result, count, 0.5);
  for (int64_t i = 0; i < l->watched; i++) l->scales[i] += s->noise.usual_result;
  return count > 0;
}

// Fills the table for distances from `start` on. Difference i is of points i to i + ORDER.
static void scan(line *l, double start, double spacing, int points) {
  const double epsilon = tgi_limits_of(l->of->base_type).epsilon;
  for (int p = 0; p < points; p++) {
    for (int64_t k = 0; k < l->size; k++) {
      const double x = l->x[k], whole = isfinite(x) ? x * fabs(l->shares[k]) : 0;
      l->point[k] =
          x - whole_spacings(start * whole, fabs(x), epsilon) - p * whole_spacings(spacing * whole, fabs(x), epsilon);
    }
    const bool is_defined = tgi_evaluate(l->of, l->range, l->point, l->result);
    for (int64_t i = 0; i < l->watched; i++) {
      l->table[i * MOST_POINTS + p] = is_defined ? l->result[watched_result(l, i)] : NAN;
    }
  }
  for (int64_t i = 0; i < l->watched; i++) {
    double *row = l->table + i * MOST_POINTS;
    l->moved[i] = false;
    for (int p = 1; p < points; p++) l->moved[i] |= row[p] != row[0];
    for (int order = 1; order <= ORDER; order++) {
      for (int p = 0; p + order < points; p++) row[p] = row[p + 1] - row[p];
    }
    for (int p = 0; p + ORDER < points; p++) row[p] = isfinite(row[p]) ? fabs(row[p]) / l->scales[i] : INFINITY;
    l->moved[i] &= isfinite(l->scales[i]);
  }
}

// Four standard deviations of the noise, among the results that moved. NaN if none did.
typedef struct {
  double usual, high;
} roughness;

static roughness noise_at(line *l, double spacing) {
  const int points = l->watched < 16 ? 20 : 12;
  scan(l, points * spacing, spacing, points);
  int64_t count = 0;
  for (int64_t i = 0; i < l->watched; i++) {
    const double *row = l->table + i * MOST_POINTS;
    double squares = 0;
    for (int p = 0; p + ORDER < points; p++) squares += row[p] * row[p];
    // A sixth difference multiplies the variance of noise by C(12, 6).
    if (l->moved[i]) l->result[count++] = 4 * sqrt(squares / (points - ORDER) / 924);
  }
  if (!count) return (roughness){NAN, NAN};
  return (roughness){quantile_of(l->result, count, 0.5), quantile_of(l->result, count, 0.85)};
}

// Closes the points up until the roughness stops fading. NaN if nothing moves, or it never does.
static double noise_along(line *l) {
  const double epsilon = tgi_limits_of(l->of->base_type).epsilon;
  double spacing = fmax(0x1p-7, 2 * epsilon), noise = noise_at(l, spacing).usual;
  while (noise > 4 * epsilon) {
    spacing /= 16;
    // So close up, only some results still meet a step of a staircase.
    const roughness closer = spacing >= 2 * epsilon ? noise_at(l, spacing) : (roughness){NAN, NAN};
    if (noise <= LOUDEST && !(closer.high < noise / 8)) return fmin(noise, 4 * closer.high);
    noise = closer.usual;
  }
  return noise;
}

void tgi_measure_noise(subject *s) {
  TEMPORARY_NODES(s->check->tape);
  line l;
  if (!start_line(&l, s, (input_range){0, s->count})) return;
  s->noise.of_few = s->noise.relative = fmax(noise_along(&l), 0);
  const int64_t gap = l.size / (4 * l.outputs);
  if (gap < 4 || s->noise.relative <= tgi_limits_of(s->base_type).epsilon) return;
  for (int64_t k = 0; k < l.size; k++) l.shares[k] *= k % gap == 0;
  s->noise.of_few = fmin(noise_along(&l), s->noise.relative);
}

// Where the table's row is largest.
static int peak_of(const line *l, int64_t i, int points) {
  const double *row = l->table + i * MOST_POINTS;
  int peak = 0;
  for (int p = 1; p + ORDER < points; p++) peak = isinf(row[peak]) || (row[p] > row[peak] && !isinf(row[p])) ? p : peak;
  return peak;
}

// Closes in on a rough place in result i. Returns the size of its jump, or 0 if it fades.
static double jump_near(line *l, int64_t i, double middle, double spacing) {
  enum { POINTS = 16, ROUNDS = 4 };
  double first = 0, height = 0;
  for (int round = 0; round < ROUNDS; round++) {
    spacing /= 3;
    const double start = middle - spacing * (POINTS - 1) / 2;
    scan(l, start, spacing, POINTS);
    const int peak = peak_of(l, i, POINTS);
    middle = start + (peak + ORDER / 2.0) * spacing;
    height = l->table[i * MOST_POINTS + peak] / 10;  // a unit jump gives sixth differences of 1, 5, 10, 10, 5, 1
    if (!round) first = height;
    if (!(height > first / 4)) return 0;
  }
  return height;
}

// The jump in the roughest result or, since that may have a kink, in the middle one.
static double jump_along(line *l, double length, double most) {
  const double spacing = length / MOST_POINTS;
  scan(l, 0, spacing, MOST_POINTS);
  struct {
    double height, middle;  // `ascending` reads the first
    int64_t result;
  } peaks[MOST_WATCHED];
  int count = 0;
  for (int64_t i = 0; i < l->watched; i++) {
    const int peak = peak_of(l, i, MOST_POINTS);
    if (!l->moved[i] || isinf(l->table[i * MOST_POINTS + peak])) continue;
    peaks[count].height = l->table[i * MOST_POINTS + peak];
    peaks[count].middle = (peak + ORDER / 2.0) * spacing;
    peaks[count++].result = i;
  }
  qsort(peaks, (size_t)count, sizeof *peaks, ascending);
  const double least = 8 * fmax(tgi_limits_of(l->of->base_type).epsilon, l->of->noise.relative);
  for (int at = count - 1; at >= 0; at = at > count / 2 ? count / 2 : -1) {
    const double jump = peaks[at].height > least ? jump_near(l, peaks[at].result, peaks[at].middle, spacing) : 0;
    if (jump > least && jump <= most) return jump;
  }
  return 0;
}

bool tgi_find_jump(subject *s, input_range range, double most) {
  TEMPORARY_NODES(s->check->tape);
  line l;
  if (is_half(s->base_type) || !start_line(&l, s, range)) return false;
  double jump = jump_along(&l, 0.5, most);
  // Scaling them all alike is safe over a longer way, and in the end any tolerance is met sooner.
  tgi_fill(l.shares, TG_F64, l.size, 1);
  for (int round = 0; round < 2 && jump == 0; round++) {
    jump = jump_along(&l, 0.875, most);
    for (int64_t k = 0; k < l.size; k++) l.x[k] /= 64;
  }
  if (jump == 0) return false;
  s->noise.of_few = s->noise.relative = fmax(s->noise.relative, jump);
  s->noise.of_slope = fmin(256 * jump, 0.01);
  return true;
}
