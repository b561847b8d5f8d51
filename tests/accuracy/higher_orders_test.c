// Second and third derivatives against MPFR, at 0 and in the far tails too.
#include <criterion/criterion.h>

#include "tests/accuracy/measure.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

// The larger ones are near where e^(-x^2), e^(-x^2 / 2), e^(-2 x), e^-x or a low power of x leaves one of the types.
static const double SIZES[] = {0,   1e-30, 1e-9, 1e-4, 0.13, 0.6,   0.999, 1.001, 1.7,   4.3,
                               8.7, 9.5,   12.3, 20.7, 26.1, 37.1,  38.7,  77.3,  345.6, 695.3,
                               1e5, 3e7,   1e11, 1e25, 1e70, 1e100, 1e150, 1e300};
static const double PAIRED_SIZES[] = {1e-70, 1e-9, 0.3, 2, 37.3, 1e9, 1e70};

static double signed_size(tg_dtype dtype, const double *sizes, int i) {
  return rounded_to(dtype, i % 2 ? -sizes[i / 2] : sizes[i / 2]);
}

static void check_every_subject(tg_dtype dtype, double tolerance) {
  point singles[2 * COUNT(SIZES)], pairs[4 * COUNT(PAIRED_SIZES) * COUNT(PAIRED_SIZES)];
  for (int i = 0; i < COUNT(singles); i++) singles[i] = (point){{signed_size(dtype, SIZES, i)}};
  for (int i = 0, row = 2 * COUNT(PAIRED_SIZES); i < COUNT(pairs); i++) {
    pairs[i] = (point){{signed_size(dtype, PAIRED_SIZES, i / row), signed_size(dtype, PAIRED_SIZES, i % row)}};
  }
  for (int i = 0; i < subject_count(); i++) {
    const subject *s = subject_at(i);
    const point_list points = s->binary ? (point_list){pairs, COUNT(pairs)} : (point_list){singles, COUNT(singles)};
    for (int order = 2; order <= 3; order++) {
      const finding worst = measure_higher_order(s, dtype, order, points);
      cr_expect_leq(worst.error, tolerance, "%s, order %d: %s", s->name, order, describe_finding(&worst).text);
    }
  }
}

Test(higher_orders, hold_in_f32) { check_every_subject(TG_F32, 1e-5); }
Test(higher_orders, hold_in_f64) { check_every_subject(TG_F64, 1e-12); }

// 1 - tanh^2 x is right near 0, and is 0 in the tails.
static tg_tensor naive_tanh(tg_tensor x) { return tg_div(tg_sinh(x), tg_cosh(x)); }

Test(higher_orders, catch_a_lost_tail) {
  const subject naive = {"", naive_tanh, .exact.of_one = mpfr_tanh};
  cr_expect_leq(measure_higher_order(&naive, TG_F32, 2, (point_list){&(point){{0.5}}, 1}).error, 1e-5);
  cr_expect_gt(measure_higher_order(&naive, TG_F32, 2, (point_list){&(point){{12}}, 1}).error, 0.1);
}
