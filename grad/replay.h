// Running a node again, and what the nodes that run a user's code (tg_apply, tg_recompute) share.
#pragma once

#include "engine/route.h"

// Runs y's operation on other inputs of the same shapes, with the same random numbers and no assignments.
tg_tensor tgi_replay(tg_tape *tape, const node *y, const tg_tensor *inputs);

struct user_code {
  tg_tensor (*replay)(tg_tape *tape, const node *y, const tg_tensor *in);  // null if tgi_record will do
  bool own_type_only;                                                      // it cannot be replayed in f64
  bool surrogate;  // its gradient is deliberately not its derivative
  bool is_block;   // it stands for the nodes that `definition` records again
};

static inline bool runs_user_code(const operation *op) { return op->user && op->user->replay; }
static inline bool is_surrogate(const operation *op) { return op->user && op->user->surrogate; }
static inline bool is_block(const operation *op) { return op->user && op->user->is_block; }

// Checks the arguments of tg_apply and tg_recompute. Inputs after the first may be TG_NONE.
bool tgi_check_user_call(tg_tape *tape, const tg_tensor *inputs, int count, const void *captured, size_t captured_size);
// Fails the tape if a function whose nodes are about to go has made a parameter or a state.
void tgi_refuse_named_variables(tg_tape *tape, uint32_t boundary);
// Handles to y's inputs, in a pool buffer.
tg_tensor *tgi_input_handles(tg_tape *tape, const node *y);
// A copy that lives as long as the newest node; null for 0 bytes.
const void *tgi_keep_copy(tg_tape *tape, const void *bytes, size_t size);

// The distinct nodes below `boundary` that y is computed from, through nodes above it: a pool buffer, or null on
// failure. If `follows` is not null, only through and to the nodes for which it holds.
node **tgi_outer_nodes(tg_tape *tape, const node *y, uint32_t boundary, bool (*follows)(const node *), int *count);

// The same value, as a constant that is known to have been computed from `sources` with recording off.
tg_tensor tgi_unrecorded(tg_tensor value, const tg_tensor *sources, int count);

// Whether y would pass on a gradient, but was made with recording off.
bool tgi_was_not_recorded(const node *y);
// Whether y is a gradient that a user's closure computed out of the tape's sight.
bool tgi_is_raw_gradient(const node *y);
