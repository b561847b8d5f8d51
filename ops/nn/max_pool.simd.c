// Max pooling. The forward pass saves where each window's winner lies, and the closure sends the gradient there.
#include "ops/nn/pooling.h"

typedef struct {
  const pool_sizes *n;
  void *x, *y;    // or their gradients
  void *winners;  // shaped like y: offsets in x's plane, as integers of y's size. Null if they are not to be saved.
  bool add;
} max_pool_call;

static inline void share_planes(const pool_sizes *n, range_kernel kernel, const max_pool_call *call) {
  if (n->planes) tgi_share(kernel, call, n->planes, 0.25 * (double)(n->h.length * n->w.length));
}

#if IN_KERNELS

// As in PyTorch, the first of equals wins, or the last NaN.
INLINE mask beats(vec later, vec earlier) { return v_gt(later, earlier) | v_ne(later, later); }

static void pool_block(void *job, int64_t index, int thread) {
  const pool_job *j = job;
  const max_pool_call *call = j->call;
  const plane_block b = block_at(j, index, thread);
  const window_axis h = j->n->h, w = j->n->w;
  const int64_t lanes = j->lanes;
  into_lanes(j, &b, b.pixels, call->x, h.length * w.length);
  for (int64_t i = 0, out = 0; i < h.windows; i++) {
    const covered rows = j->rows[i];
    for (int64_t k = 0; k < w.windows; k++, out += lanes) {
      const covered columns = j->columns[k];
      vec best = v_number(-INFINITY), winner = (vec)((mask){0} + (real_bits)(rows.first * w.length + columns.first));
      for (int64_t row = rows.first; row < rows.end; row += h.dilation) {
        for (int64_t at = row * w.length + columns.first; at < row * w.length + columns.end; at += w.dilation) {
          const vec x = v_load(b.pixels + at * lanes);
          const mask wins = beats(x, best);
          best = v_where(wins, x, best);
          winner = v_where(wins, (vec)((mask){0} + (real_bits)at), winner);
        }
      }
      v_store(b.windows[0] + out, best);
      v_store(b.windows[1] + out, winner);
    }
  }
  out_of_lanes(j, &b, (gradient){call->y, false}, b.windows[0], h.windows * w.windows);
  if (call->winners) out_of_lanes(j, &b, (gradient){call->winners, false}, b.windows[1], h.windows * w.windows);
}

// Windows of 2 x 2 side by side, the commonest by far, need no transposing: `count` neighbours hold a knockout at once.
INLINE void pool_pairs(const real *upper_row, const real *lower_row, int64_t corner, int64_t width, real *y,
                       real *winners, int64_t count) {
  const vec a = load_every(upper_row, 0, 2), b = load_every(upper_row, 1, 2);
  const vec c = load_every(lower_row, 0, 2), d = load_every(lower_row, 1, 2);
  const mask b_wins = beats(b, a), d_wins = beats(d, c);  // -1 where set
  const vec upper = v_where(b_wins, b, a), lower = v_where(d_wins, d, c);
  const mask lower_wins = beats(lower, upper);
  v_store_part(y, v_where(lower_wins, lower, upper), count);
  if (!winners) return;
  const mask back = (mask)v_where(lower_wins, (vec)(d_wins - (real_bits)width), (vec)b_wins);
  v_store_part(winners, (vec)(v_lane_numbers() * 2 + (real_bits)corner - back), count);
}

// Each row's last vector spills into the next row, and that of a plane into the next plane, unless it is `careful`.
INLINE void pool_rows_of_pairs(const max_pool_call *call, int64_t first, int64_t end, const bool careful) {
  const window_axis h = call->n->h, w = call->n->w;
  real *const y = call->y, *const winners = call->winners;
  for (int64_t plane = first, out = first * h.windows * w.windows; plane < end; plane++) {
    const real *from = (const real *)call->x + plane * h.length * w.length;
    for (int64_t i = 0; i < h.windows; i++, out += w.windows) {
      for (int64_t j = 0, corner = 2 * i * w.length; j < w.windows; j += LANES, corner += 2 * LANES) {
        const int64_t count = careful ? smaller(w.windows - j, LANES) : LANES;
        const real *upper = from + corner, *lower = upper + w.length;
        real copies[2][2 * LANES];
        if (count < LANES) {
          memset(copies, 0, sizeof copies);
          upper = memcpy(copies[0], upper, 2 * (size_t)count * sizeof(real));
          lower = memcpy(copies[1], lower, 2 * (size_t)count * sizeof(real));
        }
        pool_pairs(upper, lower, corner, w.length, y + out + j, winners ? winners + out + j : NULL, count);
      }
    }
  }
}

// No spill may reach another thread's share, or the end of x.
static void pool_planes_by_pairs(const void *call, int64_t first, int64_t end) {
  const pool_sizes *n = ((const max_pool_call *)call)->n;
  const int64_t careful = larger(first, end - ceil_div(LANES, n->h.windows * n->w.windows));
  pool_rows_of_pairs(call, first, careful, false);
  pool_rows_of_pairs(call, careful, end, true);
}

static bool are_pairs(const window_axis *axis) {
  return axis->taps == 2 && axis->stride == 2 && axis->dilation == 1 && !axis->padding &&
         2 * axis->windows <= axis->length;
}

KERNEL(max_pool)(tg_tape *tape, const max_pool_call *call) {
  const pool_sizes *n = call->n;
  if (are_pairs(&n->h) && are_pairs(&n->w) && n->h.length * n->w.length < INT32_MAX - 2 * LANES) {
    share_planes(n, pool_planes_by_pairs, call);
  } else {
    for_each_block(tape, n, pool_block, call);
  }
}

KERNEL(max_unpool)(const void *context, int64_t first, int64_t end) {
  const max_pool_call *call = context;
  const int64_t pixels = call->n->h.length * call->n->w.length, windows = call->n->h.windows * call->n->w.windows;
  for (int64_t plane = first; plane < end; plane++) {
    real *to = (real *)call->x + plane * pixels;
    const real *grad = (const real *)call->y + plane * windows;
    const real_bits *winners = (const real_bits *)call->winners + plane * windows;
    if (!call->add) memset(to, 0, (size_t)pixels * sizeof *to);
#pragma GCC unroll 4
    for (int64_t i = 0; i < windows; i++) to[winners[i]] += grad[i];
  }
}

#else

#include "ops/core/run.h"

KERNEL_TABLE(max_pool, tg_tape *, const max_pool_call *);
KERNEL_TABLE(max_unpool, const void *, int64_t, int64_t);

typedef struct {
  pool_sizes sizes;
  void *winners;  // saved
} max_pool_capture;

static tg_tensor run_maximum(const operation *op, tg_tensor x, const tg_pool_options *options) {
  tg_tape *tape = x.tape;
  max_pool_capture c = {0};
  if (!tgi_plan_pool(tape, x, options, &c.sizes)) return invalid(tape);
  if (c.sizes.h.length > INT32_MAX / c.sizes.w.length) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s: height times width must be below 2^31", SHAPE_TEXT(&c.sizes.shape));
  }
  return tgi_run(tape, op, &x, 1, &c);
}

static void maximum_c(c_writer *w, const node *y) {
  tgi_max_pool_c(w, &((const max_pool_capture *)capture_of(y))->sizes, !is_float(y->dtype));
}

// ---- The winners alone ----

static void winners_shape(tg_tape *tape, node *y) {
  const max_pool_capture *c = capture_of(y);
  tgi_give_value(tape, y, y->in[0]->dtype == TG_F64 ? TG_I64 : TG_I32, &c->sizes.pooled_shape);
}

static void winners_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const pool_sizes *n = &((const max_pool_capture *)capture_of(y))->sizes;
  const max_pool_call call = {n, data_of(x), tgi_scratch(tape, numel_of(y), size_of(x->dtype)), data_of(y)};
  if (!failed(tape)) DISPATCH(max_pool, tape, x->dtype)(tape, &call);
}

OPERATION(max_pool_winners_op) = {.name = "max_pool_winners",
                                  .shape = winners_shape,
                                  .forward = winners_forward,
                                  .write_c = maximum_c,
                                  .capture_size = sizeof(max_pool_capture),
                                  .own_result_type = true,
                                  .internal = true};

tg_tensor tgi_max_pool_winners(tg_tensor x, tg_pool_options options) {
  return run_maximum(&max_pool_winners_op, x, &options);
}

// ---- The largest elements ----

static void max_pool_shape(tg_tape *tape, node *y) {
  max_pool_capture *c = capture_of(y);
  c->winners = NULL;
  if (!tgi_give_value(tape, y, y->in[0]->dtype, &c->sizes.pooled_shape)) return;
  if (y->needs_grad) tgi_give_saved(tape, y, (void *)&c->winners, numel_of(y), size_of(y->dtype));
}

static void max_pool_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const max_pool_capture *c = capture_of(y);
  DISPATCH(max_pool, tape, y->dtype)(tape, &(max_pool_call){&c->sizes, data_of(x), data_of(y), c->winners});
}

static void max_pool_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const max_pool_capture *c = capture_of(y);
  const max_pool_call call = {&c->sizes, into[0].data, (void *)grad, c->winners, into[0].add};
  share_planes(&c->sizes, DISPATCH(max_unpool, tape, y->dtype), &call);
}

// Picks each window's winner out of its plane.
static tg_tensor max_pool_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const pool_sizes *n = &((const max_pool_capture *)capture_of(y))->sizes;
  const tg_tensor planes = tg_reshape(in[0], TG_DIMS(n->planes, n->h.length * n->w.length));
  const tg_tensor winners = tg_reshape(tgi_run(tape, &max_pool_winners_op, in, 1, &(max_pool_capture){*n}),
                                       TG_DIMS(n->planes, n->h.windows * n->w.windows));
  return tg_reshape(tg_gather(planes, 1, winners), n->pooled_shape);
}

OPERATION(max_pool2d_op) = {.name = "max_pool2d",
                            .shape = max_pool_shape,
                            .forward = max_pool_forward,
                            .write_c = maximum_c,
                            .capture_size = sizeof(max_pool_capture),
                            .backward = max_pool_backward,
                            .definition = max_pool_definition};

tg_tensor tg_max_pool2d(tg_tensor x, tg_pool_options options) {
  ENTER(x.tape);
  return run_maximum(&max_pool2d_op, x, &options);
}

#endif
