// Gaussian elimination with partial pivoting.
#include <math.h>
#include <string.h>

#include "ops/linalg/elimination.h"

#if IN_KERNELS

enum { MOST_BY_COLUMNS = 8 };

INLINE real magnitude(real x) { return BY_TYPE(fabsf, fabs)(x); }

static void swap_rows(real *x, int64_t k, int64_t i, int64_t other) {
  real *a = x + i * k, *b = x + other * k;
  for (int64_t j = 0; i != other && j < k; j += LANES) {
    const vec held = v_load_part(a + j, k - j);
    v_store_part(a + j, v_load_part(b + j, k - j), k - j);
    v_store_part(b + j, held, k - j);
  }
}

static void eliminate_columns(real *a, int64_t *swaps, int64_t n, int64_t first, int64_t end) {
  for (int64_t j = first; j < end; j++) {
    real largest = 0;
    swaps[j] = j;
    for (int64_t i = j; i < n; i++) {
      if (magnitude(a[i * n + j]) > largest) largest = magnitude(a[i * n + j]), swaps[j] = i;
    }
    swap_rows(a, n, j, swaps[j]);
    const real *top = a + j * n, pivot = top[j] == 0 ? 1 : top[j];  // a pivot of 0 has only zeros below it
    for (real *row = a + (j + 1) * n; row < a + n * n; row += n) {
      const real multiple = row[j] /= pivot;
      for (int64_t column = j + 1; column < end; column++) row[column] -= multiple * top[column];
    }
  }
}

// For columns [first, end): factors their left half, brings the right half up to date, and factors that.
KERNEL(factor_lu)(tg_tape *tape, lu_factors lu, int64_t n, int64_t first, int64_t end) {
  real *a = lu.elements;
  if (end - first <= MOST_BY_COLUMNS) {
    eliminate_columns(a, lu.swaps, n, first, end);
    return;
  }
  const int64_t half = first_half(end - first), middle = first + half;
  const matrix whole = row_major(a, n);
  THIS_INSTANCE(factor_lu)(tape, lu, n, first, middle);
  const triangle lower = {corner(whole, first, first), .is_unit = true};
  THIS_INSTANCE(solve_triangle)(tape, &lower, a + first * n + middle, n, half, end - middle);
  subtract_product(tape, a + middle * n + middle, n, corner(whole, middle, first), corner(whole, first, middle),
                   n - middle, end - middle, half);
  THIS_INSTANCE(factor_lu)(tape, lu, n, middle, end);
}

// a^-1 = U^-1 L^-1 P, and a^-T = P^T L^-T U^-T.
KERNEL(solve_lu)(tg_tape *tape, lu_factors lu, bool is_transposed, void *x, int64_t n, int64_t k) {
  const triangle lower = lower_factor(lu, n), upper = upper_factor(lu, n);
  const triangle first = is_transposed ? transposed_triangle(upper) : lower;
  const triangle second = is_transposed ? transposed_triangle(lower) : upper;
  for (int64_t i = 0; !is_transposed && i < n; i++) swap_rows(x, k, i, lu.swaps[i]);
  THIS_INSTANCE(solve_triangle)(tape, &first, x, k, n, k);
  THIS_INSTANCE(solve_triangle)(tape, &second, x, k, n, k);
  for (int64_t i = n - 1; is_transposed && i >= 0; i--) swap_rows(x, k, i, lu.swaps[i]);
}

#else

KERNEL_TABLE(factor_lu, tg_tape *, lu_factors, int64_t, int64_t, int64_t);
KERNEL_TABLE(solve_lu, tg_tape *, lu_factors, bool, void *, int64_t, int64_t);

void tgi_factor_lu(tg_tape *tape, tg_dtype dtype, lu_factors lu, const void *a, int64_t n) {
  memcpy(lu.elements, a, (size_t)(n * n) * size_of(dtype));
  DISPATCH(factor_lu, tape, dtype)(tape, lu, n, 0, n);
}

void tgi_solve_lu(tg_tape *tape, tg_dtype dtype, lu_factors lu, bool is_transposed, void *x, int64_t n, int64_t k) {
  DISPATCH(solve_lu, tape, dtype)(tape, lu, is_transposed, x, n, k);
}

void tgi_give_saved_factors(tg_tape *tape, node *y, const node *a, lu_factors *saved) {
  *saved = (lu_factors){0};
  if (y->needs_grad && tgi_give_saved(tape, y, &saved->elements, numel_of(a), size_of(a->dtype)))
    tgi_give_saved(tape, y, &saved->swaps, matrices_in(a) * order_of(a), sizeof *saved->swaps);
}

lu_factors tgi_room_for_factors(tg_tape *tape, const node *a, lu_factors saved) {
  if (saved.elements) return saved;
  return (lu_factors){tgi_scratch(tape, numel_of(a), size_of(a->dtype)),
                      tgi_scratch(tape, matrices_in(a) * order_of(a), sizeof *saved.swaps)};
}

#endif
