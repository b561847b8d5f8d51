// Every operation's closures, fast and recorded, against central differences in f64, at orders 1 and 2.
#include "engine/operation.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(gradients);

enum { SAMPLES = 6 };
static const double STEP = 1e-6;

static tg_tensor weighted_sum(tg_tensor y, uint64_t seed) {
  tg_tape_seed(t, seed);
  return tg_sum(tg_mul(y, tg_cast(tg_uniform(t, TG_F32, tg_shape(y), -1, 1), tg_dtype_of(y))));
}

// Order 1 differentiates a random sum of the result, and order 2 a random sum of that sum's gradients.
static tg_tensor objective(const sample *s, const tg_tensor *in, int order) {
  const tg_tensor y = run_case(t, s->of, in), first = weighted_sum(y, 100);
  if (order == 1) return first;
  tg_tensor second = first;
  for (int i = 0; i < s->count; i++) {
    if (s->of->inputs[i].kind != FLOATS) continue;
    second = tg_add(second, weighted_sum(tg_derivative(weighted_sum(tg_mul(y, y), 100), in[i]), 101 + i));
  }
  return second;
}

// Along one random direction for each input.
static void check_order(const sample *s, int input, int order) {
  tg_tensor in[MAX_CASE_INPUTS];
  make_inputs(t, s, TG_F64, in);
  tg_tape_seed(t, 200);
  const tg_tensor x = tg_variable_from(in[input]),
                  direction = tg_cast(tg_uniform(t, TG_F32, tg_shape(x), -1, 1), TG_F64);
  tg_assign(in[input], tg_add(x, tg_mul_scalar(direction, STEP)));
  const double above = tg_item(objective(s, in, order));
  tg_assign(in[input], tg_sub(x, tg_mul_scalar(direction, STEP)));
  const double below = tg_item(objective(s, in, order)), numeric = (above - below) / (2 * STEP);
  FOR_EACH_ISA {
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
      make_inputs(t, s, dtype, in);
      const tg_tensor loss = objective(s, in, order), recorded = tg_derivative(loss, in[input]);
      tg_backward(loss);
      const tg_tensor stored = tg_grad(in[input]);
      tg_zero_grad(t);
      tg_backward(tg_add(loss, objective(s, in, order)));  // the second closure adds to the first one's gradient
      const tg_tensor found[] = {recorded, stored, tg_mul_scalar(tg_grad(in[input]), 0.5)};
      for (int way = 0; way < 3; way++) {
        const tg_tensor terms = tg_mul(tg_cast(found[way], TG_F64), direction);
        const double analytic = tg_item(tg_sum(terms)), size = 1 + sqrt(tg_item(tg_sum(tg_mul(terms, terms))));
        cr_assert_eq(tg_tape_status(t), TG_OK, "%s: %s", s->of->function, tg_tape_error(t));
        cr_expect(fabs(analytic - numeric) <= (dtype == TG_F32 ? 2e-4 : 1e-6) * size + 1e-9 * fabs(above),
                  "%s, input %d %s, order %d, %s, %s, %s: %.9g, but differences give %.9g", s->of->function, input,
                  SHAPE_TEXT(&s->in[input].shape), order, (const char *[]){"recorded", "stored", "added"}[way],
                  tg_dtype_name(dtype), tg_tape_instruction_set(t), analytic, numeric);
      }
    }
  }
}

Test(gradients, match_finite_differences) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    for (uint64_t seed = 0; seed < SAMPLES; seed++) {
      const sample s = draw_sample(t, case_at(i), seed);
      tg_tensor in[MAX_CASE_INPUTS];
      make_inputs(t, &s, TG_F64, in);
      const node *y = node_of(t, run_case(t, s.of, in));
      cr_assert(y, "%s", tg_tape_error(t));
      for (int input = 0; y->needs_grad && !s.of->rounds && input < s.count; input++) {
        for (int order = 1; order <= 2 && s.of->inputs[input].kind == FLOATS; order++) check_order(&s, input, order);
      }
      tg_tape_rewind(t, start);
    }
  }
}
