// Dropout. The mask is never stored: the closure and every replay draw it again from the stream, which is input 1.
#include "ops/nn/dropout.h"

#include "ops/core/rows.h"

enum { TILE = 1024, BYTES_IN_RANDOM_BLOCK = WORDS_IN_RANDOM_BLOCK * sizeof(uint32_t) };

typedef struct {
  dropout_mask draw;
  const void *from;
  gradient to;
  int64_t count;
} dropout_job;

#if IN_KERNELS

#include "ops/core/row_words.h"

// An element is dropped if a uniform number is below p. Its first byte nearly always settles that; the rest is drawn,
// from the far half of the stream, only if that byte is p's own.
static void draw_mask(dropout_mask draw, int64_t start, int64_t count, real_bits kept[TILE]) {
  uint32_t words[TILE / sizeof(uint32_t)] = {0};
  tgi_random_words(draw.stream, (uint64_t)start / BYTES_IN_RANDOM_BLOCK, ceil_div(count, BYTES_IN_RANDOM_BLOCK), words);
  const uint8_t *bytes = (const uint8_t *)words, *end = bytes + count;
  const int first_byte = (int)fmin(256 * draw.p, 255);
  const double rest = 256 * draw.p - first_byte;
  const uint8_t last_dropped = rest ? first_byte : first_byte - 1;
  for (int i = 0; i < TILE; i++) kept[i] = -(bytes[i] > last_dropped);
  for (const uint8_t *tie = bytes; rest && (tie = memchr(tie, first_byte, (size_t)(end - tie))); tie++) {
    const uint64_t element = (uint64_t)(start + (tie - bytes));
    kept[tie - bytes] = -(tgi_random_fraction(draw.stream, element | 1ULL << 63) >= rest);
  }
}

static real scale_of(dropout_mask draw) { return draw.p < 1 ? 1 / (1 - draw.p) : 0; }

INLINE vec where_kept(const real_bits *kept, vec x) { return (vec)((mask)x & (mask)v_load((const real *)kept)); }

KERNEL(dropout_factors)(dropout_mask draw, int64_t start, int64_t count, real *factors) {
  const vec scale = v_splat(scale_of(draw));
  real_bits kept[TILE + LANES] = {0};
  for (int64_t done = 0, run; done < count; done += run) {
    const int64_t skipped = (start + done) % BYTES_IN_RANDOM_BLOCK;
    run = smaller(TILE - skipped, count - done);
    draw_mask(draw, start + done - skipped, skipped + run, kept);
    FOR_EACH_VECTOR(run, v_store_part(factors + done + i, where_kept(kept + skipped + i, scale), left););
  }
}

// to = from / (1 - p) where kept, and 0 elsewhere
KERNEL(dropout_tiles)(const void *job, int64_t first, int64_t end) {
  const dropout_job j = *(const dropout_job *)job;
  const real scale = scale_of(j.draw);
  for (int64_t start = first * TILE; start < end * TILE; start += TILE) {
    const int64_t count = smaller(TILE, j.count - start);
    real_bits kept[TILE];
    draw_mask(j.draw, start, count, kept);
    FOR_EACH_VECTOR(count, {
      const vec scaled = v_load_part((const real *)j.from + start + i, left) * scale;
      v_put_part((real *)j.to.data + start + i, where_kept(kept + i, scaled), left, j.to.add);
    });
  }
}

#else

#include "ops/core/c_writer.h"
#include "ops/core/run.h"

KERNEL_TABLE(dropout_tiles, const void *, int64_t, int64_t);

static double probability(const node *y) { return *(const double *)capture_of(y); }

static void drop(const tg_tape *tape, const node *y, const void *from, gradient to) {
  const dropout_job job = {{probability(y), stream_of(y->in[1])}, from, to, numel_of(y)};
  tgi_share(DISPATCH(dropout_tiles, tape, y->dtype), &job, ceil_div(numel_of(y), TILE), 0.6 * TILE);
}

static void dropout_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[0])); }

static void dropout_forward(tg_tape *tape, node *y) { drop(tape, y, data_of(y->in[0]), (gradient){data_of(y), false}); }

// The gradient passes through the same mask.
static void dropout_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  drop(tape, y, grad, into[0]);
}

static tg_tensor dropout_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  return tgi_dropout(grad, probability(y), input_of(tape, y, 1));
}

static void dropout_c(c_writer *w, const node *y) {
  C_INPUTS(w, "x", "stream");
  C_SIZES(w, {"COUNT", numel_of(y)});
  tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = x[i];\n");
  tgi_c_drop(w, probability(y), "y", "COUNT", "0");
}

OPERATION(dropout_op) = {.name = "dropout",
                         .capture_size = sizeof(double),
                         .shape = dropout_shape,
                         .forward = dropout_forward,
                         .backward = dropout_backward,
                         .reads = INPUT(1),
                         .recorded = dropout_recorded,
                         .write_c = dropout_c,
                         .unpromoted = INPUT(1),
                         .in_place = true};

tg_tensor tgi_dropout(tg_tensor x, double p, tg_tensor drawn) {
  return tgi_run(x.tape, &dropout_op, (const tg_tensor[]){x, drawn}, 2, &p);
}

tg_tensor tg_dropout(tg_tensor x, double p, bool training) {
  ENTER(x.tape);
  if (!node_of(x.tape, x)) return invalid(x.tape);
  if (!(p >= 0 && p <= 1)) return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "p is %g; use a probability, from 0 to 1", p);
  if (!training || p == 0) return x;
  return tgi_dropout(x, p, tgi_draw(x.tape, DRAW_MASK));
}

#endif
