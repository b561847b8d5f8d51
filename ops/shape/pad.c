// Borders around a tensor.
#include <inttypes.h>

#include "ops/shape/window.h"

// The widths are pairs (before, after), for the last axis first.
static int axis_of_pair(const node *x, int pair) { return shape_of(x)->count - 1 - pair / 2; }

static bool check_widths(tg_tape *tape, const node *x, const tg_dims *widths) {
  if (widths->count < 0 || widths->count > TG_MAX_RANK || widths->count % 2 || widths->count > 2 * shape_of(x)->count) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%d widths for %s; give a pair for each padded axis, and at most %d pairs",
             widths->count, SHAPE_TEXT(shape_of(x)), (int)smaller(shape_of(x)->count, TG_MAX_RANK / 2));
    return false;
  }
  for (int pair = 0; pair < widths->count; pair += 2) {
    const int64_t before = widths->at[pair], after = widths->at[pair + 1],
                  size = shape_of(x)->at[axis_of_pair(x, pair)];
    if (larger(before, after) > MAX_ELEMENTS) {
      tgi_fail(tape, TG_ERROR_SHAPE, "widths %s overflow: a tensor has at most 2^56 elements", SHAPE_TEXT(widths));
    } else if (smaller(before, after) < -size || size + smaller(before, 0) + smaller(after, 0) < 0) {
      tgi_fail(tape, TG_ERROR_SHAPE, "widths %s crop more than axis %d of %s has", SHAPE_TEXT(widths),
               axis_of_pair(x, pair), SHAPE_TEXT(shape_of(x)));
    }
  }
  return !failed(tape);
}

tg_tensor tg_pad(tg_tensor x, tg_dims widths, double value) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const node *n = node_of(tape, x);
  if (!n || !check_widths(tape, n, &widths) || !tgi_check_fill(tape, n->dtype, value)) return invalid(tape);
  tg_dims shape = *shape_of(n);
  for (int i = 0; i < widths.count; i++) shape.at[axis_of_pair(n, i)] += widths.at[i];
  int64_t numel;
  if (!tgi_check_shape(tape, &shape, &numel)) return invalid(tape);

  tensor_window kept = whole_window(shape_of(n)), place = whole_window(&shape);
  for (int pair = 0; pair < widths.count; pair += 2) {
    const int axis = axis_of_pair(n, pair);
    const int64_t before = widths.at[pair];
    const int64_t count = shape_of(n)->at[axis] + smaller(before, 0) + smaller(widths.at[pair + 1], 0);
    narrow_window(&kept, axis, larger(-before, 0), count, 1);
    narrow_window(&place, axis, larger(before, 0), count, 1);
  }
  return tgi_write_window(tgi_same_shape(&kept.shape, shape_of(n)) ? x : tgi_read_window(x, &kept), &place, &shape,
                          value);
}

// Which of `size` elements stands at a place that may lie outside them.
static int64_t source_of(int64_t place, int64_t size, tg_pad_mode mode) {
  if (mode == TG_PAD_REPLICATE) return larger(0, smaller(place, size - 1));
  if (mode == TG_PAD_CIRCULAR) return place < 0 ? place + size : place < size ? place : place - size;
  return place < 0 ? -place : place < size ? place : 2 * (size - 1) - place;
}

static tg_tensor pad_axis(tg_tensor x, int axis, int64_t size, int64_t before, int64_t after, tg_pad_mode mode) {
  // A circular border wraps around what cropping leaves. The others, as in PyTorch, come from the whole axis.
  const int64_t skipped = mode == TG_PAD_CIRCULAR ? -smaller(before, 0) : 0, length = before + size + after;
  if (mode == TG_PAD_CIRCULAR) size += smaller(before, 0) + smaller(after, 0);
  const int64_t widest = size == 0 ? 0 : mode == TG_PAD_REPLICATE ? MAX_ELEMENTS : size - (mode == TG_PAD_REFLECT);
  if (larger(before, after) > widest) {
    return tgi_fail(x.tape, TG_ERROR_SHAPE,
                    "axis %d has size %" PRId64 "%s, so this mode can add %" PRId64 " at each end, not %" PRId64, axis,
                    size, mode == TG_PAD_CIRCULAR && smaller(before, after) < 0 ? " once cropped" : "", widest,
                    larger(before, after));
  }
  const node *sources = tgi_new_constant(x.tape, TG_I64, &TG_DIMS(length));
  if (!sources) return invalid(x.tape);
  for (int64_t i = 0; i < numel_of(sources); i++)
    ((int64_t *)data_of(sources))[i] = skipped + source_of(i - before - skipped, size, mode);
  return tg_index_select(x, axis, handle_of(x.tape, sources));
}

tg_tensor tg_pad_with(tg_tensor x, tg_dims widths, tg_pad_mode mode) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  if (!n || !check_widths(x.tape, n, &widths)) return invalid(x.tape);
  if ((unsigned)mode > TG_PAD_CIRCULAR) return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "%d is not a tg_pad_mode", mode);
  if (widths.count == 0) return tg_pad(x, widths, 0);
  for (int pair = 0; pair < widths.count; pair += 2) {
    const int axis = axis_of_pair(n, pair);
    x = pad_axis(x, axis, shape_of(n)->at[axis], widths.at[pair], widths.at[pair + 1], mode);
  }
  return x;
}
