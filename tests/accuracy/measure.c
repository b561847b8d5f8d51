#include "tests/accuracy/measure.h"

#include <math.h>
#include <stdlib.h>

#include "engine/call.h"
#include "engine/isa.h"

typedef struct {
  const subject *of;
  tg_dtype dtype;
  int input, order;
} question;

static long double truth_at(const question *q, point p) {
  const bool at_joint = q->order && q->of->has_no_slope && q->of->has_no_slope(p.x);
  return at_joint ? NAN : exact_derivative(&q->of->exact, p.x, q->input, q->order, smallest_normal(q->dtype));
}

static point moved(point p, int input, double distance) {
  p.x[input] += distance;
  return p;
}

// The library's answers at all the points, as f64. The last derivative is the recorded one, or the fast one.
static const double *answers(tg_tape *tape, const question *q, point_list points, bool recorded) {
  const tg_tensor pairs = tg_cast(tg_borrow(tape, TG_F64, TG_DIMS(points.count, 2), points.at), q->dtype);
  const tg_tensor in[] = {tg_variable_from(tg_select(pairs, 1, 0)), tg_variable_from(tg_select(pairs, 1, 1))};
  tg_tensor y = q->of->binary ? q->of->binary(in[0], in[1]) : q->of->unary(in[0]);
  for (int order = 1; order <= q->order; order++) {
    const tg_tensor total = tg_sum(y);
    tg_tape_set_recording(tape, recorded || order < q->order);
    y = tg_derivative(total, in[q->input]);
  }
  tg_tape_set_recording(tape, true);
  return tg_data_f64(tg_cast(y, TG_F64));
}

// An error, given the worst so far: one that is no worse need not be worked out in full.
typedef double judge(const question *q, point p, double got, long double expected, double worst);

// The change that 2 ULP in an input would make.
static long double allowance(const question *q, point p, long double expected) {
  long double most = 0;
  for (int input = 0; input < (q->of->binary ? 2 : 1); input++) {
    for (int ulps = -2; ulps <= 2; ulps += 4) {
      most = fmaxl(most, fabsl(truth_at(q, moved(p, input, ulps * ulp_of(p.x[input], q->dtype))) - expected));
    }
  }
  return most;
}

static double error_in_ulps(const question *q, point p, double got, long double expected, double worst) {
  if (isnan(expected)) return q->order || isnan(got) ? 0 : INFINITY;
  if (isnan(got)) return INFINITY;
  const double smallest = smallest_normal(q->dtype), largest = largest_finite(q->dtype);
  if (fabsl(expected) < smallest) {
    const long double miss = fabsl(got - expected);
    return miss <= smallest || (q->of->conditioned && miss <= allowance(q, p, expected)) ? 0 : INFINITY;
  }
  if (fabsl(expected) > largest && got == copysignl(INFINITY, expected)) return 0;
  if (q->of->conditioned && isinf(got)) got = copysign(largest, got);  // 2 ULP in x can be enough to overflow
  const long double error = fabsl(got - expected), ulp = ulp_of(expected, q->dtype);
  if (!q->of->conditioned || error <= worst * ulp) return (double)(error / ulp);
  return (double)((error - allowance(q, p, expected)) / ulp);
}

static bool is_near_root(const question *q, point p, long double expected) {
  const double distance = fmin(fabs(p.x[q->input]), 1) / 16;
  return truth_at(q, moved(p, q->input, -distance)) * expected <= 0 ||
         truth_at(q, moved(p, q->input, distance)) * expected <= 0;
}

static double relative_error(const question *q, point p, double got, long double expected, double worst) {
  const double margin = 0x1p12, low = smallest_normal(q->dtype) * margin;
  if (!(fabsl(expected) < largest_finite(q->dtype) / margin)) return 0;
  if (fabsl(expected) < low && fabs(got) < 2 * low) return 0;
  const double error = isnan(got) ? INFINITY : (double)fabsl(got / expected - 1);
  return error > worst && p.x[q->input] != 0 && is_near_root(q, p, expected) ? 0 : error;
}

// Raises `worst` to the largest error of any instruction set, by either kind of closure.
static void measure(const question *q, point_list points, judge *error_of, finding *worst) {
  tg_tape *tape = tg_tape_new();
  long double *expected = calloc((size_t)points.count, sizeof *expected);
  for (int i = 0; expected && i < points.count; i++) {
    expected[i] = truth_at(q, points.at[i]);
    worst->checked += fabsl(expected[i]) >= smallest_normal(q->dtype) && fabsl(expected[i]) <= largest_finite(q->dtype);
  }
  const tg_mark start = tg_tape_mark(tape);
  for (int way = 0; tape && expected && way < 2 * ISA_COUNT; way++) {
    if (!tgi_isa_runs_here(way / 2)) continue;
    tape->isa = way / 2;
    const double *got = answers(tape, q, points, way % 2);
    for (int i = 0; got && i < points.count; i++) {
      const double error = error_of(q, points.at[i], got[i], expected[i], worst->error);
      if (error <= worst->error) continue;
      *worst = (finding){error, points.at[i], q->input, got[i], expected[i], tgi_isa_name(tape->isa), worst->checked};
    }
    tg_tape_rewind(tape, start);
  }
  if (failed(tape) || !expected || !points.at) worst->error = INFINITY;
  free(expected);
  tg_tape_free(tape);
}

static finding measure_each_input(const subject *s, tg_dtype dtype, int order, point_list points, judge *error_of) {
  finding worst = {.instruction_set = "any"};
  for (int input = 0; input < (s->binary && order ? 2 : 1); input++) {
    measure(&(question){s, dtype, input, order}, points, error_of, &worst);
  }
  return worst;
}

accuracy measure_accuracy(const subject *s, tg_dtype dtype, int random_count) {
  const point_list points = choose_points(s, dtype, random_count);
  const accuracy found = {measure_each_input(s, dtype, 0, points, error_in_ulps),
                          measure_each_input(s, dtype, 1, points, error_in_ulps)};
  free(points.at);
  return found;
}

finding measure_higher_order(const subject *s, tg_dtype dtype, int order, point_list points) {
  return measure_each_input(s, dtype, order, points, relative_error);
}

finding_text describe_finding(const finding *f) {
  finding_text line;
  snprintf(line.text, sizeof line.text, "%.3g at (%.17g, %.17g), input %d, on %s: got %.17g, expected %.19Lg", f->error,
           f->at.x[0], f->at.x[1], f->input, f->instruction_set, f->got, f->expected);
  return line;
}
