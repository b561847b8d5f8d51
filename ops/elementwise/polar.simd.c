// The length and angle of a point in the plane.
#include "ops/rule/elementwise.h"

// d hypot(a, b) = (a da + b db) / hypot(a, b)
INLINE vec hypot_slope_a(vec a, vec b, vec y) { return v_hypot_slope(a, b); }
INLINE vec hypot_slope_b(vec a, vec b, vec y) { return v_hypot_slope(b, a); }
RULE(hypot_rule)(const call *k) { binary(k, v_hypot, hypot_slope_a, hypot_slope_b); }

// With h = hypot(a, b), d(a / h) = (b / h) (b da - a db) / h^2, which at the origin is NaN
INLINE vec times_b_over_h(vec a, vec b, vec factor) {
  const vec undefined_at_origin = v_where(v_eq(v_hypot(a, b), v_number(0)), v_number(NAN), v_number(1));
  return v_mul(v_mul_or_zero(v_hypot_slope(b, a), factor), undefined_at_origin);
}
INLINE vec hypot_slope_aa(vec a, vec b, vec y) { return times_b_over_h(a, b, v_atan2_slope(a, b)); }
INLINE vec hypot_slope_ab(vec a, vec b, vec y) { return v_neg(times_b_over_h(a, b, v_atan2_slope(b, a))); }
RULE(hypot_slope_rule)(const call *k) { binary(k, v_hypot_slope, hypot_slope_aa, hypot_slope_ab); }

// d atan2(a, b) = (b da - a db) / (a^2 + b^2)
INLINE vec atan2_slope_a(vec a, vec b, vec y) { return v_atan2_slope(a, b); }
INLINE vec atan2_slope_b(vec a, vec b, vec y) { return v_neg(v_atan2_slope(b, a)); }
RULE(atan2_rule)(const call *k) { binary(k, v_atan2, atan2_slope_a, atan2_slope_b); }

// With y = b / (a^2 + b^2) and z = a / (a^2 + b^2), dy = -2 y z da + (z - y) (z + y) db
INLINE vec atan2_slope_aa(vec a, vec b, vec y) { return v_mul(v_number(-2), v_mul_or_zero(y, v_atan2_slope(b, a))); }
INLINE vec atan2_slope_ab(vec a, vec b, vec y) {
  const vec z = v_atan2_slope(b, a);
  return v_mul_or_zero(v_sub(z, y), v_add(z, y));
}
RULE(atan2_slope_rule)(const call *k) { binary(k, v_atan2_slope, atan2_slope_aa, atan2_slope_ab); }

#if !IN_KERNELS

TEXTBOOK_2(hypot_slope_textbook, v_div(a, v_hypot(a, b)))
TEXTBOOK_2(atan2_slope_textbook, v_div(b, v_add(v_square(a), v_square(b))))

// Values in exported C.
static const char HYPOT_SLOPE_C[] =
    "if (isinf(a) || isinf(b)) a = isinf(a) ? $sign(a) : 0 * a, b = isinf(b) ? $sign(b) : 0 * b;\n"
    "const $real scale = $safe_scale(fmax$f(fabs$f(a), fabs$f(b)));\n"
    "return $div_or_zero(a * scale, hypot$f(a * scale, b * scale));\n";

static const char ATAN2_SLOPE_C[] =
    "const $real scale = $safe_scale($choose(fabs$f(a) > fabs$f(b), fabs$f(a), fabs$f(b)));\n"
    "return $div_or_zero(b * scale, $square(a * scale) + $square(b * scale)) * scale;\n";

OPERATION(hypot_op) = {.name = "hypot", ELEMENTWISE(hypot_rule, .arity = 2, .c = "hypot$f(a, b)")};
OPERATION(hypot_slope_op) = {
    .name = "hypot_slope",
    ELEMENTWISE(hypot_slope_rule, .arity = 2, .textbook = hypot_slope_textbook, .c = HYPOT_SLOPE_C),
    .internal = true};
OPERATION(atan2_op) = {.name = "atan2", ELEMENTWISE(atan2_rule, .arity = 2, .c = "atan2$f(a, b)")};
OPERATION(atan2_slope_op) = {
    .name = "atan2_slope",
    ELEMENTWISE(atan2_slope_rule, .arity = 2, .textbook = atan2_slope_textbook, .c = ATAN2_SLOPE_C),
    .internal = true};

tg_tensor tg_hypot(tg_tensor a, tg_tensor b) { return run_binary(&hypot_op, a, b); }
tg_tensor tgi_hypot_slope(tg_tensor a, tg_tensor b) { return run_binary(&hypot_slope_op, a, b); }
tg_tensor tg_atan2(tg_tensor a, tg_tensor b) { return run_binary(&atan2_op, a, b); }
tg_tensor tgi_atan2_slope(tg_tensor a, tg_tensor b) { return run_binary(&atan2_slope_op, a, b); }

#endif
