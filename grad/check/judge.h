// Whether a claimed gradient is wrong, beyond anything that rounding, a kink or a bad step could explain.
#pragma once

#include "grad/check/differences.h"

typedef enum {
  AGREES,
  DIFFERS,
  AT_KINK,  // or at a domain's edge
  UNCLEAR,  // the differences, or the claim's own type, cannot resolve the gradient
} finding;

// One way's claim beside a measurement.
typedef struct {
  finding found;
  claim_way how;
  double analytic, numeric, error;  // along t->steps, or for a single element its gradient
} comparison;

comparison tgi_compare(trial *t, const measurement *m, claim_way how);
// The first way that differs; failing that, the finding of the most exact way.
comparison tgi_compare_all(trial *t, const measurement *m);

// The strides that are tried in turn, until one gives a clear answer.
enum { STRIDE_COUNT = 7 };
stride tgi_stride(const trial *t, int attempt);

// Compares one element with up to `attempts` strides, in one way or (for WAY_COUNT) in all.
comparison tgi_examine(trial *t, int64_t k, claim_way how, int attempts);

// Puts an element that seems wrong to every test that could clear it. Only if this says DIFFERS is it a fault.
comparison tgi_confirm(trial *t, int64_t k, claim_way how);

// The same for the input as a whole, where no single element can be resolved.
comparison tgi_confirm_whole(trial *t, stride by, claim_way how);
