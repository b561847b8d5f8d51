// Layers: parameters with PyTorch's names, shapes and initial values, so that a state_dict loads by name.
#pragma once

#include "tapegrad/network.h"

TG_BEGIN_DECLARATIONS

// ---- Constructors ----
// Each makes tensors called `name`.weight, `name`.bias and so on; an empty name adds no prefix. They live until the
// tape is rewound past them. On error nothing is made: a size below 1 or a name that is taken is TG_ERROR_ARGUMENT.

// A layer ignores the options that are not for it.
typedef struct {
  tg_dtype dtype;  // a float type; f32 by default
  bool no_bias;
  bool no_affine;  // normalisations: neither weight nor bias
  int groups;      // convolutions; default 1
  int level;       // recurrent layers: the place in a stack, as in weight_ih_l1
  bool reverse;    // recurrent layers: the names of a bidirectional layer's second half, as in weight_ih_l0_reverse
} tg_layer_options;

// The arguments for the operation of the same name, as in tg_linear(x, fc.weight, fc.bias). One left out is TG_NONE.
typedef struct {
  tg_tensor weight, bias;
} tg_layer;

// These four start uniform within 1 / sqrt(fan in). The weight is [out, in].
tg_layer tg_linear_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, tg_layer_options options);
// The weight is [out, in / groups, kernel].
tg_layer tg_conv1d_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, int kernel,
                         tg_layer_options options);
// The weight is [out, in / groups, kernel_h, kernel_w].
tg_layer tg_conv2d_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, int kernel_h, int kernel_w,
                         tg_layer_options options);
// The weight is [in, out / groups, kernel_h, kernel_w].
tg_layer tg_conv_transpose2d_layer(tg_tape *tape, const char *name, int64_t in, int64_t out, int kernel_h, int kernel_w,
                                   tg_layer_options options);

// A standard normal weight [count, width], and no bias.
tg_layer tg_embedding_layer(tg_tape *tape, const char *name, int64_t count, int64_t width, tg_layer_options options);

// A weight of ones and a bias of zeros, each [width].
tg_layer tg_layer_norm_layer(tg_tape *tape, const char *name, int64_t width, tg_layer_options options);
// The same, each [channels].
tg_layer tg_group_norm_layer(tg_tape *tape, const char *name, int64_t channels, tg_layer_options options);
// A weight of ones, [width], and no bias.
tg_layer tg_rms_norm_layer(tg_tape *tape, const char *name, int64_t width, tg_layer_options options);

typedef struct {
  tg_tensor weight, bias;
  tg_tensor running_mean, running_var, num_batches_tracked;  // states
  double momentum, eps;                                      // 0.1 and 1e-5 to begin with
} tg_batch_norm_params;
// Each tensor is [channels], but num_batches_tracked is one i64. A 16-bit layer keeps its running statistics in f32.
tg_batch_norm_params tg_batch_norm_layer(tg_tape *tape, const char *name, int64_t channels, tg_layer_options options);
// tg_batch_norm with the layer's tensors. In training it also counts the batch.
tg_tensor tg_apply_batch_norm(tg_tensor x, tg_batch_norm_params layer, bool training);

typedef struct {
  tg_tensor weight_ih, weight_hh, bias_ih, bias_hh;
} tg_recurrent_params;
// weight_ih_l0 [4 hidden, in], weight_hh_l0 [4 hidden, hidden], bias_ih_l0 and bias_hh_l0 [4 hidden], all uniform
// within 1 / sqrt(hidden).
tg_recurrent_params tg_lstm_layer(tg_tape *tape, const char *name, int64_t in, int64_t hidden,
                                  tg_layer_options options);
// The same with 3 hidden rows, for tg_gru.
tg_recurrent_params tg_gru_layer(tg_tape *tape, const char *name, int64_t in, int64_t hidden, tg_layer_options options);
// tg_lstm with the layer's weights and the sum of its two biases.
tg_tensor tg_apply_lstm(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_recurrent_params layer);
// The same with lengths or a direction. A layer's own `reverse` only names its weights, so set it here too.
tg_tensor tg_apply_lstm_with(tg_tensor x, tg_tensor *h, tg_tensor *c, tg_recurrent_params layer,
                             tg_recurrent_options options);
// tg_gru and tg_gru_with, with the layer's four tensors.
tg_tensor tg_apply_gru(tg_tensor x, tg_tensor *h, tg_recurrent_params layer);
tg_tensor tg_apply_gru_with(tg_tensor x, tg_tensor *h, tg_recurrent_params layer, tg_recurrent_options options);

// ---- Initial values ----
// Each returns a random constant for tg_param or tg_assign. The shape is [out, in, kernel...]: fan in is in times the
// kernel's size, and fan out likewise. A rank below 2 is TG_ERROR_SHAPE, and a type that is no float TG_ERROR_DTYPE.

// Standard deviation gain sqrt(2 / (fan in + fan out)). The gain is at least 0, and usually 1.
tg_tensor tg_xavier_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double gain);
// The same deviation, normally distributed.
tg_tensor tg_xavier_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double gain);
// Standard deviation sqrt(2 / ((1 + slope^2) fan in)), for a layer before a leaky ReLU of that slope: 0 for a ReLU.
tg_tensor tg_kaiming_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double slope);
// The same deviation, normally distributed.
tg_tensor tg_kaiming_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double slope);

// ---- Listing, finding, tying and freezing ----
// A prefix stands for whole parts of a name: "fc1" covers "fc1" and "fc1.bias", but not "fc10.bias". Null or "" is all.

// Returns how many parameters the prefix covers (0 on error), and lists the oldest `capacity` of them in order.
int tg_params(tg_tape *tape, const char *prefix, tg_tensor *list, int capacity);
// The same for states.
int tg_states(tg_tape *tape, const char *prefix, tg_tensor *list, int capacity);
// The parameter or state with this name. If there is none, TG_ERROR_ARGUMENT.
tg_tensor tg_find_param(tg_tape *tape, const char *name);
// The name that a parameter or state was made with, valid while x is. Null for any other tensor.
const char *tg_param_name(tg_tensor x);
// Makes `name` another name of a parameter or state, for as long as that lives. Either name finds it, is covered by a
// prefix and loads it, and tg_save writes both; it is still listed and updated once. Any other tensor, or a name that
// is empty or another's, is TG_ERROR_ARGUMENT.
tg_status tg_tie(const char *name, tg_tensor param);

// Freezes or thaws the parameters that the prefix covers; if there are none, TG_ERROR_ARGUMENT. A frozen one loses its
// gradient and counts as a constant, so optimisers pass over it, but it is still saved. After thawing, run the forward
// pass again.
tg_status tg_set_frozen(tg_tape *tape, const char *prefix, bool frozen);
// Whether a variable is frozen. False on error: TG_ERROR_ARGUMENT for any other tensor.
bool tg_is_frozen(tg_tensor x);
// Whether a variable has been given a gradient since that was last cleared. Errors as for tg_is_frozen.
bool tg_has_grad(tg_tensor x);
// tg_zero_grad for one variable, so that the next step passes over it. Errors as for tg_is_frozen.
tg_status tg_clear_grad(tg_tensor x);

TG_END_DECLARATIONS
