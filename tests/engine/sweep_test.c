// tg_backward and the sums of gradients, against closed forms.
#include "tests/support/expect.h"

TAPE_SUITE(sweep);

Test(sweep, logarithms_and_the_reciprocal) {
  FOR_EACH_ISA {
    const tg_tensor x = tg_variable_from(VECTOR(TG_F64, 2, 2, 2, 2));
    const tg_tensor terms[] = {tg_log10(x), tg_log2(x), tg_log1p(x), tg_reciprocal(x)};
    for (int i = 0; i < 4; i++) tg_backward(tg_select(terms[i], 0, i));
    EXPECT_CLOSE(tg_grad(x), 1e-15, 1 / (2 * log(10)), 1 / (2 * log(2)), 1.0 / 3, -0.25);
  }
}

Test(sweep, sums_add_up_until_they_are_cleared) {
  const tg_tensor x = tg_scalar_variable(t, 3), unused = tg_scalar_variable(t, 1);
  const tg_tensor square = tg_mul(x, x), loss = tg_add(square, square);
  tg_backward(loss);
  const tg_tensor first = tg_grad(x);
  tg_backward(loss);
  EXPECT_VALUES(first, 12);
  EXPECT_VALUES(tg_grad(x), 24);
  EXPECT_VALUES(tg_grad(unused), 0);
  tg_set_grad(x, tg_full(t, TG_F32, TG_NO_DIMS, 5));
  tg_backward(x);
  EXPECT_VALUES(tg_grad(x), 6);
  EXPECT_ERROR(tg_set_grad(x, VECTOR(TG_F64, 1, 2)), TG_ERROR_SHAPE, "[2]");
  tg_zero_grad(t);
  EXPECT_VALUES(tg_grad(x), 0);
}

Test(sweep, an_input_used_twice_gets_both_gradients) {
  const tg_tensor x = tg_variable_from(TENSOR(TG_F32, TG_DIMS(2, 2), 1, 2, 3, 4));
  tg_backward(tg_sum(tg_add(tg_matmul(x, x), tg_add(tg_mul(x, x), tg_add(x, x)))));
  EXPECT_VALUES(tg_grad(x), 7 + 2 + 2, 11 + 4 + 2, 9 + 6 + 2, 13 + 8 + 2);
}

Test(sweep, scalars_and_tensors_mix) {
  const tg_tensor a = tg_scalar_variable(t, 2), v = tg_variable_from(VECTOR(TG_F64, 1, 2));
  const tg_tensor square = tg_mul(a, a), total = tg_sum(tg_mul(v, square));     // 3 a^2
  tg_backward(tg_sub(tg_div(total, a), tg_mul(tg_exp(tg_sub(a, a)), square)));  // 3 a - a^2
  EXPECT_VALUES(tg_grad(a), -1);
  EXPECT_VALUES(tg_grad(v), 2, 2);
}

// Shape [1] takes the vector loops, and rank 0 the same rule on one element.
Test(sweep, scalar_arithmetic_matches_the_vector_rules) {
  static const double VALUES[] = {0, -0.0, 1.5, -3, 1e-310, 1e300, INFINITY, NAN};
  tg_tensor (*const functions[])(tg_tensor, tg_tensor) = {tg_add, tg_sub, tg_mul, tg_div};
  for (int i = 0; i < 4 * 8 * 8 * 8; i++) {
    tg_tensor found[2];
    for (int way = 0; way < 2; way++) {
      const tg_dims shape = {way == 0, {1}};
      const tg_tensor a = tg_variable(t, TG_F64, shape, &VALUES[i % 8]),
                      b = tg_variable(t, TG_F64, shape, &VALUES[i / 8 % 8]);
      const tg_tensor y = functions[i / 512](a, b);
      tg_backward(tg_mul_scalar(y, VALUES[i / 64 % 8]));
      found[way] = tg_reshape(tg_stack((const tg_tensor[]){y, tg_grad(a), tg_grad(b)}, 3, 0), TG_DIMS(3));
    }
    EXPECT_SAME(found[1], found[0], 0);
  }
}

Test(sweep, a_constant_factor_of_zero_stops_infinite_slopes) {
  const tg_tensor x = tg_scalar_variable(t, 0), y = tg_scalar_variable(t, 0);
  tg_backward(tg_mul_scalar(tg_add(tg_mul_scalar(x, INFINITY), tg_scalar_div(1, y)), 0));
  EXPECT_VALUES(tg_grad(x), 0);
  EXPECT_VALUES(tg_grad(y), 0);
}

// Fan-out, a square, a constant branch, an inner node that is also used elsewhere, and more nodes than one run holds.
static tg_tensor elementwise_web(tg_tensor x, tg_tensor w, tg_tensor *inner) {
  *inner = tg_mul(tg_tanh(x), w);
  tg_tensor y = tg_add(tg_mul(*inner, *inner), tg_exp(tg_detach(x)));
  tg_sin(y);
  for (int i = 0; i < 12; i++) y = tg_sub(tg_mul_scalar(tg_sin(y), 0.9), i % 2 ? x : *inner);
  return tg_add(tg_sum(tg_square(y)), tg_sum(*inner));
}

// Large tensors are swept by blocks, and small ones node by node.
Test(sweep, a_large_elementwise_run_matches_its_small_pieces) {
  enum { PIECES = 5, PIECE = 8001 };
  for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
    const tg_tensor x = tg_variable_from(tg_normal(t, dtype, TG_DIMS(PIECES, PIECE), 0, 1));
    const tg_tensor w = tg_variable_from(tg_normal(t, dtype, TG_DIMS(PIECES, PIECE), 0, 1));
    tg_tensor inner;
    const tg_tensor loss = elementwise_web(x, w, &inner);
    tg_backward(loss);
    tg_tape_set_recording(t, false);
    const tg_tensor by_inner = tg_derivative(loss, inner);
    tg_tensor both[2];
    tg_vjp(loss, tg_full(t, dtype, TG_NO_DIMS, 1), (const tg_tensor[]){inner, x}, 2, both);
    tg_tape_set_recording(t, true);
    EXPECT_SAME(both[0], by_inner, 0);
    EXPECT_SAME(both[1], tg_grad(x), 0);
    for (int i = 0; i < PIECES; i++) {
      const tg_tensor x_piece = tg_variable_from(tg_select(x, 0, i)), w_piece = tg_variable_from(tg_select(w, 0, i));
      const tg_tensor small = elementwise_web(x_piece, w_piece, &inner);
      tg_backward(small);
      EXPECT_SAME(tg_select(tg_grad(x), 0, i), tg_grad(x_piece), 0);
      EXPECT_SAME(tg_select(tg_grad(w), 0, i), tg_grad(w_piece), 0);
      EXPECT_SAME(tg_select(by_inner, 0, i), tg_derivative(small, inner), 1e-5);
    }
  }
}

// With u = w x: the sum of (u + u) + (x - (sinh u + gelu w)), where add and sub hand one adjoint to several nodes.
Test(sweep, a_large_run_may_start_at_a_sum_or_a_mean) {
  enum { COUNT = 40001 };
  for (int variant = 0; variant < 8; variant++) {
    const tg_dtype dtype = variant & 1 ? TG_F64 : TG_F32;
    const bool averages = variant & 2;
    const tg_tensor x = tg_variable_from(tg_uniform(t, dtype, TG_DIMS(COUNT, 1), -1, 1));
    const tg_tensor w = tg_variable_from(tg_uniform(t, dtype, TG_DIMS(COUNT, 1), -1, 1)), u = tg_mul(w, x);
    tg_tensor terms = tg_add(tg_add(u, u), tg_sub(x, tg_add(tg_sinh(u), tg_gelu(w))));
    if (variant & 4) terms = tg_mean_over(tg_sum_over(terms, TG_DIMS(1), true), TG_DIMS(1), true);
    tg_backward(tg_mul_scalar(averages ? tg_mean(terms) : tg_sum(terms), averages ? 3 * COUNT : 3));
    const tg_tensor by_x = tg_grad(x), by_w = tg_grad(w);
    double worst = 0;
    for (int i = 0; i < COUNT; i++) {
      const double a = value_at(x, i), b = value_at(w, i), by_u = 2 - cosh(a * b);
      const double gelu_slope = erfc(-b / sqrt(2)) / 2 + b * exp(-b * b / 2) / sqrt(2 * M_PI);
      worst = fmax(
          worst, fabs(value_at(by_x, i) - 3 * (by_u * b + 1)) + fabs(value_at(by_w, i) - 3 * (by_u * a - gelu_slope)));
    }
    cr_expect_lt(worst, dtype == TG_F64 ? 1e-13 : 1e-5, "variant %d", variant);
    cr_expect(isfinite(tg_item(tg_sum(tg_add(by_x, by_w)))));
  }
}

Test(sweep, the_loss_is_checked) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2));
  EXPECT_ERROR(tg_backward(x), TG_ERROR_SHAPE, "not one element");
  EXPECT_ERROR(tg_backward(tg_sum(tg_detach(x))), TG_ERROR_ARGUMENT, "constant");
  EXPECT_ERROR(tg_grad(tg_neg(x)), TG_ERROR_ARGUMENT, "tg_derivative");
}

Test(sweep, an_overwritten_value_is_stale_and_no_sum_changes) {
  const tg_tensor w = tg_param("w", VECTOR(TG_F32, 1, 2)), x = tg_variable_from(VECTOR(TG_F32, 3, 4));
  const tg_tensor readers[] = {w, tg_reshape(w, TG_DIMS(1, 2)), tg_detach(w)};
  tg_tensor losses[3];
  for (int i = 0; i < 3; i++) losses[i] = tg_add(tg_sum(tg_mul(readers[i], x)), tg_sum(x));
  tg_assign(w, VECTOR(TG_F32, 5, 6));
  for (int i = 0; i < 3; i++) {
    EXPECT_ERROR(tg_backward(losses[i]), TG_ERROR_STALE, "\"w\"");
    EXPECT_ERROR(tg_derivative(losses[i], x), TG_ERROR_STALE, "overwritten");
  }
  EXPECT_VALUES(tg_grad(x), 0, 0);
  tg_backward(tg_sum(tg_mul(w, x)));
  EXPECT_VALUES(tg_grad(x), 5, 6);
}

Test(sweep, an_overwritten_scalar_is_stale) {
  const tg_tensor x = tg_scalar_variable(t, 2), square = tg_mul(x, x);
  tg_assign(x, square);
  EXPECT_ERROR(tg_backward(square), TG_ERROR_STALE, "overwritten");
}

Test(sweep, a_chain_of_five_million_operations) {
  enum { LENGTH = 5000000 };
  const tg_tensor x = tg_scalar_variable(t, 1), factor = tg_full(t, TG_F64, TG_NO_DIMS, 1 + 0x1p-22);
  tg_tensor y = x;
  for (int i = 0; i < LENGTH; i++) y = tg_mul(y, factor);
  tg_backward(y);
  EXPECT_CLOSE(tg_grad(x), 1e-9, exp(LENGTH * log1p(0x1p-22)));
}
