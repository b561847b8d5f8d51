// A function, and the plans that have been made of it.
#pragma once

#include "program/tracer.h"

struct tg_program {
  resident resident;  // first, so that one points to the other
  tg_tape *tape;      // null once that is freed
  procedure what;
  plan *plans;  // latest first
  char *arena;  // which they share
  size_t arena_bytes;
};

static inline tg_tape *tape_of_program(const tg_program *program) { return program ? program->tape : NULL; }

// False, with the tape failed, unless there is a list of live inputs.
bool tgi_check_inputs(const tg_program *program, const tg_tensor *inputs);
// A plan knows each input as a tensor apart from all others, with no history. Gradients would notice otherwise.
bool tgi_inputs_are_apart(const plan *p, const tg_tensor *inputs);
