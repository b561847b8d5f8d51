#define _DEFAULT_SOURCE  // NOLINT(bugprone-reserved-identifier): for madvise
#include "engine/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/tape.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 32 };
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
enum { GUARD_BYTES = 0 };
#endif

enum { SMALLEST_BLOCK = 16 << 10, LARGE_BLOCK = 4 << 20, SMALL_ALIGNMENT = 16 };
#define TOO_MANY_BYTES ((size_t)1 << 62)

// A header, followed by `size` bytes.
struct block {
  _Alignas(CACHE_LINE) block *previous;
  block *next;
  size_t start, size;  // start: the arena position of its first byte
  int size_class;      // in the pool
  tg_tape *tape;
};

static bool within_limit(const tape_memory *memory, size_t bytes) {
  return !memory->limit || (bytes <= memory->limit && memory->held <= memory->limit - bytes);
}

static size_t round_up(size_t bytes, size_t power_of_two) { return (bytes + power_of_two - 1) & ~(power_of_two - 1); }

// Saturates, so that an overflowing request fails like any other that is too large.
static size_t bytes_for(int64_t count, size_t element_size) {
  size_t bytes;
  return __builtin_mul_overflow(count, element_size, &bytes) || bytes > TOO_MANY_BYTES ? TOO_MANY_BYTES : bytes;
}

static void free_blocks(tg_tape *tape, block **list) {
  while (*list) {
    block *first = *list;
    *list = first->next;
    tgi_release(tape, first, sizeof(block) + first->size);
  }
}

static void free_unused(tg_tape *tape) {
  tape_memory *memory = &tape->memory;
  if (memory->values.current) free_blocks(tape, &memory->values.current->next);
  if (memory->scratch.current) free_blocks(tape, &memory->scratch.current->next);
  for (int i = 0; i < POOL_CLASSES; i++) free_blocks(tape, &memory->pool[i]);
  tgi_free_unused_chunks(tape);
}

// Large tensors are streamed through, which with 4 KiB pages costs a TLB miss every thousand elements.
static void *allocate_pages(size_t bytes) {
  enum { HUGE_PAGE = 2 << 20 };
  if (bytes < HUGE_PAGE) return aligned_alloc(CACHE_LINE, round_up(bytes ? bytes : 1, CACHE_LINE));
  void *result = aligned_alloc(HUGE_PAGE, round_up(bytes, HUGE_PAGE));
  if (result) madvise(result, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return result;
}

void *tgi_allocate(tg_tape *tape, size_t bytes) {
  tape_memory *memory = &tape->memory;
  if (!within_limit(memory, bytes)) free_unused(tape);
  if (!within_limit(memory, bytes)) {
    tgi_fail(tape, TG_ERROR_MEMORY,
             "%zu more bytes, with %zu held, would pass the memory limit of %zu; rewind the tape or raise the limit",
             bytes, memory->held, memory->limit);
    return NULL;
  }
  void *result = bytes < TOO_MANY_BYTES ? allocate_pages(bytes) : NULL;
  if (!result) {
    tgi_fail(tape, TG_ERROR_MEMORY, "out of memory for %zu more bytes, with %zu held", bytes, memory->held);
    return NULL;
  }
  memory->held += bytes;
  if (memory->held > memory->peak) memory->peak = memory->held;
  return result;
}

void tgi_release(tg_tape *tape, void *memory, size_t bytes) {
  if (!memory) return;
  tape->memory.held -= bytes;
  free(memory);
}

static block *new_block(tg_tape *tape, size_t size) {
  block *result = tgi_allocate(tape, sizeof(block) + size);
  if (!result) return NULL;
  *result = (block){.size = size, .tape = tape};
  ASAN_POISON_MEMORY_REGION(result + 1, size);
  return result;
}

// ---- Arenas ----

// The size of a block that starts at `start` with a request for `bytes`, and leaves room for later ones.
static size_t spare_size(const tape_memory *memory, size_t start, size_t bytes) {
  // Tensors too small for huge pages of their own share a block of them, unless memory is rationed.
  const bool is_middling = bytes >= LARGE_BLOCK / 64 && bytes <= LARGE_BLOCK / 3;
  if (start / 8 > LARGE_BLOCK || (start >= LARGE_BLOCK && is_middling && !memory->limit)) return LARGE_BLOCK;
  return start / 8 < SMALLEST_BLOCK ? SMALLEST_BLOCK : start / 8;
}

// Moves on to a block of at least `bytes`: the next one, or a new one in place of it and those after it.
__attribute__((noinline)) static bool advance(tg_tape *tape, arena *from, size_t bytes) {
  block *last = from->current, *next = last ? last->next : NULL;
  const size_t start = last ? last->start + last->size : 0;
  if (!next || next->size < bytes) {
    if (last) free_blocks(tape, &last->next);
    const size_t spare = spare_size(&tape->memory, start, bytes);
    if (bytes < spare && within_limit(&tape->memory, 2 * spare)) bytes = spare;
    next = new_block(tape, round_up(bytes, CACHE_LINE));
    if (!next) return false;
    next->previous = last;
    next->start = start;
    if (last) last->next = next;
  }
  from->current = next;
  return true;
}

void *tgi_arena_take(tg_tape *tape, arena *from, size_t bytes) {
  const size_t room = bytes + GUARD_BYTES;
  size_t start = round_up(from->position, bytes < CACHE_LINE ? SMALL_ALIGNMENT : CACHE_LINE);
  if (!from->current || start + room > from->current->start + from->current->size) {
    if (!advance(tape, from, room)) return NULL;
    start = from->current->start;
  }
  from->position = start + room;
  void *result = (char *)(from->current + 1) + (start - from->current->start);
  ASAN_UNPOISON_MEMORY_REGION(result, bytes);
  return result;
}

void tgi_arena_move_back(arena *from, size_t position) {
  while (from->current->previous && from->current->start >= position) {
    ASAN_POISON_MEMORY_REGION(from->current + 1, from->current->size);
    from->current = from->current->previous;
  }
  const size_t kept = position - from->current->start;
  ASAN_POISON_MEMORY_REGION((char *)(from->current + 1) + kept, from->current->size - kept);
  from->position = position;
}

void *tgi_keep(tg_tape *tape, int64_t count, size_t element_size) {
  return tgi_arena_take(tape, &tape->memory.values, bytes_for(count, element_size));
}

void *tgi_scratch(tg_tape *tape, int64_t count, size_t element_size) {
  return tgi_arena_take(tape, &tape->memory.scratch, bytes_for(count, element_size));
}

// ---- The pool ----

void *tgi_pool_take(tg_tape *tape, int64_t count, size_t element_size) {
  // Four sizes to each power of two, so that at most a fifth of a buffer is spare.
  const size_t bytes = bytes_for(count, element_size), last = bytes < CACHE_LINE ? CACHE_LINE - 1 : bytes - 1;
  const int shift = 61 - __builtin_clzll(last), size_class = 4 * shift + (int)(last >> shift & 3);
  block *buffer = tape->memory.pool[size_class];
  if (buffer) {
    tape->memory.pool[size_class] = buffer->next;
  } else {
    buffer = new_block(tape, ((last >> shift) + 1) << shift);
    if (!buffer) return NULL;
    buffer->size_class = size_class;
  }
  ASAN_UNPOISON_MEMORY_REGION(buffer + 1, bytes);
  return buffer + 1;
}

void *tgi_pool_take_zeroed(tg_tape *tape, int64_t count, size_t element_size) {
  void *buffer = tgi_pool_take(tape, count, element_size);
  return buffer ? memset(buffer, 0, (size_t)count * element_size) : NULL;
}

void tgi_pool_give(tg_tape *tape, void *buffer) {
  if (!buffer) return;
  block *header = (block *)buffer - 1;
  ASAN_POISON_MEMORY_REGION(buffer, header->size);
  header->next = tape->memory.pool[header->size_class];
  tape->memory.pool[header->size_class] = header;
}

void tgi_give_back(const void *address_of_buffer) {
  block *buffer;
  memcpy(&buffer, address_of_buffer, sizeof(block *));
  if (buffer) tgi_pool_give(buffer[-1].tape, buffer);
}

// ---- The whole ----

void tgi_free_arena(tg_tape *tape, arena *from) {
  tgi_arena_rewind(from, 0);
  while (from->current && from->current->previous) from->current = from->current->previous;
  free_blocks(tape, &from->current);
}

void tgi_free_memory(tg_tape *tape) {
  tgi_free_arena(tape, &tape->memory.values);
  tgi_free_arena(tape, &tape->memory.scratch);
  free_unused(tape);
}

void tg_tape_set_memory_limit(tg_tape *tape, size_t bytes) {
  if (!tape) return;
  tape->memory.limit = bytes;
  if (!within_limit(&tape->memory, 0)) free_unused(tape);
}

size_t tg_tape_memory(const tg_tape *tape) { return tape ? tape->memory.held : 0; }
size_t tg_tape_peak_memory(const tg_tape *tape) { return tape ? tape->memory.peak : 0; }
