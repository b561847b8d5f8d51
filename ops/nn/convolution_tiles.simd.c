// A convolution's result, and its image (the transposed convolution). With the source unfolded, both are
//
//   grid[output, window] = bias[output] + the sum over terms of weight[output, term] bands[term's offset + window]
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/walk.h"
#include "ops/nn/convolution_tiles.h"

enum { MOST_WINDOWS = 1024, MOST_TERMS = 160, LONE_WIDTH = 8, NEAR_BYTES = 16 << 10 };

// Where the weight has each output, input and tap of one group.
typedef struct {
  const real *first;
  int64_t output, input, row, column;
} weight_steps;

typedef struct {
  unfolding u;
  weight_steps weight;
  int64_t group_size;  // in the weight
  const real *bias;
  bool add;

  int64_t *weight_offsets;  // of each term of a chunk
  int64_t share, shares;    // of a group's outputs, for one task
  unfolded *copies;
} pass;

// ---- Tiles ----

// One chunk's terms, for one tile of outputs.
typedef struct {
  const unfolded *own;
  int64_t terms, weight_step;
  const int64_t *weight_offsets;
  const real *weights, *bias;
  real *grid;
  bool add;
} output_tile;

INLINE void multiply_tile(const output_tile *t, const window_vector *at, const int outputs, const int width) {
  const real *bands[LONE_WIDTH], *weights[TILE_OUTPUTS];
  vec sums[TILE_OUTPUTS][LONE_WIDTH];
#pragma GCC unroll 8
  for (int j = 0; j < width; j++) {
    bands[j] = in_register(t->own->bands + at[j].in_band);
#pragma GCC unroll 4
    for (int i = 0; i < outputs; i++) sums[i][j] = v_splat(t->bias[i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < outputs; i++) weights[i] = in_register(t->weights + i * t->weight_step);
  const int64_t *offsets = t->own->offsets + t->terms, *weight_offsets = t->weight_offsets + t->terms;
  int64_t term = -t->terms;
  do {
    vec seen[LONE_WIDTH];
#pragma GCC unroll 8
    for (int j = 0; j < width; j++) seen[j] = v_load(bands[j] + offsets[term]);
#pragma GCC unroll 4
    for (int i = 0; i < outputs; i++) {
      const vec factor = v_splat(weights[i][weight_offsets[term]]);
#pragma GCC unroll 8
      for (int j = 0; j < width; j++) sums[i][j] = v_fma(factor, seen[j], sums[i][j]);
    }
  } while (++term);
  real *const grid = t->grid;
  const int64_t step = t->own->output_step;
  const bool add = t->add;
  if (at[width - 1].count == LANES && !add) {
#pragma GCC unroll 8
    for (int j = 0; j < width; j++) {
      real *const to = grid + at[j].in_grid;
#pragma GCC unroll 4
      for (int i = 0; i < outputs; i++) v_store(to + i * step, sums[i][j]);
    }
    return;
  }
#pragma GCC unroll 8
  for (int j = 0; j < width; j++) {
    const window_vector each = at[j];
#pragma GCC unroll 4
    for (int i = 0; i < outputs; i++) v_put_part(grid + each.in_grid + i * step, sums[i][j], each.count, add);
  }
}

// A tile that ends past `end` takes spare vectors, of no windows.
static __attribute__((noinline)) void multiply_outputs(const output_tile *t, const window_vector *at,
                                                       const window_vector *end) {
  for (; takes_whole_width(end - at); at += TILE_WIDTH) multiply_tile(t, at, TILE_OUTPUTS, TILE_WIDTH);
  for (; at < end; at += 2) multiply_tile(t, at, TILE_OUTPUTS, 2);
}

static __attribute__((noinline)) void multiply_lone_output(const output_tile *t, const window_vector *at,
                                                           const window_vector *end) {
  for (; end - at >= LONE_WIDTH; at += LONE_WIDTH) multiply_tile(t, at, 1, LONE_WIDTH);
  for (; at < end; at += 2) multiply_tile(t, at, 1, 2);
}

// ---- Tasks ----

// Outputs [first, end) of a group get the terms of the inputs from `input` on, which are unfolded. The windows go in
// even runs whose bands stay in the first-level cache for all the outputs.
static void multiply_chunk(const pass *p, const unfolded *own, int64_t group, int64_t first, int64_t end,
                           int64_t input) {
  static const real NO_BIAS[TILE_OUTPUTS];
  const unfolding *u = &p->u;
  const int64_t taps = u->h.taps * u->w.taps, inputs = smaller(u->chunk, u->inputs - input);
  const int64_t near = NEAR_BYTES / VECTOR_BYTES / (inputs * u->along_h.bands * u->along_w.bands);
  const int64_t grain = u->outputs < TILE_OUTPUTS ? LONE_WIDTH : 2 * TILE_WIDTH;
  const int64_t run = larger(near / grain, 1) * grain;
  real *const grid = grid_of(u, own, group * u->outputs + first);
  output_tile t = {own, inputs * taps, p->weight.output, p->weight_offsets, .add = input || (p->add && !u->staged)};
  for (const window_vector *at = own->vectors, *all = at + own->vector_count, *next; at < all; at = next) {
    next = all - at <= run + 1 ? all : at + run;
    for (int64_t output = first, step; output < end; output += step) {
      step = end - output >= TILE_OUTPUTS ? TILE_OUTPUTS : 1;
      t.weights = p->weight.first + group * p->group_size + output * p->weight.output + input * p->weight.input;
      t.bias = p->bias && !input ? p->bias + group * u->outputs + output : NO_BIAS;
      t.grid = grid + (output - first) * own->output_step;
      (step == 1 ? multiply_lone_output : multiply_outputs)(&t, at, next);
    }
  }
}

static void multiply_strip(void *context, int64_t task, int thread) {
  const pass *p = context;
  const unfolding *u = &p->u;
  unfolded *own = &p->copies[thread];
  const int64_t first = task % p->shares * p->share, end = smaller(first + p->share, u->outputs);
  const int64_t group = task / p->shares % u->groups;
  THIS_INSTANCE(choose_strip)(u, own, task / p->shares / u->groups);
  for (int64_t input = 0; input < u->inputs; input += u->chunk) {
    THIS_INSTANCE(unfold)(u, own, group * u->inputs + input, smaller(u->chunk, u->inputs - input));
    multiply_chunk(p, own, group, first, end, input);
  }
  if (u->staged) THIS_INSTANCE(empty_stage)(u, own, group * u->outputs + first, end - first, p->add);
}

static int64_t *list_weight_offsets(tg_tape *tape, const unfolding *u, weight_steps w) {
  int64_t *offsets = tgi_scratch(tape, u->chunk * u->h.taps * u->w.taps, sizeof *offsets), *next = offsets;
  for (int64_t c = 0; offsets && c < u->chunk; c++) {
    for (int64_t s = 0; s < u->h.taps; s++) {
      for (int64_t t = 0; t < u->w.taps; t++) *next++ = c * w.input + s * w.row + t * w.column;
    }
  }
  return offsets;
}

static void run_pass(tg_tape *tape, pass *p) {
  unfolding *u = &p->u;
  THIS_INSTANCE(plan_unfolding)(u, MOST_WINDOWS, MOST_TERMS);
  const int64_t tiles = ceil_div(u->outputs, TILE_OUTPUTS), strips = u->strips * u->groups;
  const int threads = tgi_threads_for(strips * tiles, nanoseconds_for(u));
  p->share = share_of_outputs(u->outputs, TILE_OUTPUTS, strips, threads);
  p->shares = ceil_div(u->outputs, p->share);
  const size_t scratch = tape->memory.scratch.position;
  p->weight_offsets = list_weight_offsets(tape, u, p->weight);
  THIS_INSTANCE(make_unfolded)(tape, u, threads, &p->copies);
  if (failed(tape)) return;
  tgi_parallel(threads, strips * p->shares, multiply_strip, p);
  tgi_arena_rewind(&tape->memory.scratch, scratch);
}

KERNEL(conv_result)(tg_tape *tape, const conv_call *call) {
  const conv_sizes *n = &call->sizes;
  if (suits_depthwise(call)) {
    THIS_INSTANCE(conv_depthwise)(tape, call);
    return;
  }
  const int64_t taps = n->h.taps * n->w.taps;
  const weight_steps weight = {call->part[CONV_WEIGHT], n->inputs * taps, taps, n->w.taps, 1};
  run_pass(tape, &(pass){image_unfolding(call), weight, n->outputs * n->inputs * taps, call->bias, call->add});
}

// ---- The image ----

// Places phase, phase + stride, ... of the image are reached by every period-th tap only. So they are a convolution of
// the result by those taps, from the last to the first, with stride 1.
typedef struct {
  window_axis axis;  // with no taps, if none reaches them
  int64_t last_tap, period;
} image_phase;

static image_phase phase_of(const window_axis *of, int64_t phase) {
  const int64_t period = tap_period(of), place = phase + of->padding;
  for (int64_t last = of->taps - 1; last >= larger(of->taps - period, 0); last--) {
    if ((place - last * of->dilation) % of->stride) continue;
    const window_axis axis = {
        of->windows, ceil_div(of->length - phase, of->stride),   last / period + 1,
        1,           (last * of->dilation - place) / of->stride, period * of->dilation / of->stride};
    return (image_phase){axis, last, last < period ? 0 : period};
  }
  return (image_phase){0};
}

static bool reaches_every_phase(const window_axis *axis) {
  return smaller(axis->taps, tap_period(axis)) == axis->stride;
}

static void fill_with_bias(const conv_call *call) {
  const conv_sizes *n = &call->sizes;
  const int64_t pixels = n->h.length * n->w.length, channels = n->groups * n->inputs;
  real *plane = call->part[CONV_IMAGE];
  for (int64_t c = 0; c < n->batch * channels; c++, plane += pixels) {
    const vec bias = v_splat(call->bias ? ((const real *)call->bias)[c % channels] : 0);
    for (int64_t i = 0; i < pixels; i += LANES) v_store_part(plane + i, bias, pixels - i);
  }
}

// By the definition, for weights that are not finite: the phases would multiply them by the zeros around the result.
static void add_each_term(const conv_sizes *n, real *image, const real *weights, const real *result) {
  const window_axis h = n->h, w = n->w;
  const int64_t taps = h.taps * w.taps, terms = n->inputs * taps, outputs = n->groups * n->outputs;
  for (int64_t plane = 0; plane < n->batch * outputs; plane++, result += h.windows * w.windows) {
    for (int64_t term = 0; term < terms; term++) {
      const real weight = weights[plane % outputs * terms + term];
      real *to = image + (plane / n->outputs * n->inputs + term / taps) * h.length * w.length;
      const int64_t top = term % taps / w.taps * h.dilation - h.padding, left = term % w.taps * w.dilation - w.padding;
      for (int64_t i = 0, row = top; i < h.windows; i++, row += h.stride) {
        for (int64_t j = 0, column = left; row >= 0 && row < h.length && j < w.windows; j++, column += w.stride) {
          if (column >= 0 && column < w.length) to[row * w.length + column] += weight * result[i * w.windows + j];
        }
      }
    }
  }
}

KERNEL(conv_image)(tg_tape *tape, const conv_call *call) {
  const conv_sizes *n = &call->sizes;
  const int64_t taps = n->h.taps * n->w.taps, group_size = n->outputs * n->inputs * taps;
  const int64_t width = n->w.length, pixels = n->h.length * width;
  real *image = call->part[CONV_IMAGE];
  const real *weights = call->part[CONV_WEIGHT];
  const bool is_finite = tgi_all_finite(tape, BY_TYPE(TG_F32, TG_F64), weights, n->groups * group_size);
  if (is_finite && suits_depthwise(call)) {
    THIS_INSTANCE(conv_depthwise)(tape, call);
    return;
  }
  if (!call->add && !(is_finite && reaches_every_phase(&n->h) && reaches_every_phase(&n->w))) fill_with_bias(call);
  if (!is_finite) {
    add_each_term(n, image, weights, call->part[CONV_RESULT]);
    return;
  }
  const int64_t rows = smaller(n->h.stride, n->h.length), columns = smaller(n->w.stride, width);
  const grid_steps steps = {n->groups * n->inputs * pixels, pixels, rows * width, columns};
  for (int64_t row = 0; row < rows; row++) {
    const image_phase h = phase_of(&n->h, row);
    for (int64_t column = 0; h.axis.taps && column < columns && !failed(tape); column++) {
      const image_phase w = phase_of(&n->w, column);
      if (!w.axis.taps) continue;
      const unfolding u = {call->part[CONV_RESULT],      n->batch, n->groups, n->outputs, h.axis,   w.axis,
                           image + row * width + column, steps,    n->inputs, column,     width / 2};
      const weight_steps weight = {weights + h.last_tap * n->w.taps + w.last_tap, taps, n->inputs * taps,
                                   -h.period * n->w.taps, -w.period};
      run_pass(tape, &(pass){u, weight, group_size, call->bias, call->add});
    }
  }
}

#endif
