// Vectors to and from 16-bit floats: a sign, an exponent, and 10 (f16) or 7 (bf16) bits of fraction.
#pragma once

#include "engine/simd/dispatch.h"
#include "tapegrad/engine.h"

// Each has LANES lanes.
typedef uint16_t halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));

INLINE words choose_words(words where, words a, words b) { return (where & a) | (~where & b); }

INLINE words extend_halves(const halves *from) {
#if defined(ISA_AVX2) && REAL_BITS == 32
  return (words)_mm256_cvtepu16_epi32((__m128i)*from);  // gcc would take the halves apart
#else
  return __builtin_convertvector(*from, words);
#endif
}

#if defined(ISA_AVX2) || defined(ISA_AVX512)

// F16C, which engine/isa.c asks for. One instruction serves every width, where the intrinsics have a name for each.
INLINE floats widen_f16(const halves *from) {
  floats wide;
  __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "m"(*from));
  return wide;
}

#else

INLINE floats widen_f16(const halves *from) {
  const words bits = extend_halves(from), size = bits & 0x7FFF;
  const words normal = (size << 13) + ((127 - 15) << 23);
  const words subnormal = (words)((floats)(normal + (1 << 23)) - 0x1p-14F);
  const words finite = choose_words((words)(size < 0x400), subnormal, normal);
  return (floats)(finite | ((words)(size >= 0x7C00) & 0x7F800000) | (bits & 0x8000) << 16);
}

#endif

// As v_load_part. The type is TG_F16 or TG_BF16.
INLINE vec v_load_halves(const uint16_t *from, tg_dtype type, int64_t count) {
  halves tail = {0};
  if (count < LANES) memcpy(&tail, from, (size_t)count * sizeof *from);
  const halves *bits = count < LANES ? &tail : (const halves *)from;
  return __builtin_convertvector(type == TG_F16 ? widen_f16(bits) : (floats)(extend_halves(bits) << 16), vec);
}

// An inexact result takes the neighbour whose last bit is odd, so that rounding it further is like rounding x once.
INLINE words round_to_odd(vec x) {
  const floats nearest = __builtin_convertvector(x, floats);
  if (REAL_BITS == 32) return (words)nearest;
  const vec back = __builtin_convertvector(nearest, vec);
  const words truncated = (words)nearest + __builtin_convertvector(v_gt(v_abs(back), v_abs(x)), words);
  return truncated | (__builtin_convertvector(v_ne(back, x), words) & 1);
}

// Drops the low bits, to nearest with ties to even. A carry goes into the exponent, as it should.
INLINE words round_off(words bits, int dropped) {
  return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

INLINE words round_to_f16(words size) {
  const words normal = round_off(size - ((127 - 15) << 23), 13);
  const words subnormal = (words)((floats)size + 0.5F) - 0x3F000000;  // beside 0.5, an ulp is f16's least number
  const words finite = choose_words((words)((floats)size < 0x1p-14F), subnormal, normal);
  return choose_words((words)((floats)size < 0x1p16F), finite, (words){0} + 0x7C00);
}

// As v_store_part. Rounds once, to nearest with ties to even. Every NaN becomes the positive quiet one.
INLINE void v_store_halves(uint16_t *to, tg_dtype type, vec x, int64_t count) {
  const words bits = round_to_odd(x), size = bits & 0x7FFFFFFF;
  const words number = (type == TG_F16 ? round_to_f16(size) : round_off(size, 16)) | (bits ^ size) >> 16;
  const words nan = (words){0} + (type == TG_F16 ? 0x7E00U : 0x7FC0U);
  const halves result = __builtin_convertvector(choose_words((words)(size > 0x7F800000), nan, number), halves);
  if (count >= LANES) {
    *(halves *)to = result;
  } else {
    memcpy(to, &result, (size_t)count * sizeof *to);
  }
}
