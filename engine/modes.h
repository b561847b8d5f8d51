// The part of a tape's state that calls set for a while, and put back.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The outermost public function that is running. Errors and new nodes are put down to it. Both are null if none is.
typedef struct {
  const char *name;
  const void *caller;
} public_call;

// Philox numbers are a function of these two, so any draw can be repeated.
typedef struct {
  uint64_t seed, counter;
  uint64_t mask_seed;  // takes the seed's place in next_mask_stream
} random_stream;

typedef struct {
  public_call call;
  bool recording;
  bool trapping;   // see tg_tape_trap_non_finite
  bool replaying;  // a user's function is being run again, so tg_assign changes nothing
  bool silent;     // errors do not reach the user's handler
  uint32_t floor;  // a callback may not rewind the nodes below this, which its caller is using
  int callbacks;   // how many are running, one inside another

  struct trace *trace;            // while a program's function is traced, and nothing is computed: see engine/trace.h
  struct dependence *dependence;  // of the sweep whose step is running: see grad/dependence.h
  uint32_t closure, upstream;     // while a user's closure runs: its node, and the gradient that it was given
} tape_modes;
