// Whether L U is singular to within the rounding of its factors. A small pivot is a poor sign of that: the last pivot
// of an exactly singular matrix is as often as not far above its own rounding error.
//
// If a is nearly singular, solving a^T y = anything and a x = sign(y) gives its null vectors, and y^T a x = sum |y_i|.
// Rounding each product l_ik u_kj moves that by about epsilon times the root of the sum of (y_i l_ik u_kj x_j)^2. The
// comparison of the two hardly changes if rows or columns are scaled.
#include <math.h>

#include "ops/linalg/elimination.h"

#if IN_KERNELS

enum { EPSILONS = 8 };

static void solve_both(tg_tape *tape, triangle first, triangle second, real *x, int64_t n) {
  THIS_INSTANCE(solve_triangle)(tape, &first, x, 1, n, 1);
  THIS_INSTANCE(solve_triangle)(tape, &second, x, 1, n, 1);
}

// The sum over k of (the sum of (y_i l_ik)^2) (the sum of (u_kj x_j)^2). `of_y` is room for the first sums.
static real squared_rounding(triangle lower, triangle upper, const real *y, const real *x, real *of_y, int64_t n) {
  real total = 0;
  for (int64_t i = 0; i < n; i++) {
    const real *l = corner(lower.elements, i, 0).data, own = lower.is_unit ? y[i] : y[i] * l[i];
    of_y[i] = own * own;
    for (int64_t k = 0; k < i; k += LANES) {
      const vec term = y[i] * v_load_part(l + k, i - k);
      v_put_part(of_y + k, term * term, i - k, true);
    }
  }
  for (int64_t k = 0; k < n; k++) {
    const real *u = corner(upper.elements, k, 0).data;
    vec of_x = {0};
    for (int64_t j = k; j < n; j += LANES) {
      const vec term = v_load_part(u + j, n - j) * v_load_part(x + j, n - j);
      of_x = v_fma(term, term, of_x);
    }
    total += of_y[k] * v_sum_lanes(of_x);
  }
  return total;
}

KERNEL(test_singularity)(tg_tape *tape, const triangle *factors, void *room, int64_t n, bool *is_singular) {
  const triangle lower = factors[0], upper = factors[1];
  real *y = room, *x = y + n, size = 0;
  for (int64_t i = 0; i < n; i++) {
    if ((*is_singular = *(const real *)corner(upper.elements, i, i).data == 0)) return;
    y[i] = 1 + 1 / ((real)i + (real)M_PI);  // which no simple null vector is orthogonal to
  }
  solve_both(tape, transposed_triangle(upper), transposed_triangle(lower), y, n);
  for (int64_t i = 0; i < n; i++) x[i] = y[i] < 0 ? -1 : 1, size += x[i] * y[i];
  for (int64_t i = 0; i < n; i++) y[i] /= size;
  solve_both(tape, lower, upper, x, n);
  const double rounding = epsilon_of(BY_TYPE(TG_F32, TG_F64)) * sqrt(squared_rounding(lower, upper, y, x, x + n, n));
  *is_singular = isfinite(rounding) && EPSILONS * rounding > 1;
}

#else

KERNEL_TABLE(test_singularity, tg_tape *, const triangle *, void *, int64_t, bool *);

bool tgi_is_singular(tg_tape *tape, tg_dtype dtype, triangle lower, triangle upper, int64_t n) {
  const size_t scratch_before = tape->memory.scratch.position;
  void *room = tgi_scratch(tape, 3 * n, size_of(dtype));
  bool is_singular = false;
  if (room) DISPATCH(test_singularity, tape, dtype)(tape, (const triangle[]){lower, upper}, room, n, &is_singular);
  tgi_arena_rewind(&tape->memory.scratch, scratch_before);
  return is_singular;
}

#endif
