#include "grad/check/differences.h"

#include <string.h>

enum { MOST_PAIRS = 3 };

// The subject runs at x ± m * steps for these m. With uneven spacing, neither a staircase of roundings nor a fast
// oscillation can pass for a straight line.
static const double MULTIPLES[MOST_PAIRS] = {3, 7, 11};

// In f64 small steps are exact enough. A narrower type needs long ones, and so one more round of extrapolation.
static int pairs_for(const trial *t) { return t->of->base_type == TG_F64 ? 2 : 3; }

static double unit_step(const trial *t, stride by) {
  const tg_dtype dtype = t->of->base_type;
  return by.factor * (dtype == TG_F64 ? 0x1p-19 : dtype == TG_F32 ? 0x1p-7 : 0x1p-5);
}

static double least_scale(const trial *t, stride by) {
  double least = 1;
  for (int64_t j = 0; by.scale == RESULT_SIZE && j < t->outputs; j++) {
    if (t->weights[j] != 0) least = greater(least, fabs(t->y[j]));
  }
  return least;
}

// The step for an element: a whole number of spacings of its type, so that every x + m * step is exact.
static double step_for(const trial *t, double x, stride by, double least, double share, double epsilon) {
  const double size = fabs(x);
  const double scale = by.scale == ONE ? 1 : by.scale == OWN_SIZE && size > 0 ? size : greater(size, least);
  const double chosen = t->check->options.step;
  const double step = share * (chosen > 0 ? chosen / MULTIPLES[0] : scale * unit_step(t, by));
  const double farthest = size + MULTIPLES[MOST_PAIRS - 1] * fabs(step);
  uint64_t bits;
  memcpy(&bits, &farthest, sizeof bits);
  bits &= 0x7FF0000000000000U;  // the power of two at or below it
  double spacing;
  memcpy(&spacing, &bits, sizeof spacing);
  spacing *= epsilon;
  return spacing > 0 && isfinite(spacing) ? (double)(int64_t)(step / spacing) * spacing : 0;
}

double tgi_aim_at(trial *t, int64_t k, stride by) {
  memset(t->steps, 0, (size_t)t->size * sizeof *t->steps);
  return t->steps[k] = step_for(t, t->x[k], by, least_scale(t, by), 1.0471, tgi_limits_of(t->of->base_type).epsilon);
}

void tgi_aim_anywhere(trial *t, stride by, const double *signs) {
  const double least = least_scale(t, by), epsilon = tgi_limits_of(t->of->base_type).epsilon;
  tgi_draw_signed(t->check, t->steps, t->size, 0.75);
  for (int64_t k = 0; k < t->size; k++) {
    const double share = signs && signs[k] != 0 ? copysign(t->steps[k], signs[k]) : t->steps[k];
    t->steps[k] = t->frozen[k] ? 0 : step_for(t, t->x[k], by, least, share, epsilon);
  }
}

// Richardson extrapolation. A central difference at m is a series in m^2; this is its weight in the value at m = 0.
static double extrapolation_weight(int i, int pairs) {
  double weight = i < pairs;
  for (int other = 0; other < pairs; other++) {
    const double ratio = MULTIPLES[i] / MULTIPLES[other];
    if (other != i) weight /= 1 - ratio * ratio;
  }
  return weight;
}

// What the last round of extrapolation adds to that weight. The change that it makes estimates the error.
static double last_change(int i, int pairs) {
  return extrapolation_weight(i, pairs) - extrapolation_weight(i, pairs - 1);
}

// Central differences are blind to a kink at x, so second differences are extrapolated too. They settle if the subject
// is smooth. At a kink they change by half the jump in slope, once they are divided by this.
static double kink_response(int pairs) {
  double response = 0;
  for (int i = 0; i < pairs; i++) response += last_change(i, pairs) / MULTIPLES[i];
  return response;
}

static void add_sample(trial *t, int i, double sign) {
  const int pairs = pairs_for(t);
  const double m = sign * MULTIPLES[i], change = last_change(i, pairs);
  const double to_slope = extrapolation_weight(i, pairs) / (2 * m), to_error = change / (2 * m),
               to_even = change / (2 * m * m * kink_response(pairs));
  for (int64_t k = 0; k < t->size; k++) t->point[k] = t->x[k] + m * t->steps[k];
  if (!tgi_evaluate(t->of, t->input, t->point, t->sample)) tgi_fill(t->sample, TG_F64, t->outputs, NAN);
  for (int64_t j = 0; j < t->outputs; j++) {
    const double rise = t->sample[j] - t->y[j];
    t->slopes[j] += to_slope * rise;
    t->errors[j] += to_error * rise;
    t->evens[j] += to_even * rise;
    t->reach[j] = greater(t->reach[j], fabs(rise));
  }
}

// The error that rounding the results alone puts in a slope.
static double rounding_error(const trial *t, int64_t j, float_limits limits) {
  return limits.epsilon * (fabs(t->y[j]) + t->reach[j] + limits.least) / MULTIPLES[0];
}

void tgi_take_differences(trial *t) {
  double *sums[] = {t->slopes, t->errors, t->evens, t->reach};
  for (size_t i = 0; i < sizeof sums / sizeof *sums; i++) memset(sums[i], 0, (size_t)t->outputs * sizeof(double));
  for (int i = 0; i < pairs_for(t); i++) {
    add_sample(t, i, 1);
    add_sample(t, i, -1);
  }
  const float_limits limits = tgi_limits_of(t->of->base_type);
  for (int64_t j = 0; j < t->outputs; j++) {
    const double error = fabs(t->errors[j]) + fabs(t->evens[j]) + rounding_error(t, j, limits);
    t->errors[j] = isfinite(error) && isfinite(t->slopes[j]) ? error : INFINITY;
  }
}

bool tgi_is_rough(const trial *t, int64_t j, double length) {
  const double error = t->errors[j];
  const bool is_f64 = t->of->base_type == TG_F64;
  if (error <= (is_f64 ? 1e-6 : 1e-3) * fabs(t->slopes[j])) return false;
  // Neither rounding nor the curvature of a result whose slope is zero counts.
  return isinf(error) || (error > (is_f64 ? 1e-8 : 1e-4) * length &&
                          error > 32 * rounding_error(t, j, tgi_limits_of(t->of->base_type)));
}

measurement tgi_weigh(const trial *t) {
  measurement m = {0};
  root_sum length = {0}, size = {0}, error = {0}, hidden = {0};
  int64_t moving = 0;
  for (int64_t k = 0; k < t->size; k++) {
    if (t->steps[k] == 0) continue;
    add_square(&length, t->steps[k] / greater(1, fabs(t->x[k]) / 1024));
    moving++;
  }
  m.length = root_of_sum(length);
  const double usual_length = m.length / sqrt((double)larger(moving, 1));
  for (int64_t j = 0; j < t->outputs; j++) {
    const double weight = t->upstream[j];
    if (weight == 0) continue;
    if (isinf(t->errors[j])) return (measurement){.error = INFINITY, .length = m.length, .moved = true, .rough = true};
    if (t->reach[j] == 0) {
      add_square(&hidden, weight * t->errors[j]);
      continue;
    }
    m.slope += weight * t->slopes[j];
    add_square(&size, weight * t->slopes[j]);
    add_square(&error, weight * t->errors[j]);
    m.steepest = greater(m.steepest, fabs(t->slopes[j]));
    m.moved = true;
    m.rough = m.rough || tgi_is_rough(t, j, usual_length);
  }
  m.size = root_of_sum(size);
  // A result that stood still may hide a slope below its rounding, but most such results do not depend on these steps.
  m.error = root_of_sum(error) + fmin(root_of_sum(hidden), 4 * hidden.scale);
  return m;
}
