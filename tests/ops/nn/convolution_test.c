// Convolution: worked examples, edges and errors.
#include <limits.h>

#include "tests/support/expect.h"

TAPE_SUITE(convolution);

static const tg_conv_options DEFAULTS = {0};

static tg_tensor ones(tg_dims shape) { return tg_variable_from(tg_full(t, TG_F32, shape, 1)); }

Test(convolution, does_not_flip_its_kernel) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 4), 1, 2, 3, 4), weight = TENSOR(TG_F32, TG_DIMS(1, 1, 2), 10, 1);
  EXPECT_VALUES(tg_conv1d(x, weight, VECTOR(TG_F32, 0.5), (tg_conv1d_options){0}), 12.5, 23.5, 34.5);
  EXPECT_VALUES(tg_conv1d(x, weight, TG_NONE, (tg_conv1d_options){.stride = 2, .padding = 1}), 1, 23, 40);
  EXPECT_VALUES(tg_conv1d(x, weight, TG_NONE, (tg_conv1d_options){.dilation = 3}), 14);
}

Test(convolution, transposed_stamps_its_kernel) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 1, 2), 1, 10), weight = TENSOR(TG_F32, TG_DIMS(1, 1, 1, 3), 1, 2, 3);
  const tg_conv_options options = {.stride_w = 2, .output_padding_w = 1};
  EXPECT_VALUES(tg_conv_transpose2d(x, weight, VECTOR(TG_F32, 100), options), 101, 102, 113, 120, 130, 100);
}

Test(convolution, non_finite_pixels_reach_only_their_own_windows) {
  FOR_EACH_ISA {
    const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 7), INFINITY, 1, 1, 1, NAN, 1, 1);
    EXPECT_VALUES(tg_conv1d(x, ones(TG_DIMS(1, 1, 2)), TG_NONE, (tg_conv1d_options){0}), INFINITY, 2, 2, NAN, NAN, 2);
  }
}

Test(convolution, promotes_types) {
  const tg_dims x = TG_DIMS(1, 1, 2, 2), weight = TG_DIMS(1, 1, 2, 2);
  const tg_tensor of_bytes = tg_conv2d(tg_full(t, TG_U8, x, 200), tg_full(t, TG_U8, weight, 2), TG_NONE, DEFAULTS);
  cr_expect_eq(tg_dtype_of(of_bytes), TG_F32);
  EXPECT_VALUES(of_bytes, 1600);
  const tg_tensor half = tg_variable_from(tg_full(t, TG_F16, weight, 0.5));
  const tg_tensor y = tg_conv2d(tg_full(t, TG_F16, x, 3), half, TG_NONE, DEFAULTS);
  cr_expect_eq(tg_dtype_of(y), TG_F16);
  tg_backward(y);
  EXPECT_VALUES(tg_grad(half), 3, 3, 3, 3);
}

Test(convolution, an_empty_batch_gives_zero_gradients) {
  const tg_tensor weight = ones(TG_DIMS(2, 1, 1, 1)), bias = ones(TG_DIMS(2));
  const tg_tensor y = tg_conv2d(ones(TG_DIMS(0, 1, 3, 3)), weight, bias, DEFAULTS);
  EXPECT_SHAPE(y, TG_DIMS(0, 2, 3, 3));
  EXPECT_VALUES(tg_derivative(tg_sum(y), weight), 0, 0);
  tg_backward(tg_sum(y));
  EXPECT_VALUES(tg_grad(weight), 0, 0);
  EXPECT_VALUES(tg_grad(bias), 0, 0);
}

// With lanes of windows, of outputs, and of planes.
Test(convolution, gradients_summed_over_a_million_windows_do_not_drift) {
  const struct {
    tg_dims x, weight;
    int groups;
  } layers[] = {{TG_DIMS(4, 1, 512, 512), TG_DIMS(1, 1, 1, 1), 1},
                {TG_DIMS(1, 1, 1, 1 << 19), TG_DIMS(16, 1, 1, 48), 1},
                {TG_DIMS(16, 1, 256, 256), TG_DIMS(1, 1, 1, 1), 1},
                {TG_DIMS(1 << 18, 2, 2, 2), TG_DIMS(2, 1, 1, 1), 2}};
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < 4; i++) {
    const tg_tensor weight = ones(layers[i].weight), bias = ones(TG_DIMS(layers[i].weight.at[0]));
    const tg_tensor y =
        tg_conv2d(tg_full(t, TG_F32, layers[i].x, 0.3), weight, bias, (tg_conv_options){.groups = layers[i].groups});
    const double windows = (double)tg_numel(y) / (double)tg_numel(bias);
    tg_backward(tg_mul_scalar(tg_sum(y), 0.1));
    EXPECT_SAME(tg_grad(weight), tg_full(t, TG_F32, layers[i].weight, 0.03 * windows), 4e-6);
    EXPECT_SAME(tg_grad(bias), tg_full(t, TG_F32, tg_shape(bias), 0.1 * windows), 5e-7);
    tg_tape_rewind(t, start);
  }
}

Test(convolution, a_pixel_that_a_tap_never_sees_stays_out_of_its_gradient) {
  FOR_EACH_ISA {
    const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 2, 3), 1, 2, NAN, 3, 4, INFINITY), weight = ones(TG_DIMS(1, 1, 1, 2));
    tg_backward(tg_sum(tg_conv2d(x, weight, TG_NONE, DEFAULTS)));
    EXPECT_VALUES(tg_grad(weight), 10, NAN);
  }
}

Test(convolution, transposed_stamps_a_non_finite_weight_only_where_it_lands) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 2), 1, 10), weight = TENSOR(TG_F32, TG_DIMS(1, 1, 3), INFINITY, 2, 3);
  EXPECT_VALUES(tg_conv_transpose1d(x, weight, VECTOR(TG_F32, 100), (tg_conv1d_options){0}), INFINITY, INFINITY, 123,
                130);
}

Test(convolution, never_unfolds_the_batch) {
  const tg_tensor x = ones(TG_DIMS(32, 4, 24, 24)), weight = ones(TG_DIMS(4, 4, 7, 7));
  tg_tape_set_memory_limit(t, 12 * sizeof(float) * (size_t)tg_numel(x));  // unfolded, x is 49 times its size
  cr_expect_eq(tg_backward(tg_sum(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){1, 1, 3, 3}))), TG_OK);
}

Test(convolution, huge_options_overflow_nothing) {
  const tg_tensor x = ones(TG_DIMS(1, 1, 2, 2)), point = ones(TG_DIMS(1, 1, 1, 1));
  EXPECT_VALUES(tg_conv2d(x, point, TG_NONE, (tg_conv_options){INT_MAX, INT_MAX, 0, 0, INT_MAX, INT_MAX}), 1);
  EXPECT_ERROR(tg_conv2d(x, point, TG_NONE, (tg_conv_options){1, 1, INT_MAX, INT_MAX}), TG_ERROR_SHAPE,
               "with its padding");
  EXPECT_ERROR(tg_conv_transpose2d(x, x, TG_NONE, (tg_conv_options){INT_MAX, INT_MAX}), TG_ERROR_SHAPE, "");
  tg_tape_set_memory_limit(t, 1 << 20);
  const tg_tensor y = tg_conv2d(x, point, TG_NONE, (tg_conv_options){1 << 30, 1, 1 << 30});
  EXPECT_VALUES(y, 0, 0, 1, 1, 0, 0);
  tg_backward(tg_sum(y));
  EXPECT_VALUES(tg_grad(x), 1, 1, 0, 0);
  EXPECT_VALUES(tg_grad(point), 2);
}

Test(convolution, errors_name_their_cause) {
  const tg_tensor x = ones(TG_DIMS(2, 4, 5, 5)), weight = ones(TG_DIMS(6, 4, 3, 3));
  const tg_tensor up = ones(TG_DIMS(4, 6, 3, 3));
  EXPECT_ERROR(tg_conv2d(x, up, TG_NONE, DEFAULTS), TG_ERROR_SHAPE, "conv2d: x [2, 4, 5, 5] has 4 channels");
  EXPECT_ERROR(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){.groups = 2}), TG_ERROR_SHAPE, "groups = 2 takes 8");
  EXPECT_ERROR(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){.groups = 4}), TG_ERROR_SHAPE, "groups must divide");
  EXPECT_ERROR(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){.groups = -1}), TG_ERROR_ARGUMENT, "groups is -1");
  EXPECT_ERROR(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){.stride_w = -1}), TG_ERROR_ARGUMENT, "stride -1");
  EXPECT_ERROR(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){.dilation_h = 3}), TG_ERROR_SHAPE, "add padding");
  EXPECT_ERROR(tg_conv2d(x, weight, TG_NONE, (tg_conv_options){.output_padding_h = 1}), TG_ERROR_ARGUMENT, "only for");
  EXPECT_ERROR(tg_conv2d(x, weight, ones(TG_DIMS(4)), DEFAULTS), TG_ERROR_SHAPE, "bias [4] must be [6]");
  EXPECT_ERROR(tg_conv2d(ones(TG_NO_DIMS), weight, TG_NONE, DEFAULTS), TG_ERROR_SHAPE, "[batch, channels, height");
  EXPECT_ERROR(tg_conv2d(ones(TG_DIMS(2, 4, 0, 5)), weight, TG_NONE, DEFAULTS), TG_ERROR_SHAPE, "may be empty");
  EXPECT_ERROR(tg_conv2d(TG_NONE, weight, TG_NONE, DEFAULTS), TG_ERROR_ARGUMENT, "conv2d");
  EXPECT_ERROR(tg_conv1d(x, weight, TG_NONE, (tg_conv1d_options){0}), TG_ERROR_SHAPE, "[batch, channels, length]");
  EXPECT_ERROR(tg_conv_transpose2d(x, weight, TG_NONE, DEFAULTS), TG_ERROR_SHAPE, "takes 6");
  EXPECT_ERROR(tg_conv_transpose2d(x, up, TG_NONE, (tg_conv_options){.padding_h = 4}), TG_ERROR_SHAPE, "crops");
  EXPECT_ERROR(tg_conv_transpose2d(x, up, TG_NONE, (tg_conv_options){.output_padding_w = 1}), TG_ERROR_ARGUMENT,
               "less than the stride");
}
