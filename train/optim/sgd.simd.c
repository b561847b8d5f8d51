// Stochastic gradient descent, with momentum.
#include "train/optim/update_loop.h"

#if IN_KERNELS

typedef struct {
  vec rate, momentum;
  bool nesterov;
} sgd_constants;

// p -= rate g
INLINE void plain_rule(lanes *x, const void *constants) {
  const sgd_constants *c = constants;
  x->p = v_fma(-c->rate, x->direction, x->p);
}

// b = momentum b + g;  p -= rate b, or with Nesterov's look ahead, p -= rate (g + momentum b)
INLINE void momentum_rule(lanes *x, const void *constants) {
  const sgd_constants *c = constants;
  const vec b = x->moments[MOMENTUM] = v_fma(c->momentum, x->moments[MOMENTUM], x->direction);
  x->p = v_fma(-c->rate, c->nesterov ? v_fma(c->momentum, b, x->direction) : b, x->p);
}

KERNEL(sgd_kernel)(const optimizer_settings *o, const update_call *k) {
  const sgd_constants c = {v_number(k->rate), v_number(o->momentum), o->nesterov};
  if (k->moments[MOMENTUM]) {
    update_loop(k, (loop_plan){1 << MOMENTUM, o->weight_decay}, (lane_rule){NULL, momentum_rule, &c});
  } else {
    update_loop(k, (loop_plan){0, o->weight_decay}, (lane_rule){NULL, plain_rule, &c});
  }
}

#else

#include "ops/core/c_writer.h"

KERNEL_TABLE(sgd_kernel, const optimizer_settings *, const update_call *);

static const char *moment_name(const optimizer_settings *settings, moment_kind moment) {
  return moment == MOMENTUM && settings->momentum != 0 ? "momentum_buffer" : NULL;
}

static void update(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k) {
  DISPATCH(sgd_kernel, tape, dtype)(settings, k);
}

static void update_c(c_writer *w, const optimizer_settings *settings) {
  if (settings->weight_decay != 0) tgi_c(w, "g += weight_decay * p;\n");
  if (settings->momentum != 0) tgi_c(w, "buffer = $flushed(momentum * buffer + g);\n");
  tgi_c(w, "p -= rate * %s;\n",
        settings->nesterov        ? "(g + momentum * buffer)"
        : settings->momentum != 0 ? "buffer"
                                  : "g");
}

static const update_rule SGD = {.name = "sgd",
                                .settings = {NUMBER_SETTING(momentum, AT_LEAST_ZERO),
                                             NUMBER_SETTING(weight_decay, AT_LEAST_ZERO), FLAG_SETTING(nesterov)},
                                .nanoseconds = 0.15,
                                .moment_name = moment_name,
                                .update = update,
                                .update_c = update_c};

tg_sgd_options tg_sgd_defaults(void) { return (tg_sgd_options){.learning_rate = 1e-3}; }

tg_optimizer *tg_sgd(tg_tape *tape, tg_sgd_options options) {
  ENTER_UNTRACED(tape);
  if (options.nesterov && options.momentum == 0) tgi_fail(tape, TG_ERROR_ARGUMENT, "nesterov needs a momentum above 0");
  const optimizer_settings settings = {
      .momentum = options.momentum, .weight_decay = options.weight_decay, .nesterov = options.nesterov};
  return tgi_new_optimizer(tape, &SGD, &settings, options.learning_rate, options.params, options.param_count);
}

#endif
