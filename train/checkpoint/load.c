// Loading a model or a training run. Everything is read into temporary constants and checked before anything changes.
#include <math.h>

#include "engine/operation.h"
#include "train/checkpoint/checkpoint.h"
#include "train/io/safetensors.h"
#include "train/optim/optimizer.h"

typedef struct staged staged;
struct staged {
  checkpoint_part part;  // a gradient's `data` is a new buffer from the pool
  const node *value;     // of the part's type and shape
  staged *next;
};

typedef struct {
  safetensors_reader file;
  staged *parts;
  int64_t missing;
  shown_text missing_name;
} loading;

// ---- Reading and checking ----

// A conversion must not turn a finite float into an infinity, or change an integer.
static const node *converted(const reader *in, const checkpoint_part *part, const node *stored) {
  if (stored->dtype == part->dtype) return stored;
  if (is_float(stored->dtype) != is_float(part->dtype)) {
    tgi_fail(in->tape, TG_ERROR_DTYPE, "%.400s: \"%s\" is %s in the file, but %s on the tape", in->path,
             SHOWN(part->name), tg_dtype_name(stored->dtype), tg_dtype_name(part->dtype));
    return NULL;
  }
  const node *value = tgi_new_constant(in->tape, part->dtype, part->shape);
  if (!value) return NULL;
  tgi_convert(value->data, value->dtype, stored->data, stored->dtype, value->numel);
  for (int64_t i = 0; size_of(value->dtype) <= size_of(stored->dtype) && i < value->numel; i++) {
    const double before = tgi_read(stored->data, stored->dtype, i), after = tgi_read(value->data, value->dtype, i);
    if (is_float(value->dtype) ? isfinite(before) == isfinite(after) : before == after) continue;
    tgi_fail(in->tape, TG_ERROR_DTYPE, "%.400s: \"%s\" holds %g, which is outside the range of %s", in->path,
             SHOWN(part->name), before, tg_dtype_name(part->dtype));
    return NULL;
  }
  return value;
}

// An optimiser trusts its step counts, and the learning rate that it was given.
static bool check_optimizer_part(const reader *in, const checkpoint_part *part, const node *value) {
  const char *field = strchr(part->name + strlen(TRAINING_PREFIX), '.') + 1;
  if (part->dtype != TG_I64 && strcmp(field, "learning_rate") != 0) return true;
  const double number = tgi_read(value->data, value->dtype, 0);
  if (number >= 0 && number < (part->dtype == TG_I64 ? 0x1p62 : INFINITY)) return true;
  return tgi_refuse_file(in, "\"%s\" is %g, which no run can have saved", SHOWN(part->name), number);
}

static void stage(const checkpoint_part *part, void *context) {
  loading *load = context;
  const reader *in = &load->file.in;
  const node *stored = tgi_take_tensor(&load->file, part->name);
  if (!stored) {
    if (part->kind == GRADIENT_PART) return;
    load->missing++;
    if (part->kind == VALUE_PART || load->missing == 1) load->missing_name = tgi_shown_text(part->name);
    return;
  }
  if (!tgi_same_shape(stored->shape, part->shape)) {
    tgi_fail(in->tape, TG_ERROR_SHAPE, "%.400s: \"%s\" has shape %s in the file, but %s on the tape", in->path,
             SHOWN(part->name), SHAPE_TEXT(stored->shape), SHAPE_TEXT(part->shape));
    return;
  }
  const node *value = converted(in, part, stored);
  if (!value || (part->kind == OPTIMIZER_PART && !check_optimizer_part(in, part, value))) return;
  staged *entry = tgi_keep(in->tape, 1, sizeof *entry);
  if (!entry) return;
  *entry = (staged){*part, value, load->parts};
  load->parts = entry;
  if (part->kind == GRADIENT_PART) entry->part.data = tgi_pool_take(in->tape, value->numel, size_of(value->dtype));
}

typedef struct {
  char text[sizeof(shown_text) + 40];
} names_text;

static names_text first_of(const char *name, int64_t count) {
  names_text result;
  snprintf(result.text, sizeof result.text, count > 1 ? "\"%s\" and %lld more" : "\"%s\"", name, (long long)count - 1);
  return result;
}

static void check_names(const loading *load, bool training, tg_load_options options) {
  int64_t extra = 0;
  shown_text extra_name = {""};
  const char *name;
  json_t *entry;
  json_object_foreach(load->file.tensors, name, entry) {
    if (training || !is_training_name(name)) extra++, extra_name = tgi_shown_text(name);
  }
  const bool lacks = load->missing && !options.allow_missing, exceeds = extra && !options.allow_extra;
  const names_text missing_names = first_of(load->missing_name.text, load->missing);
  const names_text extra_names = first_of(extra_name.text, extra);
  const char *same_run = "resume with the same model and optimiser settings";
  if (lacks && extra) {
    tgi_refuse_file(&load->file.in, "it lacks %s, and has %s that the tape lacks; %s", missing_names.text,
                    extra_names.text, training ? same_run : "give the parameters the file's names");
  } else if (lacks) {
    tgi_refuse_file(&load->file.in, "it lacks %s; %s", missing_names.text,
                    training ? same_run : "set allow_missing to keep the tape's values");
  } else if (exceeds) {
    tgi_refuse_file(&load->file.in, "it has %s that the tape lacks; %s", extra_names.text,
                    training ? same_run : "make the parameters before loading, or set allow_extra");
  }
}

static bool check_kinds(const safetensors_reader *file, const checkpoint *whole) {
  const char *saved = tgi_metadata(file, OPTIMIZERS_KEY);
  if (!saved) return tgi_refuse_file(&file->in, "it is not from tg_save_training; read its model with tg_load");
  const optimizer_kinds given = tgi_optimizer_kinds(whole);
  if (strcmp(saved, given.text) == 0) return true;
  return tgi_refuse_file(&file->in, "it was saved with the optimisers [%s], not [%s]", SHOWN(saved), SHOWN(given.text));
}

// ---- Changing the tape, which cannot fail ----

static void clear_gradient(const checkpoint_part *part, void *tape) {
  if (part->kind == GRADIENT_PART) tgi_clear_grad(tape, part->variable);
}

static void commit(const checkpoint *whole, const staged *parts) {
  tgi_each_part(whole, clear_gradient, whole->tape);
  for (const staged *each = parts; each; each = each->next) {
    const checkpoint_part *part = &each->part;
    memcpy(part->data, each->value->data, (size_t)each->value->numel * size_of(part->dtype));
    if (part->kind == VALUE_PART) note_overwrite(whole->tape, part->variable);
    if (part->kind != GRADIENT_PART) continue;
    tgi_clear_grad(whole->tape, part->variable);  // a variable with no name is listed by each optimiser that has it
    tgi_add_grad(whole->tape, part->variable, part->data);
  }
  for (int i = 0; i < whole->optimizer_count; i++) tgi_optimizer_restored(whole->optimizers[i]);
}

static void abandon(tg_tape *tape, const staged *parts) {
  for (const staged *each = parts; each; each = each->next) {
    if (each->part.kind == GRADIENT_PART) tgi_pool_give(tape, each->part.data);
  }
}

static tg_status load_checkpoint(const checkpoint *whole, const char *path, tg_load_options options) {
  tg_tape *tape = whole->tape;
  if (failed(tape) || !tgi_check_checkpoint(whole)) return status_of(tape);
  const uint32_t before = tape->count;
  loading load = {0};
  if (tgi_open_safetensors(&load.file, tape, path) && (!whole->training || check_kinds(&load.file, whole))) {
    tgi_each_part(whole, stage, &load);
    check_names(&load, whole->training, options);
  }
  tgi_close_safetensors(&load.file);
  if (failed(tape)) {
    abandon(tape, load.parts);
  } else {
    commit(whole, load.parts);
  }
  tgi_truncate(tape, before);
  return tape->status;
}

tg_status tg_load(tg_tape *tape, const char *path, tg_load_options options) {
  ENTER(tape);
  return load_checkpoint(&(checkpoint){tape}, path, options);
}

tg_status tg_load_training(tg_tape *tape, tg_optimizer *const *optimizers, int count, const char *path) {
  ENTER(tape);
  return load_checkpoint(&(checkpoint){tape, true, optimizers, count}, path, (tg_load_options){0});
}
