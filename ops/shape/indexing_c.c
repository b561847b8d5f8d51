#include "ops/shape/indexing_c.h"

// Past this many terms in one place, what rounding loses is kept in a second table.
enum { PLAIN_TERMS = 256 };

static int axis_of(const node *y) { return *(const int *)capture_of(y); }

void tgi_c_checked_index(c_writer *w, const char *at) {
  tgi_c(w, "const int64_t index = indices[%s];\nif (index < 0 || index >= SIZE) return $bad_index;\n", at);
}

static void name_parts(c_writer *w, const node *y) {
  const axis_split table = tgi_split_at(shape_of(y->in[0]), axis_of(y));
  C_INPUTS(w, "x", "indices", "source");
  C_SIZES(w, {"OUTER", table.outer}, {"SIZE", table.size}, {"INNER", table.inner}, {"PICKS", numel_of(y->in[1])},
          {"COUNT", numel_of(y)});
}

// Inside a function's loops: an element's place in the table, and among those that are picked.
typedef struct {
  const char *in_table, *in_picked;
} places;

static places open_elements(c_writer *w, const node *y) {
  const tg_dims *shape = shape_of(y->in[1]), packed = tgi_strides(shape);
  tg_dims strides = tgi_strides(shape_of(y->in[0]));
  strides.at[axis_of(y)] = 0;  // the index takes the place of this coordinate
  const char *in_picked = tgi_c_offset(w, shape, &packed, 0);
  tgi_c_open_loops(w, shape);
  tgi_c_checked_index(w, in_picked);
  return (places){tgi_c_text(w, "%s + (int)index * INNER", tgi_c_offset(w, shape, &strides, 0)), in_picked};
}

static places open_rows(c_writer *w) {
  tgi_c(w, "for (int outer = 0; outer < OUTER; outer++) {\nfor (int k = 0; k < PICKS; k++) {\n");
  tgi_c_checked_index(w, "k");
  tgi_c(w, "const int row = (outer * SIZE + (int)index) * INNER, picked = (outer * PICKS + k) * INNER;\n");
  tgi_c(w, "for (int i = 0; i < INNER; i++) {\n");
  return (places){"row + i", "picked + i"};
}

static void close_loops(c_writer *w, const node *y, bool by_rows) {
  if (by_rows) {
    tgi_c(w, "}\n}\n}\n");
  } else {
    tgi_c_close_loops(w, shape_of(y->in[1]));
  }
}

static void pick(c_writer *w, const node *y, bool by_rows) {
  name_parts(w, y);
  const places at = by_rows ? open_rows(w) : open_elements(w, y);
  tgi_c(w, "y[%s] = x[%s];\n", at.in_picked, at.in_table);
  close_loops(w, y, by_rows);
}

static void add(c_writer *w, const node *y, bool by_rows) {
  const int64_t terms = by_rows ? numel_of(y->in[1]) : tgi_split_at(shape_of(y->in[1]), axis_of(y)).size;
  const bool compensates = is_float(y->dtype) && terms > PLAIN_TERMS;
  name_parts(w, y);
  tgi_c_scratch(w, "lost", y->dtype, numel_of(y));
  tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = %s%s;\n", tgi_c_element(w, "x", "i"),
        compensates ? ", lost[i] = 0" : "");
  const places at = by_rows ? open_rows(w) : open_elements(w, y);
  if (compensates) {
    tgi_c(w, "$add_to(&y[%s], &lost[%s], source[%s]);\n", at.in_table, at.in_table, at.in_picked);
  } else if (is_float(y->dtype)) {
    tgi_c(w, "y[%s] += source[%s];\n", at.in_table, at.in_picked);
  } else {
    tgi_c(w, "y[%s] = (int64_t)((uint64_t)y[%s] + (uint64_t)source[%s]);\n", at.in_table, at.in_table, at.in_picked);
  }
  close_loops(w, y, by_rows);
  if (compensates) tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = $settled(y[i], lost[i]);\n");
}

void tgi_pick_elements_c(c_writer *w, const node *y) { pick(w, y, false); }
void tgi_add_elements_c(c_writer *w, const node *y) { add(w, y, false); }
void tgi_pick_rows_c(c_writer *w, const node *y) { pick(w, y, true); }
void tgi_add_rows_c(c_writer *w, const node *y) { add(w, y, true); }
