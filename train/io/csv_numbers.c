// A CSV file's columns as numbers, and a description of them.
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "engine/operation.h"
#include "train/io/csv.h"

// False if the type does not hold the number. A float is rounded once; an integer is exact or refused.
static bool store(const node *into, int64_t index, const plain_number *number) {
  const tg_dtype dtype = into->dtype;
  if (dtype == TG_I64 && number->is_whole) {
    errno = 0;
    ((int64_t *)into->data)[index] = strtoll(number->text, NULL, 10);
    return errno == 0;
  }
  const double value = dtype == TG_F32 ? strtof(number->text, NULL) : strtod(number->text, NULL);
  tgi_write(into->data, dtype, index, value);
  const double stored = tgi_read(into->data, dtype, index);
  return is_float(dtype) ? isfinite(stored) : stored == value && fabs(value) < 0x1p53;
}

static const node *read_numbers(csv_table *table, tg_dtype dtype) {
  const node *result = tgi_new_constant(table->in.tape, dtype, &TG_DIMS(table->row_count, table->chosen_count));
  int64_t index = 0;
  for (int row = 0; result && row < table->row_count; row++) {
    const char *const *cells = tgi_cells_of(table, row);
    for (const int *column = table->chosen; column < table->chosen + table->chosen_count; column++) {
      plain_number number;
      if (!tgi_number_in(table, row, *column, cells[*column], &number)) return NULL;
      if (store(result, index++, &number)) continue;
      tgi_refuse_cell(table, row, *column, "%s cannot hold %s; ask for another type", tg_dtype_name(dtype),
                      SHOWN(cells[*column]));
      return NULL;
    }
  }
  return result;
}

tg_tensor tg_read_csv(tg_tape *tape, const char *path, tg_dtype dtype, tg_csv_options options) {
  ENTER(tape);
  if (failed(tape) || !tgi_check_dtype(tape, dtype)) return invalid(tape);
  const uint32_t before = tape->count;
  csv_table table;
  const node *result = tgi_open_csv(&table, tape, path, options) ? read_numbers(&table, dtype) : NULL;
  tgi_close_csv(&table);
  return tgi_result_of_reading(tape, result, before);
}

static tg_csv_columns describe_columns(const csv_table *table) {
  const int count = table->chosen_count;
  size_t bytes = 0;
  for (int i = 0; i < count; i++) bytes += strlen(table->columns[table->chosen[i]].name) + 1;
  const char **names = tgi_new_names(table->in.tape, count, bytes + count * sizeof(bool));
  if (!names) return (tg_csv_columns){0};
  bool *is_text = (bool *)(names + count) + bytes;
  for (int i = 0; i < count; i++) {
    tgi_keep_name(names, count, i, table->columns[table->chosen[i]].name);
    is_text[i] = table->columns[table->chosen[i]].is_text;
  }
  return (tg_csv_columns){{names, count}, is_text, table->row_count};
}

tg_csv_columns tg_read_csv_columns(tg_tape *tape, const char *path, tg_csv_options options) {
  ENTER(tape);
  csv_table table;
  const tg_csv_columns columns =
      tgi_open_csv(&table, tape, path, options) ? describe_columns(&table) : (tg_csv_columns){0};
  tgi_close_csv(&table);
  return columns;
}
