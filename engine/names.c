#include "engine/names.h"

#include <string.h>

struct name_table {
  size_t count, bucket_count;  // the second is a power of two
  name_entry *buckets[];
};

// FNV-1a
static name_entry **bucket_for(struct name_table *table, const char *text) {
  uint64_t hash = 0xCBF29CE484222325U;
  for (; *text; text++) hash = (hash ^ (uint8_t)*text) * 0x100000001B3U;
  return &table->buckets[(hash ^ hash >> 32) & (table->bucket_count - 1)];
}

static void insert(struct name_table *table, name_entry *entry) {
  name_entry **bucket = bucket_for(table, entry->text);
  entry->next = *bucket;
  *bucket = entry;
  table->count++;
}

static bool grow(tg_tape *tape) {
  struct name_table *old = tape->names;
  const size_t bucket_count = old ? 2 * old->bucket_count : 16;
  struct name_table *table = tgi_pool_take_zeroed(tape, 1, sizeof *table + bucket_count * sizeof(name_entry *));
  if (!table) return false;
  table->bucket_count = bucket_count;
  for (size_t i = 0; old && i < old->bucket_count; i++) {
    for (name_entry *entry = old->buckets[i], *next; entry; entry = next) {
      next = entry->next;
      insert(table, entry);
    }
  }
  tgi_pool_give(tape, old);
  tape->names = table;
  return true;
}

bool tgi_add_name(tg_tape *tape, name_entry *entry) {
  if ((!tape->names || tape->names->count == tape->names->bucket_count) && !grow(tape)) return false;
  insert(tape->names, entry);
  return true;
}

void tgi_remove_name(tg_tape *tape, const name_entry *entry) {
  name_entry **link = bucket_for(tape->names, entry->text);
  while (*link != entry) link = &(*link)->next;
  *link = entry->next;
  tape->names->count--;
}

void tgi_free_names(tg_tape *tape) { tgi_pool_give(tape, tape->names); }

variable *tgi_find_variable(const tg_tape *tape, const char *name) {
  const name_entry *found = tape->names ? *bucket_for(tape->names, name) : NULL;
  while (found && strcmp(found->text, name) != 0) found = found->next;
  return found ? found->of : NULL;
}

const char *tgi_after_prefix(const char *name, const char *prefix) {
  const size_t length = prefix ? strlen(prefix) : 0;
  if (length && strncmp(name, prefix, length) != 0) return NULL;
  const char *rest = name + length;
  if (!length || prefix[length - 1] == '.' || !*rest) return rest;
  return *rest == '.' ? rest + 1 : NULL;
}
