// For kernels: copies of an image in which each tap of a sliding window is one run of memory, so that the lanes of a
// vector hold neighbouring windows whatever the stride, padding and dilation.
//
// The windows go a strip at a time, and the channels a chunk at a time, to stay in the cache. A band is what one tap
// sees from each window of the strip, in the windows' order, with zeros for padding. Taps that see the same elements
// some rows later share a longer band, so a 3 x 3 kernel makes three copies and not nine. If no vector is to span two
// rows, taps some columns apart share too, which leaves one copy; and with no padding, that is the image itself.
#pragma once

#include "engine/memory.h"
#include "engine/shape.h"
#include "engine/simd/dispatch.h"
#include "ops/nn/sliding.h"

// Some windows: part of one row, whole rows of one image, or whole images.
typedef struct {
  int64_t image, row, column;
  int64_t images, rows, columns;
} strip;

// Along one axis, tap t lies in band t % bands, from place (t / bands) shift on. A band has `extra` more places than
// the strip has windows.
typedef struct {
  int64_t bands, shift, extra;
} banding;

// Where an array keeps a number for each window: the steps between images, channels, rows and columns.
typedef struct {
  int64_t image, channel, row, column;
} grid_steps;

// The windows that may share a vector: those of a row, of an image, or of a whole strip. In the last case the images
// lie side by side as one, with their rows joined. The wider the span, the fewer lanes are idle and the more is copied.
typedef enum { SPANS_ROW, SPANS_IMAGE, SPANS_STRIP } vector_span;

typedef struct {
  // Given:
  const real *source;  // [batch, groups inputs, h.length, w.length]
  int64_t batch, groups, inputs;
  window_axis h, w;  // whose padding may be negative
  real *grid;        // a number for each window and output channel
  grid_steps steps;
  int64_t outputs;
  int64_t lead, pairs;  // if columns are 2 apart: where each lies in its pair of elements, and the whole pairs in a row
  bool is_summed;       // over the windows, so the grid is read and not written
  bool by_window;       // the bands are read an element at a time

  // Planned:
  int64_t chunk, chunks;  // of one group's inputs
  strip largest;
  int64_t strips;
  vector_span span;
  banding along_h, along_w;
  bool can_stay;  // the source can serve as the bands
  bool staged;    // neighbouring windows are not neighbours in the grid, so their numbers go through a copy
} unfolding;

// One vector of windows: where it lies after a tap's offset, and in a channel of the grid or the stage.
typedef struct {
  int64_t in_band, in_grid, count;
} window_vector;

typedef struct {
  int64_t from, to;
} vector_move;

enum { SPARE_ENTRIES = 8 };  // after the offsets and the vectors, so that a last tile may be too large

// One thread's copy of a strip.
typedef struct {
  _Alignas(CACHE_LINE) strip of;
  const real *bands;       // `copy`, or the source
  int64_t *offsets;        // of each term in the bands: [chunk, h.taps, w.taps]
  int64_t *corners;        // by window: where each lies after a term's offset
  window_vector *vectors;  // otherwise: the whole ones first
  int64_t whole_vectors, vector_count;
  real *stage;          // [outputs, the strip's windows]
  int64_t output_step;  // between channels of the grid or the stage

  // How to copy one channel: each move is one vector, whose mask clears the padding.
  bool stays;
  real *copy;
  vector_move *moves;
  real *masks;
  int64_t move_count, lowest_read, highest_read;
  int64_t image_size, channel_size;  // in `copy`
} unfolded;

// Completes u. A strip has at most `most_windows`. A chunk has about `most_terms`, or if that is 0, what the
// longest strip leaves room for.
KERNEL(plan_unfolding)(unfolding *u, int64_t most_windows, int64_t most_terms);
// One for each thread, in scratch. The tape fails if memory runs out.
KERNEL(make_unfolded)(tg_tape *tape, const unfolding *u, int threads, unfolded **copies);
// Moves on to a strip. Those with neighbouring numbers mostly have the same tables.
KERNEL(choose_strip)(const unfolding *u, unfolded *own, int64_t number);
// Copies `count` channels, counted through all groups.
KERNEL(unfold)(const unfolding *u, unfolded *own, int64_t first, int64_t count);
// Stores the stage, or adds it, to `count` channels of the grid.
KERNEL(empty_stage)(const unfolding *u, const unfolded *own, int64_t first, int64_t count, bool add);

// Of a strip's first window.
static inline int64_t place_of(const strip *s, int64_t channel, grid_steps steps) {
  return s->image * steps.image + channel * steps.channel + s->row * steps.row + s->column * steps.column;
}

// What the vectors' `in_grid` count from, for the grid's channels from `first` on.
static inline real *grid_of(const unfolding *u, const unfolded *own, int64_t first) {
  return u->staged ? own->stage : u->grid + place_of(&own->of, first, u->steps);
}

// The size of each of the fewest equal parts, in multiples of `grain`, that are at most `most`, which is one too.
static inline int64_t equal_part(int64_t size, int64_t most, int64_t grain) {
  return size <= most ? size : smaller(size, ceil_div(size, ceil_div(size, most) * grain) * grain);
}
