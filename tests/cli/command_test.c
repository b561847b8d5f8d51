// The command as a user runs it, through the shell.
#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/grad/explain/explained.h"
#include "tests/support/scratch_file.h"

enum { MOST_OUTPUT = 1 << 18 };

static char output[MOST_OUTPUT];

// Runs a shell command in a scratch folder, with its two streams in `output`. Returns its exit status.
static int run(const char *command) {
  char here[2048], line[16384];
  cr_assert(getcwd(here, sizeof here));
  snprintf(line, sizeof line, "PATH='%s/cli':$PATH; cd '%s'; exec 2>&1; %s", here, scratch_folder(), command);
  FILE *shell = popen(line, "r");
  output[fread(output, 1, sizeof output - 1, shell)] = '\0';
  const int status = pclose(shell);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void expect_run(const char *command, int status, const char *words) {
  const int found = run(command);
  cr_expect_eq(found, status, "%s: exit status %d\n%.2000s", command, found, output);
  EXPECT_HAS(output, words);
}

// A shown line that ends in "..." stands for any that starts as it does.
static bool is_shown(const char *printed, const char *shown, const char *end) {
  for (; shown < end; shown++, printed++) {
    if (strncmp(shown, "...\n", 4) == 0) shown += 3, printed += strcspn(printed, "\n");
    if (*shown != *printed) return false;
  }
  return !*printed;
}

// In a ```console block, a line `$ tapegrad ...` is followed by all that it prints.
static int run_commands_of(const char *page) {
  char *text = (char *)bytes_of_file(page).at;
  int count = 0;
  for (char *at = text; (at = strstr(at, "\n$ tapegrad ")); count++) {
    char *shown = strchr(at + 1, '\n'), *fence = strstr(shown, "\n```"), *prompt = strstr(shown, "\n$ ");
    cr_assert(fence, "%s: a block is not closed", page);
    char *end = prompt && prompt < fence ? prompt : fence, *command = strndup(at + 3, (size_t)(shown - at - 3));
    const int status = run(command);
    cr_expect(is_shown(output, shown + 1, end + 1), "%s: %s prints:\n%.4000s", page, command, output);
    cr_expect(status == 0 || (status > 0 && *output), "%s: %s failed", page, command);
    free(command);
    at = end;
  }
  free(text);
  return count;
}

Test(command, prints_what_the_docs_show) {
  glob_t pages;
  cr_assert_eq(glob("docs/*.md", 0, NULL, &pages), 0);
  glob("*.md", GLOB_APPEND, NULL, &pages);
  int count = 0;
  for (size_t i = 0; i < pages.gl_pathc; i++) count += run_commands_of(pages.gl_pathv[i]);
  cr_expect_geq(count, 10);
  globfree(&pages);
}

Test(command, explains) {
  expect_run("tapegrad explain -x^2 x = 3", 0, "Gradient\n  dx = -6\n");
  expect_run("tapegrad EXPLAIN --format=DOT -- --x x=1", 0, "digraph");
  expect_run("tapegrad explain x x=1 --format html", 0, "<!DOCTYPE html>");
  expect_run("tapegrad explain 'x^2' x=3 y=1", 0, "dy = 0  (the expression does not use y)");
  expect_run("tapegrad explain '1+2'", 0, "v1 = 1 + 2 = 3");
  expect_run("tapegrad explain 'x^2 y^3' z=0 x=1 y=2 --order 2", 0, "Gradient\n  dx = 16\n  dy = 24\n");
  EXPECT_HAS(output, "  d/dx = 16\n  d^2/dx^2 = 16\n  d/dy = 12\n  d^2/dy^2 = 12\n");
  expect_run("tapegrad explain 2x x=1 --order 3", 0, "d^3/dx^3 = 0\n");
  expect_run("tapegrad explain 'exp(2x)' 'x=[0,0]' --order 6", 0, "d^6/dx^6 = [64, 64]\n");
}

Test(command, checks) {
  expect_run("tapegrad check 'log10(x) * y + 1/x' x=2 y=3", 0, "PASSED");
  expect_run("tapegrad check 'log(x)' x=1e-9 --order 2", 0, "1e+09               1e+09");
  expect_run("tapegrad check 'w x^2' 'x=[1,2,3]' w=2", 0, "d/dx[2]                12                  12");
  expect_run("tapegrad check 'where(x == 1, 1, x)' x=1", 1, "gets 0 where the function's slope is 1");
  expect_run("tapegrad check 'relu(x)' x=0 unused=1", 1, "kink");
  expect_run("tapegrad check 'log(x)' x=-1", 1, "f = nan");
}

Test(command, plots) {
  expect_run("tapegrad plot 'a tanh(x) * (x < 1)' x=-pi..pi a=2", 0, "<svg");
  EXPECT_HAS(output, "x &#60; 1");
  EXPECT_HAS(output, "f″");
  expect_run("tapegrad plot 1/x x=-3..3 --order 1", 0, "f′");
  EXPECT_LACKS(output, "f″");
  EXPECT_LACKS(output, "nan");
  EXPECT_HAS(output, ">-5<");                                    // a tick: the pole does not set the scale
  expect_run("tapegrad plot 'exp(-x^2)' x=-20..20", 0, ">-2<");  // but a narrow peak does
}

Test(command, lists_every_operation) {
  expect_run("tapegrad ops", 0, "d/dx = 1/(x ln 10)\n");
  tg_elementwise_info list[256];
  const int count = tg_elementwise_list(list, 256);
  for (int i = 0; i < count; i++) EXPECT_HAS(output, list[i].name);
  expect_run("tapegrad --version", 0, TG_VERSION);
  expect_run("tapegrad plot --help", 0, "nest 100 deep");
}

Test(command, names_the_cause_of_a_mistake) {
  const char *const cases[][2] = {
      {"tapegrad", "Usage"},
      {"tapegrad explian x", "did you mean explain?"},
      {"tapegrad 'x^2' x=1", "use explain, check, plot or ops"},
      {"tapegrad explain", "needs an expression"},
      {"tapegrad explain x x=1 --fromat dot", "did you mean --format?"},
      {"tapegrad explain x x=1 --format svg", "use text, dot or html"},
      {"tapegrad explain x x=1 --format", "needs a value"},
      {"tapegrad explain x x=1 --order 7", "1 to 6"},
      {"tapegrad explain x x=1 --order 2.5", "1 to 6"},
      {"tapegrad explain x x=1 --help=1", "takes no value"},
      {"tapegrad explain 1 --order 2", "needs a variable"},
      {"tapegrad explain x + 1 x=1", "in quotes"},
      {"tapegrad explain x x=1..2", "a range is for plot"},
      {"tapegrad explain x x=1 >/dev/full", "cannot write"},
      {"tapegrad check x x=1 >/dev/full", "cannot write"},
      {"tapegrad check 1+1", "nothing to check"},
      {"tapegrad check x x=1 --format dot", "takes no --format"},
      {"tapegrad check x x=1 --order 5", "1 to 4"},
      {"tapegrad plot x x=1", "one range"},
      {"tapegrad plot x x=3..-3", "up to a larger one"},
      {"tapegrad plot x x=0..inf", "finite"},
      {"tapegrad plot '[x,x]' x=0..1", "sum("},
      {"tapegrad plot 'sqrt(x)' x=-2..-1", "no finite value"},
      {"tapegrad ops matmul", "not an elementwise operation"},
      {"TAPEGRAD_ISA=none tapegrad ops", "TAPEGRAD_ISA"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) expect_run(cases[i][0], 2, cases[i][1]);
  cr_expect_eq(run("tapegrad explain 'x +' x=1 2>/dev/null"), 2);
  cr_expect_str_empty(output);
}
