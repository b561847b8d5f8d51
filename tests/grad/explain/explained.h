// Explanations as strings.
#pragma once

#include "tests/support/expect.h"

// Each result is valid until the next call of any.
const char *explained(tg_tensor y, tg_explain_format format);
const char *explained_function(tg_function f, const tg_tensor *inputs, int count, tg_view view,
                               tg_explain_format format);
const char *slope_text(tg_tensor y, int input);

tg_tensor named_scalar(const char *name, double value);

// "" if the text has the part, or lacks it, as wanted; otherwise what is wrong.
const char *compare_text(const char *whole, const char *part, bool wanted);
#define EXPECT_HAS(text, part) EXPECT_NO_PROBLEM(compare_text(text, part, true))
#define EXPECT_LACKS(text, part) EXPECT_NO_PROBLEM(compare_text(text, part, false))
