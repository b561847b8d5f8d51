// A CSV file's columns as numbers, and a description of them.
#include <errno.h>
#include <math.h>

#include "train/io/csv.h"

// False if the type does not hold the number. A float is rounded once; an integer is exact or refused.
static bool store(const node *into, int64_t index, const char *number) {
  const tg_dtype dtype = into->dtype;
  if (dtype == TG_I64 && !strpbrk(number, ".eE")) {
    errno = 0;
    ((int64_t *)data_of(into))[index] = strtoll(number, NULL, 10);
    return errno == 0;
  }
  const double value = dtype == TG_F32 ? strtof(number, NULL) : strtod(number, NULL);
  tgi_write(data_of(into), dtype, index, value);
  const double stored = tgi_read(data_of(into), dtype, index);
  return is_float(dtype) ? isfinite(stored) : stored == value && fabs(value) < 0x1p53;
}

static const node *read_numbers(csv_table *table, void *dtype) {
  const node *result =
      tgi_new_constant(table->in.tape, *(tg_dtype *)dtype, &TG_DIMS(table->row_count, table->chosen_count));
  int64_t index = 0;
  for (const csv_row *row = table->rows; result && row < table->rows + table->row_count; row++) {
    tgi_visit_row(table, row);
    for (const int *column = table->chosen; column < table->chosen + table->chosen_count; column++) {
      plain_number number;
      if (!tgi_number_in(table, *column, number)) return NULL;
      if (store(result, index++, number)) continue;
      tgi_refuse_cell(table, *column, "%s cannot hold %s; ask for another type", tg_dtype_name(result->dtype), number);
      return NULL;
    }
  }
  return result;
}

tg_tensor tg_read_csv(tg_tape *tape, const char *path, tg_dtype dtype, tg_csv_options options) {
  ENTER_UNTRACED(tape);
  if (failed(tape) || !tgi_check_dtype(tape, dtype)) return invalid(tape);
  return tgi_with_csv(tape, path, options, read_numbers, &dtype);
}

static const node *describe_columns(csv_table *table, void *description) {
  const int count = table->chosen_count;
  const char **names = tgi_csv_memory(table, count, sizeof *names);
  const node *flags = names ? tgi_new_constant(table->in.tape, TG_BOOL, &TG_DIMS(count)) : NULL;
  if (!flags) return NULL;
  bool *is_text = data_of(flags);
  for (int i = 0; i < count; i++) {
    names[i] = table->columns[table->chosen[i]].name;
    is_text[i] = holds_text(&table->columns[table->chosen[i]]);
  }
  *(tg_csv_columns *)description =
      (tg_csv_columns){tgi_keep_names(table->in.tape, names, count), is_text, table->row_count};
  return flags;
}

tg_csv_columns tg_read_csv_columns(tg_tape *tape, const char *path, tg_csv_options options) {
  ENTER_UNTRACED(tape);
  tg_csv_columns columns = {0};
  tgi_with_csv(tape, path, options, describe_columns, &columns);
  return failed(tape) ? (tg_csv_columns){0} : columns;
}
