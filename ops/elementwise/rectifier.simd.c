// Activations with a joint. There the slope is PyTorch's: that of the left side at 0, and of the outer side elsewhere.
#include "ops/rule/elementwise.h"

#define SELU_SCALE 1.0507009873554804934193349852946
#define SELU_SCALED_ALPHA 1.7580993408473768599402175208123

// `left` up to 0, and `right` beyond.
INLINE vec joined(vec x, vec left, vec right) { return v_where(v_le(x, v_number(0)), left, right); }

// d/dx max(x, 0) = 1 for x > 0, else 0
INLINE vec relu_value(vec x) { return joined(x, v_number(0), x); }
INLINE vec relu_grad(vec grad, vec x, vec y) { return joined(x, v_number(0), grad); }
RULE(relu_rule)(const call *k) { unary_applied(k, relu_value, relu_grad); }

// Between 0 and 6, d/dx x = 1
INLINE vec relu6_value(vec x) { return v_where(v_ge(x, v_number(6)), v_number(6), relu_value(x)); }
INLINE vec relu6_grad(vec grad, vec x, vec y) {
  return v_where(v_ge(x, v_number(6)), v_number(0), relu_grad(grad, x, y));
}
RULE(relu6_rule)(const call *k) { unary_applied(k, relu6_value, relu6_grad); }

// Up to 0, d(a x) = a dx + x da. Only prelu learns a, so for leaky_relu an a of 0 is a flat piece.
INLINE vec leaky_value(vec x, vec a) { return joined(x, v_mul(a, x), x); }
INLINE vec leaky_grad(vec grad, vec x, vec a, vec y) { return joined(x, v_mul_or_zero(grad, a), grad); }
INLINE vec prelu_grad_x(vec grad, vec x, vec a, vec y) { return joined(x, v_mul(grad, a), grad); }
INLINE vec prelu_grad_a(vec grad, vec x, vec a, vec y) { return joined(x, v_mul(grad, x), v_number(0)); }
RULE(leaky_relu_rule)(const call *k) { binary_applied(k, leaky_value, leaky_grad, NULL); }
RULE(prelu_rule)(const call *k) { binary_applied(k, leaky_value, prelu_grad_x, prelu_grad_a); }

// Up to 0, d/dx alpha (e^x - 1) = alpha e^x
INLINE vec elu_value(vec x, vec alpha) { return joined(x, v_mul(alpha, v_expm1(x)), x); }
INLINE vec elu_slope(vec x, vec alpha, vec y) { return joined(x, v_mul(alpha, v_exp(x)), v_number(1)); }
RULE(elu_rule)(const call *k) { binary(k, elu_value, elu_slope, NULL); }

// Up to 0, d/dx alpha (e^(x / alpha) - 1) = e^(x / alpha)
INLINE vec celu_slope(vec x, vec alpha, vec y) { return joined(x, v_exp_quotient(x, alpha), v_number(1)); }
RULE(celu_rule)(const call *k) { binary(k, v_celu, celu_slope, NULL); }

// selu(x) = scale elu(x, alpha), with the two constants that keep a mean of 0 and a variance of 1
INLINE vec selu_value(vec x) {
  return joined(x, v_mul(v_number(SELU_SCALED_ALPHA), v_expm1(x)), v_mul(v_number(SELU_SCALE), x));
}
INLINE vec selu_slope(vec x, vec y) {
  return joined(x, v_mul(v_number(SELU_SCALED_ALPHA), v_exp(x)), v_number(SELU_SCALE));
}
RULE(selu_rule)(const call *k) { unary(k, selu_value, selu_slope); }

// `middle` strictly between -edge and edge.
INLINE vec three_pieces(vec x, double edge, vec left, vec middle, vec right) {
  return v_where(v_le(x, v_number(-edge)), left, v_where(v_ge(x, v_number(edge)), right, middle));
}

// Between -1 and 1, d/dx x = 1
INLINE vec hardtanh_value(vec x) { return three_pieces(x, 1, v_number(-1), x, v_number(1)); }
INLINE vec hardtanh_grad(vec grad, vec x, vec y) { return three_pieces(x, 1, v_number(0), grad, v_number(0)); }
RULE(hardtanh_rule)(const call *k) { unary_applied(k, hardtanh_value, hardtanh_grad); }

// Between -3 and 3, d/dx (x + 3) / 6 = 1 / 6
INLINE vec hardsigmoid_value(vec x) {
  return three_pieces(x, 3, v_number(0), v_div(v_add(x, v_number(3)), v_number(6)), v_number(1));
}
INLINE vec hardsigmoid_grad(vec grad, vec x, vec y) {
  return three_pieces(x, 3, v_number(0), v_mul(grad, v_named("1/6", 1.0 / 6)), v_number(0));
}
RULE(hardsigmoid_rule)(const call *k) { unary_applied(k, hardsigmoid_value, hardsigmoid_grad); }

// Between -3 and 3, d/dx x (x + 3) / 6 = (x + 1.5) / 3
INLINE vec hardswish_value(vec x) { return v_mul_or_zero(x, hardsigmoid_value(x)); }
INLINE vec hardswish_grad(vec grad, vec x, vec y) {
  return three_pieces(x, 3, v_number(0), v_mul(grad, v_div(v_add(x, v_number(1.5)), v_number(3))), grad);
}
RULE(hardswish_rule)(const call *k) { unary_applied(k, hardswish_value, hardswish_grad); }

#if !IN_KERNELS

static int64_t relu_integer(const int64_t *x) { return larger(x[0], 0); }
static int64_t relu6_integer(const int64_t *x) { return smaller(larger(x[0], 0), 6); }
static int64_t hardtanh_integer(const int64_t *x) { return smaller(larger(x[0], -1), 1); }

OPERATION(relu_op) = {
    .name = "relu", ELEMENTWISE(relu_rule, .arity = 1, .integer = relu_integer), .types = TAKES_NUMBERS};
OPERATION(relu6_op) = {
    .name = "relu6", ELEMENTWISE(relu6_rule, .arity = 1, .integer = relu6_integer), .types = TAKES_NUMBERS};
OPERATION(leaky_relu_op) = {.name = "leaky_relu", ELEMENTWISE(leaky_relu_rule, .arity = 2, .parameters = 1)};
OPERATION(prelu_op) = {.name = "prelu", ELEMENTWISE(prelu_rule, .arity = 2)};
OPERATION(elu_op) = {.name = "elu", ELEMENTWISE(elu_rule, .arity = 2, .parameters = 1)};
OPERATION(celu_op) = {.name = "celu",
                      ELEMENTWISE(celu_rule, .arity = 2, .parameters = 1, .c = "a > 0 ? a : b * expm1$f(a / b)")};
OPERATION(selu_op) = {.name = "selu", ELEMENTWISE(selu_rule, .arity = 1)};
OPERATION(hardtanh_op) = {
    .name = "hardtanh", ELEMENTWISE(hardtanh_rule, .arity = 1, .integer = hardtanh_integer), .types = TAKES_NUMBERS};
OPERATION(hardsigmoid_op) = {.name = "hardsigmoid", ELEMENTWISE(hardsigmoid_rule, .arity = 1)};
OPERATION(hardswish_op) = {.name = "hardswish", ELEMENTWISE(hardswish_rule, .arity = 1)};

tg_tensor tg_relu(tg_tensor x) { return run_unary(&relu_op, x); }
tg_tensor tg_relu6(tg_tensor x) { return run_unary(&relu6_op, x); }
tg_tensor tg_selu(tg_tensor x) { return run_unary(&selu_op, x); }
tg_tensor tg_hardtanh(tg_tensor x) { return run_unary(&hardtanh_op, x); }
tg_tensor tg_hardsigmoid(tg_tensor x) { return run_unary(&hardsigmoid_op, x); }
tg_tensor tg_hardswish(tg_tensor x) { return run_unary(&hardswish_op, x); }

INLINE tg_tensor run_with_coefficient(const operation *op, tg_tensor x, const char *name, double c) {
  ENTER_AS(x.tape, op->name);
  if (!isfinite(c)) return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "%s is %g; it must be finite", name, c);
  return run_with_number(op, x, c);
}

tg_tensor tg_leaky_relu(tg_tensor x, double slope) { return run_with_coefficient(&leaky_relu_op, x, "slope", slope); }
tg_tensor tg_elu(tg_tensor x, double alpha) { return run_with_coefficient(&elu_op, x, "alpha", alpha); }

tg_tensor tg_celu(tg_tensor x, double alpha) {
  ENTER(x.tape);
  if (alpha == 0) return tgi_fail(x.tape, TG_ERROR_ARGUMENT, "alpha is 0, and x is divided by it; use tg_relu");
  return run_with_coefficient(&celu_op, x, "alpha", alpha);
}

tg_tensor tg_prelu(tg_tensor x, tg_tensor slope) {
  tg_tape *tape = TAPE_OF(x, slope);
  ENTER(tape);
  const node *input = node_of(tape, x), *slopes = node_of(tape, slope);
  if (!input || !slopes) return invalid(tape);
  const int rank = shape_of(input)->count;
  const int64_t channels = rank > 1 ? shape_of(input)->at[1] : 1;
  if (shape_of(slopes)->count > 1 || (numel_of(slopes) != 1 && numel_of(slopes) != channels)) {
    return tgi_fail(tape, TG_ERROR_SHAPE,
                    "x is %s but slope is %s; give one slope, or a vector with one for each channel (axis 1)",
                    SHAPE_TEXT(shape_of(input)), SHAPE_TEXT(shape_of(slopes)));
  }
  tg_dims along_channels = {rank > 1 ? rank - 1 : rank, {numel_of(slopes), 1, 1, 1, 1, 1, 1}};
  const bool fits = shape_of(slopes)->count == 0 || along_channels.count == 1;
  return run_binary(&prelu_op, x, fits ? slope : tg_reshape(slope, along_channels));
}

#endif
