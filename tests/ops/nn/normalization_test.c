// Normalisations at extreme scales and large sizes, batch norm's running statistics, and dropout's mask.
#include "engine/parallel.h"
#include "tests/support/both_sweeps.h"

TAPE_SUITE(normalization);

// Each normalises all of a vector as one set.
static tg_tensor by_layer(tg_tensor x, double eps) { return tg_layer_norm(x, TG_NONE, TG_NONE, eps); }
static tg_tensor by_group(tg_tensor x, double eps) {
  return tg_reshape(tg_group_norm(tg_reshape(x, TG_DIMS(1, 2, -1)), 1, TG_NONE, TG_NONE, eps), TG_DIMS(-1));
}
static tg_tensor by_batch(tg_tensor x, double eps) {
  const tg_tensor batch = tg_reshape(x, TG_DIMS(2, 1, -1));
  return tg_reshape(tg_batch_norm(batch, TG_NONE, TG_NONE, TG_NONE, TG_NONE, true, 0.1, eps), TG_DIMS(-1));
}
static tg_tensor (*const CENTRED[])(tg_tensor, double) = {by_layer, by_group, by_batch};

// Deviations (-2, -1, 1, 2) unit have variance 2.5 unit^2. The upstream gradient picks z[1].
static void expect_normalized(tg_dtype dtype, double offset, double unit, double eps) {
  const tg_tensor x = VARIABLE(dtype, offset - 2 * unit, offset - unit, offset + unit, offset + 2 * unit);
  const tg_tensor second = VECTOR(dtype, 0, 1, 0, 0);
  const double slope = 1 / hypot(sqrt(2.5) * unit, sqrt(eps)), z = unit * slope, tolerance = close_in(dtype);
  const tg_tensor tilt = tg_mul_scalar(VECTOR(TG_F64, -2, -1, 1, 2), z * z / 4);
  const tg_tensor uncentred = tg_add(tg_cast(second, TG_F64), tilt);
  for (int i = 0; i < 3; i++) {
    const tg_tensor y = CENTRED[i](x, eps);
    EXPECT_CLOSE(y, tolerance, -2 * z, -z, z, 2 * z);
    EXPECT_SAME_GRADIENT(y, second, x, tg_mul_scalar(tg_sub_scalar(uncentred, 0.25), slope), tolerance);
  }
  if (offset != 0) return;
  EXPECT_CLOSE(tg_rms_norm(x, TG_NONE, eps), tolerance, -2 * z, -z, z, 2 * z);
  EXPECT_SAME_GRADIENT(tg_rms_norm(x, TG_NONE, eps), second, x, tg_mul_scalar(uncentred, slope), tolerance);
}

Test(normalization, holds_at_every_scale_and_offset) {
  FOR_EACH_REAL(dtype) {
    for (int step = -4; step <= 4; step++) {
      const double unit = ldexp(1, (dtype == TG_F64 ? 1020 : 124) * step / 4);
      for (int i = 0; i < 2; i++) {
        expect_normalized(dtype, 0, unit, i * 1e-5);
        if (step < 4) expect_normalized(dtype, unit * (dtype == TG_F64 ? 0x1.8p52 : 0x1.8p23), unit, i * 1e-5);
      }
    }
  }
}

Test(normalization, equal_elements_give_zeros_at_any_size) {
  FOR_EACH_REAL(dtype) {
    const double levels[] = {0, 0.1, dtype == TG_F64 ? 1.7e308 : 3.3e38};
    for (int i = 0; i < 9; i++) {
      const tg_tensor x = tg_variable_from(tg_full(t, dtype, TG_DIMS(4), levels[i / 3])),
                      y = CENTRED[i % 3](x, 0x1p-16);
      EXPECT_VALUES(y, 0, 0, 0, 0);
      EXPECT_GRADIENT(y, VECTOR(dtype, 1, 0, 0, 0), x, close_in(dtype), 192, -64, -64, -64);
    }
    EXPECT_VALUES(by_layer(TENSOR(dtype, TG_DIMS(3, 2), INFINITY, 1, NAN, 1, 1, 3), 0), NAN, NAN, NAN, NAN, -1, 1);
  }
}

// ---- Large tensors ----

enum { CHANNELS = 6, WIDTH = 531 };

static tg_tensor large_model(int which, const tg_tensor *in) {
  const tg_tensor weight = tg_slice(in[1], 0, 0, CHANNELS, 1), bias = tg_slice(in[2], 0, 0, CHANNELS, 1);
  return which == 0   ? tg_layer_norm(in[0], in[1], in[2], 1e-5)
         : which == 1 ? tg_group_norm(in[0], 2, weight, bias, 1e-5)
                      : tg_batch_norm(in[0], TG_NONE, TG_NONE, weight, bias, true, 0.1, 1e-5);
}

Test(normalization, tiles_agree_with_the_definition_at_any_thread_count) {
  const tg_dims shapes[] = {TG_DIMS(45, CHANNELS, WIDTH), TG_DIMS(WIDTH), TG_DIMS(WIDTH)};
  tg_tensor in[3];
  for (int i = 0; i < 3; i++) in[i] = tg_variable_from(tg_uniform(t, TG_F32, shapes[i], 1, 3));
  const tg_tensor upstream = tg_uniform(t, TG_F32, shapes[0], -1, 1);
  for (int i = 0; i < 9; i++) {
    const tg_mark start = tg_tape_mark(t);
    tgi_limit_threads(1);
    const tg_tensor y = large_model(i / 3, in), alone = gradient_by(false, y, upstream, in[i % 3]);
    EXPECT_SAME(alone, gradient_by(true, y, upstream, in[i % 3]), 2e-6);
    tgi_limit_threads(3);
    EXPECT_SAME(large_model(i / 3, in), y, 0);
    EXPECT_SAME(gradient_by(false, y, upstream, in[i % 3]), alone, 0);
    tg_tape_rewind(t, start);
  }
}

// Half the samples are 0.1 and half are 0.3, so z is -1 or 1.
Test(normalization, sums_over_a_million_samples_do_not_drift) {
  const double half = 1 << 19;
  for (int64_t plane = 1; plane <= 64; plane *= 64) {
    const tg_tensor pairs = tg_broadcast_to(VECTOR(TG_F32, 0.1, 0.3), TG_DIMS(1 << 19, 2));
    const tg_tensor x = tg_reshape(pairs, TG_DIMS(-1, 1, plane)), weight = VARIABLE(TG_F32, 1),
                    bias = VARIABLE(TG_F32, 0);
    const tg_tensor y = tg_batch_norm(x, TG_NONE, TG_NONE, weight, bias, true, 0.1, 0);
    EXPECT_CLOSE(tg_max(y), 1e-6, 1);
    EXPECT_GRADIENT(y, x, weight, 1e-6, 0.2 * half);
    EXPECT_GRADIENT(y, x, bias, 1e-6, 0.4 * half);
  }
}

// ---- Running statistics ----

static tg_tensor mean, variance;

// The channels have means 2 and 20, and unbiased variances 2 and 200.
static tg_tensor start_batch_norm(tg_dtype dtype) {
  mean = tg_state("mean", VECTOR(TG_F32, 4, 0));
  variance = tg_state("variance", VECTOR(TG_F32, 1, 4));
  return tg_variable_from(TENSOR(dtype, TG_DIMS(2, 2), 1, 10, 3, 30));
}

static tg_tensor train(const tg_tensor *x, const void *captured) {
  (void)captured;
  return tg_batch_norm(*x, mean, variance, TG_NONE, TG_NONE, true, 0.25, 0);
}

Test(normalization, training_moves_the_statistics_and_evaluation_uses_them) {
  const tg_tensor x = start_batch_norm(TG_F16);
  const tg_tensor evaluated = tg_batch_norm(x, mean, variance, TG_NONE, TG_NONE, false, 0.25, 0);
  cr_expect_eq(tg_dtype_of(evaluated), TG_F16);
  EXPECT_VALUES(evaluated, -3, 5, -1, 15);
  const tg_tensor first = train(&x, NULL);
  EXPECT_VALUES(first, -1, -1, 1, 1);
  EXPECT_VALUES(mean, 3.5, 5);
  EXPECT_VALUES(variance, 1.25, 53);
  train(&x, NULL);
  EXPECT_GRADIENT(first, TG_NONE, x, 0, 0, 0, 0, 0);  // it is not stale, and its gradient moves nothing
  EXPECT_VALUES(mean, 3.125, 8.75);
}

Test(normalization, the_statistics_of_a_16_bit_layer_reach_the_batch) {
  const tg_batch_norm_params layer = tg_batch_norm_layer(t, "norm", 1, (tg_layer_options){.dtype = TG_BF16});
  for (int step = 0; step < 200; step++) tg_apply_batch_norm(TENSOR(TG_BF16, TG_DIMS(2, 1), 99, 101), layer, true);
  EXPECT_CLOSE(layer.running_mean, 1e-6, 100);
  EXPECT_CLOSE(layer.running_var, 1e-6, 2);
}

Test(normalization, a_layer_with_statistics_passes_the_checker) {
  const tg_tensor x = start_batch_norm(TG_F32), wide = tg_concat((tg_tensor[]){x, tg_sqrt(x)}, 2, 0);
  cr_expect_eq(tg_check_tape(tg_sum(tg_exp(train(&wide, NULL))), (tg_check_options){0}).verdict, TG_CHECK_PASSED);
}

Test(normalization, a_recomputed_block_moves_the_statistics_once) {
  const tg_tensor x = start_batch_norm(TG_F32);
  tg_backward(tg_sum(tg_recompute(train, &x, 1, NULL, 0)));
  EXPECT_VALUES(mean, 3.5, 5);
}

Test(normalization, a_failed_call_leaves_the_statistics_alone) {
  const tg_tensor x = start_batch_norm(TG_F32), three = VECTOR(TG_F32, 1, 1, 1), none = TG_NONE;
  EXPECT_ERROR(tg_batch_norm(x, mean, variance, three, none, true, 0.1, 0), TG_ERROR_SHAPE, "weight has shape [3]");
  EXPECT_ERROR(tg_batch_norm(x, mean, variance, none, three, false, 0.1, 0), TG_ERROR_SHAPE, "bias has shape [3]");
  EXPECT_ERROR(tg_batch_norm(x, mean, three, none, none, true, 0.1, 0), TG_ERROR_SHAPE, "running_var has shape [3]");
  EXPECT_ERROR(tg_batch_norm(x, mean, tg_neg(mean), none, none, true, 0.1, 0), TG_ERROR_ARGUMENT, "is not a state");
  EXPECT_ERROR(tg_batch_norm(x, mean, tg_state("whole", VECTOR(TG_I32, 1, 1)), none, none, true, 0.1, 0),
               TG_ERROR_DTYPE, "running_var is i32");
  EXPECT_ERROR(tg_batch_norm(x, mean, none, none, none, true, 0.1, 0), TG_ERROR_ARGUMENT, "give both");
  EXPECT_ERROR(tg_batch_norm(x, none, none, none, none, false, 0.1, 0), TG_ERROR_ARGUMENT, "give both");
  EXPECT_ERROR(tg_batch_norm(x, mean, variance, none, none, true, NAN, 0), TG_ERROR_ARGUMENT, "momentum");
  const tg_tensor one_sample = tg_slice(x, 0, 0, 1, 1), no_samples = tg_slice(x, 0, 0, 0, 1);
  EXPECT_ERROR(train(&one_sample, NULL), TG_ERROR_SHAPE, "one value a channel");
  EXPECT_SHAPE(train(&no_samples, NULL), TG_DIMS(0, 2));
  EXPECT_VALUES(mean, 4, 0);
  EXPECT_VALUES(variance, 1, 4);
}

Test(normalization, bad_arguments_are_named_and_empty_tensors_pass) {
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(2, 3), NULL), two = VARIABLE(TG_F32, 1, 1), none = TG_NONE;
  EXPECT_ERROR(tg_layer_norm(x, two, none, 0), TG_ERROR_SHAPE, "weight has shape [2], but axis 1 of [2, 3] needs [3]");
  EXPECT_ERROR(tg_layer_norm(none, two, none, 0), TG_ERROR_ARGUMENT, "");
  EXPECT_ERROR(tg_rms_norm(x, none, -1), TG_ERROR_ARGUMENT, "rms_norm: eps is -1");
  EXPECT_ERROR(tg_rms_norm(tg_sum(x), none, 0), TG_ERROR_SHAPE, "no last axis");
  EXPECT_ERROR(tg_group_norm(x, 2, none, none, 0), TG_ERROR_SHAPE, "do not divide into 2 groups");
  EXPECT_ERROR(tg_group_norm(x, 0, none, none, 0), TG_ERROR_ARGUMENT, "groups is 0");
  EXPECT_ERROR(tg_group_norm(two, 1, none, none, 0), TG_ERROR_SHAPE, "not [batch, channels, ...]");
  EXPECT_ERROR(tg_dropout(x, 1.5, false), TG_ERROR_ARGUMENT, "p is 1.5");
  EXPECT_ERROR(tg_dropout(x, NAN, true), TG_ERROR_ARGUMENT, "probability");
  const tg_tensor empty = tg_variable(t, TG_F32, TG_DIMS(0, 2), NULL);
  EXPECT_GRADIENT(tg_layer_norm(empty, two, two, 0), none, two, 0, 0, 0);
  EXPECT_GRADIENT(tg_group_norm(empty, 2, two, two, 0), none, two, 0, 0, 0);
  EXPECT_SAME_GRADIENT(tg_dropout(tg_layer_norm(empty, none, none, 0), 0.5, true), none, empty, empty, 0);
}

// ---- Dropout ----

static double fraction_true(tg_tensor truths) { return tg_item(tg_mean(tg_cast(truths, TG_F64))); }

// Within five standard deviations, also for a p finer than the first random byte.
Test(normalization, dropout_drops_with_probability_p) {
  const int64_t count = 400001;
  const tg_tensor ones = tg_full(t, TG_F32, TG_DIMS(count), 1);
  const double chances[] = {0.0005, 0.1, 0.25, 0.9995};
  for (int i = 0; i < 4; i++) {
    const double p = chances[i], margin = 5 * sqrt(p * (1 - p) / (double)count);
    const tg_tensor y = tg_dropout(ones, p, true), dropped = tg_eq_scalar(y, 0);
    cr_expect_float_eq(fraction_true(dropped), p, margin);
    EXPECT_CLOSE(tg_max(y), 1e-7, 1 / (1 - p));
    const tg_tensor both = tg_logical_and(dropped, tg_eq_scalar(tg_dropout(ones, p, true), 0));
    cr_expect_float_eq(fraction_true(both), p * p, 2 * margin);
    const tg_tensor tile_apart =
        tg_logical_and(tg_slice(dropped, 0, 1024, count, 1), tg_slice(dropped, 0, 0, -1024, 1));
    cr_expect_float_eq(fraction_true(tile_apart), p * p, 2 * margin);
  }
}

Test(normalization, dropout_has_one_mask_for_a_seed) {
  tg_tensor first = TG_NONE;
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = tg_variable_from(tg_full(t, dtype, TG_DIMS(50001), 1));
    tgi_limit_threads(dtype == TG_F64 ? 3 : 1);
    tg_tape_seed(t, 7);
    const tg_tensor y = tg_dropout(x, 0.2, true);
    if (!first.tape) first = y;
    EXPECT_SAME(y, first, 0);
    EXPECT_SAME_GRADIENT(y, TG_NONE, x, first, 0);
    EXPECT_VALUES(tg_dropout(VECTOR(dtype, INFINITY, NAN), 1, true), 0, 0);
  }
}
