// Criterion's own main, except that a program with no tests fails: the linker can drop them without a word.
#include <criterion/criterion.h>
#include <stdio.h>

int main(int argc, char **argv) {
  struct criterion_test_set *tests = criterion_initialize();
  const bool has_tests = tests->tests > 0;
  if (!has_tests) fputs("this program has no tests\n", stderr);
  const bool passed = has_tests && (!criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests));
  criterion_finalize(tests);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
