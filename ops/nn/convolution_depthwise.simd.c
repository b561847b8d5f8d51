// Convolutions of each channel by itself. A plane is one channel of one image, and the lanes hold a block of
// neighbouring planes, so that no stride or width wastes any. The block is transposed onto a canvas of zeros:
//
//   target[window] = bias + the sum over taps of weight[tap] canvas[window's corner + tap's offset]
//
// For the image's gradient, the result is spread out on the canvas by the stride, and the taps are read backwards.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/simd/transpose.h"
#include "ops/nn/convolution_tiles.h"

enum { WINDOWS_TOGETHER = LANES > 8 ? LANES : 8, TAPS_TOGETHER = 9 };
enum { SHORT_SUM = 256, MOST_SHORT_SUMS_IN_PART = 64, FEWEST_PARTS = 8 };

typedef struct {
  const real *source;
  real *target;  // which is only read, for the weight's gradient
  int64_t planes, channels, pixels, windows, taps;
  bool add;

  // In elements of the canvas. Spare entries fill the last tile; their pixels lie past the canvas's end.
  int64_t *places, *corners, *offsets;
  int64_t canvas_size;
  // Tables have a row for each tap. A row goes on past the last channel with the first, so any block can read it.
  int64_t row_size;
  real *table;  // the weights, and then the bias; or for each part, the weight's gradient
  int64_t parts, turns;

  real *rooms;  // for each thread: a canvas, a block of the target transposed, and a copy of a last block
  int64_t room_size;
} depthwise_job;

// Transposing reads whole squares, so a block too near the end of its array is copied first.
static const real *readable_block(const depthwise_job *j, const real *array, int64_t size, int64_t plane, real *spare) {
  const int64_t left = (j->planes - plane) * size, needed = LANES * size + LANES;
  if (left >= needed) return array + plane * size;
  memset(spare + left, 0, (size_t)(needed - left) * sizeof(real));
  return memcpy(spare, array + plane * size, (size_t)left * sizeof(real));
}

static real *spare_of(const depthwise_job *j, real *canvas) {
  return canvas + j->canvas_size + LANES * (j->windows + LANES);
}

static void paint(const depthwise_job *j, real *canvas, int64_t plane) {
  const int64_t pixels = j->pixels, *places = j->places;
  const real *from = readable_block(j, j->source, pixels, plane, spare_of(j, canvas));
  for (int64_t first = 0; first < pixels; first += LANES) {
    vec square[LANES];
    transpose_square((real *)square, LANES, from + first, pixels);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) v_store(canvas + places[first + i], square[i]);
  }
}

// ---- The result, or the image ----

// Stores `count` windows of `planes` planes, from a vector for each window.
INLINE void store_square(const depthwise_job *j, real *to, const vec *windows, int64_t count, int64_t planes) {
  const int64_t size = j->windows;
  if (count >= LANES && planes == LANES && !j->add) {
    transpose_square(to, size, (const real *)windows, LANES);
    return;
  }
  vec rows[LANES];
  transpose_square((real *)rows, LANES, (const real *)windows, LANES);
  for (int64_t i = 0; i < planes; i++) v_put_part(to + i * size, rows[i], count, j->add);
}

INLINE void sum_taps(const depthwise_job *j, const real *canvas, const real *weight, const int64_t *corners, vec *to) {
  const real *seen[WINDOWS_TOGETHER];
  vec sums[WINDOWS_TOGETHER];
#pragma GCC unroll 16
  for (int i = 0; i < WINDOWS_TOGETHER; i++)
    seen[i] = canvas + corners[i], sums[i] = v_load(weight + j->taps * j->row_size);
  for (const int64_t *offset = j->offsets, *end = offset + j->taps; offset < end; offset++, weight += j->row_size) {
    const vec factor = v_load(weight);
#pragma GCC unroll 16
    for (int i = 0; i < WINDOWS_TOGETHER; i++) sums[i] = v_fma(factor, v_load(seen[i] + *offset), sums[i]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < WINDOWS_TOGETHER; i++) to[i] = sums[i];
}

static void convolve_block(void *context, int64_t index, int thread) {
  const depthwise_job j = *(const depthwise_job *)context;
  const int64_t plane = index * LANES, planes = smaller(LANES, j.planes - plane);
  real *canvas = j.rooms + thread * j.room_size, *target = j.target + plane * j.windows;
  const real *weights = j.table + plane % j.channels;
  paint(&j, canvas, plane);
  for (int64_t first = 0; first < j.windows; first += WINDOWS_TOGETHER) {
    vec sums[WINDOWS_TOGETHER];
    sum_taps(&j, canvas, weights, j.corners + first, sums);
    for (int64_t i = first; i < smaller(first + WINDOWS_TOGETHER, j.windows); i += LANES)
      store_square(&j, target + i, sums + (i - first), j.windows - i, planes);
  }
}

static void fill_table(depthwise_job *j, const real *weight, const real *bias, bool backwards) {
  for (int64_t i = 0, channel = 0; i < j->row_size; i++, channel = channel + 1 < j->channels ? channel + 1 : 0) {
    const real *taps = weight + channel * j->taps;
    for (int64_t tap = 0; tap < j->taps; tap++)
      j->table[tap * j->row_size + i] = taps[backwards ? j->taps - 1 - tap : tap];
    j->table[j->taps * j->row_size + i] = bias ? bias[channel] : 0;
  }
}

// ---- The weight ----

INLINE void sum_windows(const depthwise_job *j, const real *canvas, const real *results, int64_t first, int64_t tap,
                        real *totals, const int taps) {
  const real *seen[TAPS_TOGETHER];
  vec sums[TAPS_TOGETHER];
#pragma GCC unroll 9
  for (int i = 0; i < taps; i++) seen[i] = canvas + j->offsets[tap + i], sums[i] = v_number(0);
  const int64_t *corner = j->corners + first, *end = j->corners + smaller(first + SHORT_SUM, j->windows);
  for (results += first * LANES; corner < end; corner++, results += LANES) {
    const vec factor = v_load(results);
#pragma GCC unroll 9
    for (int i = 0; i < taps; i++) sums[i] = v_fma(factor, v_load(seen[i] + *corner), sums[i]);
  }
#pragma GCC unroll 9
  for (int i = 0; i < taps; i++) {
    if (tap + i < j->taps) v_put_part(totals + (tap + i) * j->row_size, sums[i], LANES, true);
  }
}

// A part takes some blocks. If planes are large, they have several tables, which they fill in turn.
static void sum_part(void *context, int64_t part, int thread) {
  const depthwise_job j = *(const depthwise_job *)context;
  const int64_t blocks = ceil_div(j.planes, LANES), size = j.taps * j.row_size;
  real *canvas = j.rooms + thread * j.room_size, *results = canvas + j.canvas_size;
  real *tables = memset(j.table + part * j.turns * size, 0, (size_t)(j.turns * size) * sizeof(real));
  for (int64_t index = blocks * part / j.parts; index < blocks * (part + 1) / j.parts; index++) {
    paint(&j, canvas, index * LANES);
    const real *from = readable_block(&j, j.target, j.windows, index * LANES, spare_of(&j, canvas));
    for (int64_t i = 0; i < j.windows; i += LANES) transpose_square(results + i * LANES, LANES, from + i, j.windows);
    for (int64_t first = 0; first < j.windows; first += SHORT_SUM) {
      real *totals = tables + first / (SHORT_SUM * MOST_SHORT_SUMS_IN_PART) * size + index * LANES % j.channels;
      int64_t tap = 0;
      for (; j.taps - tap > 4; tap += TAPS_TOGETHER)
        sum_windows(&j, canvas, results, first, tap, totals, TAPS_TOGETHER);
      if (tap < j.taps) sum_windows(&j, canvas, results, first, tap, totals, 4);
    }
  }
}

static void store_weight(const depthwise_job *j, real *weight) {
  add_up_parts(j->table, j->parts * j->turns, j->taps * j->row_size);
  for (int64_t channel = 0; channel < j->channels; channel++) {
    for (int64_t tap = 0; tap < j->taps; tap++, weight++) {
      real sum = j->add ? *weight : 0;
      for (int64_t i = channel; i < j->row_size; i += j->channels) sum += j->table[tap * j->row_size + i];
      *weight = sum;
    }
  }
}

// ---- Planning ----

// Along one axis of the canvas: `count` things, from `first` on and `step` apart.
typedef struct {
  int64_t count, first, step;
} spacing;

typedef struct {
  spacing pixels, windows, taps;
  int64_t length;
} canvas_axis;

static canvas_axis canvas_axis_of(const window_axis *a, bool backwards) {
  const spacing taps = {a->taps, 0, a->dilation};
  const int64_t reach = window_reach(a);
  if (!backwards)
    return (canvas_axis){{a->length, a->padding, 1}, {a->windows, 0, a->stride}, taps, last_place(a) + a->padding + 1};
  return (canvas_axis){{a->windows, reach - 1 - a->padding, a->stride}, {a->length, 0, 1}, taps, a->length + reach - 1};
}

// What falls outside the canvas gets the place `outside`, as do the spare entries.
static int64_t *list_places(tg_tape *tape, spacing rows, spacing columns, int64_t height, int64_t width,
                            int64_t outside) {
  enum { SPARE = WINDOWS_TOGETHER + TAPS_TOGETHER };
  int64_t *places = tgi_scratch(tape, rows.count * columns.count + SPARE, sizeof *places), *next = places;
  if (!places) return NULL;
  for (int64_t i = 0, row = rows.first; i < rows.count; i++, row += rows.step) {
    for (int64_t k = 0, column = columns.first; k < columns.count; k++, column += columns.step)
      *next++ = row >= 0 && row < height && column >= 0 && column < width ? (row * width + column) * LANES : outside;
  }
  for (int i = 0; i < SPARE; i++) *next++ = outside;
  return places;
}

static depthwise_job plan_job(tg_tape *tape, const conv_call *call) {
  const conv_sizes *n = &call->sizes;
  const bool backwards = call->wanted == CONV_IMAGE;
  const canvas_axis h = canvas_axis_of(&n->h, backwards), w = canvas_axis_of(&n->w, backwards);
  depthwise_job j = {call->part[backwards ? CONV_RESULT : CONV_IMAGE],
                     call->part[backwards ? CONV_IMAGE : CONV_RESULT],
                     n->batch * n->groups,
                     n->groups,
                     h.pixels.count * w.pixels.count,
                     h.windows.count * w.windows.count,
                     n->h.taps * n->w.taps,
                     call->add};
  j.canvas_size = (h.length * w.length + 1) * LANES;
  j.places = list_places(tape, h.pixels, w.pixels, h.length, w.length, j.canvas_size - LANES);
  j.corners = list_places(tape, h.windows, w.windows, h.length, w.length, 0);
  j.offsets = list_places(tape, h.taps, w.taps, h.length, w.length, 0);
  j.row_size = (ceil_div(j.channels, LANES) + 1) * LANES;
  j.room_size =
      ceil_div(j.canvas_size + LANES * (j.windows + LANES + larger(j.pixels, j.windows) + 1), CACHE_LINE) * CACHE_LINE;
  const int64_t blocks = ceil_div(j.planes, LANES), short_sums = ceil_div(j.windows, SHORT_SUM);
  const int64_t for_each_channel = smaller(n->batch, blocks) * short_sums;
  j.parts = smaller(blocks, larger(FEWEST_PARTS, for_each_channel / MOST_SHORT_SUMS_IN_PART));
  j.turns = ceil_div(short_sums, MOST_SHORT_SUMS_IN_PART);
  return j;
}

KERNEL(conv_depthwise)(tg_tape *tape, const conv_call *call) {
  depthwise_job j = plan_job(tape, call);
  const bool for_weight = call->wanted == CONV_WEIGHT;
  const int64_t blocks = ceil_div(j.planes, LANES), tasks = for_weight ? j.parts : blocks;
  const int threads =
      tgi_threads_for(tasks, (double)blocks * ((double)j.pixels + (double)j.windows * (double)(j.taps + 6) / 5));
  j.table = tgi_scratch(tape, for_weight ? j.parts * j.turns * j.taps : j.taps + 1, (size_t)j.row_size * sizeof(real));
  j.rooms = tgi_scratch(tape, threads * j.room_size, sizeof(real));
  if (failed(tape)) return;
  for (int i = 0; i < threads; i++) memset(j.rooms + i * j.room_size, 0, (size_t)j.canvas_size * sizeof(real));
  if (!for_weight) fill_table(&j, call->part[CONV_WEIGHT], call->bias, call->wanted == CONV_IMAGE);
  tgi_parallel(threads, tasks, for_weight ? sum_part : convolve_block, &j);
  if (for_weight) store_weight(&j, call->part[CONV_WEIGHT]);
}

#endif
