// Trigonometric functions and their inverses, in radians.
#include "ops/rule/elementwise.h"

// d/dx sin x = cos x
INLINE vec sin_slope(vec x, vec y) { return v_cos(x); }
RULE(sin_rule)(const call *k) { unary(k, v_sin, sin_slope); }

// d/dx cos x = -sin x
INLINE vec cos_slope(vec x, vec y) { return v_neg(v_sin(x)); }
RULE(cos_rule)(const call *k) { unary(k, v_cos, cos_slope); }

// d/dx tan x = 1 + tan^2 x
INLINE vec tan_slope(vec x, vec y) { return v_add(v_number(1), v_square(y)); }
RULE(tan_rule)(const call *k) { unary(k, v_tan, tan_slope); }

// d/dx asin x = 1 / sqrt(1 - x^2)
INLINE vec asin_slope(vec x, vec y) { return v_div(v_number(1), v_sqrt(v_one_minus_square(x))); }
RULE(asin_rule)(const call *k) { unary(k, v_asin, asin_slope); }

// d/dx acos x = -1 / sqrt(1 - x^2)
INLINE vec acos_slope(vec x, vec y) { return v_div(v_number(-1), v_sqrt(v_one_minus_square(x))); }
RULE(acos_rule)(const call *k) { unary(k, v_acos, acos_slope); }

// d/dx atan x = 1 / (x^2 + 1)
INLINE vec atan_slope(vec x, vec y) { return v_atan2_slope(x, v_number(1)); }
RULE(atan_rule)(const call *k) { unary(k, v_atan, atan_slope); }

#if !IN_KERNELS

OPERATION(sin_op) = {.name = "sin", ELEMENTWISE(sin_rule, .arity = 1, .c = "sin$f(x)")};
OPERATION(cos_op) = {.name = "cos", ELEMENTWISE(cos_rule, .arity = 1, .c = "cos$f(x)")};
OPERATION(tan_op) = {.name = "tan", ELEMENTWISE(tan_rule, .arity = 1, .c = "tan$f(x)")};
OPERATION(asin_op) = {.name = "asin", ELEMENTWISE(asin_rule, .arity = 1, .c = "asin$f(x)")};
OPERATION(acos_op) = {.name = "acos", ELEMENTWISE(acos_rule, .arity = 1, .c = "acos$f(x)")};
OPERATION(atan_op) = {.name = "atan", ELEMENTWISE(atan_rule, .arity = 1, .c = "atan$f(x)")};

tg_tensor tg_sin(tg_tensor x) { return run_unary(&sin_op, x); }
tg_tensor tg_cos(tg_tensor x) { return run_unary(&cos_op, x); }
tg_tensor tg_tan(tg_tensor x) { return run_unary(&tan_op, x); }
tg_tensor tg_asin(tg_tensor x) { return run_unary(&asin_op, x); }
tg_tensor tg_acos(tg_tensor x) { return run_unary(&acos_op, x); }
tg_tensor tg_atan(tg_tensor x) { return run_unary(&atan_op, x); }

#endif
