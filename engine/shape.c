#include "engine/shape.h"

#include <inttypes.h>
#include <string.h>

#include "engine/tape.h"

const tg_dims tgi_scalar_shape = {0};

dims_text tgi_dims_text(const tg_dims *dims) {
  dims_text result = {"["};
  size_t used = 1;
  for (int i = 0; i < dims->count && i < TG_MAX_RANK; i++) {
    used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, i ? ", " : "", dims->at[i]);
  }
  result.text[used] = ']';
  return result;
}

bool tgi_check_rank(tg_tape *tape, const tg_dims *dims) {
  if (dims->count >= 0 && dims->count <= TG_MAX_RANK) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "%d axes; a tensor has 0 to %d", dims->count, TG_MAX_RANK);
  return false;
}

bool tgi_check_shape(tg_tape *tape, const tg_dims *shape, int64_t *numel) {
  if (!tgi_check_rank(tape, shape)) return false;
  // Zero sizes are left out of the product, so that the strides of an empty tensor cannot overflow either.
  int64_t product = 1;
  bool empty = false;
  for (int i = 0; i < shape->count; i++) {
    if (shape->at[i] < 0) {
      tgi_fail(tape, TG_ERROR_SHAPE, "shape %s has a negative size", SHAPE_TEXT(shape));
      return false;
    }
    empty |= shape->at[i] == 0;
    if (__builtin_mul_overflow(product, larger(shape->at[i], 1), &product) || product > MAX_ELEMENTS) {
      tgi_fail(tape, TG_ERROR_SHAPE, "shape %s overflows: a tensor has at most 2^56 elements", SHAPE_TEXT(shape));
      return false;
    }
  }
  *numel = empty ? 0 : product;
  return true;
}

bool tgi_same_shape(const tg_dims *a, const tg_dims *b) {
  return a == b || (a->count == b->count && memcmp(a->at, b->at, (size_t)a->count * sizeof *a->at) == 0);
}

int64_t tgi_span(const tg_dims *shape, int first, int end) {
  int64_t product = 1;
  for (int i = first; i < end; i++) product *= shape->at[i];
  return product;
}

tg_dims tgi_strides(const tg_dims *shape) {
  tg_dims strides = {.count = shape->count};
  int64_t stride = 1;
  for (int i = shape->count - 1; i >= 0; i--) {
    strides.at[i] = stride;
    stride *= shape->at[i];
  }
  return strides;
}

tg_dims tgi_position(const tg_dims *shape, int64_t index) {
  tg_dims position = {.count = shape->count};
  for (int i = shape->count - 1; i >= 0 && index; i--) {
    position.at[i] = index % shape->at[i];
    index /= shape->at[i];
  }
  return position;
}

static bool check_wide_axis(tg_tape *tape, const tg_dims *shape, int64_t asked, int *axis) {
  const int rank = shape->count ? shape->count : 1;
  if (asked < -rank || asked >= rank) {
    tgi_fail(tape, TG_ERROR_SHAPE, "axis %" PRId64 " is out of range for shape %s; use %d to %d", asked,
             SHAPE_TEXT(shape), -rank, rank - 1);
    return false;
  }
  *axis = (int)(asked < 0 ? asked + rank : asked);
  return true;
}

bool tgi_check_axis(tg_tape *tape, const tg_dims *shape, int *axis) {
  return check_wide_axis(tape, shape, *axis, axis);
}

bool tgi_check_axes(tg_tape *tape, const tg_dims *shape, const tg_dims *axes, unsigned *chosen) {
  if (!tgi_check_rank(tape, axes)) return false;
  *chosen = axes->count ? 0 : (1U << shape->count) - 1;
  for (int i = 0; i < axes->count; i++) {
    int axis;
    if (!check_wide_axis(tape, shape, axes->at[i], &axis)) return false;
    if (*chosen >> axis & 1) {
      tgi_fail(tape, TG_ERROR_SHAPE, "axes %s name axis %d of %s twice", SHAPE_TEXT(axes), axis, SHAPE_TEXT(shape));
      return false;
    }
    *chosen |= 1U << axis;
  }
  return true;
}

tg_dims tgi_reduced_shape(const tg_dims *shape, unsigned chosen, bool keep_dims) {
  tg_dims result = {0};
  for (int i = 0; i < shape->count; i++) {
    const bool reduced = chosen >> i & 1;
    if (!reduced || keep_dims) result.at[result.count++] = reduced ? 1 : shape->at[i];
  }
  return result;
}

axis_split tgi_split_at(const tg_dims *shape, int axis) {
  if (shape->count == 0) return (axis_split){1, 1, 1};
  return (axis_split){tgi_span(shape, 0, axis), shape->at[axis], tgi_span(shape, axis + 1, shape->count)};
}

bool tgi_broadcast_shapes(tg_tape *tape, const tg_dims *a, const tg_dims *b, tg_dims *result) {
  tg_dims both = {.count = a->count > b->count ? a->count : b->count};
  for (int back = 1; back <= both.count; back++) {
    const int64_t size_a = back <= a->count ? a->at[a->count - back] : 1;
    const int64_t size_b = back <= b->count ? b->at[b->count - back] : 1;
    if (size_a != size_b && size_a != 1 && size_b != 1) {
      tgi_fail(tape, TG_ERROR_SHAPE,
               "%s and %s do not broadcast: sizes %" PRId64 " and %" PRId64 " at axis %d differ, and neither is 1",
               SHAPE_TEXT(a), SHAPE_TEXT(b), size_a, size_b, -back);
      return false;
    }
    both.at[both.count - back] = size_a == 1 ? size_b : size_a;
  }
  *result = both;
  return true;
}

tg_dims tgi_broadcast_strides(const tg_dims *from, const tg_dims *to) {
  tg_dims strides = {.count = to->count};
  int64_t stride = 1;
  for (int back = 1; back <= from->count; back++) {
    const int64_t size = from->at[from->count - back];
    strides.at[to->count - back] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}
