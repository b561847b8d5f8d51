#include "tests/ops/cases/case.h"

// ---- Element by element ----

static long double mean_over_pairs(const plain *in, long double (*term)(long double, long double)) {
  long double sum = 0;
  for (int64_t i = 0; i < in[0].numel; i++) sum += term(in[0].values[i], in[1].values[i]);
  return sum / in[0].numel;
}

static long double squared(long double a, long double b) { return (a - b) * (a - b); }
static long double mse(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, squared); }

static long double distance(long double a, long double b) { return fabsl(a - b); }
static long double l1(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, distance); }

static tg_tensor huber_loss(tg_tensor a, tg_tensor b) { return tg_huber_loss(a, b, 1.5); }
static long double softened(long double a, long double b) {
  return fabsl(a - b) < 1.5 ? squared(a, b) / 2 : 1.5 * (fabsl(a - b) - 0.75);
}
static long double huber(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, softened); }

static tg_tensor huber_each(tg_tensor a, tg_tensor b) { return tg_huber_each(a, b, 1.5); }
static long double each_softened(const plain *in, const int64_t *at) {
  return softened(element_of(&in[0], at), element_of(&in[1], at));
}

static long double surprise_at(long double p, long double t) { return -t * logl(p) - (1 - t) * logl(1 - p); }
static long double plain_bce(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, surprise_at); }

static long double surprise(long double x, long double t) { return surprise_at(1 / (1 + expl(-x)), t); }
static long double bce(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, surprise); }
static long double each_surprise(const plain *in, const int64_t *at) {
  return surprise(element_of(&in[0], at), element_of(&in[1], at));
}

static long double divergence(long double x, long double t) { return t * logl(t / expl(x)); }
static long double kl(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, divergence); }

// ---- Over classes ----

// A third input, if there is one, holds the classes' weights.
static long double class_weight(const plain *in, int64_t i) { return in[2].values ? in[2].values[i] : 1; }
static bool has_numbers(const plain *in) { return in[1].shape.count < in[0].shape.count; }

// -sum weight * target * score. Scores become log-probabilities if `normalise` is set.
static long double row_loss(const plain *in, int64_t row, bool normalise, long double smoothing) {
  const int64_t classes = in[0].shape.at[in[0].shape.count - 1];
  const double *x = in[0].values + row * classes;
  long double sum = 0, total = 0;
  for (int64_t i = 0; i < classes; i++) total += expl(x[i]);
  for (int64_t i = 0; i < classes; i++) {
    const long double target = has_numbers(in) ? in[1].values[row] == (double)i : in[1].values[row * classes + i];
    sum -=
        class_weight(in, i) * ((1 - smoothing) * target + smoothing / classes) * (x[i] - (normalise ? logl(total) : 0));
  }
  return sum;
}

static long double class_loss(const plain *in, bool normalise, long double smoothing, int64_t ignored) {
  long double sum = 0, counted = 0;
  for (int64_t row = 0; row < in[0].numel / in[0].shape.at[in[0].shape.count - 1]; row++) {
    if (has_numbers(in) && in[1].values[row] == (double)ignored) continue;
    sum += row_loss(in, row, normalise, smoothing);
    counted += has_numbers(in) ? class_weight(in, (int64_t)in[1].values[row]) : 1;
  }
  return sum / counted;
}

static long double entropy(const plain *in, const int64_t *at) { return (void)at, class_loss(in, true, 0, -1); }
static long double likelihood(const plain *in, const int64_t *at) { return (void)at, class_loss(in, false, 0, -1); }

static tg_tensor smooth(tg_tensor x, tg_tensor target) {
  return tg_cross_entropy_with(x, target, (tg_class_loss_options){.label_smoothing = 0.25});
}
static long double smoothed(const plain *in, const int64_t *at) { return (void)at, class_loss(in, true, 0.25, -1); }

static tg_tensor skip_0(tg_tensor x, tg_tensor target) {
  return tg_cross_entropy_with(x, target, (tg_class_loss_options){.ignore = true});
}
static long double without_0(const plain *in, const int64_t *at) { return (void)at, class_loss(in, true, 0, 0); }

static tg_tensor smooth_skip_2(tg_tensor x, tg_tensor target) {
  return tg_cross_entropy_with(x, target, (tg_class_loss_options){.label_smoothing = 0.25, .ignored_class = 2});
}
static long double smoothed_without_2(const plain *in, const int64_t *at) {
  return (void)at, class_loss(in, true, 0.25, 2);
}

static tg_tensor nll_skip_2(tg_tensor x, tg_tensor target) {
  return tg_nll_loss_with(x, target, (tg_class_loss_options){.ignored_class = 2});
}
static long double nll_without_2(const plain *in, const int64_t *at) { return (void)at, class_loss(in, false, 0, 2); }

static tg_tensor weigh(const tg_tensor *in) {
  return tg_cross_entropy_with(in[0], in[1], (tg_class_loss_options){0.25, .class_weights = in[2]});
}
static tg_tensor nll_weigh_skip_2(const tg_tensor *in) {
  return tg_nll_loss_with(in[0], in[1], (tg_class_loss_options){.ignored_class = 2, .class_weights = in[2]});
}

static tg_tensor each_row(tg_tensor x, tg_tensor target) {
  return tg_cross_entropy_each(x, target, (tg_class_loss_options){0});
}
static long double row_entropy(const plain *in, const int64_t *at) { return row_loss(in, at[0], true, 0); }

static tg_tensor each_with_all(const tg_tensor *in) {
  return tg_cross_entropy_each(in[0], in[1], (tg_class_loss_options){0.25, 2, .class_weights = in[2]});
}
static long double row_with_all(const plain *in, const int64_t *at) {
  return in[1].values[at[0]] == 2 ? 0 : row_loss(in, at[0], true, 0.25);
}

// ---- Over sequences. The last class is the blank, and each length is the input plus 5, so that every target fits.
// ----

static tg_tensor ctc(const tg_tensor *in) {
  const tg_tensor lengths = tg_add(in[2], tg_full(in[2].tape, TG_I64, TG_NO_DIMS, 5));
  return tg_ctc_loss(tg_log_softmax(in[0], 2), in[1], lengths, in[3], 2);
}

// Tries every path from `frame` on, given the class before it and how many labels have been spelt.
static long double paths_from(const plain *in, int64_t b, int64_t frame, int64_t before, int64_t spelt) {
  const int64_t letters = (int64_t)in[3].values[b];
  if (frame == (int64_t)in[2].values[b] + 5) return spelt == letters;
  long double sum = 0, total = 0;
  for (int64_t c = 0; c < 3; c++) {
    const long double weight = expl(AT(in[0], frame, b, c));
    const bool is_new = c != 2 && c != before;
    total += weight;
    if (!is_new || (spelt < letters && AT(in[1], b, spelt) == c))
      sum += weight * paths_from(in, b, frame + 1, c, spelt + is_new);
  }
  return sum / total;
}

static long double spelling(const plain *in, const int64_t *at) {
  long double sum = 0;
  for (int64_t b = 0; b < in[3].numel; b++) sum -= logl(paths_from(in, b, 0, 2, 0)) / fmaxl(in[3].values[b], 1);
  return (void)at, sum / in[3].numel;
}

#define LABELS(shape, classes) \
  { shape, .kind = INDICES, classes }

static const op_case loss_cases[] = {
    {"mse_loss", {{"a A"}, {"a A"}}, .binary = tg_mse_loss, .element = mse, "", "F.mse_loss(x[0], x[1])"},
    {"l1_loss", {{"a A"}, {"a A"}}, .binary = tg_l1_loss, .element = l1, "", "F.l1_loss(x[0], x[1])"},
    {"huber_loss",
     {{"a A"}, {"a A"}},
     .binary = huber_loss,
     .element = huber,
     "",
     "F.huber_loss(x[0], x[1], delta=1.5)"},
    {"bce_with_logits",
     {{"a A", -5, 5}, {"a A", 0, 1}},
     .binary = tg_bce_with_logits,
     .element = bce,
     "",
     "F.binary_cross_entropy_with_logits(x[0], x[1])"},
    {"kl_div", {{"a A", -3, 0}, {"a A", 0.1, 1}}, .binary = tg_kl_div, .element = kl, "", "F.kl_div(x[0], x[1])"},

    {"cross_entropy",
     {{"a A"}, LABELS("a", "A")},
     .binary = tg_cross_entropy,
     .element = entropy,
     "",
     "F.cross_entropy(x[0], x[1])"},
    {"cross_entropy",
     {{"a A b", -5, 5}, LABELS("a A", "b")},
     .binary = tg_cross_entropy,
     .element = entropy,
     "",
     "F.cross_entropy(x[0].flatten(0, 1), x[1].flatten())"},
    {"cross_entropy",
     {{"A"}, LABELS("", "A")},
     .binary = tg_cross_entropy,
     .element = entropy,
     "",
     "F.cross_entropy(x[0], x[1])"},
    {"cross_entropy",
     {{"a A"}, {"a A", 0, 0.2}},
     .binary = tg_cross_entropy,
     .element = entropy,
     "",
     "F.cross_entropy(x[0], x[1])"},
    {"cross_entropy_with",
     {{"a A"}, {"a A", 0, 0.2}},
     .binary = smooth,
     .element = smoothed,
     "",
     "F.cross_entropy(x[0], x[1], label_smoothing=0.25)"},
    {"cross_entropy_with",
     {{"A+20 b+2"}, LABELS("A+20", "b+2")},
     .binary = skip_0,
     .element = without_0,
     "",
     "F.cross_entropy(x[0], x[1], ignore_index=0)"},
    {"cross_entropy_with",
     {{"A+20 b+2"}, LABELS("A+20", "b+2")},
     .binary = smooth_skip_2,
     .element = smoothed_without_2,
     "",
     "F.cross_entropy(x[0], x[1], label_smoothing=0.25, ignore_index=2)"},
    {"nll_loss",
     {{"a A"}, LABELS("a", "A")},
     .binary = tg_nll_loss,
     .element = likelihood,
     "",
     "F.nll_loss(x[0], x[1])"},
    {"nll_loss_with",
     {{"A+20 b+2"}, LABELS("A+20", "b+2")},
     .binary = nll_skip_2,
     .element = nll_without_2,
     "",
     "F.nll_loss(x[0], x[1], ignore_index=2)"},

    {"huber_each",
     {{"a A"}, {"a A"}},
     .binary = huber_each,
     .element = each_softened,
     "a A",
     "F.huber_loss(x[0], x[1], reduction='none', delta=1.5)"},
    {"bce",
     {{"a A", 0.05, 0.95}, {"a A", 0, 1}},
     .binary = tg_bce,
     .element = plain_bce,
     "",
     "F.binary_cross_entropy(x[0], x[1])"},
    {"bce_with_logits_each",
     {{"a A", -5, 5}, {"a A", 0, 1}},
     .binary = tg_bce_with_logits_each,
     .element = each_surprise,
     "a A",
     "F.binary_cross_entropy_with_logits(x[0], x[1], reduction='none')"},
    {"cross_entropy_with",
     {{"a A"}, LABELS("a", "A"), {"A", 0.2, 2, CONSTANTS}},
     .call = weigh,
     .element = smoothed,
     "",
     "F.cross_entropy(x[0], x[1], x[2], label_smoothing=0.25)"},
    {"cross_entropy_with",
     {{"a A"}, {"a A", 0, 0.2}, {"A", 0.2, 2, CONSTANTS}},
     .call = weigh,
     .element = smoothed,
     "",
     "F.cross_entropy(x[0], x[1], x[2], label_smoothing=0.25)"},
    {"nll_loss_with",
     {{"A+20 b+2"}, LABELS("A+20", "b+2"), {"b+2", 0.2, 2, CONSTANTS}},
     .call = nll_weigh_skip_2,
     .element = nll_without_2,
     "",
     "F.nll_loss(x[0], x[1], x[2], ignore_index=2)"},
    {"cross_entropy_each",
     {{"a A"}, LABELS("a", "A")},
     .binary = each_row,
     .element = row_entropy,
     "a",
     "F.cross_entropy(x[0], x[1], reduction='none')"},
    {"cross_entropy_each",
     {{"a A"}, {"a A", 0, 0.2}},
     .binary = each_row,
     .element = row_entropy,
     "a",
     "F.cross_entropy(x[0], x[1], reduction='none')"},
    {"cross_entropy_each",
     {{"A b+2"}, LABELS("A", "b+2"), {"b+2", 0.2, 2, CONSTANTS}},
     .call = each_with_all,
     .element = row_with_all,
     "A",
     "F.cross_entropy(x[0], x[1], x[2], ignore_index=2, reduction='none', label_smoothing=0.25)"},
    {"ctc_loss",
     {{"7 b 3"}, LABELS("b 3", "2"), LABELS("b", "3"), LABELS("b", "4")},
     .call = ctc,
     .element = spelling,
     "",
     "F.ctc_loss(x[0].log_softmax(2), x[1], x[2] + 5, x[3], blank=2)"},
};
CASES(loss_cases)
