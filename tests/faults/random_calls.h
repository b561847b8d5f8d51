// Public calls with random arguments, most of them sensible and some of them wrong in every way a caller can be.
#pragma once

#include "tapegrad.h"

enum { KEPT_TENSORS = 12, KEPT_MARKS = 3, KEPT_OPTIMIZERS = 2 };

typedef struct {
  uint64_t random;
  tg_tape *tape, *other;
  tg_tensor foreign;                // on the other tape
  tg_tensor tensors[KEPT_TENSORS];  // results of earlier calls, so some are stale or failed
  tg_mark marks[KEPT_MARKS];
  tg_optimizer *optimizers[KEPT_OPTIMIZERS];
  FILE *out;
  const char *last_call;
} player;

// In [0, end).
int draw(player *c, int end);

// Makes one call. Returns its result, or TG_NONE if that is no tensor.
tg_tensor call_at_random(player *c);
