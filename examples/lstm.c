// An LSTM that predicts the next character of a text.
#include <tapegrad.h>

#include "examples/common/text.h"

enum { WIDTH = 32, HIDDEN = 192 };

static tg_layer table, head;
static tg_recurrent_params lstm;

// [batch, time] -> [batch, time, vocabulary]
static tg_tensor forward(tg_tensor tokens, bool training) {
  const tg_tensor x = tg_embedding(tg_transpose(tokens, 0, 1), table.weight);  // [time, batch, width]
  const tg_tensor states = tg_apply_lstm(x, NULL, NULL, lstm);                 // [time, batch, hidden]
  return tg_transpose(tg_linear(tg_dropout(states, 0.1, training), head.weight, head.bias), 0, 1);
}

static tg_tensor decode(tg_tensor tokens, int64_t known) { return (void)known, forward(tokens, false); }

int main(int argc, char **argv) {
  training_run run = {"lstm",           "Trains an LSTM on the characters of a text file.",
                      .data = FORTUNES, .epochs = 10,
                      .batch_size = 16, .rate = 1e-2};
  tg_tape *tape = open_run(&run, argc, argv);
  const text_data text = load_text(&run);
  table = tg_embedding_layer(tape, "embedding", text.vocabulary, WIDTH, (tg_layer_options){0});
  lstm = tg_lstm_layer(tape, "lstm", WIDTH, HIDDEN, (tg_layer_options){0});
  head = tg_linear_layer(tape, "head", HIDDEN, text.vocabulary, (tg_layer_options){0});
  train_on_text(&run, &text, forward);
  print_sample(&run, &text, decode);
  print_held_out_loss(&run, &text, forward);
  return close_run(&run);
}
