// Randomness enters the tape through one operation, whose result names a stream. All else is a function of that.
#pragma once

#include "engine/random.h"

// The capture of `draw`: whether it takes next_random_stream or next_mask_stream.
typedef enum { DRAW_NUMBERS, DRAW_MASK } draw_kind;

// Takes the tape's next stream. The result is i64 [2]: its seed and its counter.
tg_tensor tgi_draw(tg_tape *tape, draw_kind kind);

static inline random_stream stream_of(const node *drawn) {
  const uint64_t *words = data_of(drawn);
  return (random_stream){words[0], words[1]};
}
