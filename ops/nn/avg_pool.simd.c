// Average pooling and its adjoint. Both are linear, so each is the other's gradient.
#include "engine/simd/dispatch.h"
#include "ops/nn/pooling.h"

typedef struct {
  tg_pool_options options;
  tg_dims shape;  // before pooling
  bool adjoint;
  pool_sizes sizes;  // saved
} avg_pool_capture;

typedef struct {
  const avg_pool_capture *of;
  const void *from;
  gradient into;
} avg_pool_call;

#if IN_KERNELS

// How many places a window counts along an axis: never those past the padding, which ceil_mode can reach.
INLINE int64_t counted(const window_axis *axis, int64_t window, bool exclude_padding) {
  const covered inside = covered_by(axis, window);
  return exclude_padding ? inside.end - inside.first : smaller(axis->taps, padded_length(axis) - window * axis->stride);
}

INLINE double scaled_sum(const real *plane, int64_t width, covered rows, covered columns, const double scale) {
  double sum = 0;
  for (int64_t row = rows.first; row < rows.end; row++) {
    for (int64_t column = columns.first; column < columns.end; column++) sum += plane[row * width + column] * scale;
  }
  return sum;
}

INLINE double window_mean(const real *plane, int64_t width, covered rows, covered columns, double count) {
  const double sum = scaled_sum(plane, width, rows, columns, 1);
  if (REAL_BITS == 32 || isfinite(sum)) return sum / count;
  return scaled_sum(plane, width, rows, columns, 0x1p-64) / count * 0x1p64;  // perhaps only the sum overflowed
}

INLINE void add_to_window(real *plane, int64_t width, covered rows, covered columns, real share) {
  for (int64_t row = rows.first; row < rows.end; row++) {
    for (int64_t column = columns.first; column < columns.end; column++) plane[row * width + column] += share;
  }
}

INLINE void each_window(const avg_pool_call *call, int64_t first, int64_t end, const bool adjoint) {
  const window_axis h = call->of->sizes.h, w = call->of->sizes.w;
  const bool exclude_padding = call->of->options.exclude_padding, add = call->into.add;
  const int64_t pixels = h.length * w.length;
  const real *from = call->from;
  real *to = call->into.data;
  for (int64_t plane = first, window = first * h.windows * w.windows; plane < end; plane++) {
    if (adjoint && !add) memset(to + plane * pixels, 0, (size_t)pixels * sizeof *to);
    for (int64_t i = 0; i < h.windows; i++) {
      const covered rows = covered_by(&h, i);
      for (int64_t j = 0; j < w.windows; j++, window++) {
        const covered columns = covered_by(&w, j);
        const double count = (double)(counted(&h, i, exclude_padding) * counted(&w, j, exclude_padding));
        if (adjoint) {
          add_to_window(to + plane * pixels, w.length, rows, columns, (real)(from[window] / count));
        } else {
          const double mean = window_mean(from + plane * pixels, w.length, rows, columns, count);
          to[window] = (real)(add ? to[window] + mean : mean);
        }
      }
    }
  }
}

KERNEL(avg_pool)(const void *call, int64_t first, int64_t end) { each_window(call, first, end, false); }
KERNEL(avg_unpool)(const void *call, int64_t first, int64_t end) { each_window(call, first, end, true); }

#else

#include "ops/core/run.h"

KERNEL_TABLE(avg_pool, const void *, int64_t, int64_t);
KERNEL_TABLE(avg_unpool, const void *, int64_t, int64_t);

static void apply(const tg_tape *tape, const node *y, bool adjoint, const void *from, gradient into) {
  const avg_pool_capture *c = capture_of(y);
  tgi_share_planes(&c->sizes, DISPATCH(adjoint ? avg_unpool : avg_pool, tape, y->dtype),
                   &(avg_pool_call){c, from, into});
}

static void avg_pool_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  avg_pool_capture *c = capture_of(y);
  if (!c->adjoint) c->shape = *shape_of(x);
  if (!tgi_plan_pool(tape, &c->shape, &c->options, &c->sizes)) return;
  tgi_give_value(tape, y, x->dtype, c->adjoint ? &c->shape : &c->sizes.pooled_shape);
}

static void avg_pool_forward(tg_tape *tape, node *y) {
  apply(tape, y, ((const avg_pool_capture *)capture_of(y))->adjoint, data_of(y->in[0]), (gradient){data_of(y), false});
}

static void avg_pool_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  apply(tape, y, !((const avg_pool_capture *)capture_of(y))->adjoint, grad, into[0]);
}

static tg_tensor avg_pool_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape, (void)input;
  const avg_pool_capture *c = capture_of(y);
  return c->adjoint ? tg_avg_pool2d(grad, c->options) : tgi_avg_unpool2d(grad, c->shape, c->options);
}

#define AVERAGE                                                                                   \
  .shape = avg_pool_shape, .forward = avg_pool_forward, .capture_size = sizeof(avg_pool_capture), \
  .backward = avg_pool_backward, .recorded = avg_pool_recorded
OPERATION(avg_pool2d_op) = {.name = "avg_pool2d", AVERAGE};
OPERATION(avg_unpool2d_op) = {.name = "avg_unpool2d", AVERAGE, .internal = true};

tg_tensor tg_avg_pool2d(tg_tensor x, tg_pool_options options) {
  ENTER(x.tape);
  return tgi_run(x.tape, &avg_pool2d_op, &x, 1, &(avg_pool_capture){options});
}

tg_tensor tgi_avg_unpool2d(tg_tensor grad, tg_dims shape, tg_pool_options options) {
  return tgi_run(grad.tape, &avg_unpool2d_op, &grad, 1, &(avg_pool_capture){options, shape, .adjoint = true});
}

#endif
