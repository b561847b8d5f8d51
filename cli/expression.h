// Reads what a student types, and records it on a tape in f64. docs/cli.md gives the language.
#pragma once

#include "tapegrad.h"

enum { MOST_TEXT_BYTES = 8192, MOST_NESTING = 100, MOST_NAME_BYTES = 32, MOST_ASSIGNMENTS = 32 };

// What is wrong, and which bytes of the text are at fault.
typedef struct {
  int start, length;
  char message[512];
} mistake;

// x=2, x=[1,2,3] or x=-3..3
typedef struct {
  char name[MOST_NAME_BYTES + 1];
  tg_tensor value;
  tg_tensor end;  // of a range, or else TG_NONE
  bool used;      // set by read_expression
} assignment;

typedef struct {
  assignment at[MOST_ASSIGNMENTS];
  int count;
} assignments;

// Each returns false, with *problem filled, for a mistake in the text or an error on the tape, which it clears.

// Reads "x=2 y = pi/4, z=[1,2]". The values are constants.
bool read_assignments(tg_tape *tape, const char *text, assignments *given, mistake *problem);
// Reads "log10(x) * y" or "f(x) = x^2", where each name stands for its given value. The result is f64.
bool read_expression(tg_tape *tape, const char *text, assignments *given, tg_tensor *result, mistake *problem);
// Whether an expression that has been read starts with "loss =" or "f(x) =". If so, `name` gets the loss or f.
bool read_result_name(const char *text, char name[MOST_NAME_BYTES + 1]);

// Writes the message, then the text with a caret under the mistake.
void print_mistake(const char *text, const mistake *problem, FILE *out);
