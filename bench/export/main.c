// Runs an exported workload in the folder that `workloads --export-c` wrote, and prints the same figures as that does.
// Build it with -DINPUTS=N and -DFORWARD=0 or 1.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

enum { WARM_UP_STEPS = 10, MOST_STEPS = 300 };

static model_state state;
static void *in[4];
static float output[model_OUTPUT0_COUNT];

#define ARGUMENTS_0 output
#define ARGUMENTS_1 in[0], output
#define ARGUMENTS_2 in[0], in[1], output
#define ARGUMENTS_3 in[0], in[1], in[2], output
#define ARGUMENTS_4 in[0], in[1], in[2], in[3], output
#define JOINED(a, b) a##b
#define ARGUMENTS(count) JOINED(ARGUMENTS_, count)

static void *read_input(int index) {
  char name[32];
  snprintf(name, sizeof name, "input%d", index);
  FILE *file = fopen(name, "rb");
  const long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
  void *bytes = size > 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size) : NULL;
  if (!bytes || !fread(bytes, (size_t)size, 1, file)) perror(name), exit(1);
  fclose(file);
  return bytes;
}

// The loss, or the norm of a prediction.
static double step(void) {
  const int error = model_run(&state, ARGUMENTS(INPUTS));
  if (error) fprintf(stderr, "model_run returned %d\n", error), exit(1);
  double sum = 0;
  for (int i = 0; i < model_OUTPUT0_COUNT; i++) sum += (double)output[i] * output[i];
  return FORWARD ? sqrt(sum) : output[0];
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
  double losses[WARM_UP_STEPS], times[MOST_STEPS], total = 0;
  for (int i = 0; i < INPUTS; i++) in[i] = read_input(i);
  model_init(&state);
  for (int i = 0; i < WARM_UP_STEPS; i++) losses[i] = step();
  int count = 0;
  do {
    const double start = seconds();
    step();
    total += times[count++] = seconds() - start;
  } while (total < 0.2 && count < MOST_STEPS);
  qsort(times, (size_t)count, sizeof *times, ascending);
  printf("{\"us\": %.2f, \"state\": %zu, \"constants\": %zu, ", 1e6 * times[count / 2], sizeof state,
         (size_t)model_CONSTANT_BYTES);
  printf("\"loss1\": %.17g, \"loss2\": %.17g, \"loss10\": %.17g}\n", losses[0], losses[1], losses[WARM_UP_STEPS - 1]);
  return 0;
}
