// Normalisations and dropout. Each result has x's shape. A weight or bias may be TG_NONE; one of the wrong shape is
// TG_ERROR_SHAPE. An eps that is negative or not finite is TG_ERROR_ARGUMENT. A variance divides by the number of
// elements. Neither huge or tiny values nor a large mean cost any digits.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// (x - mean) / sqrt(variance + eps) weight + bias over the last axis, for x [..., n] and weight and bias [n].
tg_tensor tg_layer_norm(tg_tensor x, tg_tensor weight, tg_tensor bias, double eps);
// x / sqrt(mean x^2 + eps) weight over the last axis, for x [..., n] and weight [n].
tg_tensor tg_rms_norm(tg_tensor x, tg_tensor weight, double eps);
// Normalises each of `groups` runs of channels in each sample of x [batch, channels, ...]; weight and bias are
// [channels]. TG_ERROR_SHAPE unless the groups divide the channels.
tg_tensor tg_group_norm(tg_tensor x, int64_t groups, tg_tensor weight, tg_tensor bias, double eps);

// Normalises each channel of x [batch, channels, ...]; the other tensors are [channels].
// In training it uses the batch's mean and variance, so one value a channel is TG_ERROR_SHAPE. The running statistics
// are then both states (tg_state) or both TG_NONE. If the call succeeds, each becomes (1 - momentum) itself + momentum
// the batch's, with the unbiased variance; momentum is from 0 to 1.
// Otherwise it uses the running statistics, and leaves them alone.
tg_tensor tg_batch_norm(tg_tensor x, tg_tensor running_mean, tg_tensor running_var, tg_tensor weight, tg_tensor bias,
                        bool training, double momentum, double eps);

// In training, makes each element 0 with probability p, even inf or NaN, and divides the others by 1 - p. It draws on
// the tape's random numbers. Otherwise, or if p is 0, it returns x itself. TG_ERROR_ARGUMENT for p outside [0, 1].
tg_tensor tg_dropout(tg_tensor x, double p, bool training);

TG_END_DECLARATIONS
