// The vector vocabulary with `vec` standing for a tensor: each word records an operation.
#pragma once

#include <math.h>

#include "ops/rule/internal.h"
#include "ops/rule/rule.h"

// A tensor, or (with no tape) a number, which takes its partner's tape and type when it is used.
typedef struct {
  tg_tensor tensor;
  tg_dtype dtype;  // of the arithmetic; a mask remembers that of the values it compared
  double number;
  const char *name;
} vec;
typedef vec mask;

INLINE vec v_number(double value) { return (vec){.number = value}; }
INLINE vec v_named(const char *name, double value) { return (vec){.number = value, .name = name}; }

INLINE tg_tensor tensor_beside(vec x, vec partner) {
  if (!is_none(x.tensor)) return x.tensor;
  const tg_tensor number = tgi_number(partner.tensor.tape, partner.dtype, x.number);
  return x.name ? tg_label(number, x.name) : number;
}

INLINE vec record_1(tg_tensor (*function)(tg_tensor), vec x) {
  return (vec){.tensor = function(x.tensor), .dtype = x.dtype};
}

// At least one operand is a tensor: combine plain numbers in C.
INLINE vec record_2(tg_tensor (*function)(tg_tensor, tg_tensor), vec a, vec b) {
  const vec partner = is_none(a.tensor) ? b : a;
  const tg_tensor left = tensor_beside(a, partner), right = tensor_beside(b, partner);
  return (vec){.tensor = function(left, right), .dtype = partner.dtype};
}

INLINE vec v_add(vec a, vec b) { return record_2(tg_add, a, b); }
INLINE vec v_sub(vec a, vec b) { return record_2(tg_sub, a, b); }
INLINE vec v_mul(vec a, vec b) { return record_2(tg_mul, a, b); }
INLINE vec v_div(vec a, vec b) { return record_2(tg_div, a, b); }
INLINE vec v_neg(vec x) { return record_1(tg_neg, x); }
INLINE vec v_mul_or_zero(vec a, vec b) { return record_2(tgi_mul_or_zero, a, b); }
INLINE vec v_div_or_zero(vec a, vec b) { return record_2(tgi_div_or_zero, a, b); }

INLINE mask v_eq(vec a, vec b) { return record_2(tg_eq, a, b); }
INLINE mask v_ne(vec a, vec b) { return record_2(tg_ne, a, b); }
INLINE mask v_lt(vec a, vec b) { return record_2(tg_lt, a, b); }
INLINE mask v_le(vec a, vec b) { return record_2(tg_le, a, b); }
INLINE mask v_gt(vec a, vec b) { return record_2(tg_gt, a, b); }
INLINE mask v_ge(vec a, vec b) { return record_2(tg_ge, a, b); }

INLINE vec v_where(mask m, vec a, vec b) {
  const tg_tensor if_set = tensor_beside(a, m), if_clear = tensor_beside(b, m);
  return (vec){.tensor = tg_where(m.tensor, if_set, if_clear), .dtype = m.dtype};
}

INLINE vec v_abs(vec x) { return record_1(tg_abs, x); }
INLINE vec v_sign(vec x) { return record_1(tg_sign, x); }
INLINE vec v_floor(vec x) { return record_1(tg_floor, x); }
INLINE vec v_ceil(vec x) { return record_1(tg_ceil, x); }
INLINE vec v_round(vec x) { return record_1(tg_round, x); }
INLINE vec v_square(vec x) { return record_1(tg_square, x); }
INLINE vec v_sqrt(vec x) { return record_1(tg_sqrt, x); }
INLINE vec v_exp(vec x) { return record_1(tg_exp, x); }
INLINE vec v_exp2(vec x) { return record_1(tg_exp2, x); }
INLINE vec v_expm1(vec x) { return record_1(tg_expm1, x); }
INLINE vec v_log(vec x) { return record_1(tg_log, x); }
INLINE vec v_log2(vec x) { return record_1(tg_log2, x); }
INLINE vec v_log10(vec x) { return record_1(tg_log10, x); }
INLINE vec v_log1p(vec x) { return record_1(tg_log1p, x); }
INLINE vec v_logit(vec x) { return record_1(tg_logit, x); }
INLINE vec v_sin(vec x) { return record_1(tg_sin, x); }
INLINE vec v_cos(vec x) { return record_1(tg_cos, x); }
INLINE vec v_tan(vec x) { return record_1(tg_tan, x); }
INLINE vec v_asin(vec x) { return record_1(tg_asin, x); }
INLINE vec v_acos(vec x) { return record_1(tg_acos, x); }
INLINE vec v_atan(vec x) { return record_1(tg_atan, x); }
INLINE vec v_sinh(vec x) { return record_1(tg_sinh, x); }
INLINE vec v_cosh(vec x) { return record_1(tg_cosh, x); }
INLINE vec v_cosh_from_sinh(vec x, vec sinh) { return v_cosh(x); }
INLINE vec v_tanh(vec x) { return record_1(tg_tanh, x); }
INLINE vec v_asinh(vec x) { return record_1(tg_asinh, x); }
INLINE vec v_acosh(vec x) { return record_1(tg_acosh, x); }
INLINE vec v_atanh(vec x) { return record_1(tg_atanh, x); }
INLINE vec v_erf(vec x) { return record_1(tg_erf, x); }
INLINE vec v_erfc(vec x) { return record_1(tg_erfc, x); }
INLINE vec v_erfinv(vec x) { return record_1(tg_erfinv, x); }
INLINE vec v_lgamma(vec x) { return record_1(tg_lgamma, x); }
INLINE vec v_sigmoid(vec x) { return record_1(tg_sigmoid, x); }
INLINE vec v_softplus(vec x) { return record_1(tg_softplus, x); }
INLINE vec v_softsign(vec x) { return record_1(tg_softsign, x); }
INLINE vec v_mish(vec x) { return record_1(tg_mish, x); }
INLINE vec v_celu(vec x, vec alpha) {
  return (vec){.tensor = tg_celu(x.tensor, tg_item(tensor_beside(alpha, x))), .dtype = x.dtype};
}
INLINE vec v_pow(vec a, vec b) { return record_2(tg_pow, a, b); }
INLINE vec v_remainder(vec a, vec b) { return record_2(tg_remainder, a, b); }
INLINE vec v_hypot(vec a, vec b) { return record_2(tg_hypot, a, b); }
INLINE vec v_atan2(vec a, vec b) { return record_2(tg_atan2, a, b); }
INLINE vec v_logaddexp(vec a, vec b) { return record_2(tg_logaddexp, a, b); }

INLINE vec v_sech2(vec x) { return record_1(tgi_sech2, x); }
INLINE vec v_sigmoid_slope(vec x) { return v_mul(v_sech2(v_mul(x, v_number(0.5))), v_number(0.25)); }
INLINE vec v_normal_cdf(vec x) { return record_1(tgi_normal_cdf, x); }
INLINE vec v_normal_pdf(vec x) { return record_1(tgi_normal_pdf, x); }
INLINE vec v_one_minus_square(vec x) { return record_1(tgi_one_minus_square, x); }
INLINE vec v_gelu_slope(vec x) { return record_1(tgi_gelu_slope, x); }
INLINE vec v_gelu_cubic(vec x) { return record_1(tgi_gelu_cubic, x); }
INLINE vec v_gelu_tanh_slope(vec x) { return record_1(tgi_gelu_tanh_slope, x); }
INLINE vec v_mish_slope(vec x) { return record_1(tgi_mish_slope, x); }
INLINE vec v_digamma(vec x) { return record_1(tg_digamma, x); }
INLINE vec v_pow_slope_a(vec a, vec b) { return record_2(tgi_pow_slope_a, a, b); }
INLINE vec v_pow_slope_b(vec a, vec b) { return record_2(tgi_pow_slope_b, a, b); }
INLINE vec v_hypot_slope(vec a, vec b) { return record_2(tgi_hypot_slope, a, b); }
INLINE vec v_atan2_slope(vec a, vec b) { return record_2(tgi_atan2_slope, a, b); }
INLINE vec v_logaddexp_slope(vec a, vec b) { return record_2(tgi_logaddexp_slope, a, b); }
INLINE vec v_exp_quotient(vec a, vec b) { return record_2(tgi_exp_quotient, a, b); }
INLINE vec v_polygamma(vec a, vec b) { return record_2(tgi_polygamma, a, b); }

// ---- In place of the vector loops: record the value or the wanted slope once, of whole tensors ----

typedef recording_call call;

INLINE vec as_vec(const call *k, tg_tensor x) {
  return (vec){.tensor = x, .dtype = k->y->op->elementwise->gives_bool ? k->y->in[0]->dtype : k->y->dtype};
}
INLINE vec operand(const call *k, int i) { return as_vec(k, input_of(k->tape, k->y, i)); }
INLINE vec result(const call *k) { return as_vec(k, handle_of(k->tape, k->y)); }

INLINE vec upstream(const call *k) { return as_vec(k, k->grad); }

// A plain number stands for itself in the gradient's shape.
INLINE void put(const call *k, vec grad) {
  *k->result = is_none(grad.tensor) ? tg_full(k->tape, k->y->dtype, tg_shape(k->grad), grad.number) : grad.tensor;
}

INLINE void put_times(const call *k, vec slope) {
  const bool is_one = is_none(slope.tensor) && slope.number == 1;
  put(k, is_one ? upstream(k) : v_mul(upstream(k), slope));
}

INLINE void unary(const call *k, vec (*value)(vec), vec (*slope)(vec, vec)) {
  if (k->wanted == THE_VALUE) put(k, value(operand(k, 0)));
  if (k->wanted == 0) put_times(k, slope(operand(k, 0), result(k)));
}

INLINE void unary_saving(const call *k, vec (*value)(vec), vec (*slope)(vec, vec)) { unary(k, value, slope); }

typedef vec (*binary_slope)(vec a, vec b, vec y);
INLINE void binary(const call *k, vec (*value)(vec, vec), binary_slope slope_a, binary_slope slope_b) {
  if (k->wanted == THE_VALUE && value) put(k, value(operand(k, 0), operand(k, 1)));
  if (k->wanted == 0 && slope_a) put_times(k, slope_a(operand(k, 0), operand(k, 1), result(k)));
  if (k->wanted == 1 && slope_b) put_times(k, slope_b(operand(k, 0), operand(k, 1), result(k)));
}

INLINE void unary_applied(const call *k, vec (*value)(vec), vec (*apply)(vec, vec, vec)) {
  if (k->wanted == THE_VALUE) put(k, value(operand(k, 0)));
  if (k->wanted == 0) put(k, apply(upstream(k), operand(k, 0), result(k)));
}

typedef vec (*binary_grad)(vec grad, vec a, vec b, vec y);
INLINE void binary_applied(const call *k, vec (*value)(vec, vec), binary_grad grad_a, binary_grad grad_b) {
  binary(k, value, NULL, NULL);
  if (k->wanted == 0 && grad_a) put(k, grad_a(upstream(k), operand(k, 0), operand(k, 1), result(k)));
  if (k->wanted == 1 && grad_b) put(k, grad_b(upstream(k), operand(k, 0), operand(k, 1), result(k)));
}

typedef vec (*ternary_grad)(vec grad, vec a, vec b, vec c);
INLINE void ternary_applied(const call *k, vec (*value)(vec, vec, vec), ternary_grad grad_a, ternary_grad grad_b,
                            ternary_grad grad_c) {
  if (k->wanted == THE_VALUE) put(k, value(operand(k, 0), operand(k, 1), operand(k, 2)));
  if (k->wanted == 0 && grad_a) put(k, grad_a(upstream(k), operand(k, 0), operand(k, 1), operand(k, 2)));
  if (k->wanted == 1 && grad_b) put(k, grad_b(upstream(k), operand(k, 0), operand(k, 1), operand(k, 2)));
  if (k->wanted == 2 && grad_c) put(k, grad_c(upstream(k), operand(k, 0), operand(k, 1), operand(k, 2)));
}

INLINE void predicate(const call *k, mask (*holds)(vec, vec)) { put(k, holds(operand(k, 0), operand(k, 1))); }
INLINE void unary_predicate(const call *k, mask (*holds)(vec)) { put(k, holds(operand(k, 0))); }

// ---- The textbook formula that an internal operation stands for, which explanations show ----

#define TEXTBOOK_1(name, formula)   \
  static void name(const call *k) { \
    const vec x = operand(k, 0);    \
    put(k, formula);                \
  }
#define TEXTBOOK_2(name, formula)                   \
  static void name(const call *k) {                 \
    const vec a = operand(k, 0), b = operand(k, 1); \
    put(k, formula);                                \
  }
