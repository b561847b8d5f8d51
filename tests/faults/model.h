// A small network that goes through most kinds of operation, for tests that break a training run on purpose.
#pragma once

#include "tapegrad.h"

typedef struct {
  tg_tape *tape;
  tg_layer conv, norm, table, head;
  tg_batch_norm_params batch_norm;
  tg_recurrent_params lstm;
  tg_optimizer *optimizer;
  tg_mark start;  // of a step
} model;

// On error the tape has failed, and the optimiser may be null.
model make_model(tg_tape *tape);
// The batch is drawn from the tape's random numbers.
tg_tensor model_loss(const model *m, int64_t batch_size);
tg_status train_step(const model *m, int64_t batch_size);
// A step as a program's function, with no input and the loss as its output. The context is the model.
void step_of_model(const tg_tensor *unused, tg_tensor *outputs, void *context);

// A hash of the parameters, and of the optimiser's state.
uint64_t fingerprint(const model *m);
