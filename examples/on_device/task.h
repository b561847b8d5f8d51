// The task: tell a sensor's triangle, square and sawtooth waves apart, at any pitch and phase and through noise.
// The readings are made with integers, so that every processor gets the same.
#pragma once

#include <stdint.h>
#include <stdio.h>

enum { BATCH = 8, READINGS = 32, SHAPES = 3 };
enum { ROUNDS = 8, STEPS_IN_ROUND = 50 };

// From 0 to 255.
static inline int random_byte(uint32_t *seed) {
  *seed = *seed * 1664525U + 1013904223U;
  return (int)(*seed >> 24);
}

static inline void read_sensor(uint32_t *seed, float waves[BATCH * READINGS], int32_t shapes[BATCH]) {
  for (int i = 0; i < BATCH; i++) {
    const int shape = random_byte(seed) % SHAPES, pitch = 16 + random_byte(seed) / 16, start = random_byte(seed);
    for (int t = 0; t < READINGS; t++) {
      const int phase = (start + t * pitch) % 256, triangle = phase < 128 ? 2 * phase : 511 - 2 * phase;
      const int level = shape == 0 ? triangle : shape == 1 ? phase / 128 * 255 : phase;
      const int reading = level + random_byte(seed) / 4;
      waves[i * READINGS + t] = (float)(reading - 160) / 128;
    }
    shapes[i] = shape;
  }
}

static inline float rate_in_round(int round) { return 0.01F * (float)(ROUNDS - round) / ROUNDS; }

// With no %f, which would bring in doubles.
static inline void print_round(int round, float total_loss) {
  const long loss = (long)(total_loss / STEPS_IN_ROUND * 10000 + 0.5F);
  printf("step %3d: loss %ld.%04ld\n", (round + 1) * STEPS_IN_ROUND, loss / 10000, loss % 10000);
}
