// Picking by index and adding at indices, in exported C. The inputs and the capture are as in gather.c and index.c.
#pragma once

#include "ops/core/c_writer.h"

void tgi_pick_elements_c(c_writer *w, const node *y);
void tgi_add_elements_c(c_writer *w, const node *y);
void tgi_pick_rows_c(c_writer *w, const node *y);
void tgi_add_rows_c(c_writer *w, const node *y);

// Declares `index` as indices[at], and returns an error unless it is below SIZE.
void tgi_c_checked_index(c_writer *w, const char *at);
