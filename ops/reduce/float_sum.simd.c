// Sums of floats over any axes. f32 terms are added in f64, which is enough; f64 terms keep their rounding errors too.
#include "ops/core/compensated.h"
#include "ops/reduce/bundles.h"

enum { TILE_COLUMNS = 512, TILE_ELEMENTS = 1 << 13, ROWS_IN_TILE = 64 };

// One pass cuts the middle axis of [outer, size, inner] into blocks, and leaves [outer, blocks, inner] sums in f64.
// A tile is one block of up to TILE_COLUMNS columns.
typedef struct {
  const void *x;
  double *sums;
  axis_split axis;
  int64_t block, blocks, column_tiles;
  double factor;  // on each f64 term
} sum_pass;

// Each of `values` fills a row. A tile is TILE_ELEMENTS of the result.
typedef struct {
  const void *values;
  int64_t length, numel;
  gradient to;
} repeat_job;

#if IN_KERNELS

typedef double wide __attribute__((vector_size(VECTOR_BYTES)));
typedef double unaligned_wide __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(double)), may_alias));
typedef int64_t wide_mask __attribute__((vector_size(VECTOR_BYTES)));
enum { WIDE_LANES = VECTOR_BYTES / sizeof(double), WAYS = 4, STRIP = WAYS * WIDE_LANES };

INLINE wide load_wide(const real *from, int64_t count) {
  if (REAL_BITS == 64) return (wide)v_load_part(from, count);
  const vec part = count < WIDE_LANES ? load_tail(from, count) : v_number(0);
  wide x = {0};
#pragma GCC unroll 8
  for (int i = 0; i < WIDE_LANES; i++) x[i] = count < WIDE_LANES ? part[i] : from[i];
  return x;
}

// Of a + b, as in add_compensated.
INLINE wide rounding_error(wide a, wide b) {
  const wide sum = a + b, taken = sum - a;
  return (a - (sum - taken)) + (b - taken);
}

INLINE wide if_finite(wide x) { return (wide)((wide_mask)x & (wide_mask)(x * 0 == 0)); }

// Sums `columns` columns, STRIP at most, down rows that are `stride` apart. `sums` has room for STRIP.
INLINE void sum_strip(const real *x, int64_t rows, int64_t stride, int64_t columns, double factor, double *sums) {
  wide sum[WAYS] = {0}, error[WAYS] = {0};
  for (int64_t row = 0; row < rows; row++, x += stride) {
#pragma GCC unroll 4
    for (int way = 0; way < WAYS; way++) {
      if (way * WIDE_LANES >= columns) break;
      const wide term = load_wide(x + way * WIDE_LANES, columns - way * WIDE_LANES) * (REAL_BITS == 64 ? factor : 1);
      if (REAL_BITS == 64) error[way] += rounding_error(sum[way], term);
      sum[way] += term;
    }
  }
#pragma GCC unroll 4
  for (int way = 0; way < WAYS; way++) {
    ((unaligned_wide *)sums)[way] = REAL_BITS == 64 ? sum[way] + if_finite(error[way]) : sum[way];
  }
}

static void sum_columns(const real *x, int64_t rows, int64_t stride, int64_t columns, double factor, double *sums) {
  int64_t i = 0;
  for (; i + STRIP <= columns; i += STRIP) sum_strip(x + i, rows, stride, STRIP, factor, sums + i);
  if (i == columns) return;
  double strip[STRIP];
  sum_strip(x + i, rows, stride, columns - i, factor, strip);
  memcpy(sums + i, strip, (size_t)(columns - i) * sizeof *sums);
}

// A row is summed as the columns of a matrix that is one strip wide.
static double sum_row(const real *x, int64_t length, double factor) {
  const int64_t rows = length / STRIP;
  double sums[STRIP];
  sum_strip(x, rows, STRIP, STRIP, factor, sums);
  if (REAL_BITS == 64) {
    compensated total = {0};
    for (int i = 0; rows && i < STRIP; i++) add_compensated(&total, sums[i]);
    for (int64_t i = rows * STRIP; i < length; i++) add_compensated(&total, x[i] * factor);
    return compensated_value(total);
  }
  const unaligned_wide *ways = (const unaligned_wide *)sums;
  wide all = (ways[0] + ways[1]) + (ways[2] + ways[3]);
  for (int64_t i = rows * STRIP; i < length; i += WIDE_LANES) all += load_wide(x + i, length - i);
  double total = 0;
  for (int i = 0; i < WIDE_LANES; i++) total += all[i];
  return total;
}

// Here a tile is `block` whole rows, which follow one another. Short ones are transposed, and summed as columns.
KERNEL(sum_whole_rows)(const void *job, int64_t first, int64_t end) {
  const sum_pass *p = job;
  const int64_t length = p->axis.size, last = smaller(end * p->block, p->axis.outer);
  int64_t row = first * p->block;
  for (; length <= SHORT_ROW && row + STRIP <= last; row += STRIP) {
    real columns[SHORT_ROW * STRIP];
    for (int64_t i = 0; i < STRIP; i += LANES) {
      const real *from = (const real *)p->x + (row + i) * length;
      THIS_INSTANCE(rows_to_lanes)(columns + i, STRIP, from, length, (last - row - i) * length);
    }
    sum_strip(columns, length, STRIP, STRIP, p->factor, p->sums + row);
  }
  for (; row < last; row++) p->sums[row] = sum_row((const real *)p->x + row * length, length, p->factor);
}

KERNEL(sum_tiles)(const void *job, int64_t first, int64_t end) {
  const sum_pass *p = job;
  const int64_t size = p->axis.size, inner = p->axis.inner;
  for (int64_t tile = first; tile < end; tile++) {
    const int64_t piece = tile / p->column_tiles, column = tile % p->column_tiles * TILE_COLUMNS;
    const int64_t row = piece % p->blocks * p->block, rows = smaller(p->block, size - row);
    const real *x = (const real *)p->x + (piece / p->blocks * size + row) * inner + column;
    if (inner == 1) {
      p->sums[piece] = sum_row(x, rows, p->factor);
    } else {
      sum_columns(x, rows, inner, smaller(TILE_COLUMNS, inner - column), p->factor, p->sums + piece * inner + column);
    }
  }
}

// Adding 0 keeps a negative scale from giving -0.
KERNEL(round_sums)(const double *sums, int64_t count, double scale, double divisor, gradient into) {
  real *to = into.data;
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    real rounded[LANES];
    if (divisor == 1) {
      for (int lane = 0; lane < LANES; lane++) rounded[lane] = (real)(sums[i + lane] * scale + 0);
    } else {
      for (int lane = 0; lane < LANES; lane++) rounded[lane] = (real)(sums[i + lane] / divisor * scale + 0);
    }
    v_put_part(to + i, v_load(rounded), LANES, into.add);
  }
  for (; i < count; i++) to[i] = (real)(sums[i] / divisor * scale + 0) + (into.add ? to[i] : -(real)0);
}

KERNEL(divide_all)(const void *from, int64_t count, double divisor, void *to) {
  FOR_EACH_VECTOR(count,
                  { v_store_part((real *)to + i, v_load_part((const real *)from + i, left) / (real)divisor, left); });
}

KERNEL(repeat_tiles)(const void *job, int64_t first, int64_t end) {
  const repeat_job j = *(const repeat_job *)job;
  const int64_t stop = smaller(end * TILE_ELEMENTS, j.numel);
  for (int64_t at = first * TILE_ELEMENTS, row = at / j.length; at < stop; at = ++row * j.length) {
    const int64_t count = smaller((row + 1) * j.length, stop) - at;
    const vec value = v_splat(((const real *)j.values)[row]);
    if (!j.to.add && at + count + LANES <= stop) {  // the next row overwrites what goes past this one
      for (int64_t i = 0; i < count; i += LANES) v_store((real *)j.to.data + at + i, value);
    } else {
      FOR_EACH_VECTOR(count, { v_put_part((real *)j.to.data + at + i, value, left, j.to.add); });
    }
  }
}

#else

#include "engine/walk.h"
#include "ops/reduce/sum.h"

KERNEL_TABLE(sum_tiles, const void *, int64_t, int64_t);
KERNEL_TABLE(repeat_tiles, const void *, int64_t, int64_t);
KERNEL_TABLE(sum_whole_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(round_sums, const double *, int64_t, double, double, gradient);
KERNEL_TABLE(divide_all, const void *, int64_t, double, void *);

// The sizes in [first, end) are the last run of axes that is left to sum. Without one, the range is empty.
static void find_run(const tg_dims *shape, unsigned chosen, int *first, int *end) {
  for (*end = shape->count; *end > 0 && !(has_bit(chosen, *end - 1) && shape->at[*end - 1] > 1);) --*end;
  for (*first = *end; *first > 0 && (has_bit(chosen, *first - 1) || shape->at[*first - 1] == 1);) --*first;
}

static double *run_pass(tg_tape *tape, tg_dtype dtype, sum_pass *p) {
  const int64_t columns = smaller(p->axis.inner, TILE_COLUMNS);
  p->block = smaller(p->axis.size, TILE_ELEMENTS / columns);
  p->blocks = ceil_div(p->axis.size, p->block);
  p->column_tiles = ceil_div(p->axis.inner, TILE_COLUMNS);
  p->sums = tgi_scratch(tape, p->axis.outer * p->blocks * p->axis.inner, sizeof *p->sums);
  if (!p->sums) return NULL;
  if (p->axis.inner == 1 && p->blocks == 1) {
    p->block = p->axis.size <= SHORT_ROW ? ROWS_IN_TILE : 1;
    const double each = (double)p->block * (2 + 0.1 * (double)p->axis.size);
    tgi_share(DISPATCH(sum_whole_rows, tape, dtype), p, ceil_div(p->axis.outer, p->block), each);
    return p->sums;
  }
  const double nanoseconds = 5 + 0.1 * (double)(p->block * columns);
  tgi_share(DISPATCH(sum_tiles, tape, dtype), p, p->axis.outer * p->blocks * p->column_tiles, nanoseconds);
  return p->sums;
}

// The sums of factor * x, which is not empty, in scratch memory. Null if that ran out.
static double *sums_of(tg_tape *tape, tg_dtype dtype, const void *x, tg_dims shape, unsigned chosen, double factor) {
  int first, end;
  find_run(&shape, chosen, &first, &end);
  sum_pass pass = {.x = x, .factor = factor};
  pass.axis =
      (axis_split){tgi_span(&shape, 0, first), tgi_span(&shape, first, end), tgi_span(&shape, end, shape.count)};
  double *sums = run_pass(tape, dtype, &pass);
  for (int i = first; i < end; i++) shape.at[i] = i == end - 1 ? pass.blocks : 1;
  find_run(&shape, chosen, &first, &end);
  return sums && end ? sums_of(tape, TG_F64, sums, shape, chosen, 1) : sums;
}

void tgi_sum_floats(tg_tape *tape, tg_dtype dtype, const void *x, const tg_dims *shape, unsigned chosen, double scale,
                    double divisor, gradient into) {
  int64_t count = 1;
  for (int i = 0; i < shape->count; i++) count *= has_bit(chosen, i) ? 1 : shape->at[i];
  if (tgi_span(shape, 0, shape->count) == 0) {
    for (int64_t i = 0; i < count; i++) put_real(into, dtype, i, 0 / divisor);
    return;
  }
  double *sums = sums_of(tape, dtype, x, *shape, chosen, 1);
  if (!sums) return;
  if (dtype == TG_F64 && !tgi_all_finite(tape, TG_F64, sums, count)) {  // perhaps only a partial sum overflowed
    const double *shrunk = sums_of(tape, dtype, x, *shape, chosen, SHRINK);
    if (!shrunk) return;
    for (int64_t i = 0; i < count; i++) sums[i] = isfinite(sums[i]) ? sums[i] / divisor : shrunk[i] / divisor / SHRINK;
    divisor = 1;
  }
  DISPATCH(round_sums, tape, dtype)(sums, count, scale, divisor, into);
}

void tgi_divide_floats(const tg_tape *tape, tg_dtype dtype, const void *from, int64_t count, double divisor, void *to) {
  DISPATCH(divide_all, tape, dtype)(from, count, divisor, to);
}

void tgi_sum_here(const tg_tape *tape, const void *x, axis_split axis, double *sums) {
  const int64_t column_tiles = ceil_div(axis.inner, TILE_COLUMNS);
  if (axis.inner == 1) {
    DISPATCH(sum_whole_rows, tape, TG_F32)(&(sum_pass){x, sums, axis, axis.outer, 1, 1, 1}, 0, 1);
  } else {
    DISPATCH(sum_tiles, tape, TG_F32)
    (&(sum_pass){x, sums, axis, axis.size, 1, column_tiles, 1}, 0, axis.outer * column_tiles);
  }
}

void tgi_round_sums(const tg_tape *tape, const double *sums, int64_t count, double divisor, gradient into) {
  DISPATCH(round_sums, tape, TG_F32)(sums, count, 1, divisor, into);
}

void tgi_repeat_floats(const tg_tape *tape, tg_dtype dtype, const void *values, int64_t count, int64_t length,
                       gradient into) {
  const repeat_job job = {values, length, count * length, into};
  if (job.numel == 0) return;
  tgi_share(DISPATCH(repeat_tiles, tape, dtype), &job, ceil_div(job.numel, TILE_ELEMENTS), 0.1 * TILE_ELEMENTS);
}

#endif
