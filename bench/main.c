// workloads [--width F] [--batch N] [--odd 1] NAME...
//
// Prints one JSON line a workload: the median microseconds of a step (forward, backward and update), the fastest step,
// the losses of the first and tenth steps, and the peak memory of the process so far.
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/workloads.h"

// Later, on a memorised batch, subnormal numbers would distort the time.
enum { WARM_UP_STEPS = 10, MOST_STEPS = 300 };
static const double MOST_SECONDS = 1;

typedef struct {
  tg_tape *tape;
  model net;
  tg_optimizer *optimizer;
  tg_tensor *scalars;  // for `scalar`, which has no model
  int scalar_count;
  double gradient_sum;
} workload;

static double step(workload *w) {
  const tg_mark mark = tg_tape_mark(w->tape);
  double value;
  if (w->scalars) {
    value = rosenbrock(w->tape, w->scalars, w->scalar_count, &w->gradient_sum);
  } else {
    const tg_tensor loss = w->net.loss(&w->net);
    value = tg_item(loss);
    tg_backward(loss);
    tg_step(w->optimizer);
  }
  tg_tape_rewind(w->tape, mark);
  return value;
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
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

static void measure(workload *w, const char *name) {
  double losses[WARM_UP_STEPS], times[MOST_STEPS];
  for (int i = 0; i < WARM_UP_STEPS; i++) losses[i] = step(w);
  int count = 0;
  for (double total = 0; total < MOST_SECONDS && count < MOST_STEPS; total += times[count++]) {
    const double start = seconds();
    step(w);
    times[count] = seconds() - start;
  }
  qsort(times, (size_t)count, sizeof *times, ascending);
  printf(
      "{\"peer\": \"tapegrad\", \"workload\": \"%s\", \"us\": %.2f, \"least_us\": %.2f, \"loss1\": %.17g, \"loss10\": "
      "%.17g, "
      "\"peak_mb\": %.1f}\n",
      name, 1e6 * times[count / 2], 1e6 * times[0], losses[0], w->scalars ? w->gradient_sum : losses[WARM_UP_STEPS - 1],
      peak_megabytes());
}

static tg_optimizer *optimizer_for(tg_tape *tape, const model *net) {
  if (!net->adam)
    return tg_sgd(tape, (tg_sgd_options){.learning_rate = 0.01, .params = net->p, .param_count = net->param_count});
  tg_adamw_options options = tg_adamw_defaults();
  options.params = net->p;
  options.param_count = net->param_count;
  return tg_adamw(tape, options);
}

static bool run(const char *name, scale by) {
  workload w = {.tape = tg_tape_new()};
  if (strcmp(name, "scalar") == 0) {
    w.scalar_count = (int)(10000 * by.width) * by.batch + by.odd;
    w.scalars = calloc((size_t)w.scalar_count, sizeof *w.scalars);
    if (!w.scalars) tg_tape_fail(w.tape, TG_ERROR_MEMORY, "out of memory");
  } else if (make_model(w.tape, name, by, &w.net)) {
    w.optimizer = optimizer_for(w.tape, &w.net);
  } else {
    tg_tape_fail(w.tape, TG_ERROR_ARGUMENT, "no workload is called %s: try tiny, mlp, cnn, lstm, gpt, chain or scalar",
                 name);
  }
  if (w.scalars || w.optimizer) measure(&w, name);
  const bool ok = tg_tape_status(w.tape) == TG_OK;
  free(w.scalars);
  tg_optimizer_free(w.optimizer);
  tg_tape_free(w.tape);
  return ok;
}

int main(int argc, char **argv) {
  static const struct option OPTIONS[] = {{"width", 1, NULL, 'w'}, {"batch", 1, NULL, 'b'}, {"odd", 1, NULL, 'o'}, {0}};
  scale by = {1, 1, 0};
  bool ok = true;
  for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1; ok &= option != '?') {
    if (option == 'w') by.width = strtod(optarg, NULL);
    if (option == 'b') by.batch = (int)strtol(optarg, NULL, 10);
    if (option == 'o') by.odd = strtol(optarg, NULL, 10) != 0;
  }
  if (!ok || optind == argc || !(by.width >= 0.125 && by.width <= 100) || by.batch < 1 || by.batch > 1000) {
    fputs("usage: workloads [--width 0.125..100] [--batch 1..1000] [--odd 1] NAME...\n", stderr);
    return 2;
  }
  for (int i = optind; i < argc && ok; i++) ok = run(argv[i], by);
  return ok ? 0 : 1;
}
