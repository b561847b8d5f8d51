// Makes one allocation fail. The linker's --wrap puts these functions in front of the real ones.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  // malloc and its kin, called by the library, Jansson or libcsv. zlib takes its memory from the tape.
  SYSTEM_ALLOCATIONS,
  // Every request to engine/memory.h. Most are served from a block, so SYSTEM_ALLOCATIONS would rarely reach them.
  TAPE_ALLOCATIONS,
} allocation_kind;

// From now, `successes` allocations of this kind succeed, and the next one fails.
void fail_allocation(allocation_kind kind, int64_t successes);
// Ends that. Returns whether the allocation was reached.
bool stop_failing(void);

// SYSTEM_ALLOCATIONS made, less those freed.
int64_t live_allocations(void);
