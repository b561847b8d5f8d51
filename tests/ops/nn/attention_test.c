// Attention: masks, dropout, edges and errors.
#include "tests/support/both_sweeps.h"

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

// ---- What is hidden may hold anything ----

enum { STEPS = 37, REAL_STEPS = 21 };

// [2, STEPS, 3], with `junk` after the real steps.
static tg_tensor padded_with(double junk, tg_tensor x) {
  return tg_variable_from(tg_pad(x, TG_DIMS(0, 0, 0, STEPS - REAL_STEPS), junk));
}
static tg_tensor real_part(tg_tensor x) { return tg_slice(x, 1, 0, REAL_STEPS, 1); }

static tg_attention_options hiding_padding(int way, tg_dtype dtype) {
  const tg_tensor added =
      tg_pad(tg_zeros(t, dtype, TG_DIMS(REAL_STEPS), NULL), TG_DIMS(0, STEPS - REAL_STEPS), -INFINITY);
  if (way == 0) return (tg_attention_options){.mask = tg_eq_scalar(added, 0)};
  return way == 1 ? (tg_attention_options){.mask = added} : (tg_attention_options){.causal = true};
}

// Under a causal mask the later queries see the junk, so they are junk too, and the loss leaves them out.
Test(attention, padding_reaches_no_real_row_and_no_gradient) {
  const tg_mark mark = tg_tape_mark(t);
  FOR_EACH_REAL(dtype) {
    for (int variant = 0; variant < 12; variant++) {
      const double junk = variant % 2 ? NAN : -INFINITY;
      const bool queries_too = variant / 2 % 2;
      tg_tensor clean[3], dirty[3], y[2];
      for (int i = 0; i < 3; i++) {
        const tg_tensor x = tg_normal(t, dtype, TG_DIMS(2, REAL_STEPS, 3), 0, 1);
        clean[i] = padded_with(0, x);
        dirty[i] = padded_with(i || queries_too ? junk : 0, x);
      }
      const tg_attention_options options = hiding_padding(variant / 4, dtype);
      y[0] = tg_square(real_part(tg_attention(clean[0], clean[1], clean[2], options)));
      y[1] = tg_square(real_part(tg_attention(dirty[0], dirty[1], dirty[2], options)));
      EXPECT_SAME(y[1], y[0], 4 * close_in(dtype));
      for (int i = 0; i < 3; i++) {
        EXPECT_SAME_GRADIENT(y[1], TG_NONE, dirty[i], gradient_by(false, y[0], TG_NONE, clean[i]),
                             10 * close_in(dtype));
      }
      tg_tape_rewind(t, mark);
    }
  }
}

Test(attention, a_padded_batch_trains_the_layer_before_it) {
  for (int way = 0; way < 3; way++) {
    const tg_tensor x = tg_normal(t, TG_F64, TG_DIMS(2, REAL_STEPS, 3), 0, 1);
    const tg_tensor weight = tg_variable_from(tg_normal(t, TG_F64, TG_DIMS(3, 3), 0, 1));
    tg_tensor loss[2];
    for (int i = 0; i < 2; i++) {
      const tg_tensor h = tg_linear(tg_detach(padded_with(i ? NAN : 0, x)), weight, TG_NONE);
      loss[i] = tg_sum(tg_square(real_part(tg_attention(h, h, h, hiding_padding(way, TG_F64)))));
    }
    EXPECT_SAME_GRADIENT(loss[1], TG_NONE, weight, gradient_by(false, loss[0], TG_NONE, weight), 1e-13);
    EXPECT_SAME_GRADIENT(tg_derivative(loss[1], weight), TG_NONE, weight,
                         gradient_by(false, tg_derivative(loss[0], weight), TG_NONE, weight), 1e-12);
  }
}

// Queries 0 and 1 see keys 0 and 1, and query 2 sees only key 2.
Test(attention, nan_reaches_those_that_see_it_and_no_others) {
  const tg_attention_options options = {.mask = TENSOR(TG_BOOL, TG_DIMS(3, 3), 1, 1, 0, 1, 1, 0, 0, 0, 1)};
  FOR_EACH_ISA {
    const tg_tensor q = COLUMN(0, 0, 1), k = COLUMN(1, -1, NAN), v = COLUMN(2, 4, NAN),
                    y = tg_attention(q, k, v, options);
    EXPECT_VALUES(y, 3, 3, NAN);
    EXPECT_GRADIENT(y, TG_NONE, q, 0, -1, -1, NAN);
    EXPECT_GRADIENT(y, TG_NONE, v, 0, 1, 1, NAN);
    EXPECT_VALUES(tg_abs(gradient_by(false, y, TG_NONE, k)), 0, 0, NAN);
    EXPECT_VALUES(tg_abs(gradient_by(true, y, TG_NONE, k)), 0, 0, NAN);
  }
}

Test(attention, hidden_nan_leaves_dropout_and_a_learnt_mask_as_they_were) {
  const tg_tensor x = tg_normal(t, TG_F64, TG_DIMS(2, REAL_STEPS, 3), 0, 1), q = padded_with(1, x);
  const tg_tensor bias =
      tg_variable_from(tg_add(hiding_padding(1, TG_F64).mask, tg_normal(t, TG_F64, TG_DIMS(STEPS, STEPS), 0, 1)));
  tg_tensor kv[2], y[2];
  for (int i = 0; i < 2; i++) {
    tg_tape_seed(t, 1);
    kv[i] = padded_with(i ? NAN : 0, x);
    y[i] = tg_square(tg_attention(q, kv[i], kv[i], (tg_attention_options){.mask = bias, .dropout = 0.3}));
  }
  EXPECT_SAME(y[1], y[0], 1e-14);
  EXPECT_SAME_GRADIENT(y[1], TG_NONE, bias, gradient_by(false, y[0], TG_NONE, bias), 1e-13);
  EXPECT_SAME_GRADIENT(y[1], TG_NONE, kv[1], gradient_by(false, y[0], TG_NONE, kv[0]), 1e-13);
}

// ---- Decoding ----

Test(attention, a_cache_gives_what_the_whole_sequence_does_in_bounded_memory) {
  const tg_dims shared = TG_DIMS(2, 2, STEPS, 6);
  const tg_tensor q = tg_normal(t, TG_F32, TG_DIMS(2, 4, STEPS, 6), 0, 1);
  const tg_tensor k = tg_normal(t, TG_F32, shared, 0, 1), v = tg_normal(t, TG_F32, shared, 0, 1);
  const tg_tensor whole = tg_attention(tg_rope(q, 0, 50), tg_rope(k, 0, 50), v, (tg_attention_options){.causal = true});
  const tg_tensor junk = tg_full(t, TG_F32, shared, NAN), keys = tg_state("keys", junk),
                  values = tg_state("values", junk);
  const tg_mark mark = tg_tape_mark(t);
  FOR_EACH_ISA {
    tg_assign(keys, junk);
    tg_assign(values, junk);
    for (int64_t known = 0, count = 1; known < STEPS; known += count, count = count % 5 + 1) {
      tg_assign_slice(keys, 2, known, tg_rope(tg_slice(k, 2, known, known + count, 1), known, 50));
      tg_assign_slice(values, -2, known, tg_slice(v, 2, known, known + count, 1));
      const tg_tensor y = tg_attention(tg_rope(tg_slice(q, 2, known, known + count, 1), known, 50), keys, values,
                                       (tg_attention_options){.causal = true, .query_offset = known});
      EXPECT_SAME(y, tg_slice(whole, 2, known, known + count, 1), 2e-6);
      tg_tape_rewind(t, mark);
    }
  }
}

Test(attention, any_offset_is_allowed) {
  const tg_tensor q = COLUMN(0, 0, 0), v = COLUMN(2, 4, 9);
  EXPECT_VALUES(tg_attention(q, q, v, (tg_attention_options){true, .query_offset = INT64_MAX}), 5, 5, 5);
  EXPECT_VALUES(tg_attention(q, q, v, (tg_attention_options){true, .query_offset = -1}), 0, 2, 3);
  const tg_tensor y = tg_attention(q, q, v, (tg_attention_options){true, .query_offset = INT64_MIN});
  EXPECT_VALUES(y, 0, 0, 0);
  EXPECT_GRADIENT(y, TG_NONE, v, 0, 0, 0, 0);
}

Test(attention, rope_keeps_far_positions_sharp) {
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 4), 1, 1, 0, 0);
  EXPECT_CLOSE(tg_rope(x, 100000001, 100), 1e-7, cos(100000001), cos(10000000.1), sin(100000001), sin(10000000.1));
  cr_expect_eq(tg_dtype_of(tg_rope(tg_cast(x, TG_BF16), 1, 100)), TG_BF16);
  EXPECT_SHAPE(tg_rope(zeros(TG_DIMS(0, 3, 2)), 0, 100), TG_DIMS(0, 3, 2));
  EXPECT_ERROR(tg_rope(zeros(TG_DIMS(2, 3)), 0, 100), TG_ERROR_SHAPE, "an even dim");
  EXPECT_ERROR(tg_rope(x, 0, 0), TG_ERROR_ARGUMENT, "the base is 0");
}

// ---- The rest ----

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
  EXPECT_ERROR(tg_attention(zeros(TG_DIMS(3, 3, 4)), x, x, DEFAULTS), TG_ERROR_SHAPE, "divide those of q");
  EXPECT_ERROR(tg_attention(zeros(TG_DIMS(4)), x, x, DEFAULTS), TG_ERROR_SHAPE, "[..., length, dim]");
  EXPECT_ERROR(tg_attention(TG_NONE, x, x, DEFAULTS), TG_ERROR_ARGUMENT, "attention");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.mask = x}), TG_ERROR_SHAPE, "which is [2, 3, 3]");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.mask = VECTOR(TG_I32, 1)}), TG_ERROR_DTYPE, "to bool");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.scale = NAN}), TG_ERROR_ARGUMENT, "must be finite");
  EXPECT_ERROR(tg_attention(x, x, x, (tg_attention_options){.dropout = 1.5}), TG_ERROR_ARGUMENT, "dropout 1.5");
}
