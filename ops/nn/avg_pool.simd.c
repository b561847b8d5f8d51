// Average pooling and its adjoint. Both are linear, so each is the other's gradient.
#include "ops/nn/pooling.h"

typedef struct {
  pool_sizes sizes;
  bool exclude_padding, adjoint;
} avg_pool_capture;

typedef struct {
  const avg_pool_capture *of;
  const void *from;
  gradient into;
} avg_pool_call;

#if IN_KERNELS

#include "ops/core/compensated.h"
#include "ops/nn/lane_sums.h"

// How many places a window counts along an axis: never those past the padding, which ceil_mode can reach.
INLINE double counted(const window_axis *axis, int64_t window, covered inside, bool exclude_padding) {
  return (double)(exclude_padding ? inside.end - inside.first
                                  : smaller(axis->taps, padded_length(axis) - window * axis->stride));
}

INLINE vec scaled_sum(const real *pixels, int64_t width, int64_t lanes, covered rows, covered columns,
                      const real scale) {
  enum { SHORT_SUM = 16 };
  lane_sums earlier = {0};
  vec recent = {0};
  for (int64_t row = rows.first, terms = 0; row < rows.end; row++) {
    for (int64_t at = row * width + columns.first; at < row * width + columns.end; at++) {
      if (__builtin_expect(terms++ == SHORT_SUM, 0)) add_to_lanes(&earlier, recent), recent = v_number(0), terms = 1;
      recent += v_load(pixels + at * lanes) * scale;
    }
  }
  return earlier.sum + (earlier.error + recent);
}

static __attribute__((noinline, cold)) vec mean_of_huge(const real *pixels, int64_t width, int64_t lanes, covered rows,
                                                        covered columns, real count) {
  return scaled_sum(pixels, width, lanes, rows, columns, SHRINK) / count / (real)SHRINK;
}

INLINE void add_to_window(real *pixels, int64_t width, int64_t lanes, covered rows, covered columns, vec share) {
  for (int64_t row = rows.first; row < rows.end; row++) {
    for (int64_t column = columns.first; column < columns.end; column++)
      v_put_part(pixels + (row * width + column) * lanes, share, lanes, true);
  }
}

INLINE void each_window(const pool_job *j, const plane_block *b, const int64_t lanes, const bool adjoint) {
  const window_axis h = j->n->h, w = j->n->w;
  const bool exclude_padding = ((const avg_pool_call *)j->call)->of->exclude_padding;
  real *const pixels = b->pixels, *window = b->windows[0];
  for (int64_t i = 0; i < h.windows; i++) {
    const covered rows = j->rows[i];
    const double height = counted(&h, i, rows, exclude_padding);
    for (int64_t k = 0; k < w.windows; k++, window += lanes) {
      const covered columns = j->columns[k];
      const real count = (real)(height * counted(&w, k, columns, exclude_padding));
      if (adjoint) {
        add_to_window(pixels, w.length, lanes, rows, columns, v_load(window) / count);
        continue;
      }
      vec mean = scaled_sum(pixels, w.length, lanes, rows, columns, 1) / count;
      const mask is_finite = v_le(v_abs(mean), v_number(REAL_MAX));  // if not, perhaps only the sum overflowed
      if (v_any(~is_finite & v_first_lanes(lanes)))
        mean = v_where(is_finite, mean, mean_of_huge(pixels, w.length, lanes, rows, columns, count));
      v_store(window, mean);
    }
  }
}

static void pool_block(void *job, int64_t index, int thread) {
  const pool_job *j = job;
  const avg_pool_call *call = j->call;
  const plane_block b = block_at(j, index, thread);
  into_lanes(j, &b, b.pixels, call->from, j->n->h.length * j->n->w.length);
  each_window(j, &b, j->lanes, false);
  out_of_lanes(j, &b, call->into, b.windows[0], j->n->h.windows * j->n->w.windows);
}

static void unpool_block(void *job, int64_t index, int thread) {
  const pool_job *j = job;
  const avg_pool_call *call = j->call;
  const plane_block b = block_at(j, index, thread);
  const int64_t pixels = j->n->h.length * j->n->w.length;
  into_lanes(j, &b, b.windows[0], call->from, j->n->h.windows * j->n->w.windows);
  memset(b.pixels, 0, (size_t)(pixels * j->lanes) * sizeof(real));
  if (j->lanes == LANES) {
    each_window(j, &b, LANES, true);
  } else {
    each_window(j, &b, j->lanes, true);
  }
  out_of_lanes(j, &b, call->into, b.pixels, pixels);
}

KERNEL(avg_pool)(tg_tape *tape, const avg_pool_call *call, bool adjoint) {
  for_each_block(tape, &call->of->sizes, adjoint ? unpool_block : pool_block, call);
}

#else

#include <string.h>

#include "ops/core/run.h"

KERNEL_TABLE(avg_pool, tg_tape *, const avg_pool_call *, bool);

static void avg_pool_shape(tg_tape *tape, node *y) {
  const avg_pool_capture *c = capture_of(y);
  tgi_give_value(tape, y, y->in[0]->dtype, c->adjoint ? &c->sizes.shape : &c->sizes.pooled_shape);
}

static void avg_pool_forward(tg_tape *tape, node *y) {
  const avg_pool_capture *c = capture_of(y);
  DISPATCH(avg_pool, tape, y->dtype)(tape, &(avg_pool_call){c, data_of(y->in[0]), {data_of(y), false}}, c->adjoint);
}

static void avg_pool_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const avg_pool_capture *c = capture_of(y);
  DISPATCH(avg_pool, tape, y->dtype)(tape, &(avg_pool_call){c, grad, into[0]}, !c->adjoint);
}

static tg_tensor run_average(tg_tensor x, const pool_sizes *sizes, bool exclude_padding, bool adjoint);

static tg_tensor avg_pool_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape, (void)input;
  const avg_pool_capture *c = capture_of(y);
  return run_average(grad, &c->sizes, c->exclude_padding, !c->adjoint);
}

static void avg_pool_c(c_writer *w, const node *y) {
  const avg_pool_capture *c = capture_of(y);
  tgi_avg_pool_c(w, &c->sizes, c->exclude_padding, c->adjoint);
}

#define AVERAGE                                                                                   \
  .shape = avg_pool_shape, .forward = avg_pool_forward, .capture_size = sizeof(avg_pool_capture), \
  .backward = avg_pool_backward, .recorded = avg_pool_recorded, .write_c = avg_pool_c
OPERATION(avg_pool2d_op) = {.name = "avg_pool2d", AVERAGE};
OPERATION(adaptive_avg_pool2d_op) = {.name = "adaptive_avg_pool2d", AVERAGE};
OPERATION(avg_unpool2d_op) = {.name = "avg_unpool2d", AVERAGE, .internal = true};

static tg_tensor run_average(tg_tensor x, const pool_sizes *sizes, bool exclude_padding, bool adjoint) {
  avg_pool_capture c;
  memset(&c, 0, sizeof c);
  c.sizes = *sizes;
  c.exclude_padding = exclude_padding;
  c.adjoint = adjoint;
  return tgi_run(x.tape,
                 adjoint         ? &avg_unpool2d_op
                 : sizes->h.taps ? &avg_pool2d_op
                                 : &adaptive_avg_pool2d_op,
                 &x, 1, &c);
}

tg_tensor tg_avg_pool2d(tg_tensor x, tg_pool_options options) {
  ENTER(x.tape);
  if (or_default(options.dilation_h, 1) != 1 || or_default(options.dilation_w, 1) != 1) {
    return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "dilation %d x %d is only for tg_max_pool2d", options.dilation_h,
                    options.dilation_w);
  }
  pool_sizes sizes;
  return tgi_plan_pool(x.tape, x, &options, &sizes) ? run_average(x, &sizes, options.exclude_padding, false)
                                                    : invalid(x.tape);
}

tg_tensor tg_adaptive_avg_pool2d(tg_tensor x, int64_t height, int64_t width) {
  ENTER(x.tape);
  pool_sizes sizes;
  if (!tgi_plan_adaptive_pool(x.tape, x, height, width, &sizes)) return invalid(x.tape);
  return height == 1 && width == 1 && is_float(tg_dtype_of(x)) ? tg_mean_over(x, TG_DIMS(-2, -1), true)
                                                               : run_average(x, &sizes, true, false);
}

tg_tensor tgi_avg_unpool2d(tg_tensor grad, tg_tensor x, tg_pool_options options) {
  pool_sizes sizes;
  return tgi_plan_pool(x.tape, x, &options, &sizes) ? run_average(grad, &sizes, options.exclude_padding, true)
                                                    : invalid(x.tape);
}

#endif
