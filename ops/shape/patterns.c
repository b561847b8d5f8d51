// Constants with a pattern: ranges, the identity matrix and one-hot rows.
#include <inttypes.h>
#include <math.h>

#include "ops/core/axes.h"
#include "ops/shape/indexing_c.h"

static bool check_range(tg_tape *tape, tg_dtype dtype, double start, double end) {
  if (failed(tape) || !tgi_check_dtype(tape, dtype)) return false;
  if (dtype == TG_BOOL) {
    tgi_fail(tape, TG_ERROR_DTYPE, "a range of bool has no meaning; ask for an integer or float type");
  } else if (!isfinite(start) || !isfinite(end)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the range from %g to %g must be finite", start, end);
  }
  return !failed(tape);
}

// (end - start) / divisor, even if the difference overflows.
static double divided_difference(double start, double end, double divisor) {
  return isinf(end - start) ? end / divisor - start / divisor : (end - start) / divisor;
}

// A constant [count] for the values start + i step. Null if the tape fails, as it does if the type cannot hold them.
static const node *new_range(tg_tape *tape, tg_dtype dtype, double start, double step, int64_t count) {
  const double last = fma((double)(count - 1), step, start);
  if (count && !(tgi_check_fill(tape, dtype, start) && tgi_check_fill(tape, dtype, last))) return NULL;
  return tgi_new_constant(tape, dtype, &TG_DIMS(count));
}

// The values start + i step in an integer type, exactly, even where f64 has gaps.
static tg_tensor whole_range(tg_tape *tape, tg_dtype dtype, double start, double step, int64_t count) {
  if (start != trunc(start) || step != trunc(step)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "%s needs a whole start and step, not %g and %g", tg_dtype_name(dtype),
                    start, step);
  }
  const node *y = new_range(tape, dtype, start, step, count);
  if (!y) return invalid(tape);
  const uint64_t size = count > 1 ? (uint64_t)fabs(step) : 0, stride = step < 0 ? -size : size;
  for (int64_t i = 0; i < count; i++) {
    const uint64_t value = (uint64_t)(int64_t)start + (uint64_t)i * stride;
    tgi_convert(element_at(data_of(y), dtype, i), dtype, &value, TG_I64, 1);
  }
  return handle_of(tape, y);
}

tg_tensor tg_arange(tg_tape *tape, tg_dtype dtype, double start, double stop, double step) {
  ENTER(tape);
  if (!check_range(tape, dtype, start, stop)) return invalid(tape);
  if (!isfinite(step) || step == 0 || (step > 0 ? stop < start : stop > start)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "a step of %g does not lead from %g to %g", step, start, stop);
  }
  const double count = fmax(ceil(divided_difference(start, stop, step)), start != stop);
  if (count > (double)MAX_ELEMENTS) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "%g steps overflow: a tensor has at most 2^56 elements", count);
  }
  if (is_integer(dtype)) return whole_range(tape, dtype, start, step, (int64_t)count);
  const node *y = new_range(tape, dtype, start, step, (int64_t)count);
  if (!y) return invalid(tape);
  for (int64_t i = 0; i < numel_of(y); i++) tgi_write(data_of(y), dtype, i, fma((double)i, step, start));
  return handle_of(tape, y);
}

tg_tensor tg_linspace(tg_tape *tape, tg_dtype dtype, double start, double end, int64_t count) {
  ENTER(tape);
  if (!check_range(tape, dtype, start, end) || !tgi_check_fill(tape, dtype, start) ||
      !tgi_check_fill(tape, dtype, end)) {
    return invalid(tape);
  }
  const node *y = tgi_new_constant(tape, dtype, &TG_DIMS(count));
  if (!y) return invalid(tape);
  // Each half is measured from its own end, so that both ends are exact.
  const double step = count > 2 ? divided_difference(start, end, (double)(count - 1)) : 0;
  for (int64_t i = 0; i < count; i++) {
    tgi_write(data_of(y), dtype, i, 2 * i < count ? start + (double)i * step : end - (double)(count - 1 - i) * step);
  }
  return handle_of(tape, y);
}

tg_tensor tg_eye(tg_tape *tape, tg_dtype dtype, int64_t rows, int64_t columns) {
  ENTER(tape);
  void *data;
  const tg_tensor y = tg_zeros(tape, dtype, TG_DIMS(rows, columns), &data);
  for (int64_t i = 0; data && i < smaller(rows, columns); i++) tgi_write(data, dtype, i * columns + i, 1);
  return y;
}

// The capture is the number of classes.
static void one_hot_shape(tg_tape *tape, node *y) {
  tg_dims shape = *shape_of(y->in[0]);
  if (tgi_check_index_type(tape, y->in[0]) &&
      tgi_insert_axis(tape, &shape, &(int){-1}, *(const int64_t *)capture_of(y))) {
    tgi_give_value(tape, y, TG_I64, &shape);
  }
}

static void one_hot_forward(tg_tape *tape, node *y) {
  const int64_t classes = *(const int64_t *)capture_of(y), *indices = tgi_checked_indices(tape, y->in[0], classes);
  if (!indices) return;
  tgi_fill(data_of(y), TG_I64, numel_of(y), 0);
  for (int64_t i = 0; i < numel_of(y->in[0]); i++) ((int64_t *)data_of(y))[i * classes + indices[i]] = 1;
}

static void one_hot_c(c_writer *w, const node *y) {
  C_INPUTS(w, "indices");
  C_SIZES(w, {"ROWS", numel_of(y->in[0])}, {"SIZE", *(const int64_t *)capture_of(y)});
  tgi_c(w, "for (int i = 0; i < ROWS; i++) {\n");
  tgi_c_checked_index(w, "i");
  tgi_c(w, "for (int k = 0; k < SIZE; k++) y[i * SIZE + k] = index == k;\n}\n");
}

OPERATION(one_hot_op) = {.name = "one_hot",
                         .capture_size = sizeof(int64_t),
                         .shape = one_hot_shape,
                         .forward = one_hot_forward,
                         .write_c = one_hot_c,
                         .types = TAKES_ANY,
                         .unpromoted = INPUT(0),
                         .refuses_values = true};

// The largest index + 1.
static int64_t count_classes(tg_tape *tape, const node *x) {
  if (tape->modes.trace) {
    tgi_fail(tape, TG_ERROR_ARGUMENT,
             "with -1 classes the result's shape depends on the indices, which a program cannot plan for; give their "
             "number");
    return 0;
  }
  const int64_t *indices = tgi_checked_indices(tape, x, MAX_ELEMENTS);
  int64_t classes = 0;
  for (int64_t i = 0; indices && i < numel_of(x); i++) classes = larger(classes, indices[i] + 1);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  return classes;
}

tg_tensor tg_one_hot(tg_tensor indices, int64_t classes) {
  tg_tape *tape = indices.tape;
  ENTER(tape);
  const node *x = node_of(tape, indices);
  if (!x) return invalid(tape);
  if (classes < -1 || (classes == -1 && numel_of(x) == 0)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "%" PRId64 " classes for indices %s; give their number", classes,
                    SHAPE_TEXT(shape_of(x)));
  }
  if (classes == -1) classes = count_classes(tape, x);
  return tgi_record(tape, &one_hot_op, &indices, 1, &classes);
}
