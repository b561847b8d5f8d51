// A check of integers that is itself an operation, so that it is made again whenever they change.
#pragma once

#include "tapegrad/engine.h"

typedef struct {
  const char *what;  // names one element in the message
  int64_t least, most;
  const char *why_not;  // if this is not null, it says why `excluded` is refused too
  int64_t excluded;
} integer_rule;

// A copy of x, which has an integer type or is bool. An element that breaks the rule is TG_ERROR_INDEX if it is out of
// range, and TG_ERROR_ARGUMENT if it is excluded.
tg_tensor tgi_checked_integers(tg_tensor x, integer_rule rule);
