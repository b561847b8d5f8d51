// Random tensors. Each is a function of one draw, which is its only input.
#include <inttypes.h>
#include <math.h>

#include "ops/core/axes.h"
#include "ops/core/c_writer.h"
#include "ops/core/draw.h"

typedef struct {
  tg_dims shape;
  int64_t dtype;
  double a, b;  // low and high, or mean and std
} distribution;

static void random_shape(tg_tape *tape, node *y) {
  distribution *of = capture_of(y);
  tgi_clear_unused(&of->shape);
  tgi_give_value(tape, y, (tg_dtype)of->dtype, &of->shape);
}

#define RANDOM(op_name, fill, in_c)                                                                    \
  {                                                                                                    \
    .name = (op_name), .capture_size = sizeof(distribution), .shape = random_shape, .forward = (fill), \
    .write_c = (in_c), .types = TAKES_ANY, .unpromoted = INPUT(0)                                      \
  }

// A call that is refused leaves the stream where it was.
static tg_tensor draw_from(tg_tape *tape, const operation *op, const distribution *of) {
  int64_t numel;
  if (failed(tape) || !tgi_check_dtype(tape, (tg_dtype)of->dtype) || !tgi_check_shape(tape, &of->shape, &numel)) {
    return invalid(tape);
  }
  const tg_tensor drawn = tgi_draw(tape, DRAW_NUMBERS);
  return tgi_record(tape, op, &drawn, 1, of);
}

// ---- uniform ----

static uint64_t first_from(double x) { return x < 0x1p63 ? (uint64_t)(int64_t)ceil(x) : (uint64_t)1 << 63; }

static void fill_whole_numbers(const node *n, random_stream stream, double low, double high) {
  const uint64_t first = first_from(low), end = first_from(high);
  for (int64_t i = 0; i < numel_of(n); i++) {
    const int64_t value = (int64_t)(first + tgi_random_below(stream, (uint64_t)i, end - first));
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

static void uniform_forward(tg_tape *tape, node *y) {
  (void)tape;
  const distribution *range = capture_of(y);
  (is_float(y->dtype) ? fill_fractions : fill_whole_numbers)(y, stream_of(y->in[0]), range->a, range->b);
}

// The least number of real_type(dtype) that is not below x.
static double rounded_up(tg_dtype dtype, double x) {
  const double nearest = rounded(real_type(dtype), x);
  return nearest < x ? nextafterf((float)nearest, INFINITY) : nearest;
}

// In a narrower type the tries might all round to outside a narrow range, so they are counted.
static void fractions_c(c_writer *w, const node *y, double low, double high) {
  const double middle = rounded(y->dtype, low / 2 + high / 2);
  tgi_c(w, "y[i] = %s;\n", tgi_c_literal(w, y->dtype, is_within(middle, low, high) ? middle : low));
  if (low == high) return;
  tgi_c_number(w, "low", rounded_up(y->dtype, low));
  tgi_c_number(w, "high", rounded_up(y->dtype, high));
  tgi_c(w,
        "for (uint64_t tries = 0; tries < 64; tries++) {\n"
        "const $real u = $fraction_of($random_bits(stream, (uint64_t)i + (tries << 56))), mixed = low * (1 - u) + high "
        "* u;\n"
        "const $type(y) drawn = %s;\n"
        "const $real value = %s;\n"
        "if (value < low || value >= high) continue;\n"
        "y[i] = drawn;\n"
        "break;\n"
        "}\n",
        tgi_c_converted(w, "mixed", real_type(y->dtype), y->dtype),
        tgi_c_converted(w, "drawn", y->dtype, real_type(y->dtype)));
}

static void open_loop_c(c_writer *w, const node *y) {
  C_INPUTS(w, "stream");
  C_SIZES(w, {"COUNT", numel_of(y)});
  tgi_c(w, "for (int i = 0; i < COUNT; i++) {\n");
}

static void uniform_c(c_writer *w, const node *y) {
  const distribution *range = capture_of(y);
  open_loop_c(w, y);
  if (is_float(y->dtype)) {
    fractions_c(w, y, range->a, range->b);
  } else {
    const uint64_t first = first_from(range->a);
    tgi_c(w, "const int64_t value = (int64_t)(%" PRIu64 "u + $random_below(stream, (uint64_t)i, %" PRIu64 "u));\n",
          first, first_from(range->b) - first);
    tgi_c(w, "y[i] = %s;\n", tgi_c_converted(w, "value", TG_I64, y->dtype));
  }
  tgi_c(w, "}\n");
}

OPERATION(uniform_op) = RANDOM("uniform", uniform_forward, uniform_c);

tg_tensor tg_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double low, double high) {
  ENTER(tape);
  if (is_dtype(dtype) && !is_uniform_range(dtype, low, high)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "[%g, %g) is empty in %s, or not within its range", low, high,
                    tg_dtype_name(dtype));
  }
  return draw_from(tape, &uniform_op, &(distribution){shape, dtype, low, high});
}

// ---- normal ----

// Box-Muller: two uniform numbers give two normal ones.
static void normal_forward(tg_tape *tape, node *y) {
  (void)tape;
  const distribution *of = capture_of(y);
  const random_stream stream = stream_of(y->in[0]);
  const double mean = of->a, std = of->b;
  for (int64_t i = 0; i < numel_of(y); i += 2) {
    const double radius = std * sqrt(-2 * log1p(-tgi_random_fraction(stream, (uint64_t)i)));
    const double angle = 2 * M_PI * tgi_random_fraction(stream, (uint64_t)i + 1);
    tgi_write(data_of(y), y->dtype, i, mean + radius * cos(angle));
    if (i + 1 < numel_of(y)) tgi_write(data_of(y), y->dtype, i + 1, mean + radius * sin(angle));
  }
}

// 1 - u comes from the bits themselves, since in f32 u may round to 1.
static void normal_c(c_writer *w, const node *y) {
  const distribution *of = capture_of(y);
  tgi_c_number(w, "mean", of->a);
  tgi_c_number(w, "deviation", of->b);
  tgi_c_number(w, "turn", 2 * M_PI);
  tgi_c_number(w, "last_bit", 0x1p-53);
  open_loop_c(w, y);
  tgi_c(w,
        "const uint64_t pair = (uint64_t)(i - i %% 2), bits = $random_bits(stream, pair);\n"
        "const $real depth = bits >> 63 ? log$f($fraction_of(~bits) + last_bit) : log1p$f(-$fraction_of(bits));\n"
        "const $real angle = turn * $fraction_of($random_bits(stream, pair + 1));\n"
        "const $real value = mean + deviation * sqrt$f(-2 * depth) * (i %% 2 ? sin$f(angle) : cos$f(angle));\n"
        "y[i] = %s;\n"
        "}\n",
        tgi_c_converted(w, "value", real_type(y->dtype), y->dtype));
}

OPERATION(normal_op) = RANDOM("normal", normal_forward, normal_c);

tg_tensor tg_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double mean, double std) {
  ENTER(tape);
  if (!is_float(dtype)) return tgi_fail(tape, TG_ERROR_DTYPE, "%s is not a float type", tg_dtype_name(dtype));
  if (!(std >= 0) || !isfinite(std) || !isfinite(mean)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "mean %g and std %g must be finite, and std at least 0", mean, std);
  }
  return draw_from(tape, &normal_op, &(distribution){shape, dtype, mean, std});
}

// ---- randperm ----

// Fisher-Yates, inside out.
static void randperm_forward(tg_tape *tape, node *y) {
  (void)tape;
  const random_stream stream = stream_of(y->in[0]);
  int64_t *order = data_of(y);
  for (int64_t i = 0; i < numel_of(y); i++) {
    const uint64_t j = tgi_random_below(stream, (uint64_t)i, (uint64_t)i + 1);
    order[i] = i;
    order[i] = order[j];
    order[j] = i;
  }
}

static void randperm_c(c_writer *w, const node *y) {
  open_loop_c(w, y);
  tgi_c(w,
        "const int j = (int)$random_below(stream, (uint64_t)i, (uint64_t)i + 1);\n"
        "y[i] = j < i ? y[j] : i;\n"
        "y[j] = i;\n"
        "}\n");
}

OPERATION(randperm_op) = RANDOM("randperm", randperm_forward, randperm_c);

tg_tensor tg_randperm(tg_tape *tape, int64_t count) {
  ENTER(tape);
  return draw_from(tape, &randperm_op, &(distribution){TG_DIMS(count), TG_I64});
}
