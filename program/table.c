#include "program/table.h"

#include <string.h>

typedef struct table_entry {
  uint64_t key;
  const void *value;
} table_entry;

static table_entry *place_of(const key_table *table, uint64_t key) {
  size_t at = mixed(0, key) & (table->capacity - 1);
  while (table->entries[at].value && table->entries[at].key != key) at = (at + 1) & (table->capacity - 1);
  return &table->entries[at];
}

void *tgi_look_up(const key_table *table, uint64_t key) {
  return table->count ? (void *)place_of(table, key)->value : NULL;
}

static bool grow(key_table *table) {
  key_table grown = {table->tape, .count = table->count, .capacity = table->capacity ? 4 * table->capacity : 64};
  grown.entries = tgi_pool_take_zeroed(table->tape, (int64_t)grown.capacity, sizeof(table_entry));
  if (!grown.entries) return false;
  for (size_t i = 0; i < table->capacity; i++) {
    if (table->entries[i].value) *place_of(&grown, table->entries[i].key) = table->entries[i];
  }
  close_key_table(table);
  *table = grown;
  return true;
}

void tgi_enter(key_table *table, uint64_t key, const void *value) {
  if (4 * table->count >= 3 * table->capacity && !grow(table)) return;
  table_entry *place = place_of(table, key);
  table->count += !place->value;
  *place = (table_entry){key, value};
}

uint64_t tgi_mix_bytes(uint64_t hash, const void *bytes, size_t count) {
  for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + at, count - at < sizeof word ? count - at : sizeof word);
    hash = mixed(hash, word);
  }
  return mixed(hash, count);
}
