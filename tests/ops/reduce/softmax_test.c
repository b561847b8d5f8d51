// The softmax family on confident, masked, huge and invalid rows.
#include "tests/support/both_sweeps.h"

TAPE_SUITE(softmax);

// p = (1 - small, small), where 1 - small rounds to 1.
Test(softmax, a_confident_row_keeps_its_digits) {
  const double small = 1 / (1 + exp(60));
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = VARIABLE(dtype, 1000, 940), first = VECTOR(dtype, 1, 0);
    const double tolerance = close_in(dtype);
    EXPECT_CLOSE(tg_softmax(x, 0), tolerance, 1, small);
    EXPECT_GRADIENT(tg_softmax(x, 0), first, x, tolerance, small, -small);
    EXPECT_CLOSE(tg_log_softmax(x, 0), tolerance, -small, -60);
    EXPECT_GRADIENT(tg_log_softmax(x, 0), first, x, tolerance, small, -small);
    EXPECT_GRADIENT(tg_logsumexp(x), TG_NONE, x, tolerance, 1, small);
    EXPECT_CLOSE(tg_hessian(tg_logsumexp(x), x), tolerance, small, -small, -small, small);
    EXPECT_CLOSE(tg_hessian(tg_select(tg_log_softmax(x, 0), 0, 0), x), tolerance, -small, small, small, -small);
    EXPECT_CLOSE(tg_logsumexp(VECTOR(dtype, 0, -60)), tolerance, small);
  }
}

Test(softmax, huge_values_do_not_overflow) {
  FOR_EACH_REAL(dtype) {
    const double big = dtype == TG_F64 ? 0x1p1023 : 0x1p127;
    const tg_tensor x = VARIABLE(dtype, big, -big, big), spread = VARIABLE(dtype, 0, 1000);
    EXPECT_VALUES(tg_softmax(x, 0), 0.5, 0, 0.5);
    EXPECT_VALUES(tg_logsumexp(x), big);
    EXPECT_GRADIENT(tg_logsumexp(x), TG_NONE, x, 0, 0.5, 0, 0.5);
    EXPECT_CLOSE(tg_log_softmax(x, 0), close_in(dtype), -M_LN2, -INFINITY, -M_LN2);
    EXPECT_VALUES(tg_log_softmax(spread, 0), -1000, 0);
    EXPECT_GRADIENT(tg_log_softmax(spread, 0), TG_NONE, spread, 0, 1, -1);
  }
}

Test(softmax, masked_elements_and_rows_get_no_gradient) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x =
        tg_variable_from(TENSOR(dtype, TG_DIMS(2, 3), -INFINITY, -INFINITY, -INFINITY, 3, -INFINITY, 3));
    const tg_tensor upstream = TENSOR(dtype, TG_DIMS(2, 3), 1, 2, 3, 4, 0, 0), p = tg_softmax(x, 1);
    EXPECT_VALUES(p, 0, 0, 0, 0.5, 0, 0.5);
    EXPECT_GRADIENT(p, upstream, x, 0, 0, 0, 0, 1, 0, -1);
    EXPECT_CLOSE(tg_log_softmax(x, 1), close_in(dtype), -INFINITY, -INFINITY, -INFINITY, -M_LN2, -INFINITY, -M_LN2);
    EXPECT_GRADIENT(tg_log_softmax(x, 1), upstream, x, close_in(dtype), 0, 0, 0, 2, 0, -2);
    const tg_tensor total = tg_logsumexp_over(x, TG_DIMS(1), false);
    EXPECT_CLOSE(total, close_in(dtype), -INFINITY, 3 + M_LN2);
    EXPECT_GRADIENT(total, TG_NONE, x, 0, 0, 0, 0, 0.5, 0, 0.5);
    EXPECT_VALUES(tg_hvp(tg_sum(total), x, upstream), 0, 0, 0, 1, 0, -1);
  }
}

Test(softmax, inf_and_nan_spoil_only_their_row) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor x = TENSOR(dtype, TG_DIMS(4, 2), INFINITY, 1, -INFINITY, NAN, INFINITY, NAN, 7, 7);
    EXPECT_VALUES(tg_softmax(x, 1), NAN, NAN, NAN, NAN, NAN, NAN, 0.5, 0.5);
    EXPECT_CLOSE(tg_log_softmax(x, 1), close_in(dtype), NAN, NAN, NAN, NAN, NAN, NAN, -M_LN2, -M_LN2);
    EXPECT_CLOSE(tg_logsumexp_over(x, TG_DIMS(1), false), close_in(dtype), INFINITY, NAN, NAN, 7 + M_LN2);
  }
}

// e^x for x = ln 1, ln 2, ... sums to n (n + 1) / 2.
Test(softmax, long_rows_sum_to_one) {
  const double count = 50001;
  const tg_tensor numbers = tg_arange(t, TG_F64, 1, count + 1, 1);
  FOR_EACH_REAL(dtype) {
    const tg_tensor p = tg_softmax(tg_cast(tg_log(numbers), dtype), 0);
    EXPECT_SAME(p, tg_div_scalar(numbers, count * (count + 1) / 2), 2 * close_in(dtype));
    EXPECT_CLOSE(tg_sum(p), close_in(dtype), 1);
  }
}

Test(softmax, a_running_logsumexp_holds_at_any_length_and_size) {
  const tg_tensor counts = tg_arange(t, TG_F64, 1, 10002, 1);
  FOR_EACH_REAL(dtype) {
    EXPECT_SAME(tg_logcumsumexp(tg_zeros(t, dtype, TG_DIMS(10001), NULL), 0), tg_log(counts), close_in(dtype));
    const tg_tensor x = VARIABLE(dtype, -1e30, -INFINITY, 0, 0, 1e30), y = tg_logcumsumexp(x, -1);
    EXPECT_CLOSE(y, close_in(dtype), -1e30, -1e30, 0, M_LN2, 1e30);
    EXPECT_GRADIENT(y, TG_NONE, x, close_in(dtype), 2, 0, 1.5, 0.5, 1);
    EXPECT_VALUES(tg_logcumsumexp(VECTOR(dtype, -INFINITY, -INFINITY, INFINITY, INFINITY, NAN, 0), 0), -INFINITY,
                  -INFINITY, INFINITY, INFINITY, NAN, NAN);
  }
  EXPECT_VALUES(tg_logcumsumexp(tg_full(t, TG_U8, TG_NO_DIMS, 3), 0), 3);
  EXPECT_SHAPE(tg_logcumsumexp(tg_zeros(t, TG_F32, TG_DIMS(2, 0), NULL), 1), TG_DIMS(2, 0));
  EXPECT_ERROR(tg_logcumsumexp(counts, 1), TG_ERROR_SHAPE, "logcumsumexp: axis 1");
}
