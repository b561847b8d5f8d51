// Exported C for an operation along axes, whose capture starts with a `reduction`. It sees rows, as in rows.h.
#pragma once

#include "ops/core/c_writer.h"

// Opens a loop over r up to ROWS. In it x_row is that row of input 0, which must be called x, and has LENGTH elements.
// If the result `is_mapped`, its row goes in y_row; otherwise its number goes in y[r].
void tgi_c_open_rows(c_writer *w, const node *y, bool is_mapped);
void tgi_c_close_rows(c_writer *w, const node *y, bool is_mapped);
// Gives NAME_row for another input that has x's shape.
void tgi_c_read_row(c_writer *w, const node *y, const char *name, tg_dtype dtype);
