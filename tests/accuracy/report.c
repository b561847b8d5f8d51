// Prints each elementwise operation's measured error:  bazel run //tests/accuracy:report -- [POINTS [OPERATION...]]
#include <math.h>
#include <stdlib.h>

#include "tests/accuracy/measure.h"

enum { DEFAULT_POINTS = 5000, MOST_POINTS = 10000000 };

// Rounded up, so that the figure is a bound. An error past its promised bound is also described on stderr.
static bool print_error(const char *name, const finding *f, double bound) {
  printf(" %.1f |", ceil(f->error * 10) / 10);
  if (f->error > bound) fprintf(stderr, "%s is past %g ULP: %s\n", name, bound, describe_finding(f).text);
  return f->error <= bound;
}

static bool print_row(const subject *s, int points) {
  bool within = true;
  printf("| %s%s |", s->name, s->conditioned ? "*" : "");
  for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
    const accuracy found = measure_accuracy(s, dtype, points);
    within &= print_error(s->name, &found.value, VALUE_ULPS);
    within &= print_error(s->name, &found.slope, SLOPE_ULPS);
  }
  puts("");
  fflush(stdout);
  return within || s->binary;  // the bounds are promised for one argument
}

int main(int count, char **arguments) {
  char *rest = "";
  const long points = count > 1 ? strtol(arguments[1], &rest, 10) : DEFAULT_POINTS;
  if (*rest || points < 1 || points > MOST_POINTS) {
    fprintf(stderr, "usage: report [POINTS [OPERATION...]], with 1 to %d random points (%d by default)\n", MOST_POINTS,
            DEFAULT_POINTS);
    return 2;
  }
  for (int i = 2; i < count; i++) {
    if (find_subject(arguments[i])) continue;
    fprintf(stderr, "report: no measured operation is called %s\n", arguments[i]);
    return 2;
  }
  puts("| operation | f32 value | f32 slope | f64 value | f64 slope |\n|---|---|---|---|---|");
  bool within = true;
  for (int i = 0; i < (count > 2 ? count - 2 : subject_count()); i++) {
    within &= print_row(count > 2 ? find_subject(arguments[i + 2]) : subject_at(i), (int)points);
  }
  puts("\nThe worst error in ULP on any instruction set. *: beyond the change that 2 ULP in an input would make.");
  return !within;
}
