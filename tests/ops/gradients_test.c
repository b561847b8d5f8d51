// Every case through the public checker: fast closures (storing, adding and in place) and recorded rules, at orders 1
// and 2, in f32 and f64, on every instruction set. tests/grad/check/mutation_test.c shows that the checker misses no
// fault.
#include "engine/operation.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(gradients);

enum { SAMPLES = 6 };

static void expect_pass(const sample *s, tg_dtype dtype, tg_check_report report) {
  // A sample of a few whole numbers may lie wholly on kinks.
  const bool only_kinks = report.verdict == TG_CHECK_INCONCLUSIVE && !report.checked && report.kinks;
  cr_expect(report.verdict == TG_CHECK_PASSED || only_kinks, "%s on %s, %s, %s: %s: %s", s->of->function,
            SHAPE_TEXT(&s->in[0].shape), tg_dtype_name(dtype), tg_tape_instruction_set(t),
            tg_verdict_name(report.verdict), report.message);
}

// Whether the case's result is computed from its variables, rather than being a constant or one of them.
// A constant would pass every check, so its case must say that it is one.
static bool has_gradient(const sample *s, tg_tensor y) {
  const node *n = node_of(t, y);
  cr_assert(n, "%s: %s", s->of->function, tg_tape_error(t));
  bool has_variable = false;
  for (int i = 0; i < s->count; i++) has_variable |= s->of->inputs[i].kind == FLOATS;
  cr_expect_eq(n->needs_grad, has_variable && !s->of->no_gradient, "%s has %s gradient, unlike what `no_gradient` says",
               s->of->function, n->needs_grad ? "a" : "no");
  return n->needs_grad && n->op && numel_of(n);
}

static void check_operations(tg_dtype dtype) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    int64_t checked = 0, with_gradient = 0;
    for (uint64_t seed = 0; seed < SAMPLES; seed++) {
      const sample s = draw_sample(t, case_at(i), seed);
      FOR_EACH_ISA {
        tg_tensor in[MAX_CASE_INPUTS];
        make_inputs(t, &s, dtype, in);
        const tg_tensor y = run_case(t, s.of, in);
        if (!has_gradient(&s, y)) continue;
        const tg_check_options options = {.order = 2, .seed = seed};
        const tg_check_report report = tg_check_tape(y, options);
        expect_pass(&s, dtype, report);
        checked += report.checked;
        with_gradient++;
      }
      tg_tape_rewind(t, start);
    }
    cr_expect(checked || !with_gradient, "no element of %s was checked", case_at(i)->function);
  }
}

Test(gradients, of_every_operation_in_f32) { check_operations(TG_F32); }
Test(gradients, of_every_operation_in_f64) { check_operations(TG_F64); }

// The checker differentiates every float input, so a case's constants are made inside.
static tg_tensor run_on_variables(const tg_tensor *variables, const void *captured) {
  const sample *s = captured;
  tg_tensor in[MAX_CASE_INPUTS];
  for (int i = 0; i < s->count; i++) in[i] = variables[i].tape ? variables[i] : make_input(t, s, i, TG_F64);
  return run_case(t, s->of, in);
}

// A function made of several operations could lose a dependence between them.
Test(gradients, of_every_function_from_end_to_end) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    const sample s = draw_sample(t, case_at(i), 1);
    tg_tensor in[MAX_CASE_INPUTS];
    for (int k = 0; k < s.count; k++) in[k] = s.of->inputs[k].kind == FLOATS ? make_input(t, &s, k, TG_F64) : TG_NONE;
    if (has_gradient(&s, run_on_variables(in, &s))) {
      expect_pass(&s, TG_F64, tg_check_function(run_on_variables, in, s.count, &s, (tg_check_options){0}));
    }
    tg_tape_rewind(t, start);
  }
}
