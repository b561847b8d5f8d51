// Convolutions: their shapes and gradients. The convolution_*.simd.c files do the arithmetic.
#include "ops/nn/convolution.h"

#include "engine/simd/dispatch.h"
#include "ops/core/run.h"

KERNEL_TABLE(conv_image, tg_tape *, const conv_call *);
KERNEL_TABLE(conv_weight, tg_tape *, const conv_call *);
KERNEL_TABLE(conv_result, tg_tape *, const conv_call *);

enum { BIAS = 2 };  // the input after the two given parts

typedef struct {
  conv_sizes sizes;
  tg_dims shapes[CONV_PARTS];
  conv_part wanted;
} conv_capture;

// GIVEN[wanted][i] is the part that input i holds.
static const conv_part GIVEN[CONV_PARTS][2] = {[CONV_IMAGE] = {CONV_RESULT, CONV_WEIGHT},
                                               [CONV_WEIGHT] = {CONV_IMAGE, CONV_RESULT},
                                               [CONV_RESULT] = {CONV_IMAGE, CONV_WEIGHT}};

// ---- Values and gradients ----

static conv_call call_for(const node *y, const void *own_part) {
  const conv_capture *c = capture_of(y);
  conv_call call = {c->sizes, c->wanted};
  call.part[c->wanted] = (void *)own_part;
  for (int i = 0; i < 2; i++) call.part[GIVEN[c->wanted][i]] = data_of(y->in[i]);
  return call;
}

static void convolve(tg_tape *tape, tg_dtype dtype, const conv_call *call) {
  DISPATCH(call->wanted == CONV_IMAGE    ? conv_image
           : call->wanted == CONV_WEIGHT ? conv_weight
                                         : conv_result,
           tape, dtype)
  (tape, call);
}

static void conv_shape(tg_tape *tape, node *y) {
  const conv_capture *c = capture_of(y);
  tgi_give_value(tape, y, y->in[0]->dtype, &c->shapes[c->wanted]);
}

static void conv_forward(tg_tape *tape, node *y) {
  const conv_capture *c = capture_of(y);
  conv_call call = call_for(y, data_of(y));
  call.bias = data_of(y->in[BIAS]);
  if (c->sizes.batch) {
    convolve(tape, y->dtype, &call);
  } else {
    tgi_fill(data_of(y), y->dtype, numel_of(y), 0);
  }
}

// [channels, 1, 1], to broadcast against y.
static tg_dims bias_shape(const node *y) {
  const conv_capture *c = capture_of(y);
  return (tg_dims){c->shapes[CONV_WEIGHT].count - 1, {numel_of(y->in[BIAS]), 1, 1}};
}

static void conv_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const conv_capture *c = capture_of(y);
  if (!c->sizes.batch) {
    for (int i = 0; i <= BIAS; i++) tgi_ready_to_add(into[i], y->in[i]);
    return;
  }
  for (int i = 0; i < 2 && !failed(tape); i++) {
    if (!into[i].data) continue;
    conv_call call = call_for(y, grad);
    call.wanted = GIVEN[c->wanted][i];
    call.part[call.wanted] = into[i].data;
    call.add = into[i].add;
    convolve(tape, y->dtype, &call);
  }
  const tg_dims shape = bias_shape(y);
  const node bias = {
      .body = &(node_body){.shape = &shape, .numel = numel_of(y->in[BIAS])}, .has_body = true, .dtype = y->dtype};
  tgi_unbroadcast(tape, grad, shape_of(y), 1, &bias, into[BIAS]);
}

static tg_tensor run_convolution(tg_tape *tape, const conv_capture *c, const tg_tensor parts[], tg_tensor bias);

static tg_tensor conv_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  if (input == BIAS) {
    const tg_dims shape = bias_shape(y);
    return tg_reshape(tgi_sum_to(grad, &shape), *shape_of(y->in[BIAS]));
  }
  conv_capture c = *(const conv_capture *)capture_of(y);
  tg_tensor parts[CONV_PARTS];
  parts[c.wanted] = grad;
  for (int i = 0; i < 2; i++) parts[GIVEN[c.wanted][i]] = input_of(tape, y, i);
  c.wanted = GIVEN[c.wanted][input];
  return run_convolution(tape, &c, parts, TG_NONE);
}

static void conv_c(c_writer *w, const node *y) {
  const conv_capture *c = capture_of(y);
  tgi_convolution_c(w, y, c->sizes, c->wanted);
}

#define CONVOLUTION                                                                                              \
  .factors = INPUT(0) | INPUT(1), .reads = INPUT(0) | INPUT(1), .shape = conv_shape, .forward = conv_forward,    \
  .capture_size = sizeof(conv_capture), .backward = conv_backward, .recorded = conv_recorded, .write_c = conv_c, \
  .optional = 1U << BIAS
OPERATION(conv1d_op) = {.name = "conv1d", CONVOLUTION};
OPERATION(conv2d_op) = {.name = "conv2d", CONVOLUTION};
OPERATION(conv_transpose1d_op) = {.name = "conv_transpose1d", CONVOLUTION};
OPERATION(conv_transpose2d_op) = {.name = "conv_transpose2d", CONVOLUTION};
OPERATION(conv_weight_gradient_op) = {.name = "conv_weight_gradient", CONVOLUTION, .internal = true};

static tg_tensor run_convolution(tg_tape *tape, const conv_capture *c, const tg_tensor parts[], tg_tensor bias) {
  static const operation *const BY_AXES[CONV_PARTS][2] = {
      [CONV_IMAGE] = {&conv_transpose1d_op, &conv_transpose2d_op},
      [CONV_WEIGHT] = {&conv_weight_gradient_op, &conv_weight_gradient_op},
      [CONV_RESULT] = {&conv1d_op, &conv2d_op}};
  const operation *op = BY_AXES[c->wanted][c->shapes[CONV_WEIGHT].count == 4];
  return tgi_run(tape, op, (tg_tensor[]){parts[GIVEN[c->wanted][0]], parts[GIVEN[c->wanted][1]], bias}, 3, c);
}

// ---- Shapes ----

// What a public function was asked. With one axis, the height is 1 and is left out of the shapes.
typedef struct {
  int axes;
  bool transposed;
  const tg_dims *x, *weight;
  tg_conv_options options;
} conv_request;

static bool refuse_shapes(tg_tape *tape, const conv_request *r, const char *why) {
  tgi_fail(tape, TG_ERROR_SHAPE, "x %s and weight %s: %s", SHAPE_TEXT(r->x), SHAPE_TEXT(r->weight), why);
  return false;
}

// Completes an axis whose options and taps are set, from x's size along it.
static bool plan_axis(tg_tape *tape, const conv_request *r, window_axis *axis, int64_t size, int output_padding) {
  if (axis->stride < 0 || axis->padding < 0 || axis->dilation < 0) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "stride %d, padding %d and dilation %d: none may be negative", (int)axis->stride,
             (int)axis->padding, (int)axis->dilation);
    return false;
  }
  if (output_padding < 0 || output_padding >= (r->transposed ? larger(axis->stride, axis->dilation) : 1)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "output padding %d %s", output_padding,
             r->transposed ? "must be at least 0, and less than the stride or the dilation"
                           : "is only for a transposed convolution");
    return false;
  }
  if (size < 1) return refuse_shapes(tape, r, "only the batch may be empty");
  if (axis->taps > MAX_ELEMENTS / axis->dilation || (r->transposed && size > MAX_ELEMENTS / axis->stride)) {
    return refuse_shapes(tape, r, "the stride or dilation is too large");
  }
  if (r->transposed) {
    axis->windows = size;
    axis->length = (size - 1) * axis->stride + window_reach(axis) + output_padding - 2 * axis->padding;
    return axis->length > 0 || refuse_shapes(tape, r, "the padding crops the whole result away");
  }
  axis->length = size;
  const int64_t room = padded_length(axis) - window_reach(axis);
  axis->windows = room / axis->stride + 1;
  return room >= 0 || refuse_shapes(tape, r, "the dilated kernel is larger than the padded input; add padding");
}

static bool plan_channels(tg_tape *tape, const conv_request *r, conv_sizes *n) {
  const int64_t *weight = r->weight->at, channels = r->x->at[r->x->count - r->axes - 1];
  n->groups = or_default(r->options.groups, 1);
  if (n->groups < 0) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "groups is %d, and may not be negative", r->options.groups);
    return false;
  }
  if (!tgi_span(r->weight, 0, r->weight->count)) return refuse_shapes(tape, r, "only the batch may be empty");
  if (weight[0] % n->groups) return refuse_shapes(tape, r, "groups must divide the weight's first size");
  n->outputs = weight[0] / n->groups;
  n->inputs = weight[1];
  const int64_t expected = r->transposed ? weight[0] : n->groups * n->inputs;
  if (channels == expected) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "x %s has %lld channels, but weight %s with groups = %lld takes %lld",
           SHAPE_TEXT(r->x), (long long)channels, SHAPE_TEXT(r->weight), (long long)n->groups, (long long)expected);
  return false;
}

// x's shape with other channels, height and width.
static tg_dims shape_like_x(const conv_request *r, int64_t channels, int64_t height, int64_t width) {
  tg_dims shape = *r->x;
  shape.at[shape.count - 2] = height;
  shape.at[shape.count - 1] = width;
  shape.at[shape.count - r->axes - 1] = channels;
  return shape;
}

static bool plan_convolution(tg_tape *tape, const conv_request *r, conv_capture *c) {
  const tg_conv_options *o = &r->options;
  const int rank = r->x->count, last = r->axes + 1;
  if (r->weight->count != last + 1 || (rank != last && rank != last + 1)) {
    return refuse_shapes(tape, r,
                         r->axes == 1 ? "x must be [batch, channels, length], and the weight of rank 3"
                                      : "x must be [batch, channels, height, width], and the weight of rank 4");
  }
  conv_sizes *n = &c->sizes;
  n->batch = rank > last ? r->x->at[0] : 1;
  const int64_t taps_h = r->axes == 2 ? r->weight->at[2] : 1, height = r->axes == 2 ? r->x->at[rank - 2] : 1;
  n->h = (window_axis){0, 0, taps_h, or_default(o->stride_h, 1), o->padding_h, or_default(o->dilation_h, 1)};
  n->w =
      (window_axis){0, 0, r->weight->at[last], or_default(o->stride_w, 1), o->padding_w, or_default(o->dilation_w, 1)};
  if (!plan_channels(tape, r, n) || !plan_axis(tape, r, &n->h, height, o->output_padding_h) ||
      !plan_axis(tape, r, &n->w, r->x->at[rank - 1], o->output_padding_w)) {
    return false;
  }
  c->wanted = r->transposed ? CONV_IMAGE : CONV_RESULT;
  c->shapes[CONV_IMAGE] = shape_like_x(r, n->groups * n->inputs, n->h.length, n->w.length);
  c->shapes[CONV_WEIGHT] = *r->weight;
  c->shapes[CONV_RESULT] = shape_like_x(r, n->groups * n->outputs, n->h.windows, n->w.windows);
  // The kernels copy an image with its padding.
  if ((double)larger(n->inputs, 1) * (double)padded_length(&n->h) * (double)padded_length(&n->w) >
      (double)MAX_ELEMENTS) {
    tgi_fail(tape, TG_ERROR_SHAPE, "with its padding, an image of %s would have more than 2^56 elements",
             SHAPE_TEXT(&c->shapes[CONV_IMAGE]));
  }
  return !failed(tape);
}

static tg_tensor convolution(tg_tape *tape, tg_tensor x, tg_tensor weight, tg_tensor bias, conv_request r) {
  const node *x_node = node_of(tape, x), *weight_node = node_of(tape, weight);
  const node *bias_node = is_none(bias) ? NULL : node_of(tape, bias);
  if (!x_node || !weight_node || failed(tape)) return invalid(tape);
  r.x = shape_of(x_node);
  r.weight = shape_of(weight_node);
  conv_capture c = {0};
  if (!plan_convolution(tape, &r, &c)) return invalid(tape);
  const tg_dims channels = TG_DIMS(c.sizes.groups * (r.transposed ? c.sizes.inputs : c.sizes.outputs));
  if (bias_node && !tgi_same_shape(shape_of(bias_node), &channels)) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "bias %s must be %s, one number for each channel of the result",
                    SHAPE_TEXT(shape_of(bias_node)), SHAPE_TEXT(&channels));
  }
  return run_convolution(tape, &c, (tg_tensor[]){[CONV_IMAGE] = x, [CONV_WEIGHT] = weight, [CONV_RESULT] = x}, bias);
}

static tg_conv_options along_width(tg_conv1d_options o) {
  return (tg_conv_options){.stride_w = o.stride,
                           .padding_w = o.padding,
                           .dilation_w = o.dilation,
                           .groups = o.groups,
                           .output_padding_w = o.output_padding};
}

tg_tensor tg_conv1d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv1d_options options) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  return convolution(tape, x, weight, bias, (conv_request){.axes = 1, .options = along_width(options)});
}

tg_tensor tg_conv_transpose1d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv1d_options options) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  return convolution(tape, x, weight, bias,
                     (conv_request){.axes = 1, .transposed = true, .options = along_width(options)});
}

tg_tensor tg_conv2d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv_options options) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  return convolution(tape, x, weight, bias, (conv_request){.axes = 2, .options = options});
}

tg_tensor tg_conv_transpose2d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv_options options) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  return convolution(tape, x, weight, bias, (conv_request){.axes = 2, .transposed = true, .options = options});
}

tg_tensor tgi_conv_weight_gradient(tg_tensor x, tg_tensor grad, tg_dims weight_shape, tg_conv_options options) {
  const node *image = node_of(x.tape, x);
  conv_capture c = {0};
  if (!image || !plan_convolution(x.tape, &(conv_request){2, false, shape_of(image), &weight_shape, options}, &c)) {
    return invalid(x.tape);
  }
  c.wanted = CONV_WEIGHT;
  const tg_tensor parts[] = {[CONV_IMAGE] = x, [CONV_RESULT] = tg_reshape(grad, c.shapes[CONV_RESULT])};
  return run_convolution(x.tape, &c, parts, TG_NONE);
}
