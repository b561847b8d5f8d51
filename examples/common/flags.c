#include "examples/common/flags.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void quit(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

static _Noreturn void show_help(const char *program, const char *about, const flag *flags) {
  printf("usage: tools/train %s [flags]\n\n%s\n\n", program, about);
  for (const flag *f = flags; f->name; f++) {
    const int width = printf("  --%s %s", f->name, f->on ? "" : f->value_name);
    printf("%*s%s", 24 - width, "", f->help);
    if (f->text && *f->text) printf(" (%s)", *f->text);
    if (f->whole && *f->whole >= f->least) printf(" (%lld)", (long long)*f->whole);
    if (f->positive) printf(" (%g)", *f->positive);
    putchar('\n');
  }
  exit(0);
}

static bool set_flag(const flag *f, const char *value) {
  char *end;
  if (f->on) return *f->on = true;
  if (f->text) {
    *f->text = value;
    if (*value) return true;
    fprintf(stderr, "error: --%s is empty\n", f->name);
  } else if (f->whole) {
    *f->whole = strtoll(value, &end, 10);
    if (*value && !*end && *f->whole >= f->least && *f->whole <= INT32_MAX) return true;
    fprintf(stderr, "error: --%s takes a whole number from %d to %d, not \"%s\"\n", f->name, (int)f->least, INT32_MAX,
            value);
  } else {
    *f->positive = strtod(value, &end);
    if (!*end && *f->positive > 0 && isfinite(*f->positive)) return true;
    fprintf(stderr, "error: --%s takes a number above 0, not \"%s\"\n", f->name, value);
  }
  return false;
}

void parse_flags(int argc, char **argv, const char *program, const char *about, const flag *flags) {
  enum { FIRST = 256 };  // above every character, and different for each flag so that a short form can be ambiguous
  struct option options[MOST_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
  for (int i = 0; flags[i].name; i++) {
    options[i + 1] = (struct option){flags[i].name, flags[i].on ? no_argument : required_argument, NULL, FIRST + i};
  }
  static char error[] = "error";  // getopt starts its messages with argv[0]
  argv[0] = error;
  optind = 0;
  bool good = true;
  for (int found; good && (found = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
    if (found == 'h') show_help(program, about, flags);
    good = found >= FIRST && set_flag(&flags[found - FIRST], optarg);
  }
  if (good && optind == argc) return;
  if (good) fprintf(stderr, "error: \"%s\" is not a flag; a data path goes after --data\n", argv[optind]);
  fprintf(stderr, "See tools/train %s --help.\n", program);
  exit(2);
}
