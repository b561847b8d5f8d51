// What losses that compare two tensors of one shape share.
#pragma once

#include "ops/core/run.h"

// Both in f32 or f64, so that a loss made of several operations is rounded to `result` only once.
typedef struct {
  tg_tensor prediction, target;
  tg_dtype result;
} loss_pair;

#define RESHAPE_ONE "; a loss does not broadcast, so reshape one of them"

// Fails the tape unless the shapes are the same. `advice` ends the message.
loss_pair tgi_loss_pair(tg_tape *tape, tg_tensor prediction, tg_tensor target, const char *advice);

typedef enum { MEAN_LOSS, EACH_LOSS } loss_form;

static inline tg_tensor loss_in(loss_form form, tg_tensor terms, loss_pair pair) {
  return tg_cast(form == MEAN_LOSS ? tg_mean(terms) : terms, pair.result);
}
