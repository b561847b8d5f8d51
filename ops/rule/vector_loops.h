// The loops behind elementwise kernels. All is inlined, so a kernel loads only what its rule uses.
#pragma once

#include "engine/elementwise.h"
#include "engine/simd/dispatch.h"

typedef struct {
  kernel_call k;
  bool is_single;  // there is one element, which fills every lane
} call;

// Here RULE(name) compiles the body that follows it into each of rule_kernels.
#define RULE(name)                                                                                               \
  INLINE void name(const call *k);                                                                               \
  static void name##_on_arrays(const kernel_call *k) { name(&(call){*k}); }                                      \
  static void name##_of_one(void *y, const void *a, const void *b) {                                             \
    name(&(call){{THE_VALUE, 1, {a, b}, .out = y}, true});                                                       \
  }                                                                                                              \
  static void name##_gradients_of_one(const void *y, const void *a, const void *b, const void *grad, void *to_a, \
                                      void *to_b) {                                                              \
    if (to_a) name(&(call){{0, 1, {a, b}, .y = y, .grad = grad, .out = to_a, .add = true}, true});               \
    if (to_b) name(&(call){{1, 1, {a, b}, .y = y, .grad = grad, .out = to_b, .add = true}, true});               \
  }                                                                                                              \
  const rule_kernels THIS_INSTANCE(name) = {name##_on_arrays, name##_of_one, name##_gradients_of_one};           \
  INLINE void name

// The vectors at one place in the arrays. The last may be partial, and is padded with zeros.
typedef struct {
  kernel_call k;
  bool is_single;
  int64_t at, lanes;
  const real *operands[MAX_OPERANDS];  // for an input that repeats, a vector's worth of copies
  int64_t follows[MAX_OPERANDS];       // all ones if the input advances with `at`, else 0
} cursor;

INLINE cursor first_place(const call *of, int operands, real *copies) {
  const kernel_call *k = &of->k;
  cursor c = {*k, of->is_single, 0, LANES};
#pragma GCC unroll 3
  for (int i = 0; i < operands; i++) {
    if (k->repeats[i]) memcpy(copies + i * LANES, &(vec[]){v_splat(*(const real *)k->in[i])}, sizeof(vec));
    c.operands[i] = k->repeats[i] ? copies + i * LANES : k->in[i];
    c.follows[i] = k->repeats[i] ? 0 : -1;
  }
  return c;
}

INLINE vec read_at(const cursor *c, const void *array) {
  return c->is_single ? v_splat(*(const real *)array) : v_load_part((const real *)array + c->at, c->lanes);
}
INLINE vec only_operand(const cursor *c) { return read_at(c, c->k.in[0]); }
INLINE vec operand(const cursor *c, int i) {
  return c->is_single ? read_at(c, c->k.in[i]) : v_load_part(c->operands[i] + (c->at & c->follows[i]), c->lanes);
}
INLINE vec result(const cursor *c) { return read_at(c, c->k.y); }
INLINE vec upstream(const cursor *c) { return read_at(c, c->k.grad); }

INLINE void put_value(const cursor *c, vec y) {
  if (c->is_single) {
    *(real *)c->k.out = y[0];
  } else {
    v_store_part((real *)c->k.out + c->at, y, c->lanes);
  }
}
INLINE void put(const cursor *c, vec grad) {
  if (c->is_single) {
    *(real *)c->k.out += grad[0];
  } else {
    v_put_part((real *)c->k.out + c->at, grad, c->lanes, c->k.add);
  }
}

// Does the action at each place `c`. Whole vectors get a loop of their own, which never asks about the tail.
#define EACH_VECTOR(of, operands, action)                                      \
  do {                                                                         \
    real copies[MAX_OPERANDS * LANES];                                         \
    cursor c = first_place(of, operands, copies);                              \
    for (; !c.is_single && c.at + LANES <= c.k.count; c.at += LANES) (action); \
    c.lanes = c.k.count & (LANES - 1);                                         \
    if (c.lanes) (action);                                                     \
  } while (0)

// ---- Rules that give a slope: dL/dx = dL/dy * slope ----

INLINE void unary(const call *k, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  if (k->k.wanted == THE_VALUE) EACH_VECTOR(k, 0, put_value(&c, value(only_operand(&c))));
  if (k->k.wanted == 0) EACH_VECTOR(k, 0, put(&c, upstream(&c) * slope(only_operand(&c), result(&c))));
}

// For a slope that shares most of its work with the value: the forward loop saves it, if it will be wanted.
INLINE void put_value_and_slope(const cursor *c, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  const vec x = only_operand(c), y = value(x), saved = slope(x, y);
  put_value(c, y);
  v_store_part((real *)c->k.slopes + c->at, saved, c->lanes);
}
INLINE void unary_saving(const call *k, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  if (!k->k.slopes) {
    unary(k, value, slope);
  } else if (k->k.wanted == THE_VALUE) {
    EACH_VECTOR(k, 0, put_value_and_slope(&c, value, slope));
  } else {
    EACH_VECTOR(k, 0, put(&c, upstream(&c) * read_at(&c, c.k.slopes)));
  }
}

// A null slope marks an input that is always a constant.
typedef vec (*binary_slope)(vec a, vec b, vec y);
INLINE void binary_gradient(const call *k, int input, binary_slope slope) {
  if (!slope || k->k.wanted != input) return;
  EACH_VECTOR(k, 2, put(&c, upstream(&c) * slope(operand(&c, 0), operand(&c, 1), result(&c))));
}
INLINE void binary(const call *k, vec (*value)(vec a, vec b), binary_slope slope_a, binary_slope slope_b) {
  if (k->k.wanted == THE_VALUE) EACH_VECTOR(k, 2, put_value(&c, value(operand(&c, 0), operand(&c, 1))));
  binary_gradient(k, 0, slope_a);
  binary_gradient(k, 1, slope_b);
}

// ---- Rules that apply the gradient themselves: where the slope alone could overflow, or a piece is flat ----

INLINE void unary_applied(const call *k, vec (*value)(vec x), vec (*apply)(vec grad, vec x, vec y)) {
  if (k->k.wanted == THE_VALUE) EACH_VECTOR(k, 0, put_value(&c, value(only_operand(&c))));
  if (k->k.wanted == 0) EACH_VECTOR(k, 0, put(&c, apply(upstream(&c), only_operand(&c), result(&c))));
}

typedef vec (*binary_grad)(vec grad, vec a, vec b, vec y);
INLINE void applied_gradient(const call *k, int input, binary_grad apply) {
  if (!apply || k->k.wanted != input) return;
  EACH_VECTOR(k, 2, put(&c, apply(upstream(&c), operand(&c, 0), operand(&c, 1), result(&c))));
}
INLINE void binary_applied(const call *k, vec (*value)(vec a, vec b), binary_grad grad_a, binary_grad grad_b) {
  binary(k, value, NULL, NULL);
  applied_gradient(k, 0, grad_a);
  applied_gradient(k, 1, grad_b);
}

typedef vec (*ternary_grad)(vec grad, vec a, vec b, vec c);
INLINE void ternary_gradient(const call *k, int input, ternary_grad apply) {
  if (!apply || k->k.wanted != input) return;
  EACH_VECTOR(k, 3, put(&c, apply(upstream(&c), operand(&c, 0), operand(&c, 1), operand(&c, 2))));
}
INLINE void ternary_applied(const call *k, vec (*value)(vec a, vec b, vec c), ternary_grad grad_a, ternary_grad grad_b,
                            ternary_grad grad_c) {
  if (k->is_single) return;  // a node with three inputs always has a body
  if (k->k.wanted == THE_VALUE) EACH_VECTOR(k, 3, put_value(&c, value(operand(&c, 0), operand(&c, 1), operand(&c, 2))));
  ternary_gradient(k, 0, grad_a);
  ternary_gradient(k, 1, grad_b);
  ternary_gradient(k, 2, grad_c);
}

// ---- Rules that give bool, and have no gradient ----

INLINE void put_truth(const cursor *c, mask holds) {
  typedef int8_t bytes __attribute__((vector_size(LANES)));
  const bytes truths = __builtin_convertvector(holds, bytes) & 1;
  memcpy((bool *)c->k.out + c->at, &truths, (size_t)c->lanes);
}
INLINE void unary_predicate(const call *k, mask (*holds)(vec x)) {
  if (k->k.wanted == THE_VALUE) EACH_VECTOR(k, 0, put_truth(&c, holds(only_operand(&c))));
}
INLINE void predicate(const call *k, mask (*holds)(vec a, vec b)) {
  if (k->k.wanted == THE_VALUE) EACH_VECTOR(k, 2, put_truth(&c, holds(operand(&c, 0), operand(&c, 1))));
}
