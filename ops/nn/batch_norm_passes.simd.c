// Batch norm takes two passes over a block of channels, and so does its gradient: one to sum, and one to map. A large
// plane fills the lanes by itself. Small ones are taken as the columns of a matrix with a row for each sample.
#include "ops/nn/batch_norm.h"

#if IN_KERNELS

#include "ops/nn/lane_sums.h"

typedef enum {
  MEASURE,    // sums gap = x scale - centre, and gap^2
  NORMALISE,  // y = z weight + bias
  PROJECT,    // sums grad, and grad z
  BACK,       // dx = weight (grad - mean grad - z mean(grad z)) / sqrt(variance + eps)
} pass;

// The numbers that a pass needs of each channel. BACK has the two means in place of the bias.
enum { SCALE, CENTRE, RESIDUAL, FACTOR, WEIGHT, BIAS, LEVEL = BIAS, TILT, NUMBERS };

typedef struct {
  int64_t first, count;  // of the channels
  real numbers[NUMBERS][BLOCK_COLUMNS + LANES];
  double totals[2][BLOCK_COLUMNS];
} channel_block;

typedef struct {
  const real *x, *grad;
  real *to;
  bool add;
} arrays;

INLINE bool is_sum(const pass which) { return which == MEASURE || which == PROJECT; }

INLINE void visit(const pass which, arrays a, int64_t at, int64_t count, const vec *n, vec sums[2]) {
  const vec gap = v_fma(v_load_part(a.x + at, count), n[SCALE], -n[CENTRE]);
  if (which == MEASURE) {
    const vec own = v_pad(gap, count, 0);
    sums[0] += own;
    sums[1] = v_fma(own, own, sums[1]);
    return;
  }
  const vec z = (gap - n[RESIDUAL]) * n[FACTOR];
  if (which == NORMALISE) {
    v_store_part(a.to + at, v_fma(z, n[WEIGHT], n[BIAS]), count);
    return;
  }
  const vec grad = v_load_part(a.grad + at, count);
  if (which == PROJECT) {
    sums[0] += grad;
    sums[1] = v_fma(grad, v_pad(z, count, 0), sums[1]);
    return;
  }
  v_put_part(a.to + at, v_fma(z, -n[TILT], grad - n[LEVEL]) * n[WEIGHT] * n[FACTOR] * n[SCALE], count, a.add);
}

// Into the second-level cache. The element may lie past the array's end.
INLINE void fetch_ahead(const real *array, int64_t at) {
  __builtin_prefetch((const void *)((uintptr_t)array + (uintptr_t)at * sizeof(real)), 0, 2);  // NOLINT(*-int-to-ptr)
}

INLINE void over_planes(const pass which, const batch_job *j, arrays a, channel_block *b) {
  enum { RUN = 2 * VECTORS_IN_SHORT_SUM * LANES };
  const int64_t plane = j->plane, step = j->channels * plane, all = j->samples * step;
  vec n[NUMBERS];
#pragma GCC unroll 8
  for (int i = 0; i < NUMBERS; i++) n[i] = v_splat(b->numbers[i][0]);
  lane_sums totals[2] = {0};
  vec even[2] = {0}, odd[2] = {0};
  for (int64_t start = b->first * plane, taken = 0; start < all; start += step) {
    for (int64_t at = start, end; at < start + plane; at = end) {
      end = is_sum(which) ? smaller(at + RUN, start + plane) : start + plane;
      taken += end - at;
      for (; at + 2 * LANES <= end; at += 2 * LANES) {
        // The next channel comes in pieces that no prefetcher can foresee, and x has been out of the cache for long.
        if (which == BACK) fetch_ahead(a.x, at + plane), fetch_ahead(a.grad, at + plane);
        visit(which, a, at, LANES, n, even);
        visit(which, a, at + LANES, LANES, n, odd);
      }
      if (at + LANES <= end) visit(which, a, at, LANES, n, even), at += LANES;
      if (at < end) visit(which, a, at, (end - at) & (LANES - 1), n, odd);
      if (!is_sum(which) || (taken < RUN && start + step < all)) continue;
      add_to_lanes(&totals[0], even[0] + odd[0]);
      add_to_lanes(&totals[1], even[1] + odd[1]);
      even[0] = even[1] = odd[0] = odd[1] = v_number(0);
      taken = 0;
    }
  }
  for (int i = 0; is_sum(which) && i < 2; i++) {
    b->totals[i][0] = 0;
    for (int lane = 0; lane < LANES; lane++) b->totals[i][0] += lane_total(&totals[i], lane);
  }
}

INLINE void over_columns(const pass which, const batch_job *j, arrays a, channel_block *b) {
  const int64_t plane = j->plane, step = j->channels * plane, columns = b->count * plane;
  real spread[NUMBERS][BLOCK_COLUMNS + LANES], (*numbers)[BLOCK_COLUMNS + LANES] = plane > 1 ? spread : b->numbers;
  for (int i = 0; plane > 1 && i < (which == MEASURE ? CENTRE + 1 : NUMBERS); i++) {
    for (int64_t c = 0; c < b->count; c++) {
      for (int64_t k = 0; k < plane; k += LANES) v_store(spread[i] + c * plane + k, v_splat(b->numbers[i][c]));
    }
  }
  lane_sums totals[BLOCK_COLUMNS / LANES][2];
  if (is_sum(which)) memset(totals, 0, (size_t)ceil_div(columns, LANES) * sizeof *totals);
  const int64_t rows = is_sum(which) ? VECTORS_IN_SHORT_SUM : 4;  // more that are written could evict each other
  for (int64_t row = 0; row < j->samples; row += rows) {
    const int64_t start = row * step + b->first * plane, end = smaller(row + rows, j->samples) * step;
    FOR_EACH_VECTOR(columns, {
      vec n[NUMBERS], sums[2] = {0};
      _Pragma("GCC unroll 8") for (int k = 0; k < NUMBERS; k++) n[k] = v_load_part(numbers[k] + i, left);
      for (int64_t at = start + i; at < end; at += step) visit(which, a, at, left, n, sums);
      if (is_sum(which)) add_to_lanes(&totals[i / LANES][0], sums[0]), add_to_lanes(&totals[i / LANES][1], sums[1]);
    });
  }
  for (int64_t c = 0; is_sum(which) && c < b->count; c++) {
    double first = 0, second = 0;
    for (size_t column = (size_t)(c * plane); column < (size_t)((c + 1) * plane); column++) {
      first += lane_total(&totals[column / LANES][0], column % LANES);
      second += lane_total(&totals[column / LANES][1], column % LANES);
    }
    b->totals[0][c] = first;
    b->totals[1][c] = second;
  }
}

INLINE void run_pass(const pass which, const batch_job *j, channel_block *b) {
  const arrays a = {j->x, j->grad, j->into[NORM_X].data, j->into[NORM_X].add};
  if (j->plane < SMALLEST_LONE_PLANE) {
    over_columns(which, j, a, b);
  } else {
    over_planes(which, j, a, b);
  }
}

static moments measured(const channel_block *b, int64_t c, double count) {
  const double residual = b->totals[0][c] / count;
  return (moments){1, b->numbers[CENTRE][c], residual, b->totals[1][c] - b->totals[0][c] * residual};
}

// A pass about 0 is enough for most data, and a second about the mean for nearly all.
static void find_statistics(const batch_job *j, channel_block *b) {
  const double count = (double)(j->samples * j->plane);
  for (int64_t c = 0; c < b->count; c++) b->numbers[SCALE][c] = 1, b->numbers[CENTRE][c] = 0;
  for (bool again = true, is_first = true; again; is_first = false) {
    run_pass(MEASURE, j, b);
    again = false;
    for (int64_t c = 0; is_first && c < b->count; c++) {
      const moments m = measured(b, c, count);
      if (is_near_centre(&m, count) || !isfinite(m.squares)) continue;
      b->numbers[CENTRE][c] = (real)m.residual;
      again = true;
    }
  }
  const group_shape channel = {j->samples, j->channels * j->plane, j->plane};
  for (int64_t c = 0; c < b->count; c++) {
    moments m = measured(b, c, count);
    if (!is_near_centre(&m, count) || !is_in_range(&m, count, j->eps))
      THIS_INSTANCE(refine_moments)((const real *)j->x + (b->first + c) * j->plane, channel, true, j->eps, &m);
    const double unit = 1 / m.scale;
    const double values[STATISTICS] = {(m.centre + m.residual) * unit,
                                       m.squares / (count - 1) * unit * unit,
                                       m.scale,
                                       m.centre,
                                       m.residual,
                                       sqrt(count / (m.squares + j->eps * m.scale * m.scale * count))};
#pragma GCC unroll 6
    for (int i = 0; i < STATISTICS; i++) ((real *)j->statistics)[i * j->channels + b->first + c] = (real)values[i];
  }
}

static void start_block(const batch_job *j, channel_block *b, int64_t index) {
  b->first = index * j->block;
  b->count = smaller(j->block, j->channels - b->first);
  if (j->measures) find_statistics(j, b);
  const real *statistics = (const real *)j->statistics + STAT_SCALE * j->channels, *weight = j->weight, *bias = j->bias;
  for (int64_t c = 0, channel = b->first; c < b->count; c++, channel++) {
    for (int i = SCALE; i <= FACTOR; i++) b->numbers[i][c] = statistics[i * j->channels + channel];
    b->numbers[WEIGHT][c] = weight ? weight[channel] : 1;
    b->numbers[BIAS][c] = bias ? bias[channel] : 0;
  }
}

KERNEL(batch_norm_blocks)(const void *job, int64_t first, int64_t end) {
  const batch_job *j = job;
  channel_block b = {0};
  for (int64_t index = first; index < end; index++) {
    start_block(j, &b, index);
    if (j->into[NORM_X].data) run_pass(NORMALISE, j, &b);
  }
}

KERNEL(batch_norm_gradient_blocks)(const void *job, int64_t first, int64_t end) {
  const batch_job *j = job;
  const double share = 1 / (double)(j->samples * j->plane);
  channel_block b = {0};
  for (int64_t index = first; index < end; index++) {
    start_block(j, &b, index);
    run_pass(PROJECT, j, &b);
    for (int64_t c = 0; c < b.count; c++) {
      if (j->into[NORM_BIAS].data) put_real(j->into[NORM_BIAS], BY_TYPE(TG_F32, TG_F64), b.first + c, b.totals[0][c]);
      if (j->into[NORM_WEIGHT].data)
        put_real(j->into[NORM_WEIGHT], BY_TYPE(TG_F32, TG_F64), b.first + c, b.totals[1][c]);
      b.numbers[LEVEL][c] = (real)(b.totals[0][c] * share);
      b.numbers[TILT][c] = (real)(b.totals[1][c] * share);
    }
    if (j->into[NORM_X].data) run_pass(BACK, j, &b);
  }
}

#endif
