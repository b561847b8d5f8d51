// A node: one tensor, with the operation and the inputs that it came from.
#pragma once

#include "engine/shape.h"

typedef struct operation operation;
typedef struct variable variable;

// Room for one element of any type.
typedef union {
  double f64;
  float f32;
} number_slot;

// What a plain number does without.
typedef struct {
  void *data;  // contiguous and row-major
  const tg_dims *shape;
  int64_t numel;
  void *capture;          // the operation's arguments, and what it saved for its closure
  variable *variable;     // set if `data` can be overwritten: a variable, a state, or a view of one
  size_t arena_position;  // where the node's memory starts
} node_body;

typedef struct node node;
struct node {
  const operation *op;  // null for a constant or a variable
  node **in;            // its inputs
  node *few_inputs[2];  // where `in` points, if they fit
  union {
    number_slot value;  // of a rank-0 tensor that has no body
    node_body *body;
  };
  const void *caller;  // the return address in the user's program
  uint32_t index;
  int input_count;
  uint32_t epoch;  // the tape's when it was made: the low bits, which handles have, and the high ones
  uint16_t era;
  tg_dtype dtype : 8;
  union {
    uint8_t flags;
    struct {
      bool needs_grad : 1;  // a variable, or recorded from one
      bool is_scalar : 1;   // of rank 0
      bool has_body : 1;
      bool is_unknown : 1;  // it has no elements yet: see engine/trace.h
    } __attribute__((packed));
  };
};

static inline uint64_t epoch_of(const node *n) { return (uint64_t)n->era << 32 | n->epoch; }
static inline void *data_of(const node *n) { return n->has_body ? n->body->data : (void *)&n->value; }
static inline const tg_dims *shape_of(const node *n) { return n->has_body ? n->body->shape : &tgi_scalar_shape; }
static inline int64_t numel_of(const node *n) { return n->has_body ? n->body->numel : 1; }
static inline void *capture_of(const node *n) { return n->has_body ? n->body->capture : NULL; }
static inline variable *variable_of(const node *n) { return n->has_body ? n->body->variable : NULL; }

// Node 0 stands for an optional input that was left out: it has no elements, and null data.
static inline bool is_absent(const node *n) { return n->index == 0; }
