// tapegrad check. The tables show plain finite differences; the verdict is the library's, which bounds their error.
#include <float.h>
#include <math.h>
#include <string.h>

#include "cli/commands.h"

enum { MOST_ROWS = 24, TABLE_ROWS = 14, ROWS_ABOVE_BEST = 6, MOST_CHECKED_ORDER = 4, BAR_DIGITS = 16 };

// One element of one variable.
typedef struct {
  const request *asked;
  int variable;
  int64_t index;
  char name[MOST_NAME_BYTES + 24];
  double x, value, slope;       // the slope is reverse mode's
  int largest, smallest, best;  // steps, as powers of ten
  double numeric;               // the central difference at the best step
} element;

// The expression, summed if it is a vector, at other values.
static tg_tensor expression_at(const tg_tensor *inputs, const void *captured) {
  const request *asked = captured;
  assignments moved = asked->given;
  for (int i = 0; i < moved.count; i++) moved.at[i].value = inputs[i];
  tg_tensor y;
  mistake problem;
  return read_expression(inputs[0].tape, asked->expression, &moved, &y, &problem) ? tg_sum(y) : TG_NONE;
}

static void list_values(const request *asked, tg_tensor *values) {
  for (int i = 0; i < asked->given.count; i++) values[i] = asked->given.at[i].value;
}

static double value_at(const element *e, double x) {
  tg_tape *tape = e->asked->tape;
  const tg_mark start = tg_tape_mark(tape);
  tg_tensor inputs[MOST_ASSIGNMENTS];
  list_values(e->asked, inputs);
  const tg_tensor original = inputs[e->variable];
  void *moved;
  inputs[e->variable] = tg_zeros(tape, TG_F64, tg_shape(original), &moved);
  if (!moved) return NAN;
  memcpy(moved, tg_data(original), (size_t)tg_numel(original) * sizeof(double));
  ((double *)moved)[e->index] = x;
  const double value = tg_item(expression_at(inputs, e->asked));
  tg_tape_rewind(tape, start);
  return value;
}

static double forward_difference(const element *e, double h) { return (value_at(e, e->x + h) - e->value) / h; }
static double central_difference(const element *e, double h) {
  return (value_at(e, e->x + h) - value_at(e, e->x - h)) / (2 * h);
}

// Takes the step where the next smaller one changes least, allowing for rounding. It does not look at the slope.
static void choose_step(element *e) {
  const int magnitude = isnormal(e->x) ? (int)fmax(floor(log10(fabs(e->x))), -290) : 0;
  e->largest = (magnitude > 0 ? magnitude : 0) - 1;
  e->smallest = (magnitude < 0 ? magnitude : 0) - TABLE_ROWS;
  e->best = e->largest;
  double least = INFINITY, here = e->numeric = central_difference(e, pow(10, e->largest));
  for (int power = e->largest; power > e->smallest; power--) {
    const double h = pow(10, power), next = central_difference(e, h / 10);
    const double doubt = fabs(here - next) + 10 * DBL_EPSILON * (fabs(e->value) + fabs(e->x * here)) / h;
    if (doubt < least && e->x + h != e->x) least = doubt, e->best = power, e->numeric = here;
    here = next;
  }
}

static double error_of(const element *e, double numeric) { return fabs(numeric - e->slope); }

static double badness(const element *e) {
  const double relative = error_of(e, e->numeric) / fmax(fabs(e->slope), 1);
  return isnan(relative) ? INFINITY : relative < 1e-7 ? 0 : relative;
}

// Returns the element that agrees least, or the first if all agree.
static element print_gradient(const request *asked, tg_tensor y) {
  element worst = {0};
  int64_t rows = 0;
  printf("%-10s %14s %19s %9s %11s\n", "", "reverse mode", "finite difference", "step", "difference");
  for (int i = 0; i < asked->given.count; i++) {
    const assignment *x = &asked->given.at[i];
    const double *slopes = tg_data_f64(tg_derivative(y, x->value));
    for (int64_t index = 0; slopes && index < tg_numel(x->value); index++) {
      if (rows++ >= MOST_ROWS) continue;
      element e = {asked, i, index, "", tg_data_f64(x->value)[index], tg_item(y), slopes[index]};
      snprintf(e.name, sizeof e.name, tg_shape(x->value).count ? "%s[%d]" : "%s", x->name, (int)index);
      choose_step(&e);
      printf("d/d%-7s %14s %19s %9.0e %11.1e\n", e.name, six_digits(e.slope).text, six_digits(e.numeric).text,
             pow(10, e.best), error_of(&e, e.numeric));
      if (!worst.asked || badness(&e) > badness(&worst)) worst = e;
    }
  }
  if (rows > MOST_ROWS) printf("... and %d more, which the verdict covers\n", (int)(rows - MOST_ROWS));
  return worst;
}

static void print_steps(const element *e) {
  printf("\nError of d/d%s against the step h\n%9s %19s %22s  %s\n", e->name, "h", "(f(x+h) - f(x))/h",
         "(f(x+h) - f(x-h))/2h", "digits right");
  const int top = e->best + ROWS_ABOVE_BEST < e->largest ? e->best + ROWS_ABOVE_BEST : e->largest;
  for (int power = top; power > top - TABLE_ROWS; power--) {
    const double h = pow(10, power), central = error_of(e, central_difference(e, h));
    const double digits = isnan(central) ? 0 : fmin(-log10(central / (e->slope != 0 ? fabs(e->slope) : 1)), BAR_DIGITS);
    printf("%9.0e %19.1e %22.1e%s", h, error_of(e, forward_difference(e, h)), central, digits >= 1 ? "  " : "");
    for (int i = 1; i <= digits; i++) putchar('#');
    putchar('\n');
  }
  puts("A large step measures the curve's bend as well as its slope, and a small one loses digits in the subtraction.");
}

// A variable that the expression never reads would agree whatever else is wrong.
static void drop_unused(assignments *given) {
  int kept = 0;
  for (int i = 0; i < given->count; i++) {
    if (given->at[i].used) given->at[kept++] = given->at[i];
  }
  given->count = kept;
}

int check_command(request *asked) {
  if (asked->order > MOST_CHECKED_ORDER) return refuse("check takes --order 1 to %d", MOST_CHECKED_ORDER);
  tg_tensor y;
  if (!evaluate(asked, &y)) return EXIT_MISTAKE;
  drop_unused(&asked->given);
  if (!asked->given.count) return refuse("there is nothing to check without a variable, as in 'x^2' x=3");
  const bool is_vector = tg_numel(y) != 1;
  y = tg_sum(y);
  printf("%s = %s\n\n", is_vector ? "sum(f)" : "f", six_digits(tg_item(y)).text);
  const element worst = print_gradient(asked, y);
  if (tg_tape_status(asked->tape) != TG_OK) return EXIT_MISTAKE;
  print_steps(&worst);
  tg_tensor inputs[MOST_ASSIGNMENTS];
  list_values(asked, inputs);
  const tg_check_report report =
      tg_check_function(expression_at, inputs, asked->given.count, asked, (tg_check_options){.order = asked->order});
  printf("\n%s: %s\n", tg_verdict_name(report.verdict), report.message);
  return report.verdict == TG_CHECK_PASSED ? 0 : EXIT_CHECK_FAILED;
}
