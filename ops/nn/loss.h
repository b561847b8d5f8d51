// What losses that compare two tensors of one shape share.
#pragma once

#include "ops/core/run.h"

// The type that a float function gives for an argument of this type.
static inline tg_dtype float_result(tg_dtype dtype) { return is_float(dtype) ? dtype : TG_F32; }

// Both in f32 or f64, so that a loss made of several operations is rounded to `result` only once.
typedef struct {
  tg_tensor prediction, target;
  tg_dtype result;
} loss_pair;

#define RESHAPE_ONE "; a loss does not broadcast, so reshape one of them"

// Fails the tape unless the shapes are the same. `advice` ends the message.
loss_pair tgi_loss_pair(tg_tape *tape, tg_tensor prediction, tg_tensor target, const char *advice);

static inline tg_tensor mean_loss(tg_tensor terms, loss_pair pair) { return tg_cast(tg_mean(terms), pair.result); }
