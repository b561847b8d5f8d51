// Adam, with weight decay apart from the gradient (AdamW) or added to it.
#include "train/optim/update_loop.h"

enum { MEAN, SQUARE };  // the moments, and the factors that undo their bias

#if IN_KERNELS

typedef struct {
  vec new_mean, old_square, new_square, step, root_factor, eps, keep, decay;
} adamw_constants;

// m += (1 - beta1) (g - m);  v = beta2 v + (1 - beta2) g^2
// p = (1 - rate decay) p - rate m^ / (sqrt(v^) + eps), where ^ undoes the bias of starting at 0
INLINE void adamw_rule(lanes *x, const void *constants) {
  const adamw_constants *c = constants;
  const vec m = x->moments[MEAN] = v_fma(c->new_mean, x->g - x->moments[MEAN], x->moments[MEAN]);
  const vec v = x->moments[SQUARE] = v_fma(c->new_square * x->g, x->g, c->old_square * x->moments[SQUARE]);
  x->p = v_fma(-c->step, m / v_fma(v_sqrt(v), c->root_factor, c->eps), c->keep * x->p);
}

INLINE void coupled_rule(lanes *x, const void *constants) {
  x->g = v_fma(((const adamw_constants *)constants)->decay, x->p, x->g);
  adamw_rule(x, constants);
}

KERNEL(adamw_kernel)(const tg_adamw_options *o, const update_call *k) {
  const adamw_constants c = {.new_mean = v_number(1 - o->beta1),
                             .old_square = v_number(o->beta2),
                             .new_square = v_number(1 - o->beta2),
                             .step = v_number(k->rate * k->factors[MEAN]),
                             .root_factor = v_number(k->factors[SQUARE]),
                             .eps = v_eps(o->eps),
                             .keep = v_number(o->coupled_decay ? 1 : 1 - k->rate * o->weight_decay),
                             .decay = v_number(o->weight_decay)};
  if (o->coupled_decay) {
    update_loop(k, 1 << MEAN | 1 << SQUARE, coupled_rule, &c);
  } else {
    update_loop(k, 1 << MEAN | 1 << SQUARE, adamw_rule, &c);
  }
}

#else

#include <math.h>

#include "engine/support/options.h"

KERNEL_TABLE(adamw_kernel, const tg_adamw_options *, const update_call *);

static void prepare(const optimizer_settings *settings, int64_t step, double *factors) {
  factors[MEAN] = 1 / (1 - pow(settings->adamw.beta1, (double)step));
  factors[SQUARE] = 1 / sqrt(1 - pow(settings->adamw.beta2, (double)step));
}

static void update(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k) {
  DISPATCH(adamw_kernel, tape, dtype)(&settings->adamw, k);
}

tg_adamw_options tg_adamw_defaults(void) {
  return (tg_adamw_options){.learning_rate = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
}

tg_optimizer *tg_adamw(tg_tape *tape, tg_adamw_options options) {
  ENTER(tape);
  tgi_check_option(tape, "beta1", options.beta1, FRACTION);
  tgi_check_option(tape, "beta2", options.beta2, FRACTION);
  tgi_check_option(tape, "eps", options.eps, ABOVE_ZERO);
  tgi_check_option(tape, "weight_decay", options.weight_decay, AT_LEAST_ZERO);
  const update_rule rule = {.name = "adamw",
                            .moments = {[MEAN] = "exp_avg", [SQUARE] = "exp_avg_sq"},
                            .settings.adamw = options,
                            .nanoseconds = 0.35,
                            .prepare = prepare,
                            .update = update};
  return tgi_new_optimizer(tape, &rule, options.learning_rate, options.params, options.param_count);
}

#endif
