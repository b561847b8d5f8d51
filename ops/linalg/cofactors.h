// The derivatives of a determinant, which are polynomials and so exist at singular matrices too.
#pragma once

#include <math.h>

#include "ops/linalg/square.h"

// For matrices a, e_1 ... e_k of one shape: the gradient of det at a, differentiated along each e.
tg_tensor tgi_cofactors(tg_tape *tape, const tg_tensor *matrices, int count);
// The same for a closure, with each matrix of the result times one of `scales` if they are given.
void tgi_put_cofactors(tg_tape *tape, const node *a, const void *const *directions, int k, const void *scales,
                       gradient into);

// A product that cannot overflow or underflow on the way: fraction × 2^exponent.
typedef struct {
  double fraction;
  int64_t exponent;
} wide_product;

static inline wide_product times_factor(wide_product p, double factor) {
  int of_factor = 0, of_fraction = 0;
  const double fraction = frexp(p.fraction * frexp(factor, &of_factor), &of_fraction);
  return (wide_product){fraction, p.exponent + of_factor + of_fraction};
}

static inline double value_of_product(wide_product p) { return scalbln(p.fraction, (long)p.exponent); }
