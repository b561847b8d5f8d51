// The loops behind elementwise kernels. All is inlined, so a kernel loads only what its rule uses.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/kernel_call.h"

typedef kernel_call call;

// The vectors at one place in the arrays. The last may be partial, and is padded with zeros.
typedef struct {
  kernel_call k;
  int64_t at;
} cursor;

INLINE vec read_at(const cursor *c, const void *array) {
  return v_load_part((const real *)array + c->at, c->k.count - c->at);
}
INLINE vec operand(const cursor *c, int i) {
  return c->k.repeats[i] ? v_splat(*(const real *)c->k.in[i]) : read_at(c, c->k.in[i]);
}
INLINE void put(const cursor *c, vec x) { v_put_part((real *)c->k.out + c->at, x, c->k.count - c->at, c->k.add); }

#define EACH_VECTOR(c, k) for (cursor c = {*(k), 0}; (c).at < (c).k.count; (c).at += LANES)

// dL/dx = dL/dy * slope
INLINE void put_chained(const cursor *c, vec slope) { put(c, v_chain(read_at(c, c->k.grad), slope)); }

INLINE void unary(const call *k, vec (*value)(vec x), vec (*slope)(vec x, vec y)) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(c, k) put(&c, value(read_at(&c, c.k.in[0])));
  } else {
    EACH_VECTOR(c, k) put_chained(&c, slope(read_at(&c, c.k.in[0]), read_at(&c, c.k.y)));
  }
}

// A null slope marks an input that is always a constant.
typedef vec (*binary_slope)(vec a, vec b, vec y);
INLINE void binary_gradient(const call *k, int input, binary_slope slope) {
  if (!slope || k->wanted != input) return;
  EACH_VECTOR(c, k) put_chained(&c, slope(operand(&c, 0), operand(&c, 1), read_at(&c, c.k.y)));
}
INLINE void binary(const call *k, vec (*value)(vec a, vec b), binary_slope slope_a, binary_slope slope_b) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(c, k) put(&c, value(operand(&c, 0), operand(&c, 1)));
  }
  binary_gradient(k, 0, slope_a);
  binary_gradient(k, 1, slope_b);
}

// For rules that apply the gradient themselves, because the slope alone could overflow.
INLINE void unary_applied(const call *k, vec (*value)(vec x), vec (*apply)(vec grad, vec x, vec y)) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(c, k) put(&c, value(read_at(&c, c.k.in[0])));
  } else {
    EACH_VECTOR(c, k) put(&c, apply(read_at(&c, c.k.grad), read_at(&c, c.k.in[0]), read_at(&c, c.k.y)));
  }
}

typedef vec (*applied_slope)(vec grad, vec a, vec b, vec y);
INLINE void applied_gradient(const call *k, int input, applied_slope apply) {
  if (!apply || k->wanted != input) return;
  EACH_VECTOR(c, k) put(&c, apply(read_at(&c, c.k.grad), operand(&c, 0), operand(&c, 1), read_at(&c, c.k.y)));
}
INLINE void binary_applied(const call *k, vec (*value)(vec a, vec b), applied_slope grad_a, applied_slope grad_b) {
  binary(k, value, NULL, NULL);
  applied_gradient(k, 0, grad_a);
  applied_gradient(k, 1, grad_b);
}

typedef vec (*ternary_slope)(vec a, vec b, vec c, vec y);
INLINE void ternary_gradient(const call *k, int input, ternary_slope slope) {
  if (!slope || k->wanted != input) return;
  EACH_VECTOR(c, k) put_chained(&c, slope(operand(&c, 0), operand(&c, 1), operand(&c, 2), read_at(&c, c.k.y)));
}
INLINE void ternary(const call *k, vec (*value)(vec a, vec b, vec c), ternary_slope slope_a, ternary_slope slope_b,
                    ternary_slope slope_c) {
  if (k->wanted == THE_VALUE) {
    EACH_VECTOR(c, k) put(&c, value(operand(&c, 0), operand(&c, 1), operand(&c, 2)));
  }
  ternary_gradient(k, 0, slope_a);
  ternary_gradient(k, 1, slope_b);
  ternary_gradient(k, 2, slope_c);
}

// These give 1 or 0, and have no gradient.
INLINE void unary_predicate(const call *k, mask (*holds)(vec x)) {
  EACH_VECTOR(c, k) put(&c, v_zero_where(~holds(read_at(&c, c.k.in[0])), v_number(1)));
}
INLINE void predicate(const call *k, mask (*holds)(vec a, vec b)) {
  EACH_VECTOR(c, k) put(&c, v_zero_where(~holds(operand(&c, 0), operand(&c, 1)), v_number(1)));
}
