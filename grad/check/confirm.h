// Puts a claim that seems wrong to every test that could clear it: other steps, hidden kinks and its type's range.
// Only if the answer is DIFFERS is it a fault.
#pragma once

#include "grad/check/judge.h"

comparison tgi_confirm(trial *t, int64_t k, claim_way how);
// For elements together, where no single one can be resolved. `signs` is as for tgi_aim_along.
comparison tgi_confirm_along(trial *t, stride by, const double *signs, claim_way how);
