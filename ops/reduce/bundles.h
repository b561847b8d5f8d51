// Kernels along axes that fill their vectors whatever the shape. A kernel is given a bundle of rows: either one long
// row, which runs along the lanes, or a row in each lane, as suits a short last axis and any other axis. It is the same
// code for both, with a vector for each number that belongs to a row.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/core/rows.h"

// Rows up to this length are transposed, so that each has a lane. It is a multiple of every LANES.
enum { SHORT_ROW = 32 };

typedef enum { ONE_FOR_A_ROW, ONE_FOR_AN_ELEMENT } result_kind;

// A forward function and a closure, for a capture that starts with a `reduction`. The kernel is a BUNDLE_KERNEL.
void tgi_bundles_forward(tg_tape *tape, const node *y, result_kind kind, range_kernel kernel);
void tgi_bundles_backward(tg_tape *tape, const node *y, result_kind kind, const void *grad, gradient into,
                          range_kernel kernel);

#if IN_KERNELS

#include "ops/core/row_words.h"

typedef struct {
  const real *x, *y, *grad;  // the last two are a closure's, if the result has one number for an element
  vec row_y, row_grad;       // otherwise these are
  real *to;                  // the result in x's shape, or x's gradient
  bool add;
  bool across;                 // each lane has a row of its own
  int64_t rows, length;        // how many rows there are, and how long each is
  int64_t step, whole, lanes;  // the vectors lie `step` apart; from `whole` on they have only `lanes` elements
  const void *capture;
} bundle;

// The body that follows sees a bundle `b`. It returns the rows' results, if there is one number for each.
#define BUNDLE_KERNEL(name)                                         \
  INLINE vec name##_body(bundle b);                                 \
  static vec name##_of(const bundle *b) { return name##_body(*b); } \
  KERNEL(name)(const void *job, int64_t first, int64_t end) {       \
    THIS_INSTANCE(each_bundle)(job, first, end, name##_of);         \
  }                                                                 \
  INLINE vec name##_body(bundle b)
KERNEL(each_bundle)(const void *job, int64_t first, int64_t end, vec (*kernel)(const bundle *));
#define NO_RESULT v_number(0)

// Transposes LANES short rows: element i of each goes to the vector at to + i to_stride, and the vectors up to the next
// multiple of LANES are overwritten too. Only `available` elements may be read, and rows past those are zeros.
KERNEL(rows_to_lanes)(real *to, int64_t to_stride, const real *from, int64_t length, int64_t available);

// Runs its body for each vector of a bundle. There AT(array) is that vector, and PUT(value) gives it to b.to.
#define EACH_IN(b, ...)                                                   \
  do {                                                                    \
    int64_t i = 0;                                                        \
    for (; i < (b).whole; i += (b).step) {                                \
      const int64_t left = LANES;                                         \
      __VA_ARGS__                                                         \
    }                                                                     \
    for (; i < (b).length * ((b).across ? (b).step : 1); i += (b).step) { \
      const int64_t left = (b).lanes & (LANES - 1);                       \
      __VA_ARGS__                                                         \
    }                                                                     \
  } while (0)
#define AT(array) v_load_part((array) + i, left)
#define PUT(value) v_put_part(b.to + i, value, left, b.add)

// ---- From a number in each lane to one for each row ----

INLINE vec sum_in_rows(bundle b, vec x) { return b.across ? x : v_splat(v_sum_lanes(x)); }

// A sum in each lane that does not drift: short sums are added with their rounding errors.
typedef struct {
  vec recent, earlier, error;
  uint64_t terms;
} lane_sum;

INLINE void end_recent(lane_sum *s) {
  s->error += v_sum_error(s->earlier, s->recent);
  s->earlier += s->recent;
  s->recent = v_number(0);
}

INLINE void add_lanes(lane_sum *s, vec terms) {
  s->recent += terms;
  if (__builtin_expect(++s->terms % VECTORS_IN_SHORT_SUM == 0, 0)) end_recent(s);
}

INLINE vec row_totals(bundle b, lane_sum s) {
  if (s.terms < VECTORS_IN_SHORT_SUM) return sum_in_rows(b, s.recent);
  end_recent(&s);
  return sum_in_rows(b, s.earlier + v_zero_where(v_ne(s.error, s.error), s.error));
}

// The largest of sign * x: NaN if any element is, and -inf if there is none.
INLINE vec row_peaks(bundle b, real sign) {
  if (!b.across) return v_splat(row_peak(b.x, b.length, sign));
  vec peak = v_number(-INFINITY);
  mask has_nan = {0};
  EACH_IN(b, {
    const vec each = sign * AT(b.x);
    peak = v_max(each, peak);
    has_nan |= v_ne(each, each);
  });
  return v_where(has_nan, v_number(NAN), peak);
}

#endif
