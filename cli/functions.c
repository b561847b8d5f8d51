#include "cli/functions.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMPARED = 40 };

// tg_explain writes tanh's slope with it.
static tg_tensor sech(tg_tensor x) { return tg_reciprocal(tg_cosh(x)); }

static const struct {
  const char *name;
  tg_tensor (*call)(tg_tensor);
} EXTRAS[] = {{"sum", tg_sum}, {"mean", tg_mean}, {"sech", sech}};
enum { EXTRA_COUNT = sizeof EXTRAS / sizeof *EXTRAS };

static const char *const OTHER_NAMES[][2] = {
    {"ln", "log"},       {"max", "maximum"},   {"min", "minimum"},      {"arcsin", "asin"},   {"arccos", "acos"},
    {"arctan", "atan"},  {"arctan2", "atan2"}, {"arcsinh", "asinh"},    {"arccosh", "acosh"}, {"arctanh", "atanh"},
    {"arsinh", "asinh"}, {"arcosh", "acosh"},  {"artanh", "atanh"},     {"sgn", "sign"},      {"fabs", "abs"},
    {"power", "pow"},    {"clip", "clamp"},    {"logistic", "sigmoid"}, {"σ", "sigmoid"},
};

static int by_name(const void *a, const void *b) {
  return strcmp(((const tg_elementwise_info *)a)->name, ((const tg_elementwise_info *)b)->name);
}

void list_functions(function_table *table) {
  const int room = MOST_FUNCTIONS - EXTRA_COUNT, found = tg_elementwise_list(table->at, room);
  table->count = found < room ? found : room;
  for (int i = 0; i < EXTRA_COUNT; i++) table->at[table->count++] = (tg_elementwise_info){EXTRAS[i].name, 1, 0};
  qsort(table->at, (size_t)table->count, sizeof *table->at, by_name);
}

static int find_extra(const char *name) {
  for (int i = 0; i < EXTRA_COUNT; i++) {
    if (strcmp(EXTRAS[i].name, name) == 0) return i;
  }
  return -1;
}

bool is_extra_function(const char *name) { return find_extra(name) >= 0; }

const tg_elementwise_info *find_function(const function_table *table, token name) {
  for (size_t i = 0; i < sizeof OTHER_NAMES / sizeof *OTHER_NAMES; i++) {
    if (is_word(name, OTHER_NAMES[i][0])) name = read_token(OTHER_NAMES[i][1]);
  }
  for (int i = 0; i < table->count; i++) {
    if (is_word(name, table->at[i].name)) return &table->at[i];
  }
  return NULL;
}

tg_tensor call_function(const char *name, const tg_tensor *arguments, int count) {
  // A comparison counts as 0 or 1 in f64. Left to the library, it would become an integer or an f32.
  tg_tensor cast[MOST_ARGUMENTS] = {0};
  for (int i = 0; i < count; i++) {
    const bool takes_truth = strncmp(name, "logical_", 8) == 0 || (i == 0 && strcmp(name, "where") == 0);
    cast[i] = takes_truth ? arguments[i] : tg_cast(arguments[i], TG_F64);
  }
  return is_extra_function(name) ? EXTRAS[find_extra(name)].call(cast[0]) : tg_elementwise(name, cast, count);
}

static bool same_letter(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }
static int least(int a, int b) { return a < b ? a : b; }

int typing_distance(token typed, const char *known) {
  const int rows = typed.length, columns = (int)strlen(known);
  if (rows > LONGEST_COMPARED || columns > LONGEST_COMPARED) return INT_MAX;
  int cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {0};  // between the first i and the first j letters
  for (int i = 0; i <= rows; i++) {
    for (int j = 0; j <= columns; j++) {
      cost[i][j] = i + j;
      if (!i || !j) continue;
      cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                         cost[i - 1][j - 1] + !same_letter(typed.start[i - 1], known[j - 1]));
      if (i > 1 && j > 1 && same_letter(typed.start[i - 1], known[j - 2]) &&
          same_letter(typed.start[i - 2], known[j - 1])) {
        cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[rows][columns];
}
