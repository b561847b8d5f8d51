// Ordering. The positions are constants; the values are gathered at them, which gives the gradient.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/core/axes.h"
#include "ops/core/c_writer.h"

typedef struct {
  int axis, descending;
  int64_t count;  // how many to keep
} ordering;

typedef struct {
  uint64_t key;
  int64_t position;
} entry;

// An unsigned number that orders as the element does, with NaN last and the two zeros equal.
static uint64_t key_of(const node *x, int64_t index) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (x->dtype == TG_I64) return ((const uint64_t *)data_of(x))[index] ^ sign;
  const double value = tgi_read(data_of(x), x->dtype, index);
  if (isnan(value)) return UINT64_MAX;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return value < 0 ? ~bits : bits | sign;
}

// The first `count` entries of two ordered runs together. The first run wins ties.
static void merge(entry *to, int64_t count, const entry *a, const entry *a_end, const entry *b, const entry *b_end) {
  const entry *end = to + count;
  while (to < end && a < a_end && b < b_end) {
    const bool from_b = b->key < a->key;
    *to++ = *(from_b ? b : a);
    a += !from_b;
    b += from_b;
  }
  memcpy(to, a < a_end ? a : b, (size_t)(end - to) * sizeof *to);
}

// A merge sort in which each run keeps only its first `count` entries, so it takes O(size log count) steps.
// Returns whichever buffer holds the result.
static const entry *first_in_order(entry *from, entry *to, int64_t size, int64_t count) {
  for (int64_t width = 1; width < size; width *= 2) {
    for (int64_t left = 0; left < size; left += 2 * width) {
      const int64_t right = smaller(left + width, size);
      const int64_t on_left = smaller(right - left, count), on_right = smaller(smaller(width, size - right), count);
      merge(to + left, smaller(on_left + on_right, count), from + left, from + left + on_left, from + right,
            from + right + on_right);
    }
    entry *merged = to;
    to = from;
    from = merged;
  }
  return from;
}

static void argsort_shape(tg_tape *tape, node *y) {
  const ordering *order = capture_of(y);
  tg_dims shape = *shape_of(y->in[0]);
  shape.at[order->axis] = order->count;
  tgi_give_value(tape, y, TG_I64, &shape);
}

static void argsort_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const ordering *order = capture_of(y);
  const axis_split split = tgi_split_at(shape_of(x), order->axis);
  if (numel_of(y) == 0) return;
  entry *entries = tgi_scratch(tape, 2 * split.size, sizeof *entries);
  const uint64_t reverse = order->descending ? UINT64_MAX : 0;
  for (int64_t line = 0; entries && line < split.outer * split.inner; line++) {
    const int64_t outer = line / split.inner, inner = line % split.inner;
    for (int64_t i = 0; i < split.size; i++) {
      entries[i] = (entry){key_of(x, (outer * split.size + i) * split.inner + inner) ^ reverse, i};
    }
    const entry *sorted = first_in_order(entries, entries + split.size, split.size, order->count);
    int64_t *positions = (int64_t *)data_of(y) + outer * order->count * split.inner + inner;
    for (int64_t i = 0; i < order->count; i++) positions[i * split.inner] = sorted[i].position;
  }
}

// A merge sort of positions, which goes back and forth between the two halves of `order`.
static void argsort_c(c_writer *w, const node *y) {
  const ordering *order = capture_of(y);
  const tg_dtype dtype = y->in[0]->dtype, key_type = is_float(dtype) ? real_type(dtype) : TG_I64;
  const axis_split split = tgi_split_at(shape_of(y->in[0]), order->axis);
  const char *low = order->descending ? "keys[from[a]]" : "keys[from[b]]";
  const char *high = order->descending ? "keys[from[b]]" : "keys[from[a]]";
  C_INPUTS(w, "x");
  C_SIZES(w, {"LINES", split.outer * split.inner}, {"SIZE", split.size}, {"INNER", split.inner}, {"KEPT", order->count},
          {"TWICE", 2 * split.size});
  tgi_c_scratch(w, "keys", key_type, split.size);
  tgi_c_scratch(w, "order", TG_I32, 2 * split.size);
  tgi_c(w,
        "for (int line = 0; line < LINES; line++) {\n"
        "const int outer = line / INNER, inner = line %% INNER;\n"
        "int32_t *from = order, *to = order + SIZE;\n"
        "for (int i = 0; i < SIZE; i++) keys[i] = %s, from[i] = i;\n"
        "for (int width = 2; width < TWICE; width *= 2) {\n"
        "for (int left = 0; left < SIZE; left += width) {\n"
        "const int middle = SIZE - left < width / 2 ? SIZE : left + width / 2, end = SIZE - left < width ? SIZE : left "
        "+ width;\n"
        "for (int i = left, a = left, b = middle; i < end; i++) {\n"
        "const int takes_b = a == middle || (b < end && (%s < %s%s));\n"
        "to[i] = from[takes_b ? b++ : a++];\n"
        "}\n"
        "}\n"
        "int32_t *merged = to;\n"
        "to = from, from = merged;\n"
        "}\n"
        "for (int i = 0; i < KEPT; i++) y[(outer * KEPT + i) * INNER + inner] = from[i];\n"
        "}\n",
        tgi_c_converted(w, "x[(outer * SIZE + i) * INNER + inner]", dtype, key_type), low, high,
        is_float(dtype) ? tgi_c_text(w, " ||\n(isnan(%s) && !isnan(%s))", high, low) : "");
}

OPERATION(argsort_op) = {.name = "argsort",
                         .shape = argsort_shape,
                         .forward = argsort_forward,
                         .write_c = argsort_c,
                         .capture_size = sizeof(ordering),
                         .types = TAKES_ANY,
                         .own_result_type = true};

// The positions of the first *count elements in order, or of all if `count` is null.
static tg_tensor first_positions(tg_tensor x, int axis, bool descending, const int64_t *count) {
  const node *n = tgi_node_along(x, &axis);
  if (!n) return invalid(x.tape);
  const int64_t size = tgi_split_at(shape_of(n), axis).size, least = shape_of(n)->count == 0;
  if (count && (*count < least || *count > size)) {
    return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "k is %" PRId64 ", but axis %d of %s allows %" PRId64 " to %" PRId64,
                    *count, axis, SHAPE_TEXT(shape_of(n)), least, size);
  }
  return tgi_record(x.tape, &argsort_op, &x, 1, &(ordering){axis, descending, count ? *count : size});
}

static tg_tensor values_at(tg_tensor x, int axis, tg_tensor positions, tg_tensor *indices) {
  const tg_tensor values = tg_gather(x, axis, positions);
  if (indices) *indices = failed(x.tape) ? values : positions;
  return values;
}

tg_tensor tg_argsort(tg_tensor x, int axis, bool descending) {
  ENTER(x.tape);
  return first_positions(x, axis, descending, NULL);
}

tg_tensor tg_sort(tg_tensor x, int axis, bool descending, tg_tensor *indices) {
  ENTER(x.tape);
  return values_at(x, axis, first_positions(x, axis, descending, NULL), indices);
}

tg_tensor tg_topk(tg_tensor x, int64_t k, int axis, bool largest, tg_tensor *indices) {
  ENTER(x.tape);
  return values_at(x, axis, first_positions(x, axis, largest, &k), indices);
}
