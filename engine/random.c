#include "engine/random.h"

#include <Random123/philox.h>
#include <math.h>
#include <string.h>

#include "engine/operation.h"

void tg_tape_seed(tg_tape *tape, uint64_t seed) {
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

// Uniform in [0, end), where an end of 0 stands for 2^64.
static uint64_t random_below(random_stream stream, uint64_t i, uint64_t end) {
  const uint64_t bits = random_bits(stream, i);
  return end ? (uint64_t)(__extension__(unsigned __int128) bits * end >> 64) : bits;
}

static void fill_whole_numbers(const node *n, random_stream stream, double low, double high) {
  const uint64_t first = (uint64_t)(int64_t)ceil(low);
  const uint64_t end = high < 0x1p63 ? (uint64_t)(int64_t)ceil(high) : (uint64_t)1 << 63;
  for (int64_t i = 0; i < numel_of(n); i++) {
    const int64_t value = (int64_t)(first + random_below(stream, (uint64_t)i, end - first));
    tgi_convert(element_at(data_of(n), n->dtype, i), n->dtype, &value, TG_I64, 1);
  }
}

static double rounded(tg_dtype dtype, double value) {
  double stored;
  tgi_convert(&stored, dtype, &value, TG_F64, 1);
  tgi_convert(&value, TG_F64, &stored, dtype, 1);
  return value;
}

static bool is_within(double value, double low, double high) { return low == high || (low <= value && value < high); }

// A number that rounds to outside the range is drawn again, from a far part of the stream.
static void fill_fractions(const node *n, random_stream stream, double low, double high) {
  for (int64_t i = 0; i < numel_of(n); i++) {
    uint64_t draw = (uint64_t)i;
    do {
      const double u = tgi_random_fraction(stream, draw);
      tgi_write(data_of(n), n->dtype, i, low == high ? low : low * (1 - u) + high * u);
      draw += MAX_ELEMENTS;
    } while (!is_within(tgi_read(data_of(n), n->dtype, i), low, high));
  }
}

// If the range has any number of the type, it has the one nearest to its middle or to its closed end.
static bool is_float_range(tg_dtype dtype, double low, double high) {
  if (!(low <= high && isfinite(rounded(dtype, low)) && isfinite(rounded(dtype, high)))) return false;
  return is_within(rounded(dtype, low / 2 + high / 2), low, high) || is_within(rounded(dtype, low), low, high);
}

static bool is_uniform_range(tg_dtype dtype, double low, double high) {
  if (is_float(dtype)) return is_float_range(dtype, low, high);
  if (!(ceil(low) < high)) return false;
  if (dtype == TG_BOOL) return low > -1 && high <= 2;
  return tgi_holds(dtype, ceil(low)) && tgi_holds(dtype, floor(nextafter(high, low)));
}

tg_tensor tg_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double low, double high) {
  ENTER(tape);
  if (is_dtype(dtype) && !is_uniform_range(dtype, low, high)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "[%g, %g) is empty in %s, or not within its range", low, high,
                    tg_dtype_name(dtype));
  }
  const node *n = tgi_new_constant(tape, dtype, &shape);
  if (!n) return invalid(tape);
  (is_float(dtype) ? fill_fractions : fill_whole_numbers)(n, next_random_stream(tape), low, high);
  return handle_of(tape, n);
}

tg_tensor tg_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double mean, double std) {
  ENTER(tape);
  if (!is_float(dtype)) return tgi_fail(tape, TG_ERROR_DTYPE, "%s is not a float type", tg_dtype_name(dtype));
  if (!(std >= 0) || !isfinite(std) || !isfinite(mean)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "mean %g and std %g must be finite, and std at least 0", mean, std);
  }
  const node *n = tgi_new_constant(tape, dtype, &shape);
  if (!n) return invalid(tape);
  const random_stream stream = next_random_stream(tape);
  for (int64_t i = 0; i < numel_of(n); i += 2) {  // Box-Muller: two uniform numbers give two normal ones
    const double radius = std * sqrt(-2 * log1p(-tgi_random_fraction(stream, (uint64_t)i)));
    const double angle = 2 * M_PI * tgi_random_fraction(stream, (uint64_t)i + 1);
    tgi_write(data_of(n), dtype, i, mean + radius * cos(angle));
    if (i + 1 < numel_of(n)) tgi_write(data_of(n), dtype, i + 1, mean + radius * sin(angle));
  }
  return handle_of(tape, n);
}

tg_tensor tg_randperm(tg_tape *tape, int64_t count) {
  ENTER(tape);
  const node *n = tgi_new_constant(tape, TG_I64, &TG_DIMS(count));
  if (!n) return invalid(tape);
  const random_stream stream = next_random_stream(tape);
  int64_t *order = data_of(n);
  for (int64_t i = 0; i < count; i++) {  // Fisher-Yates, inside out
    const uint64_t j = random_below(stream, (uint64_t)i, (uint64_t)i + 1);
    order[i] = i;
    order[i] = order[j];
    order[j] = i;
  }
  return handle_of(tape, n);
}
