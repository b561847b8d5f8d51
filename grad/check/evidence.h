// For each element, the smallest error in its gradient that some measurement would have shown.
//
// An element is resolved once that is less than half its gradient, or too small to matter. PASSED needs all to be.
#pragma once

#include "grad/check/judge.h"

typedef struct {
  trial *trial;
  double *gradient;      // [size]: the size of the most exact claim, for the trial's weights
  double *noticed;       // [size]
  double matters;        // a smaller error does not
  double sought;         // the error that is looked for at present: this or less
  double common_factor;  // near 1: how far all the claims are off alike, as when they divide by one long sum
} evidence;

bool tgi_start_evidence(evidence *e, trial *t);
// Follows a change of the trial's weights.
void tgi_take_weights(evidence *e);

// A gradient may be small only because the weights happen to cancel in it. If any element was let off for being small,
// this draws other weights, makes those elements pending again, and returns true.
bool tgi_reopen_small(evidence *e);

// A smaller error than matters, which is worth looking for while that is cheap.
double tgi_faint_error(const evidence *e);

static inline bool is_pending(const evidence *e, int64_t k) {
  return !e->trial->frozen[k] && !(e->noticed[k] <= greater(e->gradient[k] / 2, e->sought));
}
int64_t tgi_count_pending(const evidence *e);

// Takes in a measurement along t->steps that found no fault.
void tgi_add_evidence(evidence *e, const measurement *m, const comparison *c);

// Fills in the trial's counts, and makes it inconclusive if an element is unresolved. `kinks` is an estimate of those
// that were left out with their results.
void tgi_sum_up_evidence(evidence *e, int64_t kinks);
