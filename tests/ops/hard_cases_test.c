// Inputs on which differentiation engines have gone wrong, with the right answers. Each runs on every instruction set,
// through the fast closures and through the recorded ones. Zeros and infinities must be exact.
#include "tests/support/expect.h"

TAPE_SUITE(hard_cases);

typedef struct {
  const double *values;
  int64_t count;
} numbers;

// The gradients are the derivatives, of the given order, of sum(result * upstream).
typedef struct {
  tg_dtype dtype;
  numbers inputs[2], value, gradients[2];
  numbers upstream;   // by default, ones
  tg_dims shapes[2];  // by default, rank 0 for one number and otherwise a vector
  bool second_order;
} hard_case;

static tg_tensor input_of(const hard_case *c, int i) {
  const tg_dims shape = c->shapes[i].count ? c->shapes[i] : c->inputs[i].count > 1 ? TG_DIMS(-1) : TG_NO_DIMS;
  return tg_variable_from(tensor_of(c->dtype, shape, c->inputs[i].values, c->inputs[i].count));
}

static void expect_numbers(const hard_case *c, const char *what, tg_tensor got, numbers expected) {
  const char *problem = compare_values(got, c->dtype == TG_F32 ? 1e-5 : 1e-12, expected.values, expected.count);
  cr_expect(!*problem, "%s: %s", what, problem);
  cr_expect_eq(tg_dtype_of(got), c->dtype, "%s", what);
}

static void check(tg_tensor (*expression)(tg_tensor x, tg_tensor y), const hard_case *c) {
  const int count = c->inputs[1].count ? 2 : 1;
  FOR_EACH_ISA {
    const tg_tensor in[] = {input_of(c, 0), count == 2 ? input_of(c, 1) : TG_NONE};
    tg_tensor result = expression(in[0], in[1]);
    expect_numbers(c, "value", result, c->value);
    if (c->upstream.count) {
      result = tg_mul(result, tensor_of(c->dtype, tg_shape(result), c->upstream.values, c->upstream.count));
    }
    const tg_tensor loss = tg_sum(c->second_order ? tg_derivative(tg_sum(result), in[0]) : result);
    tg_backward(loss);
    for (int i = 0; i < count; i++) {
      expect_numbers(c, "tg_backward", tg_grad(in[i]), c->gradients[i]);
      expect_numbers(c, "tg_derivative", tg_derivative(loss, in[i]), c->gradients[i]);
    }
  }
}

#define OF(...) \
  { DOUBLES(__VA_ARGS__) }
#define HARD_CASE(name, expression, ...)                                                       \
  static tg_tensor name##_expression(tg_tensor x, tg_tensor y) { return (void)y, expression; } \
  Test(hard_cases, name) { check(name##_expression, &(const hard_case){__VA_ARGS__}); }

static tg_tensor added_to_itself(tg_tensor x) { return tg_add(x, x); }

HARD_CASE(asinh_huge, tg_asinh(x), TG_F32, .inputs = {OF(1e22)}, .value = OF(51.350018), .gradients = {OF(1e-22)})
HARD_CASE(asinh_negative, tg_asinh(x), TG_F32, .inputs = {OF(-10000)}, .value = OF(-9.903487),
          .gradients = {OF(0.0001)})
HARD_CASE(tanh_tail, tg_tanh(x), TG_F32, .inputs = {OF(10)}, .value = OF(1), .gradients = {OF(8.244615e-09)})
HARD_CASE(expm1_tail, tg_expm1(x), TG_F64, .inputs = {OF(-40)}, .value = OF(-1),
          .gradients = {OF(4.248354255291589e-18)})
HARD_CASE(softplus_large, tg_softplus(x), TG_F32, .inputs = {OF(100)}, .value = OF(100), .gradients = {OF(1)})
HARD_CASE(elu_large, tg_elu(x, 1), TG_F32, .inputs = {OF(100)}, .value = OF(100), .gradients = {OF(1)})
HARD_CASE(silu_tail, tg_silu(x), TG_F64, .inputs = {OF(-709)}, .value = OF(-8.62697552192007e-306),
          .gradients = {OF(-8.614807714413836e-306)})
HARD_CASE(gelu_tanh_large, tg_gelu_tanh(x), TG_F32, .inputs = {OF(12)}, .value = OF(12), .gradients = {OF(1)})
HARD_CASE(erf_zero, tg_erf(x), TG_F32, .inputs = {OF(0)}, .value = OF(0), .gradients = {OF(1.1283792)})
HARD_CASE(sqrt_subnormal, tg_sqrt(x), TG_F64, .inputs = {OF(5e-324)}, .value = OF(2.2227587494850775e-162),
          .gradients = {OF(2.2494568972715982e161)})
HARD_CASE(div_tiny_huge, tg_div(x, y), TG_F32, .inputs = {OF(1e-30, 1e30), OF(1e-30, 1e30)}, .value = OF(1, 1),
          .gradients = {OF(1e30, 1e-30), OF(-1e30, -1e-30)})
HARD_CASE(pow_zero_base, tg_pow(x, y), TG_F32, .inputs = {OF(0), OF(1)}, .value = OF(0), .gradients = {OF(1), OF(0)})
HARD_CASE(hypot_equal, tg_hypot(x, y), TG_F64, .inputs = {OF(1), OF(1)}, .value = OF(1.4142135623730951),
          .gradients = {OF(0.7071067811865476), OF(0.7071067811865476)})
HARD_CASE(logaddexp_neginf, tg_logaddexp(tg_logaddexp(x, y), tg_full(t, TG_F32, TG_NO_DIMS, 2)), TG_F32,
          .inputs = {OF(-INFINITY), OF(-INFINITY)}, .value = OF(2), .gradients = {OF(0), OF(0)})
HARD_CASE(maximum_tie, tg_maximum(x, y), TG_F32, .inputs = {OF(1), OF(1)}, .value = OF(1),
          .gradients = {OF(0.5), OF(0.5)})
HARD_CASE(prod_zero, tg_prod(x), TG_F32, .inputs = {OF(3, 0)}, .value = OF(0), .gradients = {OF(0, 3)})
HARD_CASE(max_ties, tg_max(x), TG_F32, .inputs = {OF(2, 2, 1)}, .value = OF(2), .gradients = {OF(0.5, 0.5, 0)})
HARD_CASE(norm_zero, tg_norm(x), TG_F32, .inputs = {OF(0, 0)}, .value = OF(0), .gradients = {OF(0, 0)})
HARD_CASE(norm_huge, tg_norm(x), TG_F32, .inputs = {OF(3e30, 4e30)}, .value = OF(5e30),
          .gradients = {OF(0.59999996, 0.8)})
HARD_CASE(logsumexp_neginf, tg_logsumexp(x), TG_F32, .inputs = {OF(-INFINITY, -INFINITY)}, .value = OF(-INFINITY),
          .gradients = {OF(0, 0)})
HARD_CASE(log_softmax_spread, tg_log_softmax(x, 0), TG_F32, .inputs = {OF(0, 1000)}, .value = OF(-1000, 0),
          .gradients = {OF(1, -1)})
HARD_CASE(softmax_all_masked, tg_softmax(x, 0), TG_F32, .inputs = {OF(-INFINITY, -INFINITY)}, .value = OF(0, 0),
          .gradients = {OF(0, 0)}, .upstream = OF(1, 0))
HARD_CASE(bce_logit_zero, tg_bce_with_logits(x, tg_detach(x)), TG_F32, .inputs = {OF(0)}, .value = OF(0.6931472),
          .gradients = {OF(0.5)})
HARD_CASE(layernorm_huge, tg_layer_norm(x, TG_NONE, TG_NONE, 1e-5), TG_F32, .inputs = {OF(-2e30, -1e30, 1e30, 2e30)},
          .value = OF(-1.264911, -0.6324555, 0.6324555, 1.264911),
          .gradients = {OF(-2.8460498e-31, 4.110961e-31, -9.486833e-32, -3.1622776e-32)}, .upstream = OF(0, 1, 0, 0))
HARD_CASE(where_dead_branch, tg_where(tg_gt_scalar(x, 0), tg_sqrt(x), x), TG_F32, .inputs = {OF(-1)}, .value = OF(-1),
          .gradients = {OF(1)})
HARD_CASE(broadcast_add, tg_add(x, y), TG_F32, .inputs = {OF(1, 2), OF(10, 20, 30)},
          .value = OF(11, 21, 31, 12, 22, 32), .gradients = {OF(6, 15), OF(5, 7, 9)}, .upstream = OF(1, 2, 3, 4, 5, 6),
          .shapes = {{2, {2, 1}}, {2, {1, 3}}})
HARD_CASE(gather_repeat, tg_gather(x, 0, VECTOR(TG_I64, 0, 0)), TG_F32, .inputs = {OF(5, 7)}, .value = OF(5, 5),
          .gradients = {OF(3, 0)}, .upstream = OF(1, 2))
HARD_CASE(reused_node, added_to_itself(tg_mul(x, x)), TG_F64, .inputs = {OF(3)}, .value = OF(18), .gradients = {OF(12)})
HARD_CASE(logsigmoid_second, tg_log_sigmoid(x), TG_F64, .inputs = {OF(40)}, .value = OF(-4.248354255291589e-18),
          .gradients = {OF(-4.248354255291589e-18)}, .second_order = true)
HARD_CASE(hessian_at_minimum, tg_square(tg_sin(x)), TG_F64, .inputs = {OF(0)}, .value = OF(0), .gradients = {OF(2)},
          .second_order = true)
HARD_CASE(log_of_dead_relu, tg_log10(tg_relu(x)), TG_F64, .inputs = {OF(-1)}, .value = OF(-INFINITY),
          .gradients = {OF(0)})
HARD_CASE(acosh_second_at_edge, tg_acosh(x), TG_F64, .inputs = {OF(1)}, .value = OF(0), .gradients = {OF(-INFINITY)},
          .second_order = true)
