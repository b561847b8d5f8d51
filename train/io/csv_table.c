// The columns of a CSV table: their names, which are chosen, and how their numbers are written.
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>

#include "train/io/csv.h"

static bool is_list(const char *const *texts, int count) {
  for (int i = 0; texts && i < count; i++) {
    if (!texts[i]) return false;
  }
  return texts ? count > 0 : count == 0;
}

static const char *bad_option(const tg_csv_options *options) {
  const unsigned char delimiter = (unsigned char)options->delimiter;
  if (!is_list(options->columns, options->column_count)) return "columns must be null, or column_count names";
  if (!is_list(options->classes.at, options->classes.count)) return "classes must be empty, or a list of names";
  if (delimiter > '~' || (delimiter && strchr("\"\r\n.+-0123456789", delimiter))) {
    return "delimiter must be ASCII, and not a quote, a line ending or part of a number";
  }
  if (!strchr(".,", options->decimal)) return "decimal must be '.', ',' or 0";
  const int64_t most = larger((unsigned)options->header, (unsigned)options->ignore_case);
  if (larger(most, (unsigned)options->totals) > TG_CSV_NO) return "header, ignore_case or totals is no tg_csv_choice";
  return options->skip_lines < 0 ? "skip_lines is negative" : NULL;
}

// ---- Cells ----

void tgi_visit_row(csv_table *table, const csv_row *row) {
  const char *cell = row->cells;
  table->line = row->line;
  for (int column = 0; column < table->end; column++, cell = next_cell(cell)) table->columns[column].cell = cell;
}

bool tgi_refuse_cell(const csv_table *table, int column, const char *format, ...) {
  char cause[MESSAGE_BYTES / 2], name[sizeof(shown_text) + 8] = "";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  const bool has_name = table->header && table->line != table->header->line;
  if (has_name) snprintf(name, sizeof name, " (%s)", SHOWN(table->columns[column].name));
  return REFUSE(table, "line %d, column %d%s: %s", table->line, column + 1, name, cause);
}

bool tgi_check_text(const csv_table *table, int column) {
  const char *cell = table->columns[column].cell;
  if (!*cell) return tgi_refuse_cell(table, column, "the cell is empty; fill it in or remove the row");
  if (MB_CUR_MAX == 1 || mbstowcs(NULL, cell, 0) != (size_t)-1) return true;
  return tgi_refuse_cell(table, column, "it is not UTF-8; set the option encoding to the file's, such as windows-1252");
}

static const char *why_no_number(const csv_table *table, const csv_column *of) {
  const unsigned evidence = tgi_decimal_evidence(of->cell);
  if (evidence == SAYS_EITHER) return "could be a decimal or a thousands one; set the option decimal";
  if (evidence && table->options.decimal) return "does not have the mark that the option decimal asks for";
  if (evidence == SAYS_COMMA) return "does not have the decimal point of the numbers above it";
  if (evidence == SAYS_POINT) return "does not have the decimal comma of the numbers above it";
  if (table->end == 1 && strpbrk(of->cell, " :;\t|"))
    return "is not a number; if it is several, set the option delimiter";
  if (holds_text(of)) return "is not a number; leave this column of text out, or read it with tg_read_csv_classes";
  if (table->header || table->line > SAMPLE_ROWS) return "is not a number; write a plain one, or remove the row";
  return "is not a number; if this row is the header, set the option skip_lines or the option header";
}

bool tgi_number_in(const csv_table *table, int column, plain_number number) {
  const csv_column *of = &table->columns[column];
  const char decimal = of->decimal ? of->decimal : strpbrk(of->cell, ".,") ? 0 : '.';
  if (decimal && tgi_plain_number(of->cell, decimal, number)) return true;
  if (!tgi_check_text(table, column)) return false;
  const char *subject = tgi_decimal_evidence(of->cell) == SAYS_EITHER ? "the mark in " : "";
  return tgi_refuse_cell(table, column, "%s\"%s\" %s", subject, SHOWN(of->cell), why_no_number(table, of));
}

// ---- Columns ----

#define SAME_NAME "columns %d and %d are both called \"%s\"; rename one"

static bool refuse_name(const csv_table *table, const char *name) {
  char list[300 + sizeof(shown_text) + 64], *end = list;
  if (table->header) end += sprintf(end, "; the header at line %d has", table->header->line);
  for (int column = table->first; table->header && column < table->end && end < list + 300; column++) {
    end += sprintf(end, "%s \"%s\"", column > table->first ? "," : "", SHOWN(table->columns[column].name));
  }
  if (!table->header) sprintf(end, ": the file has no header, so they are \"1\" to \"%d\"", table->end - table->first);
  const char *more = end >= list + 300 ? "..." : table->end > 1 ? "" : "; for more columns, set the option delimiter";
  return REFUSE(table, "there is no column \"%s\"%s%s", SHOWN(name), list, more);
}

// The exact spelling wins, so that "x" and "X" can be told apart.
static bool find_column(const csv_table *table, const char *name, int *found) {
  int (*const comparisons[])(const char *, const char *) = {strcmp, tgi_compare_caseless, tgi_compare_to_name};
  *found = -1;
  for (int i = 0; i < 3 && *found < 0; i++) {
    for (int column = table->first; column < table->end; column++) {
      if (comparisons[i](table->columns[column].name, name) != 0) continue;
      if (*found >= 0) return REFUSE(table, SAME_NAME, *found + 1, column + 1, SHOWN(name));
      *found = column;
    }
  }
  return *found >= 0 || refuse_name(table, name);
}

static bool choose_columns(csv_table *table) {
  if (table->header) tgi_visit_row(table, table->header);
  for (int column = table->first; column < table->end; column++) {
    csv_column *of = &table->columns[column];
    snprintf(of->number, sizeof of->number, "%d", column - table->first + 1);
    of->name = table->header && *of->cell ? of->cell : of->number;
    if (of->name == of->cell && !tgi_check_text(table, column)) return false;
  }
  const char *const *names = table->options.columns;
  table->chosen_count = names ? table->options.column_count : table->end - table->first;
  table->chosen = tgi_csv_memory(table, table->chosen_count, sizeof *table->chosen);
  for (int i = 0; table->chosen && i < table->chosen_count; i++) {
    table->chosen[i] = table->first + i;
    if (names && !find_column(table, names[i], &table->chosen[i])) return false;
  }
  return table->chosen != NULL;
}

enum { HAS_DOUBTFUL_COMMA = 16 };  // beside the SAYS_ values: a number such as 1,234

static char mark_shown_by(unsigned evidence) {
  evidence &= SAYS_POINT | SAYS_COMMA;
  return evidence == SAYS_POINT ? '.' : evidence == SAYS_COMMA ? ',' : 0;
}

void tgi_survey_columns(csv_table *table, const csv_row *from, const csv_row *to) {
  memset(table->columns, 0, (size_t)table->end * sizeof *table->columns);
  for (const csv_row *row = from; row < to; row++) {
    if (!fits(table, row)) continue;
    FOR_EACH_CELL(cell, column, row) {
      csv_column *of = &table->columns[column];
      const unsigned evidence = tgi_decimal_evidence(cell);
      const cell_kind kind = evidence ? NUMBER_CELL : tgi_cell_kind(cell);
      of->words += kind == WORD_CELL || kind == MEASURE_CELL;
      of->values += kind == NUMBER_CELL || kind == DECORATED_CELL;
      of->evidence |= evidence == SAYS_EITHER && strchr(cell, ',') ? evidence | HAS_DOUBTFUL_COMMA : evidence;
      if (!of->decimal) of->decimal = mark_shown_by(evidence);
    }
  }
}

// A column's decimal mark is the first that it shows, or else the one that all the columns of numbers agree on.
// Where nothing shows it, 1.234 has a decimal point only between commas or spaces, and if 1,234 is nowhere.
static void settle_decimals(csv_table *table) {
  csv_column *const end = table->columns + table->end;
  unsigned all = 0;
  for (const csv_column *of = table->columns; of < end; of++) all |= holds_text(of) ? 0 : of->evidence;
  if (!(all & (SAYS_COMMA | HAS_DOUBTFUL_COMMA)) && strchr(", ", table->delimiter)) all = SAYS_POINT;
  for (csv_column *of = table->columns; of < end; of++) {
    of->decimal = table->options.decimal ? table->options.decimal : of->decimal ? of->decimal : mark_shown_by(all);
  }
}

// ---- The table ----

// Numbers as in C, and letters as in Unicode. Where that locale is not installed, only ASCII is looked into. It is
// kept, since freeing one that another thread has used looks like a race to ThreadSanitizer.
static locale_t locale;

static void open_locale(void) {
  locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  if (!locale) locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

__attribute__((destructor)) static void close_locale(void) {
  if (locale) freelocale(locale);
  locale = (locale_t)0;
}

tg_tensor tgi_with_csv(tg_tape *tape, const char *path, tg_csv_options options,
                       const node *(*read)(csv_table *table, void *context), void *context) {
  const char *problem = bad_option(&options);
  if (problem) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the option %s", problem);
  if (failed(tape)) return invalid(tape);
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_locale);
  if (!locale) return tgi_fail(tape, TG_ERROR_MEMORY, "out of memory for a locale");
  const locale_t callers = uselocale(locale);
  const uint32_t before = tape->count;
  const node *result = NULL;
  csv_table table = {.options = options};
  if (tgi_open_reader(&table.in, tape, path, true) && tgi_read_csv_text(&table) && tgi_find_table(&table)) {
    tgi_survey_columns(&table, table.rows, table.rows + table.row_count);
    settle_decimals(&table);
    if (choose_columns(&table) && (options.totals || tgi_check_no_totals(&table))) result = read(&table, context);
  }
  tgi_free_csv_memory(tape, &table.memory);
  tgi_close_reader(&table.in);
  uselocale(callers);
  return tgi_result_of_reading(tape, result, before);
}

tg_names tgi_keep_names(tg_tape *tape, const char *const *names, int count) {
  int64_t bytes = count * (int64_t)sizeof *names;
  for (int i = 0; i < count; i++) bytes += (int64_t)strlen(names[i]) + 1;
  const node *room = tgi_new_constant(tape, TG_U8, &TG_DIMS(bytes));
  if (!room) return (tg_names){0};
  char **kept = data_of(room), *out = (char *)(kept + count);
  for (int i = 0; i < count; i++) kept[i] = out, out = stpcpy(out, names[i]) + 1;
  return (tg_names){(const char *const *)kept, count};
}
