// What the passes achieve, as the listing and the tape's memory show it.
#include <stdlib.h>

#include "tests/support/expect.h"

TAPE_SUITE(program_plans);

static char listing[1 << 14];

// Checks the program against its function too.
static const char *plan_of(tg_procedure f, tg_tensor x, void *context) {
  tg_program *program = tg_compile(t, f, 1, 1, context);
  tg_tensor got, expected;
  tg_run(program, &x, &got);
  f(&x, &expected, context);
  EXPECT_SAME(got, expected, 1e-5);
  FILE *out = fmemopen(listing, sizeof listing, "w");
  tg_print_program(program, out);
  fclose(out);
  tg_program_free(program);
  return listing;
}

static int times_in(const char *text, const char *words) {
  int count = 0;
  for (; (text = strstr(text, words)); text++) count++;
  return count;
}

#define EXPECT_TIMES(text, words, count) cr_expect_eq(times_in(text, words), count, "%s:\n%s", words, text)

static void gated(const tg_tensor *x, tg_tensor *y, void *context) {
  (void)context;
  tg_exp(*x);
  const tg_tensor left = tg_slice(*x, 1, 0, 30, 1), right = tg_slice(*x, 1, 30, 60, 1);
  const tg_tensor product = tg_mul(tg_tanh(left), tg_add(tg_tanh(left), right));
  *y = tg_sum_over(tg_sub(product, tg_select(right, 0, 0)), TG_DIMS(1), false);
}

Test(program_plans, drops_merges_and_fuses) {
  const char *text = plan_of(gated, tg_normal(t, TG_F32, TG_DIMS(500, 60), 0, 1), NULL);
  EXPECT_TIMES(text, "2 passes", 1);
  EXPECT_TIMES(text, "   1  tanh, add, mul, sub, sum  f32 [500, 30], fused", 1);
  EXPECT_TIMES(text, "an arena of 0 bytes", 1);
}

static void joined(const tg_tensor *x, tg_tensor *y, void *context) {
  (void)context;
  const tg_tensor turned = tg_transpose(*x, 0, 1), parts[] = {tg_sin(turned), tg_cos(turned)};
  *y = tg_concat(parts, 2, 2);
}

Test(program_plans, reads_and_writes_by_stride) {
  const char *text = plan_of(joined, tg_normal(t, TG_F32, TG_DIMS(7, 9, 20), 0, 1), NULL);
  EXPECT_TIMES(text, "concat", 0);
  EXPECT_TIMES(text, "permute", 0);
}

typedef struct {
  tg_layer conv, dense;
  tg_batch_norm_params norms[2];
} normalised_layers;

static void evaluate(const tg_tensor *x, tg_tensor *y, void *context) {
  const normalised_layers *net = context;
  *y = tg_conv2d(*x, net->conv.weight, net->conv.bias, (tg_conv_options){0});
  *y = tg_reshape(tg_relu(tg_apply_batch_norm(*y, net->norms[0], false)), TG_DIMS(-1, 8));
  *y = tg_apply_batch_norm(tg_linear(*y, net->dense.weight, TG_NONE), net->norms[1], false);
}

Test(program_plans, folds_fixed_statistics_into_weights) {
  const tg_layer_options usual = {0};
  normalised_layers net = {tg_conv2d_layer(t, "conv", 2, 4, 3, 3, usual), tg_linear_layer(t, "dense", 8, 5, usual)};
  net.norms[0] = tg_batch_norm_layer(t, "first", 4, usual);
  net.norms[1] = tg_batch_norm_layer(t, "second", 5, usual);
  for (int i = 0; i < 2; i++) {
    const tg_tensor all[] = {net.norms[i].weight, net.norms[i].bias, net.norms[i].running_mean,
                             net.norms[i].running_var};
    for (int k = 0; k < 4; k++) tg_assign(all[k], tg_uniform(t, TG_F32, tg_shape(all[k]), 0.5, 2));
  }
  const char *text = plan_of(evaluate, tg_normal(t, TG_F32, TG_DIMS(3, 2, 10, 10), 0, 1), &net);
  EXPECT_TIMES(text, "[3, 4, 8, 8]", 2);  // the convolution and relu
  EXPECT_TIMES(text, "[96, 5]", 2);       // the product, and the output
}

static void scaled_layer(const tg_tensor *in, tg_tensor *y, void *context) {
  (void)context;
  *y = tg_mul(tg_linear(in[0], in[1], TG_NONE), in[2]);
}

Test(program_plans, folding_suits_huge_and_empty_weights) {
  tg_program *program = tg_compile(t, scaled_layer, 3, 1, NULL);
  tg_tensor in[] = {tg_full(t, TG_F32, TG_DIMS(2, 2), 0x1p-70),
                    TENSOR(TG_F32, TG_DIMS(2, 2), 0x1p71, -0x1p70, 0x1p72, -0x1p70), VECTOR(TG_F32, 0x1p70, 1)};
  tg_tensor y;
  tg_run(program, in, &y);
  EXPECT_VALUES(y, 0x1p70, 3, 0x1p70, 3);
  in[0] = in[1] = tg_full(t, TG_F32, TG_DIMS(2, 0), 1);
  tg_run(program, in, &y);
  EXPECT_VALUES(y, 0, 0, 0, 0);
  tg_program_free(program);
}

// ---- Memory ----

enum { ROWS = 512, WIDTH = 64, LAYERS = 24, ACTIVATION = ROWS * WIDTH * sizeof(float) };

static tg_tensor residual_layer(const tg_tensor *x, const void *weight) {
  return tg_add(*x, tg_gelu(tg_linear(tg_layer_norm(*x, TG_NONE, TG_NONE, 1e-5), *(const tg_tensor *)weight, TG_NONE)));
}

static void infer(const tg_tensor *x, tg_tensor *y, void *weight) {
  *y = *x;
  for (int i = 0; i < LAYERS; i++) *y = residual_layer(y, weight);
}

static void train(const tg_tensor *x, tg_tensor *y, void *weight) {
  infer(x, y, weight);
  tg_backward(*y = tg_mean(tg_square(*y)));
}

static void train_by_blocks(const tg_tensor *x, tg_tensor *y, void *weight) {
  *y = *x;
  for (int i = 0; i < LAYERS; i++) *y = tg_recompute(residual_layer, y, 1, weight, sizeof(tg_tensor));
  tg_backward(*y = tg_mean(tg_square(*y)));
}

// Beyond the input, over three runs.
static double peak_in_activations(tg_procedure f, bool as_program) {
  tg_tape *tape = tg_tape_new();
  tg_tensor weight = tg_variable_from(tg_normal(tape, TG_F32, TG_DIMS(WIDTH, WIDTH), 0, 0.1)), y;
  const tg_tensor x = tg_normal(tape, TG_F32, TG_DIMS(ROWS, WIDTH), 0, 1);
  const size_t before = tg_tape_peak_memory(tape);
  tg_program *program = tg_compile(tape, f, 1, 1, &weight);
  const tg_mark mark = tg_tape_mark(tape);
  size_t settled = 0;
  for (int run = 0; run < 3; run++) {
    as_program ? (void)tg_run(program, &x, &y) : f(&x, &y, &weight);
    tg_zero_grad(tape);
    tg_tape_rewind(tape, mark);
    if (run == 1) settled = tg_tape_peak_memory(tape);
  }
  cr_expect(tg_tape_status(tape) == TG_OK && tg_tape_peak_memory(tape) == settled);
  tg_program_free(program);
  tg_tape_free(tape);
  return (double)(settled - before) / ACTIVATION;
}

Test(program_plans, inference_keeps_few_activations) { cr_expect_lt(peak_in_activations(infer, true), 8); }

Test(program_plans, training_keeps_only_what_closures_read) {
  const double whole = peak_in_activations(train, true);
  cr_expect_lt(whole, 0.7 * peak_in_activations(train, false));
  cr_expect_lt(peak_in_activations(train_by_blocks, true), 0.6 * whole);
}

static void long_chain(const tg_tensor *x, tg_tensor *y, void *length) {
  *y = *x;
  for (int i = 0; i < *(const int *)length; i++) *y = tg_add_scalar(*y, 1);
}

Test(program_plans, a_long_function) {
  int length = 30000;
  tg_program *program = tg_compile(t, long_chain, 1, 1, &length);
  tg_tensor x = VECTOR(TG_F32, 0, 5);
  tg_run(program, &x, &x);
  EXPECT_VALUES(x, 30000, 30005);
  cr_expect_lt(tg_tape_peak_memory(t), 1600 * (size_t)length);
  tg_program_free(program);
}
