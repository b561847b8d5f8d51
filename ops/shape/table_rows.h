// Moving whole rows between a table, seen as [outer, size, inner], and picked rows, seen as [outer, count, inner].
#pragma once

#include "engine/operation.h"
#include "engine/row_sum.h"

// A plain sum of this many terms cannot drift.
enum { FEW_TERMS = 16 };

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

// ---- The two halves of that ----

// The indices, grouped by value. Group g is the positions members[starts[g]] to members[starts[g + 1] - 1], in order.
typedef struct {
  int64_t count, largest;  // of the groups
  int64_t *rows;           // [count]: the index that each shares
  int64_t *starts, *members;
} index_groups;

// In scratch memory and time that follow the number of indices, however large the table. False if memory ran out.
bool tgi_group_indices(tg_tape *tape, const picking *plan, index_groups *groups);

// Stores or adds the sum of each group's picked rows at its row of `table`, in f32 or f64. Other rows are left alone.
void tgi_sum_groups(const tg_tape *tape, tg_dtype dtype, gradient table, const void *picked, const picking *plan,
                    const index_groups *groups);
