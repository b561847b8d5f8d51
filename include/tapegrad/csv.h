// Tables in CSV files. docs/csv.md has the forms that are read.
//
// A file that is missing, damaged or past a limit is TG_ERROR_FILE, with its path and the cause in the message. A null
// path is TG_ERROR_ARGUMENT. Only regular files are read, not pipes. What a reader returns is a constant on the tape.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// A list of texts. One that a call returns lives as long as a tensor made by that call would.
typedef struct {
  const char *const *at;
  int count;
} tg_names;

// By default the file decides, and where it could be read either way that is an error which names the option.
typedef enum { TG_CSV_DETECT, TG_CSV_YES, TG_CSV_NO } tg_csv_choice;

typedef struct {
  const char *const *columns;  // by header name in any letter case, or "1", "2"... with no header; all by default
  int column_count;
  char delimiter;             // by default comma, semicolon, tab, bar or runs of spaces, as the file has it
  char decimal;               // '.' or ','; by default as the file has it
  tg_csv_choice header;       // whether the first row of the table holds names
  int skip_lines;             // at the top of the file; a title is passed over without this
  tg_csv_choice ignore_case;  // whether the labels "Yes" and "yes" are one class
  tg_names classes;           // the classes in order, such as those of the training file; by default the labels, sorted
  const char *encoding;       // iconv's name for it, such as "windows-1252" or "UTF-16"; by default UTF-8
  tg_csv_choice totals;       // whether the last row holds totals, and is left out; by default such a row is an error
} tg_csv_options;

// The chosen columns of a CSV file, plain or gzipped, as numbers: [rows, columns]. Every line below the header is
// blank, a row of the result or an error. An empty cell, or one that is not a number that `dtype` holds, is
// TG_ERROR_FILE with its line and column.
tg_tensor tg_read_csv(tg_tape *tape, const char *path, tg_dtype dtype, tg_csv_options options);

// One column of labels, text or numbers, as class numbers: [rows], i64. If `classes` is not null it receives their
// names (none on error), in UTF-8. options.columns is not used.
tg_tensor tg_read_csv_classes(tg_tape *tape, const char *path, const char *column, tg_csv_options options,
                              tg_names *classes);

typedef struct {
  tg_names names;       // as the header spells them
  const bool *is_text;  // for each column: most of its cells are words, so tg_read_csv_classes is its reader
  int64_t rows;
} tg_csv_columns;
// Describes the chosen columns; all zero on error. The arrays live as long as a tensor made by this call would.
tg_csv_columns tg_read_csv_columns(tg_tape *tape, const char *path, tg_csv_options options);

TG_END_DECLARATIONS
