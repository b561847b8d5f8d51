// Our side of weights.py: weights cnn|sequence|tied|half load|train WEIGHTS INPUT.npy LOGITS.npy
// It loads the weights, or trains a little and saves them, and then writes the model's logits.
#include <string.h>

#include "tapegrad.h"

static tg_layer conv1, conv2, up, group_norm, fc, embedding, conv, layer_norm, rms_norm;
static tg_batch_norm_params norm1, norm2;
static tg_recurrent_params lstm[2], gru;

static void make_cnn(tg_tape *tape) {
  const tg_layer_options plain = {0};
  conv1 = tg_conv2d_layer(tape, "conv1", 1, 16, 3, 3, plain);
  norm1 = tg_batch_norm_layer(tape, "norm1", 16, plain);
  conv2 = tg_conv2d_layer(tape, "conv2", 16, 32, 3, 3, (tg_layer_options){.no_bias = true, .groups = 2});
  norm2 = tg_batch_norm_layer(tape, "norm2", 32, plain);
  up = tg_conv_transpose2d_layer(tape, "up", 32, 4, 2, 3, plain);
  group_norm = tg_group_norm_layer(tape, "group_norm", 4, plain);
  fc = tg_linear_layer(tape, "fc", 4 * 8 * 9, 10, plain);
}

static tg_tensor cnn(tg_tensor x, bool training) {
  const tg_conv_options same = {.padding_h = 1, .padding_w = 1},
                        grouped = {.padding_h = 1, .padding_w = 1, .groups = 2};
  const tg_pool_options halve = {2, 2};
  x = tg_max_pool2d(tg_relu(tg_apply_batch_norm(tg_conv2d(x, conv1.weight, conv1.bias, same), norm1, training)), halve);
  x = tg_avg_pool2d(tg_relu(tg_apply_batch_norm(tg_conv2d(x, conv2.weight, TG_NONE, grouped), norm2, training)), halve);
  x = tg_conv_transpose2d(x, up.weight, up.bias, (tg_conv_options){0});
  x = tg_group_norm(x, 2, group_norm.weight, group_norm.bias, 1e-5);
  return tg_linear(tg_reshape(x, TG_DIMS(tg_shape(x).at[0], -1)), fc.weight, fc.bias);
}

static void make_sequence(tg_tape *tape) {
  const tg_layer_options plain = {0};
  embedding = tg_embedding_layer(tape, "embedding", 20, 6, plain);
  conv = tg_conv1d_layer(tape, "conv", 6, 7, 3, plain);
  lstm[0] = tg_lstm_layer(tape, "lstm", 7, 9, plain);
  lstm[1] = tg_lstm_layer(tape, "lstm", 9, 9, (tg_layer_options){.level = 1});
  layer_norm = tg_layer_norm_layer(tape, "layer_norm", 9, plain);
  gru = tg_gru_layer(tape, "gru", 9, 5, plain);
  rms_norm = tg_rms_norm_layer(tape, "rms_norm", 5, plain);
  fc = tg_linear_layer(tape, "fc", 5, 10, plain);
}

static tg_tensor sequence(tg_tensor x, bool training) {
  (void)training;
  x = tg_conv1d(tg_transpose(tg_embedding(x, embedding.weight), 1, 2), conv.weight, conv.bias, (tg_conv1d_options){0});
  x = tg_apply_lstm(tg_apply_lstm(tg_permute(x, TG_DIMS(2, 0, 1)), NULL, NULL, lstm[0]), NULL, NULL, lstm[1]);
  x = tg_layer_norm(x, layer_norm.weight, layer_norm.bias, 1e-5);
  x = tg_gru(x, NULL, gru.weight_ih, gru.weight_hh, gru.bias_ih, gru.bias_hh);
  return tg_linear(tg_rms_norm(tg_select(x, 0, -1), rms_norm.weight, 1e-5), fc.weight, fc.bias);
}

// The output layer has the embedding's weight.
static void make_tied(tg_tape *tape) {
  embedding = tg_embedding_layer(tape, "tokens", 10, 6, (tg_layer_options){0});
  fc = tg_linear_layer(tape, "fc", 6, 6, (tg_layer_options){0});
  tg_tie("head.weight", embedding.weight);
}

static tg_tensor tied(tg_tensor x, bool training) {
  (void)training;
  return tg_linear(tg_tanh(tg_linear(tg_embedding(x, embedding.weight), fc.weight, fc.bias)), embedding.weight,
                   TG_NONE);
}

// PyTorch holds this layer's statistics in bf16 too.
static void make_half(tg_tape *tape) { norm1 = tg_batch_norm_layer(tape, "norm", 10, (tg_layer_options){TG_BF16}); }
static tg_tensor half(tg_tensor x, bool training) { return tg_apply_batch_norm(x, norm1, training); }

static const struct {
  const char *name;
  void (*make)(tg_tape *tape);
  tg_tensor (*run)(tg_tensor x, bool training);
} MODELS[] = {{"cnn", make_cnn, cnn},
              {"sequence", make_sequence, sequence},
              {"tied", make_tied, tied},
              {"half", make_half, half},
              {NULL}};

int main(int argc, char **argv) {
  if (argc != 6) return 2;
  int which = 0;
  while (MODELS[which].name && strcmp(MODELS[which].name, argv[1]) != 0) which++;
  if (!MODELS[which].name) return 2;
  tg_tensor (*const model)(tg_tensor, bool) = MODELS[which].run;
  tg_tape *tape = tg_tape_new();
  MODELS[which].make(tape);
  const tg_tensor input = tg_read_npy(tape, argv[4]);
  if (strcmp(argv[2], "load") == 0) {
    tg_load(tape, argv[3], (tg_load_options){0});
  } else {
    const tg_tensor labels = tg_uniform(tape, TG_I64, TG_DIMS(tg_shape(input).at[0]), 0, 10);
    tg_optimizer *sgd = tg_sgd(tape, (tg_sgd_options){0.1});
    for (int step = 0; step < 5; step++) {
      tg_backward(tg_cross_entropy(model(input, true), labels));
      tg_step(sgd);
    }
    tg_optimizer_free(sgd);
    if (model == half) {  // as PyTorch will on loading
      tg_assign(norm1.running_mean, tg_cast(norm1.running_mean, TG_BF16));
      tg_assign(norm1.running_var, tg_cast(norm1.running_var, TG_BF16));
    }
    tg_save(tape, argv[3]);
  }
  tg_write_npy(model(input, false), argv[5]);
  const tg_status status = tg_tape_status(tape);
  tg_tape_free(tape);
  return status != TG_OK;
}
