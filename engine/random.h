// Counter-based random numbers: block i of a stream can be computed alone, on any thread, and again later.
#pragma once

#include "engine/operation.h"

enum { WORDS_IN_RANDOM_BLOCK = 4 };

// Takes the tape's next stream. Each has 2^64 blocks.
static inline random_stream next_random_stream(tg_tape *tape) {
  return (random_stream){tape->random.seed, tape->random.counter++};
}

// The same for dropout, whose masks differ from one replica to the next.
static inline random_stream next_mask_stream(tg_tape *tape) {
  return (random_stream){tape->random.mask_seed ^ tape->replica * 0x9E3779B97F4A7C15U, tape->random.counter++};
}

// Fills words[0 .. 4 * blocks) from blocks [first, first + blocks) of the stream.
void tgi_random_words(random_stream stream, uint64_t first, int64_t blocks, uint32_t *words);

// Number i of the stream, uniform in [0, 1).
double tgi_random_fraction(random_stream stream, uint64_t i);
// The same, uniform in [0, end), where an end of 0 stands for 2^64.
uint64_t tgi_random_below(random_stream stream, uint64_t i, uint64_t end);
