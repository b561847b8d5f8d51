// ln |Gamma| and its derivatives. SLEEF has only the first; the others go lane by lane, in a wider type.
#pragma once

#include "engine/simd/functions.h"

typedef BY_TYPE(double, long double) wider;
#define WIDER(function) BY_TYPE(function, function##l)

// B(2k) / (2k)!, for the Euler-Maclaurin formula.
static const wider BERNOULLI[] = {1.0L / 12,          -1.0L / 720,
                                  1.0L / 30240,       -1.0L / 1209600,
                                  1.0L / 47900160,    -691.0L / 1307674368000,
                                  1.0L / 74724249600, -3617.0L / 10670622842880000};

static inline wider inverse_power(wider x, int s) {
  const wider inverse = 1 / x;
  wider power = 1;
  while (s--) power *= inverse;
  return power;
}

// Hurwitz's zeta(s, x), the sum of (x + k)^-s over k >= 0, for x >= 0. For s = 1 it is the finite part, -digamma(x).
static inline wider hurwitz_zeta(int s, wider x) {
  const int far_enough = BY_TYPE(5, 14) + s;
  wider sum = 0;
  for (int steps = x < far_enough ? far_enough - (int)x : 0; steps > 0; steps--) sum += inverse_power(x++, s);
  sum += (s == 1 ? -WIDER(log)(x) : inverse_power(x, s - 1) / (s - 1)) + inverse_power(x, s) / 2;
  const wider inverse_square = inverse_power(x, 2);
  wider term = s * inverse_power(x, s + 1);
  for (int k = 0; k < (int)(sizeof BERNOULLI / sizeof *BERNOULLI); k++) {
    sum += BERNOULLI[k] * term;
    term *= (wider)(s + 2 * k + 1) * (s + 2 * k + 2) * inverse_square;
  }
  return sum;
}

// The nth derivative of digamma: (-1)^(n + 1) n! zeta(n + 1, x).
static inline wider polygamma(int n, wider x) {
  if (isnan(x) || x == -INFINITY) return NAN;
  const int s = n + 1, sign = s % 2 ? -1 : 1;
  wider factor = sign;
  for (int k = 2; k <= n; k++) factor *= k;
  if (x >= 0) return factor * hurwitz_zeta(s, x);
  // The terms above 0, and then those below: all of them, less the ones below x.
  const wider above = hurwitz_zeta(s, x - WIDER(floor)(x)),
              below = sign * hurwitz_zeta(s, WIDER(fabs)(WIDER(ceil)(x) - x));
  return factor * (above + below - sign * hurwitz_zeta(s, 1 - x));
}

INLINE vec v_polygamma(vec x, vec n) {
  for (int i = 0; i < LANES; i++) x[i] = (real)polygamma((int)n[i], x[i]);
  return x;
}

INLINE vec v_digamma(vec x) { return v_polygamma(x, v_number(0)); }

// These leave signgam alone, so threads may call them. <math.h> declares them only as extensions.
double lgamma_r(double x, int *sign);
long double lgammal_r(long double x, int *sign);

static inline vec wide_lgamma(vec x) {
  for (int i = 0, sign; i < LANES; i++) x[i] = (real)BY_TYPE(lgamma_r, lgammal_r)(x[i], &sign);
  return x;
}

// SLEEF loses digits near the roots, which are 1, 2, and two between each pair of whole numbers below -2. It also
// overflows early; by then only the first term of Stirling's series counts.
INLINE vec v_lgamma(vec x) {
  const mask near_root = v_lt(x, v_number(-2)) | v_lt(v_abs(v_abs(x - (real)1.5) - (real)0.5), v_number(0x1p-7));
  const vec usual = sleef_lgamma(x), y = RARELY(near_root, wide_lgamma(x), usual);
  return RARELY(v_gt(x, v_number(DWARFS_ONE)), x * (sleef_log(x) - 1), y);
}
