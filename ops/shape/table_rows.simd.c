#include "ops/shape/table_rows.h"

#include "engine/simd/dispatch.h"

// The indices, grouped by value. Group g is the positions members[starts[g]] to members[starts[g + 1] - 1], in order.
typedef struct {
  int64_t count;  // of the groups
  int64_t *rows;  // [count]: the index that each shares
  int64_t *starts, *members;
} index_groups;

typedef struct {
  picking plan;
  index_groups groups;
  gradient to;
  const void *from;
} rows_job;

#if IN_KERNELS

#include "engine/simd/row_copy.h"

enum { ROWS_AHEAD = 8 };  // how early a row is asked for, since the next could lie anywhere

INLINE void pick_run(real *to, const real *table, const int64_t *index, const int64_t *end, int64_t inner,
                     const bool add) {
  for (; index < end; index++, to += inner) {
    const real *row = table + *index * inner;
    if (end - index > ROWS_AHEAD) __builtin_prefetch(table + index[ROWS_AHEAD] * inner);
    v_put_row(to, row, inner, add);
  }
}

// An item is a picked row. A copy does no arithmetic, so it serves any type whose rows are whole numbers of `real`.
KERNEL(pick_table_rows)(const void *job, int64_t first, int64_t end) {
  const rows_job j = *(const rows_job *)job;
  const int64_t inner = j.plan.table.inner;
  for (int64_t outer = first / j.plan.count, i = first % j.plan.count; first < end; outer++, i = 0) {
    const int64_t count = smaller(end - first, j.plan.count - i), *index = j.plan.indices + i;
    const real *table = (const real *)j.from + outer * j.plan.table.size * inner;
    real *to = (real *)j.to.data + first * inner;
    if (j.to.add) {
      pick_run(to, table, index, index + count, inner, true);
    } else if (inner == 1) {
      for (int64_t k = 0; k < count; k++) memcpy(to + k, table + index[k], sizeof *to);
    } else {
      pick_run(to, table, index, index + count, inner, false);
    }
    first += count;
  }
}

// In the order that they come, which gives the same bits as the sums of groups of FEW_TERMS or fewer.
KERNEL(add_table_rows)(void *to, const void *from, const picking *plan) {
  const picking own = *plan;
  const int64_t inner = own.table.inner, *end = own.indices + own.count;
  const real *row = from;
  real *table = to;
  for (int64_t outer = 0; outer < own.table.outer; outer++, table += own.table.size * inner) {
    for (const int64_t *index = own.indices; inner == 1 && index < end; index++) table[*index] += *row++;
    for (const int64_t *index = own.indices; inner > 1 && index < end; index++, row += inner) {
      if (end - index > ROWS_AHEAD) __builtin_prefetch(table + index[ROWS_AHEAD] * inner, 1);
      v_put_row(table + *index * inner, row, inner, true);
    }
  }
}

enum { MOST_VECTORS = 4 };

// Adds up to FEW_TERMS members' columns to `sums`: whole vectors, but `last` lanes of the last. Returns the next
// member.
INLINE const int64_t *add_few(vec *sums, const real *from, int64_t inner, const int64_t *member, const int64_t *end,
                              const int vectors, int64_t last) {
  for (end = member + smaller(end - member, FEW_TERMS); member < end; member++) {
#pragma GCC unroll 4
    for (int i = 0; i < vectors; i++) {
      sums[i] += v_load_part(from + *member * inner + i * LANES, i + 1 < vectors ? LANES : last);
    }
  }
  return member;
}

// Each few terms are added plainly. Their sum joins the total by Knuth's two-sum, whose error starts the next few.
INLINE void sum_columns(gradient to, const real *from, int64_t inner, const int64_t *member, const int64_t *end,
                        const int vectors, int64_t last) {
  vec total[MOST_VECTORS] = {0}, few[MOST_VECTORS] = {0};
#pragma GCC unroll 4
  for (int i = 0; i < vectors; i++) {
    if (to.add) total[i] = v_load_part((real *)to.data + i * LANES, i + 1 < vectors ? LANES : last);
  }
  for (member = add_few(total, from, inner, member, end, vectors, last); member < end;) {
    member = add_few(few, from, inner, member, end, vectors, last);
#pragma GCC unroll 4
    for (int i = 0; i < vectors; i++) {
      const vec next = total[i] + few[i], taken = next - total[i];
      const vec error = (total[i] - (next - taken)) + (few[i] - taken);
      few[i] = v_zero_where(v_ne(error, error), error);
      total[i] = next;
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < vectors; i++) v_store_part((real *)to.data + i * LANES, total[i], i + 1 < vectors ? LANES : last);
}

// An item is a group, at one outer place.
KERNEL(sum_row_groups)(const void *job, int64_t first, int64_t end) {
  const rows_job j = *(const rows_job *)job;
  const int64_t inner = j.plan.table.inner;
  for (int64_t outer = first / j.groups.count, group = first % j.groups.count; first < end; first++) {
    const int64_t *member = j.groups.members + j.groups.starts[group],
                  *last = j.groups.members + j.groups.starts[group + 1];
    const real *from = (const real *)j.from + outer * j.plan.count * inner;
    real *to = (real *)j.to.data + (outer * j.plan.table.size + j.groups.rows[group]) * inner;
    int64_t i = 0;
    for (; inner - i > (MOST_VECTORS - 1) * LANES; i += MOST_VECTORS * LANES) {
      sum_columns((gradient){to + i, j.to.add}, from + i, inner, member, last, MOST_VECTORS,
                  inner - i - (MOST_VECTORS - 1) * LANES);
    }
    for (; inner - i > LANES; i += 2 * LANES) {
      sum_columns((gradient){to + i, j.to.add}, from + i, inner, member, last, 2, inner - i - LANES);
    }
    if (i < inner) sum_columns((gradient){to + i, j.to.add}, from + i, inner, member, last, 1, inner - i);
    if (++group == j.groups.count) group = 0, outer++;
  }
}

#else

#include <string.h>

#include "engine/parallel.h"
#include "ops/core/rows.h"

KERNEL_TABLE(pick_table_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(add_table_rows, void *, const void *, const picking *);
KERNEL_TABLE(sum_row_groups, const void *, int64_t, int64_t);

static bool is_empty(const picking *plan) { return !plan->table.outer || !plan->table.inner || !plan->count; }
static double nanoseconds_a_row(const picking *plan) { return 2 + 0.1 * (double)plan->table.inner; }

void tgi_pick_rows(const tg_tape *tape, tg_dtype dtype, gradient picked, const void *table, const picking *plan) {
  if (is_empty(plan)) return;
  const size_t size = size_of(dtype), row_bytes = (size_t)plan->table.inner * size;
  if (size >= sizeof(float)) {
    const rows_job job = {*plan, .to = picked, table};
    tgi_share(DISPATCH(pick_table_rows, tape, size == sizeof(double) ? TG_F64 : TG_F32), &job,
              plan->table.outer * plan->count, nanoseconds_a_row(plan));
    return;
  }
  char *to = picked.data;
  for (int64_t outer = 0; outer < plan->table.outer; outer++) {
    for (int64_t i = 0; i < plan->count; i++, to += row_bytes) {
      memcpy(to, (const char *)table + (size_t)(outer * plan->table.size + plan->indices[i]) * row_bytes, row_bytes);
    }
  }
}

// ---- Grouping, in time and scratch memory that follow the number of indices, however large the table ----

// Each index gets a slot: its own if the table is small, and otherwise the first free one from its hash on.
typedef struct {
  int64_t count;
  int64_t *keys;   // null for a small table; -1 where a slot is free
  int64_t *sizes;  // how often each one's index occurs
  int64_t largest;
} slots;

INLINE int64_t slot_of(slots all, int64_t index) {
  if (!all.keys) return index;
  int64_t slot = (int64_t)((uint64_t)index * 0x9E3779B97F4A7C15U >> (64 - __builtin_ctzll((uint64_t)all.count)));
  while (all.keys[slot] != index && all.keys[slot] >= 0) slot = (slot + 1) & (all.count - 1);
  all.keys[slot] = index;
  return slot;
}

static bool count_indices(tg_tape *tape, const picking *plan, slots *result) {
  const int64_t count = plan->count, *indices = plan->indices;
  const bool is_small = plan->table.size <= 8 * count;
  slots all = {is_small ? plan->table.size : (int64_t)1 << (64 - __builtin_clzll((uint64_t)(2 * count + 1)))};
  if (!is_small) all.keys = tgi_scratch(tape, all.count, sizeof *all.keys);
  all.sizes = tgi_scratch(tape, all.count, sizeof *all.sizes);
  if (failed(tape)) return false;
  if (all.keys) memset(all.keys, -1, (size_t)all.count * sizeof *all.keys);
  memset(all.sizes, 0, (size_t)all.count * sizeof *all.sizes);
  for (int64_t i = 0; i < count; i++) all.largest = larger(all.largest, ++all.sizes[slot_of(all, indices[i])]);
  *result = all;
  return true;
}

// A counting sort. Each slot's size becomes the next free place for its members.
static bool sort_indices(tg_tape *tape, const picking *plan, slots all, index_groups *groups) {
  const int64_t count = plan->count, most = smaller(count, plan->table.size), *indices = plan->indices;
  int64_t *rows = tgi_scratch(tape, most + 1, sizeof *rows), *starts = tgi_scratch(tape, most + 1, sizeof *starts);
  int64_t *members = tgi_scratch(tape, count, sizeof *members), found = 0;
  if (failed(tape)) return false;
  for (int64_t slot = 0, start = 0; slot < all.count; slot++) {
    const int64_t size = all.sizes[slot];
    rows[found] = all.keys ? all.keys[slot] : slot;
    starts[found] = all.sizes[slot] = start;
    found += size > 0;
    start += size;
  }
  starts[found] = count;
  for (int64_t i = 0; i < count; i++) members[all.sizes[slot_of(all, indices[i])]++] = i;
  *groups = (index_groups){found, rows, starts, members};
  return true;
}

// ---- Adding ----

// Stores or adds the sum of each group's picked rows at its row of `table`. Other rows are left alone.
static void sum_groups(const tg_tape *tape, tg_dtype dtype, gradient table, const void *picked, const picking *plan,
                       const index_groups *groups) {
  if (is_empty(plan)) return;
  tgi_share(DISPATCH(sum_row_groups, tape, dtype), &(rows_job){*plan, *groups, table, picked},
            plan->table.outer * groups->count, nanoseconds_a_row(plan) * (double)plan->count / (double)groups->count);
}

row_sum *tgi_sum_by_row(tg_tape *tape, tg_dtype dtype, const void *picked, const picking *plan) {
  slots all;
  index_groups groups;
  if (!count_indices(tape, plan, &all) || !sort_indices(tape, plan, all, &groups)) return NULL;
  row_sum *sums = tgi_new_row_sum(tape, dtype, groups.count, plan->table.inner);
  if (!sums) return NULL;
  for (int64_t i = 0; i < groups.count; i++) {
    sums->rows[i] = groups.rows[i];
    groups.rows[i] = i;
  }
  sum_groups(tape, dtype, (gradient){sums->values}, picked, plan, &groups);
  return sums;
}

static void add_integer_rows(uint64_t *table, const uint64_t *picked, const picking *plan) {
  const int64_t inner = plan->table.inner;
  for (int64_t outer = 0; outer < plan->table.outer; outer++) {
    for (int64_t i = 0; i < plan->count; i++) {
      uint64_t *row = table + (outer * plan->table.size + plan->indices[i]) * inner;
      for (int64_t j = 0; j < inner; j++) row[j] += *picked++;
    }
  }
}

// Groups take time to make, which pays if a sum is long, or if threads can share wide rows.
void tgi_add_rows(tg_tape *tape, tg_dtype dtype, gradient table, const void *picked, const picking *plan) {
  const axis_split split = plan->table;
  if (!table.add) memset(table.data, 0, (size_t)(split.outer * split.size * split.inner) * size_of(dtype));
  if (is_empty(plan)) return;
  if (dtype == TG_I64) {
    add_integer_rows(table.data, picked, plan);
    return;
  }
  slots all = {0};
  if (plan->count > FEW_TERMS && !count_indices(tape, plan, &all)) return;
  const double nanoseconds = (double)(split.outer * plan->count) * nanoseconds_a_row(plan);
  const bool is_shared = all.count && split.inner >= 64 && tgi_threads_for(plan->count, nanoseconds) > 1;
  index_groups groups;
  if (all.largest <= FEW_TERMS && !is_shared) {
    DISPATCH(add_table_rows, tape, dtype)(table.data, picked, plan);
  } else if (sort_indices(tape, plan, all, &groups)) {
    sum_groups(tape, dtype, table, picked, plan, &groups);
  }
}

#endif
