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
  expect_run("tapegrad explain 'x^2' x=3 y=1", 0, "dy = 0  (f does not use y)");
  expect_run("tapegrad explain '1+2'", 0, "v1 = 1 + 2 = 3");
  expect_run("tapegrad explain 'x^2 y^3' z=0 x=1 y=2 --order 2", 0, "  ∂²f/∂x² = 16  (the second derivative");
  EXPECT_HAS(output, "  ∂f/∂x = 16\n  ∂²f/∂x² = 16\n  ∂f/∂y = 12\n  ∂²f/∂y² = 12\n");
  expect_run("tapegrad explain 2x x=1 --order 3", 0, "Third derivatives\n  d³f/dx³ = 0");
  expect_run("tapegrad explain 'exp(2x)' 'x=[0,0]' --order 6", 0, "/dx⁶ = [64, 64]\n");
  expect_run("tapegrad explain 'h(t) = t^3' t=2 --order 2 --format dot", 0, " h(t) = t^3<br/>");
  EXPECT_HAS(output, "d²h/dt² = 12");
  expect_run("tapegrad explain 'f^2' f=2 --order 2", 0, "d²g/df² = 2");
  expect_run("tapegrad explain 'x y^3' x=2 y=0..1 --order 2 --format html", 0, "\"slopeName\": \"∂²f/∂y²\"");
}

Test(command, checks) {
  expect_run("tapegrad check 'log10(x) * y + 1/x' x=2 y=3", 0, "PASSED");
  expect_run("tapegrad check 'log(x)' x=1e-9 --order 2", 0, "1e+09               1e+09");
  expect_run("tapegrad check 'w x^2' 'x=[1,2,3]' w=2", 0, "d/dx[2]                12                  12");
  expect_run("tapegrad check 'where(x == 1, 1, x)' x=1", 1, "gets 0 where the function's slope is 1");
  expect_run("tapegrad check 'relu(x)' x=0 unused=1", 1, "kink");
  expect_run("tapegrad check 'log(x)' x=-1", 1, "f = nan");
}

// What the first panel's line does. The panel of `--order 0` runs from 3950 + 225 up to 450 + 225.
typedef struct {
  int pieces, ends_at_edge, steepest;
} line_facts;

static line_facts plotted(const char *arguments) {
  enum { TOP = 675, BOTTOM = 4175 };
  char command[256];
  snprintf(command, sizeof command, "tapegrad plot %s --order 0", arguments);
  cr_assert_eq(run(command), 0, "%s", output);
  line_facts facts = {0};
  long last_y = 0;
  for (char *at = strstr(output, "\"18\" d=\"") + 8; *at != '"'; at += strcspn(at, "ML\"")) {
    const bool starts = *at++ == 'M';
    strtol(at, &at, 10);
    const long y = strtol(at, &at, 10);
    facts.pieces += starts;
    facts.ends_at_edge += (starts || *at != 'L') && (y == TOP || y == BOTTOM);
    if (!starts && labs(y - last_y) > facts.steepest) facts.steepest = (int)labs(y - last_y);
    last_y = y;
  }
  return facts;
}

Test(command, plots) {
  expect_run("tapegrad plot 'a tanh(x) * (x < 1)' x=-pi..pi a=2", 0, "<svg");
  EXPECT_HAS(output, "x &#60; 1");
  EXPECT_HAS(output, ">f″(x)<");
  EXPECT_HAS(output, ">with a = 2<");
  expect_run("tapegrad plot 1/x x=-3..3 --order 1", 0, "f′");
  EXPECT_LACKS(output, "f″");
  EXPECT_LACKS(output, "nan");
  expect_run("tapegrad plot 'tan(x)' x=-1.6..1.6 --order 0", 0, ">-4<");  // a tick: the pole does not set the scale
  EXPECT_LACKS(output, "f′");
  expect_run("tapegrad plot 'exp(-x^2) * 700' x=-2000..2001 --order 0", 0, ">600<");  // but a narrow peak does
  expect_run("tapegrad plot 'sin(x)^2 + cos(x)^2' x=-3..3", 0, "<svg");               // and rounding does not
  EXPECT_LACKS(output, "e-1");
  expect_run("tapegrad plot '(x^2 - 1)/(x - 1)' x=-2..4", 0, "<svg");
  EXPECT_LACKS(output, "e-0");
}

Test(command, a_plot_breaks_at_jumps_and_runs_to_the_edge_at_poles) {
  const line_facts stairs = plotted("'floor(x)' x=-2.5..2.3"), branches = plotted("'tan(x)' x=-4..4");
  cr_expect(stairs.pieces == 6 && stairs.steepest == 0);
  cr_expect(branches.pieces == 3 && branches.ends_at_edge == 4);
  cr_expect_eq(plotted("'x + 0.05 (x > 0.123)' x=-1..1").pieces, 2);
  cr_expect_eq(plotted("'tan(x)' x=-pi..pi").ends_at_edge, 4);  // whose poles are among the points
  cr_expect_eq(plotted("'x == 0' x=-1..1").pieces, 3);
  const line_facts hole = plotted("'(1 - cos(x))/x^2' x=-9..9");
  cr_expect(hole.pieces == 2 && hole.steepest < 100);
  cr_expect_eq(plotted("'sign(x)' x=-1..1").pieces, 3);
  cr_expect_eq(plotted("'log(|x - 0.1234|)' x=-1..1").ends_at_edge, 2);
  cr_expect_eq(plotted("'tanh(5000 x)' x=-1..1.1").pieces, 1);
  cr_expect_eq(plotted("'sin(300 x)' x=-3..3").pieces, 1);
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
      {"tapegrad explain x x=1 --order 0", "1 to 6"},
      {"tapegrad explain x x=1..2", "add --format html"},
      {"tapegrad explain x x=2..1 --format html", "up to a larger one"},
      {"tapegrad explain x x=1..2 y=1..2 --format html", "one slider"},
      {"tapegrad check x x=1..2", "a range is for plot and explain"},
      {"tapegrad plot x x=1..2 --order=", "0 to 6"},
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
