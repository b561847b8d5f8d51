// Exported C at the ends of the range, on long rows, and on random graphs.
#include "engine/elementwise.h"
#include "ops/core/run.h"
#include "tests/export/exported.h"
#include "tests/program/random_graph.h"

TAPE_SUITE(export_extremes);

enum { MOST_RULES = 160 };

static void every_rule(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  const char **names = context;
  for (int i = 0, count = 0; i < tgi_operation_count(); i++) {
    const operation *op = tgi_operation_at(i);
    if (!op->elementwise || op->elementwise->arity > 2 || op->internal || op->elementwise->parameters) continue;
    names[count] = op->name;
    outputs[count++] = tgi_record(t, op, inputs, op->elementwise->arity, NULL);
  }
}

static void compare_rules(tg_dtype dtype, double huge, double tolerance) {
  const tg_tensor x = VECTOR(dtype, 0, 1, -1, 0.5, -0.75, 2, -3, 1e-4, -1e-4, 9.5, -9.5, 50, -50, 85, -85, 200, -200,
                             1 / huge, -1 / huge, huge, -huge, INFINITY, -INFINITY, NAN);
  const tg_tensor inputs[] = {x, tg_unsqueeze(x, 1)};
  const char *names[MOST_RULES] = {0};
  tg_tensor got[MOST_RULES], expected[MOST_RULES] = {0};
  tg_program *program = tg_compile(t, every_rule, 2, MOST_RULES, (void *)names);
  const exported c = build_export(program, inputs, 2, MOST_RULES, "");
  every_rule(inputs, expected, (void *)names);
  cr_assert_eq(run_export(&c, inputs, expected, got), 0);
  cr_assert_not_null(names[60]);
  for (int rule = 0; names[rule]; rule++) {
    for (int64_t i = 0; i < tg_numel(got[rule]); i++) {
      const double found = value_at(got[rule], i), right = value_at(expected[rule], i);
      const bool is_close = isfinite(right) && fabs(found - right) <= tolerance * fabs(right) + 1 / huge / 1e7;
      if (is_close || found == right || (isnan(found) && isnan(right))) continue;
      cr_expect_fail("%s of %g and %g is %.9g, not %.9g", names[rule], value_at(x, i % tg_numel(x)),
                     value_at(x, i / tg_numel(x)), found, right);
    }
  }
  close_export(&c);
  tg_program_free(program);
}

Test(export_extremes, rules_in_f32) { compare_rules(TG_F32, 1e30, 2e-5); }
Test(export_extremes, rules_in_f64) { compare_rules(TG_F64, 1e300, 1e-12); }

static void scaled_layer(const tg_tensor *x, tg_tensor *y, void *weight_and_scale) {
  const tg_tensor *fixed = weight_and_scale;
  *y = tg_mul(tg_linear(*x, fixed[0], TG_NONE), fixed[1]);
}

Test(export_extremes, a_scale_that_overflows_its_weights_is_refused) {
  const tg_tensor x = tg_full(t, TG_F32, TG_DIMS(2, 2), 0x1p-70);
  for (int overflows = 0; overflows < 2; overflows++) {
    tg_tensor fixed[] = {TENSOR(TG_F32, TG_DIMS(2, 2), 0x1p71, -0x1p70, 0x1p72, -0x1p70),
                         VECTOR(TG_F32, overflows ? 0x1p70 : 2, 1)};
    tg_program *program = tg_compile(t, scaled_layer, 1, 1, fixed);
    const exported c = build_export(program, &x, 1, 1, "");
    tg_tensor y;
    cr_expect_eq(run_export(&c, &x, &x, &y), overflows ? NOT_FINITE : 0);
    if (!overflows) EXPECT_VALUES(y, 2, 3, 2, 3);
    cr_expect_eq(file_has("model.c", "Refuses"), overflows);
    close_export(&c);
    tg_program_free(program);
  }
}

enum { ROW_RESULTS = 12 };

static void along_rows(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)context;
  const tg_tensor x = inputs[0], places = tg_zeros(t, TG_I64, TG_DIMS(tg_shape(x).at[0]), NULL);
  *outputs++ = tg_mean(x);
  *outputs++ = tg_sum_over(x, TG_DIMS(0), false);
  *outputs++ = tg_cumsum(x, 0);
  *outputs++ = tg_std_over(x, TG_DIMS(0), false, 1);
  *outputs++ = tg_norm(x);
  *outputs++ = tg_logsumexp_over(x, TG_DIMS(0), false);
  *outputs++ = tg_log_softmax(x, 0);
  *outputs++ = tg_index_add(tg_zeros(t, TG_F32, TG_DIMS(1, 2), NULL), 0, places, x);
  *outputs++ = tg_argsort(x, 0, true);
  *outputs++ = tg_argmin(x, 0);
  *outputs++ =
      tg_prod(tg_concat((const tg_tensor[]){tg_slice(x, 0, 0, 50, 1), tg_reciprocal(tg_slice(x, 0, 0, 50, 1))}, 2, 0));
  *outputs = tg_layer_norm(tg_transpose(x, 0, 1), TG_NONE, TG_NONE, 0);
}

Test(export_extremes, long_rows_keep_their_digits_at_any_scale) {
  const tg_tensor near_one = tg_uniform(t, TG_F32, TG_DIMS(50000, 2), 1, 1.01);
  tg_program *program = tg_compile(t, along_rows, 1, ROW_RESULTS, NULL);
  const exported c = build_export(program, &near_one, 1, ROW_RESULTS, "");
  for (int power = -30; power <= 30; power += 30) {
    const tg_tensor x = tg_mul_scalar(near_one, pow(10, power));
    tg_tensor got[ROW_RESULTS], expected[ROW_RESULTS];
    along_rows(&x, expected, NULL);
    cr_assert_eq(run_export(&c, &x, expected, got), 0);
    for (int i = 0; i < ROW_RESULTS; i++) {
      const char *problem = compare_tensors(got[i], expected[i], 3e-6);
      cr_expect(!*problem, "output %d at 1e%d: %s", i, power, problem);
    }
  }
  close_export(&c);
  tg_program_free(program);
}

Test(export_extremes, random_graphs) {
  for (uint64_t seed = 0; seed < 60; seed++) {
    const tg_mark start = tg_tape_mark(t);
    random_graph graph = new_graph(t, seed, TG_F64);
    tg_program *program = tg_compile(t, run_graph, GRAPH_INPUTS, GRAPH_OUTPUTS, &graph);
    tg_tensor inputs[GRAPH_INPUTS], got[GRAPH_OUTPUTS], expected[GRAPH_OUTPUTS];
    make_graph_inputs(&graph, inputs);
    const exported c = build_export(program, inputs, GRAPH_INPUTS, GRAPH_OUTPUTS, "");
    run_graph(inputs, expected, &graph);
    cr_assert_eq(run_export(&c, inputs, expected, got), 0, "graph %d", (int)seed);
    for (int i = 0; i < GRAPH_OUTPUTS; i++) {
      const double size = tg_item(tg_max(tg_abs(expected[i]))),
                   error = tg_item(tg_max(tg_abs(tg_sub(got[i], expected[i]))));
      cr_expect_leq(error, 1e-12 * fmax(size, 1), "graph %d, output %d: %g of %g", (int)seed, i, error, size);
    }
    close_export(&c);
    tg_program_free(program);
    tg_tape_rewind(t, start);
  }
}
