// Attention: masks, dropout, edges and errors.
#include "tests/support/expect.h"

TAPE_SUITE(attention);

static const tg_attention_options DEFAULTS = {0};

static tg_tensor zeros(tg_dims shape) { return tg_variable(t, TG_F32, shape, NULL); }
#define COLUMN(...) tg_variable_from(TENSOR(TG_F32, TG_DIMS(-1, 1), __VA_ARGS__))

Test(attention, a_causal_mask_starts_at_the_first_key) {
  const tg_attention_options causal = {.causal = true};
  EXPECT_VALUES(tg_attention(COLUMN(0, 0), COLUMN(0, 0, 0), COLUMN(2, 4, 100), causal), 2, 3);
  EXPECT_VALUES(tg_attention(COLUMN(0, 0, 0), COLUMN(0, 0), COLUMN(2, 4), causal), 2, 3, 3);
}

Test(attention, a_query_that_sees_nothing_gives_zeros_and_zero_gradients) {
  const tg_tensor masks[] = {TENSOR(TG_BOOL, TG_DIMS(2, 2), 0, 0, 1, 1), TENSOR(TG_F32, TG_DIMS(2, 1), -INFINITY, 0)};
  FOR_EACH_ISA {
    for (int i = 0; i < 2; i++) {
      const tg_tensor q = COLUMN(5, 0), k = COLUMN(1, -1), v = COLUMN(2, 4);
      const tg_tensor y = tg_attention(q, k, v, (tg_attention_options){.mask = masks[i]});
      EXPECT_VALUES(y, 0, 3);
      EXPECT_VALUES(tg_derivative(tg_sum(y), q), 0, -1);
      tg_backward(tg_sum(y));
      EXPECT_VALUES(tg_abs(tg_grad(q)), 0, 1);
      EXPECT_VALUES(tg_grad(v), 0.5, 0.5);
    }
  }
}

Test(attention, hidden_scores_may_be_anything_and_seen_ones_huge) {
  const tg_attention_options first_only = {.mask = VECTOR(TG_BOOL, 1, 0, 0)};
  FOR_EACH_ISA {
    EXPECT_VALUES(tg_attention(COLUMN(1), COLUMN(1, NAN, INFINITY), COLUMN(7, 8, 9), first_only), 7);
    EXPECT_VALUES(tg_attention(COLUMN(1, 1), COLUMN(1, NAN), COLUMN(7, 8), (tg_attention_options){true}), 7, NAN);
    EXPECT_VALUES(tg_attention(COLUMN(1e19, -1e19), COLUMN(1e19, 2e19), COLUMN(7, 8), DEFAULTS), 8, 7);
  }
}

Test(attention, a_confident_query_keeps_the_digits_of_its_gradient) {
  FOR_EACH_ISA {
    const tg_tensor k = COLUMN(30, 0);
    tg_backward(tg_attention(COLUMN(1), k, COLUMN(3, 1), DEFAULTS));
    EXPECT_CLOSE(tg_grad(k), 1e-6, 2 * exp(-30), -2 * exp(-30));
  }
}

Test(attention, dropout_zeroes_its_share_of_weights_and_scales_the_rest) {
  enum { LENGTH = 128 };
  const tg_tensor flat = zeros(TG_DIMS(LENGTH, 1)), each_key = tg_eye(t, TG_F32, LENGTH, LENGTH);
  const tg_attention_options options = {.dropout = 0.75};
  const tg_tensor weights = tg_attention(flat, flat, each_key, options);
  const double kept = tg_item(tg_sum(tg_eq_scalar(weights, 4.0 / LENGTH)));
  cr_expect_eq(kept + tg_item(tg_sum(tg_eq_scalar(weights, 0))), LENGTH * LENGTH);
  cr_expect_float_eq(kept, LENGTH * LENGTH / 4.0, 5 * LENGTH * sqrt(0.25 * 0.75));
  cr_expect_gt(tg_item(tg_sum(tg_ne(weights, tg_attention(flat, flat, each_key, options)))), LENGTH, "a fresh mask");
  EXPECT_VALUES(tg_sum(tg_attention(flat, flat, each_key, (tg_attention_options){.dropout = 1})), 0);
}

// Rows of up to 4 (dim + values) weights are saved, and longer ones computed again.
Test(attention, saved_and_recomputed_weights_give_the_definitions_gradients) {
  FOR_EACH_ISA {
    for (int variant = 0; variant < 8; variant++) {
      const int keys = 23 + variant / 2;
      tg_tensor in[3];
      for (int i = 0; i < 3; i++) in[i] = tg_variable_from(tg_normal(t, TG_F64, TG_DIMS(3, i ? keys : 37, 3), 0, 1));
      const tg_tensor y =
          tg_attention(in[0], in[1], in[2], (tg_attention_options){.causal = keys % 2, .dropout = variant % 2 * 0.25});
      const tg_tensor loss = tg_sum(tg_square(y));
      tg_backward(loss);
      tg_backward(loss);  // the first sweep must leave the weights as they were
      for (int i = 0; i < 3; i++) EXPECT_SAME(tg_grad(in[i]), tg_mul_scalar(tg_derivative(loss, in[i]), 2), 1e-12);
    }
  }
}

Test(attention, memory_is_linear_in_the_length) {
  enum { LENGTH = 2048 };
  const tg_tensor x = zeros(TG_DIMS(LENGTH, 2)), seen = tg_full(t, TG_BOOL, TG_DIMS(LENGTH), 1);
  tg_tape_set_memory_limit(t, LENGTH * LENGTH);  // a quarter of the scores
  cr_expect_eq(tg_backward(tg_sum(tg_attention(x, x, x, (tg_attention_options){true, seen}))), TG_OK, "%s",
               tg_tape_error(t));
}

Test(attention, takes_empty_tensors_and_any_type) {
  const tg_tensor q = COLUMN(1, 2), y = tg_attention(q, zeros(TG_DIMS(0, 1)), zeros(TG_DIMS(0, 2)), DEFAULTS);
  EXPECT_VALUES(y, 0, 0, 0, 0);
  tg_backward(tg_sum(y));
  EXPECT_VALUES(tg_grad(q), 0, 0);
  EXPECT_SHAPE(tg_attention(zeros(TG_DIMS(0, 3, 1)), q, q, DEFAULTS), TG_DIMS(0, 3, 1));
  EXPECT_VALUES(tg_attention(zeros(TG_DIMS(1, 0)), zeros(TG_DIMS(2, 0)), q, DEFAULTS), 1.5);
  const tg_tensor half = tg_full(t, TG_F16, TG_DIMS(1, 1, 1, 1, 1, 1, 2, 1), 3);
  const tg_tensor of_halves = tg_attention(half, half, half, (tg_attention_options){.mask = VECTOR(TG_BOOL, 1, 0)});
  cr_expect_eq(tg_dtype_of(of_halves), TG_F16);
  EXPECT_VALUES(of_halves, 3, 3);
}

Test(attention, errors_name_their_cause) {
  const tg_tensor x = zeros(TG_DIMS(2, 3, 4));
  EXPECT_ERROR(tg_attention(x, zeros(TG_DIMS(2, 3, 5)), x, DEFAULTS), TG_ERROR_SHAPE,
               "attention: q [2, 3, 4], k [2, 3, 5] and v [2, 3, 4]: q and k");
  EXPECT_ERROR(tg_attention(x, x, zeros(TG_DIMS(2, 4, 4)), DEFAULTS), TG_ERROR_SHAPE, "the same length");
  EXPECT_ERROR(tg_attention(x, x, zeros(TG_DIMS(3, 3, 4)), DEFAULTS), TG_ERROR_SHAPE, "do not broadcast");
  EXPECT_ERROR(tg_attention(zeros(TG_DIMS(4)), x, x, DEFAULTS), TG_ERROR_SHAPE, "[..., length, dim]");
  EXPECT_ERROR(tg_attention(TG_NONE, x, x, DEFAULTS), TG_ERROR_ARGUMENT, "attention");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.mask = x}), TG_ERROR_SHAPE, "which is [2, 3, 3]");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.mask = VECTOR(TG_I32, 1)}), TG_ERROR_DTYPE, "to bool");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.scale = NAN}), TG_ERROR_ARGUMENT, "must be finite");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.dropout = 1.5}), TG_ERROR_ARGUMENT, "dropout 1.5");
}
