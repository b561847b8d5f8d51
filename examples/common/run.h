// What every training example does around its loop: flags, progress, checkpoints and Ctrl-C.
// These functions exit with a message when something is wrong.
#pragma once

#include <tapegrad.h>

#include "examples/common/flags.h"

typedef struct {
  // An example sets these. From `data` on they are defaults, which flags replace.
  const char *name, *about;
  const flag *own_flags;
  bool follower;  // a process that prints and saves nothing, since another does
  bool offers_c;  // it has the flag --export-c
  const char *data;
  int64_t epochs, batch_size, seed;
  double rate;
  const char *save, *resume, *export, *export_c, *curve;
  int64_t save_every;

  // Set by open_run and start_training.
  tg_tape *tape;
  tg_batches batches;
  int64_t steps;

  tg_optimizer *optimizer;
  tg_progress *progress;
  uint32_t data_checksum, saved_checksum;
} training_run;

// Reads the flags, and returns a tape seeded by them.
tg_tape *open_run(training_run *run, int argc, char **argv);
// Adds to the checksum that stops a run from resuming on other data.
void note_data(training_run *run, tg_tensor data);

// Takes over the optimiser, and loads the checkpoint if there is one. From here Ctrl-C waits for the end of a step.
void start_training(training_run *run, tg_optimizer *optimizer, int64_t samples);
// After each tg_step: shows progress, saves when it is time, and after Ctrl-C saves and exits.
void end_step(training_run *run, double loss, int64_t samples);
// Writes the files that were asked for, and turns recording off.
void end_training(training_run *run);

// Those three around the loop that examples/mlp.c spells out: AdamW with a warm-up, cosine decay and clipping.
typedef tg_tensor (*batch_loss)(tg_tensor rows, const void *data);
void train(training_run *run, int64_t samples, double weight_decay, batch_loss loss, const void *data);

// Writes model.h and model.c in the folder run->export_c, for a function of one input like this one.
void export_c(const training_run *run, tg_procedure function, tg_tensor input, void *context);

// Exits if the tape has an error, which it has printed already.
void check(const tg_tape *tape);
// Frees everything, and returns the exit status.
int close_run(training_run *run);
