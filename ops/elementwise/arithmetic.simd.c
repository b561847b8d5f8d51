// The four rules of arithmetic, and the product and quotient in which zero wins.
#include "ops/rule/elementwise.h"

// d(a + b) = da + db
INLINE vec plus_one(vec a, vec b, vec y) { return v_number(1); }
RULE(add_rule)(const call *k) { binary(k, v_add, plus_one, plus_one); }

// d(a - b) = da - db
INLINE vec minus_one(vec a, vec b, vec y) { return v_number(-1); }
RULE(sub_rule)(const call *k) { binary(k, v_sub, plus_one, minus_one); }

// d(-x) = -dx
INLINE vec neg_slope(vec x, vec y) { return v_number(-1); }
RULE(neg_rule)(const call *k) { unary(k, v_neg, neg_slope); }

// d(a b) = b da + a db
INLINE vec mul_slope_a(vec a, vec b, vec y) { return b; }
INLINE vec mul_slope_b(vec a, vec b, vec y) { return a; }
RULE(mul_rule)(const call *k) { binary(k, v_mul, mul_slope_a, mul_slope_b); }

// d(a / b) = da / b - y db / b. The gradient is divided, since 1 / b can overflow where grad / b does not.
INLINE vec div_grad_a(vec grad, vec a, vec b, vec y) { return v_div(grad, b); }
INLINE vec div_grad_b(vec grad, vec a, vec b, vec y) { return v_div(v_mul(grad, v_neg(y)), b); }
RULE(div_rule)(const call *k) { binary_applied(k, v_div, div_grad_a, div_grad_b); }

// Where zero has won against an infinity, the product is flat: its limit is 0 at every order.
INLINE vec unless_zero_won(vec a, vec b, vec y, vec grad) {
  const vec plain = v_mul(a, b);
  return v_where(v_eq(y, v_number(0)), v_where(v_ne(plain, plain), v_number(0), grad), grad);
}
INLINE vec or_zero_grad_a(vec grad, vec a, vec b, vec y) { return unless_zero_won(a, b, y, v_mul(grad, b)); }
INLINE vec or_zero_grad_b(vec grad, vec a, vec b, vec y) { return unless_zero_won(a, b, y, v_mul(grad, a)); }
RULE(mul_or_zero_rule)(const call *k) { binary_applied(k, v_mul_or_zero, or_zero_grad_a, or_zero_grad_b); }

INLINE vec div_or_zero_grad_b(vec grad, vec a, vec b, vec y) { return v_mul(grad, v_div_or_zero(v_neg(y), b)); }
RULE(div_or_zero_rule)(const call *k) { binary_applied(k, v_div_or_zero, div_grad_a, div_or_zero_grad_b); }

#if !IN_KERNELS

// Unsigned, so that overflow wraps.
static int64_t add_integers(const int64_t *x) { return (int64_t)((uint64_t)x[0] + (uint64_t)x[1]); }
static int64_t sub_integers(const int64_t *x) { return (int64_t)((uint64_t)x[0] - (uint64_t)x[1]); }
static int64_t mul_integers(const int64_t *x) { return (int64_t)((uint64_t)x[0] * (uint64_t)x[1]); }
static int64_t neg_integer(const int64_t *x) { return (int64_t)(0 - (uint64_t)x[0]); }

// With slopes of 1 there is nothing to multiply, and an input that was given `grad` itself is done already.
static void add_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  for (int i = 0; i < 2; i++) tgi_unbroadcast(tape, grad, shape_of(y), 1, y->in[i], into[i]);
}

// Likewise, except that a b which may have been given `grad` itself is negated last.
static void sub_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const bool was_broadcast = numel_of(y->in[1]) != numel_of(y);
  if (was_broadcast) tgi_unbroadcast(tape, grad, shape_of(y), -1, y->in[1], into[1]);
  tgi_unbroadcast(tape, grad, shape_of(y), 1, y->in[0], into[0]);
  if (!was_broadcast && into[1].data) tgi_elementwise_backward(tape, y, grad, (const gradient[]){{0}, into[1]});
}

// Values in exported C.
static const char DIV_OR_ZERO_C[] = "$choose((a == 0) | (fabs$f(b) == ($real)INFINITY), 0, a / b)";

OPERATION(add_op) = {.name = "add",
                     .unit_slopes = ALL_INPUTS,
                     VALUES(add_rule, .arity = 2, .integer = add_integers, .c = "a + b",
                            .integer_c = "(int64_t)((uint64_t)a + (uint64_t)b)"),
                     .backward = add_backward,
                     SLOPES,
                     .types = TAKES_NUMBERS};
OPERATION(sub_op) = {.name = "sub",
                     .unit_slopes = INPUT(0),
                     VALUES(sub_rule, .arity = 2, .integer = sub_integers, .c = "a - b",
                            .integer_c = "(int64_t)((uint64_t)a - (uint64_t)b)"),
                     .backward = sub_backward,
                     SLOPES,
                     .types = TAKES_NUMBERS};
OPERATION(mul_op) = {.name = "mul",
                     .factors = ALL_INPUTS,
                     ELEMENTWISE(mul_rule, .arity = 2, .integer = mul_integers, .c = "a * b",
                                 .integer_c = "(int64_t)((uint64_t)a * (uint64_t)b)"),
                     .types = TAKES_NUMBERS};
OPERATION(neg_op) = {
    .name = "neg",
    ELEMENTWISE(neg_rule, .arity = 1, .integer = neg_integer, .c = "-x", .integer_c = "(int64_t)(0 - (uint64_t)x)"),
    .types = TAKES_NUMBERS};
OPERATION(div_op) = {.name = "div", .factors = INPUT(0), ELEMENTWISE(div_rule, .arity = 2, .c = "a / b")};
OPERATION(mul_or_zero_op) = {.name = "mul_or_zero",
                             .factors = ALL_INPUTS,
                             ELEMENTWISE(mul_or_zero_rule, .arity = 2, .c = "$choose((a == 0) | (b == 0), 0, a * b)"),
                             .internal = true};
OPERATION(div_or_zero_op) = {.name = "div_or_zero",
                             .factors = INPUT(0),
                             ELEMENTWISE(div_or_zero_rule, .arity = 2, .c = DIV_OR_ZERO_C),
                             .internal = true};

tg_tensor tg_add(tg_tensor a, tg_tensor b) { return run_binary(&add_op, a, b); }
tg_tensor tg_sub(tg_tensor a, tg_tensor b) { return run_binary(&sub_op, a, b); }
tg_tensor tg_mul(tg_tensor a, tg_tensor b) { return run_binary(&mul_op, a, b); }
tg_tensor tg_div(tg_tensor a, tg_tensor b) { return run_binary(&div_op, a, b); }
tg_tensor tg_neg(tg_tensor x) { return run_unary(&neg_op, x); }
tg_tensor tgi_mul_or_zero(tg_tensor a, tg_tensor b) { return run_binary(&mul_or_zero_op, a, b); }
tg_tensor tgi_div_or_zero(tg_tensor a, tg_tensor b) { return run_binary(&div_or_zero_op, a, b); }

tg_tensor tg_add_scalar(tg_tensor x, double c) { return run_with_number(&add_op, x, c); }
tg_tensor tg_sub_scalar(tg_tensor x, double c) { return run_with_number(&sub_op, x, c); }
tg_tensor tg_scalar_sub(double c, tg_tensor x) { return run_number_with(&sub_op, c, x); }
tg_tensor tg_mul_scalar(tg_tensor x, double c) { return run_with_number(&mul_op, x, c); }
tg_tensor tg_div_scalar(tg_tensor x, double c) { return run_with_number(&div_op, x, c); }
tg_tensor tg_scalar_div(double c, tg_tensor x) { return run_number_with(&div_op, c, x); }

tg_tensor tg_true_divide(tg_tensor a, tg_tensor b, tg_dtype result) {
  tg_tape *tape = TAPE_OF(a, b);
  ENTER(tape);
  if (!is_float(result)) {
    return tgi_fail(tape, TG_ERROR_DTYPE, "a quotient in %s would be truncated; ask for f16, bf16, f32 or f64",
                    tg_dtype_name(result));
  }
  if (!node_of(tape, a) || !node_of(tape, b)) return invalid(tape);
  const tg_tensor dividend = tg_cast(a, TG_F64), divisor = tg_cast(b, TG_F64);
  return tg_cast(tg_div(dividend, divisor), result);
}

#endif
