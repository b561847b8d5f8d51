#include "bench/workloads.h"

#include <math.h>
#include <string.h>

// ---- The models ----

static tg_tensor tiny(const model *m) {
  const tg_tensor *p = m->p;
  const tg_tensor h = tg_tanh(tg_linear(tg_tanh(tg_linear(m->x, p[0], p[1])), p[2], p[3]));
  return tg_mse_loss(tg_linear(h, p[4], p[5]), m->y);
}

static tg_tensor mlp(const model *m) {
  const tg_tensor *p = m->p;
  return tg_cross_entropy(tg_linear(tg_relu(tg_linear(m->x, p[0], p[1])), p[2], p[3]), m->y);
}

static tg_tensor cnn(const model *m) {
  const tg_tensor *p = m->p;
  const tg_conv_options same = {.padding_h = 1, .padding_w = 1};
  const tg_pool_options halve = {.kernel_h = 2, .kernel_w = 2};
  tg_tensor h = tg_max_pool2d(tg_relu(tg_conv2d(m->x, p[0], p[1], same)), halve);
  h = tg_max_pool2d(tg_relu(tg_conv2d(h, p[2], p[3], same)), halve);
  return tg_cross_entropy(tg_linear(tg_reshape(h, TG_DIMS(tg_shape(h).at[0], -1)), p[4], p[5]), m->y);
}

static tg_tensor next_token_loss(tg_tensor logits, tg_tensor y) {
  return tg_cross_entropy(tg_reshape(logits, TG_DIMS(tg_numel(y), -1)), y);
}

static tg_tensor lstm(const model *m) {
  const tg_tensor *p = m->p;
  tg_tensor h = TG_NONE, c = TG_NONE;
  return next_token_loss(tg_linear(tg_lstm(tg_embedding(m->x, p[0]), &h, &c, p[1], p[2], p[3]), p[4], p[5]), m->y);
}

enum { HEADS = 4, LAYERS = 2 };

static tg_tensor self_attention(tg_tensor x, tg_tensor qkv) {
  const tg_dims shape = tg_shape(x);  // [batch, time, channels]
  const tg_tensor parts = tg_reshape(tg_linear(x, qkv, TG_NONE), TG_DIMS(shape.at[0], shape.at[1], 3, HEADS, -1));
  const tg_tensor by_head = tg_permute(parts, TG_DIMS(2, 0, 3, 1, 4));  // [3, batch, heads, time, dim]
  tg_tensor heads[3];
  for (int i = 0; i < 3; i++) heads[i] = tg_select(by_head, 0, i);
  const tg_tensor mixed = tg_attention(heads[0], heads[1], heads[2], (tg_attention_options){.causal = true});
  return tg_reshape(tg_transpose(mixed, 1, 2), shape);
}

static tg_tensor gpt(const model *m) {
  tg_tensor h = tg_add(tg_embedding(m->x, m->p[0]), m->p[1]);
  const tg_tensor *p = m->p + 2;
  for (int layer = 0; layer < LAYERS; layer++, p += 8) {
    h = tg_add(h, tg_linear(self_attention(tg_layer_norm(h, p[0], p[1], 1e-5), p[2]), p[3], TG_NONE));
    h = tg_add(h, tg_linear(tg_gelu(tg_linear(tg_layer_norm(h, p[4], p[5], 1e-5), p[6], TG_NONE)), p[7], TG_NONE));
  }
  return next_token_loss(tg_linear(h, p[0], TG_NONE), m->y);
}

static tg_tensor chain(const model *m) {
  const tg_tensor x = m->p[0];
  const tg_tensor first = tg_mul(tg_log10(x), tg_reciprocal(x)), second = tg_mul(tg_log1p(x), tg_sinh(x));
  const tg_tensor residual = tg_sub_scalar(tg_add(first, second), 1);
  return tg_sum(tg_mul(residual, residual));
}

double rosenbrock(tg_tape *tape, tg_tensor *x, int count, double *gradient_sum) {
  for (int i = 0; i < count; i++) x[i] = tg_scalar_variable(tape, 0.5 + (i % 100) / 100.0);
  tg_tensor sum = tg_full(tape, TG_F64, TG_NO_DIMS, 0);
  for (int i = 0; i + 1 < count; i++) {
    const tg_tensor a = tg_sub(x[i + 1], tg_mul(x[i], x[i])), b = tg_sub_scalar(x[i], 1);
    sum = tg_add(sum, tg_add(tg_mul_scalar(tg_mul(a, a), 100), tg_mul(b, b)));
  }
  tg_backward(sum);
  *gradient_sum = 0;
  for (int i = 0; i < count; i++) *gradient_sum += tg_item(tg_grad(x[i]));
  return tg_item(sum);
}

// ---- Their parameters and data ----

// 2u - 1, where u is the top 24 bits of a 32-bit hash of i and seed.
static double hashed(uint32_t seed, int64_t i) {
  uint32_t h = (uint32_t)i + seed * 0x9E3779B9;
  h = (h ^ h >> 16) * 0x85EBCA6B;
  h = (h ^ h >> 16) * 0xC2B2AE35;
  return (h >> 8) / 0x1p23 - 1;
}

static tg_tensor uniform(tg_tape *tape, uint32_t seed, tg_dims shape, double size) {
  void *data;
  const tg_tensor x = tg_zeros(tape, TG_F32, shape, &data);
  for (int64_t i = 0, count = tg_numel(x); i < count; i++) ((float *)data)[i] = (float)(size * hashed(seed, i));
  return x;
}

static tg_tensor labels(tg_tape *tape, uint32_t seed, tg_dims shape, int64_t classes) {
  void *data;
  const tg_tensor x = tg_zeros(tape, TG_I64, shape, &data);
  for (int64_t i = 0, count = tg_numel(x); i < count; i++)
    ((int64_t *)data)[i] = (int64_t)((hashed(seed, i) + 1) / 2 * classes);
  return x;
}

// Parameter k has seed k + 1 and size 1 / sqrt(fan-in); a vector has size 0.1.
static void add_params(tg_tape *tape, model *m, const tg_dims *shapes, int count) {
  for (int k = 0; k < count; k++, m->param_count++) {
    double fan_in = 1;
    for (int axis = 1; axis < shapes[k].count; axis++) fan_in *= (double)shapes[k].at[axis];
    const double size = shapes[k].count == 1 ? 0.1 : 1 / sqrt(fan_in);
    m->p[m->param_count] = tg_variable_from(uniform(tape, m->param_count + 1, shapes[k], size));
  }
}
#define PARAMS(...) \
  add_params(tape, m, (const tg_dims[]){__VA_ARGS__}, sizeof((const tg_dims[]){__VA_ARGS__}) / sizeof(tg_dims))

static int64_t wide(scale by, int size) { return (int64_t)(size * by.width) + by.odd; }
static int64_t batch(scale by, int size) { return (int64_t)size * by.batch + by.odd; }

bool make_model(tg_tape *tape, const char *name, scale by, model *m) {
  const int64_t time = 64 + by.odd, tokens = 96 + by.odd, sequences = batch(by, 16);
  if (strcmp(name, "tiny") == 0) {
    const int64_t h = wide(by, 16), n = batch(by, 32);
    *m = (model){tiny, .x = uniform(tape, 100, TG_DIMS(n, 2), 1), .y = uniform(tape, 101, TG_DIMS(n, 1), 1)};
    PARAMS(TG_DIMS(h, 2), TG_DIMS(h), TG_DIMS(h, h), TG_DIMS(h), TG_DIMS(1, h), TG_DIMS(1));
  } else if (strcmp(name, "mlp") == 0) {
    const int64_t h = wide(by, 128), n = batch(by, 64), pixels = 784 + by.odd;
    *m = (model){mlp, true, .x = uniform(tape, 100, TG_DIMS(n, pixels), 1), .y = labels(tape, 101, TG_DIMS(n), 10)};
    PARAMS(TG_DIMS(h, pixels), TG_DIMS(h), TG_DIMS(10, h), TG_DIMS(10));
  } else if (strcmp(name, "cnn") == 0) {
    const int64_t a = wide(by, 16), b = wide(by, 32), n = batch(by, 64), side = 28 + by.odd;
    *m = (model){cnn, true, .x = uniform(tape, 100, TG_DIMS(n, 1, side, side), 1),
                 .y = labels(tape, 101, TG_DIMS(n), 10)};
    PARAMS(TG_DIMS(a, 1, 3, 3), TG_DIMS(a), TG_DIMS(b, a, 3, 3), TG_DIMS(b), TG_DIMS(10, 49 * b), TG_DIMS(10));
  } else if (strcmp(name, "lstm") == 0) {
    const int64_t e = wide(by, 32), h = wide(by, 64);
    *m = (model){lstm, true, .x = labels(tape, 100, TG_DIMS(time, sequences), tokens),
                 .y = labels(tape, 101, TG_DIMS(time * sequences), tokens)};
    PARAMS(TG_DIMS(tokens, e), TG_DIMS(4 * h, e), TG_DIMS(4 * h, h), TG_DIMS(4 * h), TG_DIMS(tokens, h),
           TG_DIMS(tokens));
  } else if (strcmp(name, "gpt") == 0) {
    const int64_t d = HEADS * wide(by, 16);
    *m = (model){gpt, true, .x = labels(tape, 100, TG_DIMS(sequences, time), tokens),
                 .y = labels(tape, 101, TG_DIMS(time * sequences), tokens)};
    PARAMS(TG_DIMS(tokens, d), TG_DIMS(time, d));
    for (int layer = 0; layer < LAYERS; layer++) {
      PARAMS(TG_DIMS(d), TG_DIMS(d), TG_DIMS(3 * d, d), TG_DIMS(d, d), TG_DIMS(d), TG_DIMS(d), TG_DIMS(4 * d, d),
             TG_DIMS(d, 4 * d));
    }
    PARAMS(TG_DIMS(tokens, d));
  } else if (strcmp(name, "chain") == 0) {
    const tg_tensor start = uniform(tape, 1, TG_DIMS(wide(by, 1 << 20) * by.batch), 1);
    *m = (model){chain, .p = {tg_variable_from(tg_add_scalar(start, 1.5))}, .param_count = 1};
  } else {
    return false;
  }
  return true;
}
