// What the engine knows of an operation, and how one is recorded.
#pragma once

#include "engine/dtype.h"
#include "engine/shape.h"
#include "engine/tape.h"

// Where a closure puts one input's gradient: the input's shape, in real_type(its dtype). No two overlap.
typedef struct {
  void *data;  // null if this gradient is not wanted
  bool add;    // add to what is there; otherwise store every element
} gradient;

// The operations that have a short way for rank-0 f64 tensors: see engine/queue.h.
typedef enum { NOT_SCALAR, SCALAR_ADD, SCALAR_SUB, SCALAR_MUL, SCALAR_DIV, SCALAR_RULES } scalar_rule;

// The types that a forward function is given, once its inputs are promoted to a common one.
typedef enum {
  TAKES_FLOATS,   // f32 or f64. Integers give f32; 16-bit floats are computed in f32 and rounded back.
  TAKES_NUMBERS,  // the same, but integers and bool are computed in i64 and wrapped back
  TAKES_ANY,      // the common type as it is stored: for operations that only move elements
} type_rule;

struct operation {
  const char *name;

  // Checks the shapes, gives y its value and computes it from y->in and y->capture. It may save arrays (tgi_keep) in
  // the capture, but leaves the arguments there fit to run again on other inputs of the same shapes.
  void (*forward)(tg_tape *tape, node *y);
  size_t capture_size;

  // The fast closure: from grad = dL/dy, puts dL/d y->in[i] into into[i]. Null if the result is a constant.
  void (*backward)(tg_tape *tape, const node *y, const void *grad, const gradient *into);

  // The same closure for elements [first, first + count) of one input, if y is elementwise or the sum of them all.
  // `into` starts at `first`, as does `grad` unless it is one element. Every input has y's type, and one size or (if it
  // is not this one) a single element.
  void (*backward_part)(const tg_tape *tape, const node *y, int input, int64_t first, int64_t count, const void *grad,
                        gradient into);

  // For higher derivatives, one of these: the same gradient built from operations, or (for a fused operation) y itself
  // built from simpler operations on `in`, which stand for y's inputs.
  tg_tensor (*recorded)(tg_tape *tape, const node *y, int input, tg_tensor grad);
  tg_tensor (*definition)(tg_tape *tape, const node *y, const tg_tensor *in);

  scalar_rule scalar_rule;
  type_rule types;
  unsigned unpromoted;   // bit i: input i keeps its own type, as indices and masks do
  unsigned optional;     // bit i: input i may be TG_NONE, and is then node 0
  unsigned unit_slopes;  // bit i: the slope in input i is 1 everywhere
  bool own_result_type;  // an integer or bool result is not cast back to the inputs' type
  bool in_place;         // the closure still works if one input's into[i].data is `grad` itself
  bool internal;         // it has no public function, and serves other operations' gradients

  // Set only for nodes that run a user's code: see grad/replay.h.
  tg_tensor (*replay)(tg_tape *tape, const node *y, const tg_tensor *in);
  bool own_type_only;  // it cannot be replayed in f64
  bool surrogate;      // its gradient is deliberately not its derivative
  bool is_block;       // it stands for the nodes that `definition` records again

  const struct elementwise *elementwise;  // the rule, for an operation defined in the vector vocabulary
};

static inline bool has_bit(unsigned bits, int i) { return i < 32 && bits >> i & 1; }

#define ALL_INPUTS (~0U)
static inline bool is_optional(const operation *op, int i) {
  return op->optional == ALL_INPUTS || has_bit(op->optional, i);
}

// Appends a node and runs op's forward function on it. The capture is copied; null means zeros.
tg_tensor tgi_record(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture);

// A forward function calls one of these two. They return false, with the tape failed, for a bad shape or no memory.
// Uninitialised storage for y.
bool tgi_give_value(tg_tape *tape, node *y, tg_dtype dtype, const tg_dims *shape);
// x's own storage, in a shape with as many elements.
bool tgi_give_view(tg_tape *tape, node *y, const node *x, const tg_dims *shape);

// A constant with uninitialised storage. Null if the tape has failed, or fails now.
node *tgi_new_constant(tg_tape *tape, tg_dtype dtype, const tg_dims *shape);

static inline tg_tensor input_of(tg_tape *tape, const node *y, int i) { return handle_of(tape, y->in[i]); }

// For a closure that only adds: the buffer for x's gradient, zeroed if nothing is in it yet. Null if not wanted.
void *tgi_ready_to_add(gradient into, const node *x);
