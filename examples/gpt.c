// A small transformer that predicts the next character of a text.
#include <tapegrad.h>

#include "examples/common/text.h"

enum { WIDTH = 96, HEADS = 4, BLOCKS = 2, NO_CACHE = -1 };

typedef struct {
  tg_layer norm1, qkv, projection, norm2, up, down;
  tg_tensor keys, values;  // the cache, for sampling: [1, heads, context, width / heads]
} block;

static tg_layer token_table, position_table, last_norm, head;
static block blocks[BLOCKS];

static tg_tensor linear(tg_tensor x, tg_layer layer) { return tg_linear(x, layer.weight, layer.bias); }
static tg_tensor norm(tg_tensor x, tg_layer layer) { return tg_layer_norm(x, layer.weight, layer.bias, 1e-5); }

// [batch, time, width] to the same. x comes after `cached` tokens whose keys and values are in the cache.
static tg_tensor self_attention(tg_tensor x, const block *b, int64_t cached) {
  const tg_dims shape = tg_shape(x);
  tg_tensor qkv = tg_reshape(linear(x, b->qkv), TG_DIMS(shape.at[0], shape.at[1], 3, HEADS, WIDTH / HEADS));
  qkv = tg_permute(qkv, TG_DIMS(2, 0, 3, 1, 4));  // [3, batch, heads, time, width / heads]
  tg_tensor keys = tg_select(qkv, 0, 1), values = tg_select(qkv, 0, 2);
  tg_attention_options options = {.causal = true};
  if (cached != NO_CACHE) {
    tg_assign_slice(b->keys, 2, cached, keys);
    tg_assign_slice(b->values, 2, cached, values);
    keys = b->keys, values = b->values, options.query_offset = cached;
  }
  const tg_tensor y = tg_attention(tg_select(qkv, 0, 0), keys, values, options);
  return linear(tg_reshape(tg_transpose(y, 1, 2), shape), b->projection);
}

// [batch, time] -> [batch, time, vocabulary]
static tg_tensor predict(tg_tensor tokens, bool training, int64_t cached) {
  const int64_t first = cached == NO_CACHE ? 0 : cached, end = first + tg_shape(tokens).at[1];
  tg_tensor x = tg_embedding(tokens, token_table.weight);
  x = tg_dropout(tg_add(x, tg_slice(position_table.weight, 0, first, end, 1)), 0.05, training);
  for (const block *b = blocks; b < blocks + BLOCKS; b++) {
    x = tg_add(x, self_attention(norm(x, b->norm1), b, cached));
    x = tg_add(x, linear(tg_gelu(linear(norm(x, b->norm2), b->up)), b->down));
  }
  return linear(norm(x, last_norm), head);
}

static tg_tensor forward(tg_tensor tokens, bool training) { return predict(tokens, training, NO_CACHE); }

static bool no_cache;

static tg_tensor decode(tg_tensor tokens, int64_t known) {
  return no_cache ? forward(tokens, false) : predict(tg_slice(tokens, 1, known, INT64_MAX, 1), false, known);
}

// "blocks.1.qkv", until the next call
static const char *name_in(int number, const char *part) {
  static char name[64];
  snprintf(name, sizeof name, "blocks.%d.%s", number, part);
  return name;
}

static void make_model(tg_tape *tape, int vocabulary) {
  const tg_layer_options plain = {0};
  token_table = tg_embedding_layer(tape, "tokens", vocabulary, WIDTH, plain);
  position_table = tg_embedding_layer(tape, "positions", CONTEXT, WIDTH, plain);
  // PyTorch's deviation of 1 would drown what the blocks add.
  tg_assign(token_table.weight, tg_mul_scalar(token_table.weight, 0.1));
  tg_assign(position_table.weight, tg_mul_scalar(position_table.weight, 0.1));
  for (int i = 0; i < BLOCKS; i++) {
    blocks[i].norm1 = tg_layer_norm_layer(tape, name_in(i, "norm1"), WIDTH, plain);
    blocks[i].qkv = tg_linear_layer(tape, name_in(i, "qkv"), WIDTH, 3 * WIDTH, plain);
    blocks[i].projection = tg_linear_layer(tape, name_in(i, "projection"), WIDTH, WIDTH, plain);
    blocks[i].norm2 = tg_layer_norm_layer(tape, name_in(i, "norm2"), WIDTH, plain);
    blocks[i].up = tg_linear_layer(tape, name_in(i, "up"), WIDTH, 4 * WIDTH, plain);
    blocks[i].down = tg_linear_layer(tape, name_in(i, "down"), 4 * WIDTH, WIDTH, plain);
  }
  last_norm = tg_layer_norm_layer(tape, "norm", WIDTH, plain);
  head = tg_linear_layer(tape, "head", WIDTH, vocabulary, plain);
}

// After training, so that no checkpoint has it.
static void make_cache(tg_tape *tape) {
  const tg_tensor empty = tg_zeros(tape, TG_F32, TG_DIMS(1, HEADS, CONTEXT, WIDTH / HEADS), NULL);
  for (int i = 0; i < BLOCKS; i++) {
    blocks[i].keys = tg_state(name_in(i, "keys"), empty);
    blocks[i].values = tg_state(name_in(i, "values"), empty);
  }
}

int main(int argc, char **argv) {
  const flag flags[] = {
      {"no-cache", .help = "sample by running the whole window again for each token", .on = &no_cache}, {0}};
  training_run run = {"gpt",        "Trains a transformer on the characters of a text file.",
                      flags,        .data = FORTUNES,
                      .epochs = 10, .batch_size = 16,
                      .rate = 5e-3};
  tg_tape *tape = open_run(&run, argc, argv);
  const text_data text = load_text(&run);
  make_model(tape, text.vocabulary);
  train_on_text(&run, &text, forward);
  make_cache(tape);
  print_sample(&run, &text, decode);
  print_held_out_loss(&run, &text, forward);
  return close_run(&run);
}
