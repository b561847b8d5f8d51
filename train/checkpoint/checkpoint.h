// What a saved model or training run consists of. Saving and loading both walk this one list.
//
//   NAME                         a parameter or a state, under each of its names
//   __training__.random          the seed and the counter
//   __training__.mask_seed       the seed of dropout's masks
//   __training__.grad.NAME       a gradient that waits for the next step
//   __training__.N.FIELD         optimiser N's settings and own state
//   __training__.N.FIELD.NAME    its state for one parameter
//   __training__.N.FIELD#I       the same for its variable I, if that has no name; the field "value" is the variable
#pragma once

#include <string.h>

#include "engine/support/options.h"
#include "engine/variable.h"
#include "tapegrad/files.h"

#define TRAINING_PREFIX "__training__."
#define OPTIMIZERS_KEY "tapegrad.optimizers"  // in the metadata of a training file: their kinds, as "adamw,sgd"

static inline bool is_training_name(const char *name) {
  return strncmp(name, TRAINING_PREFIX, strlen(TRAINING_PREFIX)) == 0;
}

typedef struct {
  tg_tape *tape;
  bool training;
  tg_optimizer *const *optimizers;
  int optimizer_count;
  const char *prefix;  // list only the names under it, and without it
  bool version_1;      // list the parts that a training file of that version has
} checkpoint;

typedef enum { VALUE_PART, GRADIENT_PART, SETTING_PART, OPTIMIZER_PART, RANDOM_PART } part_kind;

typedef struct {
  part_kind kind;
  const char *name;  // valid during the visit
  tg_dtype dtype;
  const tg_dims *shape;
  void *data;          // null for a gradient that the variable does not have now
  variable *variable;  // for a value or a gradient
  option_range range;  // for a setting
  bool name_follows;   // the next part is this value again, under a tied name
} checkpoint_part;

// False, with the tape failed, for a bad optimiser or a name that cannot be saved. It comes before the two below.
bool tgi_check_checkpoint(const checkpoint *whole);

// Stops if the tape fails.
void tgi_each_part(const checkpoint *whole, void (*visit)(const checkpoint_part *part, void *context), void *context);

enum { MOST_OPTIMIZERS = 256 };
typedef struct {
  char text[16 * MOST_OPTIMIZERS];
} optimizer_kinds;
optimizer_kinds tgi_optimizer_kinds(const checkpoint *whole);

// ---- Version 1 ----

// What a field of an optimiser's state was called, or null if it was not saved.
const char *tgi_field_in_version_1(const tg_optimizer *optimizer, const char *field);
// Once such a file's parts are in place, turns them into today's. It cannot fail.
void tgi_upgrade_from_version_1(const checkpoint *whole);
