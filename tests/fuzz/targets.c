#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for memfd_create
#include "tests/fuzz/targets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/expression.h"
#include "tapegrad.h"

enum { MEMORY_LIMIT = 16 << 20 };

typedef struct {
  tg_tape *tape;
  char *text;     // the bytes, with a zero after them
  char path[32];  // of a file in memory that holds them
  int successes;
} trial;

static void require(const trial *run, bool holds, const char *promise) {
  if (holds) return;
  fprintf(stderr, "broken promise: %s. The tape says: %s\n", promise, tg_tape_error(run->tape));
  abort();
}

// Whether the last call succeeded. If not, it must have blamed the file, and its error is cleared.
static bool succeeded(trial *run) {
  const tg_status status = tg_tape_status(run->tape);
  require(run, status == TG_OK || status == TG_ERROR_MEMORY || strstr(tg_tape_error(run->tape), run->path),
          "an error names the file");
  tg_tape_clear_error(run->tape);
  run->successes += status == TG_OK;
  return status == TG_OK;
}

// Reads every element, for the sanitizers to see.
static void check_array(trial *run, tg_tensor x) {
  if (!succeeded(run)) return;
  const unsigned char *bytes = tg_data(x);
  require(run, bytes != NULL, "success gives a tensor");
  unsigned all = 0;
  for (size_t i = 0; i < (size_t)tg_numel(x) * tg_dtype_size(tg_dtype_of(x)); i++) all |= bytes[i];
  require(run, all <= (tg_dtype_of(x) == TG_BOOL ? 1U : 255U), "a bool is 0 or 1");
}

static void fuzz_idx(trial *run) { check_array(run, tg_read_idx(run->tape, run->path)); }
static void fuzz_npy(trial *run) { check_array(run, tg_read_npy(run->tape, run->path)); }

static void fuzz_safetensors(trial *run) {
  tg_tape *tape = run->tape;
  const tg_tensor w = tg_param("w", tg_full(tape, TG_F16, TG_DIMS(2), 7));
  const tg_tensor n = tg_state("n", tg_full(tape, TG_I32, TG_NO_DIMS, 7));
  tg_optimizer *optimizer = tg_adamw(tape, tg_adamw_defaults());
  for (int training = 0; training < 2; training++) {
    const uint32_t w_before = *(const uint32_t *)tg_data(w);
    const double n_before = tg_item(n);
    if (training) {
      tg_load_training(tape, &optimizer, 1, run->path);
    } else {
      tg_load(tape, run->path, (tg_load_options){true, true});
    }
    const bool loaded = succeeded(run);
    require(run, loaded || (*(const uint32_t *)tg_data(w) == w_before && tg_item(n) == n_before), "all or nothing");
  }
  check_array(run, tg_read_safetensors(tape, run->path, "w"));
  tg_backward(tg_sum(w));
  tg_step(optimizer);  // with whatever state was loaded
  tg_optimizer_free(optimizer);
}

static void check_classes(trial *run, const char *column, tg_csv_options options, int64_t rows) {
  tg_names names;
  const tg_tensor classes = tg_read_csv_classes(run->tape, run->path, column, options, &names);
  if (!succeeded(run)) return;
  // A name can show that a row is the header, which the file alone did not.
  require(run, options.header == TG_CSV_DETECT || tg_numel(classes) <= rows, "one class for each row");
  for (int64_t i = 0; i < tg_numel(classes); i++) {
    const int64_t number = tg_data_i64(classes)[i];
    require(run, number >= 0 && number < names.count && strlen(names.at[number]) > 0, "each class has a name");
  }
}

static void fuzz_csv(trial *run) {
  const tg_csv_options settings[] = {
      {0},
      {.decimal = ',', .header = TG_CSV_YES, .ignore_case = TG_CSV_YES},
      {.delimiter = ' ', .header = TG_CSV_NO, .skip_lines = 1, .classes = {(const char *[]){"1", "2.5"}, 2}},
      {.encoding = "windows-1252", .totals = TG_CSV_YES},
  };
  for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
    const tg_csv_columns columns = tg_read_csv_columns(run->tape, run->path, settings[i]);
    if (!succeeded(run)) continue;
    const tg_tensor table = tg_read_csv(run->tape, run->path, i ? TG_I64 : TG_F64, settings[i]);
    if (succeeded(run)) {
      require(run, tg_numel(table) == columns.rows * columns.names.count, "the table is as described");
      for (int64_t at = 0; !i && at < tg_numel(table); at++) require(run, isfinite(tg_data_f64(table)[at]), "finite");
    }
    check_classes(run, columns.names.at[columns.names.count - 1], settings[i], columns.rows);
  }
}

// The first line is the expression, and the rest its assignments.
static void fuzz_expression(trial *run) {
  char *values = run->text + strcspn(run->text, "\n");
  if (*values) *values++ = '\0';
  assignments given = {0};
  mistake problem;
  tg_tensor y;
  const char *text = values;
  bool read = read_assignments(run->tape, values, &given, &problem);
  for (int i = 0; read && i < given.count; i++) given.at[i].value = tg_variable_from(given.at[i].value);
  if (read) read = read_expression(run->tape, text = run->text, &given, &y, &problem);
  FILE *out = fopen("/dev/null", "w");
  if (read) {
    require(run, tg_dtype_of(y) == TG_F64 && succeeded(run), "an expression is f64");
    tg_explain(y, (tg_explain_format)(strlen(text) % 3), out);
  } else {
    require(run, tg_tape_status(run->tape) == TG_OK && *problem.message, "a mistake is described, and cleared");
    require(run, problem.start >= 0 && (size_t)problem.start <= strlen(text), "a mistake is in the text");
    print_mistake(text, &problem, out);
  }
  fclose(out);
}

const char *const FUZZ_TARGET_NAMES[FUZZ_TARGETS] = {"idx", "npy", "safetensors", "csv", "expression"};
static void (*const TARGETS[FUZZ_TARGETS])(trial *) = {fuzz_idx, fuzz_npy, fuzz_safetensors, fuzz_csv, fuzz_expression};

int run_fuzz_target(const char *name, const uint8_t *bytes, size_t count) {
  trial run = {tg_tape_new(), calloc(count + 1, 1)};
  const int file = memfd_create("input", 0);
  require(&run, run.text && file >= 0 && write(file, bytes, count) == (ssize_t)count, "the input can be stored");
  memcpy(run.text, bytes, count);
  snprintf(run.path, sizeof run.path, "/proc/self/fd/%d", file);
  tg_tape_on_error(run.tape, NULL, NULL);
  tg_tape_set_memory_limit(run.tape, MEMORY_LIMIT);
  int target = 0;
  while (target < FUZZ_TARGETS && strcmp(FUZZ_TARGET_NAMES[target], name) != 0) target++;
  require(&run, target < FUZZ_TARGETS, "the target exists");
  TARGETS[target](&run);
  close(file);
  free(run.text);
  tg_tape_free(run.tape);
  return run.successes;
}
