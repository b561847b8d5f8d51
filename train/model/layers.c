// Layer constructors.
#include "tapegrad/layers.h"

#include <math.h>
#include <string.h>

#include "engine/dtype.h"
#include "engine/shape.h"
#include "engine/variable.h"

enum { NAME_BYTES = 1024 };

// A layer being made.
typedef struct {
  tg_tape *tape;
  tg_mark start;
  const char *name;
  tg_layer_options options;
  char suffix[32];
} builder;

static builder begin(tg_tape *tape, const char *name, tg_dims sizes, tg_layer_options options) {
  if (!options.dtype) options.dtype = TG_F32;
  if (!options.groups) options.groups = 1;
  if (!name || strlen(name) > NAME_BYTES) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is null, or longer than %d bytes", NAME_BYTES);
  }
  for (int i = 0; i < sizes.count; i++) {
    if (sizes.at[i] >= 1 && sizes.at[i] <= MAX_ELEMENTS) continue;
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the sizes %s must each be from 1 to 2^56", SHAPE_TEXT(&sizes));
  }
  if (tgi_check_dtype(tape, options.dtype) && !is_float(options.dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "%s is not a float type", tg_dtype_name(options.dtype));
  }
  return (builder){tape, tg_tape_mark(tape), name, options};
}

// Undoes a layer that failed half made, and says so.
static bool abandoned(const builder *b) {
  if (failed(b->tape)) tg_tape_rewind(b->tape, b->start);
  return failed(b->tape);
}

typedef struct {
  char text[NAME_BYTES + 64];
} part_name;

static part_name name_of(const builder *b, const char *part) {
  part_name name = {""};
  if (b->name) snprintf(name.text, sizeof name.text, "%s%s%s%s", b->name, *b->name ? "." : "", part, b->suffix);
  return name;
}

// tg_param of zeros, without the constant that it would copy, which could never be rewound away.
static tg_tensor new_param(tg_tape *tape, const char *name, tg_dtype dtype, tg_dims shape) {
  return tgi_new_variable(tape, dtype, &shape, NULL, name, false);
}

typedef enum { FILLED, UNIFORM, NORMAL } start_kind;

// A parameter that starts as `size`, or as random numbers of that size.
static tg_tensor add(const builder *b, const char *part, tg_dims shape, start_kind kind, double size) {
  const tg_dtype dtype = b->options.dtype;
  const tg_tensor x = new_param(b->tape, name_of(b, part).text, dtype, shape);
  const tg_mark mark = tg_tape_mark(b->tape);
  tg_assign(x, kind == UNIFORM  ? tg_uniform(b->tape, dtype, shape, -size, size)
               : kind == NORMAL ? tg_normal(b->tape, dtype, shape, 0, size)
                                : tg_full(b->tape, dtype, shape, size));
  tg_tape_rewind(b->tape, mark);
  return x;
}

static tg_tensor add_state(const builder *b, const char *part, tg_dtype dtype, tg_dims shape, double value) {
  return tg_state(name_of(b, part).text, tg_full(b->tape, dtype, shape, value));
}

static tg_layer finish(const builder *b, tg_layer layer) {
  return abandoned(b) ? (tg_layer){invalid(b->tape), invalid(b->tape)} : layer;
}

static tg_layer weight_and_bias(const builder *b, tg_dims shape, int64_t outputs) {
  double fan_in = 1;
  for (int i = 1; i < shape.count; i++) fan_in *= (double)shape.at[i];
  tg_layer layer = {add(b, "weight", shape, UNIFORM, 1 / sqrt(fan_in))};
  if (!b->options.no_bias) layer.bias = add(b, "bias", TG_DIMS(outputs), UNIFORM, 1 / sqrt(fan_in));
  return finish(b, layer);
}

tg_layer tg_linear_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, tg_layer_options options) {
  ENTER(tape);
  const builder b = begin(tape, name, TG_DIMS(in, out), options);
  return weight_and_bias(&b, TG_DIMS(out, in), out);
}

// `shape` is the weight's, with its second axis not yet divided among the groups.
static tg_layer convolution(tg_tape *tape, const char *name, tg_dims shape, int64_t outputs, tg_layer_options options) {
  const builder b = begin(tape, name, shape, options);
  const int groups = b.options.groups;
  if (groups < 1 || shape.at[0] % groups || shape.at[1] % groups) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%lld and %lld channels do not both split into %d groups", (long long)shape.at[1],
             (long long)shape.at[0], groups);
  } else {
    shape.at[1] /= groups;
  }
  return weight_and_bias(&b, shape, outputs);
}

tg_layer tg_conv1d_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, int kernel,
                         tg_layer_options options) {
  ENTER(tape);
  return convolution(tape, name, TG_DIMS(out, in, kernel), out, options);
}

tg_layer tg_conv2d_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, int kernel_h, int kernel_w,
                         tg_layer_options options) {
  ENTER(tape);
  return convolution(tape, name, TG_DIMS(out, in, kernel_h, kernel_w), out, options);
}

tg_layer tg_conv_transpose2d_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, int kernel_h, int kernel_w,
                                   tg_layer_options options) {
  ENTER(tape);
  return convolution(tape, name, TG_DIMS(in, out, kernel_h, kernel_w), out, options);
}

tg_layer tg_embedding_layer(tg_tape *tape, const char *name, int64_t count, int64_t width, tg_layer_options options) {
  ENTER(tape);
  const builder b = begin(tape, name, TG_DIMS(count, width), options);
  return finish(&b, (tg_layer){add(&b, "weight", TG_DIMS(count, width), NORMAL, 1)});
}

// ---- Normalisations ----

static tg_layer scale_and_shift(const builder *b, int64_t size) {
  tg_layer layer = {TG_NONE, TG_NONE};
  if (!b->options.no_affine) layer.weight = add(b, "weight", TG_DIMS(size), FILLED, 1);
  if (!b->options.no_affine && !b->options.no_bias) layer.bias = add(b, "bias", TG_DIMS(size), FILLED, 0);
  return finish(b, layer);
}

tg_layer tg_layer_norm_layer(tg_tape *tape, const char *name, int64_t width, tg_layer_options options) {
  ENTER(tape);
  const builder b = begin(tape, name, TG_DIMS(width), options);
  return scale_and_shift(&b, width);
}

tg_layer tg_group_norm_layer(tg_tape *tape, const char *name, int64_t channels, tg_layer_options options) {
  ENTER(tape);
  return tg_layer_norm_layer(tape, name, channels, options);
}

tg_layer tg_rms_norm_layer(tg_tape *tape, const char *name, int64_t width, tg_layer_options options) {
  ENTER(tape);
  options.no_bias = true;
  return tg_layer_norm_layer(tape, name, width, options);
}

tg_batch_norm_params tg_batch_norm_layer(tg_tape *tape, const char *name, int64_t channels, tg_layer_options options) {
  ENTER(tape);
  const builder b = begin(tape, name, TG_DIMS(channels), options);
  const tg_layer affine = scale_and_shift(&b, channels);
  tg_batch_norm_params layer = {affine.weight, affine.bias, .momentum = 0.1, .eps = 1e-5};
  const tg_dtype statistics = real_type(b.options.dtype);  // in 16 bits, a small move towards the batch rounds to none
  layer.running_mean = add_state(&b, "running_mean", statistics, TG_DIMS(channels), 0);
  layer.running_var = add_state(&b, "running_var", statistics, TG_DIMS(channels), 1);
  layer.num_batches_tracked = add_state(&b, "num_batches_tracked", TG_I64, TG_NO_DIMS, 0);
  const tg_tensor bad = invalid(tape);
  return abandoned(&b) ? (tg_batch_norm_params){bad, bad, bad, bad, bad} : layer;
}

// ---- Recurrent layers ----

static tg_recurrent_params recurrent(tg_tape *tape, const char *name, int64_t in, int64_t hidden, int gates,
                                     tg_layer_options options) {
  builder b = begin(tape, name, TG_DIMS(in, hidden), options);
  if (options.level < 0) tgi_fail(tape, TG_ERROR_ARGUMENT, "level %d is negative", options.level);
  snprintf(b.suffix, sizeof b.suffix, "_l%d%s", options.level, options.reverse ? "_reverse" : "");
  const int64_t rows = failed(tape) ? 0 : gates * hidden;
  const double bound = 1 / sqrt((double)hidden);
  tg_recurrent_params layer = {add(&b, "weight_ih", TG_DIMS(rows, in), UNIFORM, bound)};
  layer.weight_hh = add(&b, "weight_hh", TG_DIMS(rows, hidden), UNIFORM, bound);
  if (!options.no_bias) {
    layer.bias_ih = add(&b, "bias_ih", TG_DIMS(rows), UNIFORM, bound);
    layer.bias_hh = add(&b, "bias_hh", TG_DIMS(rows), UNIFORM, bound);
  }
  const tg_tensor bad = invalid(tape);
  return abandoned(&b) ? (tg_recurrent_params){bad, bad, bad, bad} : layer;
}

tg_recurrent_params tg_lstm_layer(tg_tape *tape, const char *name, int64_t in, int64_t hidden,
                                  tg_layer_options options) {
  ENTER(tape);
  return recurrent(tape, name, in, hidden, 4, options);
}

tg_recurrent_params tg_gru_layer(tg_tape *tape, const char *name, int64_t in, int64_t hidden,
                                 tg_layer_options options) {
  ENTER(tape);
  return recurrent(tape, name, in, hidden, 3, options);
}
