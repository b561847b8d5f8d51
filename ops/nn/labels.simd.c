// The two operations that read class numbers: each row's negative log-likelihood, and the fused cross-entropy.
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

#include "ops/core/c_writer.h"
#include "ops/core/run.h"
#include "ops/nn/labels.h"
#include "ops/reduce/sum.h"

KERNEL_TABLE(cross_entropy_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(cross_entropy_gradient_rows, const void *, int64_t, int64_t);

typedef struct {
  ignoring ignored;
  void *slopes;  // saved, as in class_job
  double *normalisers;
} class_capture;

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
  const ignoring *ignored = capture_of(y);
  int64_t *labels = tgi_scratch(tape, numel_of(target), sizeof *labels);
  if (!labels) return false;
  tgi_convert(labels, TG_I64, data_of(target), target->dtype, numel_of(target));
  job->rows = job->counted = numel_of(target);
  job->classes = shape_of(scores)->at[shape_of(scores)->count - 1];
  job->labels = labels;
  for (int64_t row = 0; row < job->rows; row++) {
    if (ignored->is_on && labels[row] == ignored->label) {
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

tg_tensor tgi_ignored_rows(tg_tensor labels, ignoring ignored) {
  return ignored.is_on ? tg_eq(labels, tg_constant(labels.tape, TG_I64, TG_NO_DIMS, &ignored.label)) : TG_NONE;
}

tg_tensor tgi_mean_of_counted(tg_tensor losses, tg_tensor ignored) {
  if (is_none(ignored)) return tg_mean(losses);
  const tg_tensor counted = tg_sum(tg_cast(tg_logical_not(ignored), tg_dtype_of(losses)));
  return tg_div(tg_sum(losses), counted);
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
  const tg_tensor ignored = tgi_ignored_rows(in[1], *(const ignoring *)capture_of(y));
  const tg_tensor places = tg_unsqueeze(zero_where(ignored, in[1]), -1);
  return zero_where(ignored, tg_neg(tg_reshape(tg_gather(in[0], -1, places), *shape_of(y))));
}

static void nll_c(c_writer *w, const node *y) {
  const ignoring *ignored = capture_of(y);
  C_INPUTS(w, "x", "labels");
  C_SIZES(w, {"ROWS", numel_of(y)}, {"CLASSES", numel_of(y->in[0]) / numel_of(y)});
  tgi_c(w, "for (int i = 0; i < ROWS; i++) {\nconst int64_t label = labels[i];\n");
  if (ignored->is_on) {
    tgi_c(w, "y[i] = 0;\n");
    if (ignored->label == INT64_MIN) {
      tgi_c(w, "if (label == INT64_MIN) continue;\n");
    } else {
      tgi_c(w, "if (label == %" PRId64 ") continue;\n", ignored->label);
    }
  }
  tgi_c(w, "if (label < 0 || label >= CLASSES) return $bad_index;\ny[i] = -x[i * CLASSES + (int)label];\n}\n");
}

#define OF_LABELS \
  .capture_size = sizeof(class_capture), .reads = INPUT(1), .unpromoted = INPUT(1), .refuses_values = true

OPERATION(nll_loss_op) = {.name = "nll_loss",
                          .shape = nll_shape,
                          .forward = nll_forward,
                          .backward = nll_backward,
                          .definition = nll_definition,
                          .write_c = nll_c,
                          OF_LABELS};

tg_tensor tgi_nll_of_rows(tg_tensor x, tg_tensor labels, ignoring ignored) {
  return tgi_record(x.tape, &nll_loss_op, (const tg_tensor[]){x, labels}, 2, &(class_capture){ignored});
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
  const tg_tensor losses = tgi_nll_of_rows(tg_log_softmax(in[0], -1), in[1], c->ignored);
  return tgi_mean_of_counted(losses, tgi_ignored_rows(in[1], c->ignored));
}

OPERATION(cross_entropy_op) = {.name = "cross_entropy",
                               .shape = cross_entropy_shape,
                               .forward = cross_entropy_forward,
                               .backward = cross_entropy_backward,
                               .definition = cross_entropy_definition,
                               OF_LABELS};

tg_tensor tgi_mean_cross_entropy(tg_tensor logits, tg_tensor labels, ignoring ignored) {
  return tgi_run(logits.tape, &cross_entropy_op, (const tg_tensor[]){logits, labels}, 2, &(class_capture){ignored});
}

#endif
