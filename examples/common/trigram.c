// The baseline for character models: a mixture of the uniform, unigram, bigram and trigram estimates.
#include <math.h>
#include <stdlib.h>

#include "examples/common/text.h"

enum { ORDERS = 4, TUNING_ROUNDS = 200 };
typedef double estimates[ORDERS];

static void *zeros(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory) quit("out of memory");
  return memory;
}

// The order - 1 tokens before token i, as one number.
static size_t context_at(const text_data *text, int64_t i, int order) {
  size_t context = 0;
  for (int back = order - 1; back > 0; back--) context = context * (size_t)text->vocabulary + text->tokens[i - back];
  return context;
}

// Each held-out token's share of its context in the training text. An unseen context leaves it to the order below.
static void estimate(const text_data *text, int order, estimates *held_out) {
  const size_t vocabulary = (size_t)text->vocabulary, contexts = (size_t)lround(pow(text->vocabulary, order - 1));
  uint32_t *totals = zeros(contexts, sizeof *totals), *counts = zeros(contexts * vocabulary, sizeof *counts);
  for (int64_t i = order - 1; i < text->count; i++) {
    const size_t context = context_at(text, i, order), cell = context * vocabulary + text->tokens[i];
    if (i < text->train_count) {
      totals[context]++;
      counts[cell]++;
    } else {
      double *chances = held_out[i - text->train_count];
      chances[order] = totals[context] ? (double)counts[cell] / totals[context] : chances[order - 1];
    }
  }
  free(counts);
  free(totals);
}

static double mixed(const estimates weights, const estimates chances) {
  double chance = 0;
  for (int order = 0; order < ORDERS; order++) chance += weights[order] * chances[order];
  return chance;
}

double trigram_loss(const text_data *text) {
  const int64_t count = text->count - text->train_count;
  estimates *held_out = zeros((size_t)count, sizeof *held_out);
  for (int64_t i = 0; i < count; i++) held_out[i][0] = 1.0 / text->vocabulary;
  for (int order = 1; order < ORDERS; order++) estimate(text, order, held_out);

  // Expectation-maximisation: each weight becomes its order's mean share of the mixture.
  estimates weights = {0.25, 0.25, 0.25, 0.25};
  for (int round = 0; round < TUNING_ROUNDS; round++) {
    estimates shares = {0};
    for (int64_t i = 0; i < count; i++) {
      const double chance = mixed(weights, held_out[i]);
      for (int order = 0; order < ORDERS; order++) shares[order] += held_out[i][order] / chance;
    }
    for (int order = 0; order < ORDERS; order++) weights[order] *= shares[order] / (double)count;
  }
  double loss = 0;
  for (int64_t i = 0; i < count; i++) loss -= log(mixed(weights, held_out[i]));
  free(held_out);
  return loss / (double)count;
}
