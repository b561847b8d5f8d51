// Runs Criterion tests one after another in this process. Criterion's own runner starts each test with exec, which
// would leave an emulator behind. The first failed assertion ends the program.
#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

extern struct criterion_test *const tests_start[] __asm__("__start_cr_tst");
extern struct criterion_test *const tests_stop[] __asm__("__stop_cr_tst");
extern struct criterion_suite *const suites_start[] __asm__("__start_cr_sts") __attribute__((weak));
extern struct criterion_suite *const suites_stop[] __asm__("__stop_cr_sts") __attribute__((weak));

struct criterion_options criterion_options;
static const struct criterion_test *running;
static char message[4096];

int cr_asprintf(char **result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  *result = message;
  return length;
}

char *cr_translate_assert_msg(int index, ...) { return (void)index, message; }
void cr_asprintf_free(char *text) { (void)text; }
void cri_asserts_passed_incr(void) {}
void criterion_continue_test(void) { exit(EXIT_FAILURE); }
void criterion_abort_test(void) { exit(EXIT_FAILURE); }

void criterion_send_assert(struct criterion_assert_stats *stats) {
  fprintf(stderr, "%s:%u: %s::%s failed: %s\n", stats->file, stats->line, running->category, running->name,
          stats->message);
}

static const struct criterion_test_extra_data *fixture(void) {
  for (struct criterion_suite *const *suite = suites_start; suite != suites_stop; suite++) {
    if (*suite && strcmp((*suite)->name, running->category) == 0) return (*suite)->data;
  }
  return running->data;
}

void criterion_internal_test_setup(void) {
  if (fixture()->init) fixture()->init();
}

void criterion_internal_test_main(void (*test)(void)) { test(); }

void criterion_internal_test_teardown(void) {
  if (fixture()->fini) fixture()->fini();
}

int main(void) {
  int passed = 0;
  for (struct criterion_test *const *test = tests_start; test != tests_stop; test++) {
    running = *test;
    if (running) running->test();
    passed += running != NULL;
  }
  printf("%d passed, 0 failed\n", passed);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
