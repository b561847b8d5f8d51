// One measurement of a group of elements, or all that it takes of a single one. What agrees becomes evidence. What
// differs is followed up, and ends the trial if it is confirmed.
#pragma once

#include "grad/check/evidence.h"
#include "grad/check/parts.h"

typedef struct {
  trial *trial;
  evidence evidence;
  partition parts;
  double *signs;   // [size]: of the next group, as for tgi_aim_along
  int acquittals;  // groups that differed, but in which nothing could be confirmed
} inquiry;

// What kept the elements that are still pending from being resolved.
typedef struct {
  bool rounding, shape;  // longer steps may help; shorter ones may
} obstacles;

static inline bool is_worth_trying(const trial *t, int attempt, obstacles met) {
  if (attempt == 0 || t->check->options.step > 0) return attempt == 0;
  if (tgi_stride(t, attempt).scale == USUAL_SIZE && !is_small_throughout(t)) return false;
  return attempt < FIRST_LONG_STRIDE ? met.shape : met.rounding;
}

// Moves the group in q->signs. Results that are rough on the way are left out, unless all are; their number goes to
// `rough`, and t->upstream is 0 for them.
obstacles tgi_probe_group(inquiry *q, stride by, claim_way how, int64_t *rough);

// Tries strides until the element is resolved or, with `thorough`, measured sharply. One at a kink becomes frozen.
void tgi_probe_element(inquiry *q, int64_t k, part of, bool thorough);

// Returns what an element that seems wrong is found to be, after a report if it is wrong.
finding tgi_prosecute(trial *t, int64_t k, claim_way how);
