// The tapegrad command: reads the command line and runs a subcommand.
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/functions.h"

static const size_t MEMORY_LIMIT = (size_t)1 << 30;

static const char HELP[] =
    "tapegrad shows reverse-mode automatic differentiation at work.\n"
    "\n"
    "Usage:\n"
    "  tapegrad explain EXPRESSION x=2 ... [--format text|dot|html] [--order N]\n"
    "      the tape, then the reverse sweep, one line a contribution\n"
    "  tapegrad explain EXPRESSION x=-3..3 ... --format html [--order N]\n"
    "      the same as a page with a slider for x, beside the curve and its tangent\n"
    "  tapegrad check EXPRESSION x=2 ... [--order N]\n"
    "      the gradient beside finite differences; exit status 1 unless they agree\n"
    "  tapegrad plot EXPRESSION x=-3..3 ... [--order N]\n"
    "      the function and its derivatives up to order N (2 by default), as SVG\n"
    "  tapegrad ops [NAME ...]\n"
    "      each function with its slope\n"
    "  tapegrad --help | --version\n"
    "\n"
    "An expression has + - * / ^ (or **), comparisons, pi, e, the functions that `tapegrad ops` lists,\n"
    "and vectors such as [1,2,3] with sum. Put it in quotes. It may nest %d deep and have %d bytes.\n"
    "N is 1 to %d, or 0 for plot. Everything goes to standard output, and a mistake gives exit status 2.\n"
    "\n"
    "Examples:\n"
    "  tapegrad explain 'log10(x) * y + 1/x' x=2 y=3\n"
    "  tapegrad explain 'sum((w*x - 1)^2)' w=0.5 'x=[1,2,3]' --format html > tape.html\n"
    "  tapegrad explain 'x * sin(x)' x=-3..3 --format html > slider.html\n"
    "  tapegrad check 'sin(x)/x' x=0.5\n"
    "  tapegrad plot 'tanh(x)' x=-3..3 > tanh.svg\n";

static const char *const COMMAND_NAMES[] = {"explain", "check", "plot", "ops", NULL};
static int (*const COMMANDS[])(request *) = {explain_command, check_command, plot_command, ops_command};
static const char *const FORMATS[] = {
    [TG_EXPLAIN_TEXT] = "text", [TG_EXPLAIN_DOT] = "dot", [TG_EXPLAIN_HTML] = "html", NULL};
enum { OPTION_FORMAT, OPTION_ORDER };
static const char *const OPTIONS[] = {"--format", "--order", "--help", "--version", NULL};

int refuse(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("tapegrad: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  return EXIT_MISTAKE;
}

number_text six_digits(double value) {
  number_text result;
  snprintf(result.text, sizeof result.text, "%.6g", isnan(value) || value == 0 ? fabs(value) : value);
  return result;
}

bool evaluate(request *asked, tg_tensor *result) {
  mistake problem;
  if (read_expression(asked->tape, asked->expression, &asked->given, result, &problem)) return true;
  print_mistake(asked->expression, &problem, stderr);
  return false;
}

// Which of the choices the first `length` bytes are. -1, with a suggestion on stderr, if they are none.
static int choose(const char *kind, const char *typed, size_t length, const char *const *choices) {
  const token word = {TOKEN_NAME, typed, (int)length};
  for (int i = 0; choices[i]; i++) {
    if (is_word(word, choices[i])) return i;
  }
  fprintf(stderr, "tapegrad: unknown %s \"%.*s\"; ", kind, word.length < 60 ? word.length : 60, typed);
  for (int i = 0; choices[i]; i++) {
    if (typing_distance(word, choices[i]) > (word.length > 4 ? 2 : 1)) continue;
    fprintf(stderr, "did you mean %s?\n", choices[i]);
    return -1;
  }
  for (int i = 0; choices[i]; i++) fprintf(stderr, "%s%s", !i ? "use " : choices[i + 1] ? ", " : " or ", choices[i]);
  fputc('\n', stderr);
  return -1;
}

static bool set_option(request *asked, int command, int option, const char *value) {
  if (option > OPTION_ORDER) return !refuse("%s takes no value", OPTIONS[option]);
  if (COMMANDS[command] == ops_command || (option == OPTION_FORMAT && COMMANDS[command] != explain_command)) {
    return !refuse("%s takes no %s", COMMAND_NAMES[command], OPTIONS[option]);
  }
  if (!value)
    return !refuse("%s needs a value, as in %s", OPTIONS[option],
                   option == OPTION_ORDER ? "--order 2" : "--format html");
  if (option == OPTION_FORMAT) {
    const int format = choose("format", value, strlen(value), FORMATS);
    asked->format = (tg_explain_format)format;
    return format >= 0;
  }
  char *end;
  const long order = strtol(value, &end, 10);
  const int least = COMMANDS[command] == plot_command ? 0 : 1;
  if (*end || end == value || order < least || order > MOST_ORDER)
    return !refuse("--order takes %d to %d, not \"%.60s\"", least, MOST_ORDER, value);
  asked->order = (int)order;
  asked->has_order = true;
  return true;
}

// getopt would take the expression -x^2 for an option. Moves the other arguments to the front, and counts them.
static int take_options(request *asked, int command, char **arguments) {
  int count = 0;
  bool options_ended = false;
  for (char **at = arguments; *at; at++) {
    if (options_ended || strncmp(*at, "--", 2) != 0) {
      arguments[count++] = *at;
    } else if (!(*at)[2]) {
      options_ended = true;
    } else {
      const size_t length = strcspn(*at, "=");
      const int option = choose("option", *at, length, OPTIONS);
      const char *value = (*at)[length] ? *at + length + 1 : *++at;
      if (option < 0 || !set_option(asked, command, option, value)) return -1;
    }
  }
  return count;
}

// The shell splits "x = 2" in three, so the values are read as one text. It is cut just past the reader's limit.
static void join(char *const *arguments, int count, char *text, size_t room) {
  *text = '\0';
  for (size_t i = 0, used = 0; i < (size_t)count && used < room; i++) {
    used += (size_t)snprintf(text + used, room - used, "%s%s", i ? " " : "", arguments[i]);
  }
}

static bool read_variables(request *asked, const char *text, bool takes_range) {
  mistake problem;
  if (!read_assignments(asked->tape, text, &asked->given, &problem)) {
    print_mistake(text, &problem, stderr);
    return false;
  }
  for (assignment *each = asked->given.at; each < asked->given.at + asked->given.count; each++) {
    if (each->end.tape && !takes_range)
      return !refuse("a range is for plot and explain; give one value, as in %s=2", each->name);
    each->value = tg_label(tg_variable_from(each->value), each->name);
  }
  return true;
}

static int run(request *asked, int command, char **arguments) {
  static char text[MOST_TEXT_BYTES + 2];
  const int count = take_options(asked, command, arguments);
  if (count < 0) return EXIT_MISTAKE;
  if (COMMANDS[command] == ops_command) {
    join(arguments, count, text, sizeof text);
    asked->expression = text;
    return ops_command(asked);
  }
  const bool is_plot = COMMANDS[command] == plot_command;
  if (!count) {
    return refuse("%s needs an expression, as in: tapegrad %s 'x^2' x=%s", COMMAND_NAMES[command],
                  COMMAND_NAMES[command], is_plot ? "-3..3" : "3");
  }
  asked->expression = arguments[0];
  join(arguments + 1, count - 1, text, sizeof text);
  return read_variables(asked, text, COMMANDS[command] != check_command) ? COMMANDS[command](asked) : EXIT_MISTAKE;
}

static int dispatch(int argc, char **argv) {
  for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
    const bool short_help = (i == 1 || argc == 3) && (strcmp(argv[i], "-h") == 0 || strcmp(argv[i], "help") == 0);
    if (short_help || strcasecmp(argv[i], "--help") == 0)
      return printf(HELP, MOST_NESTING, MOST_TEXT_BYTES, MOST_ORDER) < 0;
    if (strcasecmp(argv[i], "--version") == 0) return printf("tapegrad %s\n", tg_version()) < 0;
  }
  if (argc < 2) {
    fprintf(stderr, HELP, MOST_NESTING, MOST_TEXT_BYTES, MOST_ORDER);
    return EXIT_MISTAKE;
  }
  const int command = choose("command", argv[1], strlen(argv[1]), COMMAND_NAMES);
  if (command < 0) return EXIT_MISTAKE;
  request asked = {tg_tape_new()};
  tg_tape_on_error(asked.tape, NULL, NULL);
  tg_tape_set_memory_limit(asked.tape, MEMORY_LIMIT);
  int status = tg_tape_status(asked.tape) == TG_OK ? run(&asked, command, argv + 2) : EXIT_MISTAKE;
  if (tg_tape_status(asked.tape) != TG_OK) status = refuse("%s", tg_tape_error(asked.tape));
  tg_tape_free(asked.tape);
  return status;
}

int main(int argc, char **argv) {
  const int status = dispatch(argc, argv);
  if (status != EXIT_MISTAKE && (fflush(stdout) != 0 || ferror(stdout)))
    return refuse("cannot write: %s", strerror(errno));
  return status;
}
