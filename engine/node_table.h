// Marks and an entry for each node up to some index, all zero at first. It is cleared a page at a time, as nodes are
// marked, so its cost follows the nodes that are used and not the length of the tape.
#pragma once

#include "engine/tape.h"

enum { PAGE_NODES = 256 };

typedef struct {
  void *entries;  // by node index. Only those of marked nodes may be used.
  uint8_t *marks;
  bool *is_page_ready;
  size_t entry_size;
  uint32_t count;
} node_table;

// For nodes 0 to `last`. False if memory ran out.
bool tgi_open_table(tg_tape *tape, node_table *table, uint32_t last, size_t entry_size);
// A table of zeros is closed already.
void tgi_close_table(node_table *table);

void tgi_ready_page(node_table table, uint32_t page);
uint32_t tgi_marked_before_page(const uint8_t *marks, const bool *is_page_ready, uint32_t page);

static inline void mark_node(const node_table *table, uint32_t index, uint8_t marks) {
  if (__builtin_expect(!table->is_page_ready[index / PAGE_NODES], 0)) tgi_ready_page(*table, index / PAGE_NODES);
  table->marks[index] |= marks;
}

static inline uint8_t marks_of(const node_table *table, uint32_t index) {
  return index < table->count && table->is_page_ready[index / PAGE_NODES] ? table->marks[index] : 0;
}

// The nearest marked node before one that is marked, or 0.
static inline uint32_t marked_before(const node_table *table, uint32_t index) {
  while (index % PAGE_NODES) {
    if (table->marks[--index]) return index;
  }
  return tgi_marked_before_page(table->marks, table->is_page_ready, index / PAGE_NODES);
}
