// Shorthand for the cases of elementwise operations.
#pragma once

#include "ops/core/run.h"
#include "ops/rule/internal.h"
#include "tests/ops/cases/case.h"

// clang-format off
#define ANY {"*"}
#define WIDE {"*", -5, 5}
#define POSITIVE {"*", 0.2, 5}
#define WITHIN_ONE {"*", -0.9, 0.9}
#define WHOLE {"*", .whole = true}
// clang-format on

// A function of x and plain numbers, beside its formula.
#define WITH_NUMBER(name, call, formula)              \
  static tg_tensor name(tg_tensor x) { return call; } \
  static long double name##_formula(long double x) { return formula; }
