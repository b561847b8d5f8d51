// Batches. An epoch's order is a keyed permutation, computed one place at a time, so it needs no memory.
#include "engine/operation.h"
#include "engine/random.h"
#include "tapegrad/training.h"

enum { ROUNDS = 8, LEAST_HALF_BITS = 4 };  // with fewer bits, some orders of a few samples would be likelier

typedef struct {
  uint64_t count;
  int half_bits;
  uint32_t keys[ROUNDS];
} shuffle;

static shuffle shuffle_for(const tg_batches *batches, int64_t epoch) {
  shuffle s = {.count = (uint64_t)batches->count, .half_bits = LEAST_HALF_BITS};
  while ((s.count - 1) >> 2 * s.half_bits) s.half_bits++;
  // Counted down from the top, so that a tape with the same seed draws other numbers.
  const random_stream stream = {batches->seed, ~(uint64_t)epoch};
  tgi_random_words(stream, 0, ROUNDS / WORDS_IN_RANDOM_BLOCK, s.keys);
  return s;
}

// The top bits of the result depend on every bit of x and of the key.
static uint64_t scramble(uint64_t x, uint32_t key) {
  x = (x << 32 | key) * 0x9E3779B97F4A7C15U;
  return (x ^ x >> 32) * 0xD6E8FEB86659FD93U;
}

// A Feistel network permutes the numbers of 2 half_bits bits. Following it until it is back below `count` permutes
// those.
static int64_t sample_at(const shuffle *s, int64_t place) {
  uint64_t x = (uint64_t)place;
  do {
    uint64_t left = x >> s->half_bits, right = x ^ left << s->half_bits;
    for (int round = 0; round < ROUNDS; round += 2) {
      left ^= scramble(right, s->keys[round]) >> (64 - s->half_bits);
      right ^= scramble(left, s->keys[round + 1]) >> (64 - s->half_bits);
    }
    x = left << s->half_bits | right;
  } while (x >= s->count);
  return (int64_t)x;
}

static const char *fault_in(const tg_batches *b) {
  if (b->count < 1 || b->count > MAX_ELEMENTS) return "the count must be from 1 to 2^56";
  if (b->batch_size < 1 || b->batch_size > MAX_ELEMENTS) return "the batch size must be from 1 to 2^56";
  if (b->drop_last && b->count < b->batch_size) return "drop_last leaves no batch";
  if (b->shards < 0 || b->shard < 0 || b->shard >= larger(b->shards, 1)) return "shard must be in [0, shards)";
  return NULL;
}

int64_t tg_batches_per_epoch(tg_batches batches) {
  if (fault_in(&batches)) return 0;
  return batches.drop_last ? batches.count / batches.batch_size : ceil_div(batches.count, batches.batch_size);
}

// Where a shard of `size` samples starts. The first size % shards of them have one more.
static int64_t shard_start(int64_t size, int64_t shard, int64_t shards) {
  return shard * (size / shards) + smaller(shard, size % shards);
}

tg_tensor tg_batch_indices(tg_tape *tape, tg_batches batches, int64_t step) {
  ENTER_UNTRACED(tape);
  const int64_t per_epoch = tg_batches_per_epoch(batches);
  if (!per_epoch) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "%lld samples in batches of %lld: %s", (long long)batches.count,
                    (long long)batches.batch_size, fault_in(&batches));
  }
  if (step < 0) return tgi_fail(tape, TG_ERROR_ARGUMENT, "step %lld is negative", (long long)step);
  const int64_t start = step % per_epoch * batches.batch_size,
                size = smaller(batches.batch_size, batches.count - start);
  const int64_t shards = larger(batches.shards, 1);
  const int64_t first = start + shard_start(size, batches.shard, shards);
  const int64_t end = start + shard_start(size, batches.shard + 1, shards);
  const node *n = tgi_new_constant(tape, TG_I64, &TG_DIMS(end - first));
  if (!n) return invalid(tape);
  const shuffle order = shuffle_for(&batches, step / per_epoch);
  int64_t *samples = data_of(n);
  for (int64_t i = first; i < end; i++) samples[i - first] = batches.in_order ? i : sample_at(&order, i);
  return handle_of(tape, n);
}
