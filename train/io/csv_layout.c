// Finding the table in a CSV file: its delimiter, its width, any title above it, and whether it has a header.
// The first SAMPLE_ROWS rows decide. Where they could be read two ways, that is an error.
#include <stdlib.h>

#include "engine/shape.h"
#include "train/io/csv.h"

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `cell` and `column`
#define FOR_EACH_CELL(cell, column, row)         \
  for (int column = 0, once = 1; once; once = 0) \
    for (const char *cell = (row)->cells; column < (row)->count; column++, cell = next_cell(cell))
// NOLINTEND(bugprone-macro-parentheses)

static int sample_size(const csv_table *table) { return (int)smaller(table->row_count, SAMPLE_ROWS); }

// ---- The delimiter and the width ----

typedef struct {
  int count;      // of cells in the usual row
  int64_t score;  // those rows, and the numbers in them
} usual_row;

// Splitting at commas would make several numbers of 1,234,567, so it counts as that many. "1," is a number and the
// start of a delimiter.
static int numbers_in(const char *cell) {
  if (!tgi_decimal_evidence(cell) || cell[strlen(cell) - 1] == ',') return 0;
  int count = 1;
  for (; *cell; cell++) count += *cell == ',';
  return count;
}

static usual_row find_usual_row(const csv_table *table) {
  const int size = sample_size(table);
  int numbers[SAMPLE_ROWS] = {0};
  for (int i = 0; i < size; i++) {
    FOR_EACH_CELL(cell, column, &table->rows[i]) numbers[i] += numbers_in(cell);
  }
  usual_row best = {0};
  int most_votes = 0;
  for (int i = 0; i < size; i++) {
    usual_row like = {table->rows[i].count};
    int votes = 0;  // a row with a number in it outvotes any number of titles
    for (int j = 0; j < size; j++) {
      if (!like.count || table->rows[j].count != like.count) continue;
      votes += numbers[j] ? SAMPLE_ROWS : 1;
      like.score += 1 + numbers[j];
    }
    if (votes > most_votes || (votes == most_votes && like.count > best.count)) most_votes = votes, best = like;
  }
  return best;
}

// Whether rows split at commas could instead be one column of numbers with decimal commas, as "1,5" could.
static bool could_be_one_column(const csv_row *rows, int count) {
  for (const csv_row *row = rows; row < rows + count; row++) {
    if (row->fault || row->count > 2) return false;
    char joined[2 * LONGEST_NUMBER];
    snprintf(joined, sizeof joined, "%s,%s", row->cells, row->count == 2 ? next_cell(row->cells) : "0");
    if (!(tgi_decimal_evidence(joined) & (SAYS_COMMA | SAYS_EITHER))) return false;
  }
  return true;
}

// A comma comes last, and so loses a tie: "1,5;2,5" is two numbers.
static char find_delimiter(csv_table *table) {
  const bool decimal_comma = table->options.decimal == ',';
  char best = decimal_comma ? ';' : ',';  // for a single column
  int64_t best_score = 0;
  for (const char *each = "\t;|,"; *each && tgi_split_rows(table, *each, SAMPLE_ROWS); each++) {
    const usual_row usual = find_usual_row(table);
    if (usual.count < 2 || usual.score <= best_score) continue;
    const int half = table->row_count / 2;
    if (*each == ',' && decimal_comma && could_be_one_column(table->rows + half, table->row_count - half)) continue;
    best = *each;
    best_score = usual.score;
  }
  return best;
}

static void find_sides(csv_table *table) {
  const int count = find_usual_row(table).count;
  table->first = count;
  for (const csv_row *row = table->rows; row < table->rows + sample_size(table); row++) {
    if (row->count != count) continue;
    table->end = (int)larger(table->end, row->end);
    // A title may stand to the left of the table.
    if (row->filled > 1 || table->first == count) table->first = (int)smaller(table->first, row->first);
  }
}

// ---- Kinds of row ----

static bool fits(const csv_table *table, const csv_row *row) {
  return !row->fault && row->count >= table->end && row->end <= table->end;
}

static const char *cell_at(const csv_row *row, int column) {
  const char *cell = row->cells;
  for (int i = 0; i < column; i++) cell = next_cell(cell);
  return cell;
}

// One text alone, over a wider table. But ",x" is a header whose first column has no name.
static bool is_title(const csv_table *table, const csv_row *row) {
  const int width = table->end - table->first;
  if (row->filled != 1 || width < 2 || (width == 2 && row->first == table->end - 1)) return false;
  const cell_kind kind = tgi_cell_kind(cell_at(row, row->first));
  return kind == WORD_CELL || kind == MEASURE_CELL;
}

// Marks the columns that hold numbers or the like in most of the later rows, which cannot be titles. False if none do.
static bool find_numeric_columns(const csv_table *table, int *numeric) {
  int fitting = 0;
  for (int i = 0; i < sample_size(table); i++) fitting += fits(table, &table->rows[i]);
  for (int i = sample_size(table) - 1, left = (int)larger(1, fitting / 2); i >= 0 && left; i--) {
    if (!fits(table, &table->rows[i])) continue;
    left--;
    FOR_EACH_CELL(cell, column, &table->rows[i]) {
      const cell_kind kind = tgi_cell_kind(cell);
      if (kind != EMPTY_CELL && kind != MISSING_CELL) numeric[column] += kind == WORD_CELL ? -1 : 2;
    }
  }
  bool any = false;
  for (int column = 0; column < table->end; column++) any |= numeric[column] = numeric[column] > 0;
  return any;
}

// By what it has in the numeric columns. A MIXED_ROW has both words and numbers there.
typedef enum { OTHER_ROW, HEADER_ROW, DATA_ROW, MIXED_ROW } row_kind;

static row_kind kind_of_row(const csv_table *table, const int *numeric, const csv_row *row) {
  if (!fits(table, row) || is_title(table, row)) return OTHER_ROW;
  bool words = false, numbers = false;
  FOR_EACH_CELL(cell, column, row) {
    if (!*cell || !numeric[column]) continue;
    const cell_kind kind = tgi_cell_kind(cell);
    words |= kind == WORD_CELL;
    numbers |= kind == NUMBER_CELL;
  }
  if (words) return numbers ? MIXED_ROW : HEADER_ROW;
  return row->filled > 1 || table->end - table->first == 1 ? DATA_ROW : OTHER_ROW;
}

// ---- The header ----

static const csv_row *first_below_titles(const csv_table *table, bool must_fit) {
  const csv_row *row = table->rows, *last = row + sample_size(table) - 1;
  while (row < last && (is_title(table, row) || (must_fit && !fits(table, row)))) row++;
  return row;
}

static bool has_cell(const csv_row *row, const char *name) {
  FOR_EACH_CELL(cell, column, row) {
    if (tgi_compare_to_name(cell, name) == 0) return true;
  }
  return false;
}

// The first name that the caller chose. One that could be a column's number shows nothing.
static const char *chosen_name(const csv_table *table) {
  for (int i = 0; i < table->options.column_count; i++) {
    const char *name = table->options.columns[i];
    if (name[strspn(name, "0123456789")] || strtoll(name, NULL, 10) > table->end) return name;
  }
  return NULL;
}

// A row of words is best, even below a few notes. Otherwise it may look like data, as "place,2019,2020" does, but only
// if no row above it looks like a header or data.
static const csv_row *row_with_name(const csv_table *table, const int *numeric, const char *name) {
  const csv_row *like_data = NULL;
  bool below_words = false, below_header = false;  // which is a full row of words
  int notes = 0;
  for (const csv_row *row = table->rows; name && row < table->rows + sample_size(table); row++) {
    const row_kind kind = kind_of_row(table, numeric, row);
    if (kind != OTHER_ROW && has_cell(row, name)) {
      if (kind == HEADER_ROW) return row;
      if (!like_data && !below_words && !notes) like_data = row;
    }
    if (kind == DATA_ROW && (below_header || ++notes > MOST_NOTES)) break;
    below_words |= kind == HEADER_ROW;
    below_header |= kind == HEADER_ROW && row->filled == table->end - table->first;
  }
  return like_data;
}

// Whether two rows have the same text in some column.
static bool share_a_cell(const csv_table *table, const csv_row *a, const csv_row *b) {
  if (!fits(table, a) || !fits(table, b)) return false;
  const char *other = b->cells;
  FOR_EACH_CELL(cell, column, a) {
    if (column == table->end) break;
    if (*cell && strcmp(cell, other) == 0) return true;
    other = next_cell(other);
  }
  return false;
}

// Labels recur, and names do not.
static bool recurs(const csv_table *table, const csv_row *top) {
  for (const csv_row *row = top + 1; row < table->rows + sample_size(table); row++) {
    if (share_a_cell(table, top, row)) return true;
  }
  return false;
}

static bool refuse_first_row(const csv_table *table, const csv_row *row, const char *because) {
  return tgi_refuse_file(
      &table->in, "line %d could be a header or data, since %s; set the option header, or choose columns by name",
      row->line, because);
}

static bool find_header_over_text(csv_table *table) {
  enum { ENOUGH_REPEATS = 10 };
  const csv_row *top = first_below_titles(table, true), *end = table->rows + sample_size(table);
  if (recurs(table, top)) return true;
  int repeats = 0;
  for (const csv_row *row = top + 2; row < end; row++) repeats += share_a_cell(table, row - 1, row);
  if (top + 1 == end || repeats >= ENOUGH_REPEATS) table->header = top;
  return table->header || refuse_first_row(table, top, "no column holds numbers");
}

// 0,1,2... over fractions is how pandas names columns that have no names.
static bool could_be_numbered(const csv_table *table, const csv_row *row) {
  if (table->end < 3 || row + 1 == table->rows + table->row_count || !fits(table, row) || !fits(table, row + 1)) {
    return false;
  }
  const char *below = row[1].cells;
  FOR_EACH_CELL(cell, column, row) {
    char number[16];
    snprintf(number, sizeof number, "%d", column);
    if (column == table->end) break;
    if (strcmp(cell, number) != 0 || !strpbrk(below, ".,")) return false;
    below = next_cell(below);
  }
  return true;
}

static bool check_without_header(const csv_table *table, const int *numeric) {
  const csv_row *top = first_below_titles(table, false);
  if (kind_of_row(table, numeric, top) == MIXED_ROW) {
    return refuse_first_row(table, top, "it has both words and numbers above columns of numbers");
  }
  if (could_be_numbered(table, top)) return refuse_first_row(table, top, "it counts from 0");
  if (top == table->rows || table->delimiter != ',' || table->options.delimiter || table->options.decimal ||
      top[-1].count > 1 || !could_be_one_column(top, sample_size(table) - (int)(top - table->rows))) {
    return true;
  }
  return tgi_refuse_file(&table->in,
                         "line %d could be a title over two columns, or the header of one with decimal commas; set the "
                         "option decimal to '.' or ','",
                         top[-1].line);
}

// The header is the last row of words before the data. A full row of words just above it could be the header too.
// A few rows like data may be notes above it, if it has more cells than they do.
static bool find_header_over_numbers(csv_table *table, const int *numeric) {
  const csv_row *rival = NULL, *header = NULL;
  int notes = 0, widest_note = 0;
  for (const csv_row *row = table->rows; row < table->rows + sample_size(table); row++) {
    const row_kind kind = kind_of_row(table, numeric, row);
    if (kind == DATA_ROW && (header || ++notes > MOST_NOTES)) break;
    if (kind == DATA_ROW) widest_note = (int)larger(widest_note, row->filled);
    if (kind == HEADER_ROW && row->filled > widest_note) rival = header, header = row;
  }
  table->header = header;
  if (!header) return check_without_header(table, numeric);
  if (recurs(table, header)) return refuse_first_row(table, header, "a later row has one of its cells too");
  if (!rival || rival->filled < header->filled || (rival + 1 == header && rival->line + 1 < header->line)) return true;
  if (table->end - table->first == 1 && strchr(cell_at(rival, rival->first), ' ')) return true;
  return tgi_refuse_file(&table->in,
                         "line %d and line %d could each be the header; set the option skip_lines if the first is a "
                         "title, or remove the second if it holds no numbers",
                         rival->line, header->line);
}

static bool find_header(csv_table *table) {
  if (table->options.header == TG_CSV_NO) return true;
  int *numeric = tgi_csv_memory(table, table->end, sizeof *numeric);
  if (!numeric) return false;
  const bool has_numbers = find_numeric_columns(table, numeric);
  table->header = row_with_name(table, numeric, chosen_name(table));
  if (!table->header && table->options.header == TG_CSV_YES) table->header = first_below_titles(table, true);
  if (table->header) return true;
  return has_numbers ? find_header_over_numbers(table, numeric) : find_header_over_text(table);
}

// ---- The whole ----

static bool check_row(const csv_table *table, const csv_row *row) {
  const reader *in = &table->in;
  switch (row->fault) {
    case STRAY_QUOTE:
      return tgi_refuse_file(in, "line %d has a stray quote; put its cell in quotes and double that one", row->line);
    case OPEN_QUOTE:
      return tgi_refuse_file(in, "line %d opens a quote that is not closed at the end of a cell", row->line);
    case TOO_LONG:
      return tgi_refuse_file(in, "the row at line %d is longer than 16 MiB; is a quote left open?", row->line);
    case WELL_FORMED:
      break;
  }
  if (fits(table, row)) return true;
  const int count = row->count < table->end ? row->count : row->end;
  const char *remedy = row < table->rows + 1 && !table->header ? "; if it is a title, set the option skip_lines" : "";
  if (table->delimiter == ',' && count + table->end == 3 && could_be_one_column(row, 1)) {
    remedy = "; if the commas are decimal ones, set the option decimal";
  }
  return tgi_refuse_file(in, "line %d has %d cell%s, but the table has %d column%s%s", row->line, count,
                         count == 1 ? "" : "s", table->end, table->end == 1 ? "" : "s", remedy);
}

static bool means_total(const char *cell) {
  static const char *const WORDS[] = {"total", "totals", "sum", "grand total"};
  char word[16];
  snprintf(word, sizeof word, "%s", cell);
  char *colon = strchr(word, ':');
  if (colon && !colon[1]) *colon = '\0';
  for (size_t i = 0; i < sizeof WORDS / sizeof *WORDS; i++) {
    if (tgi_compare_caseless(word, WORDS[i]) == 0) return true;
  }
  return false;
}

// A spreadsheet's row of totals would pass for data if its label is in a column that is not read.
static bool check_no_total(const csv_table *table) {
  const csv_row *last = &table->rows[table->row_count - 1];
  const char *word = cell_at(last, last->first);
  if (!means_total(word)) return true;
  for (const csv_row *row = table->rows; row < last; row++) {
    if (strcmp(cell_at(row, last->first), word) == 0) return true;
  }
  return tgi_refuse_file(&table->in, "line %d is a row of totals, \"%s\"; remove it", last->line, word);
}

bool tgi_find_table(csv_table *table) {
  table->delimiter = table->options.delimiter ? table->options.delimiter : find_delimiter(table);
  if (failed(table->in.tape) || !tgi_split_rows(table, table->delimiter, MOST_ROWS)) return false;
  if (!table->row_count) return tgi_refuse_file(&table->in, "it has no rows");
  find_sides(table);
  if (!table->end) return check_row(table, table->rows);
  if (table->end > MOST_COLUMNS) {
    return tgi_refuse_file(&table->in, "it has %d columns; the limit is %d", table->end, MOST_COLUMNS);
  }
  if (!find_header(table) || (table->header && !check_row(table, table->header))) return false;

  const ptrdiff_t above = (table->header ? table->header + 1 : first_below_titles(table, false)) - table->rows;
  table->rows += above;
  table->row_count -= (int)above;
  if (!table->row_count) return tgi_refuse_file(&table->in, "it has no data below line %d", table->rows[-1].line);
  table->first = table->header ? table->header->first : table->end;
  for (const csv_row *row = table->rows; row < table->rows + table->row_count; row++) {
    if (!check_row(table, row)) return false;
    table->first = (int)smaller(table->first, row->first);
  }
  return check_no_total(table);
}
