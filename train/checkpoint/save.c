// Saving a model or a training run.
#include "engine/support/writer.h"
#include "train/checkpoint/checkpoint.h"
#include "train/io/safetensors.h"

typedef struct {
  checkpoint whole;
  bool with_gradients;
  safetensors_writer *file;
} saving;

static void add_part(const checkpoint_part *part, void *context) {
  const saving *save = context;
  if (part->kind == GRADIENT_PART && !(part->data && save->with_gradients)) return;
  tgi_add_tensor(save->file, part->name, part->dtype, part->shape, part->data);
}

static void list_parts(safetensors_writer *file, const void *what) {
  saving save = *(const saving *)what;
  save.file = file;
  if (save.whole.training) tgi_add_metadata(file, OPTIMIZERS_KEY, tgi_optimizer_kinds(&save.whole).text);
  tgi_each_part(&save.whole, add_part, &save);
}

static void find_value(const checkpoint_part *part, void *found) { *(bool *)found |= part->kind == VALUE_PART; }

static void write_checkpoint(tg_tape *tape, const void *what, const char *path) {
  const checkpoint *whole = &((const saving *)what)->whole;
  if (!tgi_check_checkpoint(whole)) return;
  bool has_value = false;
  tgi_each_part(whole, find_value, &has_value);
  if (has_value) {
    tgi_write_safetensors(tape, path, whole->training ? TRAINING_VERSION : MODEL_VERSION, list_parts, what);
  } else {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the tape has nothing to save; make tensors with tg_param, before the mark");
  }
}

tg_status tg_save(tg_tape *tape, const char *path) {
  ENTER_UNTRACED(tape);
  return tgi_save_despite_error(tape, write_checkpoint, &(saving){.whole = {tape}}, path);
}

tg_status tg_save_training(tg_tape *tape, tg_optimizer *const *optimizers, int count, const char *path) {
  ENTER_UNTRACED(tape);
  // After an error the gradients may be incomplete or not finite, and a resumed run does that step again.
  const saving save = {.whole = {tape, true, optimizers, count}, .with_gradients = !failed(tape)};
  return tgi_save_despite_error(tape, write_checkpoint, &save, path);
}
