// workloads [--width F] [--batch N] [--odd 1] [--seconds F] [--cpu-time] [--program] [--plan] [--forward]
//           [--export-c FOLDER] NAME...
//
// Prints one JSON line a workload: the median microseconds of a step (forward, backward and update), the fastest and
// the first step, the losses of the first, second and tenth, and the peak memory of the tape and of the process so far.
// Each is timed for
// --seconds. On a busy machine, --cpu-time leaves out the time that the process spends waiting for a core.
// With --program the step is run by tg_run, and --plan lists its plan too. With --forward, the step is a network's
// prediction for one sample, and its norm stands for the loss. --export-c first writes the step as C, with its inputs.
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/workloads.h"

// Later, on a memorised batch, subnormal numbers would distort the time.
enum { WARM_UP_STEPS = 10, MOST_STEPS = 300 };

typedef struct {
  scale by;
  double seconds;
  clockid_t clock;
  bool as_program, shows_plan;
  const char *export_c;
} settings;

typedef struct {
  const workload *what;
  tg_tape *tape;
  model net;
  tg_optimizer *optimizer;
  tg_program *program;
  tg_tensor *scalars;  // for a sum of terms, which has no model
  int scalar_count;
  double gradient_sum;
} trial;

// One step as a function of its inputs. The output is the loss.
static void train(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  trial *t = context;
  outputs[0] = model_loss(&t->net, inputs);
  if (t->net.by.forward) return;
  tg_backward(outputs[0]);
  tg_step(t->optimizer);
}

static tg_tensor differentiate_sum(trial *t) {
  tg_tensor *x = t->scalars;
  for (int i = 0; i < t->scalar_count; i++) x[i] = tg_scalar_variable(t->tape, 0.5 + (i % 100) / 100.0);
  tg_tensor sum = tg_full(t->tape, TG_F64, TG_NO_DIMS, 0);
  for (int i = 0; i + 1 < t->scalar_count; i++) sum = tg_add(sum, t->what->term(x[i], x[i + 1]));
  tg_backward(sum);
  t->gradient_sum = 0;
  for (int i = 0; i < t->scalar_count; i++) t->gradient_sum += tg_item(tg_grad(x[i]));
  return sum;
}

static double norm_of(const float *x, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += (double)x[i] * x[i];
  return sqrt(sum);
}

static double step(trial *t) {
  const tg_mark mark = tg_tape_mark(t->tape);
  tg_tensor loss;
  if (t->scalars) {
    loss = differentiate_sum(t);
  } else if (t->program) {
    tg_run(t->program, t->net.batch, &loss);
  } else {
    train(t->net.batch, &loss, t);
  }
  const double value = t->net.by.forward ? norm_of(tg_data_f32(loss), tg_numel(loss)) : tg_item(loss);
  tg_tape_rewind(t->tape, mark);
  return value;
}

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// getrusage would count the process that started this one too.
static double peak_megabytes(void) {
  double kibibytes = 0;
  FILE *status = fopen("/proc/self/status", "r");
  for (char line[256]; status && fgets(line, sizeof line, status);) {
    if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtod(line + 6, NULL);
  }
  if (status) fclose(status);
  return kibibytes * 1024 / 1e6;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(trial *t, const settings *how) {
  double losses[WARM_UP_STEPS], times[MOST_STEPS], total = 0;
  const double began = seconds(how->clock);
  losses[0] = step(t);
  const double first = seconds(how->clock) - began;
  for (int i = 1; i < WARM_UP_STEPS; i++) losses[i] = step(t);
  int count = 0;
  do {
    const double start = seconds(how->clock);
    step(t);
    total += times[count++] = seconds(how->clock) - start;
  } while (total < how->seconds && count < MOST_STEPS);
  qsort(times, (size_t)count, sizeof *times, ascending);
  printf("{\"workload\": \"%s\", \"us\": %.2f, \"least_us\": %.2f, ", t->what->name, 1e6 * times[count / 2],
         1e6 * times[0]);
  printf("\"first_us\": %.0f, \"tape_mb\": %.2f, ", 1e6 * first, (double)tg_tape_peak_memory(t->tape) / 1e6);
  printf("\"loss1\": %.17g, \"loss2\": %.17g, \"loss10\": %.17g, \"peak_mb\": %.1f}\n", losses[0], losses[1],
         t->scalars ? t->gradient_sum : losses[WARM_UP_STEPS - 1], peak_megabytes());
}

static tg_optimizer *optimizer_for(const trial *t) {
  const model *m = &t->net;
  if (t->what->optimizer == SGD)
    return tg_sgd(t->tape, (tg_sgd_options){.learning_rate = 0.01, .params = m->params, .param_count = m->param_count});
  tg_adamw_options options = tg_adamw_defaults();
  options.params = m->params;
  options.param_count = m->param_count;
  return tg_adamw(t->tape, options);
}

// Writes model.h and model.c, and the bytes of each input as input0, input1, ...
static void export_step(const trial *t, const char *folder) {
  tg_export_c(t->program, t->net.batch, folder, "model");
  for (int i = 0; i < t->net.input_count && tg_tape_status(t->tape) == TG_OK; i++) {
    const tg_tensor x = t->net.batch[i];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/input%d", folder, i);
    FILE *out = fopen(path, "wb");
    const bool written = out && fwrite(tg_data(x), tg_dtype_size(tg_dtype_of(x)) * (size_t)tg_numel(x), 1, out);
    if (!out || fclose(out) != 0 || !written) tg_tape_fail(t->tape, TG_ERROR_FILE, "cannot write %s", path);
  }
}

static bool run(const workload *what, const settings *how) {
  trial t = {what, tg_tape_new()};
  if (what->term) {
    t.scalar_count = (int)(10000 * how->by.width) * how->by.batch + how->by.odd;
    t.scalars = calloc((size_t)t.scalar_count, sizeof *t.scalars);
    if (!t.scalars) tg_tape_fail(t.tape, TG_ERROR_MEMORY, "out of memory");
  } else {
    make_model(t.tape, what->loss, how->by, &t.net);
    t.optimizer = optimizer_for(&t);
    if (how->as_program) t.program = tg_compile(t.tape, train, t.net.input_count, 1, &t);
    tg_tape_set_recording(t.tape, !how->by.forward);
    if (how->export_c) export_step(&t, how->export_c);
  }
  if (t.scalars || t.optimizer) measure(&t, how);
  if (t.program && how->shows_plan) tg_print_program(t.program, stderr);
  const bool ok = tg_tape_status(t.tape) == TG_OK;
  free(t.scalars);
  tg_program_free(t.program);
  tg_optimizer_free(t.optimizer);
  tg_tape_free(t.tape);
  return ok;
}

static const workload *find(const char *name) {
  for (const workload *w = WORKLOADS; w->name; w++) {
    if (strcmp(w->name, name) == 0) return w;
  }
  fprintf(stderr, "no workload is called %s; try", name);
  for (const workload *w = WORKLOADS; w->name; w++) fprintf(stderr, " %s", w->name);
  fputc('\n', stderr);
  return NULL;
}

int main(int argc, char **argv) {
  static const struct option OPTIONS[] = {{"width", 1, NULL, 'w'},    {"batch", 1, NULL, 'b'},
                                          {"odd", 1, NULL, 'o'},      {"seconds", 1, NULL, 's'},
                                          {"cpu-time", 0, NULL, 'c'}, {"program", 0, NULL, 'p'},
                                          {"plan", 0, NULL, 'l'},     {"forward", 0, NULL, 'f'},
                                          {"export-c", 1, NULL, 'e'}, {0}};
  settings how = {{1, 1, 0}, 1, CLOCK_MONOTONIC};
  bool ok = true;
  for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1; ok &= option != '?') {
    if (option == 'w') how.by.width = strtod(optarg, NULL);
    if (option == 'b') how.by.batch = (int)strtol(optarg, NULL, 10);
    if (option == 'o') how.by.odd = strtol(optarg, NULL, 10) != 0;
    if (option == 's') how.seconds = strtod(optarg, NULL);
    if (option == 'c') how.clock = CLOCK_PROCESS_CPUTIME_ID;
    if (option == 'e') how.export_c = optarg;
    how.by.forward |= option == 'f';
    how.as_program |= option == 'p' || option == 'l' || option == 'e';
    how.shows_plan |= option == 'l';
  }
  ok &= how.by.width >= 0.125 && how.by.width <= 100 && how.by.batch >= 1 && how.by.batch <= 1000 && how.seconds > 0;
  if (!ok || optind == argc) {
    fputs(
        "usage: workloads [--width 0.125..100] [--batch 1..1000] [--odd 1] [--seconds F] [--cpu-time] [--program] "
        "[--plan] [--forward] [--export-c FOLDER] NAME...\n",
        stderr);
    return 2;
  }
  for (int i = optind; i < argc && ok; i++) {
    const workload *what = find(argv[i]);
    ok = what && run(what, &how);
  }
  return ok ? 0 : 1;
}
