// Character models: any text file as tokens, and training, scoring and sampling a model of it.
#pragma once

#include "examples/common/run.h"

#define FORTUNES "/usr/share/games/fortunes/cookie"

enum { CONTEXT = 64 };  // the most tokens that a model is shown at once

// A token is a byte, numbered among those that the file has.
typedef struct {
  const uint8_t *tokens;
  int64_t count, train_count;  // the rest, at the end, is held out
  int vocabulary;
  unsigned char bytes[256];  // of each token
} text_data;

// Reads the file run->data onto the tape.
text_data load_text(training_run *run);

// From tokens [batch, time], the logits of the token after each: [batch, time, vocabulary].
typedef tg_tensor (*text_model)(tg_tensor tokens, bool training);

// Trains the model, and prints a sample, and then its held-out loss beside a trigram model's.
void train_on_text(training_run *run, const text_data *text, text_model model);

// The mean held-out loss, in nats, of an interpolated trigram model. Its weights are tuned on the held-out text itself,
// so no other weights could do better.
double trigram_loss(const text_data *text);
