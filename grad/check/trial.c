#include "grad/check/trial.h"

#include <string.h>

#include "grad/replay.h"
#include "ops/core/registry.h"

enum { SHAKES = 5 };

void tgi_blame(const trial *t) {
  tg_check_report *r = &t->check->report;
  const subject *root = root_of(t->of);
  r->verdict = TG_CHECK_FAILED;
  r->input = t->input;
  r->order = t->of->order;
  if (root->node) APPEND(r->op, "%s", root->node->op->name);
  APPEND(r->message, "%s", tgi_subject_name(root).text);
  if (r->order > 1) APPEND(r->message, ", order %d", r->order);
  if (t->input < root->count) {
    APPEND(r->message, ", input %d: ", t->input);
  } else {
    APPEND(r->message, ", by the upstream gradient: ");
  }
}

// A user's closure may read raw data, and then cannot be recorded. Any other error is the closure's fault.
static void give_up_way(trial *t, claim_way how) {
  tg_tape *tape = t->check->tape;
  const node *y = root_of(t->of)->node;
  if (tape->status == TG_ERROR_MEMORY) return;
  if (is_recorded(how) && (!y || !tgi_find_operation(y->op->name) || runs_user_code(y->op))) {
    if (t->claims[STORED]) {
      SAY_ONCE(t->check->note, "only the fast closure of %.200s can be checked", tgi_subject_name(t->of).text);
    }
  } else if (t->of->order > 1 && tape->status == TG_ERROR_ARGUMENT) {
    tgi_doubt_order(t->of);
  } else {
    tgi_blame(t);
    APPEND(t->check->report.message, "its gradient fails: %.600s", tgi_cause(tape));
  }
  t->claims[how] = NULL;
  tgi_forgive(tape);
}

static void round_upstream(const trial *t, double *values) {
  const tg_dtype dtype = node_at(t->check->tape, t->of->seen.index)->dtype;
  if (dtype == TG_F64) return;
  tgi_convert(t->evens, dtype, values, TG_F64, t->outputs);
  tgi_convert(values, TG_F64, t->evens, dtype, t->outputs);
}

bool tgi_use_upstream(trial *t, double *values) {
  const size_t bytes = (size_t)t->outputs * sizeof *values;
  round_upstream(t, values);
  if (memcmp(values, t->upstream, bytes) == 0) return goes_on(t->check);
  memcpy(t->upstream, values, bytes);
  t->unrest_of = WAY_COUNT;
  root_sum weight = {0};
  for (int64_t j = 0; j < t->outputs; j++) {
    if (values[j] != 0) add_square(&weight, values[j] * greater(1, fabs(t->y[j])));
  }
  t->usual_weight = weight.scale * sqrt(weight.sum / (double)t->outputs);
  for (claim_way how = 0; how < WAY_COUNT && goes_on(t->check); how++) {
    if (!t->claims[how]) continue;
    if (how == ADDED) memcpy(t->claims[how], t->claims[STORED], (size_t)t->size * sizeof(double));
    if (!tgi_claim(t->of, how, t->input, t->upstream, false, t->claims[how])) give_up_way(t, how);
  }
  return goes_on(t->check) && t->claims[STORED];
}

// Widens t->unrest to the spread of several claims. Shaken ones are compared only with each other, so that a closure
// that is wrong at one exact value is not excused by being right beside it.
static void add_spread(trial *t, claim_way how, bool shaken) {
  double *first = t->point;
  for (int64_t k = 0; k < t->size; k++) first[k] = shaken ? NAN : t->claims[how][k];
  for (int round = 1; round <= SHAKES; round++) {
    // Scaling the upstream gradient changes nothing but how each sum and product rounds.
    const double scale = 1 + round * M_SQRT2 * 0x1p-13;
    for (int64_t j = 0; j < t->outputs; j++) t->sample[j] = t->upstream[j] * scale;
    memcpy(t->idle, t->claims[how], (size_t)t->size * sizeof(double));
    if (!tgi_claim(t->of, how, t->input, t->sample, shaken, t->idle)) {
      tgi_forgive(t->check->tape);
      continue;
    }
    for (int64_t k = 0; k < t->size; k++) {
      const double claim = t->idle[k] / scale;
      if (!isfinite(claim)) continue;
      if (!isfinite(first[k])) first[k] = claim;
      t->unrest[k] = greater(t->unrest[k], fabs(claim - first[k]));
    }
  }
}

void tgi_measure_unrest(trial *t, claim_way how) {
  if (t->unrest_of == how) return;
  t->unrest_of = how;
  memset(t->unrest, 0, (size_t)t->size * sizeof *t->unrest);
  add_spread(t, how, false);
  add_spread(t, how, true);
}

// Results far larger than the rest get small weights, so that their rounding drowns nothing.
static void choose_weights(trial *t, const double *seen) {
  double least = INFINITY;
  for (int64_t j = 0; j < t->outputs; j++) {
    if (fabs(t->y[j]) < least) least = fabs(t->y[j]);
  }
  const double ceiling = 16 * greater(1, least);
  root_sum drift = {0}, size = {0};
  tgi_draw_signed(t->check, t->weights, t->outputs, 1.125);  // never 1, which would hide an ignored upstream gradient
  for (int64_t j = 0; j < t->outputs; j++) {
    // Rounding can put the run as given on the other side of a tie, and it is then a different function.
    if (!isfinite(t->y[j]) || !(fabs(seen[j] - t->y[j]) <= 0.03 * greater(1, fabs(t->y[j])))) {
      t->weights[j] = 0;
      t->undefined++;
      continue;
    }
    if (fabs(t->y[j]) > ceiling) t->weights[j] *= ceiling / fabs(t->y[j]);
    add_square(&drift, t->weights[j] * (seen[j] - t->y[j]));
    add_square(&size, t->weights[j] * t->y[j]);
  }
  t->drift = size.scale > 0 ? fmin(root_of_sum(drift) / root_of_sum(size), 0.01) : 0;
}

static void survey_inputs(trial *t) {
  const bool is_elementwise = t->of->node && t->of->node->op->elementwise;
  double least = 1, most = 1;
  t->gain = 1;
  for (int i = 0; i < t->of->count; i++) {
    const node *x = given_input(t->of, i);
    for (int64_t k = 0; is_float(x->dtype) && k < numel_of(x); k++) {
      const double value = tgi_read(data_of(x), x->dtype, k), size = fabs(value);
      const bool is_mask = value == -INFINITY && (i == t->input || !x->needs_grad);
      t->has_mask |= is_mask;
      t->has_undefined_input |= !isfinite(value) && !is_mask;
      if (size > most && isfinite(size)) most = size;
      if (size > t->gain && isfinite(size) && i != t->input && !is_elementwise) t->gain = size;
      if (size < least && size > 0) least = size;
    }
  }
  t->extremity = fmax(log2(most), -log2(least));
}

bool tgi_start_trial(trial *t, const subject *s, int input) {
  tg_tape *tape = s->check->tape;
  const node *x = given_input(s, input), *base = node_at(tape, s->base.index), *seen = node_at(tape, s->seen.index);
  *t = (trial){.of = s, .check = s->check, .input = input, .size = numel_of(x), .outputs = numel_of(base)};
  if (!x->needs_grad || !t->size || !t->outputs) return false;
  double **of_input[] = {&t->x, &t->unrest, &t->steps, &t->point, &t->idle};
  double **of_output[] = {&t->y, &t->weights, &t->upstream, &t->slopes, &t->errors, &t->evens, &t->reach, &t->sample};
  for (size_t i = 0; i < sizeof of_input / sizeof *of_input; i++) {
    *of_input[i] = tgi_working_room(tape, t->size, sizeof(double));
  }
  for (size_t i = 0; i < sizeof of_output / sizeof *of_output; i++) {
    *of_output[i] = tgi_working_room(tape, t->outputs, sizeof(double));
  }
  for (claim_way how = 0; how < WAY_COUNT; how++) {
    if (tgi_has_way(s, how)) t->claims[how] = tgi_working_room(tape, t->size, sizeof(double));
  }
  t->frozen = tgi_working_room(tape, t->size, sizeof *t->frozen);
  if (failed(tape)) return false;

  tgi_convert(t->x, TG_F64, data_of(x), x->dtype, t->size);
  tgi_convert(t->y, TG_F64, data_of(base), base->dtype, t->outputs);
  tgi_convert(t->sample, TG_F64, data_of(seen), seen->dtype, t->outputs);
  for (int64_t k = 0; k < t->size; k++) t->frozen[k] = !isfinite(t->x[k]);
  survey_inputs(t);
  choose_weights(t, t->sample);
  t->upstream[0] = NAN;  // unlike any upstream gradient, so that the claims are made
  return tgi_use_upstream(t, t->weights);
}
