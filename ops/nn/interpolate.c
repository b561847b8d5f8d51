// Resizing, one axis at a time: each place of the result takes one element of x, or a blend of two.
#include "ops/core/run.h"
#include "tapegrad/network.h"

// Place i of the result lies at (first + i step) / denominator in x. Whole numbers keep that exact.
typedef struct {
  int64_t first, step, denominator;
} sampling;

static sampling sampling_of(tg_interpolation mode, int64_t from, int64_t to) {
  if (mode == TG_NEAREST) return (sampling){0, from, to};
  if (mode == TG_LINEAR_CORNERS) return (sampling){0, from - 1, larger(to - 1, 1)};
  return (sampling){from - to, 2 * from, 2 * to};  // (i + 1/2) from / to - 1/2
}

static tg_tensor resized_along(tg_tape *tape, tg_tensor x, int axis, int64_t to, tg_interpolation mode) {
  const tg_dims shape = tg_shape(x);
  const int64_t from = shape.at[shape.count + axis];
  if (failed(tape) || from == to) return x;
  const int sides = mode == TG_NEAREST ? 1 : 2;
  const tg_dims along = {-axis, {to, axis == -2}};
  const node *places[2], *weights[2];
  for (int side = 0; side < sides; side++) {
    places[side] = tgi_new_constant(tape, TG_I64, &TG_DIMS(to));
    weights[side] = sides == 2 ? tgi_new_constant(tape, tg_dtype_of(x), &along) : NULL;
  }
  if (failed(tape)) return invalid(tape);
  const sampling s = sampling_of(mode, from, to);
  for (int64_t i = 0, place = 0, rest = s.first; i < to; i++, rest += s.step) {
    if (rest > 0) place += rest / s.denominator, rest %= s.denominator;
    // On an element or past an end, both sides are that element, so that no weight is 0 and inf stays where it is.
    const bool is_between = rest > 0 && place + 1 < from;
    for (int side = 0; side < sides; side++) {
      ((int64_t *)data_of(places[side]))[i] = place + (side && is_between);
      const double weight = is_between ? (double)(side ? rest : s.denominator - rest) / (double)s.denominator : 0.5;
      if (weights[side]) tgi_write(data_of(weights[side]), weights[side]->dtype, i, weight);
    }
  }
  const tg_tensor before = tg_index_select(x, axis, handle_of(tape, places[0]));
  if (sides == 1) return before;
  const tg_tensor share = tg_mul(before, handle_of(tape, weights[0]));
  return tg_add(share, tg_mul(tg_index_select(x, axis, handle_of(tape, places[1])), handle_of(tape, weights[1])));
}

static bool check_resizing(tg_tape *tape, const tg_dims *shape, const tg_dims *size, tg_interpolation mode) {
  if (mode != TG_NEAREST && mode != TG_LINEAR && mode != TG_LINEAR_CORNERS) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "mode %d is not TG_NEAREST, TG_LINEAR or TG_LINEAR_CORNERS", (int)mode);
  } else if (size->count < 1 || size->count > 2) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "size has %d numbers; give a length, or a height and a width", size->count);
  } else if (shape->count < size->count) {
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s has fewer axes than size %s", SHAPE_TEXT(shape), SHAPE_TEXT(size));
  }
  if (failed(tape)) return false;
  tg_dims result = *shape;
  for (int i = 0, axis = shape->count - size->count; i < size->count; i++, axis++) {
    if (size->at[i] < 1) tgi_fail(tape, TG_ERROR_ARGUMENT, "size %s must be 1 or more", SHAPE_TEXT(size));
    if (shape->at[axis] == 0) tgi_fail(tape, TG_ERROR_SHAPE, "x %s is empty along axis %d", SHAPE_TEXT(shape), axis);
    result.at[axis] = size->at[i];
  }
  int64_t numel;
  return !failed(tape) && tgi_check_shape(tape, &result, &numel);
}

tg_tensor tg_interpolate(tg_tensor x, tg_dims size, tg_interpolation mode) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const node *n = node_of(tape, x);
  if (!n || !check_resizing(tape, shape_of(n), &size, mode)) return invalid(tape);
  const tg_dtype dtype = n->dtype;
  if (mode != TG_NEAREST) x = tg_cast(x, real_type(dtype));
  // Rows are quicker to pick than columns, so the columns are picked while the rows are fewest.
  const bool rows_first = size.count == 2 && size.at[0] < shape_of(n)->at[shape_of(n)->count - 2];
  for (int i = 0; i < size.count && !failed(tape); i++) {
    const int axis = rows_first ? i - 2 : -1 - i;
    x = resized_along(tape, x, axis, size.at[size.count + axis], mode);
  }
  return tg_cast(x, mode == TG_NEAREST || is_float(dtype) ? dtype : TG_F32);
}
