// Functions made of straight pieces. At a joint, the slope is PyTorch's. A flat piece stops any gradient, even NaN.
#include "ops/rule/elementwise.h"

// A step function is flat wherever it has a slope.
INLINE vec flat(vec grad, vec x, vec y) { return v_number(0); }
RULE(sign_rule)(const call *k) { unary_applied(k, v_sign, flat); }
RULE(floor_rule)(const call *k) { unary_applied(k, v_floor, flat); }
RULE(ceil_rule)(const call *k) { unary_applied(k, v_ceil, flat); }
RULE(round_rule)(const call *k) { unary_applied(k, v_round, flat); }

// d/dx |x| = sign x
INLINE vec abs_slope(vec x, vec y) { return v_sign(x); }
RULE(abs_rule)(const call *k) { unary(k, v_abs, abs_slope); }

// The larger input has slope 1, and equal ones share it. NaN in either input gives NaN.
INLINE vec maximum_value(vec a, vec b) { return v_where(v_ne(b, b), b, v_where(v_lt(a, b), b, a)); }
INLINE vec minimum_value(vec a, vec b) { return v_where(v_ne(b, b), b, v_where(v_gt(a, b), b, a)); }
INLINE vec to_first_if_larger(vec grad, vec a, vec b, vec y) {
  return v_where(v_eq(a, b), v_mul(grad, v_number(0.5)), v_where(v_lt(a, b), v_number(0), grad));
}
INLINE vec to_second_if_larger(vec grad, vec a, vec b, vec y) { return to_first_if_larger(grad, b, a, y); }
RULE(maximum_rule)(const call *k) { binary_applied(k, maximum_value, to_first_if_larger, to_second_if_larger); }
RULE(minimum_rule)(const call *k) { binary_applied(k, minimum_value, to_second_if_larger, to_first_if_larger); }

// d/dx clamp(x) = 1 from low to high, both included, else 0
INLINE vec clamp_value(vec x, vec low, vec high) { return minimum_value(maximum_value(x, low), high); }
INLINE vec clamp_grad(vec grad, vec x, vec low, vec high) {
  return v_where(v_ge(x, low), v_where(v_le(x, high), grad, v_number(0)), v_number(0));
}
RULE(clamp_rule)(const call *k) { ternary_applied(k, clamp_value, clamp_grad, NULL, NULL); }

// With q = floor(a / b), d(a - q b) = da - q db. q comes from the result, since a / b may round up to a whole number.
INLINE vec remainder_slope_a(vec a, vec b, vec y) { return v_number(1); }
INLINE vec remainder_slope_b(vec a, vec b, vec y) { return v_round(v_sub(v_div(y, b), v_div(a, b))); }
RULE(remainder_rule)(const call *k) { binary(k, v_remainder, remainder_slope_a, remainder_slope_b); }

#if !IN_KERNELS

#include "ops/core/checked.h"

static int64_t same_integer(const int64_t *x) { return x[0]; }
static int64_t sign_integer(const int64_t *x) { return (x[0] > 0) - (x[0] < 0); }
static int64_t abs_integer(const int64_t *x) { return x[0] < 0 ? (int64_t)(0 - (uint64_t)x[0]) : x[0]; }
static int64_t maximum_integers(const int64_t *x) { return larger(x[0], x[1]); }
static int64_t minimum_integers(const int64_t *x) { return smaller(x[0], x[1]); }

// Dividing the most negative number by -1 would trap.
static int64_t remainder_integers(const int64_t *x) {
  const int64_t rest = x[1] == 0 || x[1] == -1 ? 0 : x[0] % x[1];
  return rest && (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
}

// Values in exported C.
static const char REMAINDER_C[] =
    "const $real rest = fmod$f(a, b);\n"
    "return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;\n";
static const char REMAINDER_INTEGER_C[] =
    "const int64_t rest = b == 0 || b == -1 ? 0 : a % b;\n"
    "return rest && (rest < 0) != (b < 0) ? rest + b : rest;\n";

OPERATION(sign_op) = {.name = "sign",
                      ELEMENTWISE(sign_rule, .arity = 1, .integer = sign_integer, .c = "($real)((x > 0) - (x < 0))",
                                  .integer_c = "(x > 0) - (x < 0)"),
                      .types = TAKES_NUMBERS};
OPERATION(floor_op) = {
    .name = "floor",
    ELEMENTWISE(floor_rule, .arity = 1, .integer = same_integer, .c = "floor$f(x)", .integer_c = "x"),
    .types = TAKES_NUMBERS};
OPERATION(ceil_op) = {.name = "ceil",
                      ELEMENTWISE(ceil_rule, .arity = 1, .integer = same_integer, .c = "ceil$f(x)", .integer_c = "x"),
                      .types = TAKES_NUMBERS};
OPERATION(round_op) = {.name = "round",
                       ELEMENTWISE(round_rule, .arity = 1, .integer = same_integer, .c = "rint$f(x)", .integer_c = "x"),
                       .types = TAKES_NUMBERS};
OPERATION(abs_op) = {.name = "abs",
                     ELEMENTWISE(abs_rule, .arity = 1, .integer = abs_integer, .c = "fabs$f(x)",
                                 .integer_c = "x < 0 ? (int64_t)(0 - (uint64_t)x) : x"),
                     .types = TAKES_NUMBERS};
OPERATION(maximum_op) = {
    .name = "maximum", ELEMENTWISE(maximum_rule, .arity = 2, .integer = maximum_integers), .types = TAKES_NUMBERS};
OPERATION(minimum_op) = {
    .name = "minimum", ELEMENTWISE(minimum_rule, .arity = 2, .integer = minimum_integers), .types = TAKES_NUMBERS};
OPERATION(remainder_op) = {.name = "remainder",
                           ELEMENTWISE(remainder_rule, .arity = 2, .integer = remainder_integers, .c = REMAINDER_C,
                                       .integer_c = REMAINDER_INTEGER_C),
                           .types = TAKES_NUMBERS};
OPERATION(clamp_op) = {.name = "clamp", ELEMENTWISE(clamp_rule, .arity = 3, .parameters = 2)};

tg_tensor tg_sign(tg_tensor x) { return run_unary(&sign_op, x); }
tg_tensor tg_floor(tg_tensor x) { return run_unary(&floor_op, x); }
tg_tensor tg_ceil(tg_tensor x) { return run_unary(&ceil_op, x); }
tg_tensor tg_round(tg_tensor x) { return run_unary(&round_op, x); }
tg_tensor tg_abs(tg_tensor x) { return run_unary(&abs_op, x); }
tg_tensor tg_maximum(tg_tensor a, tg_tensor b) { return run_binary(&maximum_op, a, b); }
tg_tensor tg_minimum(tg_tensor a, tg_tensor b) { return run_binary(&minimum_op, a, b); }

tg_tensor tg_remainder(tg_tensor a, tg_tensor b) {
  tg_tape *tape = TAPE_OF(a, b);
  ENTER(tape);
  const node *dividend = node_of(tape, a), *divisor = node_of(tape, b);
  if (!dividend || !divisor) return invalid(tape);
  if (!is_float(dividend->dtype) && !is_float(divisor->dtype)) {
    b = tgi_checked_integers(b, (integer_rule){"divisor", INT64_MIN, INT64_MAX, "and integers have no NaN", 0});
  }
  return run_binary(&remainder_op, a, b);
}

tg_tensor tg_clamp(tg_tensor x, double low, double high) {
  ENTER(x.tape);
  if (isnan(low) || isnan(high)) {
    return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "a bound is NaN; to leave a side open, use -INFINITY or INFINITY");
  }
  return tgi_run_with_numbers(&clamp_op, x, 0, (const double[]){low, high});
}

#endif
