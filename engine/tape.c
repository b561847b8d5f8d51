#include "engine/tape.h"

#include <stdlib.h>
#include <string.h>

#include "engine/isa.h"
#include "engine/label.h"
#include "engine/resident.h"
#include "engine/variable.h"

static const size_t CHUNK_BYTES = CHUNK_NODES * sizeof(node);

const char *tg_version(void) { return TG_VERSION; }

static bool add_chunk(tg_tape *tape) {
  const uint32_t chunk_count = tape->capacity / CHUNK_NODES;
  if (chunk_count == UINT32_MAX / CHUNK_NODES) {
    tgi_fail(tape, TG_ERROR_MEMORY, "the tape is full at %u tensors; rewind it", tape->count);
    return false;
  }
  if (chunk_count == tape->chunk_capacity) {
    const uint32_t capacity = tape->chunk_capacity ? 2 * tape->chunk_capacity : 8;
    node **chunks = tgi_allocate(tape, capacity * sizeof(node *));
    if (!chunks) return false;
    if (tape->chunks) memcpy(chunks, tape->chunks, chunk_count * sizeof(node *));
    tgi_release(tape, tape->chunks, tape->chunk_capacity * sizeof(node *));
    tape->chunks = chunks;
    tape->chunk_capacity = capacity;
  }
  node *chunk = tgi_allocate(tape, CHUNK_BYTES);
  if (!chunk) return false;
  tape->chunks[chunk_count] = chunk;
  tape->capacity += CHUNK_NODES;
  return true;
}

void tgi_free_unused_chunks(tg_tape *tape) {
  while (tape->capacity - tape->count >= CHUNK_NODES) {
    tape->capacity -= CHUNK_NODES;
    tgi_release(tape, tape->chunks[tape->capacity / CHUNK_NODES], CHUNK_BYTES);
  }
}

node *tgi_push_number(tg_tape *tape, tg_dtype dtype) {
  if (tape->count == tape->capacity && !add_chunk(tape)) return NULL;
  node *n = append_node(tape, NULL, dtype, tape->modes.call.caller);
  n->is_scalar = true;
  n->value.f64 = 0;
  return n;
}

static node *append_with_body(tg_tape *tape, node_body *body) {
  node *n = append_node(tape, NULL, TG_BOOL, tape->modes.call.caller);
  n->has_body = true;
  n->body = body;
  return n;
}

node *tgi_push_node(tg_tape *tape, size_t extra) {
  const size_t position = tape->memory.values.position;
  node_body *body = tgi_arena_take(tape, &tape->memory.values, sizeof *body + extra);
  if (!body || (tape->count == tape->capacity && !add_chunk(tape))) {
    tgi_arena_rewind(&tape->memory.values, position);
    return NULL;
  }
  *body = (node_body){.shape = &tgi_scalar_shape, .arena_position = position};
  tape->last_body = tape->count;
  return append_with_body(tape, body);
}

void tgi_truncate(tg_tape *tape, uint32_t count) {
  if (count >= tape->count) return;
  tgi_drop_variables(tape, count);
  tgi_drop_labels(tape, count);
  if (tape->last_body >= count) {
    uint32_t first = count;
    while (first < tape->last_body && !node_at(tape, first)->has_body) first++;
    const node *n = node_at(tape, first);
    if (n->has_body) tgi_arena_rewind(&tape->memory.values, n->body->arena_position);
    tape->last_body = count - 1;
  }
  tape->count = count;
  next_epoch(tape);
}

tg_tape *tg_tape_new(void) {
  static const node_body NO_BODY = {.shape = &tgi_scalar_shape};
  tg_tape *tape = calloc(1, sizeof *tape);
  if (!tape) return NULL;
  // Tapes start at unrelated epochs, so that one refuses another's marks.
  tape->epoch = ((uintptr_t)tape * 0x9E3779B97F4A7C15U >> 32) | 1;
  tape->modes.recording = true;
  if (!add_chunk(tape)) {
    tg_tape_free(tape);
    return NULL;
  }
  append_with_body(tape, (node_body *)&NO_BODY);
  tape->handler = tgi_print_error;
  ENTER(tape);
  tgi_choose_isa(tape);
  return tape;
}

void tg_tape_free(tg_tape *tape) {
  if (!tape) return;
  while (tape->residents) move_out(tape, tape->residents);
  tgi_truncate(tape, 1);
  tape->count = 0;
  tgi_free_labels(tape);
  tgi_free_names(tape);
  tgi_free_memory(tape);
  tgi_release(tape, tape->chunks, tape->chunk_capacity * sizeof(node *));
  free(tape);
}

bool tg_tape_set_recording(tg_tape *tape, bool on) {
  if (!tape) return false;
  const bool before = tape->modes.recording;
  tape->modes.recording = on;
  return before;
}
