// Products of tensors with an operand that is transposed where it lies.
#pragma once

#include "tapegrad/engine.h"

// tg_matmul, as if the last two axes of a, of b or of both had been exchanged. A vector is never transposed.
tg_tensor tgi_matmul_transposed(tg_tensor a, tg_tensor b, bool a_is_transposed, bool b_is_transposed);
