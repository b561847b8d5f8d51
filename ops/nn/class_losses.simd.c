// Losses over classes, which lie along the last axis: cross-entropy and negative log-likelihood.
#include "engine/simd/dispatch.h"
#include "ops/core/rows.h"

enum { IGNORED = -1 };

// What the fused cross-entropy works on.
typedef struct {
  int64_t rows, classes;
  int64_t counted;        // the rows that are not ignored
  const int64_t *labels;  // [rows]: a class, or IGNORED
  const void *logits;
  double *losses;       // [rows]
  void *slopes;         // [rows, classes]: (softmax - one_hot) / normaliser; null for a constant
  double *normalisers;  // [rows]
  double share;         // in the closure: the gradient of each row's loss
  gradient into;
} class_job;

#if IN_KERNELS

#include "ops/core/row_words.h"

enum { ROWS_AT_ONCE = 32 };

// -ln softmax(x)[label] = (peak - x[label]) + ln(1 + rest). Each step runs over several rows, so that they overlap.
static void cross_entropy_of(const class_job *j, int64_t top, int64_t count) {
  const int64_t classes = j->classes;
  real peaks[ROWS_AT_ONCE] = {0}, logs[ROWS_AT_ONCE] = {0};
  for (int64_t i = 0; i < count; i++) peaks[i] = row_peak((const real *)j->logits + (top + i) * classes, classes, 1);
  for (int64_t row = top; row < top + count; row++) {
    const real *x = (const real *)j->logits + row * classes;
    real *slopes = j->slopes ? (real *)j->slopes + row * classes : NULL;
    const int64_t answer = j->labels[row];
    j->losses[row] = 0;
    if (answer == IGNORED) continue;
    const exponentials e = exponentials_below(peaks[row - top], x, classes, slopes);
    j->losses[row] = (double)e.shift - x[answer];
    logs[row - top] = is_masked_out(e) ? 0 : e.rest;
    if (!slopes) continue;
    slopes[answer] = (slopes[answer] - 1.0) - e.rest;  // exactly -rest, if the label leads
    j->normalisers[row] = normaliser_of(e);
  }
  for (int64_t i = 0; i < count; i += LANES) v_store(logs + i, v_log1p(v_load(logs + i)));
  for (int64_t i = 0; i < count; i++) j->losses[top + i] += logs[i];
}

KERNEL(cross_entropy_rows)(const void *job, int64_t first, int64_t end) {
  for (int64_t top = first; top < end; top += ROWS_AT_ONCE)
    cross_entropy_of(job, top, smaller(ROWS_AT_ONCE, end - top));
}

KERNEL(cross_entropy_gradient_rows)(const void *job, int64_t first, int64_t end) {
  const class_job *j = job;
  const int64_t classes = j->classes;
  const bool add = j->into.add;
  for (int64_t row = first; row < end; row++) {
    const real *slopes = (const real *)j->slopes + row * classes;
    real *to = (real *)j->into.data + row * classes;
    if (j->labels[row] == IGNORED) {
      if (!add) memset(to, 0, (size_t)classes * sizeof *to);
      continue;
    }
    const real factor = j->share * j->normalisers[row];
    FOR_EACH_VECTOR(classes, { v_put_part(to + i, v_load_part(slopes + i, left) * factor, left, add); });
  }
}

#else

#include <inttypes.h>
#include <math.h>

#include "ops/nn/loss.h"
#include "ops/reduce/sum.h"

KERNEL_TABLE(cross_entropy_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(cross_entropy_gradient_rows, const void *, int64_t, int64_t);

typedef struct {
  int64_t ignores, ignored_class;
  void *slopes;  // saved, as in class_job
  double *normalisers;
} class_capture;

static bool is_ignoring(const tg_class_loss_options *options) { return options->ignore || options->ignored_class; }

static class_capture capture_for(const tg_class_loss_options *options) {
  return (class_capture){is_ignoring(options), options->ignored_class};
}

// ---- Labels ----

static bool check_label_shape(tg_tape *tape, const node *scores, const node *target) {
  tg_dims expected = *shape_of(scores);
  expected.count--;
  if (!is_integer(target->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "the target is %s, but class numbers are integers; convert it with tg_cast",
             tg_dtype_name(target->dtype));
  } else if (!tgi_same_shape(&expected, shape_of(target))) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has its classes on the last axis, so it needs class numbers of shape %s, not %s",
             SHAPE_TEXT(shape_of(scores)), SHAPE_TEXT(&expected), SHAPE_TEXT(shape_of(target)));
  }
  return !failed(tape);
}

// Checks y's class numbers, and starts a job with them in scratch memory. False if the tape has failed.
static bool read_labels(tg_tape *tape, const node *y, class_job *job) {
  const node *scores = y->in[0], *target = y->in[1];
  const class_capture *c = capture_of(y);
  int64_t *labels = tgi_scratch(tape, numel_of(target), sizeof *labels);
  if (!labels) return false;
  tgi_convert(labels, TG_I64, data_of(target), target->dtype, numel_of(target));
  job->rows = job->counted = numel_of(target);
  job->classes = shape_of(scores)->at[shape_of(scores)->count - 1];
  job->labels = labels;
  for (int64_t row = 0; row < job->rows; row++) {
    if (c->ignores && labels[row] == c->ignored_class) {
      labels[row] = IGNORED;
      job->counted--;
    } else if (labels[row] < 0 || labels[row] >= job->classes) {
      const tg_dims position = tgi_position(shape_of(target), row);
      tgi_fail(tape, TG_ERROR_INDEX, "label %" PRId64 " at %s is out of range: %s has %" PRId64 " classes, from 0",
               labels[row], SHAPE_TEXT(&position), SHAPE_TEXT(shape_of(scores)), job->classes);
      return false;
    }
  }
  return true;
}

// Which rows are ignored. None, if no class is.
static tg_tensor ignored_rows(tg_tensor labels, const class_capture *c) {
  if (!c->ignores) return TG_NONE;
  return tg_eq(tg_cast(labels, TG_I64), tg_constant(labels.tape, TG_I64, TG_NO_DIMS, &c->ignored_class));
}

static tg_tensor zero_where(tg_tensor ignored, tg_tensor x) {
  return is_none(ignored) ? x : tg_masked_fill(x, ignored, 0);
}

static tg_tensor mean_of_counted(tg_tensor losses, tg_tensor ignored) {
  if (is_none(ignored)) return tg_mean(losses);
  return tg_div(tg_sum(losses), tg_sum(tg_cast(tg_logical_not(ignored), tg_dtype_of(losses))));
}

// ---- Each row's negative log-likelihood: -x[label], or 0 if it is ignored ----

static void nll_shape(tg_tape *tape, node *y) {
  if (check_label_shape(tape, y->in[0], y->in[1])) tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[1]));
}

static void nll_forward(tg_tape *tape, node *y) {
  class_job job;
  if (!read_labels(tape, y, &job)) return;
  for (int64_t row = 0; row < job.rows; row++) {
    const int64_t label = job.labels[row];
    const double loss = label == IGNORED ? 0 : -real_at(data_of(y->in[0]), y->dtype, row * job.classes + label);
    put_real((gradient){data_of(y), false}, y->dtype, row, loss);
  }
}

static void nll_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  class_job job;
  if (!read_labels(tape, y, &job)) return;
  const gradient to = {tgi_ready_to_add(into[0], y->in[0]), true};
  for (int64_t row = 0; row < job.rows; row++) {
    const int64_t label = job.labels[row];
    if (label != IGNORED) put_real(to, y->dtype, row * job.classes + label, -real_at(grad, y->dtype, row));
  }
}

static tg_tensor nll_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  (void)tape;
  const tg_tensor ignored = ignored_rows(in[1], capture_of(y));
  const tg_tensor places = tg_unsqueeze(zero_where(ignored, in[1]), -1);
  return zero_where(ignored, tg_neg(tg_reshape(tg_gather(in[0], -1, places), *shape_of(y))));
}

#define OF_LABELS \
  .capture_size = sizeof(class_capture), .reads = INPUT(1), .unpromoted = INPUT(1), .refuses_values = true

OPERATION(nll_loss_op) = {.name = "nll_loss",
                          .shape = nll_shape,
                          .forward = nll_forward,
                          .backward = nll_backward,
                          .definition = nll_definition,
                          OF_LABELS};

static tg_tensor nll_of_rows(tg_tensor x, tg_tensor labels, class_capture c) {
  const class_capture unsaved = {c.ignores, c.ignored_class};
  return tgi_record(x.tape, &nll_loss_op, (const tg_tensor[]){x, labels}, 2, &unsaved);
}

// ---- The mean cross-entropy with class numbers and no smoothing ----

static void cross_entropy_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  class_capture *c = capture_of(y);
  c->slopes = c->normalisers = NULL;
  if (!check_label_shape(tape, x, y->in[1]) || !tgi_give_value(tape, y, x->dtype, &tgi_scalar_shape)) return;
  if (y->needs_grad && tgi_give_saved(tape, y, &c->slopes, numel_of(x), size_of(x->dtype)))
    tgi_give_saved(tape, y, &c->normalisers, numel_of(y->in[1]), sizeof *c->normalisers);
}

static void cross_entropy_forward(tg_tape *tape, node *y) {
  const class_capture *c = capture_of(y);
  class_job job = {.logits = data_of(y->in[0]), .slopes = c->slopes, .normalisers = c->normalisers};
  job.losses = read_labels(tape, y, &job) ? tgi_scratch(tape, job.rows, sizeof *job.losses) : NULL;
  if (!job.losses) return;
  tgi_share(DISPATCH(cross_entropy_rows, tape, y->dtype), &job, job.rows, 25 + 0.5 * (double)job.classes);
  double mean = 0;
  tgi_sum_floats(tape, TG_F64, job.losses, &TG_DIMS(job.rows), 1, 1, (double)job.counted, (gradient){&mean, false});
  tgi_write(data_of(y), y->dtype, 0, mean);
}

static void cross_entropy_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const class_capture *c = capture_of(y);
  class_job job = {.slopes = c->slopes, .normalisers = c->normalisers, .into = into[0]};
  if (!read_labels(tape, y, &job)) return;
  job.share = real_at(grad, y->dtype, 0) / (double)job.counted;
  tgi_share(DISPATCH(cross_entropy_gradient_rows, tape, y->dtype), &job, job.rows, 3 + 0.15 * (double)job.classes);
}

static tg_tensor cross_entropy_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  (void)tape;
  const class_capture *c = capture_of(y);
  const tg_tensor losses = nll_of_rows(tg_log_softmax(in[0], -1), in[1], *c);
  return mean_of_counted(losses, ignored_rows(in[1], c));
}

OPERATION(cross_entropy_op) = {.name = "cross_entropy",
                               .shape = cross_entropy_shape,
                               .forward = cross_entropy_forward,
                               .backward = cross_entropy_backward,
                               .definition = cross_entropy_definition,
                               OF_LABELS};

// ---- Public functions ----

// The node of the scores. Null if the tape has failed, or fails now.
static const node *check_scores(tg_tape *tape, tg_tensor scores, const tg_class_loss_options *options) {
  const node *x = node_of(tape, scores);
  if (x && shape_of(x)->count == 0) tgi_fail(tape, TG_ERROR_SHAPE, "shape [] has no last axis to hold the classes");
  if (!(options->label_smoothing >= 0 && options->label_smoothing <= 1)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "label_smoothing is %g; use 0 to 1", options->label_smoothing);
  }
  return failed(tape) ? NULL : x;
}

// The mean of -sum target ln softmax(logits), where a class of probability 0 adds nothing even if its logit is -inf.
static tg_tensor against_probabilities(tg_tape *tape, tg_tensor logits, tg_tensor target,
                                       const tg_class_loss_options *options) {
  if (is_ignoring(options)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "a class can be ignored only if the target is class numbers");
  }
  const loss_pair pair = tgi_loss_pair(tape, logits, target, "; class numbers must have an integer type");
  if (failed(tape)) return invalid(tape);
  const tg_dims shape = tg_shape(logits);
  const double smoothing = options->label_smoothing, classes = (double)shape.at[shape.count - 1];
  const tg_tensor weights =
      smoothing ? tg_add_scalar(tg_mul_scalar(pair.target, 1 - smoothing), smoothing / classes) : pair.target;
  const tg_tensor terms = tgi_mul_or_zero(weights, tg_log_softmax(pair.prediction, -1));
  return mean_loss(tg_neg(tg_sum_over(terms, TG_DIMS(-1), false)), pair);
}

tg_tensor tg_cross_entropy_with(tg_tensor logits, tg_tensor target, tg_class_loss_options options) {
  tg_tape *tape = TAPE_OF(logits, target);
  ENTER(tape);
  const node *x = check_scores(tape, logits, &options), *labels = node_of(tape, target);
  if (!x || !labels) return invalid(tape);
  if (is_float(labels->dtype)) return against_probabilities(tape, logits, target, &options);
  if (options.label_smoothing == 0) {
    const class_capture c = capture_for(&options);
    return tgi_run(tape, &cross_entropy_op, (const tg_tensor[]){logits, target}, 2, &c);
  }
  const tg_tensor log_probabilities = tg_log_softmax(tg_cast(logits, real_type(x->dtype)), -1);
  return tg_cast(tg_nll_loss_with(log_probabilities, target, options), float_result(x->dtype));
}

tg_tensor tg_cross_entropy(tg_tensor logits, tg_tensor target) {
  ENTER(TAPE_OF(logits, target));
  return tg_cross_entropy_with(logits, target, (tg_class_loss_options){0});
}

tg_tensor tg_nll_loss_with(tg_tensor log_probabilities, tg_tensor target, tg_class_loss_options options) {
  tg_tape *tape = TAPE_OF(log_probabilities, target);
  ENTER(tape);
  const node *scores = check_scores(tape, log_probabilities, &options);
  if (!scores) return invalid(tape);
  const class_capture c = capture_for(&options);
  const double smoothing = options.label_smoothing;
  const tg_tensor x = tg_cast(log_probabilities, real_type(scores->dtype));
  tg_tensor losses = nll_of_rows(x, target, c);
  const tg_tensor ignored = ignored_rows(target, &c);
  if (smoothing) {
    const tg_tensor spread = tg_mul_scalar(tg_mean_over(x, TG_DIMS(-1), false), -smoothing);
    losses = zero_where(ignored, smoothing == 1 ? spread : tg_add(tg_mul_scalar(losses, 1 - smoothing), spread));
  }
  return tg_cast(mean_of_counted(losses, ignored), float_result(scores->dtype));
}

tg_tensor tg_nll_loss(tg_tensor log_probabilities, tg_tensor target) {
  ENTER(TAPE_OF(log_probabilities, target));
  return tg_nll_loss_with(log_probabilities, target, (tg_class_loss_options){0});
}

#endif
