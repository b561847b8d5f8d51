#include "grad/check/trial.h"

#include <string.h>

#include "grad/replay.h"
#include "ops/core/registry.h"

enum { SHAKES = 5 };

static const char *input_name(const trial *t) {
  return t->of->input_names && is_of_one_input(t) ? t->of->input_names[t->range.first] : NULL;
}

void tgi_end_trial(const trial *t, tg_verdict verdict) {
  tg_check_report *r = t->found;
  const subject *root = root_of(t->of);
  r->verdict = verdict;
  r->input = t->range.first;
  r->order = t->of->order;
  if (root->node) APPEND(r->op, "%s", root->node->op->name);
  APPEND(r->message, "%s", tgi_subject_name(root).text);
  if (r->order > 1) APPEND(r->message, ", order %d", r->order);
  if (r->input >= root->count) {
    APPEND(r->message, ", by the upstream gradient");
  } else if (is_of_one_input(t)) {
    APPEND(r->message, ", input %d", r->input);
  }
  if (input_name(t)) APPEND(r->message, " (%.60s)", input_name(t));
  APPEND(r->message, ": ");
}

void tgi_say_element(const trial *t, int64_t k) {
  tg_check_report *r = t->found;
  if (!is_of_one_input(t)) return;
  r->position = tgi_position(input_shape(t), k);
  if (r->position.count)
    APPEND(r->message, " at %.60s%s", input_name(t) ? input_name(t) : "", SHAPE_TEXT(&r->position));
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
    tgi_end_trial(t, TG_CHECK_FAILED);
    APPEND(t->found->message, "its gradient fails: %.600s", tgi_cause(tape));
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

// Unless the whole gradient is saturated, its largest element shows the size of the terms, however small a mean makes
// it.
static void survey_claims(trial *t) {
  const double *claim = t->claims[best_way(t)];
  double largest = 0, weights = 0;
  t->usual_claim = 0;
  for (int64_t k = 0; k < t->size; k++) {
    if (!isfinite(claim[k])) continue;
    t->usual_claim += fabs(claim[k]) / (double)t->size;
    largest = greater(largest, fabs(claim[k]));
  }
  for (int64_t j = 0; j < t->outputs; j++) weights += fabs(t->upstream[j]);
  t->largest_term = t->usual_claim * (double)t->size < weights / 10 ? INFINITY : 128 * largest;
}

bool tgi_use_upstream(trial *t, double *values) {
  const size_t bytes = (size_t)t->outputs * sizeof *values;
  round_upstream(t, values);
  if (memcmp(values, t->upstream, bytes) == 0) return is_open(t) && t->claims[STORED];
  memcpy(t->upstream, values, bytes);
  t->unrest_of = WAY_COUNT;
  root_sum weight = {0};
  for (int64_t j = 0; j < t->outputs; j++) {
    if (values[j] != 0) add_square(&weight, values[j] * greater(1, fabs(t->y[j])));
  }
  t->usual_weight = weight.scale * sqrt(weight.sum / (double)t->outputs);
  for (claim_way how = 0; how < WAY_COUNT && is_open(t); how++) {
    if (!t->claims[how]) continue;
    if (how == ADDED) memcpy(t->claims[how], t->claims[STORED], (size_t)t->size * sizeof(double));
    if (!tgi_claim(t->of, how, t->range, t->upstream, false, t->claims[how])) give_up_way(t, how);
  }
  if (!is_open(t) || !t->claims[STORED]) return false;
  survey_claims(t);
  return true;
}

// Widens t->unrest to the spread of several claims. Shaken ones are compared only with each other, so that a closure
// that is wrong at one exact value is not excused by being right beside it.
static void add_spread(trial *t, claim_way how, bool shaken) {
  double *first = t->point;
  for (int64_t k = 0; k < t->size; k++) first[k] = shaken ? NAN : t->claims[how][k];
  for (int round = 1; round <= SHAKES; round++) {
    // Scaling the upstream gradient changes nothing but how each sum and product rounds. A user's closure has
    // been found linear, and may round to a narrower type inside, so its scales are far apart.
    const double scale = 1 + round * M_SQRT2 * (t->of->node && t->of->is_opaque ? 0x1p-4 : 0x1p-13);
    for (int64_t j = 0; j < t->outputs; j++) t->sample[j] = t->upstream[j] * scale;
    memcpy(t->idle, t->claims[how], (size_t)t->size * sizeof(double));
    if (!tgi_claim(t->of, how, t->range, t->sample, shaken, t->idle)) {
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
    const double most = t->of->reference ? INFINITY : 0.03 * greater(1, fabs(t->y[j]));
    if (!isfinite(t->y[j]) || !(fabs(seen[j] - t->y[j]) < most)) {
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
    const bool is_tried = i >= t->range.first && i < t->range.end;
    for (int64_t k = 0; is_float(x->dtype) && k < numel_of(x); k++) {
      const double value = tgi_read(data_of(x), x->dtype, k), size = fabs(value);
      const bool is_mask = value == -INFINITY && (is_tried || !x->needs_grad);
      t->has_mask |= is_mask;
      t->has_undefined_input |= !isfinite(value) && !is_mask;
      if (size > most && isfinite(size)) most = size;
      if (size > t->gain && isfinite(size) && !is_tried && !is_elementwise) t->gain = size;
      if (size < least && size > 0) least = size;
    }
  }
  t->extremity = fmax(log2(most), -log2(least));
}

bool tgi_start_trial(trial *t, subject *s, input_range range, tg_check_report *found) {
  tg_tape *tape = s->check->tape;
  const node *base = node_at(tape, s->base.index), *seen = node_at(tape, s->seen.index);
  *found = (tg_check_report){TG_CHECK_PASSED};
  *t = (trial){s, s->check, found, range, tgi_read_inputs(s, range, NULL), numel_of(base)};
  if (!t->size || !t->outputs) return false;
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

  tgi_read_inputs(s, range, t->x);
  tgi_convert(t->y, TG_F64, data_of(base), base->dtype, t->outputs);
  tgi_convert(t->sample, TG_F64, data_of(seen), seen->dtype, t->outputs);
  for (int64_t k = 0; k < t->size; k++) {
    t->frozen[k] = !isfinite(t->x[k]);
    t->usual_size += (fabs(t->x[k]) < 1 ? fabs(t->x[k]) : 1) / (double)t->size;
  }
  if (t->usual_size == 0) t->usual_size = 1;
  survey_inputs(t);
  choose_weights(t, t->sample);
  t->upstream[0] = NAN;  // unlike any upstream gradient, so that the claims are made
  return tgi_use_upstream(t, t->weights);
}
