#include "engine/row_sum.h"

#include <math.h>

#include "engine/operation.h"
#include "engine/variable.h"
#include "engine/walk.h"

row_sum *tgi_new_row_sum(tg_tape *tape, tg_dtype dtype, int64_t count, int64_t width) {
  const size_t head = (size_t)ceil_div((int64_t)sizeof(row_sum) + count * 8, CACHE_LINE) * CACHE_LINE;
  row_sum *part = tgi_pool_take(tape, 1, head + (size_t)(count * width) * size_of(dtype));
  if (part) *part = (row_sum){.count = count, .width = width, (int64_t *)(part + 1), (char *)part + head};
  return part;
}

void tgi_free_row_sums(tg_tape *tape, row_sum *list) {
  while (list) {
    row_sum *part = list;
    list = part->next;
    tgi_pool_give(tape, part);
  }
}

double tgi_size_of_rows(const tg_tape *tape, const row_sum *list) {
  double largest = 0;
  for (; list && !isnan(largest); list = list->next) {
    const double size =
        tgi_largest_size(tape, real_type(list->of->node->dtype), list->values, list->count * list->width);
    if (!(size <= largest)) largest = size;
  }
  return largest;
}

// A sum that no step clears is made whole before its list outgrows the table.
void tgi_find_rows(tg_tape *tape, const node *y, const void *grad, variable *of, row_sum **list) {
  if (of->rows && of->rows->listed > shape_of(of->node)->at[0] / 2 && !tgi_whole_sum(tape, of)) return;
  row_sum *part = y->op->backward_rows(tape, y, grad);
  if (!part) return;
  part->of = of;
  part->next = *list;
  *list = part;
}

void tgi_add_row_sums(tg_tape *tape, row_sum **list) {
  while (*list) {
    row_sum *part = *list;
    variable *of = part->of;
    *list = part->next;
    part->next = of->rows;
    part->listed = part->count + (of->rows ? of->rows->listed : 0);
    of->rows = part;
    if (of->grad) tgi_fold_rows(tape, of);
  }
}

void tgi_fold_rows(tg_tape *tape, variable *of) {
  const tg_dtype dtype = real_type(of->node->dtype);
  for (const row_sum *part = of->rows; part; part = part->next) {
    for (int64_t i = 0; i < part->count; i++) {
      tgi_store(tape, dtype, element_at(of->grad, dtype, part->rows[i] * part->width),
                element_at(part->values, dtype, i * part->width), part->width, true);
    }
  }
  tgi_free_row_sums(tape, of->rows);
  of->rows = NULL;
  of->grad_bound = 0;
}

void *tgi_whole_sum(tg_tape *tape, variable *of) {
  if (of->rows && (of->grad = tgi_pool_take_zeroed(tape, numel_of(of->node), size_of(real_type(of->node->dtype)))))
    tgi_fold_rows(tape, of);
  return of->grad;
}
