#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for memrchr
#include "engine/node_table.h"

#include <string.h>

bool tgi_open_table(tg_tape *tape, node_table *table, uint32_t last, size_t entry_size) {
  const size_t count = (size_t)last + 1, pages = last / PAGE_NODES + 1;
  uint8_t *memory = tgi_pool_take(tape, 1, count * (entry_size + 1) + pages);
  *table = (node_table){0};
  if (!memory) return false;
  uint8_t *marks = memory + count * entry_size;
  *table = (node_table){memory, marks, memset(marks + count, 0, pages), entry_size, last + 1};
  return true;
}

void tgi_close_table(node_table *table) {
  tgi_give_back(&table->entries);
  *table = (node_table){0};
}

void tgi_ready_page(node_table table, uint32_t page) {
  const size_t first = (size_t)page * PAGE_NODES, count = (size_t)smaller(PAGE_NODES, table.count - (int64_t)first);
  memset(table.marks + first, 0, count);
  memset((char *)table.entries + first * table.entry_size, 0, count * table.entry_size);
  table.is_page_ready[page] = true;
}

// A page is made ready only for a mark, so it has one.
uint32_t tgi_marked_before_page(const uint8_t *marks, const bool *is_page_ready, uint32_t page) {
  const bool *found = memrchr(is_page_ready, true, page);
  if (!found) return 0;
  uint32_t index = (uint32_t)(found - is_page_ready + 1) * PAGE_NODES - 1;
  while (!marks[index]) index--;
  return index;
}
