// The general matrix product on one thread: a tile of c stays in registers while a and b stream past.
#include "ops/linalg/gemm_kernels.h"

#if IN_KERNELS

// A tile of 6 rows by 2 vectors takes 12 of AVX2's 16 registers. A panel of b, [depth, WIDTH], stays in the L1 cache.
enum { TILE_ROWS = 6, WIDTH = 2 * LANES, PANEL_DEPTH = PANEL_BYTES / (WIDTH * sizeof(real)) };
enum { MOST_DEPTH = PANEL_DEPTH < (int)DEPTH ? PANEL_DEPTH : DEPTH, LINE = CACHE_LINE / sizeof(real) };

// Fewer than 4 rows cannot hide the latency of a multiply-add, so 8 go as 4 + 4.
INLINE int tile_rows(int64_t left) { return left == 7 || left == 8 ? 4 : (int)smaller(left, TILE_ROWS); }

// A block of a, and a panel of b, that add to [rows, width] of c.
typedef struct {
  int64_t rows, depth, width;
  const real *a, *b;
  int64_t a_row_stride, a_column_stride, b_stride, c_stride;
  int64_t a_tile_stride;  // if a was copied by tiles; otherwise 0
  real *c;
  vec start[2];  // the bias, or zeros
  bool add, negate;
  // The next panel is fetched into the cache while this one is multiplied, by groups of WIDTH lines.
  const char *next;
  int64_t line_step, group_step, groups, groups_a_tile;
} panel;

INLINE void fetch_some(panel *p) {
  for (int64_t i = 0; i < p->groups_a_tile && p->groups > 0; i++, p->groups--, p->next += p->group_step) {
#pragma GCC unroll 4
    for (int line = 0; line < WIDTH; line++) __builtin_prefetch(p->next + line * p->line_step, 0, 2);
  }
}

INLINE void multiply_tile(const panel *p, const real *a, real *c, const int rows, const int vectors) {
  const int64_t c_stride = p->c_stride;
  vec sum[TILE_ROWS][2];
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    __builtin_prefetch(c + i * c_stride + WIDTH - 1, 1);
    for (int j = 0; j < vectors; j++) sum[i][j] = p->start[j];
  }
  const real *b = p->b;
  const int64_t row_stride = p->a_row_stride, column_stride = p->a_column_stride, b_stride = p->b_stride;
#pragma GCC unroll 4
  for (int64_t left = p->depth; left; left--, a += column_stride, b += b_stride) {
    const vec first = v_load(b), second = vectors > 1 ? v_load(b + LANES) : first;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      const vec factor = v_splat(a[i * row_stride]);
      sum[i][0] = v_fma(factor, first, sum[i][0]);
      if (vectors > 1) sum[i][1] = v_fma(factor, second, sum[i][1]);
    }
  }
  if (p->negate) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < vectors; j++) sum[i][j] = -sum[i][j];
    }
  }
  const int64_t last = p->width - (vectors - 1) * LANES;
  const bool add = p->add;
  if (last == LANES && !add) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < vectors; j++) v_store(c + i * c_stride + j * LANES, sum[i][j]);
    }
    return;
  }
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    if (vectors > 1) v_put_part(c + i * c_stride, sum[i][0], LANES, add);
    v_put_part(c + i * c_stride + (vectors - 1) * LANES, sum[i][vectors - 1], last, add);
  }
}

INLINE void multiply_tiles(panel *p, const int vectors) {
  const real *a = p->a;
  real *c = p->c;
  int64_t left = p->rows;
#define TILES(size)                                                                                                \
  for (; tile_rows(left) == (size);                                                                                \
       left -= (size), a += p->a_tile_stride ? p->a_tile_stride : (size)*p->a_row_stride, c += (size)*p->c_stride) \
  fetch_some(p), multiply_tile(p, a, c, size, vectors)
  TILES(6);
  TILES(5);
  TILES(4);
  TILES(3);
  TILES(2);
  TILES(1);
#undef TILES
}

static __attribute__((noinline)) void multiply_panel(panel *p) {
  if (p->width > LANES) {
    multiply_tiles(p, 2);
  } else {
    multiply_tiles(p, 1);
  }
}

// For a's columns contiguous: copies each tile as [depth, TILE_ROWS]. What a store spills is overwritten by the next,
// or falls between tiles. A few columns go at a time, so that whole lines are read and written.
INLINE void copy_tiles(real *to, int64_t tile_stride, matrix a, int64_t rows, int64_t depth, const tg_dtype half) {
  enum { COLUMNS = 8 };
  for (int64_t first = 0; first < depth; first += COLUMNS) {
    const int64_t columns = smaller(COLUMNS, depth - first);
    real *tile = to + first * TILE_ROWS;
    for (int64_t row = 0; row < rows; row += tile_rows(rows - row), tile += tile_stride) {
      const int64_t at = first * a.column_stride + row, left = rows - row;
      if (left >= TILE_ROWS + LANES && columns == COLUMNS) {
#pragma GCC unroll 8
        for (int k = 0; k < COLUMNS; k++) {
#pragma GCC unroll 3
          for (int i = 0; i < TILE_ROWS; i += LANES)
            v_store(tile + k * TILE_ROWS + i, load_elements(a.data, half, at + k * a.column_stride + i, LANES));
        }
        continue;
      }
      for (int64_t k = 0; k < columns; k++) {
        for (int64_t i = 0; i < smaller(left, TILE_ROWS); i += LANES)
          v_store(tile + k * TILE_ROWS + i, load_elements(a.data, half, at + k * a.column_stride + i, left - i));
      }
    }
  }
}

// Sets p's block of a: in place, or a copy in the room. An odd number of lines apart, the copy's rows or tiles spread
// over all the caches' sets.
static void take_block(panel *p, const product *whole, matrix a) {
  p->a_tile_stride = 0;
  if (whole->room && copies_a(whole, sizeof(real))) {
    real *copy = (real *)((char *)whole->room + PANEL_BYTES);
    if (a.column_stride == 1) {
      const int64_t stride = (ceil_div(p->depth, LINE) | 1) * LINE;
      THIS_INSTANCE(copy_matrix)(copy, stride, &a, p->rows, p->depth);
      a = row_major(copy, stride);
    } else {
      p->a_tile_stride = (ceil_div(p->depth * TILE_ROWS + LANES, LINE) | 1) * LINE;
      FOR_HALF(a.half, copy_tiles, copy, p->a_tile_stride, a, p->rows, p->depth);
      a = transposed(row_major(copy, TILE_ROWS));
    }
  }
  p->a = a.data;
  p->a_row_stride = a.row_stride;
  p->a_column_stride = a.column_stride;
}

// Sets p's panel of b: in place, or a copy whose rows are contiguous and padded with zeros.
static void take_panel(panel *p, const product *whole, matrix b, real *copy) {
  // Rows far apart evict each other from L1, which matters only if several tiles read them.
  const bool scattered = p->rows > 2 * TILE_ROWS && p->depth * b.row_stride > PANEL_DEPTH * WIDTH;
  p->b = b.data;
  p->b_stride = b.row_stride;
  if (b.column_stride == 1 && p->width % LANES == 0 && !scattered && !b.half) return;
  p->b = copy;
  p->b_stride = WIDTH;
  if (b.half && b.column_stride != 1) {
    real *widened = whole->room;
    const matrix columns = transposed(b);
    THIS_INSTANCE(copy_matrix)(widened, MOST_DEPTH, &columns, p->width, p->depth);
    b = transposed(row_major(widened, MOST_DEPTH));
  }
  if (b.column_stride == 1 && p->width == WIDTH && !b.half) {
    const real *from = b.data;
    for (int64_t k = 0, depth = p->depth; k < depth; k++, copy += WIDTH, from += b.row_stride) {
      v_store(copy, v_load(from));
      v_store(copy + LANES, v_load(from + LANES));
    }
  } else {
    THIS_INSTANCE(copy_matrix)(copy, WIDTH, &b, p->depth, p->width);
  }
}

// For the panel that starts at b's first element. A line is a row of the panel, or a piece of one of its columns.
static void plan_fetch(panel *p, matrix b) {
  const int64_t size = b.half ? sizeof(uint16_t) : sizeof(real);
  const bool by_rows = b.column_stride == 1;
  p->next = (const char *)b.data + (by_rows ? WIDTH * size - 1 : 0);
  p->line_step = (by_rows ? b.row_stride : b.column_stride) * size;
  p->group_step = by_rows ? WIDTH * p->line_step : CACHE_LINE;
  p->groups = by_rows ? p->depth / WIDTH : p->depth * size / CACHE_LINE;
}

// Rows [row, row + rows) of c get the terms [k, k + depth).
static void multiply_block(const product *whole, int64_t row, int64_t rows, int64_t k, int64_t depth) {
  _Alignas(CACHE_LINE) real copy[PANEL_DEPTH * WIDTH];
  const real *bias = k ? NULL : whole->bias;
  const bool fetches = whole->k * whole->n > PANEL_DEPTH * WIDTH * (rows > 2 * TILE_ROWS ? 1 : 8);
  panel p;
  p.rows = rows;
  p.depth = depth;
  p.c_stride = whole->c_row_stride;
  p.add = whole->add || k;
  p.negate = whole->negate;
  p.groups_a_tile = rows >= 16 * TILE_ROWS ? 1 : 2;
  take_block(&p, whole, corner(whole->a, row, k));
  for (int64_t column = 0; column < whole->n; column += WIDTH) {
    p.width = smaller(WIDTH, whole->n - column);
    p.c = (real *)whole->c + row * p.c_stride + column;
    take_panel(&p, whole, corner(whole->b, k, column), copy);
    p.groups = 0;
    if (fetches && column + WIDTH < whole->n) {
      plan_fetch(&p, corner(whole->b, k, column + WIDTH));
    } else if (fetches && k + depth < whole->k) {
      plan_fetch(&p, corner(whole->b, k + depth, 0));
    }
    for (int j = 0; j < 2; j++)
      p.start[j] =
          bias && j * LANES < p.width ? v_load_part(bias + column + j * LANES, p.width - j * LANES) : v_number(0);
    multiply_panel(&p);
  }
}

// The size of each of the fewest equal parts, in multiples of `grain`, that are at most `most`.
INLINE int64_t even_part(int64_t size, int64_t most, int64_t grain) {
  return size <= most ? size : ceil_div(size, ceil_div(size, most) * grain) * grain;
}

KERNEL(multiply_by_tiles)(const product *p) {
  enum { MOST_ROWS = BLOCK_BYTES / sizeof(real) / (MOST_DEPTH + LINE) / TILE_ROWS * TILE_ROWS };
  const int64_t depth = even_part(p->k, MOST_DEPTH, LINE),
                rows = even_part(p->m, smaller(MOST_ROWS, BLOCK_ROWS), TILE_ROWS);
  for (int64_t row = 0; row < p->m; row += rows) {
    for (int64_t k = 0; k < p->k; k += depth)
      multiply_block(p, row, smaller(rows, p->m - row), k, smaller(depth, p->k - k));
  }
}

#endif
