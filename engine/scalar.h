// Arithmetic on rank-0 f64 tensors, without the vector kernels.
#pragma once

#include <math.h>

#include "engine/operation.h"

// ---- The four rules. The tests hold them to the same results as ops/elementwise/arithmetic.simd.c. ----

static inline double scalar_forward(scalar_rule rule, double a, double b) {
  return rule == SCALAR_ADD ? a + b : rule == SCALAR_SUB ? a - b : rule == SCALAR_MUL ? a * b : a / b;
}

// Zero wins, as in v_chain. Only a NaN can have come from zero meeting inf or NaN.
static inline double scalar_chain(double grad, double slope) {
  const double product = grad * slope;
  return __builtin_expect(isnan(product), 0) && (grad == 0 || slope == 0) ? 0 : product;
}
static inline double scalar_chain_div(double grad, double divisor) {
  return grad == 0 || isinf(divisor) ? 0 : grad / divisor;
}

typedef struct {
  double a, b;
} scalar_pair;

static inline scalar_pair scalar_backward(scalar_rule rule, double grad, double a, double b) {
  if (rule == SCALAR_ADD) return (scalar_pair){grad, grad};
  if (rule == SCALAR_MUL) return (scalar_pair){scalar_chain(grad, b), scalar_chain(grad, a)};
  if (rule == SCALAR_SUB) return (scalar_pair){grad, -grad};
  return (scalar_pair){scalar_chain_div(grad, b), scalar_chain_div(scalar_chain(grad, -(a / b)), b)};
}

// ---- Scalars that are nodes ----

static inline bool is_scalar(const node *n) { return n->dtype == TG_F64 && n->shape == &tgi_scalar_shape; }
static inline double scalar_value(const node *n) { return *(const double *)n->data; }

static inline void give_scalar(node *n, double value) {
  n->scalar = value;
  n->data = &n->scalar;
  n->shape = &tgi_scalar_shape;
  n->numel = 1;
  n->dtype = TG_F64;
}
