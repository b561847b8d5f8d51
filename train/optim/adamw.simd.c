// Adam, with weight decay apart from the gradient (AdamW) or added to it.
#include "train/optim/update_loop.h"

#if IN_KERNELS

typedef struct {
  root_weights root;
  vec old_mean, new_mean, step, keep;
} adamw_constants;

// m = beta1 m + (1 - beta1) g;  r^2 = beta2 r^2 + (1 - beta2) g^2
INLINE void gather(lanes *x, const void *constants) {
  const adamw_constants *c = constants;
  x->direction = x->moments[MEAN] = v_fma(c->new_mean, x->g, c->old_mean * x->moments[MEAN]);
  update_root(x, x->g, &c->root);
}

// p = (1 - rate decay) p - rate (m / b1) / (r / b2 + eps), where b1 and b2 are the bias of starting at 0
INLINE void descend(lanes *x, const void *constants) {
  const adamw_constants *c = constants;
  x->p = v_fma(-c->step, x->direction / x->divisor, c->keep * x->p);
}

KERNEL(adamw_kernel)(const optimizer_settings *o, const update_call *k) {
  const double b1 = k->factors[MEAN], b2 = k->factors[ROOT];
  const adamw_constants c = {.root = root_weights_for(o->beta2, 1 - o->beta2),
                             .old_mean = v_number(o->beta1),
                             .new_mean = v_number(1 - o->beta1),
                             .step = v_number(k->rate * b2 / b1),
                             .keep = v_number(o->coupled_decay ? 1 : 1 - k->rate * o->weight_decay)};
  const loop_plan plan = {1 << ROOT | 1 << MEAN, o->coupled_decay ? o->weight_decay : 0, o->eps, b2,
                          .forgets = o->beta1 == 0 && o->beta2 == 0};
  update_loop(k, plan, (lane_rule){gather, descend, &c});
}

#else

#include <math.h>

#include "ops/core/c_writer.h"

KERNEL_TABLE(adamw_kernel, const optimizer_settings *, const update_call *);

static const char *moment_name(const optimizer_settings *settings, moment_kind moment) {
  (void)settings;
  return moment == ROOT ? "grad_rms" : moment == MEAN ? "exp_avg" : NULL;
}

// b1 = 1 - beta1^step;  b2^2 = 1 - beta2^step
static void prepare(const optimizer_settings *settings, int64_t step, double *factors) {
  factors[MEAN] = -expm1((double)step * log(settings->beta1));
  factors[ROOT] = sqrt(-expm1((double)step * log(settings->beta2)));
}

static void update(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k) {
  DISPATCH(adamw_kernel, tape, dtype)(settings, k);
}

static void prepare_c(c_writer *w, const optimizer_settings *settings) {
  tgi_c_number(w, "log_beta1", log(settings->beta1));
  tgi_c_number(w, "log_beta2", log(settings->beta2));
  tgi_c(w, "const $real b1 = -expm1$f(steps * log_beta1), b2 = sqrt$f(-expm1$f(steps * log_beta2));\n");
}

static void update_c(c_writer *w, const optimizer_settings *settings) {
  tgi_c_number(w, "fresh1", 1 - settings->beta1);
  tgi_c_number(w, "fresh2", 1 - settings->beta2);
  if (settings->weight_decay != 0)
    tgi_c(w, settings->coupled_decay ? "g += weight_decay * p;\n" : "p *= 1 - rate * weight_decay;\n");
  tgi_c(w,
        "mean = $flushed(beta1 * mean + fresh1 * g);\n"
        "root = $running_root(root, beta2, g, fresh2);\n"
        "p -= rate * b2 / b1 * (mean / (root + eps * b2));\n");
}

static const update_rule ADAMW = {
    .name = "adamw",
    .settings = {NUMBER_SETTING(beta1, FRACTION), NUMBER_SETTING(beta2, FRACTION), NUMBER_SETTING(eps, ABOVE_ZERO),
                 NUMBER_SETTING(weight_decay, AT_LEAST_ZERO), FLAG_SETTING(coupled_decay)},
    .nanoseconds = 0.35,
    .moment_name = moment_name,
    .prepare = prepare,
    .update = update,
    .prepare_c = prepare_c,
    .update_c = update_c};

tg_adamw_options tg_adamw_defaults(void) {
  return (tg_adamw_options){.learning_rate = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
}

tg_optimizer *tg_adamw(tg_tape *tape, tg_adamw_options options) {
  ENTER_UNTRACED(tape);
  const optimizer_settings settings = {.beta1 = options.beta1,
                                       .beta2 = options.beta2,
                                       .eps = options.eps,
                                       .weight_decay = options.weight_decay,
                                       .coupled_decay = options.coupled_decay};
  return tgi_new_optimizer(tape, &ADAMW, &settings, options.learning_rate, options.params, options.param_count);
}

#endif
