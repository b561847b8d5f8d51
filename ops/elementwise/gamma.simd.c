// The logarithm of the gamma function, and its derivatives of every order.
#include "ops/rule/elementwise.h"

// d/dx ln |Gamma(x)| = digamma(x)
INLINE vec lgamma_slope(vec x, vec y) { return v_digamma(x); }
RULE(lgamma_rule)(const call *k) { unary(k, v_lgamma, lgamma_slope); }

// d/dx digamma(x) = polygamma(x, 1)
INLINE vec digamma_slope(vec x, vec y) { return v_polygamma(x, v_number(1)); }
RULE(digamma_rule)(const call *k) { unary(k, v_digamma, digamma_slope); }

// d/dx polygamma(x, n) = polygamma(x, n + 1)
INLINE vec polygamma_slope(vec x, vec n, vec y) { return v_polygamma(x, v_add(n, v_number(1))); }
RULE(polygamma_rule)(const call *k) { binary(k, v_polygamma, polygamma_slope, NULL); }

#if !IN_KERNELS

// Values in exported C.
static const char POLYGAMMA_C[] =
    "if (isnan(a) || a == -($real)INFINITY) return NAN;\n"
    "const $real s = b + 1, sign = (int)s % 2 ? -1 : 1;\n"
    "$real factor = sign;\n"
    "for (int k = 2; k <= (int)b; k++) factor *= ($real)k;\n"
    "if (a >= 0) return factor * $hurwitz_zeta(s, a);\n"
    "const $real below = $hurwitz_zeta(s, fabs$f(ceil$f(a) - a)) - $hurwitz_zeta(s, 1 - a);\n"
    "return factor * ($hurwitz_zeta(s, a - floor$f(a)) + sign * below);\n";

OPERATION(lgamma_op) = {.name = "lgamma", ELEMENTWISE(lgamma_rule, .arity = 1, .c = "lgamma$f(x)")};
OPERATION(digamma_op) = {.name = "digamma", ELEMENTWISE(digamma_rule, .arity = 1, .c = "$polygamma(x, 0)")};
OPERATION(polygamma_op) = {
    .name = "polygamma", ELEMENTWISE(polygamma_rule, .arity = 2, .parameters = 1, .c = POLYGAMMA_C), .internal = true};

tg_tensor tg_lgamma(tg_tensor x) { return run_unary(&lgamma_op, x); }
tg_tensor tg_digamma(tg_tensor x) { return run_unary(&digamma_op, x); }
tg_tensor tgi_polygamma(tg_tensor x, tg_tensor n) { return run_binary(&polygamma_op, x, n); }

#endif
