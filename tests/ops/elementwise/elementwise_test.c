// Elementwise operations at their joints and limits, on other types, and with bad arguments.
// tests/accuracy has their accuracy everywhere else.
#include "engine/operation.h"
#include "tests/support/expect.h"

TAPE_SUITE(elementwise);

#define INF INFINITY
#define FOR_EACH_KERNEL FOR_EACH_ISA for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static tg_tensor variable_at(tg_dtype dtype, double x) { return tg_variable_from(VECTOR(dtype, x)); }

static tg_tensor nth_derivative(tg_tensor y, tg_tensor x, int order) {
  while (order--) y = tg_derivative(y, x);
  return y;
}

// By the recorded rule and by the fast closure.
static void expect_slope(const char *name, tg_tensor y, tg_tensor x, double expected) {
  for (int recording = 0; recording < 2; recording++) {
    tg_tape_set_recording(t, recording);
    const char *problem = compare_values(tg_derivative(y, x), 1e-6, &expected, 1);
    cr_expect(!*problem, "%s at %g: %s", name, tg_item(x), problem);
  }
}

static tg_tensor leaky_relu(tg_tensor x) { return tg_leaky_relu(x, 0.25); }
static tg_tensor elu(tg_tensor x) { return tg_elu(x, 2); }
static tg_tensor celu(tg_tensor x) { return tg_celu(x, 2); }
static tg_tensor celu_negative(tg_tensor x) { return tg_celu(x, -2); }
static tg_tensor clamp(tg_tensor x) { return tg_clamp(x, -1, 2); }
static tg_tensor clamp_above(tg_tensor x) { return tg_clamp(x, -INF, 2); }
static tg_tensor clamp_crossed(tg_tensor x) { return tg_clamp(x, 2, -1); }
static tg_tensor x_log_x(tg_tensor x) { return tg_mul(x, tg_log(x)); }
#define NAMED(function) #function, function

Test(elementwise, joints_and_limits_of_one_argument) {
  static const struct {
    const char *name;
    tg_tensor (*f)(tg_tensor);
    double x, value, slope;
  } ROWS[] = {
      {NAMED(tg_abs), 0, 0, 0},
      {NAMED(tg_abs), -INF, INF, -1},
      {NAMED(tg_sign), 0, 0, 0},
      {NAMED(tg_sign), NAN, 0, 0},
      {NAMED(tg_floor), 2, 2, 0},
      {NAMED(tg_ceil), -2, -2, 0},
      {NAMED(tg_round), 2.5, 2, 0},
      {NAMED(tg_round), -3.5, -4, 0},
      {NAMED(clamp), -1, -1, 1},
      {NAMED(clamp), 2, 2, 1},
      {NAMED(clamp), INF, 2, 0},
      {NAMED(clamp), NAN, NAN, 0},
      {NAMED(clamp_above), -1e30, -1e30, 1},
      {NAMED(clamp_crossed), 0, -1, 0},
      {NAMED(tg_relu), 0, 0, 0},
      {NAMED(tg_relu), -INF, 0, 0},
      {NAMED(leaky_relu), 0, 0, 0.25},
      {NAMED(elu), 0, 0, 2},
      {NAMED(elu), -INF, -2, 0},
      {NAMED(elu), INF, INF, 1},
      {NAMED(celu), 0, 0, 1},
      {NAMED(celu), -INF, -2, 0},
      {NAMED(celu), INF, INF, 1},
      {NAMED(celu_negative), -6, -38.17107384637533, 20.085536923187668},
      {NAMED(tg_selu), 0, 0, 1.7580993408473768},
      {NAMED(tg_hardtanh), -1, -1, 0},
      {NAMED(tg_hardtanh), 1, 1, 0},
      {NAMED(tg_hardsigmoid), -3, 0, 0},
      {NAMED(tg_hardsigmoid), 3, 1, 0},
      {NAMED(tg_hardswish), -3, 0, 0},
      {NAMED(tg_hardswish), 3, 3, 1},
      {NAMED(tg_hardswish), -INF, 0, 0},
      {NAMED(tg_softsign), 0, 0, 1},
      {NAMED(tg_softsign), -INF, -1, 0},
      {NAMED(tg_sigmoid), -INF, 0, 0},
      {NAMED(tg_sigmoid), INF, 1, 0},
      {NAMED(tg_tanh), -INF, -1, 0},
      {NAMED(tg_softplus), -INF, 0, 0},
      {NAMED(tg_softplus), INF, INF, 1},
      {NAMED(tg_log_sigmoid), -INF, -INF, 1},
      {NAMED(tg_silu), -INF, 0, 0},
      {NAMED(tg_silu), INF, INF, 1},
      {NAMED(tg_mish), -INF, 0, 0},
      {NAMED(tg_mish), INF, INF, 1},
      {NAMED(tg_gelu), -INF, 0, 0},
      {NAMED(tg_gelu), INF, INF, 1},
      {NAMED(tg_gelu_tanh), -INF, 0, 0},
      {NAMED(tg_gelu_tanh), INF, INF, 1},
      {NAMED(tg_gelu), NAN, NAN, NAN},
      {NAMED(tg_mish), NAN, NAN, NAN},
      {NAMED(tg_tanh), NAN, NAN, NAN},
      {NAMED(tg_sqrt), 0, 0, INF},
      {NAMED(tg_sqrt), INF, INF, 0},
      {NAMED(tg_rsqrt), 0, INF, -INF},
      {NAMED(tg_rsqrt), INF, 0, 0},
      {NAMED(tg_reciprocal), -0.0, -INF, -INF},
      {NAMED(tg_exp), -INF, 0, 0},
      {NAMED(tg_exp2), -INF, 0, 0},
      {NAMED(tg_exp2), INF, INF, INF},
      {NAMED(tg_log), 0, -INF, INF},
      {NAMED(tg_log10), INF, INF, 0},
      {NAMED(tg_log1p), -1, -INF, INF},
      {NAMED(tg_logit), 0, -INF, INF},
      {NAMED(tg_logit), 1, INF, INF},
      {NAMED(x_log_x), 0x1p-140, -140 * M_LN2 * 0x1p-140, 1 - 140 * M_LN2},
      {NAMED(tg_asin), 1, M_PI_2, INF},
      {NAMED(tg_acos), -1, M_PI, -INF},
      {NAMED(tg_atan), INF, M_PI_2, 0},
      {NAMED(tg_asinh), -INF, -INF, 0},
      {NAMED(tg_acosh), 1, 0, INF},
      {NAMED(tg_acosh), INF, INF, 0},
      {NAMED(tg_atanh), -1, -INF, INF},
      {NAMED(tg_sinh), -INF, -INF, INF},
      {NAMED(tg_erf), INF, 1, 0},
      {NAMED(tg_erfc), -INF, 2, 0},
      {NAMED(tg_lgamma), 0, INF, -INF},
      {NAMED(tg_lgamma), -2, INF, NAN},
      {NAMED(tg_lgamma), INF, INF, INF},
  };
  FOR_EACH_KERNEL for (size_t i = 0; i < COUNT(ROWS); i++) {
    const tg_tensor x = variable_at(dtype, ROWS[i].x), y = ROWS[i].f(x);
    const char *problem =
        compare_values(y, ROWS[i].f == x_log_x ? 1e-4 : 1e-6, &ROWS[i].value, 1);  // that one is subnormal
    cr_expect(!*problem, "%s(%g): %s", ROWS[i].name, ROWS[i].x, problem);
    expect_slope(ROWS[i].name, y, x, ROWS[i].slope);
  }
}

Test(elementwise, joints_and_limits_of_two_arguments) {
  static const struct {
    const char *name;
    tg_tensor (*f)(tg_tensor, tg_tensor);
    double a, b, value, slope_a, slope_b;
  } ROWS[] = {
      {NAMED(tg_maximum), 1, 1, 1, 0.5, 0.5},
      {NAMED(tg_maximum), -INF, -INF, -INF, 0.5, 0.5},
      {NAMED(tg_maximum), 1, INF, INF, 0, 1},
      {NAMED(tg_maximum), NAN, 1, NAN, 1, 1},
      {NAMED(tg_maximum), 1, NAN, NAN, 1, 1},
      {NAMED(tg_minimum), 1, 1, 1, 0.5, 0.5},
      {NAMED(tg_minimum), NAN, 1, NAN, 1, 1},
      {NAMED(tg_minimum), 1, NAN, NAN, 1, 1},
      {NAMED(tg_prelu), 0, 0.25, 0, 0.25, 0},
      {NAMED(tg_prelu), INF, 0.25, INF, 1, 0},
      {NAMED(tg_div), 0, 2, 0, 0.5, 0},
      {NAMED(tg_div), 1, 0, INF, INF, -INF},
      {NAMED(tg_div), 1, INF, 0, 0, 0},
      {NAMED(tg_pow), 0, 0, 1, 0, 0},
      {NAMED(tg_pow), 0, 0.25, 0, INF, 0},
      {NAMED(tg_pow), 0, 1, 0, 1, 0},
      {NAMED(tg_pow), 0, 2, 0, 0, 0},
      {NAMED(tg_pow), 0, -1, INF, -INF, -INF},
      {NAMED(tg_pow), 3, 0, 1, 0, 1.0986122886681098},
      {NAMED(tg_pow), 0x1p-149, 0, 1, 0, -149 * M_LN2},
      {NAMED(tg_pow), -2, 3, -8, 12, NAN},
      {NAMED(tg_pow), -2, 0.5, NAN, NAN, NAN},
      {NAMED(tg_pow), 1, 0x1p100, 1, 0x1p100, 0},
      {NAMED(tg_pow), INF, 0.1, INF, 0, INF},
      {NAMED(tg_pow), INF, -1, 0, 0, 0},
      {NAMED(tg_pow), 0.5, INF, 0, 0, 0},
      {NAMED(tg_pow), 2, -INF, 0, 0, 0},
      {NAMED(tg_hypot), 0, 0, 0, 0, 0},
      {NAMED(tg_hypot), 0, -0x1p-149, 0x1p-149, 0, -1},
      {NAMED(tg_hypot), -INF, 3, INF, -1, 0},
      {NAMED(tg_hypot), INF, -INF, INF, M_SQRT1_2, -M_SQRT1_2},
      {NAMED(tg_atan2), 0, 0, 0, 0, 0},
      {NAMED(tg_atan2), 0, -2, M_PI, -0.5, 0},
      {NAMED(tg_atan2), 0x1p-100, 0, M_PI_2, 0, -0x1p100},
      {NAMED(tg_atan2), INF, 1, M_PI_2, 0, 0},
      {NAMED(tg_atan2), INF, INF, M_PI_4, 0, 0},
      {NAMED(tg_xlogy), 0, 0, 0, 0, NAN},
      {NAMED(tg_xlogy), 0, -1, 0, 0, 0},
      {NAMED(tg_xlogy), 0, 2, 0, M_LN2, 0},
      {NAMED(tg_xlogy), 2, 0, -INF, -INF, INF},
      {NAMED(tg_logaddexp), -INF, -INF, -INF, 0, 0},
      {NAMED(tg_logaddexp), -INF, 2, 2, 0, 1},
      {NAMED(tg_logaddexp), INF, 2, INF, 1, 0},
      {NAMED(tg_logaddexp), INF, INF, INF, 0.5, 0.5},
      {NAMED(tg_logaddexp), INF, -INF, INF, 1, 0},
  };
  FOR_EACH_KERNEL for (size_t i = 0; i < COUNT(ROWS); i++) {
    const tg_tensor a = variable_at(dtype, ROWS[i].a), b = variable_at(dtype, ROWS[i].b), y = ROWS[i].f(a, b);
    const char *problem = compare_values(y, 1e-6, &ROWS[i].value, 1);
    cr_expect(!*problem, "%s(%g, %g): %s", ROWS[i].name, ROWS[i].a, ROWS[i].b, problem);
    expect_slope(ROWS[i].name, y, a, ROWS[i].slope_a);
    expect_slope(ROWS[i].name, y, b, ROWS[i].slope_b);
  }
}

Test(elementwise, odd_functions_keep_the_sign_of_zero) {
  tg_tensor (*const odd[])(tg_tensor) = {tg_sinh, tg_tanh, tg_asinh, tg_atanh, tg_sin,   tg_tan,
                                         tg_asin, tg_atan, tg_erf,   tg_log1p, tg_expm1, tg_softsign};
  FOR_EACH_KERNEL for (size_t i = 0; i < COUNT(odd); i++)
      EXPECT_VALUES(tg_reciprocal(odd[i](VECTOR(dtype, 0.0, -0.0))), INF, -INF);
}

Test(elementwise, round_numbers_come_out_exactly) {
  FOR_EACH_KERNEL {
    EXPECT_VALUES(tg_log10(VECTOR(dtype, 1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10)), 0, 1, 2, 3, 4, 5, 6, 7,
                  8, 9, 10);
    EXPECT_VALUES(tg_log2(VECTOR(dtype, 0x1p-140, 0.5, 1024, 0x1p127)), -140, -1, 10, 127);
    const tg_tensor zero = variable_at(dtype, 0);
    EXPECT_VALUES(tg_exp(zero), 1);
    EXPECT_VALUES(tg_cosh(zero), 1);
    EXPECT_VALUES(tg_sigmoid(zero), 0.5);
    EXPECT_VALUES(tg_derivative(tg_tanh(zero), zero), 1);
    EXPECT_VALUES(tg_derivative(tg_gelu(zero), zero), 0.5);
  }
}

Test(elementwise, high_orders_have_their_closed_forms) {
  FOR_EACH_ISA {
    const tg_tensor zero = variable_at(TG_F64, 0), one = variable_at(TG_F64, 1), negative = variable_at(TG_F64, -0.5);
    for (int order = 1; order <= 5; order++)
      EXPECT_VALUES(nth_derivative(tg_pow_scalar(zero, 3), zero, order), order == 3 ? 6 : 0);
    EXPECT_CLOSE(nth_derivative(tg_atan(zero), zero, 5), 1e-14, 24);
    EXPECT_CLOSE(nth_derivative(tg_asin(zero), zero, 5), 1e-14, 9);
    EXPECT_CLOSE(nth_derivative(tg_gelu(zero), zero, 4), 1e-14, -4 / sqrt(2 * M_PI));
    EXPECT_CLOSE(nth_derivative(tg_pow(one, one), one, 5), 1e-14, 10);                      // of x^x
    EXPECT_CLOSE(nth_derivative(tg_lgamma(one), one, 6), 1e-14, 120 * pow(M_PI, 6) / 945);  // 5! zeta(6)
    EXPECT_CLOSE(nth_derivative(tg_lgamma(negative), negative, 4), 1e-14, pow(M_PI, 4) + 96);
  }
}

Test(elementwise, second_derivatives_are_finite_beside_infinities) {
  FOR_EACH_KERNEL {
    const tg_tensor masked = variable_at(dtype, -INF), huge = variable_at(dtype, 1e30);
    EXPECT_VALUES(nth_derivative(tg_logaddexp(masked, masked), masked, 2), 0);
    EXPECT_VALUES(nth_derivative(tg_gelu(masked), masked, 3), 0);
    EXPECT_VALUES(nth_derivative(tg_mish(masked), masked, 3), 0);
    EXPECT_VALUES(nth_derivative(tg_gelu_tanh(huge), huge, 3), 0);
    EXPECT_VALUES(nth_derivative(tg_celu(huge, 2), huge, 3), 0);
  }
}

// Some lanes take a rare path. An element alone must give the bits that it gives among them.
Test(elementwise, results_do_not_depend_on_neighbours) {
  tg_tensor (*const functions[])(tg_tensor) = {tg_exp,    tg_exp2, tg_log,       tg_log10,     tg_log1p,
                                               tg_sin,    tg_tan,  tg_sinh,      tg_asinh,     tg_acosh,
                                               tg_lgamma, tg_gelu, tg_gelu_tanh, celu_negative};
  FOR_EACH_KERNEL for (size_t f = 0; f < COUNT(functions); f++) {
    const tg_tensor x = tg_variable_from(
        VECTOR(dtype, 1.3, 1e30, 0.7, -0.7, 89, 2.9, 0, 5.1, 709.5, 1e-40, 0.01, NAN, -3.3, INF, 1.1, -1, 30.7));
    const tg_tensor y = functions[f](x);
    tg_backward(tg_sum(y));
    for (int64_t i = 0; i < tg_numel(x); i++) {
      const tg_tensor alone = variable_at(dtype, value_at(x, i)), result = functions[f](alone);
      tg_backward(result);
      EXPECT_VALUES(result, value_at(y, i));
      EXPECT_VALUES(tg_grad(alone), value_at(tg_grad(x), i));
    }
  }
}

#define EXPECT_TYPED(call, dtype, ...)       \
  do {                                       \
    const tg_tensor typed = call;            \
    cr_expect_eq(tg_dtype_of(typed), dtype); \
    EXPECT_VALUES(typed, __VA_ARGS__);       \
  } while (0)

Test(elementwise, integers_keep_their_type_where_the_result_is_whole) {
  const tg_tensor x = VECTOR(TG_I8, -128, -3, 0, 12);
  EXPECT_TYPED(tg_abs(x), TG_I8, -128, 3, 0, 12);
  EXPECT_TYPED(tg_sign(x), TG_I8, -1, -1, 0, 1);
  EXPECT_TYPED(tg_square(x), TG_I8, 0, 9, 0, -112);
  EXPECT_TYPED(tg_relu(x), TG_I8, 0, 0, 0, 12);
  EXPECT_TYPED(tg_hardtanh(x), TG_I8, -1, -1, 0, 1);
  EXPECT_TYPED(tg_floor(tg_ceil(tg_round(x))), TG_I8, -128, -3, 0, 12);
  EXPECT_TYPED(tg_maximum(x, VECTOR(TG_I32, -1)), TG_I32, -1, -1, 0, 12);
  EXPECT_TYPED(tg_minimum(x, VECTOR(TG_I64, -1)), TG_I64, -128, -3, -1, -1);
  EXPECT_TYPED(tg_pow(VECTOR(TG_I32, 2, 1, -1, -1, 0, 0, -3), VECTOR(TG_I32, -1, -2, -3, -2, -1, 0, 5)), TG_I32, 0, 1,
               -1, 1, 0, 1, -243);
  cr_expect_eq(*tg_data_i64(tg_pow(VECTOR(TG_I64, 3), VECTOR(TG_I64, 39))), 4052555153018976267);
  EXPECT_TYPED(tg_pow_scalar(x, 2), TG_F32, 16384, 9, 0, 144);
  EXPECT_TYPED(tg_clamp(x, -2.5, 4), TG_F32, -2.5, -2.5, 0, 4);
  EXPECT_TYPED(tg_hypot(VECTOR(TG_U8, 3), VECTOR(TG_I64, 4)), TG_F32, 5);
}

Test(elementwise, half_types_are_computed_in_f32) {
  EXPECT_TYPED(tg_hypot(VECTOR(TG_F16, 3072), VECTOR(TG_F16, 4096)), TG_F16, 5120);
  EXPECT_TYPED(tg_leaky_relu(VECTOR(TG_BF16, -8, 3), 0.25), TG_BF16, -2, 3);
  const tg_tensor x = variable_at(TG_F16, 3);
  expect_slope("pow", tg_pow_scalar(x, 3), x, 27);
}

Test(elementwise, a_number_is_compared_in_a_type_that_suits_the_tensor) {
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++)
    EXPECT_TYPED(tg_eq_scalar(VECTOR(dtype, 0.1, 0.2), 0.1), TG_BOOL, 1, 0);
  EXPECT_VALUES(tg_gt_scalar(VECTOR(TG_I32, 16777216, 16777217), 16777216), 0, 1);
  EXPECT_VALUES(tg_lt_scalar(VECTOR(TG_U8, 2, 3, 255), 2.5), 1, 0, 0);
  EXPECT_VALUES(tg_ne_scalar(VECTOR(TG_F32, 1, NAN), NAN), 1, 1);
}

Test(elementwise, logic_takes_any_type) {
  FOR_EACH_KERNEL {
    const tg_tensor x = VECTOR(dtype, 0, -0.0, NAN, -INF, 1e-40);
    EXPECT_TYPED(tg_isnan(x), TG_BOOL, 0, 0, 1, 0, 0);
    EXPECT_TYPED(tg_isinf(x), TG_BOOL, 0, 0, 0, 1, 0);
    EXPECT_TYPED(tg_logical_not(x), TG_BOOL, 1, 1, 0, 0, 0);
    EXPECT_TYPED(tg_logical_xor(x, VECTOR(TG_I64, 256)), TG_BOOL, 1, 1, 0, 0, 0);
  }
  EXPECT_TYPED(tg_logical_or(tg_isnan(VECTOR(TG_I32, 1)), tg_isinf(VECTOR(TG_BOOL, 1))), TG_BOOL, 0);
  EXPECT_VALUES(tg_logical_and(VECTOR(TG_F32, 1, 0), tg_full(t, TG_F64, TG_NO_DIMS, 1e-300)), 1, 0);
  EXPECT_VALUES(tg_logical_and(VECTOR(TG_I8, 1, 0), tg_full(t, TG_I64, TG_NO_DIMS, 256)), 1, 0);
}

Test(elementwise, prelu_takes_empty_and_rank_8_inputs) {
  const tg_tensor slope = tg_variable_from(VECTOR(TG_F32, 0.5, 0.25));
  tg_backward(tg_sum(tg_prelu(tg_zeros(t, TG_F32, TG_DIMS(0, 2, 3), NULL), slope)));
  EXPECT_VALUES(tg_grad(slope), 0, 0);
  EXPECT_VALUES(tg_prelu(TENSOR(TG_F32, TG_DIMS(1, 2, 1, 1, 1, 1, 1, 2), -4, 4, -4, -8), slope), -2, 4, -1, -2);
}

Test(elementwise, bad_arguments_are_errors) {
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(2, 3, 4), NULL);
  EXPECT_ERROR(tg_clamp(x, NAN, 1), TG_ERROR_ARGUMENT, "clamp: a bound is NaN");
  EXPECT_ERROR(tg_leaky_relu(x, NAN), TG_ERROR_ARGUMENT, "leaky_relu: slope is nan");
  EXPECT_ERROR(tg_elu(x, INF), TG_ERROR_ARGUMENT, "elu: alpha is inf");
  EXPECT_ERROR(tg_celu(x, 0), TG_ERROR_ARGUMENT, "celu: alpha is 0");
  EXPECT_ERROR(tg_prelu(x, VECTOR(TG_F32, 1, 2, 3, 4)), TG_ERROR_SHAPE, "x is [2, 3, 4] but slope is [4]");
  EXPECT_ERROR(tg_prelu(x, TENSOR(TG_F32, TG_DIMS(3, 1), 1, 2, 3)), TG_ERROR_SHAPE, "slope is [3, 1]");
  EXPECT_ERROR(tg_prelu(VECTOR(TG_F32, 1, 2), VECTOR(TG_F32, 1, 2)), TG_ERROR_SHAPE, "axis 1");
  EXPECT_ERROR(tg_prelu(x, TG_NONE), TG_ERROR_ARGUMENT, "prelu");
  EXPECT_ERROR(tg_logical_and(TG_NONE, x), TG_ERROR_ARGUMENT, "logical_and");
  EXPECT_ERROR(tg_hypot(x, VECTOR(TG_F32, 1, 2)), TG_ERROR_SHAPE, "hypot");
  cr_expect(is_none(tg_celu(TG_NONE, 0)) && is_none(tg_clamp(TG_NONE, 0, 1)) && is_none(tg_gt_scalar(TG_NONE, 0)));
}

Test(elementwise, a_remainder_has_the_sign_of_the_divisor) {
  const tg_tensor a = VECTOR(TG_I8, 7, -7, 7, -7, 6), b = VECTOR(TG_I8, 3, 3, -3, -3, -3);
  EXPECT_VALUES(tg_remainder(a, b), 1, 2, -2, -1, 0);
  EXPECT_VALUES(tg_remainder(tg_cast(a, TG_F32), b), 1, 2, -2, -1, 0);
  EXPECT_VALUES(tg_remainder(VECTOR(TG_I64, -0x1p63), VECTOR(TG_I64, -1)), 0);
  EXPECT_VALUES(tg_remainder(VECTOR(TG_F32, 1), VECTOR(TG_I8, 0)), NAN);
  EXPECT_ERROR(tg_remainder(a, VECTOR(TG_U8, 1, 1, 0, 1, 1)), TG_ERROR_ARGUMENT, "remainder: the divisor at [2] is 0");
  const tg_tensor tenth = tg_scalar_variable(t, 0.1);  // a little more than 1 / 10, although 1 / 0.1 rounds to 10
  EXPECT_VALUES(tg_derivative(tg_remainder(tg_full(t, TG_F64, TG_NO_DIMS, 1), tenth), tenth), -9);
}
