#include "grad/check/search.h"

#include <inttypes.h>
#include <string.h>

#include "grad/check/diagnosis.h"

enum {
  FEW_ELEMENTS = 4,      // an input this small is checked element by element
  SOME_ELEMENTS = 64,    // and one this small, if no direction gave an answer
  LARGE_TRIAL = 1 << 15  // elements of input and result, above which each run counts
};

// What the probes of one input have shown.
typedef struct {
  int64_t agreed, kinks, unclear;  // single elements
  int directions;                  // that agreed
  int64_t rough;                   // the fewest results that any direction had to leave out
  bool last_is_unclear;
  double resolution;
} tally;

static bool is_narrow(const trial *t) { return t->of->base_type != TG_F64; }
static bool is_large(const trial *t) { return t->size + t->outputs > LARGE_TRIAL; }

// The relative error of a measurement; 0 for a slope too near zero to have one.
static double resolution_of(const comparison *c, double size) { return c->error < size / 100 ? c->error / size : 0; }

// Returns what the element is found to be, after a report if it is wrong.
static finding prosecute(trial *t, int64_t k, claim_way how) {
  const comparison c = tgi_confirm(t, k, how);
  if (c.found == DIFFERS && goes_on(t->check)) tgi_report_element(t, k, c);
  return c.found;
}

static void try_element(trial *t, int64_t k, tally *sum) {
  const comparison c = tgi_examine(t, k, WAY_COUNT, is_large(t) && !is_narrow(t) ? 2 : STRIDE_COUNT);
  const finding found = c.found == DIFFERS ? prosecute(t, k, c.how) : c.found;
  sum->agreed += found == AGREES;
  sum->kinks += found == AT_KINK;
  sum->unclear += found == UNCLEAR;
  sum->last_is_unclear = found == UNCLEAR;
  if (c.found == AGREES && t->usual_slope > 0) {
    sum->resolution = fmax(sum->resolution, c.error / fmax(fabs(c.numeric), t->usual_slope));
  } else if (c.found == AGREES && !sum->directions)
    sum->resolution = fmax(sum->resolution, resolution_of(&c, fabs(c.numeric)));
}

// No sum can hold a claim that is not finite. The first and last such elements are tried alone, and all are frozen.
static void set_aside_non_finite(trial *t) {
  for (claim_way how = 0; how < WAY_COUNT && goes_on(t->check); how++) {
    int64_t first = -1, last = -1;
    for (int64_t k = 0; t->claims[how] && k < t->size; k++) {
      if (isfinite(t->claims[how][k])) continue;
      t->check->saw_non_finite = true;
      if (t->frozen[k]) continue;
      t->frozen[k] = true;
      last = k;
      if (first < 0) first = k;
    }
    for (int64_t k = first; k >= 0 && goes_on(t->check); k = k < last ? last : -1) {
      if (tgi_examine(t, k, how, 2).found == DIFFERS) prosecute(t, k, how);
    }
  }
}

// Halves the range of the elements that t->steps moves, down to one: the first whose claim is wrong.
static int64_t narrow(trial *t, claim_way how) {
  tg_tape *tape = t->check->tape;
  const uint32_t start = tape->count;
  double *direction = tgi_working_room(tape, t->size, sizeof *direction);
  if (!direction) return 0;
  memcpy(direction, t->steps, (size_t)t->size * sizeof *direction);
  int64_t first = 0, end = t->size;
  while (end - first > 1 && goes_on(t->check)) {
    const int64_t middle = first + (end - first) / 2;
    for (int64_t k = 0; k < t->size; k++) t->steps[k] = k >= first && k < middle ? direction[k] : 0;
    const measurement m = measure(t);
    *(tgi_compare(t, &m, how).found == DIFFERS ? &end : &first) = middle;
  }
  tgi_truncate(tape, start);
  return first;
}

static int64_t largest_claim(const trial *t, claim_way how) {
  int64_t largest = 0;
  for (int64_t k = 0; k < t->size; k++) {
    if (t->frozen[largest] || (!t->frozen[k] && fabs(t->claims[how][k]) > fabs(t->claims[how][largest]))) largest = k;
  }
  return largest;
}

static void follow_up(trial *t, stride by, claim_way how) {
  const int64_t suspect = narrow(t, how), largest = largest_claim(t, how);
  if (!t->frozen[suspect] && prosecute(t, suspect, how) == DIFFERS) return;
  if (largest != suspect && prosecute(t, largest, how) == DIFFERS) return;
  if (!is_narrow(t)) return;
  const comparison c = tgi_confirm_whole(t, by, how);
  if (c.found == DIFFERS && goes_on(t->check)) tgi_report_whole(t, largest, c);
}

// The results that are rough along the direction get no upstream gradient, so they spoil nothing. Returns their number.
static int64_t leave_out_rough(trial *t) {
  const double length = tgi_weigh(t).length / sqrt((double)t->size);
  int64_t rough = 0;
  for (int64_t j = 0; j < t->outputs; j++) {
    const bool is_rough = t->weights[j] != 0 && tgi_is_rough(t, j, length);
    t->sample[j] = is_rough ? 0 : t->weights[j];
    rough += is_rough;
  }
  if (rough + t->undefined < t->outputs) tgi_use_upstream(t, t->sample);
  return rough;
}

static void try_direction(trial *t, stride by, bool aligned, tally *sum) {
  tgi_aim_anywhere(t, by, aligned ? t->claims[STORED] : NULL);
  tgi_take_differences(t);
  const int64_t rough = leave_out_rough(t);
  if (rough + t->undefined == t->outputs || !goes_on(t->check)) return;
  const measurement m = tgi_weigh(t);
  const comparison c = tgi_compare_all(t, &m);
  if (c.found == DIFFERS) follow_up(t, by, c.how);
  if (c.found != AGREES) return;
  sum->rough = sum->directions++ ? smaller(sum->rough, rough) : rough;
  const double resolution = resolution_of(&c, fmax(m.size, fabs(m.slope)));
  if (resolution > 0 && (sum->resolution == 0 || resolution < sum->resolution)) sum->resolution = resolution;
}

static void try_directions(trial *t, tally *sum) {
  const int enough = is_large(t) ? 2 : 3;
  for (int attempt = 0; attempt < STRIDE_COUNT && goes_on(t->check); attempt++) {
    if (sum->directions >= (sum->rough ? enough : 2)) break;
    try_direction(t, tgi_stride(t, attempt), false, sum);
  }
  for (int attempt = 0; attempt < 3 && is_narrow(t) && goes_on(t->check); attempt++) {
    try_direction(t, tgi_stride(t, attempt), true, sum);
  }
}

// Tries `count` elements, evenly spread and ending with the last, where loops go wrong.
static void try_elements(trial *t, int64_t count, tally *sum) {
  for (int64_t i = 1; i <= count && goes_on(t->check) && tgi_use_upstream(t, t->weights); i++) {
    const int64_t k = t->size - 1 - (count - i) * (t->size / count);
    if (t->frozen[k]) {
      sum->kinks++;
    } else {
      try_element(t, k, sum);
    }
  }
}

// With no direction to go by, the elements tried may all have missed the few that have a gradient.
static void try_largest(trial *t, int64_t tried) {
  const int64_t k = largest_claim(t, STORED);
  if (!t->frozen[k]) try_element(t, k, &(tally){0});
  if (!goes_on(t->check)) return;
  SAY_ONCE(t->check->note,
           "%.160s, input %d: no direction was smooth, so only %" PRId64 " of %" PRId64 " elements were tried",
           tgi_subject_name(t->of).text, t->input, tried, t->size);
}

static double mean_claim(const trial *t) {
  double mean = 0;
  for (int64_t k = 0; k < t->size; k++) mean += t->frozen[k] ? 0 : fabs(t->claims[STORED][k]) / (double)t->size;
  return mean;
}

static void search(trial *t) {
  tally sum = {0};
  set_aside_non_finite(t);
  const bool is_defined = t->undefined < t->outputs;
  int64_t alone = !is_defined ? 0 : t->size;
  if (alone > FEW_ELEMENTS) {
    try_directions(t, &sum);
    if (is_narrow(t) && sum.resolution > 0) t->usual_slope = mean_claim(t);
    // A narrow type resolves little along a direction, so more elements are tried alone.
    const bool needs_more = !sum.directions || is_narrow(t);
    alone = !needs_more ? 1 : smaller(t->size, is_large(t) ? FEW_ELEMENTS : SOME_ELEMENTS);
  }
  try_elements(t, alone, &sum);
  if (is_defined && !sum.directions && alone < t->size && goes_on(t->check)) try_largest(t, alone);

  check *c = t->check;
  if (!goes_on(c)) return;
  // In f64 a direction shows any one wrong element. In a narrow type, one could hide in the rounding of the rest.
  if ((!sum.agreed && sum.unclear && !sum.directions) || (is_narrow(t) && sum.last_is_unclear)) {
    SAY_ONCE(c->doubt, "%.160s, input %d: in %s, rounding hides the gradient of single elements",
             tgi_subject_name(t->of).text, t->input, tg_dtype_name(t->of->base_type));
  }
  if (sum.directions || !is_defined) {
    int64_t frozen = 0;
    for (int64_t k = 0; k < t->size; k++) frozen += t->frozen[k];
    // Rough results stand for as large a share of the input.
    const double share = (double)(sum.rough + t->undefined) / (double)t->outputs;
    sum.kinks = larger(frozen, (int64_t)ceil(share * (double)t->size - 1e-6));
    sum.agreed = t->size - sum.kinks;
  }
  c->report.checked += sum.agreed;
  c->report.kinks += sum.kinks;
  c->resolution = fmax(c->resolution, sum.resolution);
}

void tgi_check_input(const subject *s, int input) {
  const uint32_t start = s->check->tape->count;
  trial t;
  if (goes_on(s->check) && tgi_start_trial(&t, s, input)) search(&t);
  tgi_truncate(s->check->tape, start);
}

void tgi_check_subject(const subject *s) {
  for (int i = 0; i < s->count; i++) tgi_check_input(s, i);
  subject higher;
  if (s->order < s->check->options.order && goes_on(s->check) && tgi_higher_subject(&higher, s)) {
    tgi_check_subject(&higher);
  }
}
