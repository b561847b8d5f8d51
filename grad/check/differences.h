// Numerical derivatives: central differences along a direction, extrapolated to a step of zero, with their error.
#pragma once

#include "grad/check/trial.h"

// What an element's step is a multiple of. No one choice suits log(1e-20), exp(1e-20), log(1e20) and sin(1e6).
typedef enum {
  AT_LEAST_ONE,  // max(|x|, 1)
  OWN_SIZE,      // |x|, or 1 for a zero; such steps never cross zero
  ONE,
  RESULT_SIZE,  // max(|x|, |y|, 1), for an input that is added to something far larger
} step_scale;

typedef struct {
  step_scale scale;
  double factor;  // times the step that suits the type
} stride;

// Sets t->steps to move one element, and returns the step. Zero if it is too small to change that element.
double tgi_aim_at(trial *t, int64_t k, stride by);
// Sets t->steps to move every element that is not frozen by a random amount, with the signs of `signs` if it is given.
void tgi_aim_anywhere(trial *t, stride by, const double *signs);

// Runs the subject along t->steps, and fills t->slopes, t->errors and t->reach.
void tgi_take_differences(trial *t);

// Whether result j met a kink, a jump or a domain's edge on the way.
bool tgi_is_rough(const trial *t, int64_t j, double length);

// The derivative of sum(result * upstream) along t->steps.
typedef struct {
  double slope, error;  // the error is infinite past a domain's edge
  double size;          // of the terms that make up the slope
  double length;        // of the steps, each relative to the distance over which a function of it may change
  double steepest;      // the largest slope of any result
  bool moved, rough;    // some result changed; some result was rough
} measurement;
measurement tgi_weigh(const trial *t);

static inline measurement measure(trial *t) {
  tgi_take_differences(t);
  return tgi_weigh(t);
}
