// The internal operation that products' derivatives are recorded as.
#pragma once

#include "tapegrad/engine.h"

// product_gradient(x, g, v) = d/dx of sum(g * the derivative of cumprod(x, axis) along v). All have one shape and type.
tg_tensor tgi_product_gradient(tg_tensor x, tg_tensor g, tg_tensor v, int axis);
