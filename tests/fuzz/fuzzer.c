// libFuzzer's way in. tools/fuzz builds this, and names the target in the environment.
#include <stdlib.h>

#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
  const char *name = getenv("FUZZ_TARGET");
  run_fuzz_target(name ? name : "", bytes, count);
  return 0;
}
