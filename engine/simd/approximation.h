// What the mathematical words are built from: polynomials, rare ranges and rounding errors.
#pragma once

#include "engine/simd/coefficients.h"
#include "engine/simd/constants.h"
#include "engine/simd/sleef.h"

// `rare` in the lanes that `where` sets, and `usual` in the others. `rare` is evaluated only if some lane needs it, so
// a lane's neighbours change the time that it takes but never its result.
#define RARELY(where, rare, usual) (__builtin_expect(v_any(where), 0) ? v_where(where, rare, usual) : (usual))

INLINE mask v_is_infinite(vec x) { return v_eq(v_abs(x), v_number(INFINITY)); }

// Horner's rule. The even and odd powers above the first two go separately, which halves the wait for the result.
INLINE vec v_polynomial(vec x, const real *coefficients, int count) {
  const vec square = x * x;
  vec sums[2];
#pragma GCC unroll 16
  for (int i = count - 1; i > 0; i--) {
    const vec coefficient = v_splat(coefficients[i]);
    sums[i % 2] = i >= count - 2 ? coefficient : v_fma(sums[i % 2], square, coefficient);
  }
  return v_fma(v_fma(sums[0], x, sums[1]), x, v_splat(coefficients[0]));
}
#define POLYNOMIAL(x, table) v_polynomial(x, table, sizeof(table) / sizeof *(table))

// a b + c, rounded once on every instruction set.
INLINE vec v_exact_fma(vec a, vec b, vec c) {
  if (HAS_FMA) return v_fma(a, b, c);
  for (int i = 0; i < LANES; i++) a[i] = BY_TYPE(fmaf, fma)(a[i], b[i], c[i]);
  return a;
}

// What rounding took from a + b (Knuth's two-sum). NaN if the sum is not finite.
INLINE vec v_sum_error(vec a, vec b) {
  const vec sum = a + b, b_kept = sum - a;
  return (a - (sum - b_kept)) + (b - b_kept);
}

// y (1 + correction), for a tiny correction. An infinite y stays, and so does any y whose correction is not tiny.
INLINE vec v_corrected(vec y, vec correction) {
  return v_where(v_lt(v_abs(correction), v_number(0x1p-10)) & ~v_is_infinite(y), v_fma(y, correction, y), y);
}

// sech^2 x, from small = e^-2|x|.
INLINE vec sech2_from(vec small) { return 4 * small / (1 + small) / (1 + small); }

// A function whose formula, `usual`, cancels near a root: there it is (x - root) times a polynomial.
#define NEAR_ROOT(x, root, table, usual)                         \
  RARELY(v_lt(v_abs((x) - (real)(root)), v_number(ROOT_RADIUS)), \
         ((x) - (real)(root)) * POLYNOMIAL((x) - (real)(root), table), usual)
