// The loops behind elementwise kernels. All is inlined, so a kernel loads only what its rule uses.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/rule/kernel_call.h"

typedef kernel_call call;

// The vectors at one place in the arrays. The last may be partial, and is padded with zeros.
typedef struct {
  kernel_call k;
  int64_t at, lanes;
  const real *operands[MAX_OPERANDS];  // for an input that repeats, a vector's worth of copies
  int64_t follows[MAX_OPERANDS];       // all ones if the input advances with `at`, else 0
} cursor;

INLINE cursor first_place(const call *k, int operands, real *copies) {
  cursor c = {*k, 0, LANES};
#pragma GCC unroll 3
  for (int i = 0; i < operands; i++) {
    if (k->repeats[i]) memcpy(copies + i * LANES, &(vec[]){v_splat(*(const real *)k->in[i])}, sizeof(vec));
    c.operands[i] = k->repeats[i] ? copies + i * LANES : k->in[i];
    c.follows[i] = k->repeats[i] ? 0 : -1;
  }
  return c;
}

INLINE vec read_at(const cursor *c, const void *array) { return v_load_part((const real *)array + c->at, c->lanes); }
INLINE vec operand(const cursor *c, int i) { return v_load_part(c->operands[i] + (c->at & c->follows[i]), c->lanes); }
INLINE void put_value(const cursor *c, vec y) { v_store_part((real *)c->k.out + c->at, y, c->lanes); }
INLINE void put(const cursor *c, vec grad) { v_put_part((real *)c->k.out + c->at, grad, c->lanes, c->k.add); }

// Does the action at each place `c`. Whole vectors get a loop of their own, which never asks about the tail.
#define EACH_VECTOR(call, operands, action)                    \
  do {                                                         \
    real copies[MAX_OPERANDS * LANES];                         \
    cursor c = first_place(call, operands, copies);            \
    for (; c.at + LANES <= c.k.count; c.at += LANES) (action); \
    c.lanes = c.k.count & (LANES - 1);                         \
    if (c.lanes) (action);                                     \
  } while (0)

// dL/dx = dL/dy * slope
INLINE void put_chained(const cursor *c, vec slope) { put(c, v_chain(read_at(c, c->k.grad), slope)); }

INLINE void unary(const call *k, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(k, 0, put_value(&c, value(read_at(&c, c.k.in[0]))));
  } else {
    EACH_VECTOR(k, 0, put_chained(&c, slope(read_at(&c, c.k.in[0]), read_at(&c, c.k.y))));
  }
}

// For a slope that shares most of its work with the value: the forward loop saves it, if it will be wanted.
INLINE void put_value_and_slope(const cursor *c, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  const vec x = read_at(c, c->k.in[0]), y = value(x), saved = slope(x, y);
  put_value(c, y);
  v_store_part((real *)c->k.slopes + c->at, saved, c->lanes);
}
INLINE void unary_saving(const call *k, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  if (!k->slopes) {
    unary(k, value, slope);
  } else if (k->wanted == THE_VALUE) {
    EACH_VECTOR(k, 0, put_value_and_slope(&c, value, slope));
  } else {
    EACH_VECTOR(k, 0, put_chained(&c, read_at(&c, c.k.slopes)));
  }
}

// A null slope marks an input that is always a constant.
typedef vec (*binary_slope)(vec a, vec b, vec y);
INLINE void binary_gradient(const call *k, int input, binary_slope slope) {
  if (!slope || k->wanted != input) return;
  EACH_VECTOR(k, 2, put_chained(&c, slope(operand(&c, 0), operand(&c, 1), read_at(&c, c.k.y))));
}
INLINE void binary(const call *k, vec (*value)(vec a, vec b), binary_slope slope_a, binary_slope slope_b) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(k, 2, put_value(&c, value(operand(&c, 0), operand(&c, 1))));
  }
  binary_gradient(k, 0, slope_a);
  binary_gradient(k, 1, slope_b);
}

// For rules that apply the gradient themselves, because the slope alone could overflow.
INLINE void unary_applied(const call *k, vec (*value)(vec x), vec (*apply)(vec grad, vec x, vec y)) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(k, 0, put_value(&c, value(read_at(&c, c.k.in[0]))));
  } else {
    EACH_VECTOR(k, 0, put(&c, apply(read_at(&c, c.k.grad), read_at(&c, c.k.in[0]), read_at(&c, c.k.y))));
  }
}

typedef vec (*applied_slope)(vec grad, vec a, vec b, vec y);
INLINE void applied_gradient(const call *k, int input, applied_slope apply) {
  if (!apply || k->wanted != input) return;
  EACH_VECTOR(k, 2, put(&c, apply(read_at(&c, c.k.grad), operand(&c, 0), operand(&c, 1), read_at(&c, c.k.y))));
}
INLINE void binary_applied(const call *k, vec (*value)(vec a, vec b), applied_slope grad_a, applied_slope grad_b) {
  binary(k, value, NULL, NULL);
  applied_gradient(k, 0, grad_a);
  applied_gradient(k, 1, grad_b);
}

typedef vec (*ternary_slope)(vec a, vec b, vec c, vec y);
INLINE void ternary_gradient(const call *k, int input, ternary_slope slope) {
  if (!slope || k->wanted != input) return;
  EACH_VECTOR(k, 3, put_chained(&c, slope(operand(&c, 0), operand(&c, 1), operand(&c, 2), read_at(&c, c.k.y))));
}
INLINE void ternary(const call *k, vec (*value)(vec a, vec b, vec c), ternary_slope slope_a, ternary_slope slope_b,
                    ternary_slope slope_c) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(k, 3, put_value(&c, value(operand(&c, 0), operand(&c, 1), operand(&c, 2))));
  }
  ternary_gradient(k, 0, slope_a);
  ternary_gradient(k, 1, slope_b);
  ternary_gradient(k, 2, slope_c);
}

// These give 1 or 0, and have no gradient.
INLINE void unary_predicate(const call *k, mask (*holds)(vec x)) {
  EACH_VECTOR(k, 0, put_value(&c, v_zero_where(~holds(read_at(&c, c.k.in[0])), v_number(1))));
}
INLINE void predicate(const call *k, mask (*holds)(vec a, vec b)) {
  EACH_VECTOR(k, 2, put_value(&c, v_zero_where(~holds(operand(&c, 0), operand(&c, 1)), v_number(1))));
}
