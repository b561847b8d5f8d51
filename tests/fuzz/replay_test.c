// Replays the fuzzers' kept inputs: the seeds that they start from, and each input that once broke something.
#include <glob.h>
#include <stdlib.h>

#include "tests/fuzz/targets.h"
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

Test(fuzz, kept_inputs_break_nothing) {
  for (int i = 0; i < FUZZ_TARGETS; i++) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "tests/fuzz/inputs/%s/*", FUZZ_TARGET_NAMES[i]);
    glob_t found;
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0, "no inputs match %s", pattern);
    for (char **path = found.gl_pathv; *path; path++) {
      fprintf(stderr, "%s\n", *path);  // a crash would not say
      const file_bytes input = bytes_of_file(*path);
      const int successes = run_fuzz_target(FUZZ_TARGET_NAMES[i], input.at, input.count);
      cr_expect(successes > 0 || !strstr(*path, "/seed_"), "%s is no longer valid, so it is a poor start", *path);
      free(input.at);
    }
    globfree(&found);
  }
}
