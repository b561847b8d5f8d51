// The internal operation that products' derivatives are recorded as, and the C of all three.
#pragma once

#include "engine/operation.h"

// product_gradient(x, g, v) = d/dx of sum(g * the derivative of cumprod(x, axis) along v). All have one shape and type.
tg_tensor tgi_product_gradient(tg_tensor x, tg_tensor g, tg_tensor v, int axis);

void tgi_running_product_c(c_writer *w, const node *y, bool is_gradient, bool is_running);
