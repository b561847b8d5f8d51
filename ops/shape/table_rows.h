// Moving whole rows between a table, seen as [outer, size, inner], and picked rows, seen as [outer, count, inner].
#pragma once

#include "engine/operation.h"
#include "engine/row_sum.h"

// A plain sum of this many terms cannot drift.
enum { FEW_TERMS = 32 };

typedef struct {
  axis_split table;
  const int64_t *indices;  // [count], each in [0, size)
  int64_t count;
} picking;

// picked[o, i] = table[o, indices[i]], in any type; or +=, in f32 or f64.
void tgi_pick_rows(const tg_tape *tape, tg_dtype dtype, gradient picked, const void *table, const picking *plan);

// table[o, indices[i]] += picked[o, i], in f32, f64 or i64, from zeros unless table.add. No sum drifts with the number
// of its terms. It takes scratch memory, and fails the tape if there is none.
void tgi_add_rows(tg_tape *tape, tg_dtype dtype, gradient table, const void *picked, const picking *plan);

// The same sums for just the rows that have any, of a table with no outer axes. Null if memory ran out.
row_sum *tgi_sum_by_row(tg_tape *tape, tg_dtype dtype, const void *picked, const picking *plan);
