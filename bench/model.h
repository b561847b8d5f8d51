// What a benchmark model is written against. peers/model.py is the same for the peers, and draws the same numbers.
#pragma once

#include "tapegrad.h"

// Widths and batches are multiplied by these, and then `odd` is added to most sizes.
typedef struct {
  double width;
  int batch, odd;
  bool forward;  // a network takes one sample, has fixed statistics, and gives its prediction in place of a loss
} scale;

// How a tensor starts. Element i is around + size (2u - 1), or the class floor(classes u), where u hashes i and a seed.
typedef struct {
  tg_dims shape;
  double size, around;
  int64_t classes;
  bool variable;
} draw;

enum { MAX_PARAMS = 64, MAX_INPUTS = 4 };

// A loss asks for its parameters and inputs as it goes, and gets the same ones in the same order at each step.
typedef struct model model;
struct model {
  tg_tensor (*loss)(model *self);
  scale by;
  tg_tensor params[MAX_PARAMS], batch[MAX_INPUTS];
  int param_count, input_count;

  tg_tape *tape;
  const tg_tensor *inputs;  // of the step under way
  int next_param, next_input;
  draw param_draws[MAX_PARAMS], input_draws[MAX_INPUTS];
};

// Makes the parameters that `loss` asks for, and one batch of its inputs. Parameter k has seed k + 1, input k k + 100.
void make_model(tg_tape *tape, tg_tensor (*loss)(model *self), scale by, model *m);
tg_tensor model_loss(model *m, const tg_tensor *inputs);

tg_tensor param_from(model *m, draw how);
// A vector has size 0.1, and any other parameter 1 / sqrt(fan-in).
tg_tensor param(model *m, tg_dims shape);
tg_tensor input_from(model *m, draw how);

static inline tg_tensor gain(model *m, int64_t count) { return param_from(m, (draw){TG_DIMS(count), 0.1, 1}); }
static inline tg_tensor numbers(model *m, tg_dims shape) { return input_from(m, (draw){shape, 1}); }
static inline tg_tensor labels(model *m, tg_dims shape, int64_t classes) {
  return input_from(m, (draw){shape, .classes = classes});
}

static inline int64_t wide(const model *m, int size) { return (int64_t)(size * m->by.width) + m->by.odd; }
static inline int64_t many(const model *m, int size) {
  return m->by.forward ? 1 : (int64_t)size * m->by.batch + m->by.odd;
}
static inline int64_t fixed(const model *m, int size) { return size + m->by.odd; }
