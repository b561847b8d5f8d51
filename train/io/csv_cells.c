// What the text of one CSV cell is.
#include <strings.h>
#include <wchar.h>
#include <wctype.h>

#include "train/io/csv.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool take(const char **at, const char *word) {
  if (**at != *word || strncmp(*at, word, strlen(word)) != 0) return false;
  *at += strlen(word);
  return true;
}

// Returns how many it copied.
static int copy_digits(const char **at, char **out) {
  int count = 0;
  for (; is_digit(**at); count++) *(*out)++ = *(*at)++;
  return count;
}

static void copy_sign(const char **at, char **out) {
  if (!take(at, "+") && (take(at, "-") || take(at, "\u2212"))) *(*out)++ = '-';
}

// Copies the groups of three digits that follow the first group. False if one has another length.
static bool copy_thousands(const char **at, char **out, char decimal) {
  const char *const separators[] = {decimal == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"};
  for (size_t i = 0; i < sizeof separators / sizeof *separators; i++) {
    if (!take(at, separators[i])) continue;
    do {
      if (copy_digits(at, out) != 3) return false;
    } while (take(at, separators[i]));
    break;
  }
  return true;
}

bool tgi_plain_number(const char *cell, char decimal, plain_number number) {
  if (strnlen(cell, LONGEST_NUMBER + 1) > LONGEST_NUMBER) return false;
  char *out = number;
  copy_sign(&cell, &out);
  const bool leading_zero = *cell == '0';
  int digits = copy_digits(&cell, &out);
  const bool may_be_grouped = digits >= 1 && digits <= 3 && !leading_zero && *cell && *cell != decimal;
  if (may_be_grouped && !copy_thousands(&cell, &out, decimal)) return false;
  if (*cell == decimal) {
    cell++;
    *out++ = '.';
    digits += copy_digits(&cell, &out);
  }
  if (*cell == 'e' || *cell == 'E') {
    *out++ = *cell++;
    copy_sign(&cell, &out);
    if (!copy_digits(&cell, &out)) return false;
  }
  *out = '\0';
  return digits && !*cell;
}

unsigned tgi_decimal_evidence(const char *cell) {
  plain_number number;
  const bool point = tgi_plain_number(cell, '.', number);
  if (!strpbrk(cell, ".,")) return point ? SAYS_NOTHING : 0;
  const bool comma = tgi_plain_number(cell, ',', number);
  return point && comma ? SAYS_EITHER : point ? SAYS_POINT : comma ? SAYS_COMMA : 0;
}

static bool means_missing(const char *cell) {
  static const char *const MARKS[] = {"na",   "n/a", "nan", "null", "none", "missing",  "inf",
                                      "-inf", "?",   "-",   "--",   ".",    "infinity", "-infinity"};
  for (size_t i = 0; i < sizeof MARKS / sizeof *MARKS; i++) {
    if (strcasecmp(cell, MARKS[i]) == 0) return true;
  }
  return *cell == '#' && (strcmp(cell, "#N/A") == 0 || strchr("!?", cell[strlen(cell) - 1]));  // a spreadsheet's errors
}

// Moves past one character, and returns it in lower case. A byte that is not UTF-8 lies beyond the last code point.
static wint_t next_folded(const char **at) {
  const unsigned char byte = (unsigned char)**at;
  wchar_t wide = byte;
  const size_t length = byte < 0x80 ? 1 : mbrtowc(&wide, *at, strnlen(*at, 4), &(mbstate_t){0});
  *at += length > 4 ? 1 : length;
  return length > 4 ? 0x200000U + byte : towlower(towupper((wint_t)wide));
}

cell_kind tgi_cell_kind(const char *cell) {
  if (!*cell) return EMPTY_CELL;
  if (tgi_decimal_evidence(cell)) return NUMBER_CELL;
  if (means_missing(cell)) return MISSING_CELL;
  bool has_letter = false;
  for (const char *at = cell; *at && !has_letter;) has_letter = iswalpha(next_folded(&at));
  if (!has_letter && strpbrk(cell, "0123456789")) return DECORATED_CELL;
  return is_digit(cell[*cell == '-']) ? MEASURE_CELL : WORD_CELL;
}

int tgi_compare_caseless(const char *a, const char *b) {
  for (;;) {
    const wint_t from_a = next_folded(&a), from_b = next_folded(&b);
    if (from_a != from_b || !from_a) return (from_a > from_b) - (from_a < from_b);
  }
}

int tgi_compare_to_name(const char *cell, const char *name) {
  if (*cell == '#' && *name != '#') cell += strspn(cell, "# ");
  return tgi_compare_caseless(cell, name);
}
