// Command-line flags, and leaving with a message.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// --name VALUE. Exactly one of the four pointers is set, and what it points to is the default.
typedef struct {
  const char *name, *value_name, *help;
  const char **text;
  int64_t *whole;    // from `least` to 2^31 - 1
  double *positive;  // finite and above 0
  bool *on;          // takes no value
  int64_t least;
} flag;

enum { MOST_FLAGS = 32 };

// The list ends at a flag with no name. --help prints it and exits with 0, and a bad flag exits with 2.
void parse_flags(int argc, char **argv, const char *program, const char *about, const flag *flags);

// Prints "error: ..." and exits with 1.
_Noreturn void quit(const char *format, ...) __attribute__((format(printf, 1, 2)));
