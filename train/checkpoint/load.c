// Loading a model or a training run. Everything is read into temporary constants and checked before anything changes,
// but for the optimisers' settings: they say what else to read, so they come first, and are undone on error.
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
  checkpoint whole;
  tg_load_options options;
  safetensors_reader file;
  staged *parts;
  int64_t matched, missing;
  shown_text missing_name;
  const node *tied_value;  // of the part in hand, if it has been read under another name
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
  tgi_convert(data_of(value), value->dtype, data_of(stored), stored->dtype, numel_of(value));
  for (int64_t i = 0; size_of(value->dtype) <= size_of(stored->dtype) && i < numel_of(value); i++) {
    const double before = tgi_read(data_of(stored), stored->dtype, i),
                 after = tgi_read(data_of(value), value->dtype, i);
    if (is_float(value->dtype) ? isfinite(before) == isfinite(after) : before == after) continue;
    tgi_fail(in->tape, TG_ERROR_DTYPE, "%.400s: \"%s\" holds %g, which is outside the range of %s", in->path,
             SHOWN(part->name), before, tg_dtype_name(part->dtype));
    return NULL;
  }
  return value;
}

// An optimiser trusts its settings, its step counts and its learning rate.
static bool is_possible(const checkpoint_part *part, const node *value) {
  if (part->kind == SETTING_PART) return tgi_is_in_range(tgi_read(data_of(value), value->dtype, 0), part->range);
  if (part->kind != OPTIMIZER_PART) return true;
  const char *field = strchr(part->name + strlen(TRAINING_PREFIX), '.') + 1;
  if (part->dtype != TG_I64 && strcmp(field, "learning_rate") != 0) return true;
  const double number = tgi_read(data_of(value), value->dtype, 0);
  return number >= 0 && number < (part->dtype == TG_I64 ? 0x1p62 : INFINITY);
}

// In the part's type and shape. Null on error, or if the file lacks it.
static const node *read_part(loading *load, const checkpoint_part *part) {
  const reader *in = &load->file.in;
  const node *stored = tgi_read_tensor(&load->file, part->name);
  if (!stored) return NULL;
  if (!tgi_same_shape(shape_of(stored), part->shape)) {
    tgi_fail(in->tape, TG_ERROR_SHAPE, "%.400s: \"%s\" has shape %s in the file, but %s on the tape", in->path,
             SHOWN(part->name), SHAPE_TEXT(shape_of(stored)), SHAPE_TEXT(part->shape));
    return NULL;
  }
  const node *value = converted(in, part, stored);
  if (!value || is_possible(part, value)) return value;
  tgi_refuse_file(in, "\"%s\" is %g, which no run can have saved", SHOWN(part->name),
                  tgi_read(data_of(value), value->dtype, 0));
  return NULL;
}

static void note_missing(loading *load, const checkpoint_part *part) {
  if (part->kind == GRADIENT_PART) return;
  load->missing++;
  if (part->kind == VALUE_PART || load->missing == 1) load->missing_name = tgi_shown_text(part->name);
}

static void adopt_setting(const checkpoint_part *part, void *load) {
  if (part->kind != SETTING_PART) return;
  const node *value = read_part(load, part);
  if (value) {
    memcpy(part->data, data_of(value), size_of(part->dtype));
  } else {
    note_missing(load, part);
  }
}

static void check_tied_name(loading *load, const checkpoint_part *part) {
  TEMPORARY_NODES(load->whole.tape);
  const node *value = read_part(load, part);
  if (value &&
      memcmp(data_of(value), data_of(load->tied_value), (size_t)numel_of(value) * size_of(value->dtype)) != 0) {
    tgi_refuse_file(&load->file.in, "\"%s\" differs from another name that is tied to it on the tape; load it untied",
                    SHOWN(part->name));
  }
  if (!part->name_follows) load->tied_value = NULL;
}

static void stage(const checkpoint_part *part, void *context) {
  if (part->kind == SETTING_PART) return;
  loading *load = context;
  tg_tape *tape = load->whole.tape;
  if (load->tied_value) {
    check_tied_name(load, part);
    return;
  }
  const node *value = read_part(load, part);
  if (part->name_follows) {
    load->tied_value = value;
  } else if (!value) {
    note_missing(load, part);
  }
  staged *entry = value ? tgi_keep(tape, 1, sizeof *entry) : NULL;
  if (!entry) return;
  *entry = (staged){*part, value, load->parts};
  load->parts = entry;
  load->matched += part->kind == VALUE_PART;
  if (part->kind == GRADIENT_PART) entry->part.data = tgi_pool_take(tape, numel_of(value), size_of(value->dtype));
}

// What stays in the header is what the tape lacks.
static void strike(const checkpoint_part *part, void *context) {
  const safetensors_reader *file = context;
  json_object_del(file->tensors, tgi_stored_name(file, part->name));
}

typedef struct {
  char text[sizeof(shown_text) + 40];
} names_text;

static names_text first_of(const char *name, int64_t count) {
  names_text result;
  snprintf(result.text, sizeof result.text, count > 1 ? "\"%s\" and %lld more" : "\"%s\"", name, (long long)count - 1);
  return result;
}

static void check_names(const loading *load) {
  const bool training = load->whole.training;
  const tg_load_options options = load->options;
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
  const char *same_run = load->whole.version_1 ? "resume with the same model and optimiser settings"
                                               : "resume with the same model, and optimisers over the same parameters";
  if (!load->matched && !extra) {
    tgi_refuse_file(&load->file.in, "it has no tensor of a model");
  } else if (!load->matched && !load->missing && options.prefix && *options.prefix) {
    tgi_refuse_file(&load->file.in, "the tape has nothing under \"%s\" to load into; tg_params lists its names",
                    SHOWN(options.prefix));
  } else if (!load->matched && !load->missing) {
    tgi_refuse_file(&load->file.in,
                    "it has %s, but the tape has nothing to load into; make the parameters before loading",
                    extra_names.text);
  } else if ((lacks && extra) || !load->matched) {
    tgi_refuse_file(&load->file.in, "%sit lacks %s, and has %s that the tape lacks; %s",
                    load->matched ? "" : "no name matches: ", missing_names.text, extra_names.text,
                    training ? same_run : "give the parameters the file's names");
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
    memcpy(part->data, data_of(each->value), (size_t)numel_of(each->value) * size_of(part->dtype));
    if (part->kind == VALUE_PART) note_overwrite(whole->tape, part->variable);
    if (part->kind != GRADIENT_PART) continue;
    tgi_clear_grad(whole->tape, part->variable);  // a variable with no name is listed by each optimiser that has it
    tgi_add_grad(whole->tape, part->variable, part->data);
  }
  if (whole->version_1) tgi_upgrade_from_version_1(whole);
  for (int i = 0; i < whole->optimizer_count; i++) tgi_optimizer_restored(whole->optimizers[i]);
}

static void abandon(tg_tape *tape, const staged *parts) {
  for (const staged *each = parts; each; each = each->next) {
    if (each->part.kind == GRADIENT_PART) tgi_pool_give(tape, each->part.data);
  }
}

// Of an optimiser as it was and as the file's settings have made it, one stays.
static void settle(tg_optimizer *optimizer, const tg_optimizer *before) {
  const bool undo = failed(optimizer->tape);
  const tg_optimizer *unwanted = undo ? optimizer : before;
  if (optimizer->memory != before->memory) tgi_release(optimizer->tape, unwanted->memory, unwanted->bytes);
  if (undo) *optimizer = *before;
}

// ---- The whole load ----

static void read_all(loading *load) {
  checkpoint *whole = &load->whole;
  if (whole->training) {
    if (!check_kinds(&load->file, whole)) return;
    const char *version = tgi_metadata(&load->file, VERSION_KEY);
    whole->version_1 = !version || strcmp(version, "1") == 0;
    tgi_each_part(whole, adopt_setting, load);
    for (int i = 0; i < whole->optimizer_count && !failed(whole->tape); i++) tgi_refit_optimizer(whole->optimizers[i]);
  }
  tgi_each_part(whole, stage, load);
  tgi_each_part(whole, strike, &load->file);
  check_names(load);
}

static tg_status load_checkpoint(const checkpoint *whole, const char *path, tg_load_options options) {
  tg_tape *tape = whole->tape;
  if (failed(tape) || !tgi_check_checkpoint(whole)) return status_of(tape);
  tg_optimizer *optimizers_before = tgi_pool_take(tape, whole->optimizer_count, sizeof(tg_optimizer));
  if (!optimizers_before) return tape->status;
  for (int i = 0; i < whole->optimizer_count; i++) optimizers_before[i] = *whole->optimizers[i];
  const uint32_t before = tape->count;
  loading load = {*whole, options};
  if (tgi_open_safetensors(&load.file, tape, path)) read_all(&load);
  tgi_close_safetensors(&load.file);
  if (failed(tape)) {
    abandon(tape, load.parts);
  } else {
    commit(&load.whole, load.parts);
  }
  for (int i = 0; i < whole->optimizer_count; i++) settle(whole->optimizers[i], &optimizers_before[i]);
  tgi_pool_give(tape, optimizers_before);
  tgi_truncate(tape, before);
  return tape->status;
}

tg_status tg_load(tg_tape *tape, const char *path, tg_load_options options) {
  ENTER_UNTRACED(tape);
  return load_checkpoint(&(checkpoint){tape, .prefix = options.prefix}, path, options);
}

tg_status tg_load_training(tg_tape *tape, tg_optimizer *const *optimizers, int count, const char *path) {
  ENTER_UNTRACED(tape);
  return load_checkpoint(&(checkpoint){tape, true, optimizers, count}, path, (tg_load_options){0});
}
