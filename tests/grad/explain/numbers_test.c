// The numbers in all three forms are tg_backward's.
#include <jansson.h>
#include <stdlib.h>

#include "tests/grad/explain/explained.h"
#include "tests/ops/cases/case.h"

TAPE_SUITE(explained_numbers);

enum { EXPRESSIONS = 300, VARIABLES = 3, MOST_OPERATIONS = 25, MOST_FUNCTIONS = 256 };

typedef struct {
  char text[512];
} line;

static line six_digits(double value) {
  line result;
  snprintf(result.text, sizeof result.text, "%.6g", isnan(value) || value == 0 ? fabs(value) : value);
  return result;
}

static line joined(const char *before, const char *middle, const char *after) {
  line result;
  snprintf(result.text, sizeof result.text, "%.100s%.300s%.100s", before, middle, after);
  return result;
}

static json_t *story_of(tg_tensor y) {
  const char *start = strstr(explained(y, TG_EXPLAIN_HTML), "type=\"application/json\">");
  cr_assert(start);
  json_error_t error;
  json_t *story =
      json_loads(strstr(start, "\"stories\": [") + strlen("\"stories\": ["), JSON_DISABLE_EOF_CHECK, &error);
  cr_assert(story, "%s", error.text);
  return story;
}

static const char *field(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

static int draw(int below) { return (int)tg_item(tg_uniform(t, TG_I64, TG_NO_DIMS, 0, below)); }

// Fills `made` with variables, then operations on earlier ones, so that values are often used twice.
static int random_expression(tg_dtype dtype, tg_tensor *made) {
  tg_elementwise_info functions[MOST_FUNCTIONS];
  const int choices = tg_elementwise_list(functions, MOST_FUNCTIONS), count = VARIABLES + 2 + draw(MOST_OPERATIONS);
  for (int i = 0; i < count; i++) {
    const tg_elementwise_info arithmetic = {draw(2) ? "add" : "mul", 2};
    const tg_elementwise_info f = draw(2) && i + 1 < count ? functions[draw(choices)] : arithmetic;
    tg_tensor in[3];
    for (int k = 0; i >= VARIABLES && k < f.inputs; k++) {
      in[k] = k >= f.inputs - f.parameters ? tg_full(t, dtype, TG_NO_DIMS, k) : made[k ? draw(i) : i - 1];
    }
    made[i] = i < VARIABLES ? tg_variable_from(tg_uniform(t, dtype, TG_NO_DIMS, 0.1, 1))
                            : tg_cast(tg_elementwise(f.name, in, f.inputs), dtype);
    tg_label(made[i], joined("n", six_digits(i).text, "").text);
  }
  return count;
}

// An entry's shares, in six digits each, add up to its adjoint.
static void check_shares(const json_t *story, size_t entry, double adjoint) {
  double sum = 0, size = 0;
  size_t i;
  json_t *each;
  json_array_foreach(json_object_get(story, "contributions"), i, each) {
    const json_t *edge =
        json_array_get(json_object_get(story, "edges"), json_integer_value(json_object_get(each, "edge")));
    if (json_integer_value(json_object_get(edge, "from")) != (json_int_t)entry) continue;
    const double share = strtod(field(each, "share"), NULL);
    sum += share;
    size += fabs(share);
  }
  if (isfinite(size) && isfinite(adjoint)) cr_expect(fabs(sum - adjoint) <= 1e-5 * size, "%g, not %g", sum, adjoint);
}

static int check_expression(const tg_tensor *made, int count) {
  const tg_tensor y = made[count - 1];
  json_t *story = story_of(y), *entry;
  char *text = strdup(explained(y, TG_EXPLAIN_TEXT));
  const char *dot = explained(y, TG_EXPLAIN_DOT);
  int compared = 0;
  size_t index;
  if (field(json_array_get(json_object_get(story, "entries"), json_array_size(json_object_get(story, "entries")) - 1),
            "adjoint")) {
    tg_backward(y);
  }
  tg_tape_set_recording(t, false);  // so that tg_derivative runs tg_backward's sweep
  json_array_foreach(json_object_get(story, "entries"), index, entry) {
    if (*field(entry, "name") != 'n') continue;
    const long i = strtol(field(entry, "name") + 1, NULL, 10);
    cr_expect_str_eq(field(entry, "value"), six_digits(tg_item(made[i])).text);
    if (!field(entry, "adjoint")) continue;
    const double adjoint = tg_item(i < VARIABLES ? tg_grad(made[i]) : tg_derivative(y, made[i]));
    // A node that cannot change near the point stops inf and NaN, unless it is itself what the derivative is taken by.
    if (i >= VARIABLES && !isfinite(adjoint)) continue;
    const line equation = joined(field(entry, "adjointName"), " = ", six_digits(adjoint).text);
    cr_expect_str_eq(field(entry, "adjoint"), six_digits(adjoint).text);
    EXPECT_HAS(dot, joined(">", equation.text, "<").text);
    if (i < VARIABLES && isfinite(tg_item(y))) {
      EXPECT_HAS(strstr(text, "Gradient"), joined("  ", equation.text, isfinite(adjoint) ? "\n" : "  (").text);
    }
    if (i + 1 < count) check_shares(story, index, adjoint);
    compared += i < VARIABLES && isfinite(adjoint) && adjoint != 0;
  }
  tg_tape_set_recording(t, true);
  free(text);
  json_decref(story);
  return compared;
}

Test(explained_numbers, equal_backward_on_random_expressions) {
  int compared = 0;
  const tg_mark start = tg_tape_mark(t);
  for (int seed = 0; seed < EXPRESSIONS; seed++) {
    tg_tape_seed(t, seed);
    tg_tensor made[VARIABLES + 2 + MOST_OPERATIONS];
    compared += check_expression(made, random_expression(seed % 2 ? TG_F32 : TG_F64, made));
    tg_tape_rewind(t, start);
  }
  cr_expect_gt(compared, EXPRESSIONS, "only %d gradients were finite and not zero", compared);
}

// A constant's explanation starts with its summary, which is how an adjoint of the same elements must read.
static line summary_of(tg_tensor x) {
  const char *text = strstr(explained(tg_label(x, "g"), TG_EXPLAIN_TEXT), "g = ") + 4;
  line result;
  snprintf(result.text, sizeof result.text, "%.*s", (int)(strstr(text, "  (constant)") - text), text);
  return result;
}

Test(explained_numbers, equal_backward_for_every_operation) {
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    const sample s = draw_sample(t, case_at(i), 1);
    tg_tensor in[MAX_CASE_INPUTS];
    make_inputs(t, &s, i % 2 ? TG_F32 : TG_F64, in);
    for (int k = 0; k < s.count; k++) tg_label(in[k], joined("n", six_digits(k).text, "").text);
    const tg_tensor y = tg_cast(run_case(t, s.of, in), TG_F64);
    const tg_tensor loss = tg_sum(tg_mul(y, tg_uniform(t, TG_F64, tg_shape(y), -1, 1)));
    char *text = strdup(explained(loss, TG_EXPLAIN_TEXT));
    cr_assert_eq(tg_tape_status(t), TG_OK, "%s: %s", s.of->function, tg_tape_error(t));
    EXPECT_LACKS(text, "?");
    const char *gradients = strstr(text, "\nGradient");
    if (gradients) tg_backward(loss);
    for (int k = 0; gradients && k < s.count; k++) {
      const line name = joined("  dn", six_digits(k).text, " = ");
      if (s.of->inputs[k].kind != FLOATS || strstr(gradients, joined(name.text, "0  (no gradient", "").text)) continue;
      EXPECT_HAS(gradients, joined(name.text, summary_of(tg_grad(in[k])).text, "\n").text);
    }
    if (getenv("CASE")) puts(text);
    free(text);
    tg_tape_rewind(t, start);
  }
}
