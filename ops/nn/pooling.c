// Where pooling windows lie.
#include "ops/nn/pooling.h"

static bool start_plan(tg_tape *tape, tg_tensor x, pool_sizes *sizes) {
  const node *n = node_of(tape, x);
  if (!n || failed(tape)) return false;
  const tg_dims *shape = shape_of(n);
  const int rank = shape->count;
  if (rank < 2) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s must be [..., height, width]", SHAPE_TEXT(shape));
  } else if (shape->at[rank - 2] == 0 || shape->at[rank - 1] == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s has an empty height or width", SHAPE_TEXT(shape));
  } else {
    *sizes = (pool_sizes){tgi_span(shape, 0, rank - 2), {shape->at[rank - 2]}, {shape->at[rank - 1]}, *shape, *shape};
  }
  return !failed(tape);
}

static bool end_plan(tg_tape *tape, pool_sizes *sizes) {
  sizes->pooled_shape.at[sizes->shape.count - 2] = sizes->h.windows;
  sizes->pooled_shape.at[sizes->shape.count - 1] = sizes->w.windows;
  return !failed(tape);
}

static bool count_windows(window_axis *axis, bool ceil_mode) {
  const int64_t room = padded_length(axis) - window_reach(axis) + (ceil_mode ? axis->stride - 1 : 0);
  axis->windows = room / axis->stride + 1;
  if ((axis->windows - 1) * axis->stride >= axis->length + axis->padding) axis->windows--;
  return room >= 0;
}

// Only a window that starts in the padding can, and only if its taps are far enough apart to step over the input.
static bool sees_only_padding(const window_axis *axis) {
  for (int64_t i = 0; axis->dilation > axis->length && i < axis->windows && i * axis->stride < axis->padding; i++) {
    if (covered_by(axis, i).first >= axis->length) return true;
  }
  return false;
}

bool tgi_plan_pool(tg_tape *tape, tg_tensor x, const tg_pool_options *options, pool_sizes *sizes) {
  const tg_pool_options o = *options;
  if (o.kernel_h < 1 || o.kernel_w < 1) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the kernel is %d x %d; set kernel_h and kernel_w to 1 or more", o.kernel_h,
             o.kernel_w);
  } else if (o.stride_h < 0 || o.stride_w < 0) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "stride %d x %d may not be negative", o.stride_h, o.stride_w);
  } else if (o.padding_h < 0 || o.padding_w < 0 || o.padding_h > o.kernel_h / 2 || o.padding_w > o.kernel_w / 2) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "padding %d x %d must be from 0 to half the kernel, which is %d x %d",
             o.padding_h, o.padding_w, o.kernel_h, o.kernel_w);
  } else if (o.dilation_h < 0 || o.dilation_w < 0) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "dilation %d x %d may not be negative", o.dilation_h, o.dilation_w);
  }
  if (!start_plan(tape, x, sizes)) return false;
  window_axis *h = &sizes->h, *w = &sizes->w;
  *h = (window_axis){
      h->length, 0, o.kernel_h, or_default(o.stride_h, o.kernel_h), o.padding_h, or_default(o.dilation_h, 1)};
  *w = (window_axis){
      w->length, 0, o.kernel_w, or_default(o.stride_w, o.kernel_w), o.padding_w, or_default(o.dilation_w, 1)};
  if (!count_windows(h, o.ceil_mode) || !count_windows(w, o.ceil_mode)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s with padding %d x %d is too small for a kernel of %d x %d%s",
             SHAPE_TEXT(&sizes->shape), o.padding_h, o.padding_w, o.kernel_h, o.kernel_w,
             h->dilation * w->dilation > 1 ? ", once that is dilated" : "");
  } else if (sees_only_padding(h) || sees_only_padding(w)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "with dilation %d x %d, a window on x %s would see only padding", (int)h->dilation,
             (int)w->dilation, SHAPE_TEXT(&sizes->shape));
  }
  return end_plan(tape, sizes);
}

bool tgi_plan_adaptive_pool(tg_tape *tape, tg_tensor x, int64_t height, int64_t width, pool_sizes *sizes) {
  if (!start_plan(tape, x, sizes)) return false;
  if (height < 1 || width < 1 || height > MAX_ELEMENTS / sizes->h.length || width > MAX_ELEMENTS / sizes->w.length) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the result's height and width, %lld x %lld, are %s", (long long)height,
             (long long)width, height < 1 || width < 1 ? "not both 1 or more" : "too large");
  }
  sizes->h.windows = height;
  sizes->w.windows = width;
  return end_plan(tape, sizes);
}
