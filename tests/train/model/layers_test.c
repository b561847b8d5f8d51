#include "tests/support/expect.h"

TAPE_SUITE(layers);

static const tg_layer_options PLAIN = {0};

// "name[shape] name[shape] ...", of the parameters and then the states.
static const char *listing(void) {
  static char text[2048];
  tg_tensor all[64];
  int count = tg_params(t, NULL, all, 64), length = 0;
  count += tg_states(t, NULL, all + count, 64 - count);
  text[0] = '\0';
  for (int i = 0; i < count; i++) {
    const tg_dims shape = tg_shape(all[i]);
    length += sprintf(text + length, "%s%s", i ? " " : "", tg_param_name(all[i]));
    for (int axis = 0; axis < shape.count; axis++) length += sprintf(text + length, ":%d", (int)shape.at[axis]);
  }
  return text;
}

// The expected text is from the state_dict of the same layers in PyTorch.
Test(layers, names_and_shapes_are_pytorchs) {
  tg_linear_layer(t, "fc", 3, 5, PLAIN);
  tg_linear_layer(t, "", 2, 1, (tg_layer_options){.no_bias = true});
  tg_conv1d_layer(t, "c1", 4, 6, 3, (tg_layer_options){.groups = 2});
  tg_conv2d_layer(t, "c2", 1, 2, 3, 5, PLAIN);
  tg_conv_transpose2d_layer(t, "up", 4, 6, 2, 3, (tg_layer_options){.groups = 2});
  tg_embedding_layer(t, "e", 7, 2, PLAIN);
  tg_layer_norm_layer(t, "ln", 2, PLAIN);
  tg_group_norm_layer(t, "gn", 4, PLAIN);
  tg_rms_norm_layer(t, "rms", 3, PLAIN);
  tg_batch_norm_layer(t, "bn", 2, PLAIN);
  tg_batch_norm_layer(t, "bare", 1, (tg_layer_options){.no_affine = true});
  tg_lstm_layer(t, "lstm", 3, 2, PLAIN);
  tg_gru_layer(t, "gru", 4, 2, (tg_layer_options){.no_bias = true, .level = 1, .reverse = true});
  cr_expect_str_eq(listing(),
                   "fc.weight:5:3 fc.bias:5 weight:1:2 c1.weight:6:2:3 c1.bias:6 c2.weight:2:1:3:5 c2.bias:2 "
                   "up.weight:4:3:2:3 up.bias:6 e.weight:7:2 ln.weight:2 ln.bias:2 gn.weight:4 gn.bias:4 rms.weight:3 "
                   "bn.weight:2 bn.bias:2 lstm.weight_ih_l0:8:3 lstm.weight_hh_l0:8:2 lstm.bias_ih_l0:8 "
                   "lstm.bias_hh_l0:8 gru.weight_ih_l1_reverse:6:4 gru.weight_hh_l1_reverse:6:2 "
                   "bn.running_mean:2 bn.running_var:2 bn.num_batches_tracked "
                   "bare.running_mean:1 bare.running_var:1 bare.num_batches_tracked");
  EXPECT_VALUES(tg_find_param(t, "ln.weight"), 1, 1);
  EXPECT_VALUES(tg_find_param(t, "ln.bias"), 0, 0);
  EXPECT_VALUES(tg_find_param(t, "bn.running_mean"), 0, 0);
  EXPECT_VALUES(tg_find_param(t, "bn.running_var"), 1, 1);
  cr_expect_eq(tg_dtype_of(tg_find_param(t, "bn.num_batches_tracked")), TG_I64);
  cr_expect_eq(tg_dtype_of(tg_find_param(t, "fc.bias")), TG_F32);
  cr_expect_eq(tg_dtype_of(tg_linear_layer(t, "half", 1, 1, (tg_layer_options){TG_BF16}).bias), TG_BF16);
}

// A uniform sample reaches sqrt(3) standard deviations and no further; a normal one goes well past that.
static void expect_spread(tg_tensor x, double std, bool uniform) {
  double squares = 0, largest = 0;
  for (int64_t i = 0; i < tg_numel(x); i++) {
    squares += value_at(x, i) * value_at(x, i);
    largest = fmax(largest, fabs(value_at(x, i)) / std);
  }
  cr_expect_float_eq(sqrt(squares / (double)tg_numel(x)), std, 0.05 * std);
  cr_expect(uniform ? largest > 1.7 && largest < 1.7321 : largest > 2.5, "%g", largest);
}

Test(layers, initial_values_have_pytorchs_distributions) {
  const tg_layer fc = tg_linear_layer(t, "fc", 12, 2000, PLAIN);
  expect_spread(fc.weight, 1 / sqrt(3 * 12), true);
  expect_spread(fc.bias, 1 / sqrt(3 * 12), true);
  expect_spread(tg_conv2d_layer(t, "c", 8, 100, 3, 2, (tg_layer_options){.groups = 2}).weight, 1 / sqrt(3 * 24), true);
  expect_spread(tg_conv_transpose2d_layer(t, "up", 100, 5, 3, 2, PLAIN).weight, 1 / sqrt(3 * 30), true);
  expect_spread(tg_embedding_layer(t, "e", 100, 30, PLAIN).weight, 1, false);
  expect_spread(tg_lstm_layer(t, "lstm", 100, 9, PLAIN).weight_ih, 1 / sqrt(3 * 9), true);
  const tg_dims shape = TG_DIMS(50, 10, 3, 2);  // fan in 60, fan out 300
  expect_spread(tg_xavier_uniform(t, TG_F32, shape, 2), 2 * sqrt(2.0 / 360), true);
  expect_spread(tg_xavier_normal(t, TG_F64, shape, 1), sqrt(2.0 / 360), false);
  expect_spread(tg_kaiming_uniform(t, TG_F64, shape, sqrt(5)), 1 / sqrt(3 * 60), true);
  expect_spread(tg_kaiming_normal(t, TG_F32, shape, 0), sqrt(2.0 / 60), false);
  EXPECT_SHAPE(tg_kaiming_uniform(t, TG_F32, TG_DIMS(3, 0), 0), TG_DIMS(3, 0));
}

Test(layers, a_refused_layer_leaves_nothing_behind) {
  tg_param("fc.bias", VECTOR(TG_F32, 1));
  tg_state("bn.running_var", VECTOR(TG_F32, 1));
  EXPECT_ERROR(tg_linear_layer(t, "fc", 2, 2, PLAIN), TG_ERROR_ARGUMENT, "\"fc.bias\" is taken");
  EXPECT_ERROR(tg_batch_norm_layer(t, "bn", 2, PLAIN), TG_ERROR_ARGUMENT, "is taken");
  EXPECT_ERROR(tg_linear_layer(t, "a", 0, 2, PLAIN), TG_ERROR_ARGUMENT, "[0, 2]");
  EXPECT_ERROR(tg_linear_layer(t, NULL, 1, 2, PLAIN), TG_ERROR_ARGUMENT, "name");
  EXPECT_ERROR(tg_linear_layer(t, "a", 1, 2, (tg_layer_options){TG_I32}), TG_ERROR_DTYPE, "i32");
  EXPECT_ERROR(tg_linear_layer(t, "a", 1LL << 40, 1LL << 40, PLAIN), TG_ERROR_SHAPE, "");
  EXPECT_ERROR(tg_conv1d_layer(t, "a", 3, 4, 1, (tg_layer_options){.groups = 2}), TG_ERROR_ARGUMENT, "2 groups");
  EXPECT_ERROR(tg_lstm_layer(t, "a", 1, INT64_MAX, PLAIN), TG_ERROR_ARGUMENT, "sizes");
  EXPECT_ERROR(tg_gru_layer(t, "a", 1, 1, (tg_layer_options){.level = -1}), TG_ERROR_ARGUMENT, "level");
  EXPECT_ERROR(tg_xavier_normal(t, TG_F32, TG_DIMS(3), 1), TG_ERROR_SHAPE, "[out, in");
  EXPECT_ERROR(tg_xavier_uniform(t, TG_I32, TG_DIMS(3, 3), 1), TG_ERROR_DTYPE, "i32");
  EXPECT_ERROR(tg_kaiming_normal(t, TG_F32, TG_DIMS(3, 3), NAN), TG_ERROR_ARGUMENT, "slope");
  tg_tape_set_memory_limit(t, tg_tape_memory(t) + (1 << 20));
  EXPECT_ERROR(tg_lstm_layer(t, "a", 1, 1000, PLAIN), TG_ERROR_MEMORY, "limit");
  cr_expect_str_eq(listing(), "fc.bias:1 bn.running_var:1");
  cr_expect_null(tg_batch_norm_layer(NULL, "a", 1, PLAIN).weight.tape);
}

Test(layers, prefixes_cover_whole_parts_of_names) {
  const tg_layer fc1 = tg_linear_layer(t, "fc1", 1, 1, PLAIN);
  tg_linear_layer(t, "fc10", 1, 1, PLAIN);
  tg_tensor first[2] = {TG_NONE, TG_NONE};
  cr_expect_eq(tg_params(t, "", first, 1), 4);
  cr_expect(first[0].index == fc1.weight.index && !first[1].tape);
  cr_expect_eq(tg_params(t, "fc1", NULL, 0), 2);
  cr_expect_eq(tg_params(t, "fc1.", NULL, 0), 2);
  cr_expect_eq(tg_params(t, "fc1.bias", NULL, 0), 1);
  cr_expect_eq(tg_params(t, "fc", NULL, 0), 0);
  cr_expect_null(tg_param_name(tg_reshape(fc1.weight, TG_DIMS(1))));
  EXPECT_ERROR(tg_params(t, NULL, NULL, 1), TG_ERROR_ARGUMENT, "null");
  EXPECT_ERROR(tg_find_param(t, "fc1"), TG_ERROR_ARGUMENT, "\"fc1\"");
  EXPECT_ERROR(tg_set_frozen(t, "fc2", true), TG_ERROR_ARGUMENT, "\"fc2\"");
  EXPECT_ERROR(tg_has_grad(VECTOR(TG_F32, 1)), TG_ERROR_ARGUMENT, "not a variable");
}

Test(layers, a_tied_name_lives_as_long_as_its_parameter) {
  const tg_mark empty = tg_tape_mark(t);
  const tg_tensor w = tg_embedding_layer(t, "embedding", 3, 2, PLAIN).weight,
                  other = tg_param("other", VECTOR(TG_F32, 1));
  const tg_mark mark = tg_tape_mark(t);
  for (int round = 0; round < 2; round++) {
    tg_tie("head.weight", tg_find_param(t, tg_param_name(w)));
    cr_expect_eq(tg_tie("head.again", w), TG_OK);
    tg_full(t, TG_F64, TG_DIMS(100), 7);
    tg_tape_rewind(t, mark);
  }
  cr_expect_eq(tg_find_param(t, "head.weight").index, w.index);
  cr_expect_str_eq(listing(), "embedding.weight:3:2 other:1");
  cr_expect_eq(tg_params(t, "head", NULL, 0), 1);
  tg_set_frozen(t, "head", true);
  cr_expect(tg_is_frozen(w));
  EXPECT_ERROR(tg_tie("head.weight", other), TG_ERROR_ARGUMENT, "taken");
  EXPECT_ERROR(tg_linear_layer(t, "head", 2, 3, PLAIN), TG_ERROR_ARGUMENT, "taken");
  EXPECT_ERROR(tg_tie(NULL, w), TG_ERROR_ARGUMENT, "empty");
  EXPECT_ERROR(tg_tie("view", tg_reshape(w, TG_DIMS(6))), TG_ERROR_ARGUMENT, "not a parameter");
  EXPECT_ERROR(tg_tie("nameless", tg_scalar_variable(t, 1)), TG_ERROR_ARGUMENT, "not a parameter");
  tg_tape_rewind(t, empty);
  EXPECT_ERROR(tg_find_param(t, "head.weight"), TG_ERROR_ARGUMENT, "no parameter");
  cr_expect_eq(tg_tie("none", TG_NONE), TG_ERROR_ARGUMENT);
}

Test(layers, a_frozen_parameter_stays_as_it_is_until_thawed) {
  const tg_tensor a = tg_param("a", VECTOR(TG_F64, 2)), b = tg_param("b", VECTOR(TG_F64, 3));
  tg_optimizer *sgd = tg_sgd(t, (tg_sgd_options){0.5, .weight_decay = 1});
  const tg_tensor recorded_before = tg_mul(a, b);
  tg_backward(recorded_before);
  tg_set_frozen(t, "a", true);
  tg_backward(recorded_before);
  cr_expect(tg_is_frozen(a) && !tg_is_frozen(b) && !tg_has_grad(a) && tg_has_grad(b));
  tg_step(sgd);
  EXPECT_VALUES(a, 2);
  EXPECT_VALUES(b, 3 - 0.5 * (2 + 2 + 3));  // two backward passes accumulate
  const tg_tensor recorded_frozen = tg_mul(a, b);
  tg_set_frozen(t, NULL, false);
  EXPECT_ERROR(tg_backward(recorded_frozen), TG_ERROR_STALE, "run the forward pass again");
  tg_backward(tg_mul(a, b));
  tg_clear_grad(b);
  tg_step(sgd);
  EXPECT_VALUES(b, -0.5);
  EXPECT_VALUES(a, 2 - 0.5 * (-0.5 + 2));
  tg_optimizer_free(sgd);
}

Test(layers, batch_norm_counts_training_batches_only) {
  const tg_batch_norm_params norm = tg_batch_norm_layer(t, "norm", 1, PLAIN);
  const tg_tensor x = TENSOR(TG_F32, TG_DIMS(2, 1), 1, 5);
  EXPECT_CLOSE(tg_apply_batch_norm(x, norm, true), 1e-5, -1, 1);
  EXPECT_CLOSE(tg_apply_batch_norm(x, norm, false), 1e-5, 0.7 / sqrt(1.7), 4.7 / sqrt(1.7));  // mean 0.3, variance 1.7
  EXPECT_ERROR(tg_apply_batch_norm(tg_transpose(x, 0, 1), norm, true), TG_ERROR_SHAPE, "apply_batch_norm");
  EXPECT_VALUES(norm.num_batches_tracked, 1);
}

Test(layers, a_sixteen_bit_batch_norm_keeps_its_statistics_in_f32) {
  for (tg_dtype dtype = TG_F16; dtype <= TG_BF16; dtype++) {
    const tg_batch_norm_params norm = tg_batch_norm_layer(t, tg_dtype_name(dtype), 2, (tg_layer_options){dtype});
    const tg_tensor x = TENSOR(dtype, TG_DIMS(2, 2), 99, -512, 101, 512);  // the second variance is past f16's range
    for (int step = 0; step < 300; step++) cr_assert_eq(tg_dtype_of(tg_apply_batch_norm(x, norm, true)), dtype);
    EXPECT_CLOSE(norm.running_mean, 1e-6, 100, 0);
    EXPECT_CLOSE(norm.running_var, 1e-6, 2, 2 * 512 * 512);
    const tg_tensor y = tg_apply_batch_norm(x, norm, false);
    cr_expect_eq(tg_dtype_of(y), dtype);
    EXPECT_CLOSE(y, 4e-3, -M_SQRT1_2, -M_SQRT1_2, M_SQRT1_2, M_SQRT1_2);
  }
}

Test(layers, an_lstm_adds_its_two_biases) {
  const tg_recurrent_params lstm = tg_lstm_layer(t, "a", 1, 1, (tg_layer_options){TG_F64});
  tg_assign(lstm.bias_ih, VECTOR(TG_F64, 1, 0, 0.5, -1));
  tg_assign(lstm.bias_hh, VECTOR(TG_F64, -1, 0, 0.25, 1));
  const tg_tensor zero = TENSOR(TG_F64, TG_DIMS(1, 1, 1), 0);
  EXPECT_CLOSE(tg_apply_lstm(zero, NULL, NULL, lstm), 1e-14, 0.5 * tanh(0.5 * tanh(0.75)));
  EXPECT_VALUES(tg_apply_lstm(zero, NULL, NULL, tg_lstm_layer(t, "b", 1, 1, (tg_layer_options){.no_bias = true})), 0);
}
