// Eigenvalues and eigenvectors of one symmetric matrix, in f64.
#pragma once

#include "tapegrad/engine.h"

// For the symmetric part of a [n, n], in f32 or f64: ascending values and, unless `vectors` is null, a vector in each
// of its columns, with the sign that tg_eigh describes. All is NaN unless a is finite. It borrows the tape's scratch.
void tgi_eigensystem(tg_tape *tape, tg_dtype dtype, const void *a, int64_t n, double *values, double *vectors);
