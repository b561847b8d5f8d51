// A CSV file in memory. One rule holds: every line below the header is blank, a row of the result or an error.
// A function that returns false or null has failed the tape, except for those of csv_cells.c.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "engine/operation.h"
#include "tapegrad/csv.h"
#include "train/io/reader.h"

enum { MOST_ROWS = 50000000, SAMPLE_ROWS = 200, LONGEST_NUMBER = 400 };

// ---- csv_cells.c: what a cell's text is, in the locale that tgi_with_csv sets ----

// NA and #DIV/0! are missing. $5 and 2024-01-31 are decorated. 5 kg and 2nd are measures.
typedef enum { EMPTY_CELL, NUMBER_CELL, MISSING_CELL, DECORATED_CELL, MEASURE_CELL, WORD_CELL } cell_kind;
cell_kind tgi_cell_kind(const char *cell);

// What a number shows of the decimal mark: 1.5 and 1,234,567 a point, 1,5 a comma, 1.234 either. 0 if it is no number.
enum { SAYS_POINT = 1, SAYS_COMMA = 2, SAYS_EITHER = 4, SAYS_NOTHING = 8 };
unsigned tgi_decimal_evidence(const char *cell);

// Spells a number as strtod takes it. False if the cell is not one with this decimal mark.
typedef char plain_number[LONGEST_NUMBER + 1];
bool tgi_plain_number(const char *cell, char decimal, plain_number number);

int tgi_compare_caseless(const char *a, const char *b);
// The same for a header's cell, which may start with NumPy's #, and a name.
int tgi_compare_to_name(const char *cell, const char *name);

// ---- The table ----

enum { STRAY_QUOTE = 1, OPEN_QUOTE, TOO_LONG };

typedef struct {
  const char *cells;        // one string after another, trimmed and unquoted
  int line, count, filled;  // where it starts, its cells, and those that are not empty
  int first, end;           // the filled ones lie in [first, end)
  unsigned char fault;      // a row that has one has no cells
  bool starts_quoted, is_comment;
} csv_row;

static inline const char *next_cell(const char *cell) { return cell + strlen(cell) + 1; }

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `cell` and `column`
#define FOR_EACH_CELL(cell, column, row)         \
  for (int column = 0, once = 1; once; once = 0) \
    for (const char *cell = (row)->cells; column < (row)->end; column++, cell = next_cell(cell))
// NOLINTEND(bugprone-macro-parentheses)

typedef struct {
  const char *name, *cell;  // the cell, like the table's `line`, is that of the row last visited
  int words, values;        // how many cells are words, and how many are numbers or the like
  unsigned evidence;        // the SAYS_ values of its numbers
  char decimal;             // 0 if the file does not show which mark it is
  char number[12];          // its name if it has no other
} csv_column;

static inline bool holds_text(const csv_column *column) { return column->words > column->values; }

typedef struct {
  reader in;
  tg_csv_options options;
  struct csv_memory *memory;
  const char *text;  // from the first line that is not skipped
  char *cell_space, delimiter;
  csv_row *rows, *header;     // not the blank ones; once the table is found, `rows` are those of data
  int row_count, first, end;  // empty columns outside [first, end) are left out
  csv_column *columns;        // [end]
  int *chosen, chosen_count, line;
} csv_table;

#define REFUSE(table, ...) tgi_refuse_file(&(table)->in, __VA_ARGS__)

static inline bool fits(const csv_table *table, const csv_row *row) {
  return row->count >= table->end && row->end <= table->end;
}

void *tgi_csv_memory(csv_table *table, int64_t count, size_t element_size);  // zeroed
void tgi_free_csv_memory(tg_tape *tape, struct csv_memory **list);
bool tgi_read_csv_text(csv_table *table);
bool tgi_split_rows(csv_table *table, char delimiter, int most);  // in place of any earlier ones
bool tgi_find_table(csv_table *table);
bool tgi_check_no_totals(csv_table *table);

// ---- csv_table.c ----

// Finds the table in a file and returns what `read` makes of it. On error it leaves no tensor on the tape.
tg_tensor tgi_with_csv(tg_tape *tape, const char *path, tg_csv_options options,
                       const node *(*read)(csv_table *table, void *context), void *context);
void tgi_survey_columns(csv_table *table, const csv_row *from, const csv_row *to);
tg_names tgi_keep_names(tg_tape *tape, const char *const *names, int count);  // copies them into a constant
// Chooses the row whose cells the three functions below look at.
void tgi_visit_row(csv_table *table, const csv_row *row);
bool tgi_refuse_cell(const csv_table *table, int column, const char *format, ...) __attribute__((format(printf, 3, 4)));
bool tgi_check_text(const csv_table *table, int column);  // that it is not empty, and UTF-8
bool tgi_number_in(const csv_table *table, int column, plain_number number);
