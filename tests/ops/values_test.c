// Every operation's forward value, against a formula that does not use the library.
#include "engine/operation.h"
#include "ops/core/run.h"
#include "ops/rule/rule.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(values);

enum { SAMPLES = 12 };

static tg_dims broadcast_shape(const sample *s) {
  tg_dims shape = {0};
  for (int i = 0; i < s->count; i++) {
    if (s->in[i].shape.count > shape.count) shape.count = s->in[i].shape.count;
  }
  for (int back = 1; back <= shape.count; back++) {
    for (int i = 0; i < s->count; i++) {
      const tg_dims *own = &s->in[i].shape;
      int64_t *size = &shape.at[shape.count - back];
      if (back <= own->count) *size = larger(*size, own->at[own->count - back]);
    }
  }
  return shape;
}

static long double expected_at(const sample *s, const tg_dims *position) {
  if (s->of->element) return s->of->element(s->in, position->at);
  long double x[MAX_CASE_INPUTS] = {0};
  for (int i = 0; i < s->count; i++) {
    const tg_dims *own = &s->in[i].shape;
    int64_t at[TG_MAX_RANK] = {0};
    for (int axis = 0; axis < own->count; axis++)
      at[axis] = position->at[position->count - own->count + axis] % own->at[axis];
    x[i] = element_of(&s->in[i], at);
  }
  return s->of->of_one ? s->of->of_one(x[0]) : s->of->of_each(x);
}

static tg_tensor expected_result(const sample *s, tg_tensor got) {
  const char *stated = s->of->result_shape;
  const tg_dims shape = !s->of->element ? broadcast_shape(s) : stated ? sample_shape(s, stated) : tg_shape(got);
  void *data;
  const tg_tensor expected = tg_zeros(t, TG_F64, shape, &data);
  for (int64_t i = 0; i < tg_numel(expected); i++) {
    const tg_dims position = tgi_position(&shape, i);
    ((double *)data)[i] = (double)expected_at(s, &position);
  }
  return expected;
}

// The tolerance is relative to the largest element, or to 1 if that is more: a small result may be a difference.
static void expect_match(const sample *s, const char *what, tg_tensor got, tg_tensor expected, tg_dtype dtype) {
  double largest = 1e-300;
  for (int64_t i = 0; i < tg_numel(expected); i++) largest = fmax(largest, fabs(value_at(expected, i)));
  const double tolerance = dtype == TG_F32 || s->of->rounds ? 1e-5 : 1e-13;
  const char *problem = compare_tensors(got, expected, tolerance / fmin(largest, 1));
  cr_expect(!*problem, "%s, %s in %s on %s: %s", s->of->function, what, tg_dtype_name(dtype),
            SHAPE_TEXT(&s->in[0].shape), problem);
  tg_tape_clear_error(t);
}

// Each node can be run again from its inputs and capture, and each fused one equals its definition.
static void check_nodes(const sample *s, uint32_t first, tg_dtype dtype) {
  for (uint32_t index = first, end = node_count(); index < end; index++) {
    const node *y = node_at(t, index);
    if (!y->op || y->op->has_effect) continue;
    tg_tensor in[MAX_CASE_INPUTS];
    for (int i = 0; i < y->input_count; i++) in[i] = input_of(t, y, i);
    EXPECT_SAME(tgi_record(t, y->op, in, y->input_count, capture_of(y)), handle_of(t, y), 0);
    if (y->op->elementwise && y->op->elementwise->textbook) {
      tg_tensor formula;
      y->op->elementwise->textbook(&(recording_call){t, y, .result = &formula});
      expect_match(s, "textbook form", formula, handle_of(t, y), dtype);
    }
    if (y->op->definition) expect_match(s, "definition", y->op->definition(t, y, in), handle_of(t, y), dtype);
  }
}

static void check_sample(const sample *s) {
  tg_tensor expected = TG_NONE;
  FOR_EACH_ISA {
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
      tg_tensor in[MAX_CASE_INPUTS];
      make_inputs(t, s, dtype, in);
      const uint32_t first = node_count();
      const tg_tensor y = run_case(t, s->of, in);
      cr_assert_eq(tg_tape_status(t), TG_OK, "%s", tg_tape_error(t));
      check_nodes(s, first, dtype);
      if (is_none(expected)) expected = expected_result(s, y);
      expect_match(s, "value", y, expected, dtype);
      tg_tape_set_recording(t, false);
      expect_match(s, "value with recording off", run_case(t, s->of, in), expected, dtype);
      tg_tape_set_recording(t, true);
    }
  }
}

Test(values, match_independent_formulas) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    const op_case *of = case_at(i);
    cr_assert(of->of_one || of->of_each || of->element, "a case of %s has no formula", of->function);
    for (uint64_t seed = 0; seed < SAMPLES; seed++) {
      const sample s = draw_sample(t, of, seed);
      check_sample(&s);
      tg_tape_rewind(t, start);
    }
  }
}
