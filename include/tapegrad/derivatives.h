// Gradients and higher derivatives. Differentiating through an overwritten value is TG_ERROR_STALE.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Sums of gradients, kept with each variable ----

// Adds d loss / d v to the sum of each variable v: all of them, or on error none. The loss has one element
// (TG_ERROR_SHAPE), is a float (TG_ERROR_DTYPE) and is not a constant (TG_ERROR_ARGUMENT).
tg_status tg_backward(tg_tensor loss);
// A copy of the variable's sum, or zeros if it has none. TG_ERROR_DTYPE for an integer tensor, and TG_ERROR_ARGUMENT
// for any other non-variable.
tg_tensor tg_grad(tg_tensor x);
// Replaces the variable's sum with a copy of `value`, which has the same shape.
tg_status tg_set_grad(tg_tensor x, tg_tensor value);
// Clears the sum of every variable on the tape.
void tg_zero_grad(tg_tape *tape);

// ---- Derivatives as tensors ----
// These leave the sums alone. An x is a variable or anything recorded from one; a constant x is TG_ERROR_ARGUMENT, an
// integer one TG_ERROR_DTYPE, and an x that y does not depend on gets zeros. While recording is on, the results can be
// differentiated again; with it off, they are constants from the fast closures.

// dy/dx, in x's shape. y has one element (TG_ERROR_SHAPE).
tg_tensor tg_derivative(tg_tensor y, tg_tensor x);
// results[i] = the gradient of sum(y * cotangent) with respect to xs[i]. The cotangent has y's shape.
tg_status tg_vjp(tg_tensor y, tg_tensor cotangent, const tg_tensor *xs, int count, tg_tensor *results);

TG_END_DECLARATIONS
