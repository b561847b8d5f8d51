// A convolution ties three arrays together by one sum, which is linear in each:
//
//   sum of  result[n, o, i, j] weight[o, c, s, t] image[n, c, i stride + s dilation - padding, j ...]
//
// Its derivative by any one of them is a product of the other two: by the result, the convolution itself; by the image,
// the transposed convolution; by the weight, the weight's gradient. So these three are each other's gradients.
#pragma once

#include "engine/operation.h"
#include "ops/nn/sliding.h"
#include "tapegrad/network.h"

typedef enum { CONV_IMAGE, CONV_WEIGHT, CONV_RESULT, CONV_PARTS } conv_part;

typedef struct {
  int64_t batch, groups;
  int64_t inputs, outputs;  // channels in each group: of the image, and of the result
  window_axis h, w;
} conv_sizes;

// Stores one part, or adds to it, computed from the other two. No array is empty.
typedef struct {
  conv_sizes sizes;
  conv_part wanted;
  void *part[CONV_PARTS];
  const void *bias;  // added to each channel of a wanted image or result; or null
  bool add;          // only with no bias
} conv_call;

// The gradient of a tg_conv2d's weight, of the given shape, from its x and the gradient of its result.
tg_tensor tgi_conv_weight_gradient(tg_tensor x, tg_tensor grad, tg_dims weight_shape, tg_conv_options options);

void tgi_convolution_c(c_writer *w, const node *y, conv_sizes n, conv_part wanted);
