// The arithmetic of convolutions. The lanes of a vector hold channels, so that no stride, dilation or image width
// wastes any. Each product takes one panel of channels and one block of windows, and stays in cache.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/call.h"
#include "engine/parallel.h"
#include "engine/shape.h"
#include "ops/linalg/panel.h"
#include "ops/nn/convolution.h"

enum { BLOCK_WINDOWS = 40 * TILE_ROWS, WEIGHT_TILES = 16 };

// One thread's memory.
typedef struct {
  _Alignas(CACHE_LINE) real *padded;  // a copy of part of an image, with its padding
  const real *source;                 // the part that it holds
  real *block;                        // a panel with a row for each window of a block
} workspace;

typedef struct {
  const tg_tape *tape;
  conv_sizes n;
  real *image, *weight, *result;
  const real *bias;
  // With one channel to a group, the lanes hold groups instead: `n` then has one group of all the channels.
  bool depthwise;
  void (*multiply)(const gathered_product *p);

  int64_t pixels, padded_width, padded_pixels, windows;  // in one channel
  int64_t taps, terms;                                   // in one channel of a window, and in all
  int64_t block_size, blocks;                            // of windows
  int64_t channels, panels;                              // in one group of the wanted part; for a weight, its outputs
  int64_t parts;                                         // the partial sums of a wanted weight

  int64_t *corners;  // [windows]: where each starts in a padded channel
  int64_t *offsets;  // [terms]: from a window's corner to each of its terms
  int64_t *planes;   // [outputs]: where each channel of the result starts
  int64_t *count;    // 0, 1, 2, ...
  real *packed;      // the weight, or its partial sums, in panels
  workspace *workspaces;
} plan;

// Some neighbouring channels of one group.
typedef struct {
  int64_t group, width;
  int64_t first;  // counted through all groups
} panel;

static panel panel_at(const plan *p, int64_t index) {
  const int64_t group = index / p->panels, within = index % p->panels * PANEL;
  return (panel){group, smaller(PANEL, p->channels - within), group * p->channels + within};
}

// ---- Reading the operands ----

static void load_bias(const plan *p, panel at, real bias[PANEL]) {
  for (int64_t i = 0; i < PANEL; i++) bias[i] = p->bias && i < at.width ? p->bias[at.first + i] : 0;
}

// Where row `row` of a channel starts in its padded copy.
INLINE int64_t padded_row(const plan *p, int64_t row) {
  return (row + p->n.h.padding) * p->padded_width + p->n.w.padding;
}

INLINE void copy_row(real *to, const real *from, int64_t count) {
  if (count < LANES) {
    v_store_part(to, v_load_part(from, count), count);
    return;
  }
  for (int64_t i = 0; i < count - LANES; i += LANES) v_store(to + i, v_load(from + i));
  v_store(to + count - LANES, v_load(from + count - LANES));
}

// The channels of one image that a panel of outputs reads, padded. The padding was zeroed beforehand.
static const real *padded_image(const plan *p, workspace *own, int64_t item, panel at) {
  const int64_t height = p->n.h.length, width = p->n.w.length, inputs = p->n.inputs;
  const real *from =
      p->image + (item * p->n.groups * inputs + (p->depthwise ? at.first : at.group * inputs)) * p->pixels;
  if (!own->padded) return from;
  if (own->source == from) return own->padded;
  own->source = from;
  const int64_t first_row = padded_row(p, 0), padded_width = p->padded_width;
  for (int64_t row = 0; p->depthwise && row < height; row++) {
    into_panel(p->tape, own->padded + padded_row(p, row) * PANEL, from + row * width, p->pixels, at.width, width);
  }
  for (int64_t c = 0; !p->depthwise && c < inputs; c++) {
    real *to = own->padded + c * p->padded_pixels + first_row;
    for (int64_t row = 0; row < height; row++, from += width, to += padded_width) copy_row(to, from, width);
  }
  return own->padded;
}

INLINE real *result_at(const plan *p, int64_t item, int64_t channel, int64_t window) {
  return p->result + (item * p->n.groups * p->n.outputs + channel) * p->windows + window;
}

// ---- result[window, output] = the sum over terms of image[window's corner + term] weight[term, output] ----

static void result_tile(void *context, int64_t tile, int thread) {
  const plan *p = context;
  workspace *own = &p->workspaces[thread];
  const int64_t all_panels = p->n.groups * p->panels, index = tile / p->blocks % all_panels;
  const int64_t item = tile / p->blocks / all_panels, first = tile % p->blocks * p->block_size;
  const int64_t windows = smaller(p->block_size, p->windows - first);
  const panel at = panel_at(p, index);
  real bias[PANEL];
  load_bias(p, at, bias);
  p->multiply(&(gathered_product){windows, p->terms, at.width, padded_image(p, own, item, at), p->corners + first,
                                  p->offsets, p->packed + index * p->terms * PANEL, own->block, p->count, bias});
  out_of_panel(p->tape, result_at(p, item, at.first, first), p->windows, own->block, at.width, windows);
}

static void pack_outputs(void *context, int64_t index, int thread) {
  (void)thread;
  const plan *p = context;
  const panel at = panel_at(p, index);
  into_panel(p->tape, p->packed + index * p->terms * PANEL, p->weight + at.first * p->terms, p->terms, at.width,
             p->terms);
}

// ---- weight[term, output] = the sum over windows of image[window's corner + term] result[window, output] ----

// A panel of one partial sum: a row for each term, and a last one for the sum of the result.
static real *partial_sum(const plan *p, int64_t part, int64_t index) {
  return p->packed + (part * p->n.groups * p->panels + index) * (p->terms + 1) * PANEL;
}

static void add_rows(real *total, const real *rows, int64_t count) {
  enum { WAYS = 8 };  // vectors, from rows in turn
  vec sums[WAYS] = {0};
  int64_t i = 0;
  for (; i + WAYS * LANES <= count * PANEL; i += WAYS * LANES) {
#pragma GCC unroll 8
    for (int way = 0; way < WAYS; way++) sums[way] += v_load(rows + i + way * LANES);
  }
  for (; i < count * PANEL; i += PANEL) {
    sums[0] += v_load(rows + i);
    sums[1] += v_load(rows + i + LANES);
  }
  v_put_part(total, (sums[0] + sums[2]) + (sums[4] + sums[6]), LANES, true);
  v_put_part(total + LANES, (sums[1] + sums[3]) + (sums[5] + sums[7]), LANES, true);
}

static void weight_tile(void *context, int64_t tile, int thread) {
  const plan *p = context;
  workspace *own = &p->workspaces[thread];
  const int64_t all_panels = p->n.groups * p->panels, part = tile / all_panels, all_blocks = p->n.batch * p->blocks;
  const panel at = panel_at(p, tile % all_panels);
  real *sum = memset(partial_sum(p, part, tile % all_panels), 0, (size_t)((p->terms + 1) * PANEL) * sizeof(real));
  for (int64_t i = all_blocks * part / p->parts; i < all_blocks * (part + 1) / p->parts; i++) {
    const int64_t item = i / p->blocks, first = i % p->blocks * p->block_size;
    const int64_t windows = smaller(p->block_size, p->windows - first);
    into_panel(p->tape, own->block, result_at(p, item, at.first, first), p->windows, at.width, windows);
    add_rows(sum + p->terms * PANEL, own->block, windows);
    p->multiply(&(gathered_product){p->terms, windows, at.width, padded_image(p, own, item, at), p->offsets,
                                    p->corners + first, own->block, sum, p->count});
  }
}

static void gather_weight(const plan *p, real *channel_sums) {
  for (int64_t index = 0; index < p->n.groups * p->panels; index++) {
    const panel at = panel_at(p, index);
    real *total = partial_sum(p, 0, index);
    for (int64_t part = 1; part < p->parts; part++) {
      const real *sum = partial_sum(p, part, index);
      for (int64_t i = 0; i < (p->terms + 1) * PANEL; i += LANES) v_put_part(total + i, v_load(sum + i), LANES, true);
    }
    out_of_panel(p->tape, p->weight + at.first * p->terms, p->terms, total, at.width, p->terms);
    if (channel_sums) memcpy(channel_sums + at.first, total + p->terms * PANEL, (size_t)at.width * sizeof(real));
  }
}

// ---- image[window's corner + tap, input] += the sum over outputs of result[window, output] weight[output, input] ----

// The outputs that one input reaches.
static int64_t fan_out(const plan *p) { return p->depthwise ? 1 : p->n.outputs; }

// As [tap, output, input].
static void pack_inputs(void *context, int64_t index, int thread) {
  (void)thread;
  const plan *p = context;
  const int64_t outputs = fan_out(p), inputs = p->n.inputs, taps = p->taps;
  const panel at = panel_at(p, index);
  const real *from = p->weight + (at.group * (outputs - 1) * inputs + at.first) * taps;
  real *to = p->packed + index * taps * outputs * PANEL;
  if (at.width < PANEL) memset(to, 0, (size_t)(taps * outputs * PANEL) * sizeof(real));
  for (int64_t o = 0; o < outputs; o++) {
    tgi_transpose(p->tape, REAL_DTYPE, to + o * PANEL, outputs * PANEL, from + o * inputs * taps, taps, at.width, taps);
  }
}

// How many of some rising corners are below `place`.
static int64_t windows_before(const int64_t *corners, int64_t count, int64_t place) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (corners[middle] < place) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

static void image_tile(void *context, int64_t tile, int thread) {
  const plan *p = context;
  const workspace *own = &p->workspaces[thread];
  const int64_t all_panels = p->n.groups * p->panels, index = tile % all_panels, item = tile / all_panels;
  const int64_t outputs = fan_out(p), width = p->n.w.length;
  const panel at = panel_at(p, index);
  real bias[PANEL], *sum = own->padded;
  load_bias(p, at, bias);
  for (int64_t i = 0, end = p->padded_pixels; i < end; i++) copy_row(sum + i * PANEL, bias, PANEL);
  for (int64_t first = 0; first < p->windows; first += p->block_size) {
    const int64_t windows = smaller(p->block_size, p->windows - first);
    const real *result = result_at(p, item, p->depthwise ? at.first : at.group * outputs, first);
    if (p->depthwise) into_panel(p->tape, own->block, result, p->windows, at.width, windows);
    for (int64_t tap = 0; tap < p->taps; tap++) {
      // The first and last rows of windows may have this tap in the padding.
      const int64_t *corners = p->corners + first, offset = p->offsets[tap];
      const int64_t from = windows_before(corners, windows, padded_row(p, 0) - offset);
      const int64_t to = windows_before(corners, windows, padded_row(p, p->n.h.length - 1) + width - offset);
      p->multiply(&(gathered_product){to - from, outputs, at.width, p->depthwise ? own->block : result, p->count + from,
                                      p->planes, p->packed + (index * p->taps + tap) * outputs * PANEL,
                                      sum + offset * PANEL, corners + from});
    }
  }
  for (int64_t row = 0; row < p->n.h.length; row++) {  // drops the padding
    memmove(sum + row * width * PANEL, sum + padded_row(p, row) * PANEL, (size_t)(width * PANEL) * sizeof(real));
  }
  out_of_panel(p->tape, p->image + (item * p->n.groups * p->n.inputs + at.first) * p->pixels, p->pixels, sum, at.width,
               p->pixels);
}

// ---- Planning ----

static plan plan_sizes(const tg_tape *tape, const conv_call *call) {
  plan p = {tape, call->sizes, call->part[CONV_IMAGE], call->part[CONV_WEIGHT], call->part[CONV_RESULT], call->bias};
  conv_sizes *n = &p.n;
  p.pixels = n->h.length * n->w.length;
  p.padded_width = padded_length(&n->w);
  p.padded_pixels = padded_length(&n->h) * p.padded_width;
  p.windows = n->h.windows * n->w.windows;
  p.taps = n->h.taps * n->w.taps;
  p.terms = n->inputs * p.taps;
  p.block_size = ceil_div(ceil_div(p.windows, ceil_div(p.windows, BLOCK_WINDOWS)), TILE_ROWS) * TILE_ROWS;
  p.blocks = ceil_div(p.windows, p.block_size);
  p.depthwise = n->groups > 1 && n->inputs == 1 && n->outputs == 1;
  p.multiply = p.depthwise ? multiply_gathered_by_column : multiply_gathered;
  if (p.depthwise) *n = (conv_sizes){n->batch, 1, n->groups, n->groups, n->h, n->w};
  p.channels = call->wanted == CONV_IMAGE ? n->inputs : n->outputs;
  p.panels = ceil_div(p.channels, PANEL);
  p.parts = smaller(n->batch * p.blocks, ceil_div(WEIGHT_TILES, n->groups * p.panels));
  return p;
}

static void make_tables(tg_tape *tape, plan *p) {
  const window_axis *h = &p->n.h, *w = &p->n.w;
  // A lone window or tap never takes its step, which may then be too large to multiply.
  const int64_t stride = h->windows > 1 ? h->stride : 0, dilation = h->taps > 1 ? h->dilation : 0;
  p->corners = offset_table(tape, h->windows, stride * p->padded_width, w->windows, w->stride);
  p->planes = offset_table(tape, 1, 0, fan_out(p), p->windows);
  p->count = offset_table(tape, 1, 0, larger(p->block_size, p->terms), 1);
  p->offsets = offset_table(tape, p->terms / p->taps, p->padded_pixels, p->taps, 0);
  const int64_t *taps = offset_table(tape, h->taps, dilation * p->padded_width, w->taps, w->dilation);
  for (int64_t i = 0; taps && p->offsets && i < p->terms; i += p->taps) {
    for (int64_t tap = 0; tap < p->taps; tap++) p->offsets[i + tap] += taps[tap];
  }
}

static void make_workspaces(tg_tape *tape, plan *p, conv_part wanted, int threads) {
  const bool in_lanes = p->depthwise || wanted == CONV_IMAGE;
  const int64_t padded = in_lanes ? PANEL * p->padded_pixels : p->n.inputs * p->padded_pixels;
  p->workspaces = tgi_scratch(tape, threads, sizeof(workspace));
  for (int i = 0; i < threads && !failed(tape); i++) {
    workspace *own = &p->workspaces[i];
    *own = (workspace){.block = tgi_scratch(tape, p->block_size * PANEL, sizeof(real))};
    if (in_lanes || p->padded_pixels > p->pixels) own->padded = tgi_scratch(tape, padded, sizeof(real));
    if (own->padded && wanted != CONV_IMAGE) memset(own->padded, 0, (size_t)padded * sizeof(real));
  }
}

KERNEL(convolve)(tg_tape *tape, const conv_call *call) {
  plan p = plan_sizes(tape, call);
  const int64_t batch = p.n.batch, panels = p.n.groups * p.panels;
  const struct {
    tile_task pack, task;
    int64_t tiles, packed_rows;
  } ways[] = {[CONV_IMAGE] = {pack_inputs, image_tile, batch * panels, p.taps * fan_out(&p)},
              [CONV_WEIGHT] = {NULL, weight_tile, p.parts * panels, p.parts * (p.terms + 1)},
              [CONV_RESULT] = {pack_outputs, result_tile, batch * panels * p.blocks, p.terms}},
    *way = &ways[call->wanted];
  const double weights = (double)(p.n.groups * p.n.outputs * p.terms);
  const int threads = tgi_threads_for(way->tiles, (double)batch * (double)p.windows * weights / (5 * LANES));
  make_tables(tape, &p);
  make_workspaces(tape, &p, call->wanted, threads);
  p.packed = tgi_scratch(tape, panels * way->packed_rows, PANEL * sizeof(real));
  if (failed(tape)) return;
  if (way->pack) tgi_parallel(tgi_threads_for(panels, weights / 4), panels, way->pack, &p);
  tgi_parallel(threads, way->tiles, way->task, &p);
  if (call->wanted == CONV_WEIGHT) gather_weight(&p, call->channel_sums);
}

#endif
