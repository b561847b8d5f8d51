// What a run changes before its last check, kept so that the function can be called in the run's place.
#pragma once

#include "program/bind.h"

typedef struct {
  tg_tape *tape;
  struct kept_part *parts, *sums;  // pool buffers, latest first
  bool has_sums;
} undo_log;

// The tape fails if memory runs out.
void tgi_keep_for_undo(undo_log *log, const plan *p);
void tgi_undo(undo_log *log);
void tgi_close_undo(undo_log *log);
