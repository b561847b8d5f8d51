// The rest of a training loop: batches, random numbers, learning-rate schedules and progress.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Batches ----

// How samples are dealt into batches. Each epoch visits every sample once, in an order that depends only on `seed`,
// `count` and the epoch's number. So there is no state: a step number is all that a run needs to resume.
typedef struct {
  int64_t count, batch_size;  // each from 1 to 2^56
  uint64_t seed;
  bool in_order;      // do not shuffle
  bool drop_last;     // leave out an epoch's last batch if it is short
  int shard, shards;  // take only part `shard` of each batch cut in `shards`; parts differ by at most one sample
} tg_batches;

// 0 if the description is not valid.
int64_t tg_batches_per_epoch(tg_batches batches);
// The sample numbers for a step, counted from 0 across epochs: [batch_size] or fewer, i64, for tg_index_select. The
// tape's random numbers are not used. A bad description or a negative step is TG_ERROR_ARGUMENT.
tg_tensor tg_batch_indices(tg_tape *tape, tg_batches batches, int64_t step);

// ---- Random numbers ----

// All that a tape's next random numbers depend on. tg_tape_seed sets both seeds, and `draws` to 0. tg_save_training
// saves those three. Neither it, tg_load_training nor tg_tape_seed touches `replica`.
typedef struct {
  uint64_t seed;
  uint64_t draws;      // how many calls have drawn, masks included
  uint64_t mask_seed;  // for the masks of tg_dropout and tg_attention
  uint64_t replica;    // tapes that differ only in this draw other masks, and the same numbers for all else
} tg_random_state;

// Zeros for a null tape.
tg_random_state tg_tape_random_state(const tg_tape *tape);
// Setting a state that was read earlier repeats the numbers drawn since.
void tg_tape_set_random_state(tg_tape *tape, tg_random_state state);

// ---- Schedules ----
// Each is a factor for the learning rate at a step counted from 0, and they combine by multiplying. A negative
// argument gives NaN, which tg_set_learning_rate refuses.

// Rises in equal parts from 1 / steps at step 0 to 1 at step steps - 1, and stays there.
double tg_warmup_schedule(int64_t step, int64_t steps);
// Falls along half a cosine from 1 at step 0 to `last` at step `steps`, and stays there.
double tg_cosine_schedule(int64_t step, int64_t steps, double last);
// Starts at 1 and is multiplied by gamma after each `period` steps; a period of 0 gives NaN.
double tg_step_schedule(int64_t step, int64_t period, double gamma);

// ---- Progress ----

// Reports on a run, and remembers its losses in a fixed amount of memory. It does not belong to a tape.
typedef struct tg_progress tg_progress;
typedef enum {
  TG_PROGRESS_AUTO,   // a bar if the stream is a terminal, and otherwise lines
  TG_PROGRESS_BAR,    // lines, and between them a bar with the loss, samples a second and time left
  TG_PROGRESS_LINES,  // one line an epoch, with its mean loss
  TG_PROGRESS_SILENT,
} tg_progress_style;
typedef struct {
  int64_t epochs, steps_per_epoch;  // each at least 1
  int64_t first_step;               // of a resumed run
  tg_progress_style style;
  FILE *out;  // stdout by default
} tg_progress_options;

// Null on failure, which the tape receives: TG_ERROR_ARGUMENT for bad options. Calls on null do nothing.
tg_progress *tg_progress_new(tg_tape *tape, tg_progress_options options);
// Counts one step, whose mean loss over `samples` samples was `loss`. Steps past the last epoch are ignored.
void tg_progress_step(tg_progress *progress, double loss, int64_t samples);
// Saves the losses so far as an SVG chart, averaged down to at most 512 points. Errors are those of tg_save_chart.
tg_status tg_save_loss_curve(tg_tape *tape, const tg_progress *progress, const char *path);
// Also erases a bar that is still showing.
void tg_progress_free(tg_progress *progress);

TG_END_DECLARATIONS
