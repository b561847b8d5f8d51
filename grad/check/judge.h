// Whether a claimed gradient differs from a measured one by more than rounding can explain.
#pragma once

#include "grad/check/differences.h"

// An error estimate is one sample of the error, so it is given this much room.
static const double SAFETY = 4;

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
  double tolerance;                 // along t->steps: the least gap between the two that needs explaining
  double grain;                     // the same if the run as given were no farther off than its type makes it
} comparison;

static inline tg_dtype type_of_way(const trial *t, claim_way how) {
  return is_wide(how) ? t->of->base_type : t->of->given_type;
}
// The relative error that a right closure may have, before cancellation.
double tgi_rounding_of(const trial *t, claim_way how);

// For WAY_COUNT: the first way that differs or, failing that, the most exact way.
comparison tgi_compare(trial *t, const measurement *m, claim_way how);

// Moves one element. Its figures are those of the gradient.
comparison tgi_compare_element(trial *t, int64_t k, stride by, claim_way how, measurement *taken);
// The same with up to `attempts` strides, until one gives a sharp answer.
comparison tgi_examine(trial *t, int64_t k, claim_way how, int attempts);
