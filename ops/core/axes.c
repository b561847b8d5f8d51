#include "ops/core/axes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const node *tgi_node_along(tg_tensor x, int *axis) {
  const node *n = node_of(x.tape, x);
  return n && tgi_check_axis(x.tape, shape_of(n), axis) ? n : NULL;
}

const node *tgi_node_with_axis(tg_tensor x, int *axis) {
  const node *n = tgi_node_along(x, axis);
  if (!n || shape_of(n)->count) return n;
  tgi_fail(x.tape, TG_ERROR_SHAPE, "a tensor of rank 0 has no axis; give it one with tg_unsqueeze");
  return NULL;
}

bool tgi_insert_axis(tg_tape *tape, tg_dims *shape, int *axis, int64_t size) {
  const int rank = shape->count + 1;
  if (rank > TG_MAX_RANK) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has no room for another axis: a tensor has at most %d", SHAPE_TEXT(shape),
             TG_MAX_RANK);
  } else if (*axis < -rank || *axis >= rank) {
    tgi_fail(tape, TG_ERROR_SHAPE, "axis %d is out of range for a new axis in shape %s; use %d to %d", *axis,
             SHAPE_TEXT(shape), -rank, rank - 1);
  } else {
    if (*axis < 0) *axis += rank;
    for (int i = shape->count++; i > *axis; i--) shape->at[i] = shape->at[i - 1];
    shape->at[*axis] = size;
    return true;
  }
  return false;
}

void tgi_clear_unused(tg_dims *dims) {
  memset((char *)dims + sizeof dims->count, 0, offsetof(tg_dims, at) - sizeof dims->count);
  for (int i = dims->count; i < TG_MAX_RANK; i++) dims->at[i] = 0;
}

bool tgi_check_index_type(tg_tape *tape, const node *indices) {
  if (is_integer(indices->dtype)) return true;
  tgi_fail(tape, TG_ERROR_DTYPE, "indices must be integers, and these are %s; convert them with tg_cast",
           tg_dtype_name(indices->dtype));
  return false;
}

// i and size - 1 - i have no sign bit just if i is in range, which needs no branch or comparison.
static bool are_below(const int64_t *indices, int64_t count, int64_t size) {
  typedef uint64_t pair __attribute__((vector_size(16), aligned(sizeof(uint64_t)), may_alias));
  const uint64_t last = (uint64_t)size - 1, odd = count % 2 ? (uint64_t)indices[count - 1] : 0;
  pair signs = {odd, last - odd};
#pragma GCC unroll 4
  for (int64_t i = 0; i < count / 2; i++) signs |= ((const pair *)indices)[i] | (last - ((const pair *)indices)[i]);
  return !((signs[0] | signs[1]) >> 63);
}

const int64_t *tgi_checked_indices(tg_tape *tape, const node *indices, int64_t size) {
  if (!tgi_check_index_type(tape, indices)) return NULL;
  const bool in_place = indices->dtype == TG_I64 || numel_of(indices) == 0;
  int64_t *wide = in_place ? data_of(indices) : tgi_scratch(tape, numel_of(indices), sizeof *wide);
  if (!wide) return NULL;
  tgi_convert(wide, TG_I64, data_of(indices), indices->dtype, numel_of(indices));
  if (are_below(wide, numel_of(indices), size)) return wide;
  for (int64_t i = 0; i < numel_of(indices); i++) {
    if ((uint64_t)wide[i] < (uint64_t)size) continue;
    const tg_dims position = tgi_position(shape_of(indices), i);
    tgi_fail(tape, TG_ERROR_INDEX, "index %" PRId64 ", at %s of the indices, is outside the range [0, %" PRId64 ")",
             wide[i], SHAPE_TEXT(&position), size);
    return NULL;
  }
  return wide;
}

static bool overflows(tg_dtype dtype, double value) {
  double stored = 0, read = 0;
  tgi_convert(&stored, dtype, &value, TG_F64, 1);
  tgi_convert(&read, TG_F64, &stored, dtype, 1);
  return isfinite(value) && isinf(read);
}

bool tgi_check_fill(tg_tape *tape, tg_dtype dtype, double value) {
  if (tgi_holds(dtype, value) && !overflows(dtype, value)) return true;
  tgi_fail(tape, TG_ERROR_ARGUMENT, "%s cannot hold %.17g; use a wider type", tg_dtype_name(dtype), value);
  return false;
}
