#include "engine/queue.h"

#include <string.h>

#include "engine/variable.h"

static void grow(tg_tape *tape) {
  scalar_queue *queue = &tape->queue;
  const uint64_t capacity = queue->capacity ? 2 * queue->capacity : CHUNK_NODES;
  if (!within_limit(&tape->memory, capacity * sizeof(queued_scalar))) return;  // the caller makes nodes instead
  queued_scalar *at = tgi_allocate(tape, capacity * sizeof *at);
  if (!at) return;
  if (queue->count) memcpy(at, queue->at, queue->count * sizeof *at);
  tgi_release(tape, queue->at, queue->capacity * sizeof *at);
  queue->at = at;
  queue->capacity = capacity;
}

bool tgi_make_queue_room(tg_tape *tape, public_call call) {
  if (failed(tape) || tape->trapping || tape->call.name) return false;
  scalar_queue *queue = &tape->queue;
  tape->call = call;
  // The nodes' room is reserved too, though not touched, so that emptying the queue cannot fail.
  const uint64_t needed = queue->count + 2;
  if (needed > queue->capacity) grow(tape);
  if (!failed(tape) && tape->count + needed > (uint64_t)tape->chunk_count * CHUNK_NODES) tgi_add_chunk(tape);
  tape->call.name = NULL;
  if (queue->count == 0) {
    queue->first = tape->count + (tape->epoch << 32);
    queue->arena_position = tape->memory.values.position;
    queue->leads_on = false;
  }
  // Near the memory limit, getting one may have given up the other.
  const int64_t most = smaller((int64_t)queue->capacity, tape->chunk_count * CHUNK_NODES - tape->count);
  queue->room = failed(tape) || most == 0 ? 0 : (uint64_t)most - 1;
  return queue_has_room(tape);
}

void tgi_drop_queue(tg_tape *tape) {
  if (tape->queue.count) tgi_arena_rewind(&tape->memory.values, tape->queue.arena_position);
  tape->queue.count = tape->queue.room = 0;
}

// This cannot fail: the nodes have room, and each variable takes again the memory that it reserved.
void tgi_queue_to_nodes(tg_tape *tape) {
  const queued_scalar *record = tape->queue.at, *end = record + tape->queue.count;
  tgi_drop_queue(tape);  // which leaves the records where they are
  for (; record != end; record++) {
    node *n =
        append_node(tape, (const void *)(uintptr_t)(record->tag >> FLAG_COUNT));  // NOLINT(performance-no-int-to-ptr)
    give_scalar(n, record->value);
    if (is_queued_variable(record)) {
      tgi_make_variable(tape, n, NULL, false);
      if (record->tag & HAS_GRAD) add_scalar_grad(n->variable, record->grad);
    } else if (rule_of(record) != NOT_SCALAR) {
      n->op = tape->queue.operations[rule_of(record)];
      n->input_count = 2;
      for (int i = 0; i < 2; i++) n->in[i] = node_at(tape, record->in[i]);
      n->needs_grad = record->tag & NEEDS_GRAD;
    }
  }
}

void tgi_free_queue(tg_tape *tape) {
  tgi_release(tape, tape->queue.at, tape->queue.capacity * sizeof(queued_scalar));
  tape->queue = (scalar_queue){0};
}
