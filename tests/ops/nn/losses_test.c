// Losses: bad targets, ignored classes, confident predictions, and huge and tiny errors.
#include "engine/parallel.h"
#include "tests/support/both_sweeps.h"

TAPE_SUITE(losses);

#define MATRIX(dtype, rows, ...) tg_variable_from(TENSOR(dtype, TG_DIMS(rows, -1), __VA_ARGS__))

static tg_tensor huber_loss(tg_tensor a, tg_tensor b) { return tg_huber_loss(a, b, 1); }
static tg_tensor (*const PAIRWISE[])(tg_tensor, tg_tensor) = {tg_mse_loss,        tg_l1_loss, huber_loss,
                                                              tg_bce_with_logits, tg_kl_div,  tg_cross_entropy};

Test(losses, never_broadcast_and_keep_their_type) {
  const tg_tensor column = tg_zeros(t, TG_F32, TG_DIMS(3, 1), NULL), row = tg_zeros(t, TG_F32, TG_DIMS(3), NULL);
  const tg_tensor half = VECTOR(TG_F16, 0.25, 0.75), empty = tg_variable(t, TG_F32, TG_DIMS(0, 3), NULL);
  for (int i = 0; i < 6; i++) {
    EXPECT_ERROR(PAIRWISE[i](column, row), TG_ERROR_SHAPE, "shape [3, 1], but the target has [3]");
    EXPECT_ERROR(PAIRWISE[i](TG_NONE, row), TG_ERROR_ARGUMENT, "");
    EXPECT_ERROR(PAIRWISE[i](row, TG_NONE), TG_ERROR_ARGUMENT, "");
    cr_expect_eq(tg_dtype_of(PAIRWISE[i](half, half)), TG_F16);
    cr_expect_eq(tg_dtype_of(PAIRWISE[i](half, tg_cast(half, TG_F64))), TG_F64);
    EXPECT_VALUES(PAIRWISE[i](empty, empty), NAN);
    EXPECT_SAME_GRADIENT(PAIRWISE[i](empty, empty), TG_NONE, empty, empty, 0);
  }
  EXPECT_VALUES(tg_l1_loss(VECTOR(TG_U8, 1, 2), VECTOR(TG_U8, 2, 4)), 1.5);
  EXPECT_ERROR(tg_huber_loss(row, row, 0), TG_ERROR_ARGUMENT, "delta is 0");
  EXPECT_ERROR(tg_huber_loss(row, row, NAN), TG_ERROR_ARGUMENT, "delta");
}

Test(losses, squared_errors_stay_in_range) {
  FOR_EACH_REAL(dtype) {
    const double big = dtype == TG_F64 ? 0x1p512 : 0x1p64;  // its square overflows
    const tg_tensor x = VARIABLE(dtype, big, 0, 0, 0), zeros = VECTOR(dtype, 0, 0, 0, 0);
    EXPECT_VALUES(tg_mse_loss(x, zeros), big / 4 * big);
    EXPECT_GRADIENT(tg_mse_loss(zeros, x), TG_NONE, x, 0, big / 2, 0, 0, 0);
    const tg_tensor small = VARIABLE(dtype, 4 / big, 0, 0, 0);
    EXPECT_VALUES(tg_mse_loss(small, zeros), 4 / big / big);
    EXPECT_VALUES(tg_huber_loss(x, zeros, 1), big / 4);
    EXPECT_GRADIENT(tg_huber_loss(x, zeros, 1), TG_NONE, x, 0, 0.25, 0, 0, 0);
    const tg_tensor far = VARIABLE(dtype, INFINITY, 0, 0, 0);
    EXPECT_GRADIENT(tg_huber_loss(far, zeros, 1), TG_NONE, far, 0, 0.25, 0, 0, 0);
    const tg_tensor tenths = tg_full(t, dtype, TG_DIMS(300001), 0.1);
    EXPECT_CLOSE(tg_mse_loss(tenths, tg_neg(tenths)), close_in(dtype), 0.04);
  }
}

Test(losses, binary_cross_entropy_holds_for_any_logit) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 60, -60), right = VECTOR(dtype, 1, 0),
                    sure = VARIABLE(dtype, INFINITY, -INFINITY);
    EXPECT_CLOSE(tg_bce_with_logits(x, right), close_in(dtype), exp(-60));
    EXPECT_GRADIENT(tg_bce_with_logits(x, right), TG_NONE, x, close_in(dtype), -exp(-60) / 2, exp(-60) / 2);
    EXPECT_VALUES(tg_bce_with_logits(x, VECTOR(TG_BOOL, 0, 1)), 60);
    EXPECT_VALUES(tg_bce_with_logits(sure, right), 0);
    EXPECT_GRADIENT(tg_bce_with_logits(sure, right), TG_NONE, sure, 0, 0, 0);
    EXPECT_VALUES(tg_bce_with_logits(VECTOR(dtype, NAN), VECTOR(dtype, 0)), NAN);
    EXPECT_VALUES(tg_bce_with_logits(VECTOR(dtype, 0), VECTOR(dtype, NAN)), NAN);
    const tg_tensor zero = VARIABLE(dtype, 0);
    EXPECT_VALUES(tg_hessian(tg_bce_with_logits(zero, VECTOR(dtype, 0)), zero), 0.25);
  }
}

Test(losses, a_class_of_probability_0_adds_nothing) {
  const tg_tensor x = VARIABLE(TG_F64, 0, -INFINITY), target = VECTOR(TG_F64, 1, 0);
  EXPECT_VALUES(tg_kl_div(x, target), 0);
  EXPECT_GRADIENT(tg_kl_div(x, target), TG_NONE, x, 0, -0.5, 0);
  EXPECT_VALUES(tg_cross_entropy(x, target), 0);
  EXPECT_GRADIENT(tg_cross_entropy(x, target), TG_NONE, x, 0, 0, 0);
}

Test(losses, a_confident_row_keeps_its_loss_and_gradient) {
  const double small = exp(-60);
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 940, 1000, 940);
    const tg_tensor targets[] = {tg_full(t, TG_I64, TG_NO_DIMS, 1), VECTOR(dtype, 0, 1, 0)};
    for (int i = 0; i < 2; i++) {
      const tg_tensor loss = tg_cross_entropy(x, targets[i]);
      EXPECT_CLOSE(loss, close_in(dtype), 2 * small);
      EXPECT_GRADIENT(loss, TG_NONE, x, close_in(dtype), small, -2 * small, small);
      EXPECT_CLOSE(tg_hvp(loss, x, targets[1]), close_in(dtype), -small, 2 * small, -small);
    }
  }
}

Test(losses, cross_entropy_takes_huge_and_masked_logits) {
  FOR_EACH_REAL(dtype) {
    const double big = dtype == TG_F64 ? 0x1p1023 : 0x1p127;
    const tg_tensor labels = VECTOR(TG_U8, 1, 1), x = MATRIX(dtype, 2, big, 0, big, 0);
    EXPECT_VALUES(tg_cross_entropy(x, labels), big);
    EXPECT_GRADIENT(tg_cross_entropy(x, labels), TG_NONE, x, 0, 0.5, -0.5, 0.5, -0.5);
    const tg_tensor masked = MATRIX(dtype, 2, -INFINITY, -INFINITY, 0, -INFINITY);
    EXPECT_VALUES(tg_cross_entropy(masked, labels), INFINITY);
    EXPECT_GRADIENT(tg_cross_entropy(masked, labels), TG_NONE, masked, 0, 0, 0, 0.5, -0.5);
    EXPECT_VALUES(tg_cross_entropy(MATRIX(dtype, 2, NAN, 0, 0, 0), labels), NAN);
  }
}

Test(losses, many_rows_agree_with_log_softmax_at_any_thread_count) {
  const tg_tensor x = tg_variable_from(tg_uniform(t, TG_F32, TG_DIMS(1001, 151), -9, 9));
  const tg_tensor labels = tg_uniform(t, TG_I32, TG_DIMS(1001), 0, 151),
                  plain = tg_nll_loss(tg_log_softmax(x, 1), labels);
  tgi_limit_threads(1);
  const tg_tensor loss = tg_cross_entropy(x, labels), alone = gradient_by(false, loss, TG_NONE, x);
  EXPECT_SAME(loss, plain, 1e-6);
  EXPECT_SAME_GRADIENT(plain, TG_NONE, x, alone, 1e-6);
  tgi_limit_threads(3);
  EXPECT_SAME(tg_cross_entropy(x, labels), loss, 0);
  EXPECT_SAME(gradient_by(false, tg_cross_entropy(x, labels), TG_NONE, x), alone, 0);
}

Test(losses, ignored_rows_count_for_nothing) {
  const tg_tensor x = MATRIX(TG_F64, 2, NAN, 1, 5, 5);
  const tg_class_loss_options options[] = {{.ignored_class = -100}, {.ignore = true}, {0.5, .ignore = true}};
  for (int i = 0; i < 3; i++) {
    const double ignored = (double)options[i].ignored_class, slope = 0.5 * (1 - options[i].label_smoothing);
    const tg_tensor loss = tg_cross_entropy_with(x, VECTOR(TG_I32, ignored, 1), options[i]);
    EXPECT_CLOSE(loss, 1e-15, M_LN2);
    EXPECT_GRADIENT(loss, TG_NONE, x, 1e-15, 0, 0, slope, -slope);
    const tg_tensor nothing = tg_cross_entropy_with(x, VECTOR(TG_I32, ignored, ignored), options[i]);
    EXPECT_VALUES(nothing, NAN);
    EXPECT_GRADIENT(nothing, TG_NONE, x, 0, 0, 0, 0, 0);
  }
}

Test(losses, bad_class_targets_are_named) {
  const tg_tensor x = MATRIX(TG_F32, 2, 0, 0, 0, 0, 0, 0), labels = VECTOR(TG_I8, 0, 2);
  EXPECT_ERROR(tg_cross_entropy(x, VECTOR(TG_U8, 0, 3)), TG_ERROR_INDEX, "cross_entropy: label 3 at [1] is out of");
  EXPECT_ERROR(tg_nll_loss(x, VECTOR(TG_I64, -1, 0)), TG_ERROR_INDEX, "label -1 at [0]");
  EXPECT_ERROR(tg_cross_entropy(x, tg_reshape(labels, TG_DIMS(2, 1))), TG_ERROR_SHAPE, "of shape [2], not [2, 1]");
  EXPECT_ERROR(tg_cross_entropy(x, VECTOR(TG_F32, 0, 2)), TG_ERROR_SHAPE, "class numbers must have an integer type");
  EXPECT_ERROR(tg_cross_entropy(x, VECTOR(TG_BOOL, 0, 1)), TG_ERROR_DTYPE, "the target is bool");
  EXPECT_ERROR(tg_nll_loss(x, VECTOR(TG_F32, 0, 1)), TG_ERROR_DTYPE, "the target is f32");
  EXPECT_ERROR(tg_cross_entropy(tg_sum(x), labels), TG_ERROR_SHAPE, "no last axis");
  EXPECT_ERROR(tg_cross_entropy(tg_zeros(t, TG_F32, TG_DIMS(2, 0), NULL), labels), TG_ERROR_INDEX, "has 0 classes");
  EXPECT_ERROR(tg_cross_entropy_with(x, labels, (tg_class_loss_options){NAN}), TG_ERROR_ARGUMENT, "label_smoothing");
  EXPECT_ERROR(tg_cross_entropy_with(x, x, (tg_class_loss_options){.ignore = true}), TG_ERROR_ARGUMENT,
               "class numbers");
  EXPECT_CLOSE(tg_cross_entropy(x, labels), 1e-6, log(3));
}

Test(losses, a_sure_probability_has_a_finite_loss) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor p = VARIABLE(dtype, 0, 1, 0, 1), target = VECTOR(dtype, 0, 1, 1, 0), tiny = VARIABLE(dtype, 1e-30);
    EXPECT_VALUES(tg_bce(p, target), 50);
    EXPECT_GRADIENT(tg_bce(p, target), TG_NONE, p, 0, 0.25, -0.25, 0, 0);
    EXPECT_VALUES(tg_hvp(tg_bce(p, target), p, VECTOR(dtype, 1, 1, 1, 1)), 0.25, 0.25, 0, 0);
    EXPECT_CLOSE(tg_bce(tiny, VECTOR(dtype, 0)), close_in(dtype), 1e-30);
    EXPECT_GRADIENT(tg_bce(tiny, VECTOR(dtype, 1)), TG_NONE, tiny, close_in(dtype), -1e30);
    EXPECT_VALUES(tg_bce(VECTOR(dtype, 1.5), VECTOR(dtype, 1)), NAN);
    EXPECT_VALUES(tg_bce(VECTOR(dtype, -0.5), VECTOR(dtype, 0)), NAN);
  }
}

Test(losses, a_class_of_weight_0_counts_for_nothing) {
  const tg_tensor x = MATRIX(TG_F64, 3, 0, 0, -INFINITY, 0, 0, -INFINITY, NAN, 0, 0), labels = VECTOR(TG_I8, 0, 2, -1);
  tg_class_loss_options options = {.ignored_class = -1, .class_weights = VECTOR(TG_F32, 3, 1, 0)};
  EXPECT_CLOSE(tg_cross_entropy_each(x, labels, options), 1e-15, 3 * M_LN2, 0, 0);
  EXPECT_CLOSE(tg_cross_entropy_with(x, labels, options), 1e-15, M_LN2);
  EXPECT_GRADIENT(tg_cross_entropy_with(x, labels, options), TG_NONE, x, 1e-15, -0.5, 0.5, 0, 0, 0, 0, 0, 0, 0);
  EXPECT_CLOSE(tg_cross_entropy_each(VECTOR(TG_F64, 0, 0, 0), tg_full(t, TG_U8, TG_NO_DIMS, 0), options), 1e-15,
               3 * log(3));
  EXPECT_ERROR(tg_cross_entropy_each(x, VECTOR(TG_I8, 0, 3, 0), options), TG_ERROR_INDEX, "label 3 at [1]");
  options.class_weights = VECTOR(TG_F32, 1, 1);
  EXPECT_ERROR(tg_nll_loss_with(x, labels, options), TG_ERROR_SHAPE, "class_weights has shape [2], but");
}

static tg_tensor ctc_of_one(tg_tensor x, tg_tensor target, double frames, double letters) {
  return tg_ctc_loss(x, tg_unsqueeze(target, 0), VECTOR(TG_I32, frames), VECTOR(TG_I32, letters), 0);
}

// Of the four paths through two frames, 11, 01 and 10 spell "1", and 00 spells nothing.
Test(losses, ctc_sums_the_paths_and_ignores_padding) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = tg_variable_from(tg_log(TENSOR(dtype, TG_DIMS(3, 1, 2), 0.25, 0.75, 0.5, 0.5, NAN, INFINITY)));
    const tg_tensor one = ctc_of_one(x, VECTOR(TG_I32, 1, -7), 2, 1), none = ctc_of_one(x, VECTOR(TG_U8, 0), 2, 0);
    EXPECT_CLOSE(one, close_in(dtype), -log(0.875));
    EXPECT_GRADIENT(one, TG_NONE, x, close_in(dtype), -1.0 / 7, -6.0 / 7, -3.0 / 7, -4.0 / 7, 0, 0);
    // The Hessian is minus the covariance of the classes, given the target.
    EXPECT_CLOSE(tg_hvp(one, x, TENSOR(dtype, TG_DIMS(3, 1, 2), 1, 0, 0, 0, 0, 0)), 4 * close_in(dtype), -6.0 / 49,
                 6.0 / 49, 3.0 / 49, -3.0 / 49, 0, 0);
    EXPECT_CLOSE(none, close_in(dtype), log(8));
    const tg_tensor too_long = ctc_of_one(x, VECTOR(TG_I32, 1, 1), 2, 2);
    EXPECT_VALUES(too_long, INFINITY);
    EXPECT_GRADIENT(too_long, TG_NONE, x, 0, 0, 0, 0, 0, 0, 0);
    EXPECT_VALUES(ctc_of_one(x, tg_zeros(t, TG_I64, TG_DIMS(0), NULL), 0, 0), 0);
  }
}

Test(losses, bad_ctc_arguments_are_named) {
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(3, 1, 4), NULL), target = VECTOR(TG_I64, 1, 2),
                  one = VECTOR(TG_I64, 1);
  EXPECT_ERROR(ctc_of_one(x, target, 4, 2), TG_ERROR_INDEX, "ctc_loss: the length at [0] is 4; it must be from 0 to 3");
  EXPECT_ERROR(ctc_of_one(x, target, 3, -1), TG_ERROR_INDEX, "the target length at [0] is -1");
  EXPECT_ERROR(ctc_of_one(x, VECTOR(TG_I64, 1, 4), 3, 2), TG_ERROR_INDEX, "the target at [0, 1] is 4");
  EXPECT_ERROR(ctc_of_one(x, VECTOR(TG_I64, 0, 1), 3, 2), TG_ERROR_ARGUMENT, "is 0, which is the blank");
  EXPECT_ERROR(ctc_of_one(x, VECTOR(TG_F32, 1), 3, 1), TG_ERROR_DTYPE, "targets must be integers");
  EXPECT_ERROR(ctc_of_one(tg_select(x, 1, 0), target, 3, 1), TG_ERROR_SHAPE, "use [time, batch, classes]");
  EXPECT_ERROR(tg_ctc_loss(x, target, one, one, 0), TG_ERROR_SHAPE, "needs [1, longest]");
  EXPECT_ERROR(tg_ctc_loss(x, tg_unsqueeze(one, 0), target, one, 0), TG_ERROR_SHAPE, "lengths has shape [2]");
  EXPECT_ERROR(tg_ctc_loss(x, tg_unsqueeze(one, 0), one, one, 4), TG_ERROR_ARGUMENT, "blank is 4");
  EXPECT_ERROR(tg_ctc_loss(x, TG_NONE, one, one, 0), TG_ERROR_ARGUMENT, "");
}
