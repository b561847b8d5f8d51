// Elementwise operations. Each is written once, value beside slope, in the vector vocabulary:
//
//   INLINE vec rsqrt_value(vec x) { return v_div(v_number(1), v_sqrt(x)); }
//   INLINE vec rsqrt_slope(vec x, vec y) { return v_div(v_mul(v_number(-0.5), y), x); }
//   RULE(rsqrt_rule)(const call *k) { unary(k, rsqrt_value, rsqrt_slope); }
//
// In the kernel instances `vec` is a vector, and that gives the forward loop and the fast closure. In the instance that
// is compiled once, `vec` is a tensor on the tape, and the same slope gives every higher derivative.
#pragma once

#include "engine/elementwise.h"
#include "engine/simd/constants.h"
#include "engine/simd/dispatch.h"

// A slope takes the inputs and the result, whether or not it uses them.
#pragma GCC diagnostic ignored "-Wunused-parameter"

#if IN_KERNELS
#include "engine/simd/activations.h"
#include "engine/simd/gamma.h"
#include "ops/rule/vector_loops.h"
#else
#include "ops/rule/rule.h"
#include "ops/rule/tape_words.h"
#endif
