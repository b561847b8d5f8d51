#include "ops/linalg/product_c.h"

#include <string.h>

enum { WIDEST_TILE = 16, PANEL_DEPTH = 128, WIDENED_ROWS = 8 };

static const char MULTIPLY_ADD[] =
    "static inline $real $multiply_add($real a, $real b, $real c) {\n"
    "#if defined(__FMA__) || defined(__aarch64__)\n"
    "return fma$f(a, b, c);\n"
    "#else\n"
    "return a * b + c;\n"
    "#endif\n"
    "}\n";

static const char TILE_WIDTH[] =
    "// The sums of four rows this wide fit in the registers.\n"
    "#if defined(__SSE2__) || defined(_M_X64) || defined(__ARM_NEON) || defined(__wasm_simd128__)\n"
    "enum { $tile_width = 64 / sizeof($real) };\n"
    "#else\n"
    "enum { $tile_width = 16 / sizeof($real) };\n"
    "#endif\n";

static const char ADD_SUMS[] =
    "static inline void $add_sums($real *restrict to, const $real *restrict sums, int count) {\n"
    "if (count == $tile_width) {\n"
    "for (int j = 0; j < $tile_width; j++) to[j] += sums[j];\n"
    "} else {\n"
    "for (int j = 0; j < count; j++) to[j] += sums[j];\n"
    "}\n"
    "}\n";

static const char ADD_TILES[] =
    "// c [m, n] += a [m, k] b [k, n], where n is at most a tile's width, and b's rows can be read that far.\n"
    "static void $add_tiles(ptrdiff_t m, int n, ptrdiff_t k, const $real *a, ptrdiff_t a_row, ptrdiff_t a_column,\n"
    "    const $real *b, ptrdiff_t b_row, $real *restrict c, ptrdiff_t c_row) {\n"
    "ptrdiff_t i = 0;\n"
    "for (; i + 4 <= m; i += 4) {\n"
    "$real sums[4][$tile_width] = {{0}};\n"
    "for (ptrdiff_t p = 0; p < k; p++) {\n"
    "const $real *column = a + i * a_row + p * a_column, *row = b + p * b_row;\n"
    "const $real a0 = column[0], a1 = column[a_row], a2 = column[2 * a_row], a3 = column[3 * a_row];\n"
    "for (int j = 0; j < $tile_width; j++) {\n"
    "sums[0][j] = $multiply_add(a0, row[j], sums[0][j]);\n"
    "sums[1][j] = $multiply_add(a1, row[j], sums[1][j]);\n"
    "sums[2][j] = $multiply_add(a2, row[j], sums[2][j]);\n"
    "sums[3][j] = $multiply_add(a3, row[j], sums[3][j]);\n"
    "}\n"
    "}\n"
    "for (int r = 0; r < 4; r++) $add_sums(c + (i + r) * c_row, sums[r], n);\n"
    "}\n"
    "for (; i < m; i++) {\n"
    "$real sums[$tile_width] = {0};\n"
    "for (ptrdiff_t p = 0; p < k; p++) {\n"
    "const $real factor = a[i * a_row + p * a_column], *row = b + p * b_row;\n"
    "for (int j = 0; j < $tile_width; j++) sums[j] = $multiply_add(factor, row[j], sums[j]);\n"
    "}\n"
    "$add_sums(c + i * c_row, sums, n);\n"
    "}\n"
    "}\n";

static const char ADD_PRODUCT[] =
    "// c [m, n] += a [m, k] b [k, n]. A part of b that is narrower than a tile, or is not stored by rows, is first\n"
    "// copied to the panel.\n"
    "static void $add_product(int m, int n, int k, const $real *a, ptrdiff_t a_row, ptrdiff_t a_column,\n"
    "    const $real *b, ptrdiff_t b_row, ptrdiff_t b_column, $real *c, ptrdiff_t c_row, $real *restrict panel) {\n"
    "enum { DEPTH = 128 };\n"
    "for (int top = 0; top < k; top += DEPTH) {\n"
    "const int depth = k - top < DEPTH ? k - top : DEPTH;\n"
    "for (int left = 0; left < n; left += $tile_width) {\n"
    "const int width = n - left < $tile_width ? n - left : $tile_width;\n"
    "const $real *part = b + top * b_row + left * b_column;\n"
    "ptrdiff_t part_row = b_row;\n"
    "if (width < $tile_width || b_column != 1) {\n"
    "for (int p = 0; p < depth; p++) {\n"
    "$real *row = panel + p * $tile_width;\n"
    "for (int j = 0; j < $tile_width; j++) row[j] = j < width ? part[p * b_row + j * b_column] : 0;\n"
    "}\n"
    "part = panel;\n"
    "part_row = $tile_width;\n"
    "}\n"
    "$add_tiles(m, width, depth, a + top * a_column, a_row, a_column, part, part_row, c + left, c_row);\n"
    "}\n"
    "}\n"
    "}\n";

static const char ADD_DOTS[] =
    "// c [m, n] += a [m, k] times the transpose of b [n, k].\n"
    "static void $add_dots(int m, int n, int k, const $real *a, ptrdiff_t a_row, const $real *b, ptrdiff_t b_row,\n"
    "    $real *restrict c, ptrdiff_t c_row) {\n"
    "for (int j = 0; j < n; j++) {\n"
    "for (int i = 0; i < m; i++) c[i * c_row + j] += $dot(a + i * a_row, b + j * b_row, k);\n"
    "}\n"
    "}\n";

void tgi_c_define_multiply_add(c_writer *w) { tgi_c_define(w, "multiply_add", MULTIPLY_ADD); }

static bool is_one(const char *step) { return strcmp(step, "1") == 0; }

static const char *pointer_to(c_writer *w, c_matrix x) {
  return x.start ? tgi_c_text(w, "%s + %s", x.array, x.start) : x.array;
}

static const char *times(c_writer *w, const char *index, const char *step) {
  return is_one(step) ? index : tgi_c_text(w, "%s * %s", index, step);
}

static const char *index_of(c_writer *w, c_matrix x, const char *row, const char *column) {
  return tgi_c_text(w, "%s%s%s + %s", x.start ? x.start : "", x.start ? " + " : "", times(w, row, x.row_step),
                    times(w, column, x.column_step));
}

// Unsigned, so that overflow wraps.
static void multiply_integers(c_writer *w, const c_product *p) {
  tgi_c(w,
        "for (int i = 0; i < %s; i++) {\n"
        "for (int p = 0; p < %s; p++) {\n"
        "const uint64_t factor = (uint64_t)%s[%s];\n"
        "for (int j = 0; j < %s; j++) {\n"
        "int64_t *sum = &%s[%s];\n"
        "*sum = (int64_t)((uint64_t)*sum + factor * (uint64_t)%s[%s]);\n"
        "}\n"
        "}\n"
        "}\n",
        p->m.name, p->k.name, p->a.array, index_of(w, p->a, "i", "p"), p->n.name, p->c.array,
        index_of(w, p->c, "i", "j"), p->b.array, index_of(w, p->b, "p", "j"));
}

// Tiles pay for a copy of b only if several rows use it.
static void multiply_reals(c_writer *w, tg_dtype dtype, const c_product *p) {
  const bool are_thin = p->m.value < WIDENED_ROWS || p->n.value < 4;
  if (are_thin && is_one(p->a.column_step) && is_one(p->b.row_step)) {
    tgi_c_define(w, "add_dots", ADD_DOTS);
    tgi_c(w, "$add_dots(%s, %s, %s, %s, %s,\n    %s, %s, %s, %s);\n", p->m.name, p->n.name, p->k.name,
          pointer_to(w, p->a), p->a.row_step, pointer_to(w, p->b), p->b.column_step, pointer_to(w, p->c),
          p->c.row_step);
    return;
  }
  const char *panel = p->panel ? p->panel : "panel";
  tgi_c_scratch(w, panel, dtype, smaller(p->k.value, PANEL_DEPTH) * WIDEST_TILE);
  tgi_c_define_multiply_add(w);
  tgi_c_define(w, "tile_width", TILE_WIDTH);
  tgi_c_define(w, "add_sums", ADD_SUMS);
  tgi_c_define(w, "add_tiles", ADD_TILES);
  tgi_c_define(w, "add_product", ADD_PRODUCT);
  tgi_c(w, "$add_product(%s, %s, %s, %s, %s, %s,\n    %s, %s, %s, %s, %s, %s);\n", p->m.name, p->n.name, p->k.name,
        pointer_to(w, p->a), p->a.row_step, p->a.column_step, pointer_to(w, p->b), p->b.row_step, p->b.column_step,
        pointer_to(w, p->c), p->c.row_step, panel);
}

typedef struct {
  const char *scratch, *first, *count;
} widened_names;

// Opens a loop that widens a few rows of x [rows, k] at a time, and makes x and `rows` stand for those.
static void widen_rows(c_writer *w, c_matrix *x, c_size *rows, c_size k, int most, widened_names names) {
  const char *row = tgi_c_text(w, "(%s + i)", names.first);
  most = (int)smaller(most, rows->value);
  tgi_c_scratch(w, names.scratch, TG_F32, most * k.value);
  tgi_c(w, "for (int %s = 0; %s < %s; %s += %d) {\n", names.first, names.first, rows->name, names.first, most);
  tgi_c(w, "const int %s = %s - %s < %d ? %s - %s : %d;\n", names.count, rows->name, names.first, most, rows->name,
        names.first, most);
  tgi_c(w,
        "for (int i = 0; i < %s; i++) {\n"
        "for (int p = 0; p < %s; p++) %s[i * %s + p] = $widen(%s[%s]);\n"
        "}\n",
        names.count, k.name, names.scratch, k.name, x->array, index_of(w, *x, row, "p"));
  *x = c_rows(names.scratch, NULL, k.name);
  *rows = (c_size){names.count, most};
}

void tgi_c_product(c_writer *w, tg_dtype dtype, c_product p) {
  if (!p.k.value) return;
  if (!is_float(dtype)) {
    multiply_integers(w, &p);
    return;
  }
  const bool widens_a = p.a.is_half, widens_b = p.b.is_half;
  if (widens_b) {
    c_matrix columns = c_transposed(p.b);
    const int most = p.m.value < WIDENED_ROWS ? 1 : WIDEST_TILE;
    widen_rows(w, &columns, &p.n, p.k, most, (widened_names){"some_columns", "left", "width"});
    p.b = c_transposed(columns);
  }
  if (widens_a) widen_rows(w, &p.a, &p.m, p.k, WIDENED_ROWS, (widened_names){"some_rows", "top", "height"});
  const char *corner = index_of(w, p.c, widens_a ? "top" : "0", widens_b ? "left" : "0");
  if (widens_a || widens_b) p.c.start = corner;
  multiply_reals(w, dtype, &p);
  tgi_c(w, "%s%s", widens_a ? "}\n" : "", widens_b ? "}\n" : "");
}
