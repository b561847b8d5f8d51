// What the fuzzers call. Each takes any bytes, and aborts if the library breaks a promise about them.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FUZZ_TARGETS = 5 };
extern const char *const FUZZ_TARGET_NAMES[FUZZ_TARGETS];  // also those of the folders under inputs/

// Returns how many of its readings of the bytes succeeded.
int run_fuzz_target(const char *name, const uint8_t *bytes, size_t count);
