// tapegrad plot
#include <math.h>
#include <stdlib.h>

#include "cli/commands.h"

enum { POINTS = 601, DEFAULT_ORDER = 2, MOST_SERIES = MOST_ORDER + 1 };

typedef struct {
  int count;
  double x[POINTS], y[MOST_SERIES][POINTS];  // y[k] is derivative k
} curves;

static bool sample(request *asked, assignment *along, curves *c, int point) {
  const tg_mark start = tg_tape_mark(asked->tape);
  along->value = tg_scalar_variable(asked->tape, c->x[point]);
  tg_tensor y;
  if (!evaluate(asked, &y)) return false;
  if (tg_numel(y) != 1)
    return !refuse("the expression gives a vector, and a plot needs one number; put it in sum(...)");
  for (int k = 0; k < c->count; k++) {
    if (k) y = tg_derivative(y, along->value);
    c->y[k][point] = isnan(c->y[0][point]) && k ? NAN : tg_item(y);  // log(x) has no slope where it has no value
  }
  tg_tape_rewind(asked->tape, start);
  return tg_tape_status(asked->tape) == TG_OK;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// At a pole, unlike a peak, the largest value is far from one of its neighbours.
static bool has_pole(const double *y) {
  int top = 0;
  for (int i = 1; i < POINTS; i++) {
    if (isfinite(y[i]) && !(isfinite(y[top]) && fabs(y[top]) >= fabs(y[i]))) top = i;
  }
  const double before = y[top ? top - 1 : top], after = y[top + 1 < POINTS ? top + 1 : top];
  return !(fabs(before - y[top]) + fabs(after - y[top]) <= fabs(y[top]) / 2);
}

// Near a pole a few points dwarf the rest, so the chart is then fitted to the others. False if nothing is finite.
static bool choose_range(const curves *c, tg_chart_options *options) {
  static double sorted[MOST_SERIES * POINTS];
  int count = 0;
  for (int k = 0; k < c->count; k++) {
    for (int i = 0; i < POINTS; i++) {
      if (isfinite(c->y[k][i])) sorted[count++] = c->y[k][i];
    }
  }
  if (!count) return false;
  qsort(sorted, (size_t)count, sizeof *sorted, ascending);
  const double low = sorted[count / 10], high = sorted[count - 1 - count / 10], spread = high - low;
  if (has_pole(c->y[c->count - 1]) && spread > 0 && sorted[count - 1] - sorted[0] > 100 * spread) {
    options->y_low = fmax(sorted[0], low - spread);
    options->y_high = fmin(sorted[count - 1], high + spread);
  }
  return true;
}

static assignment *find_range(request *asked) {
  assignment *found = NULL;
  int count = 0;
  for (assignment *each = asked->given.at; each < asked->given.at + asked->given.count; each++) {
    if (each->end.tape) found = each, count++;
  }
  if (count != 1) {
    refuse("plot needs exactly one range, as in x=-3..3; give each other name one value");
  } else if (tg_numel(found->value) != 1 || tg_numel(found->end) != 1 ||
             !(tg_item(found->value) < tg_item(found->end)) || !isfinite(tg_item(found->end) - tg_item(found->value))) {
    refuse("a range goes from one finite number up to a larger one, as in %s=-3..3", found->name);
  } else {
    return found;
  }
  return NULL;
}

int plot_command(request *asked) {
  static const char *const NAMES[MOST_SERIES] = {"f", "f′", "f″", "f‴", "f⁽⁴⁾", "f⁽⁵⁾", "f⁽⁶⁾"};
  static curves c;
  assignment *along = find_range(asked);
  if (!along) return EXIT_MISTAKE;
  const double low = tg_item(along->value), width = tg_item(along->end) - low;
  c.count = 1 + (asked->order ? asked->order : DEFAULT_ORDER);
  for (int i = 0; i < POINTS; i++) {
    c.x[i] = low + width * (i / (POINTS - 1.0));
    if (!sample(asked, along, &c, i)) return EXIT_MISTAKE;
  }
  tg_chart_options options = {.title = asked->expression, .x_label = along->name};
  if (!choose_range(&c, &options)) return refuse("the expression has no finite value in this range; try another");
  tg_series series[MOST_SERIES];
  for (int k = 0; k < c.count; k++) series[k] = (tg_series){NAMES[k], c.x, c.y[k], POINTS};
  return tg_write_chart(asked->tape, series, c.count, options, stdout) == TG_OK ? 0 : EXIT_MISTAKE;
}
