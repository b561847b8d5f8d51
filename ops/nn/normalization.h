// What the normalisations share. Their inputs are x, and an optional weight and bias.
#pragma once

#include "ops/reduce/moments.h"

enum { CHANNEL_AXIS = 1 };
enum { NORM_X, NORM_WEIGHT, NORM_BIAS, NORM_INPUTS };
#define NORM_READS (INPUT(NORM_X) | INPUT(NORM_WEIGHT))
#define NORM_OPTIONAL (1 << NORM_WEIGHT | 1 << NORM_BIAS)

// Each returns false with the tape failed.
bool tgi_check_eps(tg_tape *tape, double eps);
// Checks that `vector`, unless it is absent, has one element for each place along x's axis.
bool tgi_check_along(tg_tape *tape, const char *name, const node *vector, const node *x, int axis);
// Checks eps, the weight and the bias, and gives y its value.
bool tgi_start_norm(tg_tape *tape, node *y, int axis, double eps);
// Null, with the tape failed, unless x is [batch, channels, ...].
const node *tgi_node_with_channels(tg_tape *tape, tg_tensor x);

// (x - mean) / sqrt(variance + eps) over some axes, from simple operations. If it is not centred, the mean counts as 0.
tg_tensor tgi_normalized(tg_tape *tape, tg_tensor x, tg_dims axes, bool centred, double eps);
// A vector, shaped to broadcast along one axis of x.
tg_tensor tgi_laid_along(tg_tensor vector, tg_tensor x, int axis);
// x weight + bias along an axis. Either may be TG_NONE.
tg_tensor tgi_affine(tg_tensor x, tg_tensor weight, tg_tensor bias, int axis);

void tgi_layer_norm_c(c_writer *w, const node *y, bool centred, double eps);
void tgi_group_norm_c(c_writer *w, const node *y, int64_t groups, double eps);
void tgi_batch_norm_c(c_writer *w, const node *y, double eps);
void tgi_batch_statistics_c(c_writer *w, const node *y, double eps);

#if IN_KERNELS

// dx = (h - level - z tilt) / sqrt(variance + eps), where h is z's gradient, level = mean h and tilt = mean(h z).
INLINE vec normalized_gradient(vec h, vec z, vec level, vec tilt, lane_moments m) {
  return v_fma(z, -tilt, h - level) * m.factor * m.scale;
}

#endif
