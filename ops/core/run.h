// What every family of operations includes: running an operation with its types promoted.
#pragma once

#include "ops/core/registry.h"
#include "tapegrad/ops.h"

// Casts the inputs to the type that op->types asks for, records op, and casts its result back.
tg_tensor tgi_run(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture);

// The type that a float function gives for an argument of this type.
static inline tg_dtype float_result(tg_dtype dtype) { return is_float(dtype) ? dtype : TG_F32; }
// The type that y's inputs promote to.
tg_dtype tgi_common_type(const node *y);

bool tgi_is_cast(const node *y);

// A constant of rank 0.
tg_tensor tgi_number(tg_tape *tape, tg_dtype dtype, double value);
// Zeros in x's shape and type.
static inline tg_tensor zeros_like(tg_tape *tape, const node *x) {
  return tg_zeros(tape, x->dtype, *shape_of(x), NULL);
}

// The product and quotient in which zero wins, even against inf and NaN: see v_mul_or_zero.
tg_tensor tgi_mul_or_zero(tg_tensor a, tg_tensor b);
tg_tensor tgi_div_or_zero(tg_tensor a, tg_tensor b);

// Undoes a broadcast: sums x down to `shape`.
tg_tensor tgi_sum_to(tg_tensor x, const tg_dims *shape);
// The same for a closure: sums `grad`, of the given shape, into x's gradient, times `scale`.
void tgi_unbroadcast(tg_tape *tape, const void *grad, const tg_dims *shape, double scale, const node *x, gradient into);

// A view that stands for x but is a node of its own, so that it has its own gradient.
tg_tensor tgi_alias(tg_tensor x);
