// Max pooling. The forward pass saves where each window's winner lies, and the closure sends the gradient there.
#include "engine/simd/dispatch.h"
#include "ops/nn/pooling.h"

typedef struct {
  const pool_sizes *n;
  void *x, *y;    // or their gradients
  void *winners;  // shaped like y: offsets in x's plane, as integers of y's size. Null if they are not to be saved.
  bool add;
} max_pool_call;

#if IN_KERNELS

// As in PyTorch, the first of equals wins, or the last NaN.
INLINE mask beats(vec later, vec earlier) { return v_gt(later, earlier) | v_ne(later, later); }

// The winner of one window.
static int64_t find_winner(const real *plane, int64_t width, covered rows, covered columns) {
  int64_t winner = rows.first * width + columns.first;
  real best = plane[winner];
  for (int64_t row = rows.first; row < rows.end; row++) {
    for (int64_t at = row * width + columns.first; at < row * width + columns.end; at++) {
      const bool wins = plane[at] > best || isnan(plane[at]);
      winner = wins ? at : winner;
      best = wins ? plane[at] : best;
    }
  }
  return winner;
}

// The same for LANES neighbouring windows, the first of which starts at column `start`. It reads past the rows' ends.
INLINE vec find_winners(const real *plane, int64_t width, covered rows, int64_t start, int64_t taps, int64_t stride,
                        mask *winners) {
  const mask columns = v_lane_numbers() * (real_bits)stride + (real_bits)start;
  vec best = v_number(-INFINITY), winner = (vec)((columns & (columns > 0)) + (real_bits)(rows.first * width));
  for (int64_t row = rows.first; row < rows.end; row++) {
    for (int64_t tap = 0; tap < taps; tap++) {
      const vec x = load_every(plane + row * width + start, tap, stride);
      const mask column = columns + (real_bits)tap, wins = beats(x, best) & (column >= 0) & (column < (real_bits)width);
      best = v_where(wins, x, best);
      winner = v_where(wins, (vec)(column + (real_bits)(row * width)), winner);
    }
  }
  *winners = (mask)winner;
  return best;
}

// A stride of 0 asks for one window at a time.
INLINE void pool_planes(const max_pool_call *call, int64_t first, int64_t end, const int64_t stride) {
  const window_axis h = call->n->h, w = call->n->w;
  const int64_t pixels = h.length * w.length, last_safe = call->n->planes * pixels - w.taps - stride * LANES;
  real *const y = call->y, *const winners = call->winners;
  for (int64_t plane = first, out = first * h.windows * w.windows; plane < end; plane++) {
    const real *from = (const real *)call->x + plane * pixels;
    for (int64_t i = 0; i < h.windows; i++, out += w.windows) {
      const covered rows = covered_by(&h, i);
      for (int64_t j = 0, count; j < w.windows; j += count) {
        const int64_t start = j * stride - w.padding, at = plane * pixels + start;
        mask found = {0};
        if (stride && at + rows.first * w.length >= 0 && at + (rows.end - 1) * w.length <= last_safe) {
          count = w.windows - j < LANES ? w.windows - j : LANES;
          v_store_part(y + out + j, find_winners(from, w.length, rows, start, w.taps, stride, &found), count);
        } else {
          count = 1;
          found[0] = (real_bits)find_winner(from, w.length, rows, covered_by(&w, j));
          y[out + j] = from[found[0]];
        }
        if (winners) v_store_part(winners + out + j, (vec)found, count);
      }
    }
  }
}

// Windows of 2 x 2 side by side, the commonest by far, as a knockout. Each row's last vector spills into the next row,
// and that of a plane into the next plane.
static void pool_pairs(const max_pool_call *call, int64_t first, int64_t end) {
  const window_axis h = call->n->h, w = call->n->w;
  real *const y = call->y, *const winners = call->winners;
  for (int64_t plane = first, out = first * h.windows * w.windows; plane < end; plane++) {
    const real *from = (const real *)call->x + plane * h.length * w.length;
    for (int64_t i = 0; i < h.windows; i++, out += w.windows) {
      for (int64_t j = 0, corner = 2 * i * w.length; j < w.windows; j += LANES, corner += 2 * LANES) {
        const vec a = load_every(from + corner, 0, 2), b = load_every(from + corner, 1, 2);
        const vec c = load_every(from + corner + w.length, 0, 2), d = load_every(from + corner + w.length, 1, 2);
        const mask b_wins = beats(b, a), d_wins = beats(d, c);  // -1 where set
        const vec upper = v_where(b_wins, b, a), lower = v_where(d_wins, d, c);
        const mask lower_wins = beats(lower, upper);
        v_store(y + out + j, v_where(lower_wins, lower, upper));
        if (!winners) continue;
        const mask back = (mask)v_where(lower_wins, (vec)(d_wins - (real_bits)w.length), (vec)b_wins);
        v_store(winners + out + j, (vec)(v_lane_numbers() * 2 + (real_bits)corner - back));
      }
    }
  }
}

static bool are_pairs(const window_axis *axis) {
  return axis->taps == 2 && axis->stride == 2 && !axis->padding && 2 * axis->windows <= axis->length;
}

KERNEL(max_pool)(const void *call, int64_t first, int64_t end) {
  const pool_sizes *n = ((const max_pool_call *)call)->n;
  const bool offsets_fit_lanes = padded_length(&n->w) < INT32_MAX / (2 * LANES) / n->h.length;
  if (offsets_fit_lanes && are_pairs(&n->h) && are_pairs(&n->w)) {
    // The last planes are left to the careful code, so that no spill reaches another thread's share or the end of x.
    const int64_t careful = larger(first, end - ceil_div(LANES, n->h.windows * n->w.windows));
    pool_pairs(call, first, careful);
    first = careful;
  }
  const bool is_mostly_padding = n->w.taps > 2 * n->w.length;  // which the lanes would visit tap by tap
  if (!offsets_fit_lanes || n->w.windows == 1 || is_mostly_padding) {
    pool_planes(call, first, end, 0);
  } else if (n->w.stride == 2) {
    pool_planes(call, first, end, 2);
  } else {
    pool_planes(call, first, end, n->w.stride);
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

KERNEL_TABLE(max_pool, const void *, int64_t, int64_t);
KERNEL_TABLE(max_unpool, const void *, int64_t, int64_t);

typedef struct {
  tg_pool_options options;
  pool_sizes sizes;  // saved
  void *winners;     // saved
} max_pool_capture;

static bool plan_windows(tg_tape *tape, node *y) {
  const tg_dims *shape = shape_of(y->in[0]);
  max_pool_capture *c = capture_of(y);
  if (tgi_plan_pool(tape, shape, &c->options, &c->sizes) && c->sizes.h.length > INT32_MAX / c->sizes.w.length) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s: height times width must be below 2^31", SHAPE_TEXT(shape));
  }
  return !failed(tape);
}

static void max_pool_shape(tg_tape *tape, node *y) {
  max_pool_capture *c = capture_of(y);
  c->winners = NULL;
  if (!plan_windows(tape, y) || !tgi_give_value(tape, y, y->in[0]->dtype, &c->sizes.pooled_shape)) return;
  if (y->needs_grad) tgi_give_saved(tape, y, (void *)&c->winners, numel_of(y), size_of(y->dtype));
}

static void max_pool_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const max_pool_capture *c = capture_of(y);
  tgi_share_planes(&c->sizes, DISPATCH(max_pool, tape, y->dtype),
                   &(max_pool_call){&c->sizes, data_of(x), data_of(y), c->winners});
}

static void max_pool_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const max_pool_capture *c = capture_of(y);
  const max_pool_call call = {&c->sizes, into[0].data, (void *)grad, c->winners, into[0].add};
  tgi_share_planes(&c->sizes, DISPATCH(max_unpool, tape, y->dtype), &call);
}

// Picks each window's winner out of its plane.
static tg_tensor max_pool_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  (void)tape;
  const max_pool_capture *c = capture_of(y);
  const pool_sizes *n = &c->sizes;
  const tg_tensor planes = tg_reshape(in[0], TG_DIMS(n->planes, n->h.length * n->w.length));
  const tg_tensor winners =
      tg_reshape(tgi_max_pool_winners(in[0], c->options), TG_DIMS(n->planes, n->h.windows * n->w.windows));
  return tg_reshape(tg_gather(planes, 1, winners), n->pooled_shape);
}

OPERATION(max_pool2d_op) = {.name = "max_pool2d",
                            .shape = max_pool_shape,
                            .forward = max_pool_forward,
                            .capture_size = sizeof(max_pool_capture),
                            .backward = max_pool_backward,
                            .definition = max_pool_definition};

tg_tensor tg_max_pool2d(tg_tensor x, tg_pool_options options) {
  ENTER(x.tape);
  return tgi_run(x.tape, &max_pool2d_op, &x, 1, &(max_pool_capture){options});
}

// ---- The winners alone ----

static void winners_shape(tg_tape *tape, node *y) {
  const max_pool_capture *c = capture_of(y);
  if (plan_windows(tape, y))
    tgi_give_value(tape, y, y->in[0]->dtype == TG_F64 ? TG_I64 : TG_I32, &c->sizes.pooled_shape);
}

static void winners_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const pool_sizes *n = &((const max_pool_capture *)capture_of(y))->sizes;
  const max_pool_call call = {n, data_of(x), tgi_scratch(tape, numel_of(y), size_of(x->dtype)), data_of(y)};
  if (!failed(tape)) tgi_share_planes(n, DISPATCH(max_pool, tape, x->dtype), &call);
}

OPERATION(max_pool_winners_op) = {.name = "max_pool_winners",
                                  .shape = winners_shape,
                                  .forward = winners_forward,
                                  .capture_size = sizeof(max_pool_capture),
                                  .own_result_type = true,
                                  .internal = true};

tg_tensor tgi_max_pool_winners(tg_tensor x, tg_pool_options options) {
  return tgi_run(x.tape, &max_pool_winners_op, &x, 1, &(max_pool_capture){options});
}

#endif
