// The functions that an expression can call: the library's elementwise operations, and a few more.
#pragma once

#include "cli/tokens.h"
#include "tapegrad.h"

enum { MOST_FUNCTIONS = 256, MOST_ARGUMENTS = 3 };

typedef struct {
  tg_elementwise_info at[MOST_FUNCTIONS];  // by name
  int count;
} function_table;
void list_functions(function_table *table);

// Whether it is sum, mean or another that is not one of the library's elementwise operations.
bool is_extra_function(const char *name);

// By its name or a common other one, such as ln, in any case. Null if there is none.
const tg_elementwise_info *find_function(const function_table *table, token name);
tg_tensor call_function(const char *name, const tg_tensor *arguments, int count);

// The fewest letters to add, drop, change or swap to turn a typed name into a known one, ignoring case.
int typing_distance(token typed, const char *known);
