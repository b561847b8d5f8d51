#include "engine/simd/dispatch.h"

#if IN_KERNELS

#include "engine/call.h"
#include "ops/nn/unfolding.h"

// In elements. The bands of a chunk stay in the second-level cache.
enum { ROOM = (128 << 10) / sizeof(real), FEWEST_WINDOWS = 12 * LANES };
enum { LINE = CACHE_LINE / sizeof(real), WAYS = 8, WAY_BYTES = 4096 };  // of a first-level cache

// ---- Planning ----

// Taps share a band if they are fewer than `windows` places apart in it.
static banding banding_of(const window_axis *axis, int64_t windows) {
  const int64_t period = tap_period(axis), shift = period * axis->dilation / axis->stride;
  if (period >= axis->taps || shift >= windows) return (banding){axis->taps};
  return (banding){period, shift, (axis->taps - 1) / period * shift};
}

static strip strip_of_about(const unfolding *u, int64_t windows) {
  const int64_t height = u->h.windows, width = u->w.windows;
  strip s = {.images = 1, .rows = 1, .columns = equal_part(width, windows / LANES * LANES, LANES)};
  if (s.columns == width) s.rows = equal_part(height, windows / width, 1);
  if (s.columns == width && s.rows == height) s.images = equal_part(u->batch, windows / (height * width), 1);
  return s;
}

static void take_span(unfolding *u, vector_span span) {
  u->span = span;
  u->along_h = banding_of(&u->h, u->largest.rows);
  u->along_w = banding_of(&u->w, span == SPANS_ROW ? u->largest.columns : 0);
  u->staged = span == SPANS_STRIP || u->steps.column != 1 || u->steps.row != u->w.windows;
  const bool is_inside =
      u->h.padding == 0 && u->w.padding == 0 && last_place(&u->h) < u->h.length && last_place(&u->w) < u->w.length;
  const bool rows_follow = u->h.stride == 1 && u->w.windows == u->w.length;
  u->can_stay =
      is_inside && (u->by_window || (u->w.stride == 1 && (span == SPANS_ROW || (span == SPANS_IMAGE && rows_follow))));
}

// About the cycles that a strip takes for each input: to multiply, to copy, and to empty the stage.
static double cost_of_strip(const unfolding *u) {
  const strip *s = &u->largest;
  const int64_t windows = s->images * s->rows * s->columns;
  const int64_t run = u->span == SPANS_ROW ? s->columns : u->span == SPANS_IMAGE ? s->rows * s->columns : windows;
  const int64_t runs = windows / run;
  const double vectors = (double)(runs * ceil_div(run, LANES)), tails = run % LANES ? (double)runs : 0;
  const int64_t rows = u->along_h.bands * u->along_w.bands * s->images * (s->rows + u->along_h.extra);
  const double moves = u->can_stay ? 0 : (double)(rows * ceil_div(s->columns + u->along_w.extra, LANES));
  const double stores = (u->staged ? 2 * (double)windows : 0) + 3 * tails;
  return (double)u->outputs * (vectors * (double)(u->h.taps * u->w.taps) / 2 + stores / (double)u->inputs) + 3 * moves;
}

static void plan_strips(unfolding *u, int64_t windows) {
  const strip s = u->largest = strip_of_about(u, windows);
  u->strips = ceil_div(u->batch, s.images) * ceil_div(u->h.windows, s.rows) * ceil_div(u->w.windows, s.columns);
  const vector_span widest = u->by_window ? SPANS_ROW : u->is_summed ? SPANS_IMAGE : SPANS_STRIP;
  vector_span best = SPANS_ROW;
  double least = INFINITY;
  for (vector_span span = SPANS_ROW; span <= widest; span++) {
    take_span(u, span);
    const double cost = cost_of_strip(u);
    if (cost < least) least = cost, best = span;
  }
  take_span(u, best);
}

// The sizes of a strip's bands. Odd numbers of vectors and lines spread them over the cache's sets, and the last vector
// of a band takes what its last move spills.
typedef struct {
  int64_t rows, columns, joined;  // `joined` images lie side by side
  int64_t size;
  grid_steps steps;  // between windows
} band_shape;

static band_shape bands_for(const unfolding *u, const strip *s) {
  band_shape b = {s->rows + u->along_h.extra, s->columns + u->along_w.extra, u->span == SPANS_STRIP ? s->images : 1};
  b.size = ((ceil_div(b.rows * b.joined * b.columns, LANES) + 1) | 1) * LANES;
  const int64_t image = u->along_h.bands * u->along_w.bands * b.size;
  b.steps = (grid_steps){image, (ceil_div(s->images / b.joined * image, LINE) | 1) * LINE, b.joined * b.columns, 1};
  return b;
}

KERNEL(plan_unfolding)(unfolding *u, int64_t most_windows, int64_t most_terms) {
  plan_strips(u, most_windows);
  const int64_t fit = larger(ROOM / bands_for(u, &u->largest).steps.channel, 1);
  u->chunk = equal_part(u->inputs, most_terms ? larger(most_terms / (u->h.taps * u->w.taps), 1) : fit, 1);
  u->chunks = ceil_div(u->inputs, u->chunk);
  const int64_t windows = u->largest.images * u->largest.rows * u->largest.columns;
  if (fit < u->chunk) plan_strips(u, larger(windows * fit / u->chunk, FEWEST_WINDOWS));
  // Channels a multiple of a large power of two apart evict each other before the next outputs can use them.
  const int64_t apart = u->h.length * u->w.length * (int64_t)sizeof(real);
  if (!u->is_summed && smaller(apart & -apart, WAY_BYTES) * u->chunk > WAYS * WAY_BYTES) u->can_stay = false;
}

KERNEL(make_unfolded)(tg_tape *tape, const unfolding *u, int threads, unfolded **copies) {
  const strip *s = &u->largest;
  const band_shape b = bands_for(u, s);
  const int64_t moves = u->along_h.bands * u->along_w.bands * b.rows * b.joined * ceil_div(b.columns, LANES);
  const int64_t vectors = s->images * s->rows * ceil_div(s->columns, LANES);
  *copies = tgi_scratch(tape, threads, sizeof **copies);
  for (int i = 0; i < threads && !failed(tape); i++) {
    unfolded *own = &(*copies)[i];
    *own = (unfolded){.copy = tgi_scratch(tape, u->chunk * b.steps.channel, sizeof(real))};
    own->offsets = tgi_scratch(tape, u->chunk * u->h.taps * u->w.taps + SPARE_ENTRIES, sizeof *own->offsets);
    if (u->by_window) own->corners = tgi_scratch(tape, vectors * LANES, sizeof *own->corners);
    own->vectors = tgi_scratch(tape, vectors + SPARE_ENTRIES, sizeof *own->vectors);
    own->moves = tgi_scratch(tape, moves, sizeof *own->moves);
    own->masks = tgi_scratch(tape, moves * LANES, sizeof(real));
    if (u->staged)
      own->stage = tgi_scratch(tape, u->outputs * (s->images * s->rows * s->columns + 3 * LANES), sizeof(real));
  }
}

// ---- A strip's tables ----

static void list_offsets(const unfolding *u, unfolded *own, const band_shape *b) {
  const banding *h = &u->along_h, *w = &u->along_w;
  const int64_t taps = u->h.taps * u->w.taps;
  int64_t *offset = own->offsets;
  for (int64_t s = 0; s < u->h.taps; s++) {
    for (int64_t t = 0; t < u->w.taps; t++) {
      *offset++ = own->stays ? s * u->h.dilation * u->w.length + t * u->w.dilation
                             : (s % h->bands * w->bands + t % w->bands) * b->size +
                                   s / h->bands * h->shift * b->steps.row + t / w->bands * w->shift;
    }
  }
  for (; offset < own->offsets + u->chunk * taps; offset++) *offset = offset[-taps] + b->steps.channel;
  memset(offset, 0, SPARE_ENTRIES * sizeof *offset);
}

static void list_corners(unfolded *own, grid_steps steps) {
  const strip s = own->of;
  int64_t *next = own->corners;
  for (int64_t image = 0; image < s.images; image++) {
    for (int64_t row = 0; row < s.rows; row++) {
      for (int64_t i = 0; i < s.columns; i++) *next++ = image * steps.image + row * steps.row + i * steps.column;
    }
  }
}

static void list_vectors(const unfolding *u, unfolded *own, grid_steps steps) {
  const strip s = own->of;
  const int64_t images = u->span == SPANS_STRIP ? 1 : s.images, rows = u->span == SPANS_ROW ? s.rows : 1;
  const int64_t windows = s.images * s.rows * s.columns, run = windows / images / rows, tail = run % LANES;
  const int64_t image_step = u->staged ? rows * run : u->steps.image;
  own->whole_vectors = images * rows * (run / LANES);
  window_vector *whole = own->vectors, *part = whole + own->whole_vectors;
  for (int64_t image = 0; image < images; image++) {
    for (int64_t row = 0; row < rows; row++) {
      const int64_t in_band = image * steps.image + row * steps.row, in_grid = image * image_step + row * run;
      for (int64_t i = 0; i < run - tail; i += LANES) *whole++ = (window_vector){in_band + i, in_grid + i, LANES};
      if (tail) *part++ = (window_vector){in_band + run - tail, in_grid + run - tail, tail};
    }
  }
  own->vector_count = part - own->vectors;
  memset(part, 0, SPARE_ENTRIES * sizeof *part);
  own->output_step = u->staged ? (ceil_div(windows, LANES) | 1) * LANES : u->steps.channel;
}

// Along one axis, place i of a band reads start + i stride, which is inside the image for i in [first, end).
typedef struct {
  int64_t start, first, end;
} band_source;

static band_source source_of(const window_axis *axis, int64_t window, int64_t band, int64_t places) {
  const int64_t start = window * axis->stride + band * axis->dilation - axis->padding;
  return (band_source){start, ceil_div(larger(-start, 0), axis->stride),
                       smaller(ceil_div(larger(axis->length - start, 0), axis->stride), places)};
}

// Makes the moves from `first_move` on bring from[0], from[stride], ... to places [first, end) of the bands.
static void aim_moves(unfolded *own, int64_t first_move, int64_t first, int64_t end, int64_t from, int64_t stride) {
  for (int64_t i = own->move_count - 1; i >= first_move && own->moves[i].to + LANES > first; i--) {
    vector_move *move = &own->moves[i];
    if (move->to >= end) continue;
    const mask lanes = v_first_lanes(end - move->to) & ~v_first_lanes(larger(first - move->to, 0));
    v_store(own->masks + i * LANES, (vec)((mask)v_load(own->masks + i * LANES) | lanes));
    move->from = from + (move->to - first) * stride;
    own->lowest_read = smaller(own->lowest_read, move->from);
    own->highest_read = larger(own->highest_read, move->from + LANES * stride);
  }
}

// A row starts a move of its own, over what the last one spilt, unless the rows follow each other in the image too.
static void list_band_moves(const unfolding *u, unfolded *own, const band_shape *b, int64_t band) {
  const band_source rows = source_of(&u->h, own->of.row, band / u->along_w.bands, b->rows);
  const band_source columns = source_of(&u->w, own->of.column, band % u->along_w.bands, b->columns);
  const int64_t width = u->w.length, image_step = u->groups * u->inputs * u->h.length * width;
  const bool rows_follow = u->h.stride == 1 && u->w.stride == 1 && b->joined == 1 && b->columns == width;
  int64_t first_move = own->move_count, to = band * b->size, listed = to;
  for (int64_t row = 0; row < b->rows; row++) {
    for (int64_t image = 0; image < b->joined; image++, to += b->columns) {
      if (!rows_follow) first_move = own->move_count, listed = to;
      for (; listed < to + b->columns; listed += LANES) {
        v_store(own->masks + own->move_count * LANES, v_number(0));
        own->moves[own->move_count++] = (vector_move){0, listed};
      }
      if (row < rows.first || row >= rows.end || columns.first >= columns.end) continue;
      const int64_t corner = image * image_step + (rows.start + row * u->h.stride) * width;
      aim_moves(own, first_move, to + columns.first, to + columns.end,
                corner + columns.start + columns.first * u->w.stride, u->w.stride);
    }
  }
}

// A lone row of windows never takes its step, which may then be too large to multiply.
static grid_steps source_steps(const unfolding *u) {
  const int64_t pixels = u->h.length * u->w.length;
  return (grid_steps){u->groups * u->inputs * pixels, pixels, smaller(u->h.stride, u->h.length) * u->w.length,
                      u->w.stride};
}

// Whether the lanes after a strip's last window could read past the source's end.
static bool is_near_the_end(const unfolding *u, const strip *s) {
  const int64_t later_images = u->batch - s->image - s->images;
  if (u->by_window || u->w.windows % LANES == 0) return false;
  return later_images * source_steps(u).image + (u->h.windows - s->row - s->rows) * u->w.length + u->w.windows -
             s->column - s->columns <
         LANES;
}

KERNEL(choose_strip)(const unfolding *u, unfolded *own, int64_t number) {
  const strip *most = &u->largest, last = own->of;
  const int64_t deep = ceil_div(u->batch, most->images), across = ceil_div(u->w.windows, most->columns);
  strip *s = &own->of;
  s->image = number % deep * most->images;
  s->row = number / deep / across * most->rows;
  s->column = number / deep % across * most->columns;
  s->images = smaller(most->images, u->batch - s->image);
  s->rows = smaller(most->rows, u->h.windows - s->row);
  s->columns = smaller(most->columns, u->w.windows - s->column);
  const bool stays = u->can_stay && !is_near_the_end(u, s);
  const bool is_as_large = s->images == last.images && s->rows == last.rows && s->columns == last.columns;
  if (is_as_large && stays == own->stays && (stays || (s->row == last.row && s->column == last.column))) return;
  band_shape b = bands_for(u, s);
  own->stays = stays;
  own->image_size = b.steps.image;
  own->channel_size = b.steps.channel;
  if (stays) b.steps = source_steps(u);
  list_offsets(u, own, &b);
  if (u->by_window) {
    list_corners(own, b.steps);
  } else {
    list_vectors(u, own, b.steps);
  }
  own->move_count = own->lowest_read = 0;
  own->highest_read = LANES * u->w.stride;
  for (int64_t band = 0; !stays && band < u->along_h.bands * u->along_w.bands; band++)
    list_band_moves(u, own, &b, band);
}

// ---- Copying ----

// For a stride of 1 or 2. It reads elements that it then clears.
INLINE void move_vectors(const unfolded *own, real *to, const real *from, const int64_t stride) {
  const real *keep = own->masks;
#pragma GCC unroll 2
  for (const vector_move *move = own->moves, *end = move + own->move_count; move < end; move++, keep += LANES)
    v_store(to + move->to, (vec)((mask)load_every(from + move->from, 0, stride) & (mask)v_load(keep)));
}

// For any stride, and near the source's ends: it reads nothing outside from[lowest, highest).
static void move_carefully(const unfolded *own, real *to, const real *from, int64_t stride, int64_t lowest,
                           int64_t highest) {
  for (int64_t i = 0; i < own->move_count; i++) {
    const vector_move move = own->moves[i];
    const mask keep = (mask)v_load(own->masks + i * LANES);
    if (move.from >= lowest && move.from + LANES * stride <= highest) {
      v_store(to + move.to, (vec)((mask)load_every(from + move.from, 0, stride) & keep));
      continue;
    }
    for (int lane = 0; lane < LANES; lane++) to[move.to + lane] = keep[lane] ? from[move.from + lane * stride] : 0;
  }
}

KERNEL(unfold)(const unfolding *u, unfolded *own, int64_t first, int64_t count) {
  const int64_t pixels = u->h.length * u->w.length, channels = u->groups * u->inputs, stride = u->w.stride;
  const int64_t images = u->span == SPANS_STRIP ? 1 : own->of.images, all = u->batch * channels * pixels;
  if (own->stays) {
    own->bands = u->source + place_of(&own->of, first, source_steps(u));
    return;
  }
  own->bands = own->copy;
  for (int64_t image = 0; image < images; image++) {
    int64_t at = ((own->of.image + image) * channels + first) * pixels;
    real *to = own->copy + image * own->image_size;
    for (int64_t c = 0; c < count; c++, at += pixels, to += own->channel_size) {
      if (stride > 2 || at + own->lowest_read < 0 || at + own->highest_read > all) {
        move_carefully(own, to, u->source + at, stride, -at, all - at);
      } else if (stride == 2) {
        move_vectors(own, to, u->source + at, 2);
      } else {
        move_vectors(own, to, u->source + at, 1);
      }
    }
  }
}

// to[2 i + lead] = from[i], half a vector at a time, for as many of `count` as that reaches. The elements between are
// written back as they were.
INLINE int64_t interleave(real *to, const real *from, int64_t count, int64_t lead, const bool add) {
  const mask is_own = (v_lane_numbers() & 1) == (real_bits)lead;
  int64_t i = 0;
  for (; i + LANES / 2 <= count; i += LANES / 2) {
    const vec next = v_load(from + i), old = v_load(to + 2 * i);
    real doubled[LANES];
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) doubled[lane] = next[lane / 2];
    v_store(to + 2 * i, v_where(is_own, add ? old + v_load(doubled) : v_load(doubled), old));
  }
  return i;
}

INLINE void empty_stage(const unfolding *u, const unfolded *own, int64_t first, int64_t count, const bool add) {
  const strip s = own->of;
  const grid_steps steps = u->steps;
  const int64_t image_size = u->span == SPANS_STRIP ? s.columns : s.rows * s.columns;
  const int64_t row_size = u->span == SPANS_STRIP ? s.images * s.columns : s.columns;
  const int64_t lead = u->lead, paired = steps.column == 2 ? smaller(s.columns, u->pairs - s.column) : 0;
  for (int64_t image = 0; image < s.images; image++) {
    for (int64_t c = 0; c < count; c++) {
      real *grid = u->grid + place_of(&s, first + c, steps) + image * steps.image;
      const real *stage = own->stage + c * own->output_step + image * image_size;
      for (int64_t row = 0; row < s.rows; row++) {
        real *to = grid + row * steps.row;
        const real *from = stage + row * row_size;
        int64_t i = paired ? interleave(to - lead, from, paired, lead, add) : 0;
        for (; i < s.columns; i++) to[i * steps.column] = add ? to[i * steps.column] + from[i] : from[i];
      }
    }
  }
}

KERNEL(empty_stage)(const unfolding *u, const unfolded *own, int64_t first, int64_t count, bool add) {
  if (add) {
    empty_stage(u, own, first, count, true);
  } else {
    empty_stage(u, own, first, count, false);
  }
}

#endif
