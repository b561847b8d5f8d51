// What all optimisers share: their parameters, and their state as a list of plain arrays.
#pragma once

#include "engine/variable.h"
#include "tapegrad/optimizers.h"

enum { MAX_MOMENTS = 3 };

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

// A piece of state. Saving these and the parameters is enough to resume bit for bit.
typedef struct {
  const optimized *param;  // whose it is, or null for the optimiser's own: "learning_rate" and "step"
  const char *name;        // as in PyTorch: "step", "exp_avg"; also "master". Unique for one parameter.
  tg_dtype dtype;
  tg_dims shape;
  void *data;
} state_array;

// A run of one parameter's elements: the unit that threads share.
typedef struct {
  optimized *param;
  int64_t first, count;
  double result;  // of a pass that measures it
} parameter_tile;

// The arrays of one tile, all of real_type(the parameter's dtype).
typedef struct {
  void *value;
  const void *grad;
  void *moments[MAX_MOMENTS];
  int64_t count;
  double rate;
  const double *factors;
} update_call;

typedef union {
  tg_sgd_options sgd;
  tg_adamw_options adamw;
  tg_rmsprop_options rmsprop;
} optimizer_settings;

// One kind of optimiser, with its settings.
typedef struct {
  const char *name;                  // "sgd", "adamw"
  const char *moments[MAX_MOMENTS];  // null where these settings need none
  optimizer_settings settings;
  double nanoseconds;                                                                  // to update an element
  void (*prepare)(const optimizer_settings *settings, int64_t step, double *factors);  // optional
  void (*update)(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k);
} update_rule;

struct tg_optimizer {
  resident resident;  // first, so that one points to the other
  tg_tape *tape;      // null once that is freed
  update_rule rule;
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

// Null, with the tape failed, for a bad rate or list of variables.
tg_optimizer *tgi_new_optimizer(tg_tape *tape, const update_rule *rule, double learning_rate, const tg_tensor *params,
                                int count);

// False, with the tape failed, unless the optimiser is this tape's and all its parameters are alive. It brings master
// copies up to date with their parameters, so it comes before any reading or writing of `state`.
// Frozen parameters lose any gradient.
bool tgi_ready_optimizer(tg_tape *tape, tg_optimizer *optimizer);
// After `state` and the parameters have both been overwritten: keeps the master copies that were loaded.
void tgi_optimizer_restored(tg_optimizer *optimizer);

// Runs a task on every tile whose parameter has a gradient, on several threads if that is worth it.
typedef void (*gradient_task)(const tg_optimizer *optimizer, parameter_tile *tile, void *grad, tg_dtype dtype,
                              double argument);
void tgi_each_gradient_tile(tg_optimizer *optimizer, double nanoseconds_an_element, gradient_task task,
                            double argument);

// False, with the tape failed, if a gradient holds a NaN or an infinity.
bool tgi_check_gradients(tg_optimizer *optimizer);
