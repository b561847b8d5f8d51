// The normalisations in exported C.
#include "ops/nn/batch_norm.h"
#include "ops/reduce/moments_c.h"

static void start(c_writer *w, double eps) {
  C_INPUTS(w, "x", "weight", "bias", "statistics");
  tgi_c_number(w, "eps", eps);
  tgi_c_define_moments(w);
}

// Normalises `length` elements from `start` by the moments m. `channel` indexes the weight and the bias.
static void normalise_run(c_writer *w, const node *y, const char *length, const char *channel) {
  tgi_c(w, "for (int i = 0; i < %s; i++) y[start + i] = $standardised(x[start + i], m)", length);
  if (!is_absent(y->in[NORM_WEIGHT])) tgi_c(w, " * weight[%s]", channel);
  if (!is_absent(y->in[NORM_BIAS])) tgi_c(w, " + bias[%s]", channel);
  tgi_c(w, ";\n");
}

void tgi_layer_norm_c(c_writer *w, const node *y, bool centred, double eps) {
  const int64_t length = shape_of(y)->at[shape_of(y)->count - 1];
  start(w, eps);
  C_SIZES(w, {"ROWS", numel_of(y) / length}, {"LENGTH", length}, {"CENTRED", centred});
  tgi_c(w,
        "for (int start = 0; start < ROWS * LENGTH; start += LENGTH) {\n"
        "const $moments m = $moments_of(x + start, 1, 0, LENGTH, CENTRED, eps);\n");
  normalise_run(w, y, "LENGTH", "i");
  tgi_c(w, "}\n");
}

static void start_with_channels(c_writer *w, const node *y, double eps) {
  const tg_dims *shape = shape_of(y->in[NORM_X]);
  start(w, eps);
  C_SIZES(w, {"BATCH", shape->at[0]}, {"CHANNELS", shape->at[CHANNEL_AXIS]},
          {"PLANE", tgi_span(shape, 2, shape->count)});
}

void tgi_group_norm_c(c_writer *w, const node *y, int64_t groups, double eps) {
  start_with_channels(w, y, eps);
  C_SIZES(w, {"TOGETHER", shape_of(y)->at[CHANNEL_AXIS] / groups});
  tgi_c(w,
        "for (int first = 0; first < BATCH * CHANNELS; first += TOGETHER) {\n"
        "const $moments m = $moments_of(x + first * PLANE, 1, 0, TOGETHER * PLANE, 1, eps);\n"
        "for (int plane = first; plane < first + TOGETHER; plane++) {\n"
        "const int start = plane * PLANE;\n");
  normalise_run(w, y, "PLANE", "plane % CHANNELS");
  tgi_c(w, "}\n}\n");
}

static const char EACH_CHANNEL[] =
    "for (int c = 0; c < CHANNELS; c++) {\n"
    "const $moments m = $moments_of(x + c * PLANE, BATCH, CHANNELS * PLANE, PLANE, 1, eps);\n";

void tgi_batch_norm_c(c_writer *w, const node *y, double eps) {
  start_with_channels(w, y, eps);
  tgi_c(w, "%sfor (int n = 0; n < BATCH; n++) {\nconst int start = (n * CHANNELS + c) * PLANE;\n", EACH_CHANNEL);
  normalise_run(w, y, "PLANE", "c");
  tgi_c(w, "}\n}\n");
}

void tgi_batch_statistics_c(c_writer *w, const node *y, double eps) {
  start_with_channels(w, y, eps);
  C_SIZES(w, {"MEAN", STAT_MEAN}, {"VARIANCE", STAT_VARIANCE}, {"SCALE", STAT_SCALE}, {"CENTRE", STAT_CENTRE},
          {"RESIDUAL", STAT_RESIDUAL}, {"FACTOR", STAT_FACTOR}, {"COUNT", numel_of(y)});
  if (!numel_of(y->in[NORM_X])) {
    tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = NAN;\n");
    return;
  }
  const double samples = (double)numel_of(y->in[NORM_X]) / (double)shape_of(y)->at[1];
  tgi_c_number(w, "unbiased", samples / (samples - 1));
  tgi_c(w,
        "%s"
        "y[MEAN * CHANNELS + c] = (m.centre + m.residual) / m.scale;\n"
        "y[VARIANCE * CHANNELS + c] = m.variance * unbiased / m.scale / m.scale;\n"
        "y[SCALE * CHANNELS + c] = m.scale;\n"
        "y[CENTRE * CHANNELS + c] = m.centre;\n"
        "y[RESIDUAL * CHANNELS + c] = m.residual;\n"
        "y[FACTOR * CHANNELS + c] = m.factor;\n"
        "}\n",
        EACH_CHANNEL);
}
