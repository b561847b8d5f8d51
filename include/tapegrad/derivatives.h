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
// integer one TG_ERROR_DTYPE, and an x that y does not depend on gets zeros. If y was computed from x while recording
// was off, that is TG_ERROR_ARGUMENT. While recording is on, the results can be differentiated again; with it off, they
// are constants from the fast closures.

// dy/dx, in x's shape. y has one element (TG_ERROR_SHAPE).
tg_tensor tg_derivative(tg_tensor y, tg_tensor x);
// results[i] = the gradient of sum(y * cotangent) with respect to xs[i]. The cotangent has y's shape.
tg_status tg_vjp(tg_tensor y, tg_tensor cotangent, const tg_tensor *xs, int count, tg_tensor *results);
// The change in y, in y's shape, when each xs[i] moves along tangents[i], which has its shape.
tg_tensor tg_jvp(tg_tensor y, const tg_tensor *xs, const tg_tensor *tangents, int count);
// Every dy/dx, by rows or by columns, whichever are fewer: y's shape, then x's (TG_ERROR_SHAPE past 8 axes).
tg_tensor tg_jacobian(tg_tensor y, tg_tensor x);
// Every second derivative: x's shape twice. y has one element.
tg_tensor tg_hessian(tg_tensor y, tg_tensor x);
// The Hessian times v, without forming the Hessian. y has one element; v and the result have x's shape.
tg_tensor tg_hvp(tg_tensor y, tg_tensor x, tg_tensor v);

// ---- Gradient checkpointing ----

// A function of tensors. `captured` is whatever else it needs.
typedef tg_tensor (*tg_function)(const tg_tensor *inputs, const void *captured);

// Keeps only f's result, and runs f again in the reverse sweep, with the same random numbers and without repeating its
// assignments. Outer tensors that f reads get gradients. Other tensors that f makes are stale afterwards, so it may not
// make a parameter or a state (TG_ERROR_ARGUMENT). There is at least one input, and the captured bytes are copied.
// If the second run gives another result, the sweep fails with TG_ERROR_STALE. Callbacks nest as for tg_apply.
tg_tensor tg_recompute(tg_function f, const tg_tensor *inputs, int count, const void *captured, size_t captured_size);

TG_END_DECLARATIONS
