#include "ops/linalg/square.h"

#include <stdarg.h>

#include "engine/simd/dispatch.h"

#if IN_KERNELS

static void put_symmetric_part(real *to, bool add, const real *from, int64_t n) {
  enum { STRIP = 8 };  // so that each line of the columns is used whole
  for (int64_t first = 0; first < n; first += STRIP) {
    for (int64_t j = 0, end = smaller(first + STRIP, n); j < n; j++) {
      for (int64_t i = first; i < end; i++) {
        const real mean = from[i * n + j] / 2 + from[j * n + i] / 2;
        to[i * n + j] = add ? to[i * n + j] + mean : mean;
      }
    }
  }
}

KERNEL(put_part)(gradient into, const void *from_array, int64_t n, matrix_part part) {
  const real *from = from_array;
  real *to = into.data;
  if (part == SYMMETRIC_PART) {
    put_symmetric_part(to, into.add, from, n);
    return;
  }
  for (int64_t i = 0; i < n; i++, to += n, from += n) {
    const int64_t first = part == UPPER_TRIANGLE ? i : 0, end = part == LOWER_TRIANGLE ? i + 1 : n;
    for (int64_t j = first; j < end; j += LANES) v_put_part(to + j, v_load_part(from + j, end - j), end - j, into.add);
    if (!into.add) memset(part == UPPER_TRIANGLE ? to : to + end, 0, (size_t)(n - end + first) * sizeof *to);
  }
}

#else

KERNEL_TABLE(put_part, gradient, const void *, int64_t, matrix_part);

void tgi_put_part(const tg_tape *tape, tg_dtype dtype, gradient to, const void *from, int64_t n, matrix_part part) {
  DISPATCH(put_part, tape, dtype)(to, from, n, part);
}

bool tgi_check_square(tg_tape *tape, const tg_dims *shape) {
  if (shape->count >= 2 && shape->at[shape->count - 1] == shape->at[shape->count - 2]) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "%s is not a square matrix or a batch of them, [..., n, n]", SHAPE_TEXT(shape));
  return false;
}

void tgi_refuse_matrix(tg_tape *tape, const node *a, int64_t index, const char *fault, ...) {
  char text[200];
  va_list arguments;
  va_start(arguments, fault);
  vsnprintf(text, sizeof text, fault, arguments);
  va_end(arguments);
  const tg_dims batch = batch_of(a), place = tgi_position(&batch, index);
  if (batch.count) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "matrix %s of the batch %s", SHAPE_TEXT(&place), text);
  } else {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the matrix %s", text);
  }
}

#endif
