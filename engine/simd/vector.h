// The vector vocabulary of one instance: `real` is float or double, and `vec` is LANES of them.
// C's operators work on vec too, but only the v_ words can also be recorded on the tape.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define BY_TYPE(for_f32, for_f64) for_f32
#else
typedef double real;
typedef int64_t real_bits;
#define BY_TYPE(for_f32, for_f64) for_f64
#endif
#define REAL_MAX BY_TYPE(FLT_MAX, DBL_MAX)
#define REAL_MIN BY_TYPE(FLT_MIN, DBL_MIN)
#define REAL_EPSILON BY_TYPE(FLT_EPSILON, DBL_EPSILON)

#if defined(ISA_AVX512)
#define VECTOR_BYTES 64
#elif defined(ISA_AVX2)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#define LANES ((int64_t)(VECTOR_BYTES * 8 / REAL_BITS))

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits mask __attribute__((vector_size(VECTOR_BYTES)));  // in each lane, all ones or all zeros

// ---- Memory. No address needs to be aligned beyond its element. ----

typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
INLINE vec v_load(const real *from) { return *(const unaligned_vec *)from; }
INLINE void v_store(real *to, vec x) { *(unaligned_vec *)to = x; }
INLINE vec v_splat(real x) { return x - (vec){0}; }

// 0, 1, 2, ...
INLINE mask v_lane_numbers(void) {
  static const real_bits NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  mask numbers;
  memcpy(&numbers, NUMBERS, sizeof numbers);
  return numbers;
}
// Set in the first `count` lanes.
INLINE mask v_first_lanes(int64_t count) { return v_lane_numbers() < (real_bits)(count < LANES ? count : LANES); }

// Each instruction set defines:
//   v_fma(a, b, c)           a b + c, rounded once if HAS_FMA and twice otherwise
//   v_sqrt(x), v_where(m, a, b), v_any(m)
//   v_min(a, b), v_max(a, b) b if either is NaN
//   load_tail, store_tail    fewer than LANES elements, touching no memory past them
//   SLEEF_NAME               what SLEEF calls its functions
#if defined(ISA_AVX512)
#include "engine/simd/avx512.h"
#elif defined(ISA_AVX2)
#include "engine/simd/avx2.h"
#elif defined(ISA_NEON)
#include "engine/simd/neon.h"
#else
#include "engine/simd/portable.h"
#endif

// The first `count` elements, or LANES if there are more. Missing lanes read as 0.
INLINE vec v_load_part(const real *from, int64_t count) {
  return __builtin_expect(count >= LANES, 1) ? v_load(from) : load_tail(from, count);
}

INLINE void v_store_part(real *to, vec x, int64_t count) {
  if (__builtin_expect(count >= LANES, 1)) {
    v_store(to, x);
  } else {
    store_tail(to, x, count);
  }
}

// Stores or adds, as a closure's `gradient` asks.
INLINE void v_put_part(real *to, vec x, int64_t count, bool add) {
  v_store_part(to, add ? v_load_part(to, count) + x : x, count);
}

// ---- Arithmetic ----

INLINE vec v_number(double value) { return v_splat((real)value); }
// A number that explanations show by name.
INLINE vec v_named(const char *name, double value) { return (void)name, v_number(value); }

INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE vec v_div(vec a, vec b) { return a / b; }
INLINE vec v_neg(vec x) { return -x; }
INLINE vec v_abs(vec x) { return (vec)((mask)x & ~(mask)v_number(-0.0)); }
INLINE vec v_copysign(vec size, vec sign) { return (vec)((mask)v_abs(size) | ((mask)sign & (mask)v_number(-0.0))); }

INLINE mask v_eq(vec a, vec b) { return (mask)(a == b); }
INLINE mask v_ne(vec a, vec b) { return (mask)(a != b); }
INLINE mask v_lt(vec a, vec b) { return (mask)(a < b); }
INLINE mask v_le(vec a, vec b) { return (mask)(a <= b); }
INLINE mask v_gt(vec a, vec b) { return (mask)(a > b); }
INLINE mask v_ge(vec a, vec b) { return (mask)(a >= b); }

INLINE vec v_zero_where(mask m, vec x) { return (vec)((mask)x & ~m); }

// The product and quotient in which zero wins, even against inf and NaN: for formulas whose limit is then known to be
// 0, such as x sigmoid(x) at -inf. A gradient never goes through them.
INLINE vec v_mul_or_zero(vec a, vec b) { return v_zero_where(v_eq(a, v_number(0)) | v_eq(b, v_number(0)), a * b); }
INLINE vec v_div_or_zero(vec a, vec b) {
  return v_zero_where(v_eq(a, v_number(0)) | v_eq(v_abs(b), v_number(INFINITY)), a / b);
}

// ---- Across the lanes ----

// Lane i gets lane i ^ distance. With a constant distance, this is one shuffle.
INLINE vec v_swap_lanes(vec x, int distance) {
  real swapped[LANES];  // gcc 14 neither sees the shuffle in a vec filled lane by lane, nor that it is initialised
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++) swapped[i] = x[i ^ distance];
  return v_load(swapped);
}

INLINE real v_sum_lanes(vec x) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) x += v_swap_lanes(x, half);
  return x[0];
}

// For lanes with no NaN.
INLINE real v_max_lanes(vec x) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) x = v_max(x, v_swap_lanes(x, half));
  return x[0];
}
