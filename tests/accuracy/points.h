// Where an operation is measured.
#pragma once

#include <float.h>

#include "tests/accuracy/subjects.h"

typedef struct {
  double x[2];  // the second is 0 for a unary operation
} point;

typedef struct {
  point *at;
  int count;
} point_list;

// Zeros, infinities, NaN, the ends of the type, and both sides of every joint, root, overflow and underflow; then
// `random_count` seeded points, spread over all magnitudes and gathered around those places. The caller frees `at`.
point_list choose_points(const subject *s, tg_dtype dtype, int random_count);

static inline double smallest_normal(tg_dtype dtype) { return dtype == TG_F32 ? FLT_MIN : DBL_MIN; }
static inline double largest_finite(tg_dtype dtype) { return dtype == TG_F32 ? FLT_MAX : DBL_MAX; }
static inline double epsilon_of(tg_dtype dtype) { return dtype == TG_F32 ? FLT_EPSILON : DBL_EPSILON; }

// The spacing of the type's numbers around x.
double ulp_of(long double x, tg_dtype dtype);
// x as the type holds it.
double rounded_to(tg_dtype dtype, double x);
