// Solves triangular systems.
#include "ops/linalg/elimination.h"

#if IN_KERNELS

enum { MOST_BY_ROWS = 8 };

// x_i = (x_i - the sum of t_ij x_j over the rows j that are known) / t_ii.
static void substitute(const triangle *t, real *x, int64_t stride, int64_t n, int64_t k) {
  for (int64_t known = 0; known < n; known++) {
    const int64_t i = t->is_upper ? n - 1 - known : known, first = t->is_upper ? i + 1 : 0;
    const real *row = corner(t->elements, i, 0).data;
    const int64_t step = t->elements.column_stride;
    const vec diagonal = v_splat(t->is_unit ? 1 : row[i * step]);
    for (int64_t column = 0; column < k; column += LANES) {
      const int64_t count = k - column;
      vec rest = v_load_part(x + i * stride + column, count);
      for (int64_t j = first; j < first + known; j++)
        rest = v_fma(v_splat(-row[j * step]), v_load_part(x + j * stride + column, count), rest);
      v_store_part(x + i * stride + column, rest / diagonal, count);
    }
  }
}

// Solves for one half of x's rows, takes their share from the other half, and solves for that.
KERNEL(solve_triangle)(tg_tape *tape, const triangle *t, void *x_array, int64_t stride, int64_t n, int64_t k) {
  real *x = x_array;
  if (n <= MOST_BY_ROWS) {
    substitute(t, x, stride, n, k);
    return;
  }
  const int64_t starts[2] = {0, first_half(n)}, sizes[2] = {starts[1], n - starts[1]};
  const int early = t->is_upper, late = !early;
  triangle half = {corner(t->elements, starts[early], starts[early]), t->is_upper, t->is_unit};
  THIS_INSTANCE(solve_triangle)(tape, &half, x + starts[early] * stride, stride, sizes[early], k);
  subtract_product(tape, x + starts[late] * stride, stride, corner(t->elements, starts[late], starts[early]),
                   row_major(x + starts[early] * stride, stride), sizes[late], k, sizes[early]);
  half.elements = corner(t->elements, starts[late], starts[late]);
  THIS_INSTANCE(solve_triangle)(tape, &half, x + starts[late] * stride, stride, sizes[late], k);
}

#else

KERNEL_TABLE(solve_triangle, tg_tape *, const triangle *, void *, int64_t, int64_t, int64_t);

void tgi_substitute(tg_tape *tape, tg_dtype dtype, triangle t, void *x, int64_t stride, int64_t n, int64_t k) {
  DISPATCH(solve_triangle, tape, dtype)(tape, &t, x, stride, n, k);
}

#endif
