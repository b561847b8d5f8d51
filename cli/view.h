// The expression as a function for the library to explain or plot.
#pragma once

#include "cli/commands.h"

typedef struct {
  tg_tensor inputs[MOST_ASSIGNMENTS];
  tg_view view;  // with a title, a name and any range
  char name[MOST_NAME_BYTES + 1];
  char title[MOST_TEXT_BYTES + 8];
  int ranges;  // how many names have one
} viewed;

// `along` is the name with a range, or else the first that the expression uses. False, with the mistake on stderr, for
// a bad expression or range.
bool prepare_view(request *asked, viewed *v, tg_tensor *value);

// A tg_function, which captures the request.
tg_tensor viewed_expression(const tg_tensor *inputs, const void *captured);
