#include "engine/scalar.h"

#include <string.h>

static void grow(tg_tape *tape, const operation *const *operations) {
  scalar_queue *queue = &tape->queue;
  const uint64_t capacity = queue->capacity ? 2 * (uint64_t)queue->capacity : CHUNK_NODES;
  queued_scalar *at = tgi_allocate(tape, capacity * sizeof *at);
  if (!at) return;
  if (queue->count) memcpy(at, queue->at, queue->count * sizeof *at);
  tgi_release(tape, queue->at, queue->capacity * sizeof *at);
  queue->at = at;
  queue->capacity = capacity;
  queue->operations = operations;
}

bool tgi_make_queue_room(tg_tape *tape, const operation *const *operations, public_call call) {
  if (failed(tape) || tape->trapping || tape->call.name) return false;
  scalar_queue *queue = &tape->queue;
  tape->call = call;
  // The nodes' room is reserved too, though not touched, so that emptying the queue cannot fail.
  const uint64_t needed = (uint64_t)queue->count + 2;
  if (needed > queue->capacity) grow(tape, operations);
  if (!failed(tape) && tape->count + needed > (uint64_t)tape->chunk_count * CHUNK_NODES) tgi_add_chunk(tape);
  tape->call.name = NULL;
  // Near the memory limit, getting one may have given up the other.
  queue->room =
      failed(tape) ? 0 : (uint32_t)smaller((int64_t)queue->capacity, tape->chunk_count * CHUNK_NODES - tape->count);
  return queue_has_room(tape);
}

void tgi_empty_queue(tg_tape *tape) {
  const queued_scalar *record = tape->queue.at, *end = record + tape->queue.count;
  for (tape->queue.count = 0; record != end; record++) {
    node *n = append_node(tape, record->caller);
    give_scalar(n, record->value);
    if (record->rule == NOT_SCALAR) continue;
    n->op = tape->queue.operations[record->rule];
    n->input_count = 2;
    for (int i = 0; i < 2; i++) n->in[i] = node_at(tape, record->in[i]);
    n->needs_grad = record->needs_grad;
  }
}

void tgi_free_queue(tg_tape *tape) {
  tgi_release(tape, tape->queue.at, tape->queue.capacity * sizeof(queued_scalar));
  tape->queue = (scalar_queue){0};
}
