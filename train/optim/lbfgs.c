// L-BFGS over liblbfgs, which sees the parameters as one vector of doubles.
#include <lbfgs.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "engine/support/options.h"
#include "engine/variable.h"
#include "grad/backward.h"
#include "grad/replay.h"
#include "tapegrad/optimizers.h"

// Some builds of liblbfgs need a length that is a multiple of 16. It keeps 2 history + 4 vectors.
enum { LENGTH_STEP = 16, MOST_HISTORY = 1000, OWN_VECTORS = 3, LIBRARY_VECTORS = 4 };

typedef struct {
  tg_tape *tape;
  tg_tensor (*loss)(void *context);
  void *context;
  tg_lbfgs_options options;
  tg_mark mark;
  random_stream random;

  int count;
  node **params;
  void **grads;
  int length;
  double *first, *best, *trial;
  tg_lbfgs_result result;  // at `best`
} search;

static void set_params(const search *s, const double *x) {
  for (int i = 0; i < s->count; x += numel_of(s->params[i++])) {
    tgi_convert(data_of(s->params[i]), s->params[i]->dtype, x, TG_F64, numel_of(s->params[i]));
    note_overwrite(s->tape, variable_of(s->params[i]));
  }
}

static const node *call_loss(search *s) {
  tg_tape *tape = s->tape;
  tg_tensor loss;
  {
    USER_CODE(tape, &s->random);
    tape->modes.recording = true;
    loss = s->loss(s->context);
  }
  const node *y = node_of(tape, loss);
  if (y && tgi_check_loss(tape, y) && !y->needs_grad) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the loss is a constant; compute it from the parameters, inside the function");
  }
  return failed(tape) ? NULL : y;
}

// The loss at the parameters' values, with its gradient in g. NaN on failure.
static double loss_and_gradient(search *s, double *g) {
  const node *y = call_loss(s);
  if (!y) return NAN;
  double one;
  tgi_write(&one, real_type(y->dtype), 0, 1);
  if (!tgi_sweep(s->tape, y, &one, s->params, s->count, 0, s->grads)) return NAN;
  for (int i = 0; i < s->count; g += numel_of(s->params[i++])) {
    if (s->grads[i]) tgi_convert(g, TG_F64, s->grads[i], real_type(s->params[i]->dtype), numel_of(s->params[i]));
    tgi_pool_give(s->tape, s->grads[i]);
  }
  return tgi_read(data_of(y), y->dtype, 0);
}

// An infinite loss makes the line search back off. After an error that is all it gets, so it soon gives up.
static double evaluate(void *instance, const double *x, double *g, int length, double step) {
  (void)step;
  search *s = instance;
  memset(g, 0, (size_t)length * sizeof *g);
  if (failed(s->tape)) return INFINITY;
  set_params(s, x);
  const double loss = loss_and_gradient(s, g);
  tg_tape_rewind(s->tape, s->mark);
  double largest = 0;
  for (int i = 0; i < length; i++) largest = isfinite(g[i]) ? fmax(largest, fabs(g[i])) : INFINITY;
  const bool usable = isfinite(loss) && isfinite(largest);
  if (s->result.evaluations++ == 0 && !usable) {
    tgi_fail(s->tape, TG_ERROR_NOT_FINITE, "the %s is not finite at the starting values",
             isfinite(loss) ? "gradient" : "loss");
  }
  if (!usable) return INFINITY;
  if (loss < s->result.loss || (loss == s->result.loss && largest < s->result.largest_gradient)) {
    memcpy(s->best, x, (size_t)length * sizeof *x);
    s->result.loss = loss;
    s->result.largest_gradient = largest;
  }
  return loss;
}

static bool is_done(const search *s) {
  return failed(s->tape) || s->result.largest_gradient <= s->options.gradient_tolerance ||
         s->result.iterations >= s->options.max_iterations;
}

static int after_iteration(void *instance, const double *x, const double *g, double loss, double x_norm, double g_norm,
                           double step, int length, int iteration, int trials) {
  (void)x, (void)g, (void)loss, (void)x_norm, (void)g_norm, (void)step, (void)length, (void)iteration, (void)trials;
  search *s = instance;
  s->result.iterations++;
  return is_done(s);
}

// When a line search fails, the history may be to blame: start afresh from the best point, for as long as that helps.
static void descend(search *s) {
  lbfgs_parameter_t settings;
  lbfgs_parameter_init(&settings);
  settings.m = s->options.history;
  settings.epsilon = 0;
  settings.linesearch = LBFGS_LINESEARCH_BACKTRACKING_WOLFE;  // the default search cannot take an infinite loss
  settings.max_linesearch = 100;
  settings.min_step = 0;
  settings.max_step = INFINITY;
  double before;
  do {
    before = s->result.loss;
    memcpy(s->trial, s->best, (size_t)s->length * sizeof *s->best);
    if (lbfgs(s->length, s->trial, NULL, evaluate, after_iteration, s, &settings) == LBFGSERR_OUTOFMEMORY) {
      tgi_fail(s->tape, TG_ERROR_MEMORY, "out of memory for the history");
    }
    if (!is_done(s)) s->result.iterations++;  // the one whose line search failed
  } while (!is_done(s) && s->result.loss < before);
  s->result.stop = s->result.largest_gradient <= s->options.gradient_tolerance ? TG_LBFGS_SMALL_GRADIENT
                   : s->result.loss < before                                   ? TG_LBFGS_ITERATION_LIMIT
                                                                               : TG_LBFGS_NO_LOWER_LOSS;
}

static void minimise(search *s) {
  int64_t elements = 0;
  for (int i = 0; i < s->count; i++) elements += numel_of(s->params[i]);
  if (elements == 0 || elements > INT_MAX / LENGTH_STEP) {
    tgi_fail(s->tape, TG_ERROR_ARGUMENT, "it takes 1 to %d elements that are not frozen, not %lld",
             INT_MAX / LENGTH_STEP, (long long)elements);
    return;
  }
  s->length = (int)ceil_div(elements, LENGTH_STEP) * LENGTH_STEP;
  // Room for liblbfgs's own vectors is taken too, and never touched, so that the memory limit counts them.
  const size_t vector_bytes = (size_t)s->length * sizeof(double);
  const size_t bytes = (OWN_VECTORS + LIBRARY_VECTORS + 2 * (size_t)s->options.history) * vector_bytes;
  double *vectors = tgi_allocate(s->tape, bytes);
  if (!vectors) return;
  s->first = memset(vectors, 0, vector_bytes);
  s->best = s->first + s->length;
  s->trial = s->best + s->length;
  for (int64_t i = 0, at = 0; i < s->count; at += numel_of(s->params[i++])) {
    tgi_convert(s->first + at, TG_F64, data_of(s->params[i]), s->params[i]->dtype, numel_of(s->params[i]));
  }
  memcpy(s->best, s->first, vector_bytes);
  descend(s);
  set_params(s, failed(s->tape) ? s->first : s->best);
  tgi_release(s->tape, vectors, bytes);
}

static void check_arguments(const search *s) {
  if (!s->loss) tgi_fail(s->tape, TG_ERROR_ARGUMENT, "the loss function is null");
  tgi_check_option(s->tape, "max_iterations", s->options.max_iterations, ABOVE_ZERO);
  tgi_check_option(s->tape, "gradient_tolerance", s->options.gradient_tolerance, AT_LEAST_ZERO);
  if (s->options.history < 1 || s->options.history > MOST_HISTORY) {
    tgi_fail(s->tape, TG_ERROR_ARGUMENT, "history is %d, but must be from 1 to %d", s->options.history, MOST_HISTORY);
  }
}

tg_lbfgs_result tg_lbfgs(tg_tape *tape, tg_tensor (*loss)(void *context), void *context, tg_lbfgs_options options) {
  ENTER(tape);
  if (!options.max_iterations) options.max_iterations = 1000;
  if (!options.history) options.history = 20;
  search s = {tape, loss, context, options, tg_tape_mark(tape), .result = {TG_LBFGS_ERROR, INFINITY, INFINITY}};
  check_arguments(&s);
  variable **chosen = tgi_chosen_variables(tape, options.params, &options.param_count);
  if (chosen) {
    s.random = tape->random;
    s.params = tgi_pool_take(tape, options.param_count, sizeof(node *));
    s.grads = tgi_pool_take(tape, options.param_count, sizeof(void *));
    for (int i = 0; s.params && i < options.param_count; i++) {
      if (chosen[i]->node->needs_grad) s.params[s.count++] = chosen[i]->node;
    }
    if (s.params && s.grads) minimise(&s);
    tgi_pool_give(tape, s.grads);
    tgi_pool_give(tape, s.params);
    tgi_pool_give(tape, chosen);
  }
  return failed(tape) ? (tg_lbfgs_result){TG_LBFGS_ERROR, NAN, NAN, s.result.iterations, s.result.evaluations}
                      : s.result;
}
