// Character models: any text file as tokens, and training, scoring and sampling a model of it.
#pragma once

#include "examples/common/run.h"

#define FORTUNES "/usr/share/games/fortunes/cookie"

enum { CONTEXT = 64 };  // the most tokens that a model is shown at once

// A token is a byte, numbered among those that the file has.
typedef struct {
  tg_tensor all;               // u8
  const uint8_t *tokens;       // its elements
  int64_t count, train_count;  // the rest, at the end, is held out
  int vocabulary;
  unsigned char bytes[256];  // of each token
} text_data;

// Reads the file run->data onto the tape.
text_data load_text(training_run *run);

// From tokens [batch, time], the logits of the token after each: [batch, time, vocabulary].
typedef tg_tensor (*text_model)(tg_tensor tokens, bool training);

void train_on_text(training_run *run, const text_data *text, text_model model);
// Beside a trigram model's.
void print_held_out_loss(const training_run *run, const text_data *text, text_model model);

// From tokens [1, time], logits [1, ..., vocabulary] that end with those of the next token. The call before was given
// the first `known` of them, so a model with a cache need not look at those again.
typedef tg_tensor (*text_decoder)(tg_tensor tokens, int64_t known);

// Goes on from the end of the training text.
void print_sample(const training_run *run, const text_data *text, text_decoder decode);

// The mean held-out loss, in nats, of an interpolated trigram model. Its weights are tuned on the held-out text itself,
// so no other weights could do better.
double trigram_loss(const text_data *text);
