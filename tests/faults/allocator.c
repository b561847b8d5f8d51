#include "tests/faults/allocator.h"

#include <csv.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

#include "engine/call.h"

static allocation_kind failing_kind;
static int64_t successes_left = -1, live;
static bool reached;

static bool fails_now(allocation_kind kind) {
  if (kind != failing_kind || successes_left < 0 || successes_left--) return false;
  errno = ENOMEM;
  return reached = true;
}

void fail_allocation(allocation_kind kind, int64_t successes) {
  failing_kind = kind;
  successes_left = successes;
  reached = false;
}

bool stop_failing(void) {
  const bool was_reached = reached;
  fail_allocation(failing_kind, -1);
  return was_reached;
}

int64_t live_allocations(void) { return live; }

static void *counted(void *memory) {
  live += memory != NULL;
  return memory;
}

// A request that can never be met, so that the tape fails in its own way.
static void *refuse(tg_tape *tape);

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names
#define WRAP(type, name, parameters) \
  type __real_##name parameters;     \
  type __wrap_##name parameters

WRAP(void *, malloc, (size_t bytes)) { return fails_now(SYSTEM_ALLOCATIONS) ? NULL : counted(__real_malloc(bytes)); }

WRAP(void *, calloc, (size_t count, size_t size)) {
  return fails_now(SYSTEM_ALLOCATIONS) ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes)) {
  return fails_now(SYSTEM_ALLOCATIONS) ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, (void *memory, size_t bytes)) {
  if (fails_now(SYSTEM_ALLOCATIONS)) return NULL;
  return memory ? __real_realloc(memory, bytes) : counted(__real_realloc(memory, bytes));
}

WRAP(void, free, (void *memory)) {
  live -= memory != NULL;
  __real_free(memory);
}

WRAP(void *, tgi_allocate, (tg_tape * tape, size_t bytes)) {
  return fails_now(TAPE_ALLOCATIONS) ? refuse(tape) : __real_tgi_allocate(tape, bytes);
}

WRAP(void *, tgi_arena_take, (tg_tape * tape, arena *from, size_t bytes)) {
  return fails_now(TAPE_ALLOCATIONS) ? refuse(tape) : __real_tgi_arena_take(tape, from, bytes);
}

#define WRAP_ARRAY(name)                                                                  \
  WRAP(void *, name, (tg_tape * tape, int64_t count, size_t size)) {                      \
    return fails_now(TAPE_ALLOCATIONS) ? refuse(tape) : __real_##name(tape, count, size); \
  }
WRAP_ARRAY(tgi_keep)
WRAP_ARRAY(tgi_scratch)
WRAP_ARRAY(tgi_pool_take)
WRAP_ARRAY(tgi_pool_take_zeroed)

WRAP(node *, tgi_push_number, (tg_tape * tape, tg_dtype dtype)) {
  return fails_now(TAPE_ALLOCATIONS) ? refuse(tape) : __real_tgi_push_number(tape, dtype);
}

static void *refuse(tg_tape *tape) { return __real_tgi_allocate(tape, SIZE_MAX); }

// libcsv asks again for less, so the failure has to last.
static void *grow_for_libcsv(void *memory, size_t bytes) { return reached ? NULL : __wrap_realloc(memory, bytes); }

// Shared libraries are out of the linker's reach, but these two take their allocator from the caller.
WRAP(int, csv_init, (struct csv_parser * parser, unsigned char options)) {
  const int result = __real_csv_init(parser, options);
  csv_set_realloc_func(parser, grow_for_libcsv);
  csv_set_free_func(parser, __wrap_free);
  return result;
}

__attribute__((constructor)) static void reach_jansson(void) { json_set_alloc_funcs(__wrap_malloc, __wrap_free); }
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
