// Which elements can change near the point. The others are steady: constants, the flat side of relu, and what is
// computed from those alone. In doubt, an element varies.
#pragma once

#include "grad/dependence.h"

// Fills d->varying, for every node that the root was recorded from.
void tgi_find_varying(dependence *d);
// x's mask. Until the table is filled, all that needs a gradient varies.
tg_tensor tgi_varying(const dependence *d, const node *x);
// Where x is anything but a steady 0.
tg_tensor tgi_may_be_nonzero(const dependence *d, const node *x);
// For a sum of products: the same of 0 for each factor that is a steady 0, and 1 for all else.
const node *tgi_of_indicators(const dependence *d, const node *y);
