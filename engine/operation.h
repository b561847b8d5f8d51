// What the engine knows of an operation, and how one is recorded.
#pragma once

#include "engine/call.h"
#include "engine/dtype.h"
#include "engine/window.h"

// Where a closure puts one input's gradient: the input's shape, in real_type(its dtype). No two overlap.
typedef struct {
  void *data;  // null if this gradient is not wanted
  bool add;    // add to what is there; otherwise store every element
} gradient;

// The types that an operation is given, once its inputs are promoted to a common one.
typedef enum {
  TAKES_FLOATS,   // f32 or f64. Integers give f32; 16-bit floats are computed in f32 and rounded back.
  TAKES_NUMBERS,  // the same, but integers and bool are computed in i64 and wrapped back
  TAKES_ANY,      // the common type as it is stored: for operations that only move elements
} type_rule;

// Sets of inputs have a bit for each.
#define INPUT(i) (1U << (i))
#define ALL_INPUTS 0x7FFFFFFFU
#define RESULT 0x80000000U
static inline bool has_bit(unsigned bits, int i) { return bits >> (i < 30 ? i : 30) & 1; }

typedef struct c_writer c_writer;

struct operation {
  const char *name;
  size_t capture_size;

  // Checks the inputs' shapes and the capture, and asks for y's storage with the tgi_give functions. It reads no
  // element.
  void (*shape)(tg_tape *tape, node *y);
  // Computes y, and what it saves, from the inputs' elements. It may be run again when they change. Null for a view.
  void (*forward)(tg_tape *tape, node *y);

  // The closure: from grad = dL/dy, puts dL/d y->in[i] into into[i]. Null if the result is a constant.
  void (*backward)(tg_tape *tape, const node *y, const void *grad, const gradient *into);
  unsigned reads;  // whose elements the closure reads: inputs, and RESULT
  // For one that picks rows of input 0: whether they are few, and a closure that gives only those.
  bool (*picks_few_rows)(const node *y);
  struct row_sum *(*backward_rows)(tg_tape *tape, const node *y, const void *grad);

  // For higher derivatives, one of these: the same gradient built from operations, or (for a fused operation) y itself
  // built from simpler operations on `in`, which stand for y's inputs.
  tg_tensor (*recorded)(tg_tape *tape, const node *y, int input, tg_tensor grad);
  tg_tensor (*definition)(tg_tape *tape, const node *y, const tg_tensor *in);
  // For an operation that picks a part of input 0: the sum of what `recorded` gives for several that pick from one
  // tensor, at the cost of their parts and one whole.
  tg_tensor (*recorded_together)(tg_tape *tape, const node *const *ys, const tg_tensor *grads, int count);

  // For an operation that only copies: where y's elements lie in input 0, or where an input's lie in y.
  tensor_window (*read_window)(const node *y);
  tensor_window (*written_window)(const node *y, int input);

  // For tg_export_c: writes what `forward` does in C, as ops/core/c_writer.h describes. An operation needs none if it
  // is a view, only copies, or has an elementwise rule; any other without it is exported through its `definition`.
  void (*write_c)(c_writer *w, const node *y);

  type_rule types;
  unsigned unpromoted;   // inputs that keep their own type, as indices and masks do
  unsigned optional;     // inputs that may be TG_NONE, and are then node 0
  unsigned factors;      // inputs whose zeros make the other factors irrelevant, as in a product
  unsigned unit_slopes;  // inputs in which the slope is 1 everywhere
  bool own_result_type;  // an integer or bool result is not cast back to the inputs' type
  bool in_place;         // the closure still works if one input's into[i].data is `grad` itself
  bool has_effect;       // it draws from the tape's stream or overwrites input 0, so each call counts, in its order
  bool refuses_values;   // `forward` may fail for the elements that it is given, such as an index out of range
  bool internal;         // it has no public function, and serves other operations' gradients

  const struct elementwise *elementwise;  // its rule, if it has one: see engine/elementwise.h
  const struct user_code *user;           // if it runs a user's function: see grad/replay.h
};

// Whether y's gradient for a variable need not be as large as that.
static inline bool has_few_rows(const node *y) {
  return y->op->picks_few_rows && !y->in[0]->op && variable_of(y->in[0]) && y->op->picks_few_rows(y);
}

static inline bool is_optional(const operation *op, int i) { return has_bit(op->optional, i); }

// Appends a node, and runs op's shape and forward functions on it. The capture is copied; null means zeros.
tg_tensor tgi_record(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture);

// Runs an operation whose `forward` overwrites input 0, a variable or a state, and whose result is a view of that.
// It leaves no node, and does nothing while a user's function is being run again.
tg_status tgi_overwrite(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture);

// These return false, with the tape failed, for a bad shape or no memory.
// Uninitialised storage for y.
bool tgi_give_value(tg_tape *tape, node *y, tg_dtype dtype, const tg_dims *shape);
// x's own storage, from element `first` on.
bool tgi_give_view(tg_tape *tape, node *y, const node *x, const tg_dims *shape, int64_t first);
// Room for an array that forward saves for the closure. `pointer` is the address of a pointer in y's capture.
bool tgi_give_saved(tg_tape *tape, node *y, void *pointer, int64_t count, size_t element_size);

// A constant with uninitialised storage. Null if the tape has failed, or fails now.
node *tgi_new_constant(tg_tape *tape, tg_dtype dtype, const tg_dims *shape);
// The same for a good type, whether or not the tape has failed.
node *tgi_push_constant(tg_tape *tape, tg_dtype dtype, const tg_dims *shape);

static inline tg_tensor input_of(tg_tape *tape, const node *y, int i) { return handle_of(tape, y->in[i]); }

// For a closure that only adds: the buffer for x's gradient, zeroed if nothing is in it yet. Null if not wanted.
void *tgi_ready_to_add(gradient into, const node *x);
