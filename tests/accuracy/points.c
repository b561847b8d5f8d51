#include "tests/accuracy/points.h"

#include <math.h>
#include <stdlib.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

// Sizes at which a function has a joint, or a kernel changes its method.
static const double JOINTS[] = {0, 0.25, M_LN2 / 2, 0.5, M_SQRT1_2, 0.75, 1,   M_SQRT2,
                                2, 3,    10,        15,  21,        86,   709, 0x1p60};

enum { MOST_LANDMARKS = 256, MOST_FIXED_POINTS = 1024 };

typedef struct {
  const subject *of;
  tg_dtype dtype;
  unsigned short random[3];
  double landmarks[MOST_LANDMARKS];
  int landmark_count;
  point_list list;
} chooser;

double ulp_of(long double x, tg_dtype dtype) {
  return ldexp(epsilon_of(dtype), ilogbl(fminl(fmaxl(fabsl(x), smallest_normal(dtype)), largest_finite(dtype))));
}

double rounded_to(tg_dtype dtype, double x) {
  return fabs(x) > largest_finite(dtype) ? x * INFINITY : dtype == TG_F32 ? (float)x : x;
}

static void add_point(chooser *c, double a, double b) {
  c->list.at[c->list.count++] = (point){{rounded_to(c->dtype, a), rounded_to(c->dtype, b)}};
}

static double uniform(chooser *c, double low, double high) {
  return low + (high - low) * (erand48(c->random) + 0x1p-48 * erand48(c->random));
}
static double either_sign(chooser *c, double x) { return erand48(c->random) < 0.5 ? -x : x; }
static double between_powers(chooser *c, int low, int high) {
  return either_sign(c, ldexp(uniform(c, 1, 2), (int)floor(uniform(c, low, high))));
}
static double tiniest(const chooser *c) { return smallest_normal(c->dtype) * epsilon_of(c->dtype); }
static double any_size(chooser *c) { return between_powers(c, ilogb(tiniest(c)), ilogb(largest_finite(c->dtype)) + 1); }

// ---- One argument ----

// Tells apart NaN, negligible, and normal or overflowing of either sign.
static int kind_at(const chooser *c, double x, int order) {
  const long double y = exact_derivative(&c->of->exact, (double[2]){x}, 0, order, smallest_normal(c->dtype));
  if (isnan(y)) return 3;
  return (y < 0 ? -1 : 1) * ((fabsl(y) >= smallest_normal(c->dtype)) + (fabsl(y) > largest_finite(c->dtype)));
}

// If the value or slope differs in kind at the two ends, which have one sign, notes a place where it changes.
static void find_edge(chooser *c, double near, double far, int order) {
  const int near_kind = kind_at(c, near, order);
  if (near_kind == kind_at(c, far, order)) return;
  for (;;) {
    const double geometric = copysign(sqrt(fabs(near)) * sqrt(fabs(far)), near);
    const double middle = rounded_to(c->dtype, far / near > 2 ? geometric : near + (far - near) / 2);
    if (middle == near || middle == far) break;
    *(kind_at(c, middle, order) == near_kind ? &near : &far) = middle;
  }
  c->landmarks[c->landmark_count++] = near;
}

static void find_landmarks(chooser *c) {
  const double smallest = smallest_normal(c->dtype), largest = largest_finite(c->dtype);
  const double fences[] = {tiniest(c), 0x1p-9, 0.9, 1.9, 2.6, 3.9, 4000.3, largest};
  for (int sign = -1; sign <= 1; sign += 2) {
    for (int i = 0; i < COUNT(JOINTS); i++) c->landmarks[c->landmark_count++] = sign * JOINTS[i];
    c->landmarks[c->landmark_count++] = sign * smallest;
    c->landmarks[c->landmark_count++] = sign * sqrt(largest);
    c->landmarks[c->landmark_count++] = sign * largest;
    // A function with a joint changes kind only there, at 0, or in its left tail.
    for (int i = 1; i < COUNT(fences) - (c->of->exact.unit_scale || c->of->has_no_slope); i++) {
      for (int order = 0; order <= 1; order++) find_edge(c, sign * fences[i - 1], sign * fences[i], order);
    }
  }
}

static double random_argument(chooser *c, int turn) {
  if (turn % 5 == 0) return any_size(c);
  if (turn % 5 == 1) return uniform(c, -4, 4);
  if (turn % 5 == 2) return between_powers(c, -6, 7);
  const double landmark = c->landmarks[(int)uniform(c, 0, c->landmark_count)];
  return landmark * (1 + between_powers(c, turn % 5 == 3 ? ilogb(epsilon_of(c->dtype)) : -10, -1));
}

static void choose_singles(chooser *c, int random_count) {
  find_landmarks(c);
  for (int i = 0; i < c->landmark_count; i++) {
    const double x = rounded_to(c->dtype, c->landmarks[i]), ulp = ulp_of(x, c->dtype);
    add_point(c, x - ulp, 0);
    add_point(c, x, 0);
    add_point(c, x + ulp, 0);
  }
  add_point(c, NAN, 0);
  for (int i = 0; i < random_count; i++) add_point(c, random_argument(c, i), 0);
}

// ---- Two arguments ----

static void add_random_pair(chooser *c, int turn) {
  const double a = turn % 2 ? any_size(c) : turn % 16 == 14 ? 1 + between_powers(c, -20, -1) : between_powers(c, -8, 8);
  const double whole_range = log(largest_finite(c->dtype));
  const double partners[] = {
      any_size(c),
      between_powers(c, -8, 4),
      round(uniform(c, -5, 5)),
      a * between_powers(c, -3, 3),                                         // of a like size
      a + uniform(c, -1, 1) * whole_range,                                  // so that e^(a - b) has any size
      uniform(c, -1, 1) * whole_range / log(fabs(a)),                       // and so that a^b has
      either_sign(c, uniform(c, 0.95, 1.05)) * whole_range / log(fabs(a)),  // or is about to leave the range
      (1 - fabs(between_powers(c, ilogb(epsilon_of(c->dtype)) + 2, -8))) * whole_range / log(fabs(a)),
      round(uniform(c, -1, 1) * whole_range / log(fabs(a))),
  };
  add_point(c, a, partners[turn % COUNT(partners)]);
}

static void choose_pairs(chooser *c, int random_count) {
  const double smallest = smallest_normal(c->dtype), largest = largest_finite(c->dtype);
  const double sizes[] = {0, tiniest(c), smallest, sqrt(smallest) / 3, 0.5, 1, 3, sqrt(largest) * 3, largest, INFINITY};
  for (int i = 0; i < 2 * COUNT(sizes); i++) {
    const double a = i % 2 ? -sizes[i / 2] : sizes[i / 2];
    for (int j = 0; j < 2 * COUNT(sizes); j++) add_point(c, a, j % 2 ? -sizes[j / 2] : sizes[j / 2]);
    add_point(c, a, NAN);
    add_point(c, NAN, a);
  }
  for (int i = 0; i < random_count; i++) add_random_pair(c, i);
}

point_list choose_points(const subject *s, tg_dtype dtype, int random_count) {
  chooser c = {s, dtype, {1, 2, 3}, .list.at = calloc((size_t)random_count + MOST_FIXED_POINTS, sizeof(point))};
  if (c.list.at) (s->binary ? choose_pairs : choose_singles)(&c, random_count);
  return c.list;
}
