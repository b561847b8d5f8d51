// What the text of one CSV cell is. These need the thread's locale to be the one that tgi_open_csv sets.
#pragma once

#include <stdbool.h>

typedef enum {
  EMPTY_CELL,
  NUMBER_CELL,     // with a decimal point or a decimal comma
  MISSING_CELL,    // NA, null, nan, ?, #DIV/0!
  DECORATED_CELL,  // digits and no letters: $5, 12%, 2024-01-31
  MEASURE_CELL,    // a digit first, then letters: 5 kg, 2nd
  WORD_CELL,
} cell_kind;
cell_kind tgi_cell_kind(const char *cell);

// What a number shows about the decimal mark: 1.5 and 1,234,567 say a point, 1,5 a comma, 1.234 could be either.
enum { SAYS_POINT = 1, SAYS_COMMA = 2, SAYS_EITHER = 4, SAYS_NOTHING = 8 };
// One of those, or 0 if the cell is not a number.
unsigned tgi_decimal_evidence(const char *cell);

// A number as strtod takes it.
enum { LONGEST_NUMBER = 400 };
typedef struct {
  char text[LONGEST_NUMBER + 1];
  bool is_whole;  // digits alone, after any sign
} plain_number;
// False if the cell is not a number with this decimal mark. Thousands may be set apart by the other mark, a space or '.
bool tgi_plain_number(const char *cell, char decimal, plain_number *number);

// As strcmp, with letters in either case equal.
int tgi_compare_caseless(const char *a, const char *b);
// The same for a header's cell and a name. The cell may start with a #, which NumPy writes before a header.
int tgi_compare_to_name(const char *cell, const char *name);
