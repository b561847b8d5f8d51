// ln |Gamma| and its derivatives. SLEEF has only the first; the others go lane by lane, in long double.
#pragma once

#include "engine/simd/functions.h"

// B(2k) / (2k)!, for the Euler-Maclaurin formula.
static const long double BERNOULLI[] = {1.0L / 12,          -1.0L / 720,
                                        1.0L / 30240,       -1.0L / 1209600,
                                        1.0L / 47900160,    -691.0L / 1307674368000,
                                        1.0L / 74724249600, -3617.0L / 10670622842880000};

// Hurwitz's zeta(s, x), the sum of (x + k)^-s over k >= 0, for x >= 0. For s = 1 it is the finite part, -digamma(x).
static inline long double hurwitz_zeta(int s, long double x) {
  long double sum = 0;
  for (int steps = x < 14 + s ? 14 + s - (int)x : 0; steps > 0; steps--) sum += __builtin_powil(x++, -s);
  const long double power = __builtin_powil(x, -s);
  sum += (s == 1 ? -logl(x) : __builtin_powil(x, 1 - s) / (s - 1)) + power / 2;
  long double term = s * power / x;
  for (int k = 0; k < (int)(sizeof BERNOULLI / sizeof *BERNOULLI); k++) {
    sum += BERNOULLI[k] * term;
    term *= (long double)(s + 2 * k + 1) * (s + 2 * k + 2) / (x * x);
  }
  return sum;
}

// The nth derivative of digamma: (-1)^(n + 1) n! zeta(n + 1, x).
static inline long double polygamma(int n, long double x) {
  if (isnan(x) || x == -INFINITY) return NAN;
  const int s = n + 1, sign = s % 2 ? -1 : 1;
  long double factor = sign;
  for (int k = 2; k <= n; k++) factor *= k;
  if (x >= 0) return factor * hurwitz_zeta(s, x);
  // The terms above 0, and then those below: all of them, less the ones below x.
  const long double above = hurwitz_zeta(s, x - floorl(x)), below = sign * hurwitz_zeta(s, fabsl(ceill(x) - x));
  return factor * (above + below - sign * hurwitz_zeta(s, 1 - x));
}

INLINE vec v_polygamma(vec x, vec n) {
  for (int i = 0; i < LANES; i++) x[i] = (real)polygamma((int)n[i], x[i]);
  return x;
}

INLINE vec v_digamma(vec x) { return v_polygamma(x, v_number(0)); }

INLINE vec v_lgamma(vec x) { return sleef_lgamma(x); }
