// Binary cross-entropy of a logit x, or of a probability p, against a probability t.
#include "ops/rule/elementwise.h"

// -t ln sigmoid(x) - (1 - t) ln sigmoid(-x) = (1 - t) max(x, 0) + t max(-x, 0) + ln(1 + e^-|x|)
#if IN_KERNELS
INLINE vec bce_value(vec x, vec t) {
  const vec zero = v_number(0);
  const vec loss = v_mul_or_zero(1 - t, v_max(x, zero)) + v_mul_or_zero(t, v_max(-x, zero)) + v_softplus(-v_abs(x));
  return v_where(v_ne(t, t), t, loss);
}
#else
#define bce_value NULL
#endif

// d/dx = sigmoid(x) - t, in a form that does not cancel when x is confident and right
INLINE vec bce_slope_x(vec x, vec t, vec y) {
  return v_sub(v_mul(v_sub(v_number(1), t), v_sigmoid(x)), v_mul(t, v_sigmoid(v_neg(x))));
}
// d/dt = -x
INLINE vec bce_slope_t(vec x, vec t, vec y) { return v_neg(x); }
RULE(bce_rule)(const call *k) { binary(k, bce_value, bce_slope_x, bce_slope_t); }

// -t ln p - (1 - t) ln(1 - p). As in PyTorch, a logarithm stops at this floor, so that a sure prediction's is finite.
#define LOG_FLOOR (-100)
#define AT_THE_FLOOR 3.720075976020836e-44  // e^LOG_FLOOR

// `otherwise` where a logarithm is at its floor. Its argument is replaced too, so that no slope there is infinite.
INLINE vec unless_tiny(vec p, vec usual, double otherwise) {
  return v_where(v_le(v_abs(p), v_number(AT_THE_FLOOR)), v_number(otherwise), usual);
}
INLINE vec log_of_yes(vec p) { return unless_tiny(p, v_log(unless_tiny(p, p, 1)), LOG_FLOOR); }
INLINE vec log_of_no(vec p) {
  const vec q = v_sub(v_number(1), p);
  return unless_tiny(q, v_log1p(unless_tiny(q, v_neg(p), 0)), LOG_FLOOR);
}
INLINE vec surprise_value(vec p, vec t) {
  return v_sub(v_mul(v_sub(t, v_number(1)), log_of_no(p)), v_mul(t, log_of_yes(p)));
}

// d/dp = (1 - t) / (1 - p) - t / p, and d/dt = ln(1 - p) - ln p
INLINE vec share_over(vec grad, vec weight, vec p) {
  return v_div(unless_tiny(p, v_mul(grad, weight), 0), unless_tiny(p, p, 1));
}
INLINE vec surprise_grad_p(vec grad, vec p, vec t, vec y) {
  return v_sub(share_over(grad, v_sub(v_number(1), t), v_sub(v_number(1), p)), share_over(grad, t, p));
}
INLINE vec surprise_grad_t(vec grad, vec p, vec t, vec y) { return v_mul(grad, v_sub(log_of_no(p), log_of_yes(p))); }
RULE(surprise_rule)(const call *k) { binary_applied(k, surprise_value, surprise_grad_p, surprise_grad_t); }

#if !IN_KERNELS

#include "ops/nn/loss.h"

// Values in exported C.
static const char BCE_C[] =
    "const $real x = a, t = b, outer = $mul_or_zero(x > 0 ? 1 - t : t, fabs$f(x));\n"
    "return isnan(t) ? t : outer + $softplus(-fabs$f(x));\n";

OPERATION(bce_op) = {.name = "binary_cross_entropy", ELEMENTWISE(bce_rule, .arity = 2, .c = BCE_C), .internal = true};
OPERATION(surprise_op) = {.name = "bce_of_probability", ELEMENTWISE(surprise_rule, .arity = 2), .internal = true};

static tg_tensor binary_loss(const operation *op, loss_form form, tg_tensor prediction, tg_tensor target) {
  tg_tape *tape = TAPE_OF(prediction, target);
  const loss_pair pair = tgi_loss_pair(tape, prediction, target, RESHAPE_ONE);
  return loss_in(form, tgi_record(tape, op, (const tg_tensor[]){pair.prediction, pair.target}, 2, NULL), pair);
}

tg_tensor tg_bce(tg_tensor probabilities, tg_tensor target) {
  ENTER(TAPE_OF(probabilities, target));
  return binary_loss(&surprise_op, MEAN_LOSS, probabilities, target);
}

tg_tensor tg_bce_with_logits(tg_tensor logits, tg_tensor target) {
  ENTER(TAPE_OF(logits, target));
  return binary_loss(&bce_op, MEAN_LOSS, logits, target);
}

tg_tensor tg_bce_with_logits_each(tg_tensor logits, tg_tensor target) {
  ENTER(TAPE_OF(logits, target));
  return binary_loss(&bce_op, EACH_LOSS, logits, target);
}

#endif
