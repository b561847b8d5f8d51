// The columns of a CSV table: their names, which are chosen, and how their numbers are written.
#include <stdarg.h>

#include "engine/operation.h"
#include "train/io/csv.h"

// ---- Options ----

static bool is_choice(tg_csv_choice choice) { return (unsigned)choice <= TG_CSV_NO; }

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
  if (!is_choice(options->header) || !is_choice(options->ignore_case))
    return "header or ignore_case is no tg_csv_choice";
  return options->skip_lines < 0 ? "skip_lines is negative" : NULL;
}

// ---- Cells ----

static const char *const *cells_of_row(csv_table *table, const csv_row *row) {
  const char *cell = row->cells;
  for (int column = 0; column < table->end; column++, cell = next_cell(cell)) table->cells[column] = cell;
  return table->cells;
}

const char *const *tgi_cells_of(csv_table *table, int row) { return cells_of_row(table, &table->rows[row]); }

bool tgi_refuse_cell(const csv_table *table, int row, int column, const char *format, ...) {
  char cause[MESSAGE_BYTES / 2], name[sizeof(shown_text) + 8] = "";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  if (table->header) snprintf(name, sizeof name, " (%s)", SHOWN(table->columns[column].name));
  return tgi_refuse_file(&table->in, "line %d, column %d%s: %s", table->rows[row].line, column + 1, name, cause);
}

static bool could_be_several(const csv_table *table, const char *cell) {
  return table->end == 1 && strpbrk(cell, " :;\t|");
}

static const char *remedy_for(const csv_table *table, int row, int column, const char *cell) {
  const cell_kind kind = tgi_cell_kind(cell);
  if (could_be_several(table, cell)) return "if it is several cells, set the option delimiter";
  if (table->columns[column].is_text) return "leave this column of text out, or read it with tg_read_csv_classes";
  if (kind == MISSING_CELL) return "fill in the value or remove the row";
  if (row == 0 && !table->header && !table->options.header) return "if this row is the header, set the option header";
  if (row <= MOST_NOTES && !table->header && !table->options.header && kind == WORD_CELL) {
    return "correct it, or if this row is the header, set the option skip_lines to the lines above it";
  }
  return kind == WORD_CELL ? "correct it or remove the row" : "save it as a plain number, with no unit or symbol";
}

bool tgi_number_in(const csv_table *table, int row, int column, const char *cell, plain_number *number) {
  const csv_column *of = &table->columns[column];
  if (of->decimal && tgi_plain_number(cell, of->decimal, number)) return true;
  if (!*cell) return tgi_refuse_cell(table, row, column, "the cell is empty; fill it in or remove the row");
  const unsigned evidence = tgi_decimal_evidence(cell);
  if (evidence == SAYS_NOTHING) return tgi_plain_number(cell, '.', number);
  if (!evidence) {
    return tgi_refuse_cell(table, row, column, "\"%s\" is not a number; %s", SHOWN(cell),
                           remedy_for(table, row, column, cell));
  }
  if (evidence == SAYS_EITHER) {
    return tgi_refuse_cell(table, row, column,
                           "the mark in \"%s\" could be a decimal or a thousands one; set the option decimal", cell);
  }
  return tgi_refuse_cell(table, row, column, "\"%s\" does not have the decimal %s that %s", SHOWN(cell),
                         of->decimal == '.' ? "point" : "comma",
                         table->options.decimal ? "the option decimal asks for" : "the numbers above it have");
}

// ---- Columns ----

static bool name_columns(csv_table *table) {
  enum { NUMBER_BYTES = 12 };
  char *numbers = tgi_csv_memory(table, table->end, NUMBER_BYTES);
  if (!numbers) return false;
  const char *const *names = table->header ? cells_of_row(table, table->header) : NULL;
  for (int column = table->first; column < table->end; column++, numbers += NUMBER_BYTES) {
    snprintf(numbers, NUMBER_BYTES, "%d", column - table->first + 1);
    table->columns[column].name = names && *names[column] ? names[column] : numbers;
  }
  return true;
}

static bool refuse_name(const csv_table *table, const char *name) {
  if (!table->header) {
    return tgi_refuse_file(&table->in, "there is no column \"%s\": the file has no header, so they are \"1\" to \"%d\"",
                           SHOWN(name), table->end - table->first);
  }
  char list[300 + sizeof(shown_text) + 8] = "", *end = list;
  int column = table->first;
  for (; column < table->end && end < list + 300; column++) {
    end += sprintf(end, "%s\"%s\"", end > list ? ", " : "", SHOWN(table->columns[column].name));
  }
  const char *more = column < table->end ? "..." : "";
  if (could_be_several(table, table->header->cells)) more = "; if that is several names, set the option delimiter";
  return tgi_refuse_file(&table->in, "there is no column \"%s\"; the header at line %d has %s%s", SHOWN(name),
                         table->header->line, list, more);
}

// The exact spelling wins, so that "x" and "X" can be told apart.
static bool find_column(const csv_table *table, const char *name, int *found) {
  int (*const comparisons[])(const char *, const char *) = {strcmp, tgi_compare_caseless, tgi_compare_to_name};
  *found = -1;
  for (int i = 0; i < 3 && *found < 0; i++) {
    for (int column = table->first; column < table->end; column++) {
      if (comparisons[i](table->columns[column].name, name) != 0) continue;
      if (*found >= 0) {
        return tgi_refuse_file(&table->in, "columns %d and %d are both called \"%s\"; rename one", *found + 1,
                               column + 1, SHOWN(name));
      }
      *found = column;
    }
  }
  return *found >= 0 || refuse_name(table, name);
}

static bool choose_columns(csv_table *table) {
  const char *const *names = table->options.columns;
  table->chosen_count = names ? table->options.column_count : table->end - table->first;
  table->chosen = tgi_csv_memory(table, table->chosen_count, sizeof *table->chosen);
  for (int i = 0; table->chosen && i < table->chosen_count; i++) {
    table->chosen[i] = table->first + i;
    if (names && !find_column(table, names[i], &table->chosen[i])) return false;
  }
  return table->chosen != NULL;
}

static char mark_shown_by(unsigned evidence) {
  evidence &= SAYS_POINT | SAYS_COMMA;
  return evidence == SAYS_POINT ? '.' : evidence == SAYS_COMMA ? ',' : 0;
}

// A column's decimal mark is the first that it shows, or else the one that all the columns of numbers agree on.
// Where nothing shows it, 1.234 has a decimal point only if commas part the cells and 1,234 is nowhere.
static bool survey_columns(csv_table *table) {
  int *words = tgi_csv_memory(table, table->end, sizeof *words);  // less the numbers and the like
  if (!words) return false;
  bool doubtful_comma = false;
  for (int row = 0; row < table->row_count; row++) {
    const char *const *cells = tgi_cells_of(table, row);
    for (int column = table->first; column < table->end; column++) {
      csv_column *of = &table->columns[column];
      const unsigned evidence = tgi_decimal_evidence(cells[column]);
      const cell_kind kind = evidence ? NUMBER_CELL : tgi_cell_kind(cells[column]);
      words[column] += (kind == WORD_CELL || kind == MEASURE_CELL) - (kind == NUMBER_CELL || kind == DECORATED_CELL);
      doubtful_comma |= evidence == SAYS_EITHER && strchr(cells[column], ',');
      of->evidence |= evidence;
      if (!of->decimal) of->decimal = mark_shown_by(evidence);
    }
  }
  unsigned all = 0;
  for (int column = table->first; column < table->end; column++) {
    table->columns[column].is_text = words[column] > 0;
    if (words[column] <= 0) all |= table->columns[column].evidence;
  }
  char usual = mark_shown_by(all);
  if (!(all & SAYS_COMMA) && !doubtful_comma && table->delimiter == ',') usual = '.';
  for (csv_column *of = table->columns + table->first; of < table->columns + table->end; of++) {
    of->decimal = table->options.decimal ? table->options.decimal : of->decimal ? of->decimal : usual;
  }
  return true;
}

// ---- The table ----

// Numbers as in C, and letters as in Unicode. Where that locale is not installed, only ASCII letters have a case.
static bool set_locale(csv_table *table) {
  table->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  if (!table->locale) table->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (table->locale) table->callers_locale = uselocale(table->locale);
  if (!table->locale) tgi_fail(table->in.tape, TG_ERROR_MEMORY, "out of memory for a locale");
  return table->locale != (locale_t)0;
}

bool tgi_open_csv(csv_table *table, tg_tape *tape, const char *path, tg_csv_options options) {
  *table = (csv_table){.options = options};
  const char *problem = bad_option(&options);
  if (problem) tgi_fail(tape, TG_ERROR_ARGUMENT, "the option %s", problem);
  if (!tgi_open_reader(&table->in, tape, path, true)) return false;
  if (!set_locale(table) || !tgi_read_csv_text(table) || !tgi_find_table(table)) return false;
  table->columns = tgi_csv_memory(table, table->end, sizeof *table->columns);
  table->cells = table->columns ? tgi_csv_memory(table, table->end, sizeof *table->cells) : NULL;
  return table->cells && name_columns(table) && choose_columns(table) && survey_columns(table);
}

void tgi_close_csv(csv_table *table) {
  if (table->locale) {
    uselocale(table->callers_locale);
    freelocale(table->locale);
  }
  tgi_free_csv_memory(table);
  tgi_close_reader(&table->in);
}

// ---- Names for the caller: the pointers, and then the texts ----

const char **tgi_new_names(tg_tape *tape, int count, size_t bytes) {
  const node *room = tgi_new_constant(tape, TG_U8, &TG_DIMS((int64_t)(count * sizeof(char *) + bytes)));
  return room ? room->data : NULL;
}

void tgi_keep_name(const char **names, int count, int index, const char *name) {
  char *place = index ? (char *)next_cell(names[index - 1]) : (char *)(names + count);
  names[index] = memcpy(place, name, strlen(name) + 1);
}
