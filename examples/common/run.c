#include "examples/common/run.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A checkpoint holds these too, so that --resume needs no other flags.
enum { EPOCHS, BATCH_SIZE, SEED, RATE, CHECKSUM, SETTING_COUNT };

static volatile sig_atomic_t stop_signal;
static void note_signal(int number) { stop_signal = number; }

static void on_stop_signals(void (*handler)(int)) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
}

void check(const tg_tape *tape) {
  if (tg_tape_status(tape) != TG_OK) exit(1);
}

static void read_flags(training_run *run, int argc, char **argv) {
  flag flags[MOST_FLAGS + 1] = {
      {"data", "PATH", "what to train on", .text = &run->data},
      {"epochs", "N", "passes over the data", .whole = &run->epochs, .least = 1},
      {"batch-size", "N", "samples in a step", .whole = &run->batch_size, .least = 1},
      {"rate", "X", "the highest learning rate", .positive = &run->rate},
      {"seed", "N", "for initial values and shuffling", .whole = &run->seed},
      {"save", "FILE", "keep a checkpoint: after each epoch, and on Ctrl-C", .text = &run->save},
      {"save-every", "N", "also save after every N steps", .whole = &run->save_every, .least = 1},
      {"resume", "FILE", "go on from a checkpoint, with its settings, and keep saving to it", .text = &run->resume},
      {"export", "FILE", "at the end, write the model alone, as a PyTorch state_dict", .text = &run->export},
      {"curve", "FILE", "write the loss curve as SVG", .text = &run->curve},
  };
  flag *end = flags;
  while (end->name) end++;
  if (run->offers_c) {
    *end++ = (flag){"export-c", "FOLDER", "at the end, write the model as plain C", .text = &run->export_c};
  }
  for (const flag *own = run->own_flags; own && own->name; own++) *end++ = *own;
  parse_flags(argc, argv, run->name, run->about, flags);
}

typedef struct {
  char text[64];
} settings_name;

static settings_name name_of_settings(const training_run *run) {
  settings_name name;
  snprintf(name.text, sizeof name.text, "%s_settings", run->name);
  return name;
}

// The checkpoint's settings become the defaults. Flags may then change the epochs and the rate.
static void adopt_settings(training_run *run, int argc, char **argv) {
  const tg_tensor settings = tg_read_safetensors(run->tape, run->resume, name_of_settings(run).text);
  bool good = tg_numel(settings) == SETTING_COUNT && tg_dtype_of(settings) == TG_F64;
  const double *saved = tg_data(settings);
  for (int i = 0; good && i < SETTING_COUNT; i++) good = saved[i] >= 0 && (i == RATE || saved[i] <= UINT32_MAX);
  if (!good) quit("--resume takes a file from `tools/train %s --save`", run->name);
  run->epochs = (int64_t)saved[EPOCHS];
  run->batch_size = (int64_t)saved[BATCH_SIZE];
  run->seed = (int64_t)saved[SEED];
  run->rate = saved[RATE];
  run->saved_checksum = (uint32_t)saved[CHECKSUM];
  read_flags(run, argc, argv);
  if ((double)run->batch_size != saved[BATCH_SIZE] || (double)run->seed != saved[SEED]) {
    quit("%s was trained with --batch-size %.0f --seed %.0f, which cannot change", run->resume, saved[BATCH_SIZE],
         saved[SEED]);
  }
  if (!run->save) run->save = run->resume;
}

typedef struct {
  char folder[PATH_MAX];
  const char *name;
} file_place;

static file_place place_of(const char *path) {
  const char *slash = strrchr(path, '/');
  file_place place = {.name = slash ? slash + 1 : path};
  snprintf(place.folder, sizeof place.folder, "%.*s.", (int)(place.name - path), path);
  return place;
}

static bool is_same_entry(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// The file need not exist yet.
static bool is_same_file(const char *a, const char *b) {
  if (!a || !b) return false;
  const file_place first = place_of(a), second = place_of(b);
  return is_same_entry(a, b) || (strcmp(first.name, second.name) == 0 && is_same_entry(first.folder, second.folder));
}

static void check_writable(const char *path) {
  struct stat status;
  const bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    quit("cannot write %s: it is %s", path, S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  const bool allowed = exists ? access(path, W_OK) == 0 : errno == ENOENT;
  const file_place place = place_of(path);
  if (!allowed || access(place.folder, W_OK) != 0) quit("cannot write %s: %s", path, strerror(errno));
}

static void make_folder(const char *path) {
  char file[PATH_MAX];
  if (mkdir(path, 0777) != 0 && errno != EEXIST) quit("cannot make %s: %s", path, strerror(errno));
  for (const char *ending = "ch"; *ending; ending++) {
    snprintf(file, sizeof file, "%s/model.%c", path, *ending);
    check_writable(file);
  }
}

// Better to find out now than after training.
static void check_outputs(const training_run *run) {
  const char *const paths[] = {run->data, run->save, run->export, run->curve};
  for (int i = 1; i < 4; i++) {
    if (!paths[i]) continue;
    check_writable(paths[i]);
    bool taken = i > 1 && is_same_file(paths[i], run->resume);
    for (int j = 0; j < i; j++) taken |= is_same_file(paths[i], paths[j]);
    if (taken) quit("%s is named twice, and one use would overwrite the other", paths[i]);
  }
  if (run->save_every && !run->save) quit("--save-every needs --save FILE");
  if (run->export_c) make_folder(run->export_c);
}

tg_tape *open_run(training_run *run, int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);  // so that a log has notices and errors in their order
  read_flags(run, argc, argv);
  run->tape = tg_tape_new();
  if (!run->tape) quit("out of memory");
  check(run->tape);
  if (run->resume) adopt_settings(run, argc, argv);
  if (!run->follower) check_outputs(run);
  tg_tape_seed(run->tape, (uint64_t)run->seed);
  return run->tape;
}

void note_data(training_run *run, tg_tensor data) {
  const unsigned char *bytes = tg_data(data);
  const size_t count = (size_t)tg_numel(data) * tg_dtype_size(tg_dtype_of(data));
  for (size_t i = 0; i < count; i++) run->data_checksum = (run->data_checksum + 1 + bytes[i]) * 16777619U;
}

// The settings are on the tape only for this call, so that they stay out of an exported model.
static void transfer(training_run *run, tg_status (*save_or_load)(tg_tape *, tg_optimizer *const *, int, const char *),
                     const char *path) {
  const double settings[SETTING_COUNT] = {(double)run->epochs, (double)run->batch_size, (double)run->seed, run->rate,
                                          run->data_checksum};
  const tg_mark mark = tg_tape_mark(run->tape);
  tg_state(name_of_settings(run).text, tg_constant(run->tape, TG_F64, TG_DIMS(SETTING_COUNT), settings));
  check(run->tape);
  save_or_load(run->tape, &run->optimizer, 1, path);
  check(run->tape);
  tg_tape_rewind(run->tape, mark);
}

void start_training(training_run *run, tg_optimizer *optimizer, int64_t samples) {
  check(run->tape);
  run->optimizer = optimizer;
  if (run->resume && run->saved_checksum != run->data_checksum) {
    quit("%s was trained on other data; give the flags that chose it, such as --data", run->resume);
  }
  if (run->resume) transfer(run, tg_load_training, run->resume);
  run->batches = (tg_batches){samples, run->batch_size, (uint64_t)run->seed};
  const tg_progress_options options = {run->epochs, tg_batches_per_epoch(run->batches), tg_step_count(optimizer),
                                       run->follower ? TG_PROGRESS_SILENT : TG_PROGRESS_AUTO};
  run->progress = tg_progress_new(run->tape, options);
  check(run->tape);
  run->steps = options.epochs * options.steps_per_epoch;
  if (run->resume && !run->follower) {
    printf("resuming %s after step %lld of %lld\n", run->resume, (long long)options.first_step, (long long)run->steps);
  }
  on_stop_signals(run->follower ? SIG_IGN : note_signal);
}

static void end_progress(training_run *run) {
  if (run->curve && !run->follower) tg_save_loss_curve(run->tape, run->progress, run->curve);
  tg_progress_free(run->progress);
  run->progress = NULL;
}

// With no --save, the checkpoint takes a name that nothing has.
static _Noreturn void save_and_stop(training_run *run) {
  char unused[64];
  snprintf(unused, sizeof unused, "%s.safetensors", run->name);
  for (int i = 2; access(unused, F_OK) == 0; i++) snprintf(unused, sizeof unused, "%s-%d.safetensors", run->name, i);
  const char *path = run->save ? run->save : unused;
  transfer(run, tg_save_training, path);
  end_progress(run);
  printf("stopped after step %lld of %lld; to go on, add --resume %s\n", (long long)tg_step_count(run->optimizer),
         (long long)run->steps, path);
  fflush(stdout);
  on_stop_signals(SIG_DFL);
  raise(stop_signal);  // so that the shell sees why it ended
  exit(128 + stop_signal);
}

void end_step(training_run *run, double loss, int64_t samples) {
  check(run->tape);
  if (stop_signal) signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends whatever reads the output, such as tee
  tg_progress_step(run->progress, loss, samples);
  if (stop_signal) save_and_stop(run);
  const int64_t done = tg_step_count(run->optimizer);
  const bool due = done % tg_batches_per_epoch(run->batches) == 0 || (run->save_every && done % run->save_every == 0);
  if (due && done < run->steps && run->save && !run->follower) transfer(run, tg_save_training, run->save);
}

void end_training(training_run *run) {
  if (run->save && !run->follower) transfer(run, tg_save_training, run->save);
  if (run->export && !run->follower) tg_save(run->tape, run->export);
  if (stop_signal) save_and_stop(run);
  end_progress(run);
  check(run->tape);
  on_stop_signals(SIG_DFL);
  tg_tape_set_recording(run->tape, false);
}

typedef struct {
  batch_loss loss;
  const void *data;
  tg_optimizer *optimizer;
} training_task;

static void clipped_step(const tg_tensor *rows, tg_tensor *loss, void *context) {
  const training_task *task = context;
  *loss = task->loss(*rows, task->data);
  tg_backward(*loss);
  tg_clip_grad_norm(task->optimizer, 1);
  tg_step(task->optimizer);
}

void train(training_run *run, int64_t samples, double weight_decay, batch_loss loss, const void *data) {
  tg_adamw_options options = tg_adamw_defaults();
  options.weight_decay = weight_decay;
  tg_optimizer *adamw = tg_adamw(run->tape, options);
  tg_program *program = tg_compile(run->tape, clipped_step, 1, 1, &(training_task){loss, data, adamw});
  start_training(run, adamw, samples);
  const tg_mark mark = tg_tape_mark(run->tape);
  for (int64_t step = tg_step_count(adamw); step < run->steps; step++) {
    tg_tensor rows = tg_batch_indices(run->tape, run->batches, step), error;
    tg_set_learning_rate(
        adamw, run->rate * tg_warmup_schedule(step, run->steps / 50) * tg_cosine_schedule(step, run->steps, 0));
    tg_run(program, &rows, &error);
    end_step(run, tg_item(error), tg_numel(rows));
    tg_tape_rewind(run->tape, mark);
  }
  tg_program_free(program);
  end_training(run);
}

void export_c(const training_run *run, tg_procedure function, tg_tensor input, void *context) {
  tg_program *program = tg_compile(run->tape, function, 1, 1, context);
  tg_export_c(program, &input, run->export_c, "model");
  tg_program_free(program);
  check(run->tape);
  printf("wrote model.h and model.c in %s\n", run->export_c);
}

int close_run(training_run *run) {
  const bool good = tg_tape_status(run->tape) == TG_OK && fflush(stdout) == 0 && !ferror(stdout);
  tg_optimizer_free(run->optimizer);
  tg_tape_free(run->tape);
  return good ? 0 : 1;
}
