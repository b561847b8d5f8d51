// The four rules of arithmetic, and the chain rule's own product and quotient.
#include "ops/rule/elementwise.h"

// d(a + b) = da + db
INLINE vec plus_one(vec a, vec b, vec y) { return v_number(1); }
KERNEL(add_kernel)(const call *k) { binary(k, v_add, plus_one, plus_one); }

// d(a - b) = da - db
INLINE vec minus_one(vec a, vec b, vec y) { return v_number(-1); }
KERNEL(sub_kernel)(const call *k) { binary(k, v_sub, plus_one, minus_one); }

// d(-x) = -dx
INLINE vec neg_slope(vec x, vec y) { return v_number(-1); }
KERNEL(neg_kernel)(const call *k) { unary(k, v_neg, neg_slope); }

// d(a b) = b da + a db
INLINE vec mul_slope_a(vec a, vec b, vec y) { return b; }
INLINE vec mul_slope_b(vec a, vec b, vec y) { return a; }
KERNEL(mul_kernel)(const call *k) { binary(k, v_mul, mul_slope_a, mul_slope_b); }
KERNEL(chain_kernel)(const call *k) { binary(k, v_chain, mul_slope_a, mul_slope_b); }

// d(a / b) = da / b - y db / b. The gradient is divided, since 1 / b can overflow where grad / b does not.
INLINE vec div_grad_a(vec grad, vec a, vec b, vec y) { return v_chain_div(grad, b); }
INLINE vec div_grad_b(vec grad, vec a, vec b, vec y) { return v_chain_div(v_chain(grad, v_neg(y)), b); }
KERNEL(div_kernel)(const call *k) { binary_applied(k, v_div, div_grad_a, div_grad_b); }
KERNEL(chain_div_kernel)(const call *k) { binary_applied(k, v_chain_div, div_grad_a, div_grad_b); }

#if !IN_KERNELS

#include "ops/elementwise/scalar_arithmetic.h"

// Unsigned, so that overflow wraps.
static int64_t add_integers(const int64_t *x) { return (int64_t)((uint64_t)x[0] + (uint64_t)x[1]); }
static int64_t sub_integers(const int64_t *x) { return (int64_t)((uint64_t)x[0] - (uint64_t)x[1]); }
static int64_t mul_integers(const int64_t *x) { return (int64_t)((uint64_t)x[0] * (uint64_t)x[1]); }
static int64_t neg_integer(const int64_t *x) { return (int64_t)(0 - (uint64_t)x[0]); }

// With slopes of 1 there is nothing to multiply, and an input that was given `grad` itself is done already.
static void add_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  for (int i = 0; i < 2; i++) tgi_unbroadcast(tape, grad, y->shape, 1, y->in[i], into[i]);
}

OPERATION(add_op) = {.name = "add",
                     .scalar_rule = SCALAR_ADD,
                     .unit_slopes = ALL_INPUTS,
                     RULE(add_kernel, .arity = 2, .integer = add_integers),
                     .backward = add_backward,
                     SLOPES,
                     .types = TAKES_NUMBERS};
OPERATION(sub_op) = {.name = "sub",
                     .scalar_rule = SCALAR_SUB,
                     .unit_slopes = 1 << 0,
                     ELEMENTWISE(sub_kernel, .arity = 2, .integer = sub_integers),
                     .types = TAKES_NUMBERS};
OPERATION(mul_op) = {.name = "mul",
                     .scalar_rule = SCALAR_MUL,
                     ELEMENTWISE(mul_kernel, .arity = 2, .integer = mul_integers),
                     .types = TAKES_NUMBERS};
OPERATION(neg_op) = {
    .name = "neg", ELEMENTWISE(neg_kernel, .arity = 1, .integer = neg_integer), .types = TAKES_NUMBERS};
OPERATION(div_op) = {.name = "div", .scalar_rule = SCALAR_DIV, ELEMENTWISE(div_kernel, .arity = 2)};
OPERATION(chain_op) = {.name = "chain", ELEMENTWISE(chain_kernel, .arity = 2), .internal = true};
OPERATION(chain_div_op) = {.name = "chain_div", ELEMENTWISE(chain_div_kernel, .arity = 2), .internal = true};

static const operation *const SCALAR_OPERATIONS[SCALAR_RULES] = {
    [SCALAR_ADD] = &add_op, [SCALAR_SUB] = &sub_op, [SCALAR_MUL] = &mul_op, [SCALAR_DIV] = &div_op};

tg_tensor tg_add(tg_tensor a, tg_tensor b) { return run_arithmetic(SCALAR_ADD, a, b); }
tg_tensor tg_sub(tg_tensor a, tg_tensor b) { return run_arithmetic(SCALAR_SUB, a, b); }
tg_tensor tg_mul(tg_tensor a, tg_tensor b) { return run_arithmetic(SCALAR_MUL, a, b); }
tg_tensor tg_div(tg_tensor a, tg_tensor b) { return run_arithmetic(SCALAR_DIV, a, b); }
tg_tensor tg_neg(tg_tensor x) { return run_unary(&neg_op, x); }
tg_tensor tgi_chain(tg_tensor grad, tg_tensor slope) { return run_binary(&chain_op, grad, slope); }
tg_tensor tgi_chain_div(tg_tensor grad, tg_tensor divisor) { return run_binary(&chain_div_op, grad, divisor); }

tg_tensor tg_add_scalar(tg_tensor x, double c) { return run_arithmetic_with(SCALAR_ADD, x, 0, c); }
tg_tensor tg_sub_scalar(tg_tensor x, double c) { return run_arithmetic_with(SCALAR_SUB, x, 0, c); }
tg_tensor tg_scalar_sub(double c, tg_tensor x) { return run_arithmetic_with(SCALAR_SUB, x, 1, c); }
tg_tensor tg_mul_scalar(tg_tensor x, double c) { return run_arithmetic_with(SCALAR_MUL, x, 0, c); }
tg_tensor tg_div_scalar(tg_tensor x, double c) { return run_arithmetic_with(SCALAR_DIV, x, 0, c); }
tg_tensor tg_scalar_div(double c, tg_tensor x) { return run_arithmetic_with(SCALAR_DIV, x, 1, c); }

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
