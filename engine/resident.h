// An object that holds some of the tape's memory but is freed by its user, before the tape or after it.
#pragma once

#include "engine/tape.h"

typedef struct resident resident;
struct resident {
  resident *next;
  void (*evict)(resident *self);  // releases that memory and forgets the tape
  uint64_t serial;                // tells it from an earlier one at the same address
};

static inline void move_in(tg_tape *tape, resident *self, void (*evict)(resident *self)) {
  next_epoch(tape);
  *self = (resident){tape->residents, evict, tape->epoch};
  tape->residents = self;
}

static inline void move_out(tg_tape *tape, resident *self) {
  resident **link = &tape->residents;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  self->evict(self);
}
