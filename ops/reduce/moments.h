// The mean and spread of a group of elements, with no early overflow or underflow, and no digits lost to a large mean.
#pragma once

#include "engine/simd/dispatch.h"
#include "ops/core/rows.h"

// A group is `segments` runs of `length` elements, which start `stride` apart.
typedef struct {
  int64_t segments, stride, length;
} group_shape;

// (x - mean) scale = (x scale - centre) - residual, where both subtractions are exact or nearly so.
// For a group that is not centred, the mean counts as 0.
typedef struct {
  double scale;             // a power of two: 1, unless the squares would overflow or underflow
  double centre, residual;  // centre is a number of the elements' type
  double squares;           // the sum of ((x - mean) scale)^2
  double factor;            // 1 / sqrt(variance + eps), divided by scale
} moments;

// x - mean = deviations * unit, recorded so that derivatives of every order stay in range. x is not empty.
typedef struct {
  tg_tensor deviations;  // the largest of their squares and eps is 1; or they are all zero
  tg_tensor unit, eps;   // with no gradient, and size 1 along the axes; eps is divided by unit^2
} standard_form;
standard_form tgi_standard_form(tg_tape *tape, tg_tensor x, const tg_dims *axes, bool centred, double eps);

#if IN_KERNELS

#include "ops/core/row_words.h"

// Sets m's residual and squares from its scale and centre.
INLINE void measure(const real *x, group_shape g, bool centred, moments *m) {
  const real scale = m->scale, centre = m->centre;
  row_sum sum = {0}, squares = {0};
  for (int64_t segment = 0; segment < g.segments; segment++, x += g.stride) {
    if (segment) end_short_sum(&sum), end_short_sum(&squares);
    FOR_EACH_VECTOR(g.length, {
      const vec gap = v_pad(v_fma(v_load_part(x + i, left), v_splat(scale), v_splat(-centre)), left, 0);
      add_terms(&sum, gap, i);
      add_terms(&squares, gap * gap, i);
    });
  }
  const double total = centred ? total_of(sum) : 0;
  m->residual = centred ? total / (double)(g.segments * g.length) : 0;
  m->squares = total_of(squares) - total * m->residual;
}

// Squares below this may have lost digits to underflow.
#define SMALLEST_SQUARE (REAL_MIN / REAL_EPSILON)

// Then the squares about the mean follow from those about the centre, at the cost of one bit at most.
INLINE bool is_near_centre(const moments *m, double count) {
  return m->residual == 0 || (m->residual * m->residual + SMALLEST_SQUARE) * count <= m->squares;
}

INLINE bool is_in_range(const moments *m, double count, double eps) {
  return m->squares <= REAL_MAX && m->squares + eps * count >= SMALLEST_SQUARE * count;
}

// Moves the centre and the scale until both of those hold.
KERNEL(refine_moments)(const real *x, group_shape g, bool centred, double eps, moments *m);

// One pass about 0 is enough for most data.
INLINE moments moments_of(const real *x, group_shape g, bool centred, double eps) {
  const double count = (double)(g.segments * g.length);
  moments m = {.scale = 1};
  measure(x, g, centred, &m);
  if (!is_near_centre(&m, count) || !is_in_range(&m, count, eps)) {
    moments refined = m;
    THIS_INSTANCE(refine_moments)(x, g, centred, eps, &refined);
    m = refined;
  }
  m.factor = sqrt(count / (m.squares + eps * m.scale * m.scale * count));
  return m;
}

INLINE moments row_moments(const real *x, int64_t length, bool centred, double eps) {
  return moments_of(x, (group_shape){1, 0, length}, centred, eps);
}

// Moments in every lane, so that a loop holds them in registers.
typedef struct {
  vec scale, minus_centre, residual, factor;
} lane_moments;

INLINE lane_moments in_lanes(const moments *m) {
  return (lane_moments){v_number(m->scale), v_number(-m->centre), v_number(m->residual), v_number(m->factor)};
}

// (x - mean) scale factor, for the first `count` elements at x; 0 in the other lanes.
INLINE vec standardised(const real *x, int64_t count, lane_moments m) {
  return v_pad((v_fma(v_load_part(x, count), m.scale, m.minus_centre) - m.residual) * m.factor, count, 0);
}

#endif
