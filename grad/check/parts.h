// Splits an input into blocks that have results of their own: the elements of an activation, the rows of a softmax, the
// channels of a normalisation. One measurement then judges each block apart, with only its own results' rounding.
// The blocks are found by running the subject, so a wrong gradient cannot mislead.
#pragma once

#include "grad/check/differences.h"

typedef struct {
  int64_t count;
  int64_t *inputs, *outputs;              // all of them, part by part; null if there is only the whole
  int64_t *input_starts, *output_starts;  // [count + 1]
} partition;

static inline partition unsplit(void) { return (partition){1}; }

// It may set to zero the weights of results that depend on no element that it can tell.
partition tgi_find_parts(trial *t);

static inline part part_at(const trial *t, const partition *all, int64_t i) {
  if (!all->inputs) return whole_of(t);
  const int64_t *in = all->input_starts + i, *out = all->output_starts + i;
  return (part){all->inputs + in[0], all->outputs + out[0], in[1] - in[0], out[1] - out[0]};
}
