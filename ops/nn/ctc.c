// Connectionist temporal classification: -ln of the probability of all the paths that spell the target, once repeats
// are merged and blanks dropped. Its recurrence is made of ordinary operations, which give every derivative.
#include <inttypes.h>
#include <math.h>

#include "ops/core/checked.h"
#include "ops/nn/loss.h"

typedef struct {
  int64_t time, batch, classes, longest, blank;
} ctc_sizes;

static bool check_integers(tg_tape *tape, const char *name, const node *x, int rank, const node *scores) {
  const int64_t batch = shape_of(scores)->at[1];
  if (!is_integer(x->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "%s must be integers, and these are %s; convert them with tg_cast", name,
             tg_dtype_name(x->dtype));
  } else if (shape_of(x)->count != rank || shape_of(x)->at[0] != batch) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, but [time, batch, classes] = %s needs [%" PRId64 "%s]", name,
             SHAPE_TEXT(shape_of(x)), SHAPE_TEXT(shape_of(scores)), batch, rank == 2 ? ", longest" : "");
  }
  return !failed(tape);
}

static bool check_scores(tg_tape *tape, const node *scores, int64_t blank) {
  const tg_dims *shape = shape_of(scores);
  if (shape->count != 3 || shape->at[2] < 2) {
    tgi_fail(
        tape, TG_ERROR_SHAPE,
        "the log-probabilities have shape %s; use [time, batch, classes], with the blank and at least one more class",
        SHAPE_TEXT(shape));
  } else if (blank < 0 || blank >= shape->at[2]) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "blank is %" PRId64 ", but %s has %" PRId64 " classes, from 0", blank,
             SHAPE_TEXT(shape), shape->at[2]);
  }
  return !failed(tape);
}

// [count, batch]: whether each place is past its sequence's length.
static tg_tensor is_padding(int64_t count, tg_tensor lengths) {
  return tg_ge(tg_unsqueeze(tg_arange(lengths.tape, TG_I64, 0, (double)count, 1), 1), lengths);
}

// Moves each row of [places, batch] to the next place.
static tg_tensor moved_on(tg_tensor x, double first) { return tg_pad(x, TG_DIMS(0, 0, 1, -1), first); }

// [longest + 1, batch]: the checked labels, with any class but the blank for padding.
static tg_tensor labels_of(tg_tensor targets, tg_tensor target_lengths, ctc_sizes n) {
  const double filler = n.blank == 0;
  const tg_tensor unused = tg_transpose(is_padding(n.longest, target_lengths), 0, 1);
  const integer_rule rule = {"target", 0, n.classes - 1, "which is the blank", n.blank};
  const tg_tensor labels = tgi_checked_integers(tg_masked_fill(tg_cast(targets, TG_I64), unused, filler), rule);
  return tg_transpose(tg_pad(labels, TG_DIMS(0, 1), filler), 0, 1);
}

// [longest + 1, batch]: row k is ln P(the frames spell the first k labels).
static tg_tensor prefix_scores(tg_tensor scores, tg_tensor labels, tg_tensor lengths, ctc_sizes n) {
  tg_tape *tape = scores.tape;
  const tg_dims states = TG_DIMS(n.longest + 1, n.batch);
  const tg_tensor starts = tg_arange(tape, TG_I64, 0, (double)(n.batch * n.classes), (double)n.classes);
  const tg_tensor picked = tg_index_select(tg_flatten(scores, 1, 2), 1, tg_flatten(tg_add(labels, starts), 0, 1));
  // Past its length, a sequence is blanks for certain.
  const tg_tensor has_ended = tg_unsqueeze(is_padding(n.time, lengths), 1);
  const tg_tensor of_labels =
      tg_masked_fill(tg_reshape(picked, TG_DIMS(n.time, n.longest + 1, n.batch)), has_ended, -INFINITY);
  const tg_tensor of_blank = tg_masked_fill(tg_unsqueeze(tg_select(scores, 2, n.blank), 1), has_ended, 0);
  const tg_tensor repeats = tg_eq(labels, moved_on(labels, -1));

  // Row k has the paths that have spelt k labels, and end in a blank, or in anything; or in the label after those.
  tg_tensor in_label = tg_full(tape, tg_dtype_of(scores), states, -INFINITY);
  tg_tensor in_blank = moved_on(in_label, 0), spelt = in_blank;
  for (int64_t frame = 0; frame < n.time && !failed(tape); frame++) {
    const tg_tensor entering = tg_logaddexp(in_label, tg_where(repeats, in_blank, spelt));  // a repeat needs a blank
    in_label = tg_add(entering, tg_select(of_labels, 0, frame));
    in_blank = tg_add(spelt, tg_select(of_blank, 0, frame));
    spelt = tg_logaddexp(in_blank, moved_on(in_label, -INFINITY));
  }
  return spelt;
}

tg_tensor tg_ctc_loss(tg_tensor log_probabilities, tg_tensor targets, tg_tensor lengths, tg_tensor target_lengths,
                      int64_t blank) {
  tg_tape *tape = TAPE_OF(log_probabilities, targets, lengths, target_lengths);
  ENTER(tape);
  const node *scores = node_of(tape, log_probabilities), *spelling = node_of(tape, targets);
  const node *frames = node_of(tape, lengths), *letters = node_of(tape, target_lengths);
  if (!scores || !spelling || !frames || !letters || !check_scores(tape, scores, blank) ||
      !check_integers(tape, "targets", spelling, 2, scores) || !check_integers(tape, "lengths", frames, 1, scores) ||
      !check_integers(tape, "target_lengths", letters, 1, scores)) {
    return invalid(tape);
  }
  const int64_t *size = shape_of(scores)->at;
  const ctc_sizes n = {size[0], size[1], size[2], shape_of(spelling)->at[1], blank};
  const tg_dtype dtype = real_type(scores->dtype), result = float_result(scores->dtype);
  const tg_tensor x = tg_cast(log_probabilities, dtype);
  if (n.batch == 0) return tg_cast(tg_mean(x), result);
  lengths = tgi_checked_integers(lengths, (integer_rule){"length", 0, n.time});
  target_lengths = tgi_checked_integers(target_lengths, (integer_rule){"target length", 0, n.longest});
  const tg_tensor prefixes = prefix_scores(x, labels_of(targets, target_lengths, n), lengths, n);
  const tg_tensor losses = tg_neg(tg_gather(prefixes, 0, tg_unsqueeze(target_lengths, 0)));
  return tg_cast(tg_mean(tg_div(losses, tg_clamp(tg_cast(target_lengths, dtype), 1, INFINITY))), result);
}
