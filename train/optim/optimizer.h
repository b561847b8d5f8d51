// What all optimisers share: their parameters, and their state as a list of plain arrays.
#pragma once

#include "engine/trace.h"
#include "engine/variable.h"
#include "tapegrad/optimizers.h"
#include "train/optim/rule.h"

// One parameter, as an optimiser sees it.
typedef struct {
  tg_tensor handle;
  variable *variable;  // may be read only after tgi_ready_optimizer
  int64_t steps;       // in which it had a gradient
  void *moments[MAX_MOMENTS];
  float *master;            // the f32 copy of a 16-bit parameter, or null
  uint64_t master_written;  // variable->written when the two last agreed
  double factors[2];        // for this step, from the rule's `prepare`
} optimized;

// A piece of state. Saving these, the settings and the parameters is enough to resume bit for bit.
typedef struct {
  const optimized *param;  // whose it is, or null for the optimiser's own: "learning_rate" and "step"
  const char *name;        // such as "step", "exp_avg" or "master". Unique for one parameter.
  tg_dtype dtype;
  tg_dims shape;
  void *data;
} state_array;

// A run of one parameter's elements: the unit that threads share.
typedef struct {
  optimized *param;
  int64_t first, count;
  int64_t sound;        // from the check: how many come before the first that stops the step
  long double squares;  // from clipping: the sum of the gradient's
} parameter_tile;

struct tg_optimizer {
  resident resident;  // first, so that one points to the other
  tg_tape *tape;      // null once that is freed
  const update_rule *rule;
  optimizer_settings settings;
  const char *moment_names[MAX_MOMENTS];  // null for those that it does not keep
  double learning_rate;
  int64_t steps;

  optimized *params;  // in the order given, or oldest first
  state_array *state;
  parameter_tile *tiles;
  int64_t param_count, state_count, tile_count;
  int64_t elements;

  void *memory;  // one block for the three lists and the arrays
  size_t bytes;
};

static inline tg_tape *tape_of_optimizer(const tg_optimizer *optimizer) { return optimizer ? optimizer->tape : NULL; }

static inline void *setting_in(const optimizer_settings *settings, const setting *which) {
  return (char *)settings + which->offset;
}

// Null, with the tape failed, for a bad setting, rate or list of variables.
tg_optimizer *tgi_new_optimizer(tg_tape *tape, const update_rule *rule, const optimizer_settings *settings,
                                double learning_rate, const tg_tensor *params, int count);

// After its settings have changed: if they need other moments, moves the optimiser to a new block of zeros. The old
// block is left whole, for the caller to release or to go back to.
void tgi_refit_optimizer(tg_optimizer *optimizer);

// False, with the tape failed, unless the optimiser is this tape's and all its parameters are alive. It brings master
// copies up to date with their parameters, so it comes before any reading or writing of `state`.
// Frozen parameters lose any gradient.
bool tgi_ready_optimizer(tg_tape *tape, tg_optimizer *optimizer);
// After `state` and the parameters have both been overwritten: keeps the master copies that were loaded.
void tgi_optimizer_restored(tg_optimizer *optimizer);

// Runs a task on every tile whose parameter has a whole sum, on several threads if that is worth it.
typedef void (*gradient_task)(const tg_optimizer *optimizer, parameter_tile *tile, void *grad, tg_dtype dtype,
                              const void *argument);
void tgi_each_gradient_tile(tg_optimizer *optimizer, double nanoseconds_an_element, gradient_task task,
                            const void *argument);

// The arguments for updating `count` elements of a parameter that has a gradient, from `first` on.
update_call tgi_update_call(const tg_optimizer *optimizer, const optimized *param, int64_t first, int64_t count);

// A gradient below this, divided by eps, gathered by momentum and multiplied by the rate, is still far from overflow.
double tgi_safe_size(const tg_optimizer *optimizer, tg_dtype dtype);

// For a parameter whose sum is a few rows: whether a step can leave the others alone and needs no check; and that step.
bool tgi_can_step_by_rows(const tg_optimizer *optimizer, const optimized *param);
void tgi_step_by_rows(const tg_optimizer *optimizer, const optimized *param);

// False, with the tape failed, if a gradient is not finite or would make the step overflow. It needs this step's
// factors, and changes nothing.
bool tgi_check_step(tg_optimizer *optimizer);

// tg_step, tg_optimizer_zero_grad and the two clippings as operations, for an export.
void tgi_record_step(tg_tape *tape, resident *subject, double unused);
void tgi_record_zero_grad(tg_tape *tape, resident *subject, double unused);
void tgi_record_clip_norm(tg_tape *tape, resident *subject, double most);
void tgi_record_clip_value(tg_tape *tape, resident *subject, double most);

// What a program runs in place of tg_step, tg_optimizer_zero_grad, tg_clip_grad_norm and tg_clip_grad_value.
extern const deferred_call tgi_step_call, tgi_optimizer_zero_grad_call, tgi_clip_norm_call, tgi_clip_value_call;
