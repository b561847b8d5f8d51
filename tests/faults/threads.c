// Eight threads with a tape each train, check, explain, save, load, read and make mistakes, and must all get the same
// bits as one thread alone. tests/faults/tsan runs this under ThreadSanitizer, where Criterion does not work.
// With the argument "race" the threads only write to one shared tape, which ThreadSanitizer must report.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/faults/model.h"
#include "tests/support/scratch_file.h"

enum { THREADS = 8, STEPS = 3, LARGE_BATCH = 512, PATH_BYTES = 4096 };

static char run_path[PATH_BYTES], table_path[PATH_BYTES];
static tg_tape *shared_tape;
static pthread_barrier_t start;

static void require(bool holds, const char *what, const tg_tape *tape) {
  if (holds) return;
  fprintf(stderr, "%s went wrong: %s\n", what, tg_tape_error(tape));
  exit(EXIT_FAILURE);
}

static uint64_t work(void) {
  tg_tape *tape = tg_tape_new();
  tg_tape_on_error(tape, NULL, NULL);
  const model m = make_model(tape);

  tg_reshape(m.head.bias, TG_DIMS(7));  // its message looks up the source line
  require(tg_tape_status(tape) == TG_ERROR_SHAPE, "a mistake", tape);
  tg_tape_clear_error(tape);

  for (int step = 0; step < STEPS; step++) train_step(&m, LARGE_BATCH);
  const tg_tensor square = tg_normal(tape, TG_F32, TG_DIMS(513, 513), 0, 1);  // large enough to share among threads
  tg_assign(m.head.bias, tg_slice(tg_mean_over(tg_tanh(tg_matmul(square, square)), TG_DIMS(0), false), 0, 0, 3, 1));

  const tg_tensor y = tg_sum(tg_softmax(tg_sin(m.head.weight), 0));
  require(tg_check_tape(y, (tg_check_options){0}).verdict == TG_CHECK_PASSED, "a check", tape);
  FILE *out = fopen("/dev/null", "w");
  tg_explain(y, TG_EXPLAIN_TEXT, out);
  fclose(out);

  // All write the same bytes to one path, so each reads a whole file, whoever wrote it.
  tg_save_training(tape, &m.optimizer, 1, run_path);
  train_step(&m, 2);
  tg_load_training(tape, &m.optimizer, 1, run_path);
  const double total = tg_item(tg_sum(tg_read_csv(tape, table_path, TG_F64, (tg_csv_options){0})));
  require(train_step(&m, 2) == TG_OK && total == 4, "training", tape);

  const uint64_t result = fingerprint(&m);
  tg_optimizer_free(m.optimizer);
  tg_tape_free(tape);
  return result;
}

static void *run_thread(void *result) {
  pthread_barrier_wait(&start);
  if (shared_tape) {
    tg_tape_seed(shared_tape, 1);
  } else {
    *(uint64_t *)result = work();
  }
  return NULL;
}

int main(int argc, char **argv) {
  snprintf(run_path, sizeof run_path, "%s", scratch_path("run"));
  snprintf(table_path, sizeof table_path, "%s", scratch_file("table", BYTES("x;y\n1,5;2,5\n")));
  if (argc > 1 && strcmp(argv[1], "race") == 0) shared_tape = tg_tape_new();

  // The threads come first, so that they also race to any setting up that the first call does.
  pthread_t threads[THREADS];
  uint64_t results[THREADS] = {0};
  pthread_barrier_init(&start, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) {
    if (pthread_create(&threads[i], NULL, run_thread, &results[i])) abort();
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

  const uint64_t alone = work();
  int same = 0;
  for (int i = 0; i < THREADS; i++) same += results[i] == alone;
  printf("%d of %d threads got the same bits as one alone\n", same, THREADS);
  tg_tape_free(shared_tape);
  return same == THREADS ? EXIT_SUCCESS : EXIT_FAILURE;
}
