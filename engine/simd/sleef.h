// SLEEF's functions as words. These are the variants whose lanes do not depend on their neighbours.
// They are declared here, not by <sleef.h>, to mark them const: only then is a repeated call shared.
#pragma once

#include "engine/simd/dispatch.h"

#ifdef ISA_PORTABLE
#define SLEEF_1(word, function)                            \
  real function(real) __attribute__((const));              \
  INLINE vec word(vec x) {                                 \
    for (int i = 0; i < LANES; i++) x[i] = function(x[i]); \
    return x;                                              \
  }
#define SLEEF_2(word, function)                                  \
  real function(real, real) __attribute__((const));              \
  INLINE vec word(vec a, vec b) {                                \
    for (int i = 0; i < LANES; i++) a[i] = function(a[i], b[i]); \
    return a;                                                    \
  }
#else
#define SLEEF_1(word, function)             \
  vec function(vec) __attribute__((const)); \
  INLINE vec word(vec x) { return function(x); }
#define SLEEF_2(word, function)                  \
  vec function(vec, vec) __attribute__((const)); \
  INLINE vec word(vec a, vec b) { return function(a, b); }
#endif

// Right over the whole range.
SLEEF_1(v_exp2, SLEEF_NAME(exp2, u10))
SLEEF_1(v_tan, SLEEF_NAME(tan, u10))
SLEEF_1(v_asin, SLEEF_NAME(asin, u10))
SLEEF_1(v_acos, SLEEF_NAME(acos, u10))
SLEEF_1(v_atan, SLEEF_NAME(atan, u10))
SLEEF_1(v_atanh, SLEEF_NAME(atanh, u10))
SLEEF_1(v_erf, SLEEF_NAME(erf, u10))
SLEEF_1(v_erfc, SLEEF_NAME(erfc, u15))
SLEEF_1(v_floor, SLEEF_NAME(floor, ))
SLEEF_1(v_ceil, SLEEF_NAME(ceil, ))
SLEEF_1(v_round, SLEEF_NAME(rint, ))

// The words for these mend a range, or have a faster form.
SLEEF_1(sleef_exp, SLEEF_NAME(exp, u10))
SLEEF_1(sleef_expm1, SLEEF_NAME(expm1, u10))
SLEEF_1(sleef_log, SLEEF_NAME(log, u10))
SLEEF_1(sleef_log2, SLEEF_NAME(log2, u10))
SLEEF_1(sleef_log10, SLEEF_NAME(log10, u10))
SLEEF_1(sleef_log1p, SLEEF_NAME(log1p, u10))
SLEEF_1(sleef_sin, SLEEF_NAME(sin, u10))
SLEEF_1(sleef_cos, SLEEF_NAME(cos, u10))
SLEEF_1(sleef_sinh, SLEEF_NAME(sinh, u10))
SLEEF_1(sleef_cosh, SLEEF_NAME(cosh, u10))
SLEEF_1(sleef_tanh, SLEEF_NAME(tanh, u10))
SLEEF_1(sleef_asinh, SLEEF_NAME(asinh, u10))
SLEEF_1(sleef_acosh, SLEEF_NAME(acosh, u10))
SLEEF_1(sleef_lgamma, SLEEF_NAME(lgamma, u10))
SLEEF_2(sleef_pow, SLEEF_NAME(pow, u10))
SLEEF_2(sleef_atan2, SLEEF_NAME(atan2, u10))
