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

static long double surprise(long double x, long double t) {
  const long double p = 1 / (1 + expl(-x));
  return -t * logl(p) - (1 - t) * logl(1 - p);
}
static long double bce(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, surprise); }

static long double divergence(long double x, long double t) { return t * logl(t / expl(x)); }
static long double kl(const plain *in, const int64_t *at) { return (void)at, mean_over_pairs(in, divergence); }

// ---- Over classes ----

// The mean of -sum weight * score. Scores become log-probabilities if `normalise` is set.
static long double class_loss(const plain *in, bool normalise, long double smoothing, int64_t ignored) {
  const int64_t classes = in[0].shape.at[in[0].shape.count - 1];
  const bool has_numbers = in[1].shape.count < in[0].shape.count;
  long double sum = 0, counted = 0;
  for (int64_t row = 0; row < in[0].numel / classes; row++) {
    if (has_numbers && in[1].values[row] == (double)ignored) continue;
    const double *x = in[0].values + row * classes;
    long double total = 0;
    for (int64_t i = 0; i < classes; i++) total += expl(x[i]);
    for (int64_t i = 0; i < classes; i++) {
      const long double weight = has_numbers ? in[1].values[row] == (double)i : in[1].values[row * classes + i];
      sum -= ((1 - smoothing) * weight + smoothing / classes) * (x[i] - (normalise ? logl(total) : 0));
    }
    counted++;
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
};
CASES(loss_cases)
