#include "tests/faults/model.h"

#include <zlib.h>

#include "engine/dtype.h"
#include "engine/shape.h"
#include "train/optim/optimizer.h"

enum { SIDE = 4, CHANNELS = 2, PLACES = SIDE * SIDE / 4, WIDTH = 4, CLASSES = 3 };

model make_model(tg_tape *tape) {
  const tg_layer_options usual = {0};
  model m = {.tape = tape};
  m.conv = tg_conv2d_layer(tape, "conv", 1, CHANNELS, 3, 3, usual);
  m.batch_norm = tg_batch_norm_layer(tape, "batch_norm", CHANNELS, usual);
  m.lstm = tg_lstm_layer(tape, "lstm", CHANNELS, WIDTH, usual);
  m.table = tg_embedding_layer(tape, "table", PLACES, WIDTH, (tg_layer_options){.dtype = TG_BF16});
  m.norm = tg_layer_norm_layer(tape, "norm", WIDTH, usual);
  m.head = tg_linear_layer(tape, "head", WIDTH, CLASSES, usual);
  m.optimizer = tg_adamw(tape, tg_adamw_defaults());
  m.start = tg_tape_mark(tape);
  return m;
}

static tg_tensor attend(const tg_tensor *in, const void *captured) {
  (void)captured;
  return tg_add(*in, tg_attention(*in, *in, *in, (tg_attention_options){.causal = true}));
}

static tg_tensor cube(tg_call *call) {
  call->saved[0] = tg_square(call->inputs[0]);
  return tg_mul(call->saved[0], call->inputs[0]);
}

static tg_tensor cube_gradient(const tg_call *call, int input, tg_tensor grad) {
  (void)input;
  return tg_mul(grad, tg_mul_scalar(call->saved[0], 3));
}

tg_tensor model_loss(const model *m, int64_t batch_size) {
  tg_tensor x = tg_label(tg_normal(m->tape, TG_F32, TG_DIMS(batch_size, 1, SIDE, SIDE), 0, 1), "images");
  x = tg_conv2d(x, m->conv.weight, m->conv.bias, (tg_conv_options){.padding_h = 1, .padding_w = 1});
  x = tg_max_pool2d(tg_gelu(tg_apply_batch_norm(x, m->batch_norm, true)), (tg_pool_options){2, 2});
  x = tg_permute(tg_flatten(x, 2, 3), TG_DIMS(2, 0, 1));  // [places, batch, channels]
  tg_tensor h = TG_NONE, c = TG_NONE;
  x = tg_transpose(tg_apply_lstm(x, &h, &c, m->lstm), 0, 1);  // [batch, places, width]
  x = tg_add(x, tg_embedding(tg_randperm(m->tape, PLACES), m->table.weight));
  x = tg_recompute(attend, &x, 1, NULL, 0);
  x = tg_apply(&(tg_op){"cube", cube, cube_gradient}, &x, 1, NULL, 0);
  x = tg_dropout(tg_layer_norm(tg_mean_over(x, TG_DIMS(1), false), m->norm.weight, m->norm.bias, 1e-5), 0.25, true);
  const tg_tensor logits = tg_linear(x, m->head.weight, m->head.bias);
  return tg_cross_entropy(logits, tg_uniform(m->tape, TG_I64, TG_DIMS(batch_size), 0, CLASSES));
}

tg_status train_step(const model *m, int64_t batch_size) {
  tg_backward(model_loss(m, batch_size));
  tg_clip_grad_norm(m->optimizer, 1);
  tg_step(m->optimizer);
  tg_tape_rewind(m->tape, m->start);
  return tg_tape_status(m->tape);
}

void step_of_model(const tg_tensor *unused, tg_tensor *outputs, void *context) {
  const model *m = context;
  (void)unused;
  outputs[0] = model_loss(m, 4);
  tg_backward(outputs[0]);
  tg_step(m->optimizer);
}

static uint64_t hash_more(uint64_t hash, const void *data, tg_dtype dtype, const tg_dims *shape) {
  return crc32_z(hash, data, (size_t)tgi_span(shape, 0, shape->count) * size_of(dtype));
}

uint64_t fingerprint(const model *m) {
  const tg_optimizer *optimizer = m->optimizer;
  uint64_t hash = 0;
  for (int64_t i = 0; i < optimizer->param_count; i++) {
    const node *n = optimizer->params[i].variable->node;
    hash = hash_more(hash, data_of(n), n->dtype, shape_of(n));
  }
  for (const state_array *state = optimizer->state; state < optimizer->state + optimizer->state_count; state++) {
    hash = hash_more(hash, state->data, state->dtype, &state->shape);
  }
  return hash;
}
