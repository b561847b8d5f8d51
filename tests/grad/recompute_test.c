// Gradient checkpointing, against the same computation without it.
#include "tests/support/expect.h"

TAPE_SUITE(recompute);

enum { LAYERS = 100, SEGMENT = 10, WIDTH = 32, BATCH = 1024 };

static tg_tensor segment(const tg_tensor *in, const void *weights) {
  tg_tensor h = in[0];
  for (int i = 0; i < SEGMENT; i++) {
    h = tg_dropout(tg_tanh(tg_linear(h, ((const tg_tensor *)weights)[i], TG_NONE)), 0.1, true);
  }
  return h;
}

// The gradients of all the weights, and the peak memory on the way to them.
static tg_tensor deep_gradients(tg_tape *tape, bool checkpointed, size_t *peak) {
  tg_tensor weights[LAYERS], h = tg_normal(tape, TG_F32, TG_DIMS(BATCH, WIDTH), 0, 1);
  for (int i = 0; i < LAYERS; i++)
    weights[i] = tg_variable_from(tg_normal(tape, TG_F32, TG_DIMS(WIDTH, WIDTH), 0, 0.2));
  for (int i = 0; i < LAYERS; i += SEGMENT) {
    h = checkpointed ? tg_recompute(segment, &h, 1, weights + i, SEGMENT * sizeof *weights) : segment(&h, weights + i);
  }
  tg_backward(tg_sum(tg_square(h)));
  *peak = tg_tape_peak_memory(tape);
  for (int i = 0; i < LAYERS; i++) weights[i] = tg_grad(weights[i]);
  return tg_add(tg_stack(weights, LAYERS, 0), tg_normal(tape, TG_F32, TG_NO_DIMS, 0, 1));  // the same next draw, too
}

Test(recompute, a_deep_network_has_the_same_gradients_in_a_quarter_of_the_memory) {
  tg_tape *other = tg_tape_new();
  size_t plain, checkpointed;
  EXPECT_SAME(deep_gradients(t, true, &checkpointed), deep_gradients(other, false, &plain), 0);
  cr_expect_lt(4 * checkpointed, plain, "%zu against %zu bytes", checkpointed, plain);
  tg_tape_free(other);
}

static tg_tensor product(const tg_tensor *in, const void *outer) {
  return tg_mul(tg_mul(in[0], in[1]), *(const tg_tensor *)outer);
}
static tg_tensor nested(const tg_tensor *in, const void *outer) {
  return tg_mul(tg_recompute(product, (const tg_tensor[]){in[0], in[0]}, 2, outer, sizeof(tg_tensor)), in[0]);
}

Test(recompute, nests_and_has_higher_derivatives) {
  const tg_tensor x = tg_scalar_variable(t, 2), square = tg_mul(x, x);
  const tg_tensor y = tg_recompute(nested, &x, 1, &square, sizeof square);  // x^5
  tg_backward(y);
  EXPECT_VALUES(tg_grad(x), 80);
  EXPECT_VALUES(tg_derivative(y, square), 8);
  EXPECT_VALUES(tg_derivative(tg_derivative(tg_derivative(y, x), x), x), 240);
  tg_tape_set_recording(t, false);
  EXPECT_VALUES(tg_derivative(y, x), 80);
}

static tg_tensor counting(const tg_tensor *in, const void *state) {
  const tg_tensor calls = *(const tg_tensor *)state;
  tg_assign(calls, tg_add_scalar(calls, 1));
  return tg_square(in[0]);
}

Test(recompute, assignments_are_not_repeated) {
  const tg_tensor x = tg_scalar_variable(t, 3), calls = tg_state("calls", VECTOR(TG_F32, 0));
  tg_backward(
      tg_add(tg_recompute(counting, &x, 1, &calls, sizeof calls), tg_recompute(counting, &x, 1, &calls, sizeof calls)));
  EXPECT_VALUES(calls, 2);
  EXPECT_VALUES(tg_grad(x), 12);
}

static tg_tensor scaled(const tg_tensor *in, const void *pointer) {
  return tg_mul_scalar(in[0], **(double *const *)pointer);
}
static tg_tensor first(const tg_tensor *in, const void *captured) { return (void)captured, in[0]; }
static tg_tensor making_a_parameter(const tg_tensor *in, const void *captured) {
  return (void)captured, tg_param("w", in[0]);
}

Test(recompute, what_cannot_be_repeated_is_an_error) {
  const tg_tensor x = tg_scalar_variable(t, 3), w = tg_scalar_variable(t, 4);
  double factor = 2, *pointer = &factor;
  const tg_tensor changed = tg_recompute(scaled, &x, 1, &pointer, sizeof pointer);
  factor = 3;
  EXPECT_ERROR(tg_backward(changed), TG_ERROR_STALE, "another result");
  const tg_tensor overwritten = tg_recompute(product, (const tg_tensor[]){x, x}, 2, &w, sizeof w);
  tg_assign(w, x);
  EXPECT_ERROR(tg_backward(overwritten), TG_ERROR_STALE, "overwritten");
  EXPECT_ERROR(tg_recompute(making_a_parameter, &x, 1, NULL, 0), TG_ERROR_ARGUMENT, "made \"w\"");
  EXPECT_ERROR(tg_recompute(NULL, &x, 1, NULL, 0), TG_ERROR_ARGUMENT, "null");
  tg_backward(tg_recompute(first, &x, 1, NULL, 0));
  EXPECT_VALUES(tg_grad(x), 1);
}
