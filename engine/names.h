// Finds parameters and states by name, in constant time.
#pragma once

#include "engine/tape.h"

// One name of a variable. It stays where it is for as long as it is in the table.
typedef struct name_entry name_entry;
struct name_entry {
  const char *text;
  variable *of;
  name_entry *next;  // in its bucket
  name_entry *tied;  // the variable's next name
};

// False if memory ran out.
bool tgi_add_name(tg_tape *tape, name_entry *entry);
void tgi_remove_name(tg_tape *tape, const name_entry *entry);
void tgi_free_names(tg_tape *tape);

// The parameter or state with this name, or null.
variable *tgi_find_variable(const tg_tape *tape, const char *name);

// What follows `prefix` in a name, or null if the name does not start with it. A prefix stands for whole parts of a
// name, with or without the dot that ends them. Null or "" starts every name.
const char *tgi_after_prefix(const char *name, const char *prefix);
