// Values and slopes against MPFR, over the whole range of each type.
#include <criterion/criterion.h>
#include <math.h>

#include "ops/rule/rule.h"
#include "tests/accuracy/measure.h"

enum { RANDOM_POINTS = 400 };

static void check_every_subject(tg_dtype dtype) {
  for (int i = 0; i < subject_count(); i++) {
    const subject *s = subject_at(i);
    const accuracy found = measure_accuracy(s, dtype, RANDOM_POINTS);
    cr_expect_leq(found.value.error, VALUE_ULPS, "%s, value: %s", s->name, describe_finding(&found.value).text);
    cr_expect_leq(found.slope.error, SLOPE_ULPS, "%s, slope: %s", s->name, describe_finding(&found.slope).text);
    cr_expect_gt(found.value.checked, RANDOM_POINTS / 8, "%s", s->name);
  }
}

Test(bounds, hold_in_f32) { check_every_subject(TG_F32); }
Test(bounds, hold_in_f64) { check_every_subject(TG_F64); }

Test(bounds, cover_every_public_operation_of_one_argument) {
  for (int i = 0; i < tgi_operation_count(); i++) {
    const operation *op = tgi_operation_at(i);
    if (!op->elementwise || !op->backward || op->internal) continue;
    cr_expect(op->elementwise->arity - op->elementwise->parameters > 1 || find_subject(op->name),
              "%s is not in tests/accuracy/subjects.c", op->name);
  }
}

// The value at the numbers nearest to `centre`, and ever further from it, with no allowance for its conditioning.
static void expect_accurate_around(const char *name, double centre) {
  const subject *s = find_subject(name);
  tg_tape *tape = tg_tape_new();
  for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
    for (int i = -48; i <= 48; i++) {
      const double distance = ulp_of(centre, dtype) * (abs(i) < 4 ? i : copysign(exp2(abs(i) - 2), i));
      if (fabs(distance) > 0.5) continue;
      const double x[2] = {rounded_to(dtype, centre + distance)};
      const long double expected = exact_derivative(&s->exact, x, 0, 0, 0);
      const double got = tg_item(s->unary(tg_full(tape, dtype, TG_NO_DIMS, x[0])));
      cr_expect(got == expected || (isnan(got) && isnan(expected)) ||
                    fabsl(got - expected) <= VALUE_ULPS * ulp_of(expected, dtype),
                "%s(%.17g) in %s is %.17g, not %.17Lg", name, x[0], tg_dtype_name(dtype), got, expected);
    }
  }
  tg_tape_free(tape);
}

Test(bounds, hold_at_roots) {
  const double of_lgamma[] = {1,
                              2,
                              -2.4570247382208006,
                              -2.7476826467274127,
                              -3.14358088834998,
                              -3.955294284858598,
                              -4.039361839740537,
                              -7.999975197095821};
  for (int i = 0; i < 8; i++) expect_accurate_around("lgamma", of_lgamma[i]);
  // These multiples of pi / 2 are unusually near to a float.
  const int quarters[] = {1, 2, 3, 6, 161, 322, 33433};
  for (int i = 0; i < 14; i++) expect_accurate_around(i % 2 ? "sin" : "cos", quarters[i >> 1] * M_PI_2);
}

Test(bounds, hold_for_erfinv_near_1) { expect_accurate_around("erfinv", 1); }

static tg_tensor naive_expm1(tg_tensor x) { return tg_sub_scalar(tg_exp(x), 1); }
static tg_tensor naive_sinh(tg_tensor x) { return tg_mul_scalar(tg_sub(tg_expm1(x), tg_expm1(tg_neg(x))), 0.5); }

Test(bounds, catch_cancellation_and_early_overflow) {
  const accuracy cancels = measure_accuracy(&(subject){"", naive_expm1, .exact.of_one = mpfr_expm1}, TG_F32, 50);
  cr_expect_gt(cancels.value.error, 1e6);
  cr_expect_leq(cancels.slope.error, SLOPE_ULPS);
  const accuracy overflows = measure_accuracy(&(subject){"", naive_sinh, .exact.of_one = mpfr_sinh}, TG_F64, 50);
  cr_expect(isinf(overflows.value.got) && overflows.value.error > VALUE_ULPS);
}

Test(bounds, the_continued_fraction_is_erfc) {
  const exact_function ours = {.formula = exact_erfc_tail}, theirs = {mpfr_erfc};
  for (int order = 0; order <= 3; order++) {
    for (int size = 6; size <= 26; size += 10) {
      const double x[2] = {size};
      const long double ratio =
          exact_derivative(&ours, x, 0, order, DBL_MIN) / exact_derivative(&theirs, x, 0, order, DBL_MIN);
      cr_expect_leq(fabsl(ratio - 1), 0x1p-63L, "order %d at %d", order, size);  // the epsilon of 80-bit floats
    }
  }
}
