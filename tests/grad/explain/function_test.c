// tg_explain_function: its labels, and the data behind a page's slider and curve.
#include <jansson.h>
#include <stdlib.h>

#include "tests/grad/explain/explained.h"

TAPE_SUITE(explain_function);

typedef struct {
  tg_function f;
  const tg_tensor *inputs;
  int count;
} subject;

static const char *shown(subject s, tg_view view, tg_explain_format format) {
  return explained_function(s.f, s.inputs, s.count, view, format);
}

static tg_tensor powers(const tg_tensor *in, const void *unused) {
  return (void)unused, tg_mul(tg_square(in[0]), tg_pow_scalar(in[1], 3));
}
static tg_tensor plane(const tg_tensor *in, const void *unused) {
  return (void)unused, tg_add(tg_mul_scalar(in[0], 3), in[1]);
}
static tg_tensor logarithm(const tg_tensor *in, const void *unused) { return (void)unused, tg_log(in[0]); }
static tg_tensor wave(const tg_tensor *in, const void *unused) { return (void)unused, tg_mul(in[0], tg_sin(in[0])); }
static tg_tensor noisy(const tg_tensor *in, const void *unused) {
  return (void)unused, tg_mul(in[0], tg_uniform(t, TG_F64, TG_NO_DIMS, 1, 2));
}
static tg_tensor nothing(const tg_tensor *in, const void *unused) { return (void)in, (void)unused, TG_NONE; }

Test(explain_function, labels_higher_derivatives_in_every_format) {
  const tg_tensor in[] = {named_scalar("x", 1), named_scalar("y", 2)};
  const char *const equals[] = {" = ", " = ", "\", \"value\": \""};
  for (tg_explain_format format = TG_EXPLAIN_TEXT; format <= TG_EXPLAIN_HTML; format++) {
    char wanted[64];
    snprintf(wanted, sizeof wanted, "∂²f/∂y∂x%s24", equals[format]);
    const char *text = shown((subject){powers, in, 2}, (tg_view){.order = 2}, format);
    EXPECT_HAS(text, wanted);
    EXPECT_HAS(text, "a mixed second derivative: once by x, then by y");
    snprintf(wanted, sizeof wanted, "∂²f/∂x²%s0", equals[format]);
    EXPECT_HAS(shown((subject){plane, in, 2}, (tg_view){.order = 2}, format), wanted);
  }
  const char *text =
      shown((subject){powers, in, 2}, (tg_view){.name = "cost", .order = 3, .along = 1}, TG_EXPLAIN_TEXT);
  EXPECT_HAS(text,
             "This tape computes ∂²(cost)/∂y², the second derivative by y, so its sweep gives third derivatives.");
  EXPECT_HAS(text, "Third derivatives\n  ∂³(cost)/∂x∂y² = 24  (");
  EXPECT_HAS(text, "\n  ∂³(cost)/∂y³ = 6  (");
}

Test(explain_function, says_when_elements_are_summed) {
  const tg_tensor in[] = {tg_label(VECTOR(TG_F64, 1, 2), "x"), tg_label(VECTOR(TG_F64, 1), "y"), VECTOR(TG_F32, 5, 6)};
  EXPECT_HAS(shown((subject){powers, in, 2}, (tg_view){.order = 2}, TG_EXPLAIN_TEXT), "Σ ∂²(sum(f))/∂y∂x = [18]");
  EXPECT_HAS(shown((subject){powers, in, 3}, (tg_view){0}, TG_EXPLAIN_TEXT), "dx3 = [0, 0]  (f does not use x3)");
}

Test(explain_function, a_derivative_is_undefined_where_the_function_is) {
  const tg_tensor x = named_scalar("x", -1);
  const char *text = shown((subject){logarithm, &x, 1}, (tg_view){.order = 3}, TG_EXPLAIN_TEXT);
  EXPECT_HAS(text, "f is undefined at x = -1, so it has no derivative there: log(-1) is not a real number.");
  EXPECT_HAS(text, "d³f/dx³ = undefined");
}

Test(explain_function, the_title_stays_text) {
  const tg_tensor x = named_scalar("x", 1);
  const tg_view view = {.title = "</title><b>TITLE \"STORIES\"", .hint = "</script>\t"};
  const char *page = shown((subject){wave, &x, 1}, view, TG_EXPLAIN_HTML);
  EXPECT_HAS(page, "<h1>&#60;/title&#62;&#60;b&#62;TITLE &#34;STORIES&#34;</h1>");
  EXPECT_HAS(page, "\\u003c/script\\u003e\\u0009");
  EXPECT_LACKS(page, "<b>");
  EXPECT_LACKS(shown((subject){wave, &x, 1}, view, TG_EXPLAIN_DOT), "<b>");
}

// ---- The slider ----

typedef struct {
  int count, opens_at;
  double x[123], y[123], slope[123];
} positions;

static positions slide(tg_function f, double start, tg_view view) {
  const tg_tensor x = named_scalar("x", start);
  const char *data = strstr(shown((subject){f, &x, 1}, view, TG_EXPLAIN_HTML), "application/json\">");
  json_t *page = json_loads(strchr(data, '>') + 1, JSON_DISABLE_EOF_CHECK, NULL);
  const json_t *tangents = json_object_get(json_object_get(page, "curve"), "tangents");
  positions p = {(int)json_array_size(tangents), (int)json_integer_value(json_object_get(page, "opensAt"))};
  cr_assert(p.count >= 2 && p.count <= 123 && json_array_size(json_object_get(page, "stories")) == (size_t)p.count);
  for (int i = 0; i < p.count; i++) {
    char *rest;
    p.x[i] = strtod(json_string_value(json_array_get(tangents, i)), &rest);
    p.y[i] = strtod(rest, &rest);
    p.slope[i] = strtod(rest, &rest);
    cr_expect(!i || p.x[i] > p.x[i - 1]);
  }
  cr_expect(p.x[0] == view.from && p.x[p.count - 1] == view.to);
  json_decref(page);
  return p;
}

Test(explain_function, each_position_has_its_tangent) {
  const positions first = slide(wave, 1.01, (tg_view){.from = -3, .to = 3});
  const positions second = slide(wave, 0, (tg_view){.order = 2, .from = -3, .to = 3});
  cr_assert_eq(first.count, 121);
  cr_expect_eq(first.x[first.opens_at], 1);
  for (int i = 0; i < first.count; i++) {
    const double x = (i - 60) / 20.0;
    cr_expect_eq(first.x[i], x);
    cr_expect_float_eq(first.y[i], x * sin(x), 1e-14);
    cr_expect_float_eq(first.slope[i], sin(x) + x * cos(x), 1e-14);
    cr_expect_float_eq(second.y[i], sin(x) + x * cos(x), 1e-14);
    cr_expect_float_eq(second.slope[i], 2 * cos(x) - x * sin(x), 1e-14);
  }
}

Test(explain_function, positions_suit_the_range) {
  cr_expect_eq(slide(wave, 0, (tg_view){.from = 0.013, .to = 5}).x[1], 0.05);
  cr_expect_float_eq(slide(wave, 0, (tg_view){.from = -M_PI, .to = M_PI}).x[90], M_PI / 2, 1e-15);
  cr_expect_eq(slide(wave, 0, (tg_view){.from = 0, .to = 1e-12}).count, 101);
  slide(wave, 0, (tg_view){.from = 1, .to = 1 + 0x1p-52});
  slide(wave, 0, (tg_view){.from = 0, .to = 5e-324});
  slide(wave, 0, (tg_view){.from = -8e307, .to = 8e307});
  const positions p = slide(logarithm, -1, (tg_view){.from = -3, .to = 3});
  cr_expect_eq(p.x[p.opens_at], 0.05);
  cr_expect(isnan(p.y[0]) && isnan(p.slope[0]));
}

Test(explain_function, draws_alike_and_changes_nothing) {
  tg_tape_seed(t, 5);
  const double draw = tg_item(tg_uniform(t, TG_F64, TG_NO_DIMS, 1, 2));
  tg_tape_seed(t, 5);
  tg_tape_set_recording(t, false);
  const tg_mark before = tg_tape_mark(t);
  const positions p = slide(noisy, 0, (tg_view){.from = 1, .to = 2});
  for (int i = 0; i < p.count; i++) cr_expect_eq(p.slope[i], draw);
  cr_expect_eq(tg_tape_mark(t).index, before.index + 1);
  cr_expect_not(tg_tape_set_recording(t, true));
  EXPECT_VALUES(tg_uniform(t, TG_F64, TG_NO_DIMS, 1, 2), draw);
}

Test(explain_function, gives_all_or_nothing_as_memory_runs_out) {
  const tg_tensor x = named_scalar("x", 1);
  const tg_mark before = tg_tape_mark(t);
  for (int has_range = 0; has_range < 2; has_range++) {
    tg_tape_set_memory_limit(t, 1);  // which frees what was kept for reuse
    int refusals = 0;
    for (size_t limit = tg_tape_memory(t);; limit += has_range ? 50021 : 251, refusals++) {
      tg_tape_set_memory_limit(t, limit);
      const char *text = shown((subject){wave, &x, 1}, (tg_view){.order = 2, .to = has_range},
                               has_range ? TG_EXPLAIN_HTML : TG_EXPLAIN_TEXT);
      cr_assert_eq(tg_tape_mark(t).index, before.index);
      if (tg_tape_status(t) == TG_OK) break;
      cr_expect_str_empty(text);
      EXPECT_ERROR(0, TG_ERROR_MEMORY, "memory limit");
    }
    cr_expect_gt(refusals, 10);
  }
}

Test(explain_function, refuses_bad_arguments) {
  const tg_tensor x = named_scalar("x", 1), list = VECTOR(TG_F64, 1, 2), whole = tg_full(t, TG_I64, TG_NO_DIMS, 1);
  const subject s = {wave, &x, 1};
  const tg_explain_format html = TG_EXPLAIN_HTML;
  EXPECT_ERROR(shown(s, (tg_view){.to = 1}, TG_EXPLAIN_TEXT), TG_ERROR_ARGUMENT, "needs TG_EXPLAIN_HTML");
  EXPECT_ERROR(shown(s, (tg_view){.from = 1}, html), TG_ERROR_ARGUMENT, "finite and rising");
  EXPECT_ERROR(shown(s, (tg_view){.to = INFINITY}, html), TG_ERROR_ARGUMENT, "finite and rising");
  EXPECT_ERROR(shown(s, (tg_view){.order = 7}, html), TG_ERROR_ARGUMENT, "0 to 6");
  EXPECT_ERROR(shown(s, (tg_view){.along = 1}, html), TG_ERROR_ARGUMENT, "no float input 1");
  EXPECT_ERROR(shown((subject){wave, &whole, 1}, (tg_view){.order = 2}, html), TG_ERROR_ARGUMENT, "no float input 0");
  EXPECT_ERROR(shown((subject){wave, &list, 1}, (tg_view){.to = 1}, html), TG_ERROR_SHAPE, "one number");
  EXPECT_ERROR(shown((subject){NULL, &x, 1}, (tg_view){0}, html), TG_ERROR_ARGUMENT, "function is null");
  EXPECT_ERROR(shown((subject){wave, NULL, 1}, (tg_view){0}, html), TG_ERROR_ARGUMENT, "inputs are null");
  cr_expect_str_empty(shown((subject){nothing, &x, 1}, (tg_view){.to = 1}, html));
  cr_expect_neq(tg_tape_status(t), TG_OK);
  tg_tape_clear_error(t);
  cr_expect_eq(tg_explain_function(NULL, wave, &x, 1, NULL, (tg_view){0}, html, stdout), TG_ERROR_ARGUMENT);
}
