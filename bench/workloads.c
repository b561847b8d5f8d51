// C leaves the order of arguments open, so no statement here asks for two parameters, or for two inputs.
#include "bench/workloads.h"

static const double EPS = 1e-5;
enum { HEADS = 4, LAYERS = 2 };

// ---- Layers ----

static int64_t last_size(tg_tensor x) {
  const tg_dims shape = tg_shape(x);
  return shape.count ? shape.at[shape.count - 1] : 0;
}

static tg_tensor project(model *m, tg_tensor x, int64_t out) {
  return tg_linear(x, param(m, TG_DIMS(out, last_size(x))), TG_NONE);
}

static tg_tensor dense(model *m, tg_tensor x, int64_t out) {
  const tg_tensor weight = param(m, TG_DIMS(out, last_size(x)));
  return tg_linear(x, weight, param(m, TG_DIMS(out)));
}

static tg_tensor layer_norm(model *m, tg_tensor x) {
  const tg_tensor weight = param(m, TG_DIMS(last_size(x)));
  return tg_layer_norm(x, weight, param(m, TG_DIMS(last_size(x))), EPS);
}

static tg_tensor batch_norm(model *m, tg_tensor x) {
  const int64_t channels = tg_shape(x).at[1];
  const tg_tensor weight = gain(m, channels);
  const tg_tensor bias = param(m, TG_DIMS(channels));
  const tg_tensor mean = m->by.forward ? param(m, TG_DIMS(channels)) : TG_NONE;
  const tg_tensor variance = m->by.forward ? gain(m, channels) : TG_NONE;
  return tg_batch_norm(x, mean, variance, weight, bias, !m->by.forward, 0.1, EPS);
}

static tg_tensor conv(model *m, tg_tensor x, int64_t out, int size, int stride, int groups) {
  const tg_conv_options options = {stride, stride, size / 2, size / 2, .groups = groups};
  return tg_conv2d(x, param(m, TG_DIMS(out, tg_shape(x).at[1] / groups, size, size)), TG_NONE, options);
}

static tg_tensor conv1d(model *m, tg_tensor x, int64_t out, int size, int dilation) {
  const tg_conv1d_options same = {.padding = dilation * (size / 2), .dilation = dilation};
  return tg_conv1d(x, param(m, TG_DIMS(out, tg_shape(x).at[1], size)), TG_NONE, same);
}

static tg_tensor class_loss(model *m, tg_tensor logits) {
  if (m->by.forward) return logits;
  const int64_t classes = last_size(logits);
  if (tg_shape(logits).count > 2) logits = tg_reshape(logits, TG_DIMS(-1, classes));
  return tg_cross_entropy(logits, labels(m, TG_DIMS(tg_shape(logits).at[0]), classes));
}

static tg_tensor squared_loss(model *m, tg_tensor y) {
  return m->by.forward ? y : tg_mse_loss(y, numbers(m, tg_shape(y)));
}

// ---- Dense networks ----

static tg_tensor tiny(model *m) {
  tg_tensor h = numbers(m, TG_DIMS(many(m, 32), 2));
  for (int layer = 0; layer < 2; layer++) h = tg_tanh(dense(m, h, wide(m, 16)));
  return squared_loss(m, dense(m, h, 1));
}

static tg_tensor mlp(model *m) {
  const tg_tensor x = numbers(m, TG_DIMS(many(m, 64), fixed(m, 784)));
  return class_loss(m, dense(m, tg_relu(dense(m, x, wide(m, 128))), 10));
}

static tg_tensor anomaly(model *m) {
  const tg_tensor x = numbers(m, TG_DIMS(many(m, 128), fixed(m, 640)));
  tg_tensor h = x;
  for (int layer = 0; layer < 9; layer++)
    h = tg_relu(batch_norm(m, project(m, h, layer == 4 ? fixed(m, 8) : wide(m, 128))));
  return tg_mse_loss(dense(m, h, last_size(x)), x);
}

// Fits u''(x).
static tg_tensor pinn(model *m) {
  const tg_tensor x = input_from(m, (draw){TG_DIMS(many(m, 512), 1), 1, .variable = true});
  tg_tensor h = x;
  for (int layer = 0; layer < 3; layer++) h = tg_tanh(dense(m, h, wide(m, 32)));
  const tg_tensor slope = tg_derivative(tg_sum(project(m, h, 1)), x);
  return squared_loss(m, tg_derivative(tg_sum(slope), x));
}

// ---- Convolutional networks ----

static tg_tensor cnn(model *m) {
  tg_tensor h = numbers(m, TG_DIMS(many(m, 64), 1, fixed(m, 28), fixed(m, 28)));
  for (int layer = 0; layer < 2; layer++) {
    const int64_t channels = wide(m, 16 << layer);
    const tg_tensor weight = param(m, TG_DIMS(channels, tg_shape(h).at[1], 3, 3));
    h = tg_conv2d(h, weight, param(m, TG_DIMS(channels)), (tg_conv_options){.padding_h = 1, .padding_w = 1});
    h = tg_max_pool2d(tg_relu(h), (tg_pool_options){.kernel_h = 2, .kernel_w = 2});
  }
  return class_loss(m, dense(m, tg_flatten(h, 1, 3), 10));
}

static tg_tensor dscnn(model *m) {
  const int64_t c = wide(m, 64);
  tg_tensor h = numbers(m, TG_DIMS(many(m, 32), 1, fixed(m, 49), fixed(m, 10)));
  h = tg_conv2d(h, param(m, TG_DIMS(c, 1, 10, 4)), TG_NONE, (tg_conv_options){2, 2, .padding_h = 5, .padding_w = 1});
  h = tg_relu(batch_norm(m, h));
  for (int block = 0; block < 4; block++) {
    h = tg_relu(batch_norm(m, conv(m, h, c, 3, 1, (int)c)));
    h = tg_relu(batch_norm(m, conv(m, h, c, 1, 1, 1)));
  }
  return class_loss(m, dense(m, tg_mean_over(h, TG_DIMS(2, 3), false), 12));
}

static tg_tensor resnet(model *m) {
  const int64_t c = wide(m, 16);
  tg_tensor h = numbers(m, TG_DIMS(many(m, 32), 3, fixed(m, 32), fixed(m, 32)));
  h = tg_relu(batch_norm(m, conv(m, h, c, 3, 1, 1)));
  for (int stage = 0; stage < 3; stage++) {
    tg_tensor block = tg_relu(batch_norm(m, conv(m, h, c << stage, 3, stage ? 2 : 1, 1)));
    block = batch_norm(m, conv(m, block, c << stage, 3, 1, 1));
    h = tg_relu(tg_add(block, stage ? conv(m, h, c << stage, 1, 2, 1) : h));
  }
  return class_loss(m, dense(m, tg_mean_over(h, TG_DIMS(2, 3), false), 10));
}

static tg_tensor wavenet(model *m) {
  const int64_t c = wide(m, 8);
  tg_tensor h = conv1d(m, numbers(m, TG_DIMS(many(m, 4), 1, fixed(m, 4096))), c, 1, 1);
  for (int dilation = 1; dilation <= 32; dilation *= 2) {
    const tg_tensor z = conv1d(m, h, 2 * c, 3, dilation);
    const tg_tensor filter = tg_tanh(tg_slice(z, 1, 0, c, 1)), gate = tg_sigmoid(tg_slice(z, 1, c, 2 * c, 1));
    h = tg_add(h, conv1d(m, tg_mul(filter, gate), c, 1, 1));
  }
  return squared_loss(m, conv1d(m, h, 1, 1, 1));
}

// ---- Language models ----

static tg_tensor lstm(model *m) {
  const int64_t tokens = fixed(m, 96), width = wide(m, 32), hidden = wide(m, 64);
  const tg_tensor ids = labels(m, TG_DIMS(fixed(m, 64), many(m, 16)), tokens);
  const tg_tensor x = tg_embedding(ids, param(m, TG_DIMS(tokens, width)));
  const tg_tensor weight_ih = param(m, TG_DIMS(4 * hidden, width));
  const tg_tensor weight_hh = param(m, TG_DIMS(4 * hidden, hidden));
  tg_tensor h = TG_NONE, c = TG_NONE;
  return class_loss(m, dense(m, tg_lstm(x, &h, &c, weight_ih, weight_hh, param(m, TG_DIMS(4 * hidden))), tokens));
}

// [batch, heads, time, dim] gives [batch, time, heads dim].
static tg_tensor attend(tg_tensor q, tg_tensor k, tg_tensor v) {
  return tg_flatten(tg_transpose(tg_attention(q, k, v, (tg_attention_options){.causal = true}), 1, 2), 2, 3);
}

static tg_tensor gpt(model *m) {
  const int64_t batch = many(m, 16), time = fixed(m, 64), tokens = fixed(m, 96), width = HEADS * wide(m, 16);
  tg_tensor h = tg_embedding(labels(m, TG_DIMS(batch, time), tokens), param(m, TG_DIMS(tokens, width)));
  h = tg_add(h, param(m, TG_DIMS(time, width)));
  for (int layer = 0; layer < LAYERS; layer++) {
    const tg_tensor parts = tg_reshape(project(m, layer_norm(m, h), 3 * width), TG_DIMS(batch, time, 3, HEADS, -1));
    const tg_tensor by_head = tg_permute(parts, TG_DIMS(2, 0, 3, 1, 4));
    tg_tensor qkv[3];
    for (int i = 0; i < 3; i++) qkv[i] = tg_select(by_head, 0, i);
    h = tg_add(h, project(m, attend(qkv[0], qkv[1], qkv[2]), width));
    h = tg_add(h, project(m, tg_gelu(project(m, layer_norm(m, h), 4 * width)), width));
  }
  return class_loss(m, project(m, h, tokens));
}

static tg_tensor rotate(tg_tensor x, tg_tensor cosine, tg_tensor sine) {
  const int64_t half = last_size(x) / 2;
  const tg_tensor a = tg_slice(x, 3, 0, half, 1), b = tg_slice(x, 3, half, 2 * half, 1);
  const tg_tensor halves[] = {tg_sub(tg_mul(a, cosine), tg_mul(b, sine)), tg_add(tg_mul(a, sine), tg_mul(b, cosine))};
  return tg_concat(halves, 2, 3);
}

static tg_tensor llama(model *m) {
  const int64_t batch = many(m, 4), time = fixed(m, 128), tokens = fixed(m, 512), half = wide(m, 16);
  const int64_t width = 2 * half * HEADS, hidden = width * 11 / 4;
  const tg_tensor table = param(m, TG_DIMS(tokens, width));
  const tg_tensor cosine = numbers(m, TG_DIMS(time, half));
  const tg_tensor sine = numbers(m, TG_DIMS(time, half));
  tg_tensor h = tg_embedding(labels(m, TG_DIMS(batch, time), tokens), table);
  for (int layer = 0; layer < LAYERS; layer++) {
    tg_tensor x = tg_rms_norm(h, gain(m, width), EPS), qkv[3];
    for (int i = 0; i < 3; i++) {
      qkv[i] = tg_transpose(tg_reshape(project(m, x, width), TG_DIMS(batch, time, HEADS, -1)), 1, 2);
      if (i < 2) qkv[i] = rotate(qkv[i], cosine, sine);
    }
    h = tg_add(h, project(m, attend(qkv[0], qkv[1], qkv[2]), width));
    x = tg_rms_norm(h, gain(m, width), EPS);
    const tg_tensor gate = tg_silu(project(m, x, hidden));
    h = tg_add(h, project(m, tg_mul(gate, project(m, x, hidden)), width));
  }
  return class_loss(m, tg_linear(tg_rms_norm(h, gain(m, width), EPS), table, TG_NONE));
}

// ---- Models that are not networks ----

static tg_tensor chain(model *m) {
  const tg_tensor x = param_from(m, (draw){TG_DIMS(wide(m, 1 << 20) * m->by.batch), 1, 1.5});
  const tg_tensor first = tg_mul(tg_log10(x), tg_reciprocal(x)), second = tg_mul(tg_log1p(x), tg_sinh(x));
  const tg_tensor residual = tg_sub_scalar(tg_add(first, second), 1);
  return tg_sum(tg_mul(residual, residual));
}

// The negative log-likelihood of k Gaussians in d dimensions.
static tg_tensor mixture(model *m) {
  const int64_t k = fixed(m, 16), d = wide(m, 10);
  const tg_tensor x = numbers(m, TG_DIMS(many(m, 2000), 1, d)), log_scale = param(m, TG_DIMS(k, d));
  const tg_tensor z = tg_mul(tg_sub(x, param(m, TG_DIMS(k, d))), tg_exp(log_scale));
  tg_tensor log_density = tg_mul_scalar(tg_sum_over(tg_mul(z, z), TG_DIMS(2), false), -0.5);
  log_density = tg_add(log_density, tg_sum_over(log_scale, TG_DIMS(1), false));
  log_density = tg_add(log_density, tg_log_softmax(param(m, TG_DIMS(k)), 0));
  return tg_neg(tg_mean(tg_logsumexp_over(log_density, TG_DIMS(1), false)));
}

// A rating is the dot product of a user's row and an item's.
static tg_tensor factor(model *m) {
  const int64_t rows = fixed(m, 100000);
  tg_tensor sides[2];
  for (int i = 0; i < 2; i++)
    sides[i] = tg_embedding(labels(m, TG_DIMS(many(m, 256)), rows), param(m, TG_DIMS(rows, wide(m, 32))));
  return squared_loss(m, tg_sum_over(tg_mul(sides[0], sides[1]), TG_DIMS(1), false));
}

// Damped pendulums, by Euler's method.
static tg_tensor spring(model *m) {
  const int64_t bodies = wide(m, 8);
  const tg_tensor stiffness = gain(m, bodies);
  const tg_tensor drag = param(m, TG_DIMS(bodies));
  tg_tensor x = numbers(m, TG_DIMS(bodies));
  tg_tensor v = numbers(m, TG_DIMS(bodies));
  for (int64_t step = many(m, 200); step > 0; step--) {
    v = tg_sub(v, tg_mul_scalar(tg_add(tg_mul(stiffness, tg_sin(x)), tg_mul(drag, v)), 0.01));
    x = tg_add(x, tg_mul_scalar(v, 0.01));
  }
  return squared_loss(m, x);
}

// ---- Terms of scalar sums ----

static tg_tensor rosenbrock(tg_tensor x, tg_tensor next) {
  const tg_tensor a = tg_sub(next, tg_mul(x, x)), b = tg_sub_scalar(x, 1);
  return tg_add(tg_mul_scalar(tg_mul(a, a), 100), tg_mul(b, b));
}

static tg_tensor potential(tg_tensor x, tg_tensor next) {
  const tg_tensor r = tg_sqrt(tg_add(tg_mul(x, x), next));
  return tg_add(tg_exp(tg_neg(r)), tg_mul(x, tg_log(r)));
}

const workload WORKLOADS[] = {
    {"tiny", tiny, SGD},
    {"mlp", mlp, ADAM},
    {"cnn", cnn, ADAM},
    {"lstm", lstm, ADAM},
    {"gpt", gpt, ADAM},
    {"chain", chain, SGD},
    {"dscnn", dscnn, ADAM},
    {"resnet", resnet, ADAM},
    {"anomaly", anomaly, ADAM},
    {"llama", llama, ADAM},
    {"wavenet", wavenet, ADAM},
    {"pinn", pinn, ADAM},
    {"mixture", mixture, ADAM},
    {"factor", factor, SGD},
    {"spring", spring, SGD},
    {"scalar", .term = rosenbrock},
    {"scalar_functions", .term = potential},
    {0},
};
