// RMSprop: each step is divided by the root mean square of recent gradients.
#include "train/optim/update_loop.h"

enum { SQUARE, MEAN, MOMENTUM };

#if IN_KERNELS

typedef struct {
  vec rate, old, fresh, eps, decay, momentum;
  bool decays, centered;
} rmsprop_constants;

// v = alpha v + (1 - alpha) g^2;  if centered, m += (1 - alpha) (g - m)
// b = momentum b + g / (sqrt(v - m^2) + eps);  p -= rate b.  A moment that is not kept reads as 0.
INLINE void rmsprop_rule(lanes *x, const void *constants) {
  const rmsprop_constants *c = constants;
  const vec g = c->decays ? v_fma(c->decay, x->p, x->g) : x->g;
  vec spread = x->moments[SQUARE] = v_fma(c->fresh * g, g, c->old * x->moments[SQUARE]);
  if (c->centered) {
    const vec m = x->moments[MEAN] = v_fma(c->fresh, g - x->moments[MEAN], x->moments[MEAN]);
    spread = v_max(v_number(0), v_fma(-m, m, spread));  // rounding can take a steady gradient's variance below 0
  }
  x->moments[MOMENTUM] = v_fma(c->momentum, x->moments[MOMENTUM], g / (v_sqrt(spread) + c->eps));
  x->p = v_fma(-c->rate, x->moments[MOMENTUM], x->p);
}

KERNEL(rmsprop_kernel)(const tg_rmsprop_options *o, const update_call *k) {
  const rmsprop_constants c = {.rate = v_number(k->rate),
                               .old = v_number(o->alpha),
                               .fresh = v_number(1 - o->alpha),
                               .eps = v_eps(o->eps),
                               .decay = v_number(o->weight_decay),
                               .momentum = v_number(o->momentum),
                               .decays = o->weight_decay != 0,
                               .centered = o->centered};
  update_loop(k, 1 << SQUARE | o->centered << MEAN | (o->momentum != 0) << MOMENTUM, rmsprop_rule, &c);
}

#else

#include "engine/support/options.h"

KERNEL_TABLE(rmsprop_kernel, const tg_rmsprop_options *, const update_call *);

static void update(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k) {
  DISPATCH(rmsprop_kernel, tape, dtype)(&settings->rmsprop, k);
}

tg_rmsprop_options tg_rmsprop_defaults(void) {
  return (tg_rmsprop_options){.learning_rate = 1e-2, .alpha = 0.99, .eps = 1e-8};
}

tg_optimizer *tg_rmsprop(tg_tape *tape, tg_rmsprop_options options) {
  ENTER(tape);
  tgi_check_option(tape, "alpha", options.alpha, FRACTION);
  tgi_check_option(tape, "eps", options.eps, ABOVE_ZERO);
  tgi_check_option(tape, "weight_decay", options.weight_decay, AT_LEAST_ZERO);
  tgi_check_option(tape, "momentum", options.momentum, AT_LEAST_ZERO);
  const update_rule rule = {.name = "rmsprop",
                            .moments = {[SQUARE] = "square_avg",
                                        [MEAN] = options.centered ? "grad_avg" : NULL,
                                        [MOMENTUM] = options.momentum ? "momentum_buffer" : NULL},
                            .settings.rmsprop = options,
                            .nanoseconds = 0.35,
                            .update = update};
  return tgi_new_optimizer(tape, &rule, options.learning_rate, options.params, options.param_count);
}

#endif
