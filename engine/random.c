#include "engine/random.h"

#include <Random123/philox.h>
#include <string.h>

void tg_tape_seed(tg_tape *tape, uint64_t seed) {
  ENTER_UNTRACED(tape);
  if (tape) tape->random = (random_stream){.seed = seed, .mask_seed = seed};
}

void tgi_random_words(random_stream stream, uint64_t first, int64_t blocks, uint32_t *words) {
  const philox4x32_key_t key = {{(uint32_t)stream.seed, (uint32_t)(stream.seed >> 32)}};
  for (int64_t i = 0; i < blocks; i++) {
    const uint64_t at = first + (uint64_t)i;
    const philox4x32_ctr_t counter = {
        {(uint32_t)at, (uint32_t)(at >> 32), (uint32_t)stream.counter, (uint32_t)(stream.counter >> 32)}};
    const philox4x32_ctr_t bits = philox4x32(counter, key);
    memcpy(words + WORDS_IN_RANDOM_BLOCK * i, bits.v, sizeof bits.v);
  }
}

static uint64_t random_bits(random_stream stream, uint64_t i) {
  uint32_t words[WORDS_IN_RANDOM_BLOCK];
  tgi_random_words(stream, i, 1, words);
  return (uint64_t)words[0] << 32 | words[1];
}

double tgi_random_fraction(random_stream stream, uint64_t i) {
  return (double)(random_bits(stream, i) >> 11) * 0x1p-53;
}

uint64_t tgi_random_below(random_stream stream, uint64_t i, uint64_t end) {
  const uint64_t bits = random_bits(stream, i);
  return end ? (uint64_t)(__extension__(unsigned __int128) bits * end >> 64) : bits;
}
