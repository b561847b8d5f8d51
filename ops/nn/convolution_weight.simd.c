// A convolution's weight. With the image unfolded,
//
//   weight[output, term] = the sum over windows of result[output, window] bands[term's offset + window]
//
// The lanes hold outputs if there are enough of them, and terms enough to pay for transposing the result; otherwise
// windows. So that nothing drifts, a strip is summed by itself, a few strips make a part, and parts are added in pairs.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/walk.h"
#include "ops/linalg/panel.h"
#include "ops/nn/convolution_tiles.h"

enum { LONE_WIDTH = 9, FEWEST_TASKS = 8, MOST_STRIPS_IN_PART = 32 };
// A strip's panel stays in the first-level cache, as do the seven runs of a tile.
enum { PANEL_WINDOWS = 256, RUN_WINDOWS = 2048 / sizeof(real) };

typedef struct {
  const tg_tape *tape;
  unfolding u;
  int64_t terms;  // of one output
  int64_t tile;   // how many outputs go together
  int64_t rows;   // a group's outputs, rounded up to whole panels
  int64_t parts;
  int64_t share, shares;  // of a group's outputs, for one task
  real *sums;             // [parts, groups, tiles, terms, outputs in the tile]
  unfolded *copies;
  real *panels;    // one for each thread
  int64_t *count;  // 0, 1, 2, ...
  real *weight;
} weight_job;

// ---- Lanes of outputs ----

static void add_panel(const weight_job *j, const unfolded *own, real *panel, int64_t channel, int64_t width,
                      real *totals, int64_t terms) {
  const unfolding *u = &j->u;
  const int64_t windows = own->of.rows * own->of.columns;
  for (int64_t image = 0; image < own->of.images; image++) {
    const real *result = grid_of(u, own, channel) + image * u->steps.image;
    into_panel(j->tape, panel + image * windows * PANEL, result, u->steps.channel, width, windows);
  }
  multiply_gathered(&(gathered_product){terms, own->of.images * windows, width, own->bands, own->offsets, own->corners,
                                        panel, totals, j->count});
}

// ---- Lanes of windows ----

// Lane i has the sum of a pair of lanes `distance` apart: of a's if i has not that bit, and of b's if it has.
INLINE vec add_pairs(vec a, vec b, const int distance) {
  const mask takes_b = (v_lane_numbers() & distance) != 0;
  return v_where(takes_b, b, a) + v_swap_lanes(v_where(takes_b, a, b), distance);
}

// Adds the sum of each vector's lanes to a total of its own.
INLINE void add_lanes(real *totals, const vec *sums, const int count) {
  if (count == 4 && LANES >= 4) {
    vec all = add_pairs(add_pairs(sums[0], sums[1], 1), add_pairs(sums[2], sums[3], 1), 2 % LANES);
#pragma GCC unroll 2
    for (int distance = 4; distance < LANES; distance *= 2) all += v_swap_lanes(all, distance);
    v_put_part(totals, all, 4, true);
    return;
  }
#pragma GCC unroll 4
  for (int i = 0; i < count; i++) totals[i] += v_sum_lanes(sums[i]);
}

// The lanes past `count` may hold anything, NaN included.
INLINE void add_products(vec sums[][TILE_OUTPUTS], const real *const *results, const real *const *bands,
                         const window_vector *at, int64_t count, const int outputs, const int width) {
  vec seen[LONE_WIDTH];
#pragma GCC unroll 9
  for (int j = 0; j < width; j++) {
    seen[j] = v_load(bands[j] + at->in_band);
    if (count < LANES) seen[j] = (vec)((mask)seen[j] & v_first_lanes(count));
  }
#pragma GCC unroll 4
  for (int i = 0; i < outputs; i++) {
    const vec factor = v_load_part(results[i] + at->in_grid, count);
#pragma GCC unroll 9
    for (int j = 0; j < width; j++) sums[j][i] = v_fma(factor, seen[j], sums[j][i]);
  }
}

// For terms [first, first + width), of which those from `end` on are spare.
INLINE void add_tile(const unfolded *own, const real *result, real *totals, int64_t first, int64_t end,
                     const int outputs, const int width) {
  const real *results[TILE_OUTPUTS], *bands[LONE_WIDTH];
  vec sums[LONE_WIDTH][TILE_OUTPUTS];
#pragma GCC unroll 9
  for (int j = 0; j < width; j++) {
    bands[j] = own->bands + own->offsets[first + j];
#pragma GCC unroll 4
    for (int i = 0; i < outputs; i++) sums[j][i] = v_number(0), results[i] = result + i * own->output_step;
  }
  const window_vector *at = own->vectors, *tails = at + own->whole_vectors, *all = at + own->vector_count;
  for (; at < tails; at++) add_products(sums, results, bands, at, LANES, outputs, width);
  for (; at < all; at++) add_products(sums, results, bands, at, at->count & (LANES - 1), outputs, width);
#pragma GCC unroll 9
  for (int j = 0; j < width; j++) {
    if (first + j < end) add_lanes(totals + (first + j) * outputs, sums[j], outputs);
  }
}

static __attribute__((noinline)) void add_outputs(const unfolded *own, const real *result, real *totals,
                                                  int64_t terms) {
  int64_t term = 0;
  for (; takes_whole_width(terms - term); term += TILE_WIDTH)
    add_tile(own, result, totals, term, terms, TILE_OUTPUTS, TILE_WIDTH);
  for (; term < terms; term += 2) add_tile(own, result, totals, term, terms, TILE_OUTPUTS, 2);
}

static __attribute__((noinline)) void add_lone_output(const unfolded *own, const real *result, real *totals,
                                                      int64_t terms) {
  int64_t term = 0;
  for (; terms - term > 4; term += LONE_WIDTH) add_tile(own, result, totals, term, terms, 1, LONE_WIDTH);
  if (term < terms) add_tile(own, result, totals, term, terms, 1, 4);
}

// ---- Tasks ----

// How many outputs from `output` on go together.
static int64_t tile_at(const weight_job *j, int64_t output) { return j->rows - output >= j->tile ? j->tile : 1; }

// One part of the strips, for one chunk of one group and one share of its outputs.
static void sum_part(void *context, int64_t index, int thread) {
  const weight_job *j = context;
  const int64_t task = index / j->shares, first_output = index % j->shares * j->share;
  const unfolding *u = &j->u;
  unfolded *own = &j->copies[thread];
  const int64_t input = task % u->chunks * u->chunk, inputs = smaller(u->chunk, u->inputs - input);
  const int64_t group = task / u->chunks % u->groups, part = task / u->chunks / u->groups;
  const int64_t taps = u->h.taps * u->w.taps, terms = inputs * taps, first = u->strips * part / j->parts;
  for (int64_t number = first; number < u->strips * (part + 1) / j->parts; number++) {
    THIS_INSTANCE(choose_strip)(u, own, number);
    THIS_INSTANCE(unfold)(u, own, group * u->inputs + input, inputs);
    for (int64_t output = first_output, tile; output < smaller(first_output + j->share, u->outputs); output += tile) {
      tile = tile_at(j, output);
      const int64_t channel = group * u->outputs + output;
      real *totals = j->sums + (task / u->chunks * j->rows + output) * j->terms + input * taps * tile;
      if (number == first) memset(totals, 0, (size_t)(terms * tile) * sizeof *totals);
      if (u->by_window) {
        add_panel(j, own, j->panels + thread * PANEL_WINDOWS * PANEL, channel, smaller(tile, u->outputs - output),
                  totals, terms);
      } else {
        (tile == 1 ? add_lone_output : add_outputs)(own, grid_of(u, own, channel), totals, terms);
      }
    }
  }
}

// For the tile that starts at a channel of the result, if one does.
static void store_tile(void *context, int64_t channel, int thread) {
  (void)thread;
  const weight_job *j = context;
  const int64_t group = channel / j->u.outputs, output = channel % j->u.outputs,
                tile = tile_at(j, output - output % j->tile);
  if (output % tile) return;
  tgi_transpose(j->tape, REAL_DTYPE, j->weight + channel * j->terms, j->terms,
                j->sums + (group * j->rows + output) * j->terms, tile, j->terms, smaller(tile, j->u.outputs - output));
}

// A panel has idle lanes, and transposing it costs about 8 terms. Lanes of windows are idle at the end of each image,
// and about a quarter slower.
static bool suits_panels(const unfolding *u, int64_t terms) {
  const int64_t lanes = ceil_div(u->outputs, LANES) * LANES, windows = u->h.windows * u->w.windows;
  const double filled = (double)windows / (double)(ceil_div(windows, LANES) * LANES);
  return (double)lanes * (double)(terms + 8) * filled < 1.25 * (double)(u->outputs * terms);
}

KERNEL(conv_weight)(tg_tape *tape, const conv_call *call) {
  if (suits_depthwise(call)) {
    THIS_INSTANCE(conv_depthwise)(tape, call);
    return;
  }
  weight_job j = {tape, image_unfolding(call)};
  unfolding *u = &j.u;
  j.terms = u->inputs * u->h.taps * u->w.taps;
  u->is_summed = true;
  u->by_window = suits_panels(u, j.terms);
  THIS_INSTANCE(plan_unfolding)(u, u->by_window ? PANEL_WINDOWS : RUN_WINDOWS, 0);
  j.tile = u->by_window ? PANEL : TILE_OUTPUTS;
  j.rows = u->by_window ? ceil_div(u->outputs, PANEL) * PANEL : u->outputs;
  const int64_t chunks = u->groups * u->chunks, size = u->groups * j.rows * j.terms,
                weights = u->groups * u->outputs * j.terms;
  j.parts = smaller(u->strips, larger(ceil_div(FEWEST_TASKS, chunks), ceil_div(u->strips, MOST_STRIPS_IN_PART)));
  const int threads = tgi_threads_for(j.parts * chunks * ceil_div(u->outputs, j.tile), nanoseconds_for(u));
  j.share = share_of_outputs(u->outputs, j.tile, j.parts * chunks, threads);
  j.shares = ceil_div(u->outputs, j.share);
  j.sums = tgi_scratch(tape, j.parts * size, sizeof(real));
  j.panels = tgi_scratch(tape, u->by_window ? threads * PANEL_WINDOWS * PANEL : 0, sizeof(real));
  j.count = offset_table(tape, 1, 0, u->chunk * u->h.taps * u->w.taps, 1);
  j.weight = call->add ? tgi_scratch(tape, weights, sizeof(real)) : call->part[CONV_WEIGHT];
  THIS_INSTANCE(make_unfolded)(tape, u, threads, &j.copies);
  if (failed(tape)) return;
  tgi_parallel(threads, j.parts * chunks * j.shares, sum_part, &j);
  add_up_parts(j.sums, j.parts, size);
  tgi_parallel(tgi_threads_for(u->groups * u->outputs, (double)weights / 4), u->groups * u->outputs, store_tile, &j);
  if (call->add) tgi_store(tape, REAL_DTYPE, call->part[CONV_WEIGHT], j.weight, weights, true);
}

#endif
