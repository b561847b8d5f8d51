// Whole training steps pass. SCALE=8 in the environment makes the batches 8 times as large.
#include <time.h>

#include "tapegrad/criterion.h"
#include "tests/support/expect.h"

TAPE_SUITE(check_models);

static int64_t batch_of(int64_t rows) {
  const char *scale = getenv("SCALE");
  return rows * (scale ? strtol(scale, NULL, 10) : 1);
}

static tg_tensor weights(tg_dims shape, double fan_in) {
  return tg_variable_from(tg_normal(t, TG_F32, shape, 0, 1 / sqrt(fan_in)));
}

static tg_tensor dense(tg_tensor x, int64_t width) {
  const tg_dims shape = tg_shape(x);
  const int64_t in = shape.at[shape.count - 1];
  return tg_linear(x, weights(TG_DIMS(width, in), (double)in), weights(TG_DIMS(width), 100));
}

// Half the pixels are exactly zero, as in real images.
static tg_tensor images(tg_dims shape) { return tg_relu(tg_uniform(t, TG_F32, shape, -1, 1)); }

static void expect_step_passes(const char *name, tg_tensor logits) {
  const tg_dims shape = tg_shape(logits);
  const tg_tensor loss = tg_cross_entropy(logits, tg_uniform(t, TG_I64, TG_DIMS(shape.at[0]), 0, (double)shape.at[1]));
  const clock_t start = clock();
  const tg_check_report r = tg_check_tape(loss, TG_CHECK_DEFAULTS);
  printf("%s, %.2f s: %s\n", name, (double)(clock() - start) / CLOCKS_PER_SEC, r.message);
  tg_expect_passed(r);
  cr_expect_gt(r.checked, 4 * r.kinks);
}

Test(check_models, a_perceptron) {
  const tg_tensor hidden = tg_dropout(tg_relu(dense(images(TG_DIMS(batch_of(8), 784)), 128)), 0.1, true);
  expect_step_passes("perceptron", dense(hidden, 10));
}

Test(check_models, a_convolutional_network) {
  tg_tensor x = images(TG_DIMS(batch_of(4), 1, 28, 28));
  for (int64_t in = 1, out = 8; out <= 16; in = out, out *= 2) {
    x = tg_conv2d(x, weights(TG_DIMS(out, in, 3, 3), 9 * (double)in), weights(TG_DIMS(out), 100),
                  (tg_conv_options){.padding_h = 1, .padding_w = 1});
    x = tg_max_pool2d(tg_relu(x), (tg_pool_options){.kernel_h = 2, .kernel_w = 2});
  }
  expect_step_passes("convolutional network", dense(tg_reshape(x, TG_DIMS(batch_of(4), -1)), 10));
}

enum { LENGTH = 64, WIDTH = 64, HEADS = 4, SYMBOLS = 65 };

static tg_tensor heads(tg_tensor x) {
  return tg_transpose(tg_reshape(dense(x, WIDTH), TG_DIMS(-1, LENGTH, HEADS, WIDTH / HEADS)), 1, 2);
}

static tg_tensor normalise(tg_tensor x) {
  return tg_layer_norm(x, weights(TG_DIMS(WIDTH), 1), weights(TG_DIMS(WIDTH), 100), 1e-5);
}

Test(check_models, a_transformer) {
  const tg_tensor text = tg_uniform(t, TG_I64, TG_DIMS(batch_of(1), LENGTH), 0, SYMBOLS);
  tg_tensor x = tg_add(tg_embedding(text, weights(TG_DIMS(SYMBOLS, WIDTH), 1)), weights(TG_DIMS(LENGTH, WIDTH), 100));
  for (int layer = 0; layer < 2; layer++) {
    const tg_tensor in = normalise(x), q = heads(in), k = heads(in), v = heads(in);
    const tg_tensor mixed = tg_attention(q, k, v, (tg_attention_options){.causal = true, .dropout = 0.1});
    x = tg_add(x, dense(tg_reshape(tg_transpose(mixed, 1, 2), tg_shape(x)), WIDTH));
    x = tg_add(x, dense(tg_gelu(dense(normalise(x), 4 * WIDTH)), WIDTH));
  }
  expect_step_passes("transformer", tg_reshape(dense(normalise(x), SYMBOLS), TG_DIMS(-1, SYMBOLS)));
}
