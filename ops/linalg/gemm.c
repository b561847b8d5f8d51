// Chooses how to compute a matrix product, and shares it among threads.
#include "ops/linalg/gemm.h"

#include "engine/parallel.h"
#include "ops/core/run.h"
#include "ops/linalg/gemm_kernels.h"

KERNEL_TABLE(multiply_by_tiles, const product *);
KERNEL_TABLE(multiply_by_dots, const product *, bool);
KERNEL_TABLE(multiply_by_rows, const product *, bool);
KERNEL_TABLE(multiply_by_elements, const product *);
KERNEL_TABLE(transpose_matrix, void *, int64_t, const void *, int64_t, int64_t, int64_t);

// ---- The method, which depends on the whole product alone ----

typedef enum { BY_TILES, BY_DOTS, BY_ROWS } kernel;

typedef struct {
  kernel main;
  bool flipped;  // computed as c^T = b^T a^T, since the thin kernels want few rows
  kernel rim;    // for a column or two past the last whole vector, which would cost the tiles a vector more
} method;

// The costs below are those of 32-byte vectors, and serve the other widths well enough.
static int64_t lanes_of(tg_dtype dtype) { return dtype == TG_F32 ? 8 : 4; }

// For [few, k] x `large` [k, many]. Costs are in multiply-adds, for each of the many. A dot product ends with a sum
// across its lanes. Tiles must transpose b if there are few rows, and leave lanes idle if there are few columns.
static kernel choose_thin(int64_t lanes, int64_t few, int64_t many, int64_t k, matrix large, bool flipped) {
  const int64_t tile_width = few <= lanes ? lanes * 4 / 3 : (few + lanes - 1) & -lanes;
  const int64_t by_dots = few * (k + 5 * lanes), by_tiles = k * (flipped ? tile_width : larger(few, 4) + 3);
  const int64_t most_by_dots = flipped ? MOST_ROWS_BY_DOTS : MOST_ROWS_BY_DOTS / 2;  // the tiles fetch b ahead
  if (large.row_stride == 1 && few <= most_by_dots && by_dots < by_tiles) return BY_DOTS;
  return large.column_stride == 1 && few <= MOST_ROWS_BY_ROWS && many > (flipped ? 1 : 2) * lanes ? BY_ROWS : BY_TILES;
}

static method choose(tg_dtype dtype, const product *p) {
  enum { LEAST_FOR_THIN = 256, LEAST_FOR_RIM = 2048 };  // elements of the large operand
  const int64_t lanes = lanes_of(dtype), rim = p->n & (lanes - 1);
  method way = {BY_TILES, p->n < p->m, BY_TILES};
  const int64_t few = smaller(p->m, p->n), many = larger(p->m, p->n);
  if (few <= MOST_ROWS_BY_DOTS && many * p->k >= LEAST_FOR_THIN)
    way.main = choose_thin(lanes, few, many, p->k, way.flipped ? transposed(p->a) : p->b, way.flipped);
  if (way.main == BY_TILES && p->n > lanes && rim && rim <= lanes / 4 && p->m * p->k >= LEAST_FOR_RIM)
    way.rim = choose_thin(lanes, rim, p->m, p->k, transposed(p->a), true);
  return way;
}

// ---- On one thread ----

static const void *address_of(const matrix *x, tg_dtype dtype, int64_t row, int64_t column) {
  return element_at(x->data, type_of_elements(x, dtype), row * x->row_stride + column * x->column_stride);
}

// The product that gives at most [rows, columns] of c, from [row, column] on.
static product part_of(const product *p, tg_dtype dtype, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  product part = *p;
  part.m = smaller(rows, p->m - row);
  part.n = smaller(columns, p->n - column);
  part.a.data = address_of(&p->a, dtype, row, 0);
  part.b.data = address_of(&p->b, dtype, 0, column);
  part.c = element_at(p->c, dtype, row * p->c_row_stride + column);
  part.bias = element_at(p->bias, dtype, column);
  return part;
}

static void run_kernel(const tg_tape *tape, tg_dtype dtype, const product *p, kernel which, bool flipped) {
  if (which == BY_TILES) DISPATCH(multiply_by_tiles, tape, dtype)(p);
  if (which == BY_DOTS) DISPATCH(multiply_by_dots, tape, dtype)(p, flipped);
  if (which == BY_ROWS) DISPATCH(multiply_by_rows, tape, dtype)(p, flipped);
}

static void run_method(const tg_tape *tape, tg_dtype dtype, const product *p, method way) {
  const int64_t body = way.rim == BY_TILES ? p->n : p->n & -lanes_of(dtype);
  if (body == p->n) {
    run_kernel(tape, dtype, p, way.main, way.flipped);
    return;
  }
  const product left = part_of(p, dtype, 0, p->m, 0, body), right = part_of(p, dtype, 0, p->m, body, p->n);
  run_kernel(tape, dtype, &left, BY_TILES, false);
  run_kernel(tape, dtype, &right, way.rim, true);
}

// In f32, the sums of very many blocks would drift too. So a long product goes by runs of terms, whose sums are added
// in f64, for a piece of c at a time.
enum { RUN = 32 * DEPTH, PIECE_ROWS = 24 * ROW_GRAIN, PIECE_COLUMNS = 66 * COLUMN_GRAIN };

static bool is_long(tg_dtype dtype, const product *p) { return dtype == TG_F32 && p->k > RUN; }

static size_t room_for_copies(tg_dtype dtype, const product *p, method way) {
  if (way.main != BY_TILES) return 0;
  if (!copies_a(p, size_of(dtype))) return p->b.half ? PANEL_BYTES : 0;
  const int64_t rows = smaller(ceil_div(p->m, ROW_GRAIN) * ROW_GRAIN, BLOCK_ROWS);
  const int64_t lines = ceil_div(smaller(p->k, DEPTH) * (int64_t)size_of(dtype), CACHE_LINE) + 2;
  return PANEL_BYTES + smaller(rows * lines * CACHE_LINE, BLOCK_BYTES);
}

static size_t room_for(tg_dtype dtype, const product *p, method way) {
  const int64_t sums = is_long(dtype, p) ? smaller(p->m, PIECE_ROWS) * smaller(p->n, PIECE_COLUMNS) : 0;
  return room_for_copies(dtype, p, way) + ceil_div(sums, CACHE_LINE) * CACHE_LINE * (sizeof(double) + sizeof(float));
}

static void multiply_long_piece(const tg_tape *tape, const product *p, method way, double *totals) {
  const int64_t count = p->m * p->n;
  float *sums = (float *)(totals + count), *c = p->c;
  product run = {p->m, p->n, 0, p->a, p->b, sums, p->n, p->bias, .negate = p->negate, .room = p->room};
  for (int64_t k = 0; k < p->k; k += RUN, run.bias = NULL) {
    run.k = smaller(RUN, p->k - k);
    run.a.data = address_of(&p->a, TG_F32, 0, k);
    run.b.data = address_of(&p->b, TG_F32, k, 0);
    run_method(tape, TG_F32, &run, way);
    for (int64_t i = 0; i < count; i++) totals[i] = k ? totals[i] + sums[i] : sums[i];
  }
  for (int64_t i = 0; i < p->m; i++, c += p->c_row_stride, totals += p->n) {
    for (int64_t j = 0; j < p->n; j++) c[j] = (float)(p->add ? c[j] + totals[j] : totals[j]);
  }
}

static void multiply_long(const tg_tape *tape, const product *p, method way) {
  double *totals = (double *)((char *)p->room + room_for_copies(TG_F32, p, way));
  for (int64_t row = 0; row < p->m; row += PIECE_ROWS) {
    for (int64_t column = 0; column < p->n; column += PIECE_COLUMNS) {
      const product piece = part_of(p, TG_F32, row, PIECE_ROWS, column, PIECE_COLUMNS);
      multiply_long_piece(tape, &piece, way, totals);
    }
  }
}

// With no terms, c = bias or c += bias.
static void apply_bias(tg_dtype dtype, const product *p) {
  for (int64_t i = 0; i < p->m; i++) {
    for (int64_t j = 0, at = i * p->c_row_stride; j < p->n; j++, at++)
      tgi_write(p->c, dtype, at,
                (p->add ? tgi_read(p->c, dtype, at) : 0) +
                    (p->bias ? (p->negate ? -1 : 1) * tgi_read(p->bias, dtype, j) : 0));
  }
}

static void multiply(const tg_tape *tape, tg_dtype dtype, const product *p, method way) {
  if (p->m == 0 || p->n == 0) return;
  if (p->k == 0) {
    apply_bias(dtype, p);
  } else if (is_long(dtype, p) && p->room) {
    multiply_long(tape, p, way);
  } else {
    run_method(tape, dtype, p, way);
  }
}

size_t tgi_room_for(tg_dtype dtype, const product *p) { return room_for(dtype, p, choose(dtype, p)); }

// The first test keeps the second from overflowing.
static bool is_tiny(const product *p) {
  enum { MOST_STEPS = 48 };
  return (p->m | p->n | p->k) < MOST_STEPS && p->m * p->n * (p->k + 2) <= MOST_STEPS && !p->a.half && !p->b.half;
}

void tgi_multiply_here(const tg_tape *tape, tg_dtype dtype, const product *p) {
  if (is_tiny(p)) {
    DISPATCH(multiply_by_elements, tape, dtype)(p);
  } else {
    multiply(tape, dtype, p, choose(dtype, p));
  }
}

// ---- On several ----

typedef struct {
  const tg_tape *tape;
  tg_dtype dtype;
  const product *whole;
  method way;
  bool by_rows;
  int64_t strip;  // its rows or columns
  char *rooms;
  size_t room_bytes;
} plan;

static void multiply_strip(void *context, int64_t index, int thread) {
  const plan *job = context;
  const product *whole = job->whole;
  product part = job->by_rows ? part_of(whole, job->dtype, index * job->strip, job->strip, 0, whole->n)
                              : part_of(whole, job->dtype, 0, whole->m, index * job->strip, job->strip);
  part.room = job->rooms ? job->rooms + thread * job->room_bytes : NULL;
  multiply(job->tape, job->dtype, &part, job->way);
}

void tgi_multiply(tg_tape *tape, tg_dtype dtype, const product *p) {
  enum { MANY_ROWS = 64 };
  if (is_tiny(p)) {
    tgi_multiply_here(tape, dtype, p);
    return;
  }
  plan job = {tape, dtype, p, choose(dtype, p)};
  // Each thread takes one strip of c. Rows are preferred: a thread then keeps to the same rows of a batch, or of a
  // weight, from one operation to the next.
  job.by_rows = p->m > p->n || (p->m >= MANY_ROWS && p->b.column_stride == 1);
  const int64_t grains = job.by_rows ? ceil_div(p->m, ROW_GRAIN) : ceil_div(p->n, COLUMN_GRAIN);
  const int threads = tgi_threads_for(grains, product_nanoseconds(p->m, p->n, p->k));
  job.room_bytes = room_for(dtype, p, job.way);
  if (grains == 0 || (threads == 1 && !job.room_bytes)) {
    multiply(tape, dtype, p, job.way);
    return;
  }
  const size_t scratch_before = tape->memory.scratch.position;
  if (job.room_bytes && !(job.rooms = tgi_scratch(tape, threads, job.room_bytes))) return;
  const int64_t grains_each = ceil_div(grains, threads);
  job.strip = grains_each * (job.by_rows ? ROW_GRAIN : COLUMN_GRAIN);
  tgi_parallel(threads, ceil_div(grains, grains_each), multiply_strip, &job);
  tgi_arena_rewind(&tape->memory.scratch, scratch_before);
}

void tgi_transpose(const tg_tape *tape, tg_dtype dtype, void *to, int64_t to_stride, const void *from,
                   int64_t from_stride, int64_t rows, int64_t columns) {
  enum { BLOCK = 64 };  // so that the lines being written stay in cache
  for (int64_t row = 0; row < rows; row += BLOCK) {
    for (int64_t column = 0; column < columns; column += BLOCK) {
      DISPATCH(transpose_matrix, tape, dtype)
      (element_at(to, dtype, column * to_stride + row), to_stride, element_at(from, dtype, row * from_stride + column),
       from_stride, smaller(BLOCK, rows - row), smaller(BLOCK, columns - column));
    }
  }
}
