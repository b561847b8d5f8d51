// The tape: a sequence of nodes, each the result of one operation on earlier nodes.
#pragma once

#include "engine/memory.h"
#include "tapegrad/engine.h"

typedef struct operation operation;
typedef struct variable variable;
typedef struct label label;

typedef struct node node;
struct node {
  const operation *op;  // null for a constant or a variable
  node **in;            // its inputs
  int input_count;
  uint32_t index;
  uint64_t epoch;  // the tape's epoch when it was made

  void *data;  // contiguous and row-major
  const tg_dims *shape;
  int64_t numel;
  tg_dtype dtype;
  bool needs_grad;  // a variable, or recorded from one

  variable *variable;     // set if `data` can be overwritten: a variable, a state, or a view of one
  void *capture;          // the operation's arguments, and what it saved for its closure
  const void *caller;     // the return address in the user's program
  size_t arena_position;  // where its memory starts

  node *few_inputs[2];  // where `in` points, if they fit
  double scalar;        // where `data` points, for one element of any type
};

// The outermost public function that is running. Errors and new nodes are put down to it.
typedef struct {
  const char *name;
  const void *caller;
} public_call;

// Philox numbers are a function of these two, so any draw can be repeated.
typedef struct {
  uint64_t seed, counter;
  uint64_t mask_seed;  // takes the seed's place in next_mask_stream
} random_stream;

// An object that holds some of the tape's memory but is freed by its user, before the tape or after it.
typedef struct resident resident;
struct resident {
  resident *next;
  void (*evict)(resident *self);  // called by tg_tape_free: release that memory and forget the tape
};

// Scalars that are not yet nodes: see engine/queue.h. Record i has the index tape->count + i.
typedef struct queued_scalar queued_scalar;
typedef struct {
  queued_scalar *at;
  uint64_t count, capacity;
  uint64_t room;                       // below this count, two more can be queued without a second look
  uint64_t first;                      // the handle of record 0: its index, and its epoch in the upper half
  size_t arena_position;               // where the memory reserved for its variables starts
  const operation *const *operations;  // for each rule
  bool leads_on;                       // some record reads a node that passes gradients on
} scalar_queue;

enum { CHUNK_NODES = 128, MESSAGE_BYTES = 1024 };

struct tg_tape {
  node **chunks;   // of CHUNK_NODES nodes each; they never move
  uint32_t count;  // of nodes. Node 0 stands for an optional input left out: no elements, null data.
  uint32_t chunk_count, chunk_capacity;
  uint64_t epoch;  // rises at each rewind and overwrite; its low 32 bits are never 0
  tg_status status;
  bool recording;
  bool replaying;  // a user's function is being run again, so tg_assign changes nothing
  bool trapping;   // see tg_tape_trap_non_finite
  int isa;         // which kernels run: see engine/simd/dispatch.h
  public_call call;
  scalar_queue queue;
  uint32_t floor;      // a callback may not rewind the nodes below this, which its caller is using
  int callbacks;       // how many are running, one inside another
  uint64_t raw_reads;  // how often the data of a tensor that needs a gradient has been handed out

  variable *variables;  // newest first, states included
  label *labels;        // sorted by node
  uint32_t label_count, label_capacity;
  random_stream random;
  uint64_t replica;  // see tg_random_state
  resident *residents;

  void (*handler)(const char *message, void *context);
  void *handler_context;
  char message[MESSAGE_BYTES];

  tape_memory memory;
};

// ---- Errors ----

// Makes "<public function>: <message>" the tape's error, unless it has one. Returns an invalid tensor.
tg_tensor tgi_fail(tg_tape *tape, tg_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
void tgi_print_error(const char *message, void *context);

static inline bool failed(const tg_tape *tape) { return !tape || tape->status != TG_OK; }
static inline tg_tensor invalid(tg_tape *tape) { return (tg_tensor){tape, 0, 0}; }

void tgi_queue_to_nodes(tg_tape *tape);
// Forgets the queued scalars, as a rewind does.
void tgi_drop_queue(tg_tape *tape);
// Releases the memory of the records.
void tgi_free_queue(tg_tape *tape);

// Turns any queued scalars into nodes.
static inline void close_queue(tg_tape *tape) {
  tape->queue.room = 0;
  if (tape->queue.count) tgi_queue_to_nodes(tape);
}

// ENTER(tape) opens every public function that can fail or record, unless it works on the queue itself.
#define ENTER(tape) ENTER_AS(tape, __func__)
#define ENTER_AS(tape, name) ENTER_FROM(tape, name, __builtin_return_address(0))
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration
#define ENTER_FROM(tape, name, caller) \
  __attribute__((cleanup(leave_call), unused)) tg_tape *entered_tape = enter_call(tape, name, caller)
// NOLINTEND(bugprone-macro-parentheses)

static inline tg_tape *enter_call(tg_tape *tape, const char *name, const void *caller) {
  if (!tape || tape->call.name) return NULL;
  close_queue(tape);
  tape->call = (public_call){name, caller};
  return tape;
}

static inline void leave_call(tg_tape *const *entered) {
  if (*entered) (*entered)->call.name = NULL;
}

// These go around a user's callback, so that its calls count as the user's own.
typedef struct {
  public_call call;
  uint32_t floor;
} suspended_call;

static inline suspended_call tgi_suspend_call(tg_tape *tape) {
  const suspended_call saved = {tape->call, tape->floor};
  tape->call.name = NULL;
  tape->floor = tape->count;
  tape->callbacks++;
  return saved;
}

static inline void tgi_resume_call(tg_tape *tape, suspended_call saved) {
  close_queue(tape);
  tape->call = saved.call;
  tape->floor = saved.floor;
  tape->callbacks--;
}

// ---- Nodes and handles ----

static inline node *node_at(const tg_tape *tape, uint32_t index) {
  return &tape->chunks[index / CHUNK_NODES][index % CHUNK_NODES];
}

static inline bool is_none(tg_tensor x) { return !x.tape; }
static inline bool is_absent(const node *n) { return n->index == 0; }

static inline tg_tensor handle_of(tg_tape *tape, const node *n) {
  return is_absent(n) ? TG_NONE : (tg_tensor){tape, n->index, (uint32_t)n->epoch};
}

// The tape of the first tensor that has one, which is where a missing first argument is reported.
static inline tg_tape *tape_among(const tg_tensor *tensors, int count) {
  for (int i = 0; i < count; i++) {
    if (tensors[i].tape) return tensors[i].tape;
  }
  return NULL;
}
#define TAPE_OF(...) \
  tape_among((const tg_tensor[]){__VA_ARGS__}, sizeof((const tg_tensor[]){__VA_ARGS__}) / sizeof(tg_tensor))

// For a handle that names no node: the node that it turns out to have, if it was queued, or else null and an error.
node *tgi_refuse_handle(tg_tape *tape, tg_tensor x) __attribute__((cold));

static inline node *live_node(const tg_tape *tape, tg_tensor x) {
  if (x.tape != tape || !x.index || x.index >= tape->count) return NULL;
  node *n = node_at(tape, x.index);
  return (uint32_t)n->epoch == x.epoch ? n : NULL;
}

// The node behind a handle. Null if the tape has failed, or fails now because the handle is bad.
static inline node *node_of(tg_tape *tape, tg_tensor x) {
  if (failed(tape)) return NULL;
  node *n = live_node(tape, x);
  return n ? n : tgi_refuse_handle(tape, x);
}

bool tgi_add_chunk(tg_tape *tape);
void tgi_free_unused_chunks(tg_tape *tape);

// Appends a node that has no inputs or value yet, to a chunk that has room.
static inline node *append_node(tg_tape *tape, const void *caller) {
  node *n = node_at(tape, tape->count);
  n->op = NULL;
  n->in = n->few_inputs;
  n->input_count = 0;
  n->index = tape->count++;
  n->epoch = tape->epoch;
  n->needs_grad = false;
  n->variable = NULL;
  n->capture = NULL;
  n->caller = caller;
  n->arena_position = tape->memory.values.position;
  return n;
}

// The same, making room first. Null if memory ran out.
static inline node *push_node(tg_tape *tape) {
  close_queue(tape);
  if (tape->count == tape->chunk_count * CHUNK_NODES && !tgi_add_chunk(tape)) return NULL;
  return append_node(tape, tape->call.caller);
}

// Frees the nodes from `count` on.
void tgi_truncate(tg_tape *tape, uint32_t count);

static inline void next_epoch(tg_tape *tape) {
  if ((uint32_t)++tape->epoch == 0) tape->epoch++;
}

// What a public function returns: with no tape, its tensors were all left out.
static inline tg_status status_of(const tg_tape *tape) { return tape ? tape->status : TG_ERROR_ARGUMENT; }
