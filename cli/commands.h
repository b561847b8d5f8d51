// The subcommands. Each returns the program's exit status.
#pragma once

#include "cli/expression.h"

enum { EXIT_CHECK_FAILED = 1, EXIT_MISTAKE = 2, MOST_ORDER = 6 };

typedef struct {
  tg_tape *tape;
  const char *expression;
  assignments given;  // as labelled variables
  tg_explain_format format;
  int order;  // 0 if it was not asked for
  bool has_order;
} request;

int explain_command(request *asked);
int check_command(request *asked);
int plot_command(request *asked);
int ops_command(request *asked);

// Records the expression at the given values. False, with the mistake on stderr, if it cannot.
bool evaluate(request *asked, tg_tensor *result);
// Says what is wrong on stderr, and returns EXIT_MISTAKE.
int refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Six significant digits, as tg_explain writes them.
typedef struct {
  char text[16];
} number_text;
number_text six_digits(double value);
