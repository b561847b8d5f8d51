// The system's LAPACK, for the eigenproblem of a tridiagonal matrix.
#pragma once

#include "tapegrad/engine.h"

// For the symmetric matrix with this diagonal, and these n - 1 elements beside it, all finite: the eigenvalues in
// ascending order and, unless `vectors` is null, an eigenvector in each of its rows. It uses the tape's scratch, and
// fails the tape if LAPACK cannot be loaded.
void tgi_tridiagonal_eigensystem(tg_tape *tape, int64_t n, const double *diagonal, const double *beside, double *values,
                                 double *vectors);
