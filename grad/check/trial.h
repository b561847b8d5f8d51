// One input of a subject: its values, an upstream gradient, and the gradients that are claimed for it.
#pragma once

#include <math.h>

#include "grad/check/subject.h"

typedef struct {
  const subject *of;
  check *check;
  int input;
  int64_t size, outputs;  // elements in the input and in the result

  double *x, *y;      // the base point and its result
  double *weights;    // [outputs]: the random upstream gradient; zero for undefined results
  double *upstream;   // [outputs]: the one in use, which also leaves out results that the current steps found rough
  bool *frozen;       // [size]: never moved, since the element or its gradient is not finite
  int64_t undefined;  // results that are not finite, or are quite different as given
  bool has_undefined_input;  // some input is not finite, other than a mask
  bool has_mask;             // this input or a constant holds -inf, which should give no NaN gradient
  double extremity;          // the largest |log2 |x||, over the non-zero elements of all inputs
  double gain;               // the most that the other inputs can magnify a rounding inside the subject
  double usual_slope;        // the size of a typical element's gradient, once a direction has borne that out; else 0
  double drift;              // how far, relatively, the result as given is from the base's
  double usual_weight;       // the root mean square of upstream * max(1, |y|)

  double *claims[WAY_COUNT];  // [size]: the gradient for `upstream`; null for a way that the subject lacks
  double *unrest;             // [size]: how much one way's claim varies with rounding
  claim_way unrest_of;        // WAY_COUNT until that is measured

  double *steps;                  // [size]: the direction of the next differences, one unit long
  double *slopes, *errors;        // [outputs]: the derivative along it, and a bound on its error
  double *evens, *reach;          // [outputs]: the part of that error that shows a kink; how far the result moved
  double *point, *sample, *idle;  // room for an input, a result and a claim
} trial;

// False if the check is over, or there is nothing to try.
bool tgi_start_trial(trial *t, const subject *s, int input);

// Makes `values` the upstream gradient, which it may round, and brings the claims up to date.
bool tgi_use_upstream(trial *t, double *values);

// Fills t->unrest: how far apart a way's claims are, for inputs and upstream gradients that differ only by rounding.
void tgi_measure_unrest(trial *t, claim_way how);

// Marks the check as failed at this input, and starts its message.
void tgi_blame(const trial *t);

// The square root of a sum of squares, scaled so that neither overflows nor underflows. Zeros are an empty sum.
typedef struct {
  double scale, sum;
} root_sum;

static inline void add_square(root_sum *r, double x) {
  x = fabs(x);
  if (x > r->scale) {
    *r = (root_sum){x, 1 + r->sum * (r->scale / x) * (r->scale / x)};
  } else if (x != 0) {
    r->sum += (x / r->scale) * (x / r->scale);
  }
}
static inline double root_of_sum(root_sum r) { return r.scale * sqrt(r.sum); }

// fmax without its call, for loops over every element. It passes on a NaN in b.
static inline double greater(double a, double b) { return a > b ? a : b; }
