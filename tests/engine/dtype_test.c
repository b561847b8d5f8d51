// Conversion, promotion and true division.
#include "engine/dtype.h"

#include "engine/simd/dispatch.h"
#include "engine/tape.h"
#include "tests/support/expect.h"

TAPE_SUITE(dtype);

static double half_by_definition(int bits, int fraction_bits) {
  const int exponent = bits >> fraction_bits, bias = (1 << (14 - fraction_bits)) - 1;
  const double fraction = ldexp(bits % (1 << fraction_bits), -fraction_bits);
  return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

// Every finite value, the midpoint above it, and the doubles on each side of that midpoint.
static void check_half(tg_dtype dtype, int fraction_bits) {
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const tg_mark mark = tg_tape_mark(t);
  int wrong = 0;
  for (int bits = 0; bits < infinity; bits++) {
    const double value = half_by_definition(bits, fraction_bits);
    const double middle = (value + half_by_definition(bits + 1, fraction_bits)) / 2;
    const tg_tensor rounded = VECTOR(dtype, value, -value, nextafter(middle, 0), middle, nextafter(middle, INFINITY));
    const uint16_t expected[] = {bits, bits | 0x8000, bits, bits + bits % 2, bits + 1};
    wrong += memcmp(tg_data(rounded), expected, sizeof expected) != 0 || value_at(rounded, 1) != -value;
    tg_tape_rewind(t, mark);
  }
  cr_expect_eq(wrong, 0);
  EXPECT_VALUES(VECTOR(dtype, NAN, -INFINITY, 1e300, 1e-300), NAN, -INFINITY, INFINITY, 0);
}

Test(dtype, f16_rounds_once_to_nearest_even) { check_half(TG_F16, 10); }
Test(dtype, bf16_rounds_once_to_nearest_even) { check_half(TG_BF16, 7); }

KERNEL_TABLE(widen_halves, void *, const void *, tg_dtype, int64_t);
KERNEL_TABLE(round_to_halves, void *, const void *, tg_dtype, int64_t);

// Every bit pattern, and then the midpoints and their neighbours, in arrays that end within a vector.
static int wrong_conversions(tg_dtype half, tg_dtype wide) {
  enum { COUNT = 0xFFFF };
  static uint16_t bits[COUNT], rounded[COUNT];
  static double storage[COUNT];
  const int fraction_bits = half == TG_F16 ? 10 : 7, infinity = 0x7FFF >> fraction_bits << fraction_bits;
  int wrong = 0;
  for (int i = 0; i < COUNT; i++) bits[i] = i;
  DISPATCH(widen_halves, t, wide)(storage, bits, half, COUNT);
  DISPATCH(round_to_halves, t, wide)(rounded, storage, half, COUNT);
  for (int i = 0; i < COUNT; i++) {
    const int size = i & 0x7FFF;
    const double got = tgi_read(storage, wide, i);
    const double expected = size == infinity ? INFINITY : half_by_definition(size, fraction_bits);
    if (size > infinity) {
      wrong += !isnan(got) || rounded[i] != (infinity | 1 << (fraction_bits - 1));
    } else {
      wrong += fabs(got) != expected || !signbit(got) != (i == size) || rounded[i] != i;
    }
  }
  for (int side = -1; side <= 1; side++) {
    for (int i = 0; i < infinity; i++) {
      const double middle = (half_by_definition(i, fraction_bits) + half_by_definition(i + 1, fraction_bits)) / 2;
      const double towards = side ? side * (double)INFINITY : middle;
      tgi_write(storage, wide, i,
                wide == TG_F32 ? nextafterf((float)middle, (float)towards) : nextafter(middle, towards));
    }
    DISPATCH(round_to_halves, t, wide)(rounded, storage, half, infinity);
    for (int i = 0; i < infinity; i++) wrong += rounded[i] != i + (side ? side > 0 : i % 2);
  }
  return wrong;
}

Test(dtype, each_instruction_set_converts_every_16_bit_float) {
  FOR_EACH_ISA {
    for (tg_dtype half = TG_F16; half <= TG_BF16; half++) {
      for (tg_dtype wide = TG_F32; wide <= TG_F64; wide++)
        cr_expect_eq(wrong_conversions(half, wide), 0, "%s and %s on %s", tg_dtype_name(half), tg_dtype_name(wide),
                     tg_tape_instruction_set(t));
    }
  }
}

Test(dtype, casts_to_integers_truncate_and_wrap) {
  EXPECT_VALUES(VECTOR(TG_I32, 2.9, -2.9, NAN), 2, -2, 0);
  EXPECT_VALUES(VECTOR(TG_U8, 257, -1), 1, 255);
  EXPECT_VALUES(VECTOR(TG_I8, 200), -56);
  EXPECT_VALUES(VECTOR(TG_BOOL, 0.1, -0.0, NAN), 1, 0, 1);
  cr_expect_eq(*tg_data_i64(VECTOR(TG_I64, INFINITY)), INT64_MAX);
}

static tg_dtype sum_type(tg_dtype a, tg_dims shape_a, tg_dtype b, tg_dims shape_b) {
  return tg_dtype_of(tg_add(tg_full(t, a, shape_a, 1), tg_full(t, b, shape_b, 1)));
}

Test(dtype, promotion_follows_pytorch) {
  const tg_dtype pairs[][3] = {{TG_BOOL, TG_BOOL, TG_BOOL}, {TG_BOOL, TG_U8, TG_U8},  {TG_U8, TG_I8, TG_I32},
                               {TG_I32, TG_I64, TG_I64},    {TG_I64, TG_F16, TG_F16}, {TG_F16, TG_BF16, TG_F32},
                               {TG_BF16, TG_F32, TG_F32},   {TG_F32, TG_F64, TG_F64}};
  for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
    cr_expect_eq(sum_type(pairs[i][0], TG_DIMS(2), pairs[i][1], TG_DIMS(2)), pairs[i][2]);
    cr_expect_eq(sum_type(pairs[i][1], TG_NO_DIMS, pairs[i][0], TG_NO_DIMS), pairs[i][2]);
  }
  cr_expect_eq(sum_type(TG_F32, TG_DIMS(2), TG_F64, TG_NO_DIMS), TG_F32);
  cr_expect_eq(sum_type(TG_U8, TG_DIMS(2), TG_I64, TG_NO_DIMS), TG_U8);
  cr_expect_eq(sum_type(TG_I32, TG_DIMS(2), TG_F64, TG_NO_DIMS), TG_F64);
}

Test(dtype, integer_arithmetic_is_exact_and_wraps) {
  const int64_t odd = ((int64_t)1 << 62) + 1;
  const tg_tensor big = tg_constant(t, TG_I64, TG_DIMS(1), &odd);
  cr_expect_eq(*tg_data_i64(tg_sub(big, VECTOR(TG_I64, 2))), odd - 2);
  cr_expect_eq(*tg_data_i64(tg_mul(big, VECTOR(TG_I64, 4))), 4);
  EXPECT_VALUES(tg_add(VECTOR(TG_U8, 200), VECTOR(TG_U8, 100)), 44);
  EXPECT_VALUES(tg_matmul(TENSOR(TG_I32, TG_DIMS(2, 2), 1, 2, 3, 4), VECTOR(TG_I32, 5, 6)), 17, 39);
}

Test(dtype, large_integers_keep_their_digits_until_the_result_is_rounded) {
  const tg_tensor x = VECTOR(TG_I32, 1e9, 1e9 + 1, 1e9 + 2);
  EXPECT_VALUES(tg_var(x, 1), 1);
  cr_expect_eq(tg_dtype_of(tg_var(x, 1)), TG_F32);
  EXPECT_VALUES(tg_mse_loss(x, VECTOR(TG_I64, 1e9 + 2, 1e9 + 3, 1e9)), 4);
}

Test(dtype, comparisons_are_made_in_the_common_type) {
  EXPECT_VALUES(tg_eq(VECTOR(TG_F16, 0.1), tg_scalar_variable(t, 0.1)), 1);
  EXPECT_VALUES(tg_lt(VECTOR(TG_BF16, 256), VECTOR(TG_I32, 257)), 0);
}

Test(dtype, integers_divide_truly) {
  for (tg_dtype dtype = TG_U8; dtype <= TG_I64; dtype++) {
    const tg_tensor a = VECTOR(dtype, 7, 1, 1, 0), b = VECTOR(dtype, 2, 3, 0, 0);
    const tg_tensor results[] = {tg_div(a, b), tg_div_scalar(a, 2), tg_log10(a), tg_mul_scalar(a, 0.5)};
    for (int i = 0; i < 4; i++) cr_expect_eq(tg_dtype_of(results[i]), TG_F32);
    EXPECT_VALUES(results[0], 3.5, 1.0F / 3, INFINITY, NAN);
    EXPECT_VALUES(tg_true_divide(a, b, TG_F64), 3.5, 1.0 / 3, INFINITY, NAN);
    EXPECT_VALUES(tg_true_divide(a, b, TG_F16), 3.5, 1365 / 4096.0, INFINITY, NAN);
    EXPECT_ERROR(tg_true_divide(a, b, dtype), TG_ERROR_DTYPE, "truncated");
  }
  // Just above a tie in f16, by less than f32 can hold.
  EXPECT_VALUES(tg_true_divide(VECTOR(TG_I64, 0x1p40 + 0x1p29 + 1), VECTOR(TG_I64, 0x1p40), TG_F16), 1 + 0x1p-10);
}

Test(dtype, gradients_come_back_in_each_variables_type) {
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++) {
    const tg_tensor x = tg_variable_from(VECTOR(dtype, 1, 2)), y = tg_variable_from(VECTOR(TG_F64, 3, 4));
    const tg_tensor loss = tg_sum(tg_mul(tg_mul(x, x), y));
    tg_backward(loss);
    EXPECT_VALUES(tg_grad(x), 6, 16);
    EXPECT_VALUES(tg_derivative(loss, x), 6, 16);
    cr_expect_eq(tg_dtype_of(tg_grad(x)), dtype);
    cr_expect_eq(tg_dtype_of(tg_derivative(loss, x)), dtype);
  }
}
