#include "grad/explain/slider.h"

#include <math.h>

enum { MOST_STEPS = 120, MOST_POSITIONS = MOST_STEPS + 3 };

static bool is_whole(double value) { return fabs(value - round(value)) < 1e-9; }

// Multiples of 1, 2 or 5 times a power of ten, as a student would type them. A range such as -pi..pi is cut evenly
// instead, so that it has pi/2. Both ends are always there.
static int choose_positions(double from, double to, double *positions) {
  const double least = (to - from) / MOST_STEPS * (1 - 1e-9), exponent = floor(log10(least));
  const double scale = pow(10, fabs(exponent)), leading = least / pow(10, exponent);
  const double digit = leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10, step = digit * pow(10, exponent);
  const bool is_even = !isfinite(scale) ||
                       (to - from > 0.1 && to - from < 1000 && is_whole(from / M_PI * 12) && is_whole(to / M_PI * 12));
  int count = 0;
  positions[count++] = from;
  for (int i = 1; i <= MOST_STEPS + 1; i++) {
    const double multiple = (floor(from / step) + i) * digit;
    const double x = is_even        ? from + (to - from) * ((double)i / MOST_STEPS)
                     : exponent < 0 ? multiple / scale
                                    : multiple * scale;
    if (x > positions[count - 1] + least / 100 && x < to - least / 100) positions[count++] = x;
  }
  positions[count++] = to;
  return count;
}

typedef struct {
  tg_tape *tape;
  story *at;
  int count;
} stories;

static void free_stories(const stories *told) {
  for (int i = 0; i < told->count; i++) tgi_free_story(&told->at[i]);
  tgi_pool_give(told->tape, told->at);
}

static bool has_tangent(const story *s) { return isfinite(s->y) && isfinite(s->slope); }

// The position nearest to x, among those with a tangent if there are any.
static int choose_opening(const stories *told, double x) {
  int best = 0;
  for (int i = 1; i < told->count; i++) {
    const story *next = &told->at[i], *held = &told->at[best];
    const int gain = has_tangent(next) - has_tangent(held);
    if (gain > 0 || (gain == 0 && fabs(next->x - x) < fabs(held->x - x))) best = i;
  }
  return best;
}

void tgi_write_slider_page(study *of, FILE *out) {
  tg_tape *tape = of->tape;
  const int order = of->view.order, along = of->view.along;
  AT_EXIT(tgi_free_curves) curves traced;
  tgi_trace_curves(of, order - 1, order - 1, &traced);
  double positions[MOST_POSITIONS];
  const int count = choose_positions(of->view.from, of->view.to, positions);
  AT_EXIT(free_stories) stories told = {tape, tgi_pool_take(tape, count, sizeof(story))};
  page made = {told.at, count, .curve = &traced.at[order - 1]};
  for (int i = 0; i < count; i++) {
    TEMPORARY_NODES(tape);
    if (failed(tape) || !tgi_run_study(of, &positions[i], order - 1)) return;
    story *s = &told.at[told.count++];
    if (!tgi_tell_story(tape, node_at(tape, of->orders[order - 1].index), of, s) || i) continue;
    made.along = tgi_say_input(&s->words, of, along);
    made.curve_name = tgi_say_derivative(&s->words, of, along, order - 1, -1);
    made.slope_name = tgi_say_derivative(&s->words, of, along, order, -1);
    if (tg_numel(of->orders[order - 1]) != 1) made.curve_name = tgi_say(&s->words, "sum(%s)", made.curve_name);
  }
  if (failed(tape)) return;
  made.opens_at = choose_opening(&told, tgi_sum_of_elements(node_at(tape, of->given[along].index)));
  tgi_write_html(&made, out);
}
