// Matrix products. Sizes that do not fit are TG_ERROR_SHAPE.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// [..., m, k] x [..., k, n] gives [..., m, n], with the leading axes broadcast. A vector counts as a row on the left
// and as a column on the right, and the result lacks that axis.
tg_tensor tg_matmul(tg_tensor a, tg_tensor b);
// x weight^T + bias: [..., in], [out, in] and [out] (or TG_NONE) give [..., out].
tg_tensor tg_linear(tg_tensor x, tg_tensor weight, tg_tensor bias);

TG_END_DECLARATIONS
