#include "engine/tape.h"

#include <stdlib.h>
#include <string.h>

#include "engine/isa.h"
#include "engine/label.h"
#include "engine/shape.h"
#include "engine/variable.h"

static const size_t CHUNK_BYTES = CHUNK_NODES * sizeof(node);

const char *tg_version(void) { return TG_VERSION; }

tg_tape *tg_tape_new(void) {
  tg_tape *tape = calloc(1, sizeof *tape);
  if (!tape) return NULL;
  // Tapes start at unrelated epochs, so that one refuses another's marks.
  tape->epoch = ((uintptr_t)tape * 0x9E3779B97F4A7C15U >> 32) | 1;
  tape->recording = true;
  node *absent = push_node(tape);
  if (!absent) {
    tg_tape_free(tape);
    return NULL;
  }
  *absent = (node){.shape = &tgi_scalar_shape, .epoch = tape->epoch};
  tape->handler = tgi_print_error;
  ENTER(tape);
  tgi_choose_isa(tape);
  return tape;
}

void tg_tape_free(tg_tape *tape) {
  if (!tape) return;
  while (tape->residents) {
    resident *first = tape->residents;
    tape->residents = first->next;
    first->evict(first);
  }
  tgi_free_queue(tape);
  tgi_truncate(tape, 0);
  tgi_free_labels(tape);
  tgi_free_memory(tape);
  tgi_release(tape, tape->chunks, tape->chunk_capacity * sizeof(node *));
  free(tape);
}

bool tg_tape_set_recording(tg_tape *tape, bool on) {
  if (!tape) return false;
  const bool before = tape->recording;
  tape->recording = on;
  return before;
}

bool tgi_add_chunk(tg_tape *tape) {
  if (tape->chunk_count == UINT32_MAX / CHUNK_NODES) {
    tgi_fail(tape, TG_ERROR_MEMORY, "the tape is full at %u tensors; rewind it", tape->count);
    return false;
  }
  if (tape->chunk_count == tape->chunk_capacity) {
    const uint32_t capacity = tape->chunk_capacity ? 2 * tape->chunk_capacity : 8;
    node **chunks = tgi_allocate(tape, capacity * sizeof(node *));
    if (!chunks) return false;
    if (tape->chunks) memcpy(chunks, tape->chunks, tape->chunk_count * sizeof(node *));
    tgi_release(tape, tape->chunks, tape->chunk_capacity * sizeof(node *));
    tape->chunks = chunks;
    tape->chunk_capacity = capacity;
  }
  node *chunk = tgi_allocate(tape, CHUNK_BYTES);
  if (chunk) tape->chunks[tape->chunk_count++] = chunk;
  return chunk != NULL;
}

void tgi_free_unused_chunks(tg_tape *tape) {
  const uint64_t used = (tape->count + tape->queue.count + CHUNK_NODES - 1) / CHUNK_NODES;
  tape->queue.room = 0;
  while (tape->chunk_count > used) tgi_release(tape, tape->chunks[--tape->chunk_count], CHUNK_BYTES);
}

void tgi_truncate(tg_tape *tape, uint32_t count) {
  if (count >= tape->count) return;
  tgi_drop_variables(tape, count);
  tgi_drop_labels(tape, count);
  tgi_arena_rewind(&tape->memory.values, node_at(tape, count)->arena_position);
  tape->count = count;
  next_epoch(tape);
}

// A mark is a handle to the last node before it, and is alive for as long as that node is.
tg_mark tg_tape_mark(tg_tape *tape) {
  if (!tape) return (tg_mark){0};
  close_queue(tape);
  return (tg_mark){tape->count - 1, (uint32_t)node_at(tape, tape->count - 1)->epoch};
}

void tg_tape_rewind(tg_tape *tape, tg_mark mark) {
  if (!tape) return;
  const bool is_live = mark.index < tape->count && (uint32_t)node_at(tape, mark.index)->epoch == mark.epoch;
  if (is_live && mark.index + 1 >= tape->floor) {
    if (tape->queue.count) next_epoch(tape);
    tgi_drop_queue(tape);
    tgi_truncate(tape, mark.index + 1);
    return;
  }
  ENTER(tape);
  if (is_live) tgi_fail(tape, TG_ERROR_ARGUMENT, "a callback may rewind only to a mark of its own");
  tgi_fail(tape, TG_ERROR_STALE, "the mark is stale: the tape was rewound past it, or it is another tape's");
}
