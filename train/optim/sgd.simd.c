// Stochastic gradient descent, with momentum.
#include "train/optim/update_loop.h"

#if IN_KERNELS

typedef struct {
  vec rate, momentum, decay;
  bool decays, nesterov;
} sgd_constants;

// p -= rate (g + decay p)
INLINE void plain_rule(lanes *x, const void *constants) {
  const sgd_constants *c = constants;
  x->p = v_fma(-c->rate, c->decays ? v_fma(c->decay, x->p, x->g) : x->g, x->p);
}

// b = momentum b + g;  p -= rate b, or with Nesterov's look ahead, p -= rate (g + momentum b)
INLINE void momentum_rule(lanes *x, const void *constants) {
  const sgd_constants *c = constants;
  const vec g = c->decays ? v_fma(c->decay, x->p, x->g) : x->g;
  const vec b = x->moments[0] = v_fma(c->momentum, x->moments[0], g);
  x->p = v_fma(-c->rate, c->nesterov ? v_fma(c->momentum, b, g) : b, x->p);
}

KERNEL(sgd_kernel)(const tg_sgd_options *o, const update_call *k) {
  const sgd_constants c = {v_number(k->rate), v_number(o->momentum), v_number(o->weight_decay), o->weight_decay != 0,
                           o->nesterov};
  if (k->moments[0]) {
    update_loop(k, 1, momentum_rule, &c);
  } else {
    update_loop(k, 0, plain_rule, &c);
  }
}

#else

#include "engine/support/options.h"

KERNEL_TABLE(sgd_kernel, const tg_sgd_options *, const update_call *);

static void update(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k) {
  DISPATCH(sgd_kernel, tape, dtype)(&settings->sgd, k);
}

tg_sgd_options tg_sgd_defaults(void) { return (tg_sgd_options){.learning_rate = 1e-3}; }

tg_optimizer *tg_sgd(tg_tape *tape, tg_sgd_options options) {
  ENTER(tape);
  tgi_check_option(tape, "momentum", options.momentum, AT_LEAST_ZERO);
  tgi_check_option(tape, "weight_decay", options.weight_decay, AT_LEAST_ZERO);
  if (options.nesterov && options.momentum == 0) tgi_fail(tape, TG_ERROR_ARGUMENT, "nesterov needs a momentum above 0");
  const update_rule rule = {.name = "sgd",
                            .moments = {options.momentum ? "momentum_buffer" : NULL},
                            .settings.sgd = options,
                            .nanoseconds = 0.15,
                            .update = update};
  return tgi_new_optimizer(tape, &rule, options.learning_rate, options.params, options.param_count);
}

#endif
