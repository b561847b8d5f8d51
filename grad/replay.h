// Running a node again, and what the nodes that run a user's code (tg_apply, tg_recompute) share.
#pragma once

#include "engine/operation.h"

// Runs y's operation on other inputs of the same shapes, with the same random numbers and no assignments.
tg_tensor tgi_replay(tg_tape *tape, const node *y, const tg_tensor *inputs);

// What a user's function is called under. Calls made inside it count as the user's own.
typedef struct {
  suspended_call call;
  random_stream random;
  bool recording, replaying, repeated;
} user_scope;
// With `repeat`, the function draws from that stream and assigns nothing.
user_scope tgi_enter_user_code(tg_tape *tape, const random_stream *repeat);
void tgi_leave_user_code(tg_tape *tape, user_scope scope);

// Checks the arguments of tg_apply and tg_recompute. Inputs after the first may be TG_NONE.
bool tgi_check_user_call(tg_tape *tape, const tg_tensor *inputs, int count, const void *captured, size_t captured_size);
// Handles to y's inputs, in a pool buffer.
tg_tensor *tgi_input_handles(tg_tape *tape, const node *y);
// A copy that lives as long as the newest node; null for 0 bytes.
const void *tgi_keep_copy(tg_tape *tape, const void *bytes, size_t size);

// The distinct nodes below `boundary` that y is computed from, through nodes above it: a pool buffer, or null on
// failure. With `gradient_only`, just those that a gradient would reach.
node **tgi_outer_nodes(tg_tape *tape, const node *y, uint32_t boundary, bool gradient_only, int *count);

// Frees the nodes from `boundary` on, but keeps x's value: as a constant, in a node of its own.
tg_tensor tgi_keep_only(tg_tape *tape, uint32_t boundary, tg_tensor x);

// Whether y would pass on a gradient, but was made with recording off.
bool tgi_was_not_recorded(const node *y);
// Whether y is a gradient that a user's closure computed out of the tape's sight.
bool tgi_is_raw_gradient(const node *y);
