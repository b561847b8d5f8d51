// A CSV column of labels as class numbers. The labels are sorted, so that each class is a run of them.
#include <stdlib.h>

#include "engine/operation.h"
#include "train/io/csv.h"

typedef struct {
  const char *text;
  double value;  // if every label is a number
  int row;       // negative for a class that the caller gave: -1 - its number
  bool is_number, exact_case;
} class_label;

static int compare_classes(const class_label *a, const class_label *b) {
  if (a->is_number) return (a->value > b->value) - (a->value < b->value);
  const int order = tgi_compare_caseless(a->text, b->text);
  return order || !a->exact_case ? order : strcmp(a->text, b->text);
}

static int compare_labels(const void *first, const void *second) {
  const class_label *a = first, *b = second;
  const int order = compare_classes(a, b);
  return order ? order : (a->row > b->row) - (a->row < b->row);
}

// Numbers are classes by value: 2 comes before 10, and 1.0 is 1. Identifiers too long for a double stay text.
static bool give_values(const csv_table *table, class_label *labels, int64_t count) {
  enum { EXACT_DIGITS = 15 };
  for (int64_t i = 0; i < count; i++) {
    const char *text = labels[i].text;
    if (!tgi_decimal_evidence(text) || strspn(text + (*text == '-'), "0123456789") > EXACT_DIGITS) return true;
  }
  for (class_label *each = labels; each < labels + count; each++) {
    plain_number number;
    const char decimal = table->columns[*table->chosen].decimal;
    if (each->row >= 0) {
      if (!tgi_number_in(table, each->row, *table->chosen, each->text, &number)) return false;
    } else if (!tgi_plain_number(each->text, decimal == ',' ? ',' : '.', &number)) {
      tgi_plain_number(each->text, decimal == ',' ? '.' : ',', &number);
    }
    each->value = strtod(number.text, NULL);
    each->is_number = true;
  }
  return true;
}

// Among words, "None" or "NA" may be a label. Among numbers it is a gap, unless the caller lists it as a class.
static bool check_present(const csv_table *table, int row, const char *text) {
  const csv_column *column = &table->columns[*table->chosen];
  if (!*text) return tgi_refuse_cell(table, row, *table->chosen, "the cell is empty; fill it in or remove the row");
  if (column->is_text || !column->evidence || table->options.classes.count || tgi_cell_kind(text) != MISSING_CELL) {
    return true;
  }
  return tgi_refuse_cell(table, row, *table->chosen,
                         "\"%s\" among numbers is a missing value; fill it in or remove the row", SHOWN(text));
}

static class_label *sorted_labels(csv_table *table, int64_t count) {
  class_label *labels = tgi_csv_memory(table, count, sizeof *labels);
  for (int64_t i = 0; labels && i < count; i++) {
    const bool given = i >= table->row_count;
    const int at = (int)(given ? i - table->row_count : i);
    labels[i] = (class_label){.text = given ? table->options.classes.at[at] : tgi_cells_of(table, at)[*table->chosen],
                              .row = given ? -1 - at : at,
                              .exact_case = table->options.ignore_case == TG_CSV_NO};
    if (!given && !check_present(table, at, labels[i].text)) return NULL;
  }
  if (!labels || !give_values(table, labels, count)) return NULL;
  qsort(labels, (size_t)count, sizeof *labels, compare_labels);
  return labels;
}

// `head` is the first label of the same class: the caller's name for it, or else its first in the file.
static bool check_label(const csv_table *table, const class_label *head, const class_label *each) {
  if (each->row < 0) {
    if (each != head)
      tgi_fail(table->in.tape, TG_ERROR_ARGUMENT, "the option classes has \"%s\" twice", SHOWN(each->text));
    return each == head;
  }
  if (head->row >= 0 && table->options.classes.count) {
    return tgi_refuse_cell(table, each->row, *table->chosen, "\"%s\" is not in the option classes", SHOWN(each->text));
  }
  if (each->is_number || table->options.ignore_case == TG_CSV_YES || strcmp(head->text, each->text) == 0) return true;
  return tgi_refuse_cell(table, each->row, *table->chosen,
                         "\"%s\" and \"%s\" could be one class or two; spell them alike, or set the option ignore_case",
                         SHOWN(each->text), SHOWN(head->text));
}

static const node *read_classes(csv_table *table, tg_names *classes) {
  const int64_t count = (int64_t)table->row_count + table->options.classes.count;
  const class_label *labels = sorted_labels(table, count);
  const char **texts = labels ? tgi_csv_memory(table, count, sizeof *texts) : NULL;
  const node *result = texts ? tgi_new_constant(table->in.tape, TG_I64, &TG_DIMS(table->row_count)) : NULL;
  if (!result) return NULL;
  int class_count = 0, number = 0;
  size_t bytes = 0;
  for (const class_label *head = labels, *each = labels; each < labels + count; each++) {
    if (each == labels || compare_classes(head, each) != 0) {
      head = each;
      number = head->row < 0 ? -1 - head->row : class_count;
      texts[number] = head->text;
      bytes += strlen(head->text) + 1;
      class_count++;
    }
    if (!check_label(table, head, each)) return NULL;
    if (each->row >= 0) ((int64_t *)result->data)[each->row] = number;
  }
  const char **names = tgi_new_names(table->in.tape, class_count, bytes);
  if (!names) return NULL;
  for (int i = 0; i < class_count; i++) tgi_keep_name(names, class_count, i, texts[i]);
  *classes = (tg_names){names, class_count};
  return result;
}

tg_tensor tg_read_csv_classes(tg_tape *tape, const char *path, const char *column, tg_csv_options options,
                              tg_names *classes) {
  ENTER(tape);
  tg_names unused;
  if (!classes) classes = &unused;
  *classes = (tg_names){0};
  if (!column) tgi_fail(tape, TG_ERROR_ARGUMENT, "the column's name is null");
  if (failed(tape)) return invalid(tape);
  const uint32_t before = tape->count;
  options.columns = &column;
  options.column_count = 1;
  csv_table table;
  const node *result = tgi_open_csv(&table, tape, path, options) ? read_classes(&table, classes) : NULL;
  tgi_close_csv(&table);
  return tgi_result_of_reading(tape, result, before);
}
