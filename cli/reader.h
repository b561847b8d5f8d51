// The state of reading one text, and what is said when it goes wrong.
#pragma once

#include "cli/expression.h"
#include "cli/functions.h"

typedef struct {
  tg_tape *tape;
  const char *text;
  token next, last;  // the token to read, and the one before it
  function_table functions;
  assignments *given;  // null while the values themselves are being read
  int depth, names_read;
  bool inside_bars;  // so that the next | closes rather than opens
  tg_tensor pi, e;   // made when first used
  mistake *problem;
  bool failed;
} reader;

// Each keeps the first mistake, makes the text seem to end there, and returns TG_NONE.
tg_tensor complain(reader *r, token at, const char *format, ...) __attribute__((format(printf, 3, 4)));
// The next token is not what may follow a value. `wanted` is what could, such as "\")\"".
tg_tensor complain_after_value(reader *r, const char *wanted);
// The next token does not start a value.
tg_tensor complain_of_no_value(reader *r);
tg_tensor complain_of_name(reader *r, token name);

// The given value of this name, in its own case or else in any. Null if it has none.
assignment *find_given(const reader *r, token name);
