// Assertions that hold the fast closures and the recorded gradients to the same expected values.
#pragma once

#include "tests/support/expect.h"

#define VARIABLE(dtype, ...) tg_variable_from(VECTOR(dtype, __VA_ARGS__))
#define FOR_EACH_REAL(dtype) FOR_EACH_ISA for (tg_dtype dtype = TG_F32; (dtype) <= TG_F64; (dtype)++)

// A few rounding errors.
static inline double close_in(tg_dtype dtype) { return dtype == TG_F64 ? 2e-15 : 1e-6; }

// The gradient of sum(y * upstream), or of sum(y) if upstream is TG_NONE.
static inline tg_tensor gradient_by(bool recorded, tg_tensor y, tg_tensor upstream, tg_tensor x) {
  if (!upstream.tape) upstream = tg_full(t, tg_dtype_of(y), tg_shape(y), 1);
  tg_tensor result = {t, 0, 0};
  const bool was_recording = tg_tape_set_recording(t, recorded);
  tg_vjp(y, upstream, &x, 1, &result);
  tg_tape_set_recording(t, was_recording);
  return result;
}

#define EXPECT_GRADIENT(y, upstream, x, relative, ...)                       \
  do {                                                                       \
    EXPECT_CLOSE(gradient_by(false, y, upstream, x), relative, __VA_ARGS__); \
    EXPECT_CLOSE(gradient_by(true, y, upstream, x), relative, __VA_ARGS__);  \
  } while (0)

#define EXPECT_SAME_GRADIENT(y, upstream, x, expected, relative)         \
  do {                                                                   \
    EXPECT_SAME(gradient_by(false, y, upstream, x), expected, relative); \
    EXPECT_SAME(gradient_by(true, y, upstream, x), expected, relative);  \
  } while (0)
