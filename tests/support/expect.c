#include "tests/support/expect.h"

#include <inttypes.h>

#include "engine/isa.h"
#include "engine/operation.h"

tg_tape *t;

void open_tape(void) {
  t = tg_tape_new();
  cr_assert_eq(tg_tape_status(t), TG_OK, "%s", tg_tape_error(t));
  tg_tape_on_error(t, NULL, NULL);
}

void close_tape(void) {
  // Criterion ignores a failed assertion in a fixture, but not an abort.
  if (t && tg_tape_status(t) != TG_OK) {
    fprintf(stderr, "the test left an error on its tape: %s\n", tg_tape_error(t));
    abort();
  }
  tg_tape_free(t);
}

bool use_next_isa(int *isa) {
  while (++*isa < ISA_COUNT) {
    if (!tgi_isa_runs_here(*isa)) continue;
    t->isa = *isa;
    return true;
  }
  tgi_choose_isa(t);
  return false;
}

tg_tensor tensor_of(tg_dtype dtype, tg_dims shape, const double *values, int64_t count) {
  return tg_reshape(tg_cast(tg_constant(t, TG_F64, TG_DIMS(count), values), dtype), shape);
}

double value_at(tg_tensor x, int64_t index) {
  return index < tg_numel(x) ? tgi_read(tg_data(x), tg_dtype_of(x), index) : NAN;
}

static char problem[2048];
#define PROBLEM(...) (snprintf(problem, sizeof problem, __VA_ARGS__), problem)

static const char *compare_element(tg_tensor x, int64_t index, double expected, double tolerance) {
  const double got = value_at(x, index);
  if (got == expected || (isnan(got) && isnan(expected))) return "";
  if (isfinite(expected) && fabs(got - expected) <= tolerance) return "";
  return PROBLEM("element %" PRId64 " is %.17g, expected %.17g (%s)", index, got, expected,
                 tg_tape_instruction_set(x.tape));
}

const char *compare_values(tg_tensor x, double relative, const double *expected, int64_t count) {
  const int64_t numel = tg_numel(x);
  if (failed(x.tape)) return tg_tape_error(x.tape);
  if (numel != count) return PROBLEM("%" PRId64 " elements, expected %" PRId64, numel, count);
  for (int64_t i = 0; i < count; i++) {
    if (*compare_element(x, i, expected[i], relative * fabs(expected[i]))) return problem;
  }
  return "";
}

const char *compare_tensors(tg_tensor x, tg_tensor expected, double relative) {
  const char *wrong_shape = compare_shape(x, tg_shape(expected));
  if (failed(expected.tape)) return tg_tape_error(expected.tape);
  if (*wrong_shape) return wrong_shape;
  const int64_t count = tg_numel(x);
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    if (isfinite(value_at(expected, i))) largest = fmax(largest, fabs(value_at(expected, i)));
  }
  for (int64_t i = 0; i < count; i++) {
    if (*compare_element(x, i, value_at(expected, i), relative * largest)) return problem;
  }
  return "";
}

const char *compare_shape(tg_tensor x, tg_dims expected) {
  const tg_dims shape = tg_shape(x);
  if (failed(x.tape)) return tg_tape_error(x.tape);
  return tgi_same_shape(&shape, &expected)
             ? ""
             : PROBLEM("shape %s, expected %s", SHAPE_TEXT(&shape), SHAPE_TEXT(&expected));
}

const char *take_error(tg_status expected, const char *words) {
  problem[0] = '\0';
  if (tg_tape_status(t) != expected || !strstr(tg_tape_error(t), words)) {
    (void)PROBLEM("status %d \"%s\", expected %d with \"%s\"", tg_tape_status(t), tg_tape_error(t), expected, words);
  }
  tg_tape_clear_error(t);
  return problem;
}
