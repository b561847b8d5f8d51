// Entering the library, and leaving it for a user's callback. Each macro here holds until the end of its block, however
// that is left, so the tape is whole after a C++ exception too.
#pragma once

#include "engine/handle.h"

// NOLINTBEGIN(bugprone-macro-parentheses): they are declarations

// ENTER(tape) opens every public function that can fail or record.
#define ENTER(tape) ENTER_AS(tape, __func__)
#define ENTER_AS(tape, name) ENTER_FROM(tape, name, __builtin_return_address(0))
#define ENTER_FROM(tape, name, caller) AT_EXIT(leave_call) tg_tape *entered_tape = enter_call(tape, name, caller)

// The same for one that a program's function may not call.
#define ENTER_UNTRACED(tape) \
  ENTER(tape);               \
  tgi_refuse_if_traced(tape)

// Whatever the block does to tape->modes is undone.
#define KEEP_MODES(tape) AT_EXIT(restore_modes) kept_modes kept = {tape, (tape)->modes}
#define KEEP_MODES_AND_RANDOM(tape) AT_EXIT(restore_modes) kept_modes kept = {tape, (tape)->modes, true, (tape)->random}

// The block calls a user's function, whose calls count as the user's own. It keeps the modes too. With `repeat`, the
// function draws from that random stream and assigns nothing.
#define USER_CODE(tape, repeat) AT_EXIT(restore_modes) kept_modes kept = enter_user_code(tape, repeat)

// The nodes that the block makes are freed.
#define TEMPORARY_NODES(tape) AT_EXIT(drop_nodes) tape_end temporary = {tape, (tape)->count}

// NOLINTEND(bugprone-macro-parentheses)

// What a public function returns: with no tape, its tensors were all left out.
static inline tg_status status_of(const tg_tape *tape) { return tape ? tape->status : TG_ERROR_ARGUMENT; }

// The handler waits until the public call ends, when nothing is half done.
void tgi_call_handler(tg_tape *tape) __attribute__((cold));
// True, with the tape failed, if a function is being traced.
bool tgi_refuse_if_traced(tg_tape *tape);
void tgi_print_error(const char *message, void *context);

static inline tg_tape *enter_call(tg_tape *tape, const char *name, const void *caller) {
  if (!tape || tape->modes.call.name) return NULL;
  tape->modes.call = (public_call){name, caller};
  return tape;
}

static inline void leave_call(tg_tape *const *entered) {
  tg_tape *tape = *entered;
  if (!tape) return;
  tape->modes.call = (public_call){0};
  if (tape->handler_is_due) tgi_call_handler(tape);
}

typedef struct {
  tg_tape *tape;
  tape_modes modes;
  bool keeps_random;
  random_stream random;
} kept_modes;

static inline kept_modes enter_user_code(tg_tape *tape, const random_stream *repeat) {
  const kept_modes kept = {tape, tape->modes, repeat != NULL, tape->random};
  tape->modes.call = (public_call){0};
  tape->modes.floor = tape->count;
  tape->modes.callbacks++;
  if (repeat) {
    tape->random = *repeat;
    tape->modes.replaying = true;
  }
  return kept;
}

static inline void restore_modes(const kept_modes *kept) {
  kept->tape->modes = kept->modes;
  if (kept->keeps_random) kept->tape->random = kept->random;
}

typedef struct {
  tg_tape *tape;
  uint32_t count;
} tape_end;

static inline void drop_nodes(const tape_end *end) { tgi_truncate(end->tape, end->count); }
