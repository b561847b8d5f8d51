// A CSV file in memory. csv_rows.c splits its text into rows, csv_layout.c finds the table among them, and
// csv_table.c works out its columns. A function that returns false or null has failed the tape.
#pragma once

#include <locale.h>
#include <string.h>

#include "tapegrad/csv.h"
#include "train/io/csv_cells.h"
#include "train/io/reader.h"

enum {
  LARGEST_CSV = 1 << 30,  // bytes, after gzip
  LONGEST_ROW = 16 << 20,
  MOST_ROWS = 50000000,
  MOST_COLUMNS = 1000000,
  SAMPLE_ROWS = 200,  // that show the layout
  MOST_NOTES = 10,    // above a header and like data, as "Exported,2024-01-31" is
};

typedef enum { WELL_FORMED, STRAY_QUOTE, OPEN_QUOTE, TOO_LONG } row_fault;

// A row that is not blank.
typedef struct {
  const char *cells;  // one string after another, trimmed and unquoted
  int line;           // where it starts
  int count, filled;  // of its cells, and of those that are not empty
  int first, end;     // the filled ones lie in [first, end)
  row_fault fault;    // a row that has one has no cells
} csv_row;

static inline const char *next_cell(const char *cell) { return cell + strlen(cell) + 1; }

typedef struct {
  const char *name;
  unsigned evidence;  // the SAYS_ values of its numbers
  char decimal;       // 0 if the file does not show which mark it is
  bool is_text;
} csv_column;

typedef struct csv_memory csv_memory;

typedef struct {
  reader in;
  tg_csv_options options;
  csv_memory *memory;
  locale_t locale, callers_locale;

  const char *text;  // from the first line that is not skipped
  size_t length;
  char *cell_space;
  csv_row *rows;  // once the table is open, its rows of data
  int row_count;

  char delimiter;
  const csv_row *header;  // or null
  int first, end;         // the table's columns in a row: empty ones on either side are left out

  csv_column *columns;  // [end]
  int *chosen;
  int chosen_count;
  const char **cells;  // [end], filled by tgi_cells_of
} csv_table;

// ---- csv_rows.c ----

// Zeroed memory that lasts until tgi_free_csv_memory.
void *tgi_csv_memory(csv_table *table, int64_t count, size_t element_size);
void tgi_free_csv_memory(csv_table *table);

bool tgi_read_csv_text(csv_table *table);
// Splits the text into table->rows, in place of any earlier ones, and stops after `most` of them.
bool tgi_split_rows(csv_table *table, char delimiter, int most);

// ---- csv_layout.c ----

// Sets delimiter, header, first and end, and leaves the rows of data in `rows`.
bool tgi_find_table(csv_table *table);

// ---- csv_table.c ----

// Whatever it returns, the table must be closed. Until then the thread has a locale that does not depend on the
// caller's.
bool tgi_open_csv(csv_table *table, tg_tape *tape, const char *path, tg_csv_options options);
void tgi_close_csv(csv_table *table);

// The cells of a row of data, until the next call.
const char *const *tgi_cells_of(csv_table *table, int row);
// "line 7, column 2 (age): <message>". Returns false.
bool tgi_refuse_cell(const csv_table *table, int row, int column, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));
// Reads a cell as a number, by its column's decimal mark.
bool tgi_number_in(const csv_table *table, int row, int column, const char *cell, plain_number *number);

// Room for `count` texts of `bytes` in all, in a new constant. Put them there in order with tgi_keep_name.
const char **tgi_new_names(tg_tape *tape, int count, size_t bytes);
void tgi_keep_name(const char **names, int count, int index, const char *name);
