// Losses. Each is a mean, of rank 0, and is NaN if there is nothing to average; but an *_each form gives the terms of
// that mean, as PyTorch's reduction="none" does. None broadcasts: [n, 1] against [n] is TG_ERROR_SHAPE. A float target
// gets a gradient if it needs one.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Element by element, for two tensors of one shape ----

// The mean of (prediction - target)^2.
tg_tensor tg_mse_loss(tg_tensor prediction, tg_tensor target);
// The mean of |prediction - target|, with slope 0 where they are equal.
tg_tensor tg_l1_loss(tg_tensor prediction, tg_tensor target);
// The mean of d^2 / 2 where d = |prediction - target| is below delta, and delta (d - delta / 2) elsewhere.
// TG_ERROR_ARGUMENT unless delta is positive.
tg_tensor tg_huber_loss(tg_tensor prediction, tg_tensor target, double delta);
// That loss for each element, in the prediction's shape.
tg_tensor tg_huber_each(tg_tensor prediction, tg_tensor target, double delta);
// The mean of -target ln p - (1 - target) ln(1 - p), and NaN for a p outside [0, 1]. As in PyTorch, a logarithm stops
// at -100, and there it is flat. After a sigmoid use tg_bce_with_logits, whose slope lasts when p has rounded to 1.
tg_tensor tg_bce(tg_tensor probabilities, tg_tensor target);
// The mean of -target ln sigmoid(logits) - (1 - target) ln sigmoid(-logits), accurate for logits of any size.
tg_tensor tg_bce_with_logits(tg_tensor logits, tg_tensor target);
// That loss for each element, in the logits' shape.
tg_tensor tg_bce_with_logits_each(tg_tensor logits, tg_tensor target);
// The mean of target (ln target - log_probabilities), where a target of 0 adds nothing. As in PyTorch, that mean is
// over every element: multiply it by the number of classes for the mean divergence of a row.
tg_tensor tg_kl_div(tg_tensor log_probabilities, tg_tensor target);

// ---- Over classes, which lie along the last axis ----

typedef struct {
  // From 0 to 1: the part of each row's target that is spread evenly over the classes.
  double label_smoothing;
  // Rows with this class number, which may be out of range, are left out of the mean and get a zero gradient.
  // 0 means none, unless `ignore` is set.
  int64_t ignored_class;
  bool ignore;
  // [classes], or TG_NONE for ones: a factor on each class's term. With class numbers, the mean then divides by the sum
  // of the rows' weights instead of by their number. Any other shape is TG_ERROR_SHAPE.
  tg_tensor class_weights;
} tg_class_loss_options;

// The mean over rows of -ln softmax(logits)[class], for logits [..., classes]. The target is class numbers [...] of any
// integer type, where one out of range is TG_ERROR_INDEX; or float probabilities shaped like the logits, which weight
// the classes. A class of probability 0 adds nothing, even if its logit is -inf.
tg_tensor tg_cross_entropy(tg_tensor logits, tg_tensor target);
// The same with options. TG_ERROR_ARGUMENT for smoothing outside [0, 1], or an ignored class with probabilities.
tg_tensor tg_cross_entropy_with(tg_tensor logits, tg_tensor target, tg_class_loss_options options);
// That loss for each row, in the logits' shape without its last axis. An ignored row gives 0.
tg_tensor tg_cross_entropy_each(tg_tensor logits, tg_tensor target, tg_class_loss_options options);
// The mean over rows of -log_probabilities[class], for [..., classes] and class numbers [...] of any integer type.
// One out of range is TG_ERROR_INDEX.
tg_tensor tg_nll_loss(tg_tensor log_probabilities, tg_tensor target);
// The same with options. TG_ERROR_ARGUMENT for smoothing outside [0, 1].
tg_tensor tg_nll_loss_with(tg_tensor log_probabilities, tg_tensor target, tg_class_loss_options options);

// ---- Over sequences ----

// Connectionist temporal classification: -ln of the probability that a sequence's frames spell its target, once repeats
// are merged and the class `blank` is dropped. Each is divided by its target's length, or by 1 if that is 0, before the
// mean. log_probabilities is [time, batch, classes], as from tg_log_softmax. The others are integers: targets [batch,
// longest], and the lengths [batch] of both, past which nothing counts. A target that needs more frames than its
// sequence has gives inf, and that sequence a zero gradient. A length or class out of range is TG_ERROR_INDEX, and a
// target that holds the blank TG_ERROR_ARGUMENT.
tg_tensor tg_ctc_loss(tg_tensor log_probabilities, tg_tensor targets, tg_tensor lengths, tg_tensor target_lengths,
                      int64_t blank);

TG_END_DECLARATIONS
