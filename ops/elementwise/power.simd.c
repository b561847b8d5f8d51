// Powers and roots.
#include "ops/rule/elementwise.h"

// d/dx (1 / x) = -1 / x^2. The gradient goes in first, since y^2 can overflow where grad y^2 does not.
INLINE vec reciprocal_value(vec x) { return v_div(v_number(1), x); }
INLINE vec reciprocal_grad(vec grad, vec x, vec y) { return v_mul(v_mul(grad, v_neg(y)), y); }
RULE(reciprocal_rule)(const call *k) { unary_applied(k, reciprocal_value, reciprocal_grad); }

// d/dx sqrt(x) = 1 / (2 sqrt(x))
INLINE vec sqrt_slope(vec x, vec y) { return v_div(v_number(0.5), y); }
RULE(sqrt_rule)(const call *k) { unary(k, v_sqrt, sqrt_slope); }

// d/dx x^(-1/2) = -x^(-1/2) / (2 x)
INLINE vec rsqrt_value(vec x) { return v_div(v_number(1), v_sqrt(x)); }
INLINE vec rsqrt_slope(vec x, vec y) { return v_div(v_mul(v_number(-0.5), y), x); }
RULE(rsqrt_rule)(const call *k) { unary(k, rsqrt_value, rsqrt_slope); }

// d/dx x^2 = 2 x
INLINE vec square_slope(vec x, vec y) { return v_mul(v_number(2), x); }
RULE(square_rule)(const call *k) { unary(k, v_square, square_slope); }

// d/dx (1 - x^2) = -2 x
INLINE vec one_minus_square_slope(vec x, vec y) { return v_mul(v_number(-2), x); }
RULE(one_minus_square_rule)(const call *k) { unary(k, v_one_minus_square, one_minus_square_slope); }

// d(a^b) = b a^(b - 1) da + a^b ln a db
INLINE vec pow_slope_a(vec a, vec b, vec y) { return v_pow_slope_a(a, b); }
INLINE vec pow_slope_b(vec a, vec b, vec y) { return v_pow_slope_b(a, b); }
RULE(pow_rule)(const call *k) { binary(k, v_pow, pow_slope_a, pow_slope_b); }

// The second derivatives: b (b - 1) a^(b - 2), a^(b - 1) + b a^(b - 1) ln a, and a^b ln^2 a.
INLINE vec pow_slope_aa(vec a, vec b, vec y) { return v_mul_or_zero(b, v_pow_slope_a(a, v_sub(b, v_number(1)))); }
INLINE vec pow_slope_ab(vec a, vec b, vec y) {
  const vec lower = v_sub(b, v_number(1));
  // At 0^1 this is 1 + ln 0, which the convention at 0^0 would hide.
  const vec corner = v_where(v_eq(b, v_number(1)), v_where(v_eq(a, v_number(0)), a, v_number(1)), v_number(1));
  return v_add(v_add(v_pow(a, lower), v_mul_or_zero(b, v_pow_slope_b(a, lower))), v_log(corner));
}
INLINE vec pow_slope_bb(vec a, vec b, vec y) { return v_mul_or_zero(y, v_log(a)); }
RULE(pow_slope_a_rule)(const call *k) { binary(k, v_pow_slope_a, pow_slope_aa, pow_slope_ab); }
RULE(pow_slope_b_rule)(const call *k) { binary(k, v_pow_slope_b, pow_slope_ab, pow_slope_bb); }

#if !IN_KERNELS

// Unsigned, so that overflow wraps.
static int64_t square_integer(const int64_t *x) { return (int64_t)((uint64_t)x[0] * (uint64_t)x[0]); }

// A negative power is a fraction, and so 0, unless the base is 1 or -1.
static int64_t pow_integers(const int64_t *x) {
  if (x[1] < 0 && x[0] != 1 && x[0] != -1) return 0;
  uint64_t power = 1, base = (uint64_t)x[0];
  for (uint64_t exponent = (uint64_t)x[1]; exponent; exponent /= 2, base *= base) {
    if (exponent % 2) power *= base;
  }
  return (int64_t)power;
}

TEXTBOOK_1(one_minus_square_textbook, v_sub(v_number(1), v_square(x)))
TEXTBOOK_2(pow_slope_a_textbook, v_mul(b, v_pow(a, v_sub(b, v_number(1)))))
TEXTBOOK_2(pow_slope_b_textbook, v_mul(v_pow(a, b), v_log(a)))

// Values in exported C.
static const char POW_INTEGER_C[] =
    "if (b < 0 && a != 1 && a != -1) return 0;\n"
    "uint64_t power = 1, base = (uint64_t)a;\n"
    "for (uint64_t exponent = (uint64_t)b; exponent; exponent /= 2, base *= base) power *= exponent % 2 ? base : 1;\n"
    "return (int64_t)power;\n";

static const char POW_SLOPE_B_C[] = "a == 0 && b == 0 ? 0 : $mul_or_zero(log$f(a), $pow(a, b))";

OPERATION(reciprocal_op) = {.name = "reciprocal", ELEMENTWISE(reciprocal_rule, .arity = 1)};
OPERATION(sqrt_op) = {.name = "sqrt", ELEMENTWISE(sqrt_rule, .arity = 1, .c = "sqrt$f(x)")};
OPERATION(rsqrt_op) = {.name = "rsqrt", ELEMENTWISE(rsqrt_rule, .arity = 1)};
OPERATION(square_op) = {.name = "square",
                        ELEMENTWISE(square_rule, .arity = 1, .integer = square_integer, .c = "x * x",
                                    .integer_c = "(int64_t)((uint64_t)x * (uint64_t)x)"),
                        .types = TAKES_NUMBERS};
OPERATION(one_minus_square_op) = {
    .name = "one_minus_square",
    ELEMENTWISE(one_minus_square_rule, .arity = 1, .textbook = one_minus_square_textbook, .c = "(1 - x) * (1 + x)"),
    .internal = true};
OPERATION(pow_op) = {.name = "pow",
                     .factors = INPUT(1),
                     ELEMENTWISE(pow_rule, .arity = 2, .integer = pow_integers,
                                 .c = "b == 2 ? a * a : b == 3 ? a * a * a : pow$f(a, b)", .integer_c = POW_INTEGER_C),
                     .types = TAKES_NUMBERS};
OPERATION(pow_slope_a_op) = {
    .name = "pow_slope_a",
    ELEMENTWISE(pow_slope_a_rule, .arity = 2, .textbook = pow_slope_a_textbook, .c = "$mul_or_zero(b, $pow(a, b - 1))"),
    .internal = true};
OPERATION(pow_slope_b_op) = {
    .name = "pow_slope_b",
    ELEMENTWISE(pow_slope_b_rule, .arity = 2, .textbook = pow_slope_b_textbook, .c = POW_SLOPE_B_C),
    .internal = true};

tg_tensor tg_reciprocal(tg_tensor x) { return run_unary(&reciprocal_op, x); }
tg_tensor tg_sqrt(tg_tensor x) { return run_unary(&sqrt_op, x); }
tg_tensor tg_rsqrt(tg_tensor x) { return run_unary(&rsqrt_op, x); }
tg_tensor tg_square(tg_tensor x) { return run_unary(&square_op, x); }
tg_tensor tgi_one_minus_square(tg_tensor x) { return run_unary(&one_minus_square_op, x); }
tg_tensor tg_pow(tg_tensor a, tg_tensor b) { return run_binary(&pow_op, a, b); }
tg_tensor tgi_pow_slope_a(tg_tensor a, tg_tensor b) { return run_binary(&pow_slope_a_op, a, b); }
tg_tensor tgi_pow_slope_b(tg_tensor a, tg_tensor b) { return run_binary(&pow_slope_b_op, a, b); }
tg_tensor tg_pow_scalar(tg_tensor x, double c) { return run_with_number(&pow_op, x, c); }
tg_tensor tg_scalar_pow(double c, tg_tensor x) { return run_number_with(&pow_op, c, x); }

#endif
