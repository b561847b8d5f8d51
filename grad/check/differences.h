// Numerical derivatives: differences along a direction, extrapolated to a step of zero, with their error.
#pragma once

#include "grad/check/trial.h"

// What an element's step is a multiple of. No one choice suits log(1e-20), exp(1e-20), log(1e20) and sin(1e6).
typedef enum {
  AT_LEAST_ONE,  // max(|x|, 1)
  OWN_SIZE,      // |x|, or 1 for a zero; such steps never cross zero
  ONE,
  USUAL_SIZE,   // max(|x|, the mean of its input's), for an input that is small throughout
  RESULT_SIZE,  // max(|x|, |y|, 1), for an input that is added to something far larger
} step_scale;

typedef struct {
  step_scale scale;
  double factor;  // times the step that suits the type and the noise
} stride;

// The strides that are tried in turn: the usual one, then shorter ones against curvature and kinks, then longer ones
// against rounding.
enum { FIRST_LONG_STRIDE = 9, STRIDE_COUNT = 14 };
stride tgi_stride(const trial *t, int attempt);

// Sets t->steps to move one element, and returns the step. Zero if it is too small to change that element.
double tgi_aim_at(trial *t, int64_t k, stride by);
// Sets t->steps to move the elements that are not frozen by random amounts. If `signs` is given, an element goes the
// way of its sign, either way if that is NaN, and nowhere if it is 0.
void tgi_aim_along(trial *t, stride by, const double *signs);

// Runs the subject along t->steps, and fills t->slopes, t->errors and t->reach. The differences are central, or with
// `one_way`, which is less exact but can start beside a kink, they go only forwards.
void tgi_take_differences(trial *t, bool one_way);

// Whether result j met a kink, a jump or a domain's edge on the way.
bool tgi_is_rough(const trial *t, int64_t j, double usual_length);

// Some elements of the input, and the results that they move. Null lists stand for all.
typedef struct {
  const int64_t *inputs, *outputs;
  int64_t size, output_count;
} part;
static inline part whole_of(const trial *t) { return (part){NULL, NULL, t->size, t->outputs}; }
static inline int64_t input_at(const part *p, int64_t i) { return p->inputs ? p->inputs[i] : i; }
static inline int64_t output_at(const part *p, int64_t i) { return p->outputs ? p->outputs[i] : i; }

// The derivative of a part's sum(result * upstream) along t->steps.
typedef struct {
  part of;
  int64_t moving;       // elements
  double slope, error;  // the error is infinite past a domain's edge
  double rounding;      // the share of the error that longer steps would shrink
  double size, reach;   // of the terms that make up the slope; of the results' changes
  double length;        // of the steps, each relative to the distance over which a function of it may change
  double steepest;      // the largest slope of any result
  bool moved, rough;    // some result changed; some result was rough
  bool rippled;         // some result changed too finely for these steps to show its slope
} measurement;
measurement tgi_weigh(const trial *t, part of);

// Whether the steps were short enough for the results to follow their slopes, as far as rounding lets that show.
static inline bool has_settled(const measurement *m) {
  return m->error <= 3 * m->rounding || m->error <= m->reach / 200;
}

static inline measurement measure(trial *t) {
  tgi_take_differences(t, false);
  return tgi_weigh(t, whole_of(t));
}
