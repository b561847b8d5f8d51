// A program equals its function on random graphs, for other inputs and seeds than those it was traced with.
#include "engine/parallel.h"
#include "tests/program/random_graph.h"
#include "tests/support/expect.h"

TAPE_SUITE(program_graphs);

// Sums in another order differ by the rounding of their terms, which may be larger than they are.
static void expect_close(tg_tensor got, tg_tensor expected, double tolerance, uint64_t seed, int output) {
  cr_assert_eq(*compare_shape(got, tg_shape(expected)), 0, "graph %d, output %d", (int)seed, output);
  const double size = tg_item(tg_max(tg_abs(expected))), error = tg_item(tg_max(tg_abs(tg_sub(got, expected))));
  const double least = output < 3 ? 1 : 1 / (double)tg_numel(expected);
  cr_expect_leq(error, tolerance * fmax(size, least), "graph %d, output %d: %g of %g", (int)seed, output, error, size);
}

static void compare(uint64_t seed, tg_dtype dtype, double tolerance) {
  const tg_mark start = tg_tape_mark(t);
  random_graph graph = new_graph(t, seed, dtype);
  tg_program *program = tg_compile(t, run_graph, GRAPH_INPUTS, GRAPH_OUTPUTS, &graph);
  tg_tensor inputs[GRAPH_INPUTS], got[GRAPH_OUTPUTS], expected[GRAPH_OUTPUTS];
  make_graph_inputs(&graph, inputs);
  tg_run(program, inputs, got);
  make_graph_inputs(&graph, inputs);
  tg_tape_seed(t, seed);
  tg_run(program, inputs, got);
  cr_expect_eq(graph.calls, 2, "graph %d was called %d times", (int)seed, graph.calls);
  tg_tape_seed(t, seed);
  run_graph(inputs, expected, &graph);
  cr_assert_eq(tg_tape_status(t), TG_OK, "graph %d: %s", (int)seed, tg_tape_error(t));
  for (int i = 0; i < GRAPH_OUTPUTS; i++) expect_close(got[i], expected[i], tolerance, seed, i);
  tg_program_free(program);
  tg_tape_rewind(t, start);
}

Test(program_graphs, in_f32) {
  for (uint64_t seed = 0; seed < 700; seed++) compare(seed, TG_F32, 2e-5);
}

Test(program_graphs, in_f64) {
  for (uint64_t seed = 700; seed < 1000; seed++) compare(seed, TG_F64, 1e-13);
}

static void large_sums(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)context;
  const tg_tensor y = tg_sin(tg_mul(inputs[0], inputs[1]));
  outputs[0] = tg_sum_over(y, TG_DIMS(0), false);
  outputs[1] = tg_mean(tg_exp(y));
  tg_backward(outputs[1]);
  outputs[2] = tg_grad(inputs[1]);
  tg_zero_grad(t);
}

Test(program_graphs, same_bits_at_any_thread_count) {
  const tg_tensor inputs[] = {tg_uniform(t, TG_F32, TG_DIMS(3001, 37), -2, 2),
                              tg_variable_from(tg_uniform(t, TG_F32, TG_DIMS(37), -2, 2))};
  tg_program *program = tg_compile(t, large_sums, 2, 3, NULL);
  tg_tensor alone[3], shared[3], expected[3];
  tgi_limit_threads(1);
  tg_run(program, inputs, alone);
  tgi_limit_threads(5);
  tg_run(program, inputs, shared);
  tgi_limit_threads(0);
  large_sums(inputs, expected, NULL);
  for (int i = 0; i < 3; i++) {
    EXPECT_SAME(shared[i], alone[i], 0);
    EXPECT_SAME(alone[i], expected[i], 1e-6);
  }
  tg_program_free(program);
}
