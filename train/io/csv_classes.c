// A CSV column of labels as class numbers. The labels are sorted, so that each class is a run of them.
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

// The file's labels, and then the caller's. Numbers are classes by value: 2 comes before 10, and 1.0 is 1.
// Identifiers too long for a double stay text. Among numbers, NA is a gap unless the caller lists it.
static bool list_labels(csv_table *table, class_label *labels, int64_t count) {
  enum { EXACT_DIGITS = 15 };
  const int column = *table->chosen, rows = table->row_count;
  const csv_column *of = &table->columns[column];
  bool by_value = true;
  for (int64_t i = 0; i < count; i++) {
    if (i < rows) tgi_visit_row(table, &table->rows[i]);
    if (i < rows && !tgi_check_text(table, column)) return false;
    const char *text = i < rows ? of->cell : table->options.classes.at[i - rows];
    labels[i] = (class_label){text, .row = (int)(i < rows ? i : rows - 1 - i),
                              .exact_case = table->options.ignore_case == TG_CSV_NO};
    by_value = by_value && tgi_decimal_evidence(text) && strspn(text + (*text == '-'), "0123456789") <= EXACT_DIGITS;
    if (count > rows || holds_text(of) || !of->evidence || tgi_cell_kind(text) != MISSING_CELL) continue;
    return tgi_refuse_cell(table, column, "\"%s\" among numbers is a missing value; fill it in or remove the row",
                           text);
  }
  for (class_label *each = labels; by_value && each < labels + count; each++) {
    plain_number number;
    const bool comma = tgi_decimal_evidence(each->text) & (SAYS_COMMA | (of->decimal == ',' ? SAYS_EITHER : 0));
    if (each->row < 0) tgi_plain_number(each->text, comma ? ',' : '.', number);
    if (each->row >= 0) tgi_visit_row(table, &table->rows[each->row]);
    if (each->row >= 0 && !tgi_number_in(table, column, number)) return false;
    each->value = strtod(number, NULL), each->is_number = true;
  }
  return true;
}

// `head` is the first label of the same class: the caller's name for it, or else its first in the file.
static void check_label(csv_table *table, const class_label *head, const class_label *each) {
  const char *text = each->text;
  if (each->row >= 0) table->line = table->rows[each->row].line;
  if (each->row < 0 && each != head) {
    tgi_fail(table->in.tape, TG_ERROR_ARGUMENT, "the option classes has \"%s\" twice", SHOWN(text));
  } else if (head->row >= 0 && table->options.classes.count) {
    tgi_refuse_cell(table, *table->chosen, "\"%s\" is not in the option classes", SHOWN(text));
  } else if (!each->is_number && !table->options.ignore_case && strcmp(head->text, text) != 0) {
    tgi_refuse_cell(table, *table->chosen, "\"%s\" and \"%s\" could be one class or two; set the option ignore_case",
                    SHOWN(text), SHOWN(head->text));
  }
}

static const node *read_classes(csv_table *table, void *classes) {
  tg_tape *tape = table->in.tape;
  const int64_t count = (int64_t)table->row_count + table->options.classes.count;
  class_label *labels = tgi_csv_memory(table, count, sizeof *labels);
  const char **texts = labels && list_labels(table, labels, count) ? tgi_csv_memory(table, count, sizeof *texts) : NULL;
  const node *result = texts ? tgi_new_constant(tape, TG_I64, &TG_DIMS(table->row_count)) : NULL;
  if (!result) return NULL;
  qsort(labels, (size_t)count, sizeof *labels, compare_labels);
  const char *apart = NULL, *joined = NULL;  // an accent follows its letter from U+0300, or is part of it from U+00C0
  int class_count = 0, number = 0;
  for (const class_label *head = labels, *each = labels; each < labels + count && !failed(tape); each++) {
    if (each == labels || compare_classes(head, each) != 0) {
      head = each;
      number = head->row < 0 ? -1 - head->row : class_count;
      texts[number] = head->text, class_count++;
      if (strchr(head->text, '\xCC')) apart = head->text;
      if (apart != head->text && strpbrk(head->text, "\xC3\xC4\xC5")) joined = head->text;
    }
    check_label(table, head, each);
    if (each->row >= 0) ((int64_t *)data_of(result))[each->row] = number;
  }
  if (apart && joined && table->options.ignore_case != TG_CSV_NO) {
    REFUSE(table, "\"%s\" and \"%s\" spell accents in two ways; save it as NFC, or set the option ignore_case to no",
           SHOWN(joined), SHOWN(apart));
  }
  if (classes && !failed(tape)) *(tg_names *)classes = tgi_keep_names(tape, texts, class_count);
  return result;
}

tg_tensor tg_read_csv_classes(tg_tape *tape, const char *path, const char *column, tg_csv_options options,
                              tg_names *classes) {
  ENTER_UNTRACED(tape);
  if (classes) *classes = (tg_names){0};
  if (!column) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the column's name is null");
  options.columns = &column, options.column_count = 1;
  return tgi_with_csv(tape, path, options, read_classes, classes);
}
