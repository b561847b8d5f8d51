// The fused layers of neural networks, with PyTorch's layouts. In an options struct zero means the default. Sizes that
// do not fit are TG_ERROR_SHAPE, and an option out of range is TG_ERROR_ARGUMENT.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Convolution. x may lack its batch axis, and bias may be TG_NONE. ----

typedef struct {
  int stride_h, stride_w;                  // default 1
  int padding_h, padding_w;                // zeros on both sides
  int dilation_h, dilation_w;              // the distance between taps; default 1
  int groups;                              // of channels, each convolved by itself; default 1
  int output_padding_h, output_padding_w;  // only for tg_conv_transpose2d; less than the stride or the dilation
} tg_conv_options;

// x [batch, in, h, w], weight [out, in / groups, kh, kw] and bias [out] give [batch, out, h', w'], where
// h' = (h + 2 padding - dilation (kh - 1) - 1) / stride + 1. As in PyTorch, the kernel is not flipped.
tg_tensor tg_conv2d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv_options options);
// The adjoint of tg_conv2d. x [batch, in, h, w], weight [in, out / groups, kh, kw] and bias [out] give
// [batch, out, h', w'], where h' = (h - 1) stride - 2 padding + dilation (kh - 1) + output_padding + 1.
tg_tensor tg_conv_transpose2d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv_options options);

typedef struct {
  int stride, padding, dilation, groups;
  int output_padding;  // only for tg_conv_transpose1d
} tg_conv1d_options;

// tg_conv2d along one axis: x [batch, in, length], weight [out, in / groups, k] and bias [out].
tg_tensor tg_conv1d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv1d_options options);
// tg_conv_transpose2d along one axis: x [batch, in, length], weight [in, out / groups, k] and bias [out].
tg_tensor tg_conv_transpose1d(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_conv1d_options options);

// ---- Pooling: [..., h, w] gives [..., h', w'], with h' = (h + 2 padding - dilation (kernel - 1) - 1) / stride + 1.
// ----

typedef struct {
  int kernel_h, kernel_w;      // both are needed
  int stride_h, stride_w;      // default: the kernel's size
  int padding_h, padding_w;    // on both sides; at most half the kernel
  bool ceil_mode;              // round h' and w' up, unless the last window would start past the input
  bool exclude_padding;        // an average counts only the input's own elements
  int dilation_h, dilation_w;  // the distance between taps, only for tg_max_pool2d; default 1
} tg_pool_options;

// Each window's largest element, or NaN if it has one. Padding never wins, and the first of equals gets the gradient.
// h w must be below 2^31.
tg_tensor tg_max_pool2d(tg_tensor x, tg_pool_options options);
// Each window's mean. Padding counts as zeros unless it is excluded.
tg_tensor tg_avg_pool2d(tg_tensor x, tg_pool_options options);
// Means over windows chosen to give [..., height, width]: row i covers floor(i h / height) up to, but not including,
// ceil((i + 1) h / height), and likewise the columns.
tg_tensor tg_adaptive_avg_pool2d(tg_tensor x, int64_t height, int64_t width);

// ---- Resizing ----

// Where place i of n' lies among the n of the input. Between two places, the linear modes blend them.
typedef enum {
  TG_NEAREST,         // floor(i n / n'), exactly
  TG_LINEAR,          // (i + 1/2) n / n' - 1/2, kept within the ends
  TG_LINEAR_CORNERS,  // i (n - 1) / (n' - 1), so the ends meet: PyTorch's align_corners=True
} tg_interpolation;

// Resizes the last axis, or the last two, to `size`, with no smoothing before it shrinks. TG_NEAREST keeps any type;
// the linear modes give f32 for integers.
tg_tensor tg_interpolate(tg_tensor x, tg_dims size, tg_interpolation mode);

// ---- Recurrent layers ----
//
// x is [time, batch, features], and the result is the hidden state after each step, [time, batch, hidden].
// *h and *c hold the first state, [batch, hidden] or [1, batch, hidden], or TG_NONE for zeros, and receive the last.
// On error they are left as they were. A null pointer starts from zeros and receives nothing. A bias may be TG_NONE.

// weight_ih is [4 hidden, features], weight_hh [4 hidden, hidden] and bias [4 hidden], the sum of PyTorch's two.
// With (i, f, g, o) = x weight_ih^T + h weight_hh^T + bias: c = s(f) c + s(i) tanh(g), h = s(o) tanh(c); s is sigmoid.
tg_tensor tg_lstm(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias);
// The same with 3 hidden rows. With (r, z, n) = x weight_ih^T + bias_ih and (R, Z, N) = h weight_hh^T + bias_hh:
// h = (1 - s(z + Z)) tanh(n + s(r + R) N) + s(z + Z) h.
tg_tensor tg_gru(tg_tensor x, tg_tensor *h, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias_ih,
                 tg_tensor bias_hh);

typedef struct {
  // Integers [batch], from 0 to time (else TG_ERROR_INDEX), in any order: how many of each sequence's steps are real.
  // The rest are padding: x may hold anything there, the result is 0, and the state passes by unchanged, as with
  // PyTorch's pack_padded_sequence. By default all steps are real.
  tg_tensor lengths;
  bool reverse;  // from each sequence's last real step to its first. The result stays in x's order.
} tg_recurrent_options;

// tg_lstm and tg_gru over a padded batch, or backwards.
tg_tensor tg_lstm_with(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_tensor weight_ih, tg_tensor weight_hh,
                       tg_tensor bias, tg_recurrent_options options);
tg_tensor tg_gru_with(tg_tensor x, tg_tensor *h, tg_tensor weight_ih, tg_tensor weight_hh, tg_tensor bias_ih,
                      tg_tensor bias_hh, tg_recurrent_options options);

// ---- Attention ----

typedef struct {
  bool causal;     // query i sees keys 0 to i + query_offset only
  tg_tensor mask;  // broadcasts to [..., queries, keys]: bool, true where a key is seen, or floats added to the scores
  double scale;    // of the scores; default 1 / sqrt(dim)
  double dropout;  // of the weights after softmax, as by tg_dropout. Leave it 0 when not training.
  int64_t query_offset;  // for `causal`: how many keys come before the first query's own, as those in a cache do
} tg_attention_options;

// softmax(scale q k^T + mask) v. q [..., queries, dim], k [..., keys, dim] and v [..., keys, values] give
// [..., queries, values], with the leading axes broadcast. k and v may also have fewer heads (axis -3) than q, if their
// number divides q's: neighbouring heads of q then share one. A key is hidden by `causal`, false or -inf, and may then
// hold anything, NaN included. A query that sees no key gives zeros. Keys past the last query's place cost nothing, so
// a cache can be given whole. Memory is linear in the lengths, unless the mask needs a gradient or the gradient is
// itself recorded. An integer mask is TG_ERROR_DTYPE.
tg_tensor tg_attention(tg_tensor q, tg_tensor k, tg_tensor v, tg_attention_options options);

// Rotary positions, for q and k [..., time, dim]. With a and b the two halves of the last axis, the result's are
// a cos u - b sin u and a sin u + b cos u, where u[t, i] = (offset + t) base^(-2 i / dim). The base is usually 10000.
// TG_ERROR_SHAPE for an odd dim, and TG_ERROR_ARGUMENT for a base that is not positive and finite.
tg_tensor tg_rope(tg_tensor x, int64_t offset, double base);

// ---- Sampling ----

// `count` classes, as i64 [..., count], drawn from each row of [..., classes] with chances in proportion to the
// weights. Without replacement, none is drawn twice. TG_ERROR_ARGUMENT for a weight that is negative or not finite, and
// for a row with too few that are above 0.
tg_tensor tg_multinomial(tg_tensor weights, int64_t count, bool replacement);

TG_END_DECLARATIONS
