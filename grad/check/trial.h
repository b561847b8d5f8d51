// One input of a subject: its values, an upstream gradient, and the gradients that are claimed for it.
#pragma once

#include "grad/check/claims.h"

typedef struct {
  subject *of;
  check *check;
  tg_check_report *found;  // TG_CHECK_PASSED for as long as the trial goes on
  input_range range;       // one input, unless the subject has very many
  int64_t size, outputs;   // elements in the input and in the result
  int64_t runs;            // of the subject, for differences

  double *x, *y;      // the base point and its result
  double *weights;    // [outputs]: the random upstream gradient; zero for undefined results
  double *upstream;   // [outputs]: the one in use, which also leaves out results that the current steps found rough
  bool *frozen;       // [size]: never moved, since the element or its gradient is not finite
  int64_t undefined;  // results that are not finite, or are quite different as given
  bool has_undefined_input;  // some input is not finite, other than a mask
  bool has_mask;             // this input or a constant holds -inf, which should give no NaN gradient
  double extremity;          // the largest |log2 |x||, over the non-zero elements of all inputs
  double gain;               // the most that the other inputs can magnify a rounding inside the subject
  double drift;              // how far, relatively, the result as given is from the base's
  double usual_weight;       // the root mean square of upstream * max(1, |y|)
  double usual_size;         // the mean of min(|x|, 1); 1 if they are all zero
  double usual_claim;        // the mean size of an element's gradient
  double largest_term;       // a bound on the terms of a gradient's formula

  double *claims[WAY_COUNT];  // [size]: the gradient for `upstream`; null for a way that the subject lacks
  double *unrest;             // [size]: how much one way's claim varies with rounding
  claim_way unrest_of;        // WAY_COUNT until that is measured

  double *steps;                  // [size]: the direction of the next differences, one unit long
  double noise;                   // of the results along it, relatively
  double *slopes, *errors;        // [outputs]: the derivative along it, and a bound on its error
  double *evens, *reach;          // [outputs]: the part of that error that shows a kink; how far the result moved
  double *point, *sample, *idle;  // room for an input, a result and a claim
} trial;

// False if the trial is over already, or there is nothing to try.
bool tgi_start_trial(trial *t, subject *s, input_range range, tg_check_report *found);

static inline bool is_open(const trial *t) { return t->found->verdict == TG_CHECK_PASSED && !failed(t->check->tape); }
static inline bool is_of_one_input(const trial *t) { return t->range.end == t->range.first + 1; }
static inline const tg_dims *input_shape(const trial *t) { return shape_of(given_input(t->of, t->range.first)); }
static inline bool is_small_throughout(const trial *t) { return t->usual_size < 0.125; }
// Whether each run counts.
static inline bool is_large(const trial *t) { return t->size + t->outputs > 1 << 15; }
// The way that rounds least.
static inline claim_way best_way(const trial *t) { return t->claims[WIDE_STORED] ? WIDE_STORED : STORED; }
// The least relative error of a result.
static inline double noise_of(const trial *t) {
  return fmax(tgi_limits_of(t->of->base_type).epsilon, t->of->noise.of_few);
}
// Whether the results are much less exact than f64's, so that steps must be long.
static inline bool is_narrow(const trial *t) { return t->of->base_type != TG_F64 || t->of->noise.relative > 1e-12; }

// Makes `values` the upstream gradient, which it may round, and brings the claims up to date.
bool tgi_use_upstream(trial *t, double *values);

// Fills t->unrest: how far apart a way's claims are, for inputs and upstream gradients that differ only by rounding.
void tgi_measure_unrest(trial *t, claim_way how);

// Ends the trial with this verdict, and starts its message with the subject and the input.
void tgi_end_trial(const trial *t, tg_verdict verdict);
// Makes element k the one that is reported, and adds it to the message, as in ` at weight[3, 17]`.
void tgi_say_element(const trial *t, int64_t k);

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
