// Losses over classes, which lie along the last axis: cross-entropy and negative log-likelihood.
#include <inttypes.h>

#include "ops/nn/labels.h"
#include "ops/nn/loss.h"

static ignoring ignoring_of(const tg_class_loss_options *options) {
  return (ignoring){options->ignore || options->ignored_class, options->ignored_class};
}

// The node of the scores. Null if the tape has failed, or fails now.
static const node *check_scores(tg_tape *tape, tg_tensor scores, const tg_class_loss_options *options) {
  const node *x = node_of(tape, scores);
  const node *weights = is_none(options->class_weights) ? NULL : node_of(tape, options->class_weights);
  if (!x) return NULL;
  const tg_dims *shape = shape_of(x);
  if (shape->count == 0) {
    tgi_fail(tape, TG_ERROR_SHAPE, "shape [] has no last axis to hold the classes");
  } else if (weights && !tgi_same_shape(shape_of(weights), &TG_DIMS(shape->at[shape->count - 1]))) {
    tgi_fail(tape, TG_ERROR_SHAPE, "class_weights has shape %s, but the last axis of %s needs [%" PRId64 "]",
             SHAPE_TEXT(shape_of(weights)), SHAPE_TEXT(shape), shape->at[shape->count - 1]);
  } else if (!(options->label_smoothing >= 0 && options->label_smoothing <= 1)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "label_smoothing is %g; use 0 to 1", options->label_smoothing);
  }
  return failed(tape) ? NULL : x;
}

// A weight of 0 leaves its term out, even if that is infinite.
static tg_tensor weighted(tg_tensor weights, tg_tensor x) {
  return is_none(weights) ? x : tgi_mul_or_zero(tg_cast(weights, tg_dtype_of(x)), x);
}

// -sum weight target ln softmax(logits)
static tg_tensor against_probabilities(loss_form form, tg_tensor logits, tg_tensor target,
                                       const tg_class_loss_options *options) {
  tg_tape *tape = logits.tape;
  if (ignoring_of(options).is_on) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "a class can be ignored only if the target is class numbers");
  }
  const loss_pair pair = tgi_loss_pair(tape, logits, target, "; class numbers must have an integer type");
  if (failed(tape)) return invalid(tape);
  const tg_dims shape = tg_shape(logits);
  const double smoothing = options->label_smoothing, classes = (double)shape.at[shape.count - 1];
  target = smoothing ? tg_add_scalar(tg_mul_scalar(pair.target, 1 - smoothing), smoothing / classes) : pair.target;
  target = weighted(options->class_weights, target);
  const tg_tensor terms = weighted(target, tg_log_softmax(pair.prediction, -1));
  return loss_in(form, tg_neg(tg_sum_over(terms, TG_DIMS(-1), false)), pair);
}

// Each row's weight: that of its class, or 0 if it is ignored.
static tg_tensor weights_of_rows(tg_tensor weights, tg_tensor labels, tg_tensor ignored) {
  const tg_tensor places = tg_flatten(zero_where(ignored, labels), 0, -1);
  return zero_where(ignored, tg_reshape(tg_index_select(weights, 0, places), tg_shape(labels)));
}

// -((1 - smoothing) (weight x)[label] + smoothing mean(weight x)), for log-probabilities x in f32 or f64. Their mean
// divides by the sum of the rows' weights.
static tg_tensor against_labels(loss_form form, tg_tensor x, tg_tensor labels, const tg_class_loss_options *options) {
  tg_tensor losses = tgi_nll_of_rows(x, labels, ignoring_of(options)), weights = options->class_weights;
  const tg_tensor ignored = tgi_ignored_rows(labels, ignoring_of(options));
  if (!is_none(weights)) weights = weights_of_rows(tg_cast(weights, tg_dtype_of(x)), labels, ignored);
  losses = weighted(weights, losses);
  const double smoothing = options->label_smoothing;
  if (smoothing) {
    const tg_tensor spread =
        tg_mul_scalar(tg_mean_over(weighted(options->class_weights, x), TG_DIMS(-1), false), -smoothing);
    losses = zero_where(ignored, smoothing == 1 ? spread : tg_add(tg_mul_scalar(losses, 1 - smoothing), spread));
  }
  if (form == EACH_LOSS) return losses;
  if (is_none(weights)) return tgi_mean_of_counted(losses, ignored);
  const tg_tensor total = tg_sum(losses);
  return tg_div(total, tg_sum(weights));
}

static tg_tensor cross_entropy(loss_form form, tg_tensor logits, tg_tensor target,
                               const tg_class_loss_options *options) {
  tg_tape *tape = TAPE_OF(logits, target);
  const node *x = check_scores(tape, logits, options), *labels = node_of(tape, target);
  if (!x || !labels) return invalid(tape);
  if (is_float(labels->dtype)) return against_probabilities(form, logits, target, options);
  if (form == MEAN_LOSS && options->label_smoothing == 0 && is_none(options->class_weights)) {
    return tgi_mean_cross_entropy(logits, target, ignoring_of(options));
  }
  const tg_tensor log_probabilities = tg_log_softmax(tg_cast(logits, real_type(x->dtype)), -1);
  return tg_cast(against_labels(form, log_probabilities, target, options), float_result(x->dtype));
}

tg_tensor tg_cross_entropy(tg_tensor logits, tg_tensor target) {
  ENTER(TAPE_OF(logits, target));
  return cross_entropy(MEAN_LOSS, logits, target, &(tg_class_loss_options){0});
}

tg_tensor tg_cross_entropy_with(tg_tensor logits, tg_tensor target, tg_class_loss_options options) {
  ENTER(TAPE_OF(logits, target));
  return cross_entropy(MEAN_LOSS, logits, target, &options);
}

tg_tensor tg_cross_entropy_each(tg_tensor logits, tg_tensor target, tg_class_loss_options options) {
  ENTER(TAPE_OF(logits, target));
  return cross_entropy(EACH_LOSS, logits, target, &options);
}

tg_tensor tg_nll_loss_with(tg_tensor log_probabilities, tg_tensor target, tg_class_loss_options options) {
  tg_tape *tape = TAPE_OF(log_probabilities, target);
  ENTER(tape);
  const node *x = check_scores(tape, log_probabilities, &options);
  if (!x) return invalid(tape);
  const tg_tensor loss = against_labels(MEAN_LOSS, tg_cast(log_probabilities, real_type(x->dtype)), target, &options);
  return tg_cast(loss, float_result(x->dtype));
}

tg_tensor tg_nll_loss(tg_tensor log_probabilities, tg_tensor target) {
  ENTER(TAPE_OF(log_probabilities, target));
  return tg_nll_loss_with(log_probabilities, target, (tg_class_loss_options){0});
}
