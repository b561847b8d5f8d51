// Puts a claim that seems wrong to every test that could clear it: other steps, hidden kinks and its type's range.
// Only if the answer is DIFFERS is it a fault.
#pragma once

#include "grad/check/judge.h"

comparison tgi_confirm(trial *t, int64_t k, claim_way how);
// For elements together, where no single one can be resolved. `signs` is as for tgi_aim_along.
comparison tgi_confirm_along(trial *t, stride by, const double *signs, claim_way how);

// A derivative that does not exist may be NaN in every element, though the kink shows along only some. A user's first
// derivative is given no such excuse, and nor is a whole function's, since their kinks may be anywhere.
bool tgi_has_kink_elsewhere(const trial *t);
