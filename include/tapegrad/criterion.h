// One-line gradient assertions for Criterion tests. tapegrad.h does not include this; link with -lcriterion.
//
//   Test(gradients, loss) { ...; tg_assert_tape(loss); }
//
// Each passes only for TG_CHECK_PASSED, and otherwise prints the report's message. As in Criterion, an `assert` ends
// the test and an `expect` lets it go on.
#pragma once

#include <criterion/criterion.h>

#include "tapegrad/check.h"

#ifdef __cplusplus
#define TG_CHECK_DEFAULTS (tg_check_options{})
#else
#define TG_CHECK_DEFAULTS ((tg_check_options){0})
#endif

#define TG_CRITERION_VERDICT(assertion, expected, ...)                                           \
  do {                                                                                           \
    const tg_check_report tg_report = (__VA_ARGS__);                                             \
    assertion(tg_report.verdict == (expected), "the gradient check gave %s, not %s: %s",         \
              tg_verdict_name(tg_report.verdict), tg_verdict_name(expected), tg_report.message); \
  } while (0)

// For any report, and so for any options:  tg_expect_verdict(TG_CHECK_FAILED, tg_check_tape(y, options));
#define tg_assert_verdict(expected, ...) TG_CRITERION_VERDICT(cr_assert, expected, __VA_ARGS__)
#define tg_expect_verdict(expected, ...) TG_CRITERION_VERDICT(cr_expect, expected, __VA_ARGS__)
#define tg_assert_passed(...) tg_assert_verdict(TG_CHECK_PASSED, __VA_ARGS__)
#define tg_expect_passed(...) tg_expect_verdict(TG_CHECK_PASSED, __VA_ARGS__)

// The three checks, with their arguments but for the options.
#define tg_assert_tape(...) tg_assert_passed(tg_check_tape(__VA_ARGS__, TG_CHECK_DEFAULTS))
#define tg_expect_tape(...) tg_expect_passed(tg_check_tape(__VA_ARGS__, TG_CHECK_DEFAULTS))
#define tg_assert_function(...) tg_assert_passed(tg_check_function(__VA_ARGS__, TG_CHECK_DEFAULTS))
#define tg_expect_function(...) tg_expect_passed(tg_check_function(__VA_ARGS__, TG_CHECK_DEFAULTS))
#define tg_assert_kernel(...) tg_assert_passed(tg_check_kernel(__VA_ARGS__, TG_CHECK_DEFAULTS))
#define tg_expect_kernel(...) tg_expect_passed(tg_check_kernel(__VA_ARGS__, TG_CHECK_DEFAULTS))
