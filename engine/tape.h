// The tape: a sequence of nodes, each the result of one operation on earlier nodes.
#pragma once

#include "engine/memory.h"
#include "engine/modes.h"
#include "engine/node.h"

enum { CHUNK_NODES = 128, MESSAGE_BYTES = 1024 };

struct tg_tape {
  node **chunks;  // of CHUNK_NODES nodes each; they never move
  uint32_t count, capacity, chunk_capacity;
  uint32_t last_body;       // no later node has a body
  uint64_t epoch;           // rises at each rewind and overwrite; its low 32 bits are never 0
  uint64_t last_overwrite;  // the epoch of the latest
  tg_status status;
  int isa;  // which kernels run: see engine/simd/dispatch.h
  tape_modes modes;
  uint64_t raw_reads;  // how often the data of a tensor that needs a gradient has been handed out

  variable *variables;  // newest first, states included
  struct name_table *names;
  struct label *labels;  // sorted by node
  uint32_t label_count, label_capacity;
  random_stream random;
  uint64_t replica;  // see tg_random_state
  struct resident *residents;

  void (*handler)(const char *message, void *context);
  void *handler_context;
  bool handler_is_due;
  char message[MESSAGE_BYTES];

  tape_memory memory;
};

// Makes "<public function>: <message>" the tape's error, unless it has one. Returns an invalid tensor.
tg_tensor tgi_fail(tg_tape *tape, tg_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
static inline bool failed(const tg_tape *tape) { return !tape || tape->status != TG_OK; }

static inline node *node_at(const tg_tape *tape, uint32_t index) {
  return &tape->chunks[index / CHUNK_NODES][index % CHUNK_NODES];
}

// Puts a node with no inputs or value at the end, given room for it.
static inline node *append_node(tg_tape *tape, const operation *op, tg_dtype dtype, const void *caller) {
  const uint32_t index = tape->count;
  const uint64_t epoch = tape->epoch;
  node *n = node_at(tape, index);
  tape->count = index + 1;
  n->op = op;
  n->in = n->few_inputs;
  n->caller = caller;
  n->index = index;
  n->input_count = 0;
  n->epoch = (uint32_t)epoch;
  n->era = (uint16_t)(epoch >> 32);
  n->dtype = dtype;
  n->flags = 0;
  return n;
}

// Appends a constant of rank 0 with no body, whose value the caller sets. Null if memory ran out.
node *tgi_push_number(tg_tape *tape, tg_dtype dtype);
// Appends a node with a body, and `extra` bytes straight after that. It has no inputs or value yet.
node *tgi_push_node(tg_tape *tape, size_t extra);

// Frees the nodes from `count` on.
void tgi_truncate(tg_tape *tape, uint32_t count);
void tgi_free_unused_chunks(tg_tape *tape);

static inline void next_epoch(tg_tape *tape) {
  if ((uint32_t)++tape->epoch == 0) tape->epoch++;
}
