// A tape's memory: counted allocations, arenas that rewind, and a pool of buffers that are reused.
// Every function that returns null has already failed the tape with TG_ERROR_MEMORY.
#pragma once

#include "tapegrad/engine.h"

enum { CACHE_LINE = 64, POOL_CLASSES = 256 };

typedef struct block block;

// Memory handed out in order and taken back in reverse. Its blocks never move, and stay for reuse.
typedef struct {
  block *current;
  size_t position;  // counted from the start of the first block
} arena;

typedef struct {
  size_t held, peak, limit;
  arena values;   // what nodes own; rewound with them
  arena scratch;  // emptied after each forward function and closure
  block *pool[POOL_CLASSES];
} tape_memory;

// Cache-line-aligned memory that counts towards the tape's limit, until it is released with the same size.
void *tgi_allocate(tg_tape *tape, size_t bytes);
void tgi_release(tg_tape *tape, void *memory, size_t bytes);

void *tgi_arena_take(tg_tape *tape, arena *from, size_t bytes);
void tgi_free_arena(tg_tape *tape, arena *from);
void tgi_arena_move_back(arena *from, size_t position);
static inline void tgi_arena_rewind(arena *from, size_t position) {
  if (position != from->position) tgi_arena_move_back(from, position);
}

// Room for count elements that lives as long as the newest node that has a body.
void *tgi_keep(tg_tape *tape, int64_t count, size_t element_size);
// Room for count elements until the running forward function or closure returns, or runs another operation.
void *tgi_scratch(tg_tape *tape, int64_t count, size_t element_size);

// Buffers that outlive rewinding, such as gradients. The last one given back is the next one taken, still in cache.
void *tgi_pool_take(tg_tape *tape, int64_t count, size_t element_size);
void *tgi_pool_take_zeroed(tg_tape *tape, int64_t count, size_t element_size);
void tgi_pool_give(tg_tape *tape, void *buffer);  // null is allowed

// Calls `function` with the address of the variable so declared when its block is left, even by a C++ exception.
#define AT_EXIT(function) __attribute__((cleanup(function), unused))
// Declares a pointer to a pool buffer, or null, that is given back at the end of its block.
#define SCOPED AT_EXIT(tgi_give_back)
void tgi_give_back(const void *address_of_buffer);

// Frees the arenas and the pool.
void tgi_free_memory(tg_tape *tape);
