// Comparisons, and choosing by them.
#include "ops/rule/elementwise.h"

RULE(eq_rule)(const call *k) { predicate(k, v_eq); }
RULE(ne_rule)(const call *k) { predicate(k, v_ne); }
RULE(lt_rule)(const call *k) { predicate(k, v_lt); }
RULE(le_rule)(const call *k) { predicate(k, v_le); }
RULE(gt_rule)(const call *k) { predicate(k, v_gt); }
RULE(ge_rule)(const call *k) { predicate(k, v_ge); }

// The branch that is taken gets the gradient.
INLINE vec where_value(vec condition, vec a, vec b) { return v_where(v_ne(condition, v_number(0)), a, b); }
INLINE vec where_grad_a(vec grad, vec condition, vec a, vec b) { return where_value(condition, grad, v_number(0)); }
INLINE vec where_grad_b(vec grad, vec condition, vec a, vec b) { return where_value(condition, v_number(0), grad); }
RULE(where_rule)(const call *k) { ternary_applied(k, where_value, NULL, where_grad_a, where_grad_b); }

#if !IN_KERNELS

static int64_t eq_integers(const int64_t *x) { return x[0] == x[1]; }
static int64_t ne_integers(const int64_t *x) { return x[0] != x[1]; }
static int64_t lt_integers(const int64_t *x) { return x[0] < x[1]; }
static int64_t le_integers(const int64_t *x) { return x[0] <= x[1]; }
static int64_t gt_integers(const int64_t *x) { return x[0] > x[1]; }
static int64_t ge_integers(const int64_t *x) { return x[0] >= x[1]; }
static int64_t where_integers(const int64_t *x) { return x[0] ? x[1] : x[2]; }

OPERATION(eq_op) = {.name = "eq",
                    PREDICATE(eq_rule, .arity = 2, .integer = eq_integers, .c = "a == b", .integer_c = "a == b")};
OPERATION(ne_op) = {.name = "ne",
                    PREDICATE(ne_rule, .arity = 2, .integer = ne_integers, .c = "a != b", .integer_c = "a != b")};
OPERATION(lt_op) = {.name = "lt",
                    PREDICATE(lt_rule, .arity = 2, .integer = lt_integers, .c = "a < b", .integer_c = "a < b")};
OPERATION(le_op) = {.name = "le",
                    PREDICATE(le_rule, .arity = 2, .integer = le_integers, .c = "a <= b", .integer_c = "a <= b")};
OPERATION(gt_op) = {.name = "gt",
                    PREDICATE(gt_rule, .arity = 2, .integer = gt_integers, .c = "a > b", .integer_c = "a > b")};
OPERATION(ge_op) = {.name = "ge",
                    PREDICATE(ge_rule, .arity = 2, .integer = ge_integers, .c = "a >= b", .integer_c = "a >= b")};
OPERATION(where_op) = {
    .name = "where",
    ELEMENTWISE(where_rule, .arity = 3, .integer = where_integers, .c = "$choose(a, b, c)", .integer_c = "a ? b : c"),
    .types = TAKES_NUMBERS,
    .unpromoted = 1 << 0};

tg_tensor tg_eq(tg_tensor a, tg_tensor b) { return run_binary(&eq_op, a, b); }
tg_tensor tg_ne(tg_tensor a, tg_tensor b) { return run_binary(&ne_op, a, b); }
tg_tensor tg_lt(tg_tensor a, tg_tensor b) { return run_binary(&lt_op, a, b); }
tg_tensor tg_le(tg_tensor a, tg_tensor b) { return run_binary(&le_op, a, b); }
tg_tensor tg_gt(tg_tensor a, tg_tensor b) { return run_binary(&gt_op, a, b); }
tg_tensor tg_ge(tg_tensor a, tg_tensor b) { return run_binary(&ge_op, a, b); }

// A float x is compared in its own type, so that 0.1f equals 0.1. Any other is compared in f64.
INLINE tg_tensor compare_with_number(const operation *op, tg_tensor x, double c) {
  ENTER_AS(x.tape, op->name);
  const node *n = node_of(x.tape, x);
  return n ? run_binary(op, x, tgi_number(x.tape, is_float(n->dtype) ? n->dtype : TG_F64, c)) : invalid(x.tape);
}

tg_tensor tg_eq_scalar(tg_tensor x, double c) { return compare_with_number(&eq_op, x, c); }
tg_tensor tg_ne_scalar(tg_tensor x, double c) { return compare_with_number(&ne_op, x, c); }
tg_tensor tg_lt_scalar(tg_tensor x, double c) { return compare_with_number(&lt_op, x, c); }
tg_tensor tg_le_scalar(tg_tensor x, double c) { return compare_with_number(&le_op, x, c); }
tg_tensor tg_gt_scalar(tg_tensor x, double c) { return compare_with_number(&gt_op, x, c); }
tg_tensor tg_ge_scalar(tg_tensor x, double c) { return compare_with_number(&ge_op, x, c); }

tg_tensor tg_where(tg_tensor condition, tg_tensor a, tg_tensor b) {
  tg_tape *tape = TAPE_OF(condition, a, b);
  ENTER(tape);
  return tgi_run(tape, &where_op, (const tg_tensor[]){tg_cast(condition, TG_BOOL), a, b}, 3, NULL);
}

#endif
