// Linear systems, for the gradients of other operations.
#pragma once

#include "ops/linalg/square.h"

// a^-1 b, or a^-T b, where only `part` of a counts. b is [..., n, k]. A singular a gives inf or NaN, and no error.
tg_tensor tgi_solve_part(tg_tensor a, tg_tensor b, matrix_part part, bool is_transposed);
