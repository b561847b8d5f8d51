// What the products of tensors offer other operations, and share with each other.
#pragma once

#include "engine/operation.h"

// tg_matmul, as if the last two axes of a, of b or of both had been exchanged. A vector is never transposed.
tg_tensor tgi_matmul_transposed(tg_tensor a, tg_tensor b, bool a_is_transposed, bool b_is_transposed);
// Whether a node of matmul takes that input transposed.
bool tgi_reads_transposed(const node *y, int input);

// tg_reshape, unless x has this shape already.
tg_tensor tgi_in_shape(tg_tensor x, tg_dims shape);

// tgi_run for a product of inputs 0 and 1. Where it is computed in f32, either may stay in 16 bits, for the kernels to
// widen a tile at a time.
tg_tensor tgi_run_product(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture);
static inline tg_dtype type_of_product(const node *y) { return is_half(y->in[0]->dtype) ? TG_F32 : y->in[0]->dtype; }
