// A gradient that touches few rows of a large table, kept as just those rows.
#pragma once

#include "engine/tape.h"

// One pool buffer. A list of them stands for their sum.
typedef struct row_sum row_sum;
struct row_sum {
  row_sum *next;
  variable *of;
  int64_t count, width;
  int64_t *rows;   // [count], all different
  void *values;    // [count, width], in real_type
  int64_t listed;  // the rows in the variable's list from here on
};

// Null if memory ran out.
row_sum *tgi_new_row_sum(tg_tape *tape, tg_dtype dtype, int64_t count, int64_t width);
void tgi_free_row_sums(tg_tape *tape, row_sum *list);
// Of the largest element, or NaN if one is not finite.
double tgi_size_of_rows(const tg_tape *tape, const row_sum *list);

// Runs y's `backward_rows` for the variable that is its input 0, and puts the result at the head of a list.
void tgi_find_rows(tg_tape *tape, const node *y, const void *grad, variable *of, row_sum **list);
// Moves each to its variable's sum. It cannot fail.
void tgi_add_row_sums(tg_tape *tape, row_sum **list);
// Moves a variable's rows into its whole sum, which it must have.
void tgi_fold_rows(tg_tape *tape, variable *of);
