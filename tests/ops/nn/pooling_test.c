// Pooling: ties, padding, NaN, edges and errors.
#include <limits.h>

#include "tests/support/expect.h"

TAPE_SUITE(pooling);

enum { COPIES = 40 };

static tg_tensor copy_of(tg_tensor x, int copy) { return tg_reshape(tg_select(x, 0, copy), TG_DIMS(-1)); }

// One plane many times over, so that some copies fill whole vectors and the last do not.
static void expect_max(tg_tensor plane, tg_pool_options options, tg_tensor value, tg_tensor grad) {
  const tg_dims shape = tg_shape(plane);
  FOR_EACH_ISA {
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
      const tg_tensor x =
          tg_variable_from(tg_broadcast_to(tg_cast(plane, dtype), TG_DIMS(COPIES, shape.at[0], shape.at[1])));
      const tg_tensor y = tg_max_pool2d(x, options), recorded = tg_derivative(tg_sum(y), x);
      tg_backward(tg_sum(y));
      for (int copy = 0; copy < COPIES; copy++) {
        EXPECT_SAME(copy_of(y, copy), value, 0);
        EXPECT_SAME(copy_of(tg_grad(x), copy), grad, 0);
        EXPECT_SAME(copy_of(recorded, copy), grad, 0);
      }
    }
  }
}

Test(pooling, the_first_of_equals_wins) {
  expect_max(TENSOR(TG_F32, TG_DIMS(2, 6), 1, 1, 0, 2, 0, 0, 1, 1, 2, 2, 3, 3), (tg_pool_options){2, 2},
             VECTOR(TG_F32, 1, 2, 3), VECTOR(TG_F32, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0));
}

Test(pooling, padding_never_wins) {
  expect_max(TENSOR(TG_F32, TG_DIMS(1, 4), -INFINITY, -INFINITY, -5, -7), (tg_pool_options){3, 3, 1, 1, 1, 1},
             VECTOR(TG_F32, -INFINITY, -5, -5, -5), VECTOR(TG_F32, 1, 0, 3, 0));
}

Test(pooling, nan_wins) {
  expect_max(TENSOR(TG_F32, TG_DIMS(2, 6), NAN, INFINITY, 1, NAN, 1, 2, 2, 3, NAN, 4, 4, 3), (tg_pool_options){2, 2},
             VECTOR(TG_F32, NAN, NAN, 4), VECTOR(TG_F32, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0));
}

Test(pooling, ceil_mode_adds_only_windows_that_start_in_the_input) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 5), 1, 2, 3, 4, 5);
  EXPECT_VALUES(tg_max_pool2d(x, (tg_pool_options){1, 2}), 2, 4);
  EXPECT_VALUES(tg_max_pool2d(x, (tg_pool_options){1, 2, .ceil_mode = true}), 2, 4, 5);
  EXPECT_VALUES(tg_max_pool2d(x, (tg_pool_options){1, 2, .padding_w = 1, .ceil_mode = true}), 1, 3, 5);
  EXPECT_VALUES(tg_max_pool2d(x, (tg_pool_options){1, 6, .ceil_mode = true}), 5);
}

Test(pooling, an_average_counts_padding_but_nothing_past_it) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 4), 6, 12, 18, 24);
  EXPECT_VALUES(tg_avg_pool2d(x, (tg_pool_options){1, 3, 1, 2, 0, 1, true}), 6, 18, 12);
  EXPECT_VALUES(tg_avg_pool2d(x, (tg_pool_options){1, 3, 1, 2, 0, 1, true, .exclude_padding = true}), 9, 18, 24);
}

Test(pooling, an_average_of_huge_numbers_is_finite) {
  for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
    const double huge = dtype == TG_F32 ? 0x1p127 : 0x1p1023;
    EXPECT_VALUES(tg_avg_pool2d(tg_full(t, dtype, TG_DIMS(2, 2), huge), (tg_pool_options){2, 2}), huge);
  }
}

Test(pooling, an_average_of_a_large_window_does_not_drift) {
  EXPECT_CLOSE(tg_avg_pool2d(tg_full(t, TG_F32, TG_DIMS(512, 1024), 0.1), (tg_pool_options){512, 512}), 2e-7, 0.1, 0.1);
}

Test(pooling, adaptive_windows_overlap_or_repeat) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 3), 2, 4, 8);
  EXPECT_VALUES(tg_adaptive_avg_pool2d(x, 1, 2), 3, 6);
  EXPECT_VALUES(tg_adaptive_avg_pool2d(x, 2, 4), 2, 3, 6, 8, 2, 3, 6, 8);
  EXPECT_ERROR(tg_adaptive_avg_pool2d(x, 0, 2), TG_ERROR_ARGUMENT, "0 x 2, are not both 1 or more");
  EXPECT_ERROR(tg_adaptive_avg_pool2d(x, 1, INT64_MAX), TG_ERROR_ARGUMENT, "too large");
}

Test(pooling, a_dilated_maximum_skips_elements) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 4), 1, 9, 2, 3);
  expect_max(x, (tg_pool_options){1, 2, 1, 1, 0, 1, .dilation_w = 2}, VECTOR(TG_F32, 9, 2, 9, 2),
             VECTOR(TG_F32, 0, 2, 2, 0));
  EXPECT_ERROR(tg_max_pool2d(x, (tg_pool_options){1, 2, .dilation_w = 4}), TG_ERROR_SHAPE, "once that is dilated");
  EXPECT_ERROR(tg_max_pool2d(x, (tg_pool_options){1, 2, 1, 1, 0, 1, .dilation_w = 5}), TG_ERROR_SHAPE, "only padding");
  EXPECT_ERROR(tg_max_pool2d(x, (tg_pool_options){1, 2, .dilation_w = -1}), TG_ERROR_ARGUMENT, "dilation 0 x -1");
  EXPECT_ERROR(tg_avg_pool2d(x, (tg_pool_options){1, 2, .dilation_w = 2}), TG_ERROR_ARGUMENT, "only for tg_max_pool2d");
}

Test(pooling, takes_any_type_rank_and_kernel) {
  const tg_tensor y = tg_max_pool2d(tg_full(t, TG_BF16, TG_DIMS(1, 1, 1, 1, 1, 1, 2, 2), 3), (tg_pool_options){2, 2});
  cr_expect_eq(tg_dtype_of(y), TG_BF16);
  EXPECT_VALUES(y, 3);
  EXPECT_VALUES(tg_avg_pool2d(TENSOR(TG_U8, TG_DIMS(1, 2), 255, 254), (tg_pool_options){1, 2}), 254.5);
  const tg_tensor empty = tg_variable(t, TG_F32, TG_DIMS(0, 3, 4, 4), NULL);
  EXPECT_SHAPE(tg_max_pool2d(empty, (tg_pool_options){2, 2}), TG_DIMS(0, 3, 2, 2));
  EXPECT_SHAPE(tg_derivative(tg_sum(tg_max_pool2d(empty, (tg_pool_options){2, 2})), empty), TG_DIMS(0, 3, 4, 4));
  const tg_pool_options vast = {INT_MAX, INT_MAX, 1, 1, INT_MAX / 2, INT_MAX / 2, .exclude_padding = true};
  EXPECT_VALUES(tg_max_pool2d(TENSOR(TG_F32, TG_DIMS(1, 2), 1, 2), vast), 2, 2);
  EXPECT_VALUES(tg_avg_pool2d(TENSOR(TG_F32, TG_DIMS(1, 2), 1, 2), vast), 1.5, 1.5);
}

Test(pooling, a_kernel_may_be_far_wider_than_the_image) {
  const tg_tensor x = tg_variable_from(TENSOR(TG_F32, TG_DIMS(2, 3), -3, -1, -2, 5, 4, 5));
  const tg_tensor y = tg_max_pool2d(x, (tg_pool_options){1, 20001, 1, 1, .padding_w = 10000});
  EXPECT_VALUES(y, -1, -1, -1, 5, 5, 5);
  tg_backward(tg_sum(y));
  EXPECT_VALUES(tg_grad(x), 0, 3, 0, 3, 0, 0);
}

Test(pooling, errors_name_their_cause) {
  const tg_tensor x = tg_full(t, TG_F32, TG_DIMS(1, 3, 3), 1);
  EXPECT_ERROR(tg_max_pool2d(x, (tg_pool_options){2}), TG_ERROR_ARGUMENT, "max_pool2d: the kernel is 2 x 0");
  EXPECT_ERROR(tg_avg_pool2d(x, (tg_pool_options){2, 2, -1}), TG_ERROR_ARGUMENT, "stride -1");
  EXPECT_ERROR(tg_max_pool2d(x, (tg_pool_options){3, 3, .padding_w = 2}), TG_ERROR_ARGUMENT, "half the kernel");
  EXPECT_ERROR(tg_avg_pool2d(x, (tg_pool_options){4, 2}), TG_ERROR_SHAPE, "too small for a kernel of 4 x 2");
  EXPECT_ERROR(tg_avg_pool2d(tg_slice(x, 1, 0, 0, 1), (tg_pool_options){2, 2, 1, 1, 1, 1}), TG_ERROR_SHAPE,
               "empty height");
  EXPECT_ERROR(tg_max_pool2d(VECTOR(TG_F32, 1, 2), (tg_pool_options){1, 1}), TG_ERROR_SHAPE, "[..., height, width]");
  EXPECT_ERROR(tg_max_pool2d(tg_zeros(t, TG_F32, TG_DIMS(0, 1 << 16, 1 << 15), NULL), (tg_pool_options){1, 1}),
               TG_ERROR_SHAPE, "2^31");
}
