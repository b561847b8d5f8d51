#include "cli/expression.h"

#include <stdlib.h>

#include "cli/functions.h"
#include "tests/grad/explain/explained.h"

TAPE_SUITE(expression);

static mistake found;

// TG_NONE for a mistake.
static tg_tensor read_with(const char *text, const char *values) {
  assignments given;
  tg_tensor y;
  const bool read = read_assignments(t, values, &given, &found);
  for (int i = 0; read && i < given.count; i++) given.at[i].value = tg_variable_from(given.at[i].value);
  return read && read_expression(t, text, &given, &y, &found) ? y : TG_NONE;
}

Test(expression, reads_what_students_type) {
  const double x = 2, y = 3;
  const struct {
    const char *text;
    double value;
  } cases[] = {
      {"1 + 2*3 - 4/8", 6.5},
      {"x - y - 1", -2},
      {"12/x/y", 2},
      {"-x^2", -4},
      {"-2^2", -4},
      {"2^3^2", 512},
      {"x**-1", 0.5},
      {"- -x", 2},
      {"+x", 2},
      {"2x", 4},
      {"3x^2y", 36},
      {"2(x + 1)(y - 1)", 12},
      {"x(y + 1)", 8},
      {"x y", 6},
      {"0x", 0},
      {"2pi", 2 * M_PI},
      {"2e", 2 * M_E},
      {"2e-1", 0.2},
      {"2E+1x", 40},
      {".5 + 5.", 5.5},
      {"e^-x", exp(-x)},
      {"e^{x + 1}", exp(3)},
      {"LN(X)", log(x)},
      {"ln 10", log(10)},
      {"sinh x cosh y", sinh(x) * cosh(y)},
      {"Log10 (100)", 2},
      {"−x × y ÷ 4", -1.5},
      {"x² + y⁻¹", 4 + 1 / y},
      {"x¹⁰", 1024},
      {"√x·π", sqrt(x) * M_PI},
      {"\tx\u00a0+\n1 ", 3},
      {"|x - y|", 1},
      {"2|x - |y - 9||", 8},
      {"max(x, y) - min(x, y)", 1},
      {"f(x, y) = x y", 6},
      {"z = x + 1", 3},
      {"x if x > y else y", 3},
      {"1 if x ≤ 1 else 2 if x < 3 and y != 0 else 3", 2},
      {"x > 1 or x > 5 and y > 5", 1},
      {"(x > 0) + (y > 0)", 2},
      {"exp(x > 0)", M_E},
      {"where(x, 5, 6)", 5},
      {"sum([1, 2, 3]^2)", 14},
      {"mean([x, y, 1,])", 2},
      {"sum([[1, 2], [3, 4]] * [x, y])", 26},
      {"1/inf", 0},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    const tg_tensor result = read_with(cases[i].text, "x=2 y=3");
    cr_assert(result.tape, "%s: %s", cases[i].text, found.message);
    cr_expect(fabs(*tg_data_f64(result) - cases[i].value) <= 1e-14 * fabs(cases[i].value), "%s gives %g", cases[i].text,
              tg_item(result));
  }
}

Test(expression, reads_values) {
  EXPECT_VALUES(read_with("[x, y, θ, X, e]", "x = 2, y=−1/4; θ=2pi X=3 e = 7"), 2, -0.25, 2 * M_PI, 3, 7);
  EXPECT_VALUES(read_with("2 sign", "sign=[1, -2e1]"), 2, -40);
  assignments given;
  cr_assert(read_assignments(t, "x=-3..3 y=0.5 .. pi z=1", &given, &found));
  EXPECT_VALUES(tg_stack((tg_tensor[]){given.at[0].value, given.at[0].end, given.at[1].value, given.at[1].end}, 4, 0),
                -3, 3, 0.5, M_PI);
  cr_expect_null(given.at[2].end.tape);
}

typedef struct {
  const char *text;
  int start;
  const char *words;
} wrong;

static void expect_mistake(tg_tensor result, wrong expected) {
  cr_expect(!result.tape, "%.80s was accepted", expected.text);
  cr_expect_eq(found.start, expected.start, "%.80s: at %d", expected.text, found.start);
  EXPECT_HAS(found.message, expected.words);
}

Test(expression, names_the_place_and_cause_of_a_mistake) {
  const wrong cases[] = {
      {"", 0, "to start with"},
      {"x +", 3, "after \"+\""},
      {"x * * y", 4, "after \"*\""},
      {"exp(x", 3, "never closed; add )"},
      {"x)", 1, "closes nothing"},
      {"(x]", 2, "expected \")\""},
      {"|x", 0, "add |"},
      {"[1 2]", 3, "comma"},
      {"[]", 1, "expected a number"},
      {"1 + sqtr(x)", 4, "did you mean sqrt?"},
      {"sinn(x)", 0, "sin or sinh?"},
      {"frobnicate(x)", 0, "tapegrad ops"},
      {"z", 0, "as in z=2"},
      {"rat", 0, "did you mean rate?"},
      {"expx", 0, "did you mean exp(x)?"},
      {"xy", 0, "did you mean x*y?"},
      {"x2", 0, "did you mean x^2?"},
      {"x 2", 2, "operator is missing"},
      {"1/2x", 3, "above or below"},
      {"e^2x", 3, "exponent"},
      {"tanh^2(x)", 4, "tanh(x)^2"},
      {"exp 2x", 0, "in parentheses"},
      {"exp", 0, "in parentheses"},
      {"log(x, 2)", 0, "log(x)/log(b)"},
      {"sum(x, y)", 0, "sum([x, y])"},
      {"pow(1, 2, 3, 4, 5)", 0, "takes 2 arguments, not 5"},
      {"0 < x < 1", 6, "do not chain"},
      {"x + 1 = 2", 6, "=="},
      {"x % 2", 2, "remainder"},
      {"np.exp(x)", 0, "no prefix"},
      {"x if y", 6, "else"},
      {"1,5 x", 1, "decimal"},
      {"1e999", 0, "too large"},
      {"x \xff", 2, "no meaning"},
      {"[1, 2] + [1, 2, 3]", 7, "do not broadcast"},
      {"[1, [2, 3]]", 0, "stack"},
      {"clamp(1, x, 2)", 0, "must be a constant"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_mistake(read_with(cases[i].text, "x=2 y=3 rate=1"), cases[i]);
  const wrong values[] = {
      {"x", 0, "such as x=2"},
      {"+ 1 x=2", 0, "in quotes"},
      {"x=", 2, "after \"=\""},
      {"x=1 x=2", 4, "give it once"},
      {"x=1,5", 3, "decimal"},
      {"x=two", 2, "none of them"},
      {"x=1 2", 4, "operator is missing"},
      {"a_name_that_is_longer_than_the_limit=1", 0, "up to 32 bytes"},
  };
  for (size_t i = 0; i < sizeof values / sizeof *values; i++) expect_mistake(read_with("x", values[i].text), values[i]);
}

// `opening` so many times, x, and `closing` as many.
static const char *nest(const char *opening, const char *closing, int times) {
  static char text[4 * MOST_TEXT_BYTES];
  char *at = text;
  for (int i = 0; i <= 2 * times; i++) at = stpcpy(at, i < times ? opening : i == times ? "x" : closing);
  return text;
}

Test(expression, has_stated_limits) {
  const char *const forms[][2] = {{"(", ")"}, {"-", ""}, {"abs(", ")"}, {"x^", ""},
                                  {"|", "|"}, {"√", ""}, {"abs ", ""},  {"0 if 0 else ", ""}};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
    EXPECT_VALUES(read_with(nest(forms[i][0], forms[i][1], MOST_NESTING), "x=1"), 1);
    cr_expect_null(read_with(nest(forms[i][0], forms[i][1], MOST_NESTING + 1), "x=1").tape);
    EXPECT_HAS(found.message, "more than 100 deep");
  }
  EXPECT_VALUES(read_with(nest("x+", "", MOST_TEXT_BYTES / 2 - 1), "x=1"), MOST_TEXT_BYTES / 2.0);
  expect_mistake(read_with(nest("x+", "", MOST_TEXT_BYTES / 2), "x=1"),
                 (wrong){"a long sum", MOST_TEXT_BYTES, "longer than 8192"});
}

Test(expression, puts_the_caret_under_the_character) {
  char shown[512];
  FILE *out = fmemopen(shown, sizeof shown, "w");
  read_with("π × sqtr(x)", "x=1");
  print_mistake("π × sqtr(x)", &found, out);
  fclose(out);
  cr_expect_str_eq(shown, "tapegrad: unknown function \"sqtr\"; did you mean sqrt?\n  π × sqtr(x)\n      ^~~~\n");
}

// What tg_explain prints for a slope, typed back in, has the value of that slope.
static void check_formula(const tg_elementwise_info *f, const double *at) {
  assignments given = {{{"a"}, {"b"}, {"c"}}, f->inputs};
  tg_tensor in[MOST_ARGUMENTS] = {0}, typed;
  for (int i = 0; i < f->inputs; i++) {
    const bool is_parameter = i >= f->inputs - f->parameters;
    given.at[i].value = in[i] = is_parameter ? tg_label(tg_full(t, TG_F64, TG_NO_DIMS, i - 0.75), given.at[i].name)
                                             : named_scalar(given.at[i].name, at[i]);
  }
  const tg_tensor y = tg_elementwise(f->name, in, f->inputs);
  if (tg_dtype_of(y) == TG_BOOL || !isfinite(tg_item(y)) || strcmp(f->name, "where") == 0) return;
  tg_backward(y);
  for (int i = 0; i < f->inputs - f->parameters; i++) {
    const char *formula = slope_text(y, i);
    const double slope = tg_item(tg_grad(in[i]));
    const bool is_read = read_expression(t, formula, &given, &typed, &found);
    const bool has_own_name = strstr(formula, "normal_cdf") || strstr(formula, "polygamma");  // and no simpler form
    cr_expect(is_read || has_own_name, "%s: %s: %s", f->name, formula, found.message);
    if (is_read && isfinite(slope)) {
      // The numbers in a formula have six digits.
      cr_expect(fabs(tg_item(typed) - slope) <= 2e-5 * (1 + fabs(slope)), "%s: %s is %g, not %g", f->name, formula,
                tg_item(typed), slope);
    }
  }
}

Test(expression, every_printed_slope_reads_back_as_that_slope) {
  static const double POINTS[][MOST_ARGUMENTS] = {
      {0.3, 0.7, 0.2}, {-0.6, 1.7, 0.9}, {1.9, -0.4, 2.2}, {-3.4, -1.2, -0.5}};
  function_table functions;
  list_functions(&functions);
  cr_assert(functions.count > 40 && functions.count < MOST_FUNCTIONS);
  for (int i = 0; i < functions.count; i++) {
    for (int k = 0; k < 4 && !is_extra_function(functions.at[i].name); k++) check_formula(&functions.at[i], POINTS[k]);
  }
}
