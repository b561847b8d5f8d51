// The four rules of arithmetic on rank-0 f64 tensors, which skip promotion, broadcasting and the vector loops.
// The tests hold them to the same results as the rules in arithmetic.simd.c.
#pragma once

#include "engine/scalar.h"
#include "ops/elementwise.h"

INLINE double chained(double grad, double slope) { return grad == 0 || slope == 0 ? 0 : grad * slope; }
INLINE double divided(double grad, double divisor) { return grad == 0 || isinf(divisor) ? 0 : grad / divisor; }
INLINE scalar_pair add_scalars(double grad, double a, double b, double y) { return (scalar_pair){grad, grad}; }
INLINE scalar_pair sub_scalars(double grad, double a, double b, double y) { return (scalar_pair){grad, 0 - grad}; }
INLINE scalar_pair mul_scalars(double grad, double a, double b, double y) {
  return (scalar_pair){chained(grad, b), chained(grad, a)};
}
INLINE scalar_pair div_scalars(double grad, double a, double b, double y) {
  return (scalar_pair){divided(grad, b), divided(chained(grad, -y), b)};
}
INLINE double sum_of(double a, double b) { return a + b; }
INLINE double difference_of(double a, double b) { return a - b; }
INLINE double product_of(double a, double b) { return a * b; }
INLINE double quotient_of(double a, double b) { return a / b; }

INLINE tg_tensor record_scalar(tg_tape *tape, const operation *op, node *a, node *b, double value) {
  node *y = push_scalar(tape, value);
  y->op = op;
  y->few_inputs[0] = a;
  y->few_inputs[1] = b;
  y->input_count = 2;
  y->needs_grad = (a->needs_grad | b->needs_grad) & tape->recording;
  return (tg_tensor){tape, y->index, (uint32_t)y->epoch};
}

INLINE tg_tensor run_arithmetic(const operation *op, double (*value)(double, double), tg_tensor a, tg_tensor b) {
  tg_tape *tape = a.tape;
  node *left = has_room(tape, 1) ? scalar_of(tape, a) : NULL, *right = left ? scalar_of(tape, b) : NULL;
  if (!right) return run_binary(op, a, b);
  return record_scalar(tape, op, left, right, value(scalar_value(left), scalar_value(right)));
}

// With x as input `position`, and c as the other.
INLINE tg_tensor run_arithmetic_with(const operation *op, double (*value)(double, double), tg_tensor x, int position,
                                     double c) {
  node *n = has_room(x.tape, 2) ? scalar_of(x.tape, x) : NULL;
  if (!n) return position == 0 ? run_with_number(op, x, c) : run_number_with(op, c, x);
  node *number = push_scalar(x.tape, c), *left = position == 0 ? n : number, *right = position == 0 ? number : n;
  return record_scalar(x.tape, op, left, right, value(scalar_value(left), scalar_value(right)));
}
