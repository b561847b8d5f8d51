// Binary cross-entropy of a logit x against a probability t.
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

#if !IN_KERNELS

#include "ops/nn/loss.h"

OPERATION(bce_op) = {.name = "binary_cross_entropy", ELEMENTWISE(bce_rule, .arity = 2), .internal = true};

tg_tensor tg_bce_with_logits(tg_tensor logits, tg_tensor target) {
  tg_tape *tape = TAPE_OF(logits, target);
  ENTER(tape);
  const loss_pair pair = tgi_loss_pair(tape, logits, target, RESHAPE_ONE);
  return mean_loss(tgi_record(tape, &bce_op, (const tg_tensor[]){pair.prediction, pair.target}, 2, NULL), pair);
}

#endif
