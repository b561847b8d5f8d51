// Steps that touch only the rows that have a gradient, where a gradient of 0 would change nothing.
#include <string.h>

#include "ops/shape/table_rows.h"
#include "train/optim/optimizer.h"

// Makes a list one part.
static void merge_rows(tg_tape *tape, variable *of) {
  const tg_dtype dtype = real_type(of->node->dtype);
  const int64_t count = of->rows->listed, width = of->rows->width;
  const size_t row_bytes = (size_t)width * size_of(dtype);
  int64_t *rows = tgi_scratch(tape, count, sizeof *rows);
  char *values = tgi_scratch(tape, count, row_bytes);
  for (const row_sum *part = of->rows; rows && values && part; part = part->next) {
    memcpy(rows + count - part->listed, part->rows, (size_t)part->count * sizeof *rows);
    memcpy(values + (size_t)(count - part->listed) * row_bytes, part->values, (size_t)part->count * row_bytes);
  }
  const picking plan = {{1, shape_of(of->node)->at[0], width}, rows, count};
  row_sum *merged = failed(tape) ? NULL : tgi_sum_by_row(tape, dtype, values, &plan);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  if (!merged) return;
  merged->of = of;
  merged->listed = merged->count;
  tgi_free_row_sums(tape, of->rows);
  of->rows = merged;
}

bool tgi_can_step_by_rows(const tg_optimizer *optimizer, const optimized *param) {
  variable *of = param->variable;
  bool is_plain = optimizer->settings.weight_decay == 0 && !param->master;
  for (int i = 0; i < MAX_MOMENTS; i++) is_plain &= !param->moments[i];
  if (is_plain && of->rows->next) merge_rows(optimizer->tape, of);
  return is_plain && !failed(optimizer->tape) &&
         tgi_size_of_rows(optimizer->tape, of->rows) < tgi_safe_size(optimizer, of->node->dtype);
}

void tgi_step_by_rows(const tg_optimizer *optimizer, const optimized *param) {
  const node *table = param->variable->node;
  const row_sum *sums = param->variable->rows;
  update_call k = {.count = sums->width, .rate = optimizer->learning_rate, .factors = param->factors};
  for (int64_t i = 0; i < sums->count; i++) {
    k.value = element_at(data_of(table), table->dtype, sums->rows[i] * sums->width);
    k.grad = element_at(sums->values, table->dtype, i * sums->width);
    optimizer->rule->update(optimizer->tape, table->dtype, &optimizer->settings, &k);
  }
}
