// A hash table from 64-bit keys to pointers, in the tape's pool.
#pragma once

#include "engine/tape.h"

typedef struct {
  tg_tape *tape;
  struct table_entry *entries;
  size_t count, capacity;
} key_table;

// Null if the key has none.
void *tgi_look_up(const key_table *table, uint64_t key);
// Replaces the key's value, which is not null. The tape fails if memory runs out.
void tgi_enter(key_table *table, uint64_t key, const void *value);
static inline void close_key_table(key_table *table) { tgi_pool_give(table->tape, table->entries); }

static inline uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return (hash ^ hash >> 29) + 1;
}
uint64_t tgi_mix_bytes(uint64_t hash, const void *bytes, size_t count);
