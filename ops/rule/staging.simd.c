#include "ops/rule/staging.h"

#include "engine/dtype.h"
#include "engine/simd/dispatch.h"

#if IN_KERNELS

// Rows that start `stride` apart, and that either advance or repeat one element. Every store is a whole vector, and
// what it writes past its row the next row overwrites.
KERNEL(lay_rows)(void *out, const void *in, int64_t stride, bool repeats, int64_t rows, int64_t length) {
  real *to = out;
  const real *from = in;
  const int64_t whole = (length - 1) / LANES * LANES, rest = length - whole;
  if (repeats) {
    for (int64_t row = 0; row < rows; row++, to += length) {
      const vec value = v_splat(from[row * stride]);
      for (int64_t i = 0; i <= whole; i += LANES) v_store(to + i, value);
    }
    return;
  }
  for (int64_t row = 0; row < rows; row++, to += length) {
    const real *source = from + row * stride;
    for (int64_t i = 0; i < whole; i += LANES) v_store(to + i, v_load(source + i));
    v_store(to + whole, v_load_part(source + whole, rest));
  }
}

KERNEL(truths_to_reals)(void *out, const uint8_t *from, int64_t count) {
  enum { AT_ONCE = 32 };  // a loop of known length becomes vector code
  real *to = out;
  int64_t i = 0;
  for (; i + AT_ONCE <= count; i += AT_ONCE) {
    uint8_t truths[AT_ONCE];
    memcpy(truths, from + i, sizeof truths);
    for (int k = 0; k < AT_ONCE; k++) to[i + k] = (real)(int)(truths[k] != 0);
  }
  for (; i < count; i++) to[i] = from[i] != 0;
}

#else

KERNEL_TABLE(lay_rows, void *, const void *, int64_t, bool, int64_t, int64_t);
KERNEL_TABLE(truths_to_reals, void *, const uint8_t *, int64_t);

// Rows along the innermost outer axis are a fixed distance apart, so only the first of them has to be looked up.
void tgi_stage_rows(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, const row_walk *walk, int array,
                    int64_t first, int64_t count) {
  const int64_t in_line = walk->outer_size[0];
  for (int64_t done = 0, place = first % in_line, rows; done < count; done += rows, place = 0) {
    int64_t start[MAX_WALKED];
    row_start(walk, first + done, start);
    rows = smaller(count - done, in_line - place);
    DISPATCH(lay_rows, tape, dtype)
    (element_at(to, dtype, done * walk->length), element_at(from, dtype, start[array]), walk->outer_stride[0][array],
     walk->step[array] == 0, rows, walk->length);
  }
}

void tgi_stage_as(const tg_tape *tape, void *to, tg_dtype to_type, const void *from, tg_dtype from_type,
                  int64_t count) {
  if (from_type == TG_BOOL && to_type >= TG_F32) {
    DISPATCH(truths_to_reals, tape, to_type)(to, from, count);
  } else {
    tgi_convert(to, to_type, from, from_type, count);
  }
}

#endif
