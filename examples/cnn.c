// A convolutional network with batch norm and dropout, trained on Fashion-MNIST.
#include <tapegrad.h>

#include "examples/common/images.h"

enum { HIDDEN = 128 };

static image_data data;
static tg_layer conv1, conv2, conv3, fc1, fc2;
static tg_batch_norm_params norm1, norm2, norm3;

// [batch, in, h, w] -> [batch, out, h / 2, w / 2], rounded up. Pooling before the ReLU gives the same result for less
// work.
static tg_tensor stage(tg_tensor x, tg_layer conv, tg_batch_norm_params norm, bool training) {
  x = tg_conv2d(x, conv.weight, conv.bias, (tg_conv_options){.padding_h = 1, .padding_w = 1});
  x = tg_apply_batch_norm(x, norm, training);
  return tg_relu(tg_max_pool2d(x, (tg_pool_options){2, 2, .ceil_mode = true}));
}

// [batch, pixels] -> [batch, classes]
static tg_tensor forward(tg_tensor images, bool training) {
  const int64_t batch = tg_shape(images).at[0];
  tg_tensor x = tg_reshape(images, TG_DIMS(batch, 1, data.height, data.width));
  x = stage(x, conv1, norm1, training);
  x = stage(x, conv2, norm2, training);
  x = stage(x, conv3, norm3, training);
  x = tg_relu(tg_linear(tg_reshape(x, TG_DIMS(batch, -1)), fc1.weight, fc1.bias));
  return tg_linear(tg_dropout(x, 0.25, training), fc2.weight, fc2.bias);
}

static tg_tensor classify(tg_tensor images) { return forward(images, false); }

static tg_tensor loss(tg_tensor rows, const void *set) {
  return tg_cross_entropy(forward(images_at(set, rows), true), labels_at(set, rows));
}

int main(int argc, char **argv) {
  training_run run = {"cnn",
                      "Trains a convolutional network on Fashion-MNIST.",
                      .offers_c = true,
                      .data = FASHION_MNIST,
                      .epochs = 10,
                      .batch_size = 64,
                      .rate = 2e-3};
  tg_tape *tape = open_run(&run, argc, argv);
  data = load_images(&run);

  const tg_layer_options plain = {0}, no_bias = {.no_bias = true};  // batch norm would take a bias away again
  conv1 = tg_conv2d_layer(tape, "conv1", 1, 16, 3, 3, no_bias);
  norm1 = tg_batch_norm_layer(tape, "norm1", 16, plain);
  conv2 = tg_conv2d_layer(tape, "conv2", 16, 32, 3, 3, no_bias);
  norm2 = tg_batch_norm_layer(tape, "norm2", 32, plain);
  conv3 = tg_conv2d_layer(tape, "conv3", 32, 64, 3, 3, no_bias);
  norm3 = tg_batch_norm_layer(tape, "norm3", 64, plain);
  fc1 = tg_linear_layer(tape, "fc1", 64 * ((data.height + 7) / 8) * ((data.width + 7) / 8), HIDDEN, plain);
  fc2 = tg_linear_layer(tape, "fc2", HIDDEN, data.classes, plain);

  train(&run, data.train.count, 0.05, loss, &data.train);
  test_and_export(&run, &data.test, classify);
  return close_run(&run);
}
