// L-BFGS. Gradients are divided by their largest element before any product, so the loss's scale does not matter.
#include <math.h>
#include <string.h>

#include "engine/dtype.h"
#include "grad/backward.h"
#include "train/optim/fit.h"

enum { DEFAULT_HISTORY = 20, MOST_HISTORY = 1000, MOST_TRIALS = 100, MOST_IDLE_STEPS = 10 };

typedef struct {
  double *x, *g;
  double loss, largest;  // both infinite if either is not finite
} point;

// A step s and the change y in the gradient, each divided by its largest element.
typedef struct {
  double *s, *y;
  double s_size, y_size, s_dot_y;
  double share;  // of y in the gradient, while a direction is being found
} lesson;

typedef struct {
  fit *fit;
  int64_t n;
  void **grads;
  point here, trial, best;
  double *direction;
  lesson *lessons;  // newest first
  int history, kept;
  int idle_steps;  // since `best` last changed
} search;

// ---- Vectors ----

// Infinite if any element is not finite.
static double largest_of(const double *v, int64_t n) {
  double largest = 0;
  for (int64_t i = 0; i < n; i++) {
    if (!(fabs(v[i]) <= largest)) largest = isnan(v[i]) ? INFINITY : fabs(v[i]);
  }
  return largest;
}

static double dot(const double *a, const double *b, int64_t n) {
  double sums[4] = {0};
  int64_t i = 0;
  for (; i + 4 <= n; i += 4) {
#pragma GCC unroll 4
    for (int j = 0; j < 4; j++) sums[j] += a[i + j] * b[i + j];
  }
  for (; i < n; i++) sums[0] += a[i] * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

static void add_multiple(double *to, double factor, const double *v, int64_t n) {
  for (int64_t i = 0; i < n; i++) to[i] += factor * v[i];
}

// to = (a - b) / its largest element, which is returned.
static double unit_difference(double *to, const double *a, const double *b, int64_t n) {
  for (int64_t i = 0; i < n; i++) to[i] = a[i] - b[i];
  const double size = largest_of(to, n);
  for (int64_t i = 0; i < n; i++) to[i] /= size;
  return size;
}

// ---- Points ----

static void copy_point(point *to, const point *from, int64_t n) {
  *to = (point){memcpy(to->x, from->x, (size_t)n * sizeof(double)), memcpy(to->g, from->g, (size_t)n * sizeof(double)),
                from->loss, from->largest};
}

// The loss at p->x, with its gradient in p->g. NaN on failure.
static double loss_and_gradient(const search *s, const point *p) {
  fit *f = s->fit;
  TEMPORARY_NODES(f->tape);
  const node *y = tgi_evaluate_fit(f, p->x, "loss");
  if (!y || !tgi_check_loss(f->tape, y)) return NAN;
  double one, *g = memset(p->g, 0, (size_t)s->n * sizeof *g);
  tgi_write(&one, real_type(y->dtype), 0, 1);
  if (!tgi_sweep(f->tape, y, &one, f->params, f->count, 0, s->grads)) return NAN;
  for (int i = 0; i < f->count; g += numel_of(f->params[i++])) {
    if (s->grads[i]) tgi_convert(g, TG_F64, s->grads[i], real_type(f->params[i]->dtype), numel_of(f->params[i]));
    tgi_pool_give(f->tape, s->grads[i]);
  }
  return tgi_read(data_of(y), y->dtype, 0);
}

static void evaluate(search *s, point *p) {
  const double loss = loss_and_gradient(s, p);
  p->largest = isfinite(loss) ? largest_of(p->g, s->n) : INFINITY;
  p->loss = isfinite(p->largest) ? loss : INFINITY;
  if (p->loss < s->best.loss || (p->loss == s->best.loss && p->largest < s->best.largest)) {
    copy_point(&s->best, p, s->n);
    s->idle_steps = 0;
  } else if (s->fit->evaluations == 1) {
    tgi_fail(s->fit->tape, TG_ERROR_NOT_FINITE, "the %s is not finite at the starting values",
             isfinite(loss) ? "gradient" : "loss");
  }
}

// ---- One iteration ----

// -H g, by the two-loop recursion. With no lessons, a step of length 1 downhill.
static void find_direction(search *s) {
  const int64_t n = s->n;
  const double size = s->here.largest;
  double *d = s->direction;
  for (int64_t i = 0; i < n; i++) d[i] = -s->here.g[i] / size;
  for (lesson *l = s->lessons; l < s->lessons + s->kept; l++) {
    l->share = dot(l->s, d, n) / l->s_dot_y;
    add_multiple(d, -l->share, l->y, n);
  }
  const lesson *last = s->lessons;
  const double scale = s->kept ? last->s_size * (size / last->y_size) * last->s_dot_y / dot(last->y, last->y, n)
                               : 1 / sqrt(dot(d, d, n));
  for (int64_t i = 0; i < n; i++) d[i] *= scale;
  for (int i = s->kept - 1; i >= 0; i--) {
    const lesson *l = &s->lessons[i];
    add_multiple(d, l->s_size * (size / l->y_size) * l->share - dot(l->y, d, n) / l->s_dot_y, l->s, n);
  }
}

// A place on the line. The rise from `here`, and its slope, are in units of here's largest gradient.
typedef struct {
  double step, rise, slope;
} place;

static place place_of(const search *s, const point *p, double step) {
  place at = {step, (p->loss - s->here.loss) / s->here.largest};
  for (int64_t i = 0; isfinite(p->loss) && i < s->n; i++) at.slope += p->g[i] / s->here.largest * s->direction[i];
  return at;
}

// Until the step is bracketed it changes by `stride`, which grows so that any size is soon reached.
static double next_step(place near, place far, double stride) {
  if (isinf(far.step)) return near.step * stride;
  if (near.step > 0 && far.step > 8 * near.step) return sqrt(near.step) * sqrt(far.step);
  const double width = far.step - near.step, fall = -near.slope * width;
  if (!isfinite(far.rise)) return near.step + width / (near.step > 0 ? 2 : stride);
  const double vertex = fall / (2 * (far.rise - near.rise + fall));  // of the parabola through both
  return near.step + width * fmin(0.5, fmax(vertex, near.step > 0 ? 0.1 : 1 / (stride * stride)));
}

// Looks for a `trial` that meets Wolfe's conditions. Where rounding leaves the loss level, the slope alone decides.
static bool search_line(search *s) {
  const place start = place_of(s, &s->here, 0);
  if (!(start.slope < 0 && isfinite(start.slope))) return false;
  place near = start, far = {INFINITY};
  double step = 1;
  for (int trial = 0; trial < MOST_TRIALS && step > 0 && isfinite(step) && !failed(s->fit->tape); trial++) {
    for (int64_t i = 0; i < s->n; i++) s->trial.x[i] = s->here.x[i] + step * s->direction[i];
    evaluate(s, &s->trial);
    const place at = place_of(s, &s->trial, step);
    const bool falls =
        s->trial.loss == s->here.loss ? at.slope <= -0.8 * start.slope : at.rise <= 1e-4 * step * start.slope;
    if (falls && at.slope >= 0.9 * start.slope) return true;
    *(falls ? &near : &far) = at;
    if (far.step < near.step * (near.rise < 0 ? 1.001 : 2)) break;
    step = next_step(near, far, ldexp(4, trial));
  }
  return false;
}

static void move_to_trial(search *s) {
  lesson l = s->lessons[s->history - 1];
  l.s_size = unit_difference(l.s, s->trial.x, s->here.x, s->n);
  l.y_size = unit_difference(l.y, s->trial.g, s->here.g, s->n);
  l.s_dot_y = dot(l.s, l.y, s->n);
  memmove(s->lessons + 1, s->lessons, (size_t)(s->history - 1) * sizeof l);
  s->lessons[0] = l;
  s->kept = l.s_dot_y > 0 ? s->kept + (s->kept < s->history) : 0;  // only rounding or overflow can make it not
  const point left = s->here;
  s->here = s->trial;
  s->trial = left;
}

// ---- The whole search ----

// When progress ends, the history may be to blame: start afresh from the best point, for as long as that helps.
static void minimise(search *s) {
  evaluate(s, &s->here);
  for (double before = INFINITY; s->best.loss < before;) {
    before = s->best.loss;
    copy_point(&s->here, &s->best, s->n);
    s->kept = s->idle_steps = 0;
    while (!is_fit_over(s->fit, s->best.largest) && s->idle_steps++ < MOST_IDLE_STEPS) {
      s->fit->iterations++;
      find_direction(s);
      if (!search_line(s)) break;
      move_to_trial(s);
    }
  }
}

static bool lay_out(search *s) {
  double **const own[] = {&s->here.x, &s->here.g, &s->trial.x, &s->trial.g, &s->best.x, &s->best.g, &s->direction};
  const int count = sizeof own / sizeof *own;
  double *next = tgi_fit_memory(s->fit, (double)s->n * (count + 2 * s->history));
  if (!next) return false;
  for (int i = 0; i < count; i++, next += s->n) *own[i] = next;
  for (int i = 0; i < s->history; i++, next += 2 * s->n) s->lessons[i] = (lesson){next, next + s->n};
  memcpy(s->here.x, s->fit->first, (size_t)s->n * sizeof(double));
  return true;
}

tg_lbfgs_result tg_lbfgs(tg_tape *tape, tg_tensor (*loss)(void *context), void *context, tg_lbfgs_options options) {
  ENTER_UNTRACED(tape);
  AT_EXIT(tgi_close_fit) fit f = {tape, loss, context, options.max_iterations, options.gradient_tolerance};
  const int history = options.history ? options.history : DEFAULT_HISTORY;
  if (history < 1 || history > MOST_HISTORY) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "history is %d, but must be from 1 to %d", history, MOST_HISTORY);
  }
  SCOPED void **grads =
      tgi_open_fit(&f, options.params, options.param_count) ? tgi_pool_take(tape, f.count, sizeof(void *)) : NULL;
  SCOPED lesson *lessons = grads ? tgi_pool_take(tape, history, sizeof *lessons) : NULL;
  search s = {
      &f, f.length, grads, .best = {.loss = INFINITY, .largest = INFINITY}, .lessons = lessons, .history = history};
  if (lessons && lay_out(&s)) minimise(&s);
  if (failed(tape)) return (tg_lbfgs_result){TG_LBFGS_ERROR, NAN, NAN, f.iterations, f.evaluations};
  f.outcome = s.best.x;
  return (tg_lbfgs_result){tgi_why_fit_stopped(&f, s.best.largest), s.best.loss, s.best.largest, f.iterations,
                           f.evaluations};
}
