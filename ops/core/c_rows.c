// A row that does not lie together is copied to scratch, or from it.
#include "ops/core/c_rows.h"

#include "ops/core/rows.h"

static row_layout rows_of(const node *y) {
  row_layout rows;
  tgi_plan_rows(&rows, shape_of(y->in[0]), ((const reduction *)capture_of(y))->chosen);
  return rows;
}

// Of element i in row r.
static const char *place_in_row(c_writer *w, const node *y, const row_layout *rows) {
  const int rank = rows->shape.count, kept = rank - __builtin_popcount(((const reduction *)capture_of(y))->chosen);
  return tgi_c_text(w, "%s + %s", tgi_c_counted_offset(w, "r", &rows->shape, &rows->strides, 0, kept),
                    tgi_c_counted_offset(w, "i", &rows->shape, &rows->strides, kept, rank));
}

void tgi_c_read_row(c_writer *w, const node *y, const char *name, tg_dtype dtype) {
  const row_layout rows = rows_of(y);
  if (rows.in_order) {
    tgi_c(w, "const $type(%s) *%s_row = %s + r * LENGTH;\n", name, name, name);
    return;
  }
  tgi_c_scratch(w, tgi_c_text(w, "%s_row", name), dtype, rows.length);
  tgi_c(w, "for (int i = 0; i < LENGTH; i++) %s_row[i] = %s[%s];\n", name, name, place_in_row(w, y, &rows));
}

void tgi_c_open_rows(c_writer *w, const node *y, bool is_mapped) {
  const row_layout rows = rows_of(y);
  C_SIZES(w, {"ROWS", rows.count}, {"LENGTH", rows.length});
  tgi_c(w, "for (int r = 0; r < ROWS; r++) {\n");
  tgi_c_read_row(w, y, "x", y->in[0]->dtype);
  if (is_mapped && rows.in_order) tgi_c(w, "$type(y) *y_row = y + r * LENGTH;\n");
  if (is_mapped && !rows.in_order) tgi_c_scratch(w, "y_row", y->dtype, rows.length);
}

void tgi_c_close_rows(c_writer *w, const node *y, bool is_mapped) {
  const row_layout rows = rows_of(y);
  if (is_mapped && !rows.in_order)
    tgi_c(w, "for (int i = 0; i < LENGTH; i++) y[%s] = y_row[i];\n", place_in_row(w, y, &rows));
  tgi_c(w, "}\n");
}
