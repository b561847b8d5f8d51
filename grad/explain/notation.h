// How a textbook writes each operation, and where it needs parentheses.
#pragma once

#include "grad/explain/words.h"

typedef enum {
  BINDS_CHOICE,  // a if c else b
  BINDS_LOGIC,
  BINDS_COMPARISON,
  BINDS_SUM,
  BINDS_NEGATIVE,
  BINDS_PRODUCT,
  BINDS_FUNCTION,  // ln 10
  BINDS_POWER,
  BINDS_ATOM,
} binding;

// A formula, and how tightly its outermost operator holds it together.
typedef struct {
  const char *text;
  binding binds;
} term;

// The term's text, in parentheses if it binds less tightly than `least`.
const char *tgi_enclose(words *w, term x, binding least);

// A label, which may itself be a formula such as "2/sqrt(pi)".
term tgi_write_name(const char *name);
// "name(a, b)"
term tgi_write_call(words *w, const char *name, const term *operands, int count);
// An elementwise operation in its own notation, such as "a + b", or else as a call.
term tgi_write_operation(words *w, const char *name, const term *operands, int count);
