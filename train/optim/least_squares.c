// Levenberg-Marquardt. The residuals and each column of the Jacobian are divided by their lengths, so the units of
// neither the data nor the parameters matter; and J^T J, which would lose half the digits, is never formed.
#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/dtype.h"
#include "tapegrad/derivatives.h"
#include "tapegrad/ops.h"
#include "train/optim/fit.h"
#include "train/optim/triangle.h"

static const double FIRST_DAMPING = 0.03, MOST_DAMPING = 1e100;

// A point, and the residuals' linear model there.
typedef struct {
  double *x;
  int64_t residual_count;
  long double length, largest_gradient;
  double *column_lengths;
  triangle model;  // |J u + r|, in those units
} point;

typedef struct {
  fit *fit;
  int64_t n;
  double epsilon;  // of the coarsest type in use
  point here, trial;
  double *longest;  // that each column has lately been: a parameter that has lost its effect is still damped
  bool avoids_plateaus;
  double damping;
  triangle damped;
  double *row, *variances;  // scratch: n + 1 and 2 n
} search;

// A column nearer than this to the span of others is, to rounding, in it.
static double least_pivot(const search *s) { return pow(s->epsilon, 0.8); }
// Two losses that differ by less than this share may be in either order.
static double loss_noise(const search *s) { return pow(s->epsilon, 0.7); }

// ---- The linear model ----

static long double length_of(const double *v, int64_t count, int64_t stride) {
  long double squares = 0;
  for (int64_t i = 0; i < count; i++) squares += (long double)v[i * stride] * v[i * stride];
  return sqrtl(squares);
}

// The residuals at p->x, as a recorded f64 vector. Null on error.
static const node *residuals_at(search *s, point *p) {
  tg_tape *tape = s->fit->tape;
  const node *y = tgi_evaluate_fit(s->fit, p->x, "residual");
  if (!y) return NULL;
  if (y->dtype != TG_F64) s->epsilon = FLT_EPSILON;
  if (!numel_of(y)) tgi_fail(tape, TG_ERROR_SHAPE, "there are no residuals: the shape is %s", SHAPE_TEXT(shape_of(y)));
  KEEP_MODES(tape);
  tape->modes.recording = true;
  const node *r = node_of(tape, tg_cast(tg_reshape(handle_of(tape, y), TG_DIMS(-1)), TG_F64));
  if (!r) return NULL;
  p->residual_count = numel_of(r);
  p->length = length_of(data_of(r), numel_of(r), 1);
  return r;
}

// [residuals, n] of f64. Null on error.
static const node *jacobian_of(const fit *f, const node *r) {
  tg_tape *tape = f->tape;
  KEEP_MODES(tape);
  tape->modes.recording = false;
  SCOPED tg_tensor *blocks = tgi_pool_take(tape, f->count, sizeof *blocks);
  if (!blocks) return NULL;
  for (int i = 0; i < f->count; i++) {
    const tg_tensor slopes = tg_jacobian(handle_of(tape, r), handle_of(tape, f->params[i]));
    blocks[i] = tg_cast(tg_reshape(slopes, TG_DIMS(numel_of(r), numel_of(f->params[i]))), TG_F64);
  }
  return node_of(tape, tg_concat(blocks, f->count, 1));
}

// False on error, or if the Jacobian is not finite.
static bool linearise(search *s, point *p, const node *residuals) {
  const node *jacobian = jacobian_of(s->fit, residuals);
  if (!jacobian) return false;
  const int64_t m = p->residual_count, n = s->n;
  const double *r = data_of(residuals), *slopes = data_of(jacobian);
  p->largest_gradient = 0;
  for (int64_t j = 0; j < n; j++) {
    long double gradient = 0;
    for (int64_t i = 0; i < m; i++) gradient += 2.0L * slopes[i * n + j] * r[i];
    if (!isfinite(gradient)) return false;
    p->largest_gradient = fmaxl(p->largest_gradient, fabsl(gradient));
    p->column_lengths[j] = (double)fminl(DBL_MAX, fmaxl(DBL_TRUE_MIN, length_of(slopes + j, m, n)));
  }
  memset(p->model.at, 0, (size_t)(n * (n + 1)) * sizeof(double));
  for (int64_t i = 0; i < m; i++) {
    for (int64_t j = 0; j < n; j++) s->row[j] = slopes[i * n + j] / p->column_lengths[j];
    s->row[n] = r[i] == 0 ? 0 : (double)(-r[i] / p->length);
    tgi_add_row(p->model, s->row);
  }
  return true;
}

// For the tests of convergence, in which a gradient that is too small for a double must not count as 0.
static double gradient_size(const point *p) {
  return p->largest_gradient > 0 ? fmax((double)p->largest_gradient, DBL_TRUE_MIN) : 0;
}

// The length of the part of the residuals that the parameters could remove: 0 at a minimum.
static long double removable(const point *p) {
  const int64_t n = p->model.n;
  return p->length * length_of(p->model.at + n, n, n + 1);
}

// `damped` becomes here's model, with a row that holds each unknown towards 0 by weights[j].
static void damp(const search *s, const double *weights) {
  memcpy(s->damped.at, s->here.model.at, (size_t)(s->n * (s->n + 1)) * sizeof(double));
  for (int64_t j = 0; j < s->n; j++) {
    memset(s->row, 0, (size_t)(s->n + 1) * sizeof(double));
    s->row[j] = weights[j];
    tgi_add_row(s->damped, s->row);
  }
}

// ---- Steps ----

// Sets trial.x. Returns the share of the loss that the model says it removes, or 0 if it is where `here` is.
static double plan_step(const search *s) {
  const point *here = &s->here;
  double *weights = s->variances, *u = weights + s->n, promised = 0;
  for (int64_t j = 0; j < s->n; j++) {
    const bool adds_nothing = row_of(here->model, j)[j] < least_pivot(s);  // so rounding alone would move it
    weights[j] =
        adds_nothing ? MOST_DAMPING : fmin(MOST_DAMPING, s->damping * (s->longest[j] / here->column_lengths[j]));
  }
  damp(s, weights);
  for (int64_t j = 0; j < s->n; j++) u[j] = row_of(s->damped, j)[s->n];
  for (int64_t j = 0; j < s->n; j++) promised += u[j] * u[j];
  tgi_solve_triangle(s->damped, u);
  bool moves = false;
  for (int64_t j = 0; j < s->n; j++) {
    promised += weights[j] * u[j] * weights[j] * u[j];
    s->trial.x[j] =
        here->x[j] + (weights[j] < MOST_DAMPING ? (double)(u[j] * here->length / here->column_lengths[j]) : 0);
    moves |= s->trial.x[j] != here->x[j];
  }
  return moves ? promised : 0;
}

// Whether a parameter's effect falls far more than the residuals do. From where exp(-rate x) is 0, no slope leads back.
static bool lands_on_plateau(const search *s, double ratio) {
  for (int64_t j = 0; j < s->n; j++) {
    if (s->trial.column_lengths[j] < 0.01 * ratio * s->here.column_lengths[j]) return true;
  }
  return false;
}

typedef enum { TAKEN, TOO_LONG, NO_USE } verdict;

static verdict try_step(search *s) {
  const double promised = plan_step(s);
  if (!(promised > 0)) return NO_USE;
  TEMPORARY_NODES(s->fit->tape);
  const node *r = residuals_at(s, &s->trial);
  if (!r) return NO_USE;
  const double ratio = (double)(s->trial.length / s->here.length), gained = (1 - ratio) * (1 + ratio);
  // The loss is level to rounding when the parameters have only half their digits. The model can tell the rest.
  if (promised < loss_noise(s) && fabs(gained) < loss_noise(s)) {
    if (!linearise(s, &s->trial, r)) return NO_USE;
    const long double before = removable(&s->here), after = removable(&s->trial);
    return after < 0.9 * before || (after > 10 * before && gained >= 0) ? TAKEN : NO_USE;  // the latter, past a kink
  }
  if (!(gained > 1e-4 * promised) || !linearise(s, &s->trial, r)) return TOO_LONG;
  if (s->avoids_plateaus && lands_on_plateau(s, ratio)) return TOO_LONG;
  const double change = fmax(0.1, 1 - pow(2 * gained / promised - 1, 3));  // Nielsen's rule, for the square
  s->damping = fmax(least_pivot(s), s->damping * sqrt(change));
  return TAKEN;
}

// Damps a step more and more until it can be taken. False if none can.
static bool advance(search *s) {
  for (int64_t j = 0; j < s->n; j++) s->longest[j] = fmax(0.75 * s->longest[j], s->here.column_lengths[j]);
  verdict outcome;
  for (int trial = 1; (outcome = try_step(s)) == TOO_LONG && !failed(s->fit->tape); trial++) {
    s->damping *= pow(M_SQRT2, fmin(trial, 6));
  }
  if (outcome != TAKEN) return false;
  const point left = s->here;
  s->here = s->trial;
  s->trial = left;
  return true;
}

static bool begin(search *s) {
  TEMPORARY_NODES(s->fit->tape);
  const node *r = residuals_at(s, &s->here);
  if (r && !(isfinite(s->here.length) && linearise(s, &s->here, r))) {
    tgi_fail(s->fit->tape, TG_ERROR_NOT_FINITE, "%s is not finite at the starting values",
             isfinite(s->here.length) ? "a residual's slope" : "a residual");
  }
  return !failed(s->fit->tape);
}

// When progress ends, caution may be to blame: start afresh with next to none, for as long as that helps.
static void minimise(search *s) {
  s->damping = FIRST_DAMPING;
  for (long double before = INFINITY;; before = s->here.length, s->damping = least_pivot(s)) {
    s->avoids_plateaus = isinf(before);
    memset(s->longest, 0, (size_t)s->n * sizeof(double));
    while (!is_fit_over(s->fit, gradient_size(&s->here))) {
      s->fit->iterations++;
      if (!advance(s)) break;
    }
    if (!(s->here.length < before * (1 - loss_noise(s)))) return;
  }
}

// ---- Standard errors ----

// The diagonal of (J^T J + damping^2)^-1
static void find_variances(const search *s, double damping, double *variances) {
  for (int64_t j = 0; j < s->n; j++) variances[j] = damping;
  damp(s, variances);
  memset(variances, 0, (size_t)s->n * sizeof(double));
  for (int64_t k = 0; k < s->n; k++) {
    memset(s->row, 0, (size_t)s->n * sizeof(double));
    s->row[k] = 1;
    tgi_solve_triangle(s->damped, s->row);
    for (int64_t j = 0; j < s->n; j++) variances[j] += s->row[j] * s->row[j];
  }
}

// sqrt(variance loss / (residuals - rank)). A variance that the least damping holds down is one that the data do not.
static void find_errors(const search *s, double *errors) {
  const double damping = least_pivot(s);
  double *tighter = errors + s->n, undetermined = 0;
  find_variances(s, damping, errors);
  find_variances(s, 2 * damping, tighter);
  for (int64_t j = 0; j < s->n; j++) undetermined += damping * damping * errors[j];
  const double freedom = (double)(s->here.residual_count - s->n) + round(undetermined);
  for (int64_t j = 0; j < s->n; j++) {
    const bool known = freedom > 0 && errors[j] < 1.5 * tighter[j];
    errors[j] = known ? (double)(sqrt(errors[j] / freedom) * s->here.length / s->here.column_lengths[j]) : INFINITY;
  }
}

static tg_tensor standard_errors(const search *s) {
  const fit *f = s->fit;
  int64_t count = 0;
  for (int i = 0; i < f->chosen_count; i++) count += numel_of(f->chosen[i]->node);
  void *data;
  const tg_tensor result = tg_zeros(f->tape, TG_F64, TG_DIMS(count), &data);
  if (!data) return result;
  double *from = s->variances, *to = data;
  find_errors(s, from);
  for (int i = 0, fitted = 0; i < f->chosen_count && fitted < f->count; to += numel_of(f->chosen[i++]->node)) {
    if (f->chosen[i]->node != f->params[fitted]) continue;
    const int64_t size = numel_of(f->params[fitted++]);
    memcpy(to, from, (size_t)size * sizeof(double));
    from += size;
  }
  return result;
}

// ---- The whole fit ----

static bool lay_out(search *s) {
  const int64_t n = s->n;
  double **const vectors[] = {&s->here.x, &s->here.column_lengths, &s->trial.x, &s->trial.column_lengths, &s->longest,
                              &s->row};
  triangle *const triangles[] = {&s->here.model, &s->trial.model, &s->damped};
  enum { VECTORS = sizeof vectors / sizeof *vectors, TRIANGLES = sizeof triangles / sizeof(triangle *) };
  double *next = tgi_fit_memory(s->fit, (double)(n + 1) * (double)(VECTORS + TRIANGLES * n + 2));
  if (!next) return false;
  for (int i = 0; i < VECTORS; i++, next += n + 1) *vectors[i] = next;
  for (int i = 0; i < TRIANGLES; i++, next += n * (n + 1)) *triangles[i] = (triangle){n, next};
  s->variances = next;
  memcpy(s->here.x, s->fit->first, (size_t)n * sizeof(double));
  return true;
}

tg_least_squares_result tg_least_squares(tg_tape *tape, tg_tensor (*residuals)(void *context), void *context,
                                         tg_least_squares_options options) {
  ENTER_UNTRACED(tape);
  AT_EXIT(tgi_close_fit) fit f = {tape, residuals, context, options.max_iterations, options.gradient_tolerance};
  const bool open = tgi_open_fit(&f, options.params, options.param_count);
  search s = {&f, f.length, DBL_EPSILON};
  for (int i = 0; i < f.count; i++) s.epsilon = f.params[i]->dtype == TG_F64 ? s.epsilon : FLT_EPSILON;
  const bool begun = open && lay_out(&s) && begin(&s);
  if (begun) minimise(&s);
  const tg_tensor errors = begun && !failed(tape) ? standard_errors(&s) : invalid(tape);
  if (failed(tape)) return (tg_least_squares_result){TG_LBFGS_ERROR, NAN, NAN, f.iterations, f.evaluations, errors};
  f.outcome = s.here.x;
  return (tg_least_squares_result){tgi_why_fit_stopped(&f, gradient_size(&s.here)),
                                   (double)(s.here.length * s.here.length),
                                   (double)s.here.largest_gradient,
                                   f.iterations,
                                   f.evaluations,
                                   errors};
}
