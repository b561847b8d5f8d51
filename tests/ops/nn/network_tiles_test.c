// The fused layers at sizes that cross their tiles: against simpler operations in f64, and at several thread counts.
#include "engine/operation.h"
#include "engine/parallel.h"
#include "tests/support/expect.h"

TAPE_SUITE(network_tiles);

enum { MOST_INPUTS = 8 };

typedef tg_tensor (*layer)(const tg_tensor *in, const void *options);

typedef struct {
  layer fused, plain;  // with no `plain`, the operation's own definition
  const void *options;
  tg_dims shapes[MOST_INPUTS];  // until the first of rank 0
  unsigned constants;           // bit i: input i needs no gradient
  bool ties;                    // the inputs are a few whole numbers
} trial;

typedef struct {
  int count;
  tg_tensor at[MOST_INPUTS + 1];  // the result, then the gradients
} outcome;

// The fused node, recorded again from its definition.
static tg_tensor by_definition(const trial *of, const tg_tensor *in) {
  const node *y = node_of(t, of->fused(in, of->options));
  cr_assert(y && y->op->definition, "%s", tg_tape_error(t));
  tg_tensor inputs[MOST_INPUTS];
  for (int i = 0; i < y->input_count; i++) inputs[i] = input_of(t, y, i);
  return y->op->definition(t, y, inputs);
}

// The layer is used twice, so that its closure both stores and adds.
static outcome run(const trial *of, tg_dtype dtype, bool fused) {
  tg_tensor in[MOST_INPUTS] = {0}, loss = tg_full(t, dtype, TG_NO_DIMS, 0);
  outcome result = {1};
  tg_tape_seed(t, 7);
  int count = 0;
  for (; count < MOST_INPUTS && of->shapes[count].count; count++) {
    const tg_dims shape = of->shapes[count];
    in[count] =
        tg_cast(of->ties ? tg_uniform(t, TG_I32, shape, -3, 1) : tg_uniform(t, TG_F32, shape, -0.5, 0.5), dtype);
    if (!has_bit(of->constants, count)) in[count] = tg_variable_from(in[count]);
  }
  for (int use = 0; use < 2; use++) {
    result.at[0] = fused ? of->fused(in, of->options) : of->plain ? of->plain(in, of->options) : by_definition(of, in);
    loss = tg_add(loss, tg_sum(tg_mul(result.at[0], tg_uniform(t, TG_F32, tg_shape(result.at[0]), -1, 1))));
  }
  cr_assert_eq(tg_backward(loss), TG_OK, "%s", tg_tape_error(t));
  for (int i = 0; i < count; i++) {
    if (!has_bit(of->constants, i)) result.at[result.count++] = tg_grad(in[i]);
  }
  return result;
}

static void expect_same(const trial *of, outcome got, outcome expected, double tolerance) {
  for (int i = 0; i < got.count; i++) {
    const char *problem = compare_tensors(got.at[i], expected.at[i], tolerance);
    cr_expect(!*problem, "%s and %s on %s, result %d: %s", SHAPE_TEXT(&of->shapes[0]), SHAPE_TEXT(&of->shapes[1]),
              tg_tape_instruction_set(t), i, problem);
  }
}

static void check(trial of) {
  const tg_mark start = tg_tape_mark(t);
  tgi_limit_threads(1);
  const outcome expected = run(&of, TG_F64, false);
  FOR_EACH_ISA {
    expect_same(&of, run(&of, TG_F64, true), expected, 1e-12);
    expect_same(&of, run(&of, TG_F32, true), expected, 2e-5);
  }
  const outcome single = run(&of, TG_F32, true);
  for (int threads = 2; threads <= 3; threads++) {
    tgi_limit_threads(threads);
    expect_same(&of, run(&of, TG_F32, true), single, 0);
  }
  tg_tape_rewind(t, start);
}

static int draw(int low, int high) { return (int)tg_item(tg_uniform(t, TG_I32, TG_NO_DIMS, low, high + 1)); }

// ---- Convolution ----

static tg_tensor conv2d(const tg_tensor *in, const void *o) {
  return tg_conv2d(in[0], in[1], in[2], *(const tg_conv_options *)o);
}

// For each tap, a matrix product with a strided slice of the padded image.
static tg_tensor conv2d_by_taps(const tg_tensor *in, const void *options) {
  const tg_conv_options o = *(const tg_conv_options *)options;
  const tg_dims w = tg_shape(in[1]);
  const tg_tensor padded = tg_pad(in[0], TG_DIMS(o.padding_w, o.padding_w, o.padding_h, o.padding_h), 0);
  const tg_dims x = tg_shape(padded);
  tg_tensor sum = tg_reshape(in[2], TG_DIMS(-1, 1, 1));
  for (int64_t i = 0; i < w.at[2]; i++) {
    const tg_tensor rows =
        tg_slice(padded, 2, i * o.dilation_h, x.at[2] - (w.at[2] - 1 - i) * o.dilation_h, o.stride_h);
    for (int64_t j = 0; j < w.at[3]; j++) {
      const tg_tensor seen =
          tg_slice(rows, 3, j * o.dilation_w, x.at[3] - (w.at[3] - 1 - j) * o.dilation_w, o.stride_w);
      const tg_tensor tap = tg_reshape(tg_select(tg_select(in[1], 3, j), 2, i), TG_DIMS(o.groups, -1, w.at[1]));
      const tg_tensor term = tg_matmul(tap, tg_reshape(seen, TG_DIMS(x.at[0], o.groups, w.at[1], -1)));
      sum = tg_add(sum, tg_reshape(term, TG_DIMS(x.at[0], w.at[0], tg_shape(seen).at[2], -1)));
    }
  }
  return sum;
}

static void check_conv2d(tg_dims x, tg_dims weight, tg_conv_options options, unsigned constants) {
  check((trial){conv2d, conv2d_by_taps, &options, {x, weight, TG_DIMS(weight.at[0])}, constants});
}

Test(network_tiles, convolutions_of_many_blocks_and_panels) {
  const tg_conv_options padded = {1, 1, 1, 1, 1, 1, 1};
  check_conv2d(TG_DIMS(5, 1, 28, 28), TG_DIMS(16, 1, 3, 3), padded, 1);
  check_conv2d(TG_DIMS(3, 19, 14, 14), TG_DIMS(35, 19, 3, 3), padded, 0);
  check_conv2d(TG_DIMS(1, 3, 61, 47), TG_DIMS(9, 3, 5, 4), (tg_conv_options){2, 1, 2, 0, 1, 2, 1}, 0);
  check_conv2d(TG_DIMS(2, 40, 17, 17), TG_DIMS(36, 20, 1, 1), (tg_conv_options){1, 1, 0, 0, 1, 1, 2}, 0);
  check_conv2d(TG_DIMS(2, 37, 18, 21), TG_DIMS(37, 1, 3, 3), (tg_conv_options){1, 1, 1, 1, 1, 1, 37}, 0);
  check_conv2d(TG_DIMS(2, 3, 5, 5), TG_DIMS(4, 3, 3, 3), padded, 2);  // a bias that learns beside a frozen weight
}

Test(network_tiles, convolutions_of_long_rows_and_tiny_planes) {
  const tg_conv_options padded = {1, 1, 1, 1, 1, 1, 1}, plain = {1, 1, 0, 0, 1, 1, 1};
  check_conv2d(TG_DIMS(2, 3, 1, 2501), TG_DIMS(6, 3, 1, 3), (tg_conv_options){1, 1, 0, 16, 1, 16, 1}, 0);
  check_conv2d(TG_DIMS(1, 2, 3, 2203), TG_DIMS(2, 2, 2, 5), (tg_conv_options){1, 2, 1, 1, 1, 3, 1}, 0);
  check_conv2d(TG_DIMS(3, 2, 1, 1100), TG_DIMS(5, 2, 1, 2), plain, 0);
  check_conv2d(TG_DIMS(1, 1, 1, 3000), TG_DIMS(16, 1, 1, 40), (tg_conv_options){1, 5, 0, 0, 1, 1, 1}, 0);
  check_conv2d(TG_DIMS(37, 30, 2, 2), TG_DIMS(18, 30, 3, 3), padded, 0);
  check_conv2d(TG_DIMS(21, 170, 1, 1), TG_DIMS(33, 170, 1, 1), plain, 0);
  check_conv2d(TG_DIMS(2, 170, 7, 7), TG_DIMS(202, 170, 1, 1), plain, 0);
}

Test(network_tiles, depthwise_convolutions_with_random_options) {
  for (int seed = 0; seed < 30; seed++) {
    tg_tape_seed(t, seed);
    int n[8];
    for (int i = 0; i < 8; i++) n[i] = draw(1, 3);
    const tg_conv_options o = {n[0], n[1], n[2] - 1, 2 * n[3] - 2, n[4], n[5], draw(2, 20)};
    const int height = (n[6] - 1) * o.dilation_h + draw(1, 6), width = (2 * n[7] - 2) * o.dilation_w + draw(1, 9);
    check_conv2d(TG_DIMS(draw(1, 5), o.groups, height, width), TG_DIMS(o.groups, 1, n[6], 2 * n[7] - 1), o, 0);
  }
}

Test(network_tiles, convolutions_with_random_options) {
  for (int seed = 0; seed < 60; seed++) {
    tg_tape_seed(t, seed);
    int n[13];
    for (int i = 0; i < 13; i++) n[i] = draw(1, 3);
    const tg_conv_options o = {n[0], n[1], n[2] - 1, 2 * n[3] - 2, n[4], n[5], n[6]};
    const int height = (n[7] - 1) * o.dilation_h + draw(1, 6), width = (n[8] - 1) * o.dilation_w + draw(1, 12);
    const int inputs = n[9] * n[9] * n[12], outputs = n[10] * n[10] * n[12];
    check_conv2d(TG_DIMS(n[11], o.groups * inputs, height, width), TG_DIMS(o.groups * outputs, inputs, n[7], n[8]), o,
                 0);
  }
}

// ---- Pooling ----

static tg_tensor max_pool(const tg_tensor *in, const void *o) {
  return tg_max_pool2d(in[0], *(const tg_pool_options *)o);
}
static tg_tensor avg_pool(const tg_tensor *in, const void *o) {
  return tg_avg_pool2d(in[0], *(const tg_pool_options *)o);
}

static tg_tensor mean_of_pairs(const tg_tensor *in, const void *options) {
  (void)options;
  const tg_dims x = tg_shape(in[0]);
  return tg_mean_over(tg_reshape(in[0], TG_DIMS(x.at[0], x.at[1] / 2, 2, x.at[2] / 2, 2)), TG_DIMS(2, 4), false);
}

Test(network_tiles, pooling_of_many_planes) {
  const tg_pool_options pairs = {2, 2};
  check((trial){max_pool, NULL, &pairs, {TG_DIMS(131, 28, 29)}, .ties = true});
  check((trial){max_pool, NULL, &pairs, {TG_DIMS(20000, 2, 3)}, .ties = true});
  check((trial){max_pool, NULL, &pairs, {TG_DIMS(70, 7, 17)}, .ties = true});
  check((trial){avg_pool, mean_of_pairs, &pairs, {TG_DIMS(131, 28, 28)}});
  check((trial){max_pool, NULL, &(tg_pool_options){3, 3, 2, 2, 1, 1}, {TG_DIMS(131, 28, 29)}, .ties = true});
}

Test(network_tiles, max_pooling_with_random_options) {
  for (int seed = 0; seed < 100; seed++) {
    tg_tape_seed(t, seed);
    int n[4];
    for (int i = 0; i < 4; i++) n[i] = draw(1, 4);
    const int padding_h = draw(0, n[0] / 2), padding_w = draw(0, n[1] / 2), width = draw(4, 45);
    const tg_pool_options options = {n[0], n[1], n[2], n[3], padding_h, padding_w, seed % 2};
    check((trial){max_pool, NULL, &options, {TG_DIMS(3, 4 + seed % 3, width)}, .ties = true});
  }
}

// ---- Batch norm ----

static tg_tensor batch_norm(const tg_tensor *in, const void *offset) {
  const tg_tensor x = tg_add(in[0], tg_reshape(tg_mul_scalar(in[2], *(const double *)offset), TG_DIMS(-1, 1)));
  return tg_batch_norm(x, TG_NONE, TG_NONE, in[1], in[2], true, 0.1, 1e-5);
}

Test(network_tiles, batch_norm_of_planes_of_every_size) {
  const int64_t sizes[][3] = {{70, 531, 1}, {19, 90, 7}, {5, 13, 47}, {3, 5, 61}, {2, 3, 1100}};
  for (int i = 0; i < 10; i++) {
    const int64_t *n = sizes[i / 2];
    check((trial){batch_norm, NULL, &(double){i % 2 * 2}, {TG_DIMS(n[0], n[1], n[2]), TG_DIMS(n[1]), TG_DIMS(n[1])}});
  }
}

// ---- Attention ----

static tg_tensor attention(const tg_tensor *in, const void *options) {
  tg_attention_options with_mask = *(const tg_attention_options *)options;
  with_mask.mask = in[3];
  return tg_attention(in[0], in[1], in[2], with_mask);
}

Test(network_tiles, attention_of_many_blocks) {
  const tg_attention_options full = {0}, causal = {true}, dropping = {true, .dropout = 0.3};
  const tg_dims heads = TG_DIMS(3, 4, 64, 16), queries = TG_DIMS(2, 83, 9), keys = TG_DIMS(2, 131, 9);
  check((trial){attention, NULL, &causal, {heads, heads, heads}});
  check((trial){attention, NULL, &causal, {keys, queries, TG_DIMS(2, 83, 21)}});
  check((trial){attention, NULL, &dropping, {queries, keys, keys, TG_DIMS(83, 131)}});
  check((trial){attention, NULL, &full, {TG_DIMS(300, 5), TG_DIMS(270, 5), TG_DIMS(270, 1), TG_DIMS(270)}});
  for (int wanted = 0; wanted < 4; wanted++) {
    check((trial){attention, NULL, &causal, {queries, queries, queries, TG_DIMS(2, 1, 83)}, ~(1U << wanted)});
  }
}

// ---- Recurrent layers, whose nodes hold all their states ----

static tg_tensor all_states(uint32_t first) {
  while (!node_at(t, first)->op) first++;
  return handle_of(t, node_at(t, first));
}

static tg_tensor recurrent(const tg_tensor *in, const void *is_lstm) {
  const uint32_t first = node_count();
  tg_tensor h = in[4], c = in[5];
  const tg_tensor y =
      is_lstm ? tg_lstm(in[0], &h, &c, in[1], in[2], in[3]) : tg_gru(in[0], &h, in[1], in[2], in[3], in[5]);
  cr_assert(tg_data(y), "%s", tg_tape_error(t));
  return all_states(first);
}

static void check_recurrent(int64_t time, int64_t batch, int64_t features, int64_t hidden, unsigned constants) {
  for (int64_t gates = 3; gates <= 4; gates++) {
    const tg_dims bias = TG_DIMS(gates * hidden), state = TG_DIMS(batch, hidden);
    check((trial){recurrent,
                  NULL,
                  gates == 4 ? "lstm" : NULL,
                  {TG_DIMS(time, batch, features), TG_DIMS(gates * hidden, features), TG_DIMS(gates * hidden, hidden),
                   bias, state, gates == 4 ? state : bias},
                  constants});
  }
}

Test(network_tiles, recurrent_layers_of_many_rows_and_panels) {
  check_recurrent(9, 16, 32, 64, 0);
  check_recurrent(3, 101, 5, 37, 0);
  check_recurrent(70, 1, 3, 17, 0);
  for (int wanted = 0; wanted < 6; wanted++) check_recurrent(3, 7, 2, 8, ~(1U << wanted));
}
