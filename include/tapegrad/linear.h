// Matrix products and linear algebra. Sizes that do not fit are TG_ERROR_SHAPE.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// [..., m, k] x [..., k, n] gives [..., m, n], with the leading axes broadcast. A vector counts as a row on the left
// and as a column on the right, and the result lacks that axis.
tg_tensor tg_matmul(tg_tensor a, tg_tensor b);
// x weight^T + bias: [..., in], [out, in] and [out] (or TG_NONE) give [..., out].
tg_tensor tg_linear(tg_tensor x, tg_tensor weight, tg_tensor bias);
// Einstein's notation, as in NumPy: "bij,bjk->bik" names each axis of the operands and of the result with a letter, and
// sums over the letters that the result lacks. A letter twice in one operand takes a diagonal, "..." stands for the
// other axes, and an axis of size 1 broadcasts. With no "->", the result has "..." and then the letters that appear
// once, in ASCII order. The operands, at most 64, are multiplied two at a time by tg_matmul, the cheapest pair first.
// Malformed subscripts are TG_ERROR_ARGUMENT.
tg_tensor tg_einsum(const char *subscripts, const tg_tensor *operands, int count);

// ---- Square matrices, a [..., n, n] ----
//
// A matrix that is refused is TG_ERROR_ARGUMENT, and the message gives its place in the batch. NaN in a matrix is no
// error, and gives NaN.

// The x for which a x = b. b is [..., n, k], with the leading axes broadcast against a's, or one vector [n]. It refuses
// a matrix that is singular to within rounding, for which x would have no right digit. Bad scaling alone is no cause.
tg_tensor tg_solve(tg_tensor a, tg_tensor b);
// The same for the upper or the lower triangle of a, whatever the rest holds. It refuses a 0 on the diagonal.
tg_tensor tg_solve_triangular(tg_tensor a, tg_tensor b, bool upper);
// tg_solve for the identity. To apply an inverse, tg_solve is faster and more accurate.
tg_tensor tg_inverse(tg_tensor a);
// The lower triangle L for which L L^T = (a + a^T) / 2. It refuses a matrix that is not positive definite.
tg_tensor tg_cholesky(tg_tensor a);
// The determinants, [...]. Their derivatives of every order hold at singular matrices too.
tg_tensor tg_det(tg_tensor a);
// ln |det a|, which is finite where tg_det overflows. It is -inf where a pivot is 0.
tg_tensor tg_logabsdet(tg_tensor a);
// The eigenvalues of (a + a^T) / 2, [..., n], in ascending order. Unless `vectors` is null, it gets a unit eigenvector
// in each column of [..., n, n], whose first element of at least 0.9 times the largest size is positive. Where two
// eigenvalues are equal, a function of the values alone has its right gradient; derivatives through the vectors, and
// higher ones, are NaN. The first call loads the system's LAPACK, and is TG_ERROR_FILE if there is none.
tg_tensor tg_eigh(tg_tensor a, tg_tensor *vectors);

TG_END_DECLARATIONS
