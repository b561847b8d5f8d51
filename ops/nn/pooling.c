// Where pooling windows lie.
#include "ops/nn/pooling.h"

static bool count_windows(window_axis *axis, bool ceil_mode) {
  const int64_t room = padded_length(axis) - axis->taps + (ceil_mode ? axis->stride - 1 : 0);
  axis->windows = room / axis->stride + 1;
  if ((axis->windows - 1) * axis->stride >= axis->length + axis->padding) axis->windows--;
  return room >= 0;
}

bool tgi_plan_pool(tg_tape *tape, const tg_dims *shape, const tg_pool_options *options, pool_sizes *sizes) {
  const tg_pool_options o = *options;
  const int rank = shape->count;
  if (o.kernel_h < 1 || o.kernel_w < 1) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the kernel is %d x %d; set kernel_h and kernel_w to 1 or more", o.kernel_h,
             o.kernel_w);
  } else if (o.stride_h < 0 || o.stride_w < 0) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "stride %d x %d may not be negative", o.stride_h, o.stride_w);
  } else if (o.padding_h < 0 || o.padding_w < 0 || o.padding_h > o.kernel_h / 2 || o.padding_w > o.kernel_w / 2) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "padding %d x %d must be from 0 to half the kernel, which is %d x %d",
             o.padding_h, o.padding_w, o.kernel_h, o.kernel_w);
  } else if (rank < 2) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s must be [..., height, width]", SHAPE_TEXT(shape));
  } else if (shape->at[rank - 2] == 0 || shape->at[rank - 1] == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s has an empty height or width", SHAPE_TEXT(shape));
  }
  if (failed(tape)) return false;
  sizes->planes = tgi_span(shape, 0, rank - 2);
  sizes->h = (window_axis){shape->at[rank - 2], 0, o.kernel_h, or_default(o.stride_h, o.kernel_h), o.padding_h, 1};
  sizes->w = (window_axis){shape->at[rank - 1], 0, o.kernel_w, or_default(o.stride_w, o.kernel_w), o.padding_w, 1};
  if (!count_windows(&sizes->h, o.ceil_mode) || !count_windows(&sizes->w, o.ceil_mode)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s with padding %d x %d is too small for a kernel of %d x %d", SHAPE_TEXT(shape),
             o.padding_h, o.padding_w, o.kernel_h, o.kernel_w);
    return false;
  }
  sizes->pooled_shape = *shape;
  sizes->pooled_shape.at[rank - 2] = sizes->h.windows;
  sizes->pooled_shape.at[rank - 1] = sizes->w.windows;
  return true;
}

void tgi_share_planes(const pool_sizes *sizes, range_kernel kernel, const void *job) {
  if (sizes->planes) tgi_share(kernel, job, sizes->planes, 0.25 * (double)(sizes->h.length * sizes->w.length));
}
