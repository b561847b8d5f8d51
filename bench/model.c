#include "bench/model.h"

#include <math.h>

enum { FIRST_PARAM_SEED = 1, FIRST_INPUT_SEED = 100 };

// 2u - 1, where u is the top 24 bits of a 32-bit hash of i and seed.
static double hashed(uint32_t seed, int64_t i) {
  uint32_t h = (uint32_t)i + seed * 0x9E3779B9;
  h = (h ^ h >> 16) * 0x85EBCA6B;
  h = (h ^ h >> 16) * 0xC2B2AE35;
  return (h >> 8) / 0x1p23 - 1;
}

static tg_tensor drawn(tg_tape *tape, int seed, draw how) {
  void *data;
  const tg_tensor x = tg_zeros(tape, how.classes ? TG_I64 : TG_F32, how.shape, &data);
  for (int64_t i = 0, count = tg_numel(x); i < count; i++) {
    if (how.classes) {
      ((int64_t *)data)[i] = (int64_t)((hashed(seed, i) + 1) / 2 * (double)how.classes);
    } else {
      ((float *)data)[i] = (float)(how.size * hashed(seed, i)) + (float)how.around;
    }
  }
  return how.variable ? tg_variable_from(x) : x;
}

tg_tensor param_from(model *m, draw how) {
  const int k = m->next_param++;
  if (k == m->param_count) {
    how.variable = true;
    m->param_draws[m->param_count++] = how;
    m->params[k] = drawn(m->tape, FIRST_PARAM_SEED + k, how);
  }
  return m->params[k];
}

tg_tensor param(model *m, tg_dims shape) {
  if (m->next_param < m->param_count) return m->params[m->next_param++];
  double fan_in = 1;
  for (int axis = 1; axis < shape.count; axis++) fan_in *= (double)shape.at[axis];
  return param_from(m, (draw){shape, shape.count == 1 ? 0.1 : 1 / sqrt(fan_in)});
}

tg_tensor input_from(model *m, draw how) {
  const int k = m->next_input++;
  if (k == m->input_count) {
    m->input_draws[m->input_count++] = how;
    m->batch[k] = drawn(m->tape, FIRST_INPUT_SEED + k, how);
  }
  return m->inputs[k];
}

tg_tensor model_loss(model *m, const tg_tensor *inputs) {
  m->inputs = inputs;
  m->next_param = m->next_input = 0;
  return m->loss(m);
}

void make_model(tg_tape *tape, tg_tensor (*loss)(model *self), scale by, model *m) {
  // A first pass learns what the loss asks for. It has a tape of its own, so that none of its values stay on `tape`.
  *m = (model){loss, by, .tape = tg_tape_new()};
  model_loss(m, m->batch);
  tg_tape_free(m->tape);
  m->tape = tape;
  for (int k = 0; k < m->param_count; k++) m->params[k] = drawn(tape, FIRST_PARAM_SEED + k, m->param_draws[k]);
  for (int k = 0; k < m->input_count; k++) m->batch[k] = drawn(tape, FIRST_INPUT_SEED + k, m->input_draws[k]);
}
