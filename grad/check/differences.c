#include "grad/check/differences.h"

#include <string.h>

enum { MOST_PAIRS = 3 };

// The subject runs at x ± m * steps for these m. With uneven spacing, neither a staircase of roundings nor a fast
// oscillation can pass for a straight line.
static const double MULTIPLES[MOST_PAIRS] = {3, 7, 11};

// In f64 small steps are exact enough. A narrower type needs long ones, and so one more round of extrapolation.
static int pairs_for(const trial *t) { return is_narrow(t) ? 3 : 2; }

// With three pairs, curvature and noise balance at the fifth root of the noise.
static double unit_step(const trial *t, stride by) {
  return by.factor * (is_narrow(t) ? fmin(0x1p-7 * pow(noise_of(t) * 0x1p23, 0.2), 0x1p-5) : 0x1p-19);
}

stride tgi_stride(const trial *t, int attempt) {
  static const struct {
    step_scale scale;
    double narrow, wide;
  } STRIDES[STRIDE_COUNT] = {{AT_LEAST_ONE, 1, 1},
                             {OWN_SIZE, 1, 1},
                             {OWN_SIZE, 0x1p-3, 0x1p-10},
                             {OWN_SIZE, 0x1p-8, 0x1p-20},
                             {ONE, 1, 1},
                             {OWN_SIZE, 6, 0x1p14},
                             {USUAL_SIZE, 1, 1},
                             {USUAL_SIZE, 8, 0x1p10},
                             {AT_LEAST_ONE, 0x1p-2, 0x1p-5},
                             {AT_LEAST_ONE, 3, 0x1p5},
                             {AT_LEAST_ONE, 8, 0x1p10},
                             {AT_LEAST_ONE, 32, 0x1p15},
                             {AT_LEAST_ONE, 256, 0x1p20},
                             {RESULT_SIZE, 64, 1}};
  return (stride){STRIDES[attempt].scale, is_narrow(t) ? STRIDES[attempt].narrow : STRIDES[attempt].wide};
}

static double least_scale(const trial *t, stride by) {
  double least = by.scale == USUAL_SIZE ? t->usual_size : 1;
  for (int64_t j = 0; by.scale == RESULT_SIZE && j < t->outputs; j++) {
    if (t->weights[j] != 0) least = greater(least, fabs(t->y[j]));
  }
  return least;
}

typedef struct {
  step_scale scale;
  double least, unit, chosen, epsilon;
} step_rule;

static step_rule rule_for(const trial *t, stride by) {
  return (step_rule){by.scale, least_scale(t, by), unit_step(t, by), t->check->options.step / MULTIPLES[0],
                     tgi_limits_of(t->of->base_type).epsilon};
}

// The step for an element: a whole number of spacings of its type, so that every x + m * step is exact.
static double step_for(const step_rule *rule, double x, double share) {
  const double size = fabs(x);
  const double scale = rule->scale == ONE ? 1 : rule->scale == OWN_SIZE && size > 0 ? size : greater(size, rule->least);
  const double step = share * (rule->chosen > 0 ? rule->chosen : scale * rule->unit);
  return whole_spacings(step, size + MULTIPLES[MOST_PAIRS - 1] * fabs(step), rule->epsilon);
}

double tgi_aim_at(trial *t, int64_t k, stride by) {
  const step_rule rule = rule_for(t, by);
  memset(t->steps, 0, (size_t)t->size * sizeof *t->steps);
  return t->steps[k] = step_for(&rule, t->x[k], 1.0471);
}

void tgi_aim_along(trial *t, stride by, const double *signs) {
  const step_rule rule = rule_for(t, by);
  tgi_draw_signed(t->check, t->steps, t->size, 0.75);
  for (int64_t k = 0; k < t->size; k++) {
    const double sign = signs ? signs[k] : NAN, share = isnan(sign) ? t->steps[k] : copysign(t->steps[k], sign);
    t->steps[k] = t->frozen[k] || sign == 0 ? 0 : step_for(&rule, t->x[k], share);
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

// Runs the subject at x + m * steps, and adds the results' rises with these weights.
static void add_sample(trial *t, double m, double to_slope, double to_error, double to_even) {
  for (int64_t k = 0; k < t->size; k++) t->point[k] = t->x[k] + m * t->steps[k];
  if (!tgi_evaluate(t->of, t->range, t->point, t->sample)) tgi_fill(t->sample, TG_F64, t->outputs, NAN);
  t->runs++;
  for (int64_t j = 0; j < t->outputs; j++) {
    const double rise = t->sample[j] - t->y[j];
    t->slopes[j] += to_slope * rise;
    t->errors[j] += to_error * rise;
    t->evens[j] += to_even * rise;
    t->reach[j] = greater(t->reach[j], fabs(rise));
  }
}

static void add_central_samples(trial *t) {
  const int pairs = pairs_for(t);
  for (int i = 0; i < 2 * pairs; i++) {
    const double m = MULTIPLES[i / 2] * (i % 2 ? -1 : 1), change = last_change(i / 2, pairs);
    add_sample(t, m, extrapolation_weight(i / 2, pairs) / (2 * m), change / (2 * m),
               change / (2 * m * m * kink_response(pairs)));
  }
}

// The longer of two secants. Its error is what a straight line through both adds on the way to a step of zero.
static void add_forward_samples(trial *t) {
  const double near = MULTIPLES[0], far = MULTIPLES[1], lever = far / (far - near);
  add_sample(t, near, 0, lever / near, 0);
  add_sample(t, far, 1 / far, -lever / far, 0);
}

// The error that the noise of the results alone puts in a slope.
static double rounding_error(const trial *t, int64_t j, float_limits limits) {
  const double size = fabs(t->y[j]) + t->reach[j] + limits.least;
  return greater(limits.epsilon * size, t->noise * (size + t->of->noise.usual_result)) / MULTIPLES[0];
}

void tgi_take_differences(trial *t, bool one_way) {
  double *sums[] = {t->slopes, t->errors, t->evens, t->reach};
  for (size_t i = 0; i < sizeof sums / sizeof *sums; i++) memset(sums[i], 0, (size_t)t->outputs * sizeof(double));
  int64_t moving = 0;
  for (int64_t k = 0; k < t->size; k++) moving += t->steps[k] != 0;
  t->noise = greater(t->of->noise.of_few, t->of->noise.relative * sqrt((double)moving / (double)t->size));
  (one_way ? add_forward_samples : add_central_samples)(t);
  const float_limits limits = tgi_limits_of(t->of->base_type);
  for (int64_t j = 0; j < t->outputs; j++) {
    const double error = fabs(t->errors[j]) + fabs(t->evens[j]) + rounding_error(t, j, limits);
    t->errors[j] = isfinite(error) && isfinite(t->slopes[j]) ? error : INFINITY;
  }
}

static bool is_loud(const trial *t, int64_t j) {
  return t->errors[j] > 32 * rounding_error(t, j, tgi_limits_of(t->of->base_type));
}

// A ripple far finer than any step, as in a remainder by 1e-30, hides its slope and leaves only a tiny tremor.
static bool has_fine_ripple(const trial *t, int64_t j, double usual_length) {
  return t->reach[j] < 1e-15 * usual_length && t->errors[j] > t->reach[j] / 64 && is_loud(t, j);
}

bool tgi_is_rough(const trial *t, int64_t j, double usual_length) {
  const double error = t->errors[j];
  if (error <= (is_narrow(t) ? 1e-3 : 1e-6) * fabs(t->slopes[j])) return false;
  // Neither rounding nor the curvature of a result whose slope is zero counts.
  return isinf(error) || (error > (is_narrow(t) ? 1e-4 : 1e-8) * usual_length && is_loud(t, j));
}

measurement tgi_weigh(const trial *t, part of) {
  measurement m = {of};
  root_sum length = {0}, size = {0}, reach = {0}, error = {0}, rounding = {0}, hidden = {0};
  for (int64_t i = 0; i < of.size; i++) {
    const int64_t k = input_at(&of, i);
    if (t->steps[k] == 0) continue;
    add_square(&length, t->steps[k] / greater(1, fabs(t->x[k]) / 1024));
    m.moving++;
  }
  if (!m.moving) return m;
  m.length = root_of_sum(length);
  const double usual_length = m.length / sqrt((double)m.moving);
  const float_limits limits = tgi_limits_of(t->of->base_type);
  for (int64_t i = 0; i < of.output_count; i++) {
    const int64_t j = output_at(&of, i);
    const double weight = t->upstream[j];
    if (weight == 0) continue;
    if (isinf(t->errors[j])) {
      return (measurement){of, m.moving, .error = INFINITY, .length = m.length, .moved = true, .rough = true};
    }
    if (t->reach[j] == 0) {
      add_square(&hidden, weight * t->errors[j]);
      continue;
    }
    m.slope += weight * t->slopes[j];
    add_square(&size, weight * t->slopes[j]);
    add_square(&reach, weight * t->reach[j]);
    add_square(&error, weight * t->errors[j]);
    add_square(&rounding, weight * rounding_error(t, j, limits));
    m.steepest = greater(m.steepest, fabs(t->slopes[j]));
    m.moved = true;
    m.rough = m.rough || tgi_is_rough(t, j, usual_length);
    m.rippled = m.rippled || has_fine_ripple(t, j, usual_length);
  }
  m.size = root_of_sum(size);
  m.reach = root_of_sum(reach);
  // A result that stood still may hide a slope below its rounding, but most such results do not depend on these steps.
  const double unseen = fmin(root_of_sum(hidden), 4 * hidden.scale);
  m.error = root_of_sum(error) + unseen;
  m.rounding = root_of_sum(rounding) + unseen;
  return m;
}
