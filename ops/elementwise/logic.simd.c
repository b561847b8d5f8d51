// Tests of single elements, and logic on their results. Non-zero is true, NaN included.
#include "ops/rule/elementwise.h"

INLINE mask is_nan(vec x) { return v_ne(x, x); }
RULE(isnan_rule)(const call *k) { unary_predicate(k, is_nan); }

INLINE mask is_infinite(vec x) { return v_eq(v_abs(x), v_number(INFINITY)); }
RULE(isinf_rule)(const call *k) { unary_predicate(k, is_infinite); }

INLINE mask is_false(vec x) { return v_eq(x, v_number(0)); }
RULE(logical_not_rule)(const call *k) { unary_predicate(k, is_false); }

INLINE vec truth(vec x) { return v_where(is_false(x), v_number(0), v_number(1)); }
INLINE vec count_true(vec a, vec b) { return v_add(truth(a), truth(b)); }
INLINE mask both(vec a, vec b) { return v_eq(count_true(a, b), v_number(2)); }
INLINE mask either(vec a, vec b) { return v_ge(count_true(a, b), v_number(1)); }
INLINE mask just_one(vec a, vec b) { return v_eq(count_true(a, b), v_number(1)); }
RULE(logical_and_rule)(const call *k) { predicate(k, both); }
RULE(logical_or_rule)(const call *k) { predicate(k, either); }
RULE(logical_xor_rule)(const call *k) { predicate(k, just_one); }

#if !IN_KERNELS

static int64_t never(const int64_t *x) { return 0; }
static int64_t not_integer(const int64_t *x) { return !x[0]; }
static int64_t and_integers(const int64_t *x) { return x[0] && x[1]; }
static int64_t or_integers(const int64_t *x) { return x[0] || x[1]; }
static int64_t xor_integers(const int64_t *x) { return !x[0] != !x[1]; }

OPERATION(isnan_op) = {.name = "isnan", PREDICATE(isnan_rule, .arity = 1, .integer = never)};
OPERATION(isinf_op) = {
    .name = "isinf",
    PREDICATE(isinf_rule, .arity = 1, .integer = never, .c = "isinf(x) != 0", .integer_c = "(void)x, 0")};
OPERATION(not_op) = {.name = "logical_not", PREDICATE(logical_not_rule, .arity = 1, .integer = not_integer)};
OPERATION(and_op) = {.name = "logical_and", PREDICATE(logical_and_rule, .arity = 2, .integer = and_integers)};
OPERATION(or_op) = {.name = "logical_or", PREDICATE(logical_or_rule, .arity = 2, .integer = or_integers)};
OPERATION(xor_op) = {.name = "logical_xor", PREDICATE(logical_xor_rule, .arity = 2, .integer = xor_integers)};

// Inputs of different types become bool, since promotion could turn a non-zero rank-0 input into 0.
INLINE tg_tensor run_logical(const operation *op, tg_tensor a, tg_tensor b) {
  tg_tape *tape = TAPE_OF(a, b);
  ENTER_AS(tape, op->name);
  const node *left = node_of(tape, a), *right = node_of(tape, b);
  if (!left || !right) return invalid(tape);
  if (left->dtype == right->dtype) return run_binary(op, a, b);
  a = tg_cast(a, TG_BOOL);
  return run_binary(op, a, tg_cast(b, TG_BOOL));
}

tg_tensor tg_isnan(tg_tensor x) { return run_unary(&isnan_op, x); }
tg_tensor tg_isinf(tg_tensor x) { return run_unary(&isinf_op, x); }
tg_tensor tg_logical_not(tg_tensor x) { return run_unary(&not_op, x); }
tg_tensor tg_logical_and(tg_tensor a, tg_tensor b) { return run_logical(&and_op, a, b); }
tg_tensor tg_logical_or(tg_tensor a, tg_tensor b) { return run_logical(&or_op, a, b); }
tg_tensor tg_logical_xor(tg_tensor a, tg_tensor b) { return run_logical(&xor_op, a, b); }

#endif
