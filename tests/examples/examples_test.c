// Runs the examples as a user would, on small data made here.
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "examples/common/text.h"
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

static char programs[PATH_MAX], output[1 << 14];
static unsigned seed = 1;

static int random_below(int end) { return rand_r(&seed) % end; }

// Three classes of 8 by 8 images, each bright in its own rows.
static void write_images(const char *images_name, const char *labels_name, unsigned char count) {
  unsigned char images[16 + 255 * 64] = {0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 8, 0, 0, 0, 8};
  unsigned char labels[8 + 255] = {0, 0, 8, 1, 0, 0, 0, count};
  for (int i = 0; i < count; i++) {
    const int class = labels[8 + i] = random_below(3);
    for (int pixel = 0; pixel < 64; pixel++)
      images[16 + 64 * i + pixel] = random_below(100) + 150 * (pixel / 22 == class);
  }
  scratch_gzip(images_name, images, 16 + 64 * (size_t)count);
  scratch_file(labels_name, labels, 8 + (size_t)count);
}

// Five letters, each the sum of the two before it and a coin toss. Knowing those two, the loss is ln 2.
static void make_tokens(uint8_t *tokens, int count) {
  for (int i = 0; i < count; i++) tokens[i] = i < 2 ? 0 : (tokens[i - 1] + tokens[i - 2] + random_below(2)) % 5;
}

// Each character settles the next, which a few steps can learn.
static void write_text(const char *name) {
  char text[1200];
  for (size_t i = 0; i < sizeof text; i++) text[i] = "the quick\n"[i % 10];
  scratch_file(name, text, sizeof text);
}

// The price is a function of a category and of a number that f32 could not resolve.
static void write_table(void) {
  FILE *out = fopen("table.csv", "w");
  fputs(",Id,Time,Colour,Same,Price,Size\n", out);
  for (int row = 0; row < 200; row++) {
    const int time = random_below(20), red = random_below(2);
    fprintf(out, "%d,row%d,%d,%s,0.1,%d,%s\n", row, row, 1700000000 + time, red ? "red" : "blue",
            1000 + 10 * time + 100 * red, (time < 10) == red ? "big" : "small");
  }
  fclose(out);
}

static void enter_scratch_folder(void) {
  cr_assert(realpath("examples", programs) && chdir(scratch_folder()) == 0);
  setenv("OMP_NUM_THREADS", "1", true);
  write_images("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte", 100);
  write_images("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte", 30);
  write_text("text");
  write_table();
}

TestSuite(examples, .init = enter_scratch_folder);

static pid_t start(const char *command, const char *more) {
  char line[2 * PATH_MAX];
  snprintf(line, sizeof line, "exec '%s'/%s %s >output 2>&1", programs, command, more);
  const pid_t child = fork();
  cr_assert_geq(child, 0);
  if (child) return child;
  signal(SIGINT, SIG_DFL);
  execl("/bin/sh", "sh", "-c", line, NULL);
  _exit(127);
}

// The exit status, or minus the signal. What the program printed goes to `output`.
static int finish(pid_t child) {
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  const file_bytes printed = bytes_of_file("output");
  snprintf(output, sizeof output, "%s", printed.at);
  free(printed.at);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void expect_run(const char *command, int status, const char *words) {
  const int found = finish(start(command, ""));
  cr_expect(found == status && strstr(output, words), "%s gave %d:\n%s", command, found, output);
}

static double number_after(const char *words) {
  const char *at = strstr(output, words);
  cr_assert(at, "no \"%s\" in:\n%s", words, output);
  return strtod(at + strlen(words), NULL);
}

static bool has_ended(pid_t child) {
  siginfo_t info = {0};
  return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

static void pause_for(long microseconds) { nanosleep(&(struct timespec){0, 1000 * microseconds}, NULL); }

static ino_t version_of(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void wait_for_new_version(pid_t child, const char *path, ino_t old) {
  while (version_of(path) == old && !has_ended(child)) pause_for(100);
}

// Stops the run again and again, at a random moment after it has saved. It saves at every step, so many of those
// moments are in the middle of a save. A signal may come too late, so whole runs repeat until enough have not.
static void expect_to_resume_exactly(const char *command) {
  cr_assert_eq(finish(start(command, "--save whole")), 0, "%s", output);
  const file_bytes whole = bytes_of_file("whole");
  for (int kills = 0, interrupts = 0, runs = 0; kills < 3 || interrupts < 1; runs++) {
    cr_assert_lt(runs, 100, "no signal arrives in time");
    unlink("broken");
    for (int attempt = 0, status = 1; status != 0; attempt++) {
      const ino_t old = version_of("broken");
      const pid_t child = start(command, attempt == 0  ? "--save broken --save-every 1"
                                         : attempt < 6 ? "--resume broken --save-every 1"
                                                       : "--resume broken");
      const int stop = attempt % 3 == 1 ? SIGINT : SIGKILL;
      if (attempt < 6) {
        wait_for_new_version(child, "broken", old);
        pause_for(random_below(4000));
        kill(child, stop);
      }
      status = finish(child);
      cr_assert(status == 0 || status == -stop, "%d:\n%s", status, output);
      kills += status == -SIGKILL;
      interrupts += status == -SIGINT && strstr(output, "to go on, add --resume broken");
    }
    const file_bytes broken = bytes_of_file("broken");
    cr_assert(broken.count == whole.count && memcmp(broken.at, whole.at, whole.count) == 0, "the checkpoints differ");
    free(broken.at);
  }
  free(whole.at);
}

Test(examples, first) { expect_run("first", 0, "slope: 0.217147\n"); }

Test(examples, mlp_learns_and_resumes) {
  expect_to_resume_exactly("mlp --data . --epochs 8 --batch-size 8");
  cr_expect_str_eq(strstr(output, "test accuracy"), "test accuracy: 100.00%\n");
}

Test(examples, cnn_learns_and_resumes) {
  expect_to_resume_exactly("cnn --data . --epochs 5 --batch-size 8");
  cr_expect_str_eq(strstr(output, "test accuracy"), "test accuracy: 100.00%\n");
}

static void expect_to_model_text(const char *command) {
  expect_to_resume_exactly(command);
  cr_expect(strstr(output, "\nthe quick\nthe quick\n"), "%s", output);
  cr_expect(number_after("held-out loss: ") < 0.1 && number_after("trigram model: ") < 0.1, "%s", output);
}

Test(examples, gpt_learns_and_resumes) { expect_to_model_text("gpt --data text --epochs 2 --batch-size 1"); }

// A model that has hardly learnt is unsure of every token, so any change in its logits shows.
Test(examples, gpt_samples_the_same_tokens_with_and_without_its_cache) {
  expect_run("gpt --data text --epochs 1 --batch-size 64", 0, "sample:");
  cr_expect_null(strstr(output, "the quick\nthe quick"), "%s", output);
  char *cached = strdup(strstr(output, "sample:"));
  expect_run("gpt --data text --epochs 1 --batch-size 64 --no-cache", 0, cached);
  free(cached);
}

Test(examples, lstm_learns_and_resumes) { expect_to_model_text("lstm --data text --epochs 2 --batch-size 1"); }

Test(examples, tabular_learns_and_resumes) {
  expect_to_resume_exactly("tabular --data table.csv --target price --columns time,colour,same");
  cr_expect(number_after("test RMSE: ") < 5 && number_after("always the mean: RMSE ") > 50, "%s", output);
  expect_run("tabular --data table.csv --target SIZE --rate 0.02", 0, "no name\nleaving out \"Id\"");
  cr_expect_geq(number_after("test accuracy: "), 95, "%s", output);
  expect_run("tabular --data table.csv --target time --classify --epochs 1", 0, "into 20 classes");
}

// Each row is `format` with a number and twice that number.
static void write_doubles(const char *top, const char *format) {
  FILE *out = fopen("doubles.csv", "w");
  fputs(top, out);
  for (int row = 0; row < 100; row++) {
    const int x = random_below(100);
    fprintf(out, format, x, 2 * x);
  }
  fclose(out);
}

static void expect_to_learn_doubling(const char *command) {
  expect_run(command, 0, "1 inputs; 80 rows to train on and 20 to test");
  cr_expect_lt(number_after("test RMSE: "), 10, "%s", output);
}

Test(examples, tabular_reads_every_column_under_the_header_of_its_target) {
  write_doubles("2019,2020\n", "%d,%d\n");
  expect_to_learn_doubling("tabular --data doubles.csv --target 2020");
  write_doubles("2023\t2024\nx\ty\n", "%d\t%d\n");
  expect_to_learn_doubling("tabular --data doubles.csv --target y --delimiter '\\t'");
}

Test(examples, tabular_leaves_out_the_columns_it_is_told_to) {
  write_doubles("Day,Gap,x,y\n", "2024-01-31,,%d,%d\n");
  expect_run("tabular --data doubles.csv --target y", 1, "--without NAME");
  cr_expect_eq(strstr(output, "regression of"), output, "%s", output);
  expect_to_learn_doubling("tabular --data doubles.csv --target y --without 'day, gap'");
  expect_run("tabular --data doubles.csv --target y --without days", 1, "no column \"days\"");
}

Test(examples, ctrl_c_saves_without_being_asked_and_overwrites_nothing) {
  scratch_file("mlp.safetensors", BYTES("older"));
  scratch_file("output", BYTES(""));
  const pid_t child = start("mlp --data . --epochs 2000000000 --batch-size 7 --seed 5 --curve loss.svg", "");
  for (struct stat status = {0}; !status.st_size && !has_ended(child); pause_for(100)) stat("output", &status);
  kill(child, SIGINT);
  cr_assert_eq(finish(child), -SIGINT, "%s", output);
  cr_expect(version_of("loss.svg"));
  expect_run("mlp --data . --resume mlp-2.safetensors --epochs 1 --export model", 0, " of 15\n");
  expect_run("mlp --data . --resume mlp-2.safetensors --seed 6", 1, "--batch-size 7 --seed 5");
  expect_run("cnn --data . --resume mlp-2.safetensors", 1, "tools/train cnn --save");
  expect_run("mlp --data . --resume model", 1, "tools/train mlp --save");
  write_images("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte", 100);
  expect_run("mlp --data . --resume mlp-2.safetensors", 1, "other data");
}

Test(examples, mistakes_get_a_message_and_a_status) {
  expect_run("mlp --help", 0, "--batch-size N");
  expect_run("mlp --epoks 3", 2, "--epoks");
  expect_run("mlp --epochs", 2, "requires an argument");
  expect_run("mlp --epochs 1.5", 2, "whole number");
  expect_run("mlp --batch-size 0", 2, "from 1");
  expect_run("mlp --rate nan", 2, "above 0");
  expect_run("mlp stray", 2, "\"stray\"");
  expect_run("mlp --data nowhere", 1, "nowhere/train-images");
  expect_run("mlp --data . --save nowhere/file", 1, "cannot write nowhere/file");
  expect_run("mlp --data . --export nowhere/", 1, "cannot write nowhere/");
  expect_run("mlp --data . --export text/file", 1, "cannot write text/file");
  cr_assert_eq(mkfifo("pipe", 0600), 0);
  expect_run("mlp --data . --export pipe", 1, "cannot write pipe");
  expect_run("mlp --data . --save new --export ./new", 1, "named twice");
  expect_run("mlp --data . --resume nothing", 1, "nothing");
  expect_run("mlp --data . --save-every 2", 1, "needs --save");
  expect_run("mlp --data . --rate 1e30", 1, "lower the learning rate");
  expect_run("gpt --data nowhere", 1, "nowhere");
  expect_run("gpt --data text --save ./text", 1, "named twice");
  expect_run("lstm --data t10k-labels-idx1-ubyte", 1, "38 bytes");
  expect_run("tabular --data table.csv --header no --skip-lines 1", 1, "are: 1, 2, 3");
  expect_run("tabular --data table.csv --header maybe", 1, "yes or no");
  expect_run("tabular", 1, "--data");
  expect_run("tabular --data table.csv", 1, "Id, Time, Colour");
  expect_run("tabular --data table.csv --target cost", 1, "cost");
  expect_run("tabular --data table.csv --target price --columns id", 1, "no column to predict");
  scratch_file("t10k-labels-idx1-ubyte", BYTES("\0\0\10\1\0\0\0\2\1\1"));
  expect_run("cnn --data .", 1, "30 images but 2 labels");
}

Test(examples, the_trigram_model_reaches_the_entropy_of_a_trigram_source) {
  enum { COUNT = 40000 };
  static uint8_t tokens[COUNT];
  const text_data text = {.tokens = tokens, COUNT, COUNT - 4000, 5};
  make_tokens(tokens, COUNT);
  cr_expect_lt(fabs(trigram_loss(&text) - log(2)), 0.003);
  for (int i = 0; i < COUNT; i++) tokens[i] = random_below(5);
  cr_expect_lt(fabs(trigram_loss(&text) - log(5)), 0.003);
}
