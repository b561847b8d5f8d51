// LSTM and GRU: states, saturated gates, edges and errors.
#include "tests/support/both_sweeps.h"

TAPE_SUITE(recurrent);

static tg_tensor random_variable(tg_dims shape) { return tg_variable_from(tg_uniform(t, TG_F32, shape, -1, 1)); }
static tg_tensor zeros(tg_dims shape) { return tg_zeros(t, TG_F32, shape, NULL); }

Test(recurrent, a_sequence_can_be_run_in_pieces) {
  const tg_tensor x = random_variable(TG_DIMS(7, 3, 2)), bias = random_variable(TG_DIMS(20));
  const tg_tensor weight_ih = random_variable(TG_DIMS(20, 2)), weight_hh = random_variable(TG_DIMS(20, 5));
  const tg_tensor whole = tg_lstm(x, NULL, NULL, weight_ih, weight_hh, bias);
  const int64_t cuts[] = {0, 4, 4, 7};
  tg_tensor h = TG_NONE, c = TG_NONE, pieces[3];
  for (int i = 0; i < 3; i++) {
    pieces[i] = tg_lstm(tg_slice(x, 0, cuts[i], cuts[i + 1], 1), &h, &c, weight_ih, weight_hh, bias);
  }
  EXPECT_SAME(tg_concat(pieces, 3, 0), whole, 1e-6);
  EXPECT_SAME(h, tg_select(whole, 0, -1), 1e-6);
  EXPECT_SHAPE(c, TG_DIMS(3, 5));
  tg_backward(tg_sum(tg_concat(pieces, 3, 0)));
  EXPECT_SAME(tg_grad(weight_hh), tg_derivative(tg_sum(whole), weight_hh), 1e-5);
}

static tg_tensor apply(bool is_lstm, tg_tensor x, tg_tensor *h, tg_recurrent_params layer,
                       tg_recurrent_options options) {
  return is_lstm ? tg_apply_lstm_with(x, h, NULL, layer, options) : tg_apply_gru_with(x, h, layer, options);
}

Test(recurrent, each_sequence_of_a_padded_batch_runs_as_it_would_alone) {
  enum { TIME = 6, BATCH = 4 };
  const tg_tensor lengths = VECTOR(TG_U8, 3, TIME, 0, 1);
  const tg_tensor padding =
      tg_ge(tg_reshape(tg_arange(t, TG_U8, 0, TIME, 1), TG_DIMS(-1, 1, 1)), tg_unsqueeze(lengths, 1));
  const tg_tensor x = tg_variable_from(tg_masked_fill(random_variable(TG_DIMS(TIME, BATCH, 2)), padding, NAN));
  const tg_recurrent_params layers[] = {tg_gru_layer(t, "gru", 2, 19, (tg_layer_options){0}),
                                        tg_lstm_layer(t, "lstm", 2, 19, (tg_layer_options){0})};
  for (int variant = 0; variant < 4; variant++) {
    const bool is_lstm = variant % 2, reverse = variant / 2;
    const tg_recurrent_params layer = layers[is_lstm];
    tg_tensor h = TG_NONE, alone[BATCH], last[BATCH] = {{0}};
    const tg_tensor y = apply(is_lstm, x, &h, layer, (tg_recurrent_options){lengths, reverse});
    for (int i = 0; i < BATCH; i++) {
      const int64_t length = (int64_t)value_at(lengths, i);
      const tg_dims flipped = {reverse, {0}};
      const tg_tensor own = tg_flip(tg_slice(tg_slice(x, 1, i, i + 1, 1), 0, 0, length, 1), flipped);
      alone[i] = is_lstm ? tg_apply_lstm(own, &last[i], NULL, layer) : tg_apply_gru(own, &last[i], layer);
      alone[i] = tg_pad(tg_flip(alone[i], flipped), TG_DIMS(0, 0, 0, 0, 0, TIME - length), 0);
    }
    const tg_tensor got = tg_add(y, h), expected = tg_add(tg_concat(alone, BATCH, 1), tg_concat(last, BATCH, 0));
    EXPECT_SAME(got, expected, 1e-6);
    const tg_tensor inputs[] = {x, layer.weight_ih, layer.weight_hh, layer.bias_hh};
    for (int i = 0; i < 4; i++)
      EXPECT_SAME_GRADIENT(got, TG_NONE, inputs[i], gradient_by(false, expected, TG_NONE, inputs[i]), 1e-5);
  }
}

Test(recurrent, bad_lengths_are_named) {
  const tg_tensor x = zeros(TG_DIMS(5, 2, 3));
  const tg_recurrent_params layer = tg_gru_layer(t, "gru", 3, 4, (tg_layer_options){0});
  EXPECT_ERROR(tg_apply_gru_with(x, NULL, layer, (tg_recurrent_options){VECTOR(TG_I32, 5, 6)}), TG_ERROR_INDEX,
               "sequence 1 has length 6");
  EXPECT_ERROR(tg_apply_gru_with(x, NULL, layer, (tg_recurrent_options){VECTOR(TG_I8, -1, 1)}), TG_ERROR_INDEX,
               "length -1");
  EXPECT_ERROR(tg_apply_gru_with(x, NULL, layer, (tg_recurrent_options){VECTOR(TG_I32, 5)}), TG_ERROR_SHAPE,
               "must be [batch]");
  EXPECT_ERROR(tg_apply_gru_with(x, NULL, layer, (tg_recurrent_options){VECTOR(TG_F32, 5, 5)}), TG_ERROR_DTYPE,
               "must be integers");
}

// One step of one unit, whose input and output gates are at `gate` and whose candidate is at `candidate`.
static void expect_every_digit(double gate, double candidate) {
  const tg_tensor bias = tg_variable_from(VECTOR(TG_F32, gate, 0, candidate, gate));
  const tg_tensor h = tg_lstm(zeros(TG_DIMS(1, 1, 1)), NULL, NULL, zeros(TG_DIMS(4, 1)), zeros(TG_DIMS(4, 1)), bias);
  tg_backward(h);
  const double s = 1 / (1 + exp(-gate)), slope = s / (1 + exp(gate)), g = tanh(value_at(bias, 2));
  const double by_c = s / pow(cosh(s * g), 2);
  EXPECT_CLOSE(h, 6e-7, s * tanh(s * g));
  EXPECT_CLOSE(tg_grad(bias), 1e-6, by_c * g * slope, 0, by_c * s / pow(cosh(value_at(bias, 2)), 2),
               tanh(s * g) * slope);
}

Test(recurrent, saturated_and_tiny_gates_keep_their_digits) {
  FOR_EACH_ISA {
    for (int i = 0; i < 130; i++) {
      expect_every_digit(25, 1e-4 * pow(1.1, i));
      expect_every_digit(-8, -1e-4 * pow(1.1, i));
    }
  }
}

Test(recurrent, infinite_gates_saturate_and_nan_stays_in_its_row) {
  FOR_EACH_ISA {
    const tg_tensor x = TENSOR(TG_F32, TG_DIMS(1, 3, 1), INFINITY, NAN, -INFINITY),
                    ones = tg_full(t, TG_F32, TG_DIMS(3, 1), 1);
    tg_tensor h = tg_full(t, TG_F32, TG_DIMS(3, 1), 0.5);
    EXPECT_VALUES(tg_gru(x, &h, ones, ones, TG_NONE, TG_NONE), 0.5, NAN, -1);
  }
}

Test(recurrent, takes_empty_tensors_and_any_type) {
  const tg_tensor weight = random_variable(TG_DIMS(3, 1));
  const tg_tensor no_rows = tg_gru(zeros(TG_DIMS(4, 0, 1)), NULL, weight, weight, TG_NONE, TG_NONE);
  EXPECT_SHAPE(no_rows, TG_DIMS(4, 0, 1));
  tg_backward(tg_sum(no_rows));
  EXPECT_VALUES(tg_grad(weight), 0, 0, 0);
  const tg_tensor half = tg_zeros(t, TG_BF16, TG_DIMS(3, 1), NULL),
                  no_features = tg_zeros(t, TG_BF16, TG_DIMS(3, 0), NULL);
  tg_tensor h = tg_full(t, TG_BF16, TG_DIMS(1, 1), 8);
  EXPECT_VALUES(tg_gru(tg_zeros(t, TG_BF16, TG_DIMS(2, 1, 0), NULL), &h, no_features, half, TG_NONE, TG_NONE), 4, 2);
  cr_expect_eq(tg_dtype_of(h), TG_BF16);
}

Test(recurrent, errors_name_their_cause_and_leave_the_states) {
  const tg_tensor x = zeros(TG_DIMS(5, 2, 3)), weight_ih = zeros(TG_DIMS(16, 3)), weight_hh = zeros(TG_DIMS(16, 4));
  tg_tensor h = zeros(TG_DIMS(2, 4)), c = zeros(TG_DIMS(4, 2));
  const tg_tensor first_h = h;
  EXPECT_ERROR(tg_lstm(x, &h, &c, weight_ih, weight_hh, TG_NONE), TG_ERROR_SHAPE, "lstm: c [4, 2] must be [2, 4]");
  cr_expect_eq(h.index, first_h.index);
  EXPECT_ERROR(tg_lstm(h, NULL, NULL, weight_ih, weight_hh, TG_NONE), TG_ERROR_SHAPE, "[time, batch, features]");
  EXPECT_ERROR(tg_lstm(x, NULL, NULL, weight_hh, weight_hh, TG_NONE), TG_ERROR_SHAPE,
               "weight_ih [16, 4] must be [16, 3]");
  EXPECT_ERROR(tg_lstm(x, NULL, NULL, weight_ih, weight_hh, h), TG_ERROR_SHAPE, "bias [2, 4] must be [16]");
  EXPECT_ERROR(tg_gru(x, NULL, weight_ih, weight_hh, TG_NONE, TG_NONE), TG_ERROR_SHAPE, "[3 hidden, hidden]");
  EXPECT_ERROR(tg_lstm(TG_NONE, NULL, NULL, weight_ih, weight_hh, TG_NONE), TG_ERROR_ARGUMENT, "lstm");
}
