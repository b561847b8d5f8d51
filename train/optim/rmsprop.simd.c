// RMSprop: each step is divided by the root mean square of recent gradients, or if centred by their deviation.
#include "train/optim/update_loop.h"

#if IN_KERNELS

typedef struct {
  root_weights root;
  vec rate, momentum, twice_fresh;
} rmsprop_constants;

// b = momentum b + g / (r + eps);  p -= rate b
INLINE void descend(lanes *x, const void *constants) {
  const rmsprop_constants *c = constants;
  x->moments[MOMENTUM] = v_fma(c->momentum, x->moments[MOMENTUM], x->direction / x->divisor);
  x->p = v_fma(-c->rate, x->moments[MOMENTUM], x->p);
}

// r^2 = alpha r^2 + (1 - alpha) g^2
INLINE void gather_square(lanes *x, const void *constants) {
  const rmsprop_constants *c = constants;
  update_root(x, x->g, &c->root);
}

// d = g - m;  m += (1 - alpha) d;  r^2 = alpha r^2 + alpha (1 - alpha) d^2, which is mean(g^2) - m^2 with nothing
// cancelled. m is held in two parts, so that d keeps its digits however steady g is. Half of d cannot overflow.
INLINE void gather_variance(lanes *x, const void *constants) {
  const rmsprop_constants *c = constants;
  const vec half = v_number(0.5), mean = x->moments[MEAN], rest = x->moments[MEAN_REST];
  const vec half_d = v_fma(-half, rest, v_fma(-half, mean, half * x->g));
  const vec change = v_fma(c->twice_fresh, half_d, rest);
  x->moments[MEAN] = mean + change;
  x->moments[MEAN_REST] = change - (x->moments[MEAN] - mean);
  update_root(x, half_d, &c->root);
}

KERNEL(rmsprop_kernel)(const optimizer_settings *o, const update_call *k) {
  const double fresh = 1 - o->alpha;
  const rmsprop_constants c = {.root = root_weights_for(o->alpha, o->centered ? 4 * o->alpha * fresh : fresh),
                               .rate = v_number(k->rate),
                               .momentum = v_number(o->momentum),
                               .twice_fresh = v_number(2 * fresh)};
  loop_plan plan = {1 << ROOT | (o->momentum != 0) << MOMENTUM, o->weight_decay, o->eps, 1, .forgets = o->alpha == 0};
  if (o->centered) {
    plan.moments |= 1 << MEAN | 1 << MEAN_REST;
    update_loop(k, plan, (lane_rule){gather_variance, descend, &c});
  } else {
    update_loop(k, plan, (lane_rule){gather_square, descend, &c});
  }
}

#else

#include "ops/core/c_writer.h"

KERNEL_TABLE(rmsprop_kernel, const optimizer_settings *, const update_call *);

static const char *moment_name(const optimizer_settings *settings, moment_kind moment) {
  static const char *const CENTRED[] = {[ROOT] = "grad_std", [MEAN] = "grad_avg", [MEAN_REST] = "grad_avg_rest"};
  if (moment == MOMENTUM) return settings->momentum != 0 ? "momentum_buffer" : NULL;
  return settings->centered ? CENTRED[moment] : moment == ROOT ? "grad_rms" : NULL;
}

static void update(const tg_tape *tape, tg_dtype dtype, const optimizer_settings *settings, const update_call *k) {
  DISPATCH(rmsprop_kernel, tape, dtype)(settings, k);
}

static void update_c(c_writer *w, const optimizer_settings *settings) {
  tgi_c_number(w, "fresh", 1 - settings->alpha);
  if (settings->weight_decay != 0) tgi_c(w, "g += weight_decay * p;\n");
  tgi_c(w, !settings->centered
               ? "root = $running_root(root, alpha, g, fresh);\n"
               : "const $real half_gap = g / 2 - mean / 2 - rest / 2, change = 2 * fresh * half_gap + rest;\n"
                 "rest = $flushed(change - ((mean + change) - mean));\n"
                 "mean = $flushed(mean + change);\n"
                 "root = $running_root(root, alpha, half_gap, 4 * alpha * fresh);\n");
  tgi_c(w, settings->momentum == 0 ? "p -= rate * (g / (root + eps));\n"
                                   : "buffer = $flushed(momentum * buffer + g / (root + eps));\np -= rate * buffer;\n");
}

static const update_rule RMSPROP = {.name = "rmsprop",
                                    .settings = {NUMBER_SETTING(alpha, FRACTION), NUMBER_SETTING(eps, ABOVE_ZERO),
                                                 NUMBER_SETTING(weight_decay, AT_LEAST_ZERO),
                                                 NUMBER_SETTING(momentum, AT_LEAST_ZERO), FLAG_SETTING(centered)},
                                    .nanoseconds = 0.35,
                                    .moment_name = moment_name,
                                    .update = update,
                                    .update_c = update_c};

tg_rmsprop_options tg_rmsprop_defaults(void) {
  return (tg_rmsprop_options){.learning_rate = 1e-2, .alpha = 0.99, .eps = 1e-8};
}

tg_optimizer *tg_rmsprop(tg_tape *tape, tg_rmsprop_options options) {
  ENTER_UNTRACED(tape);
  const optimizer_settings settings = {.alpha = options.alpha,
                                       .eps = options.eps,
                                       .weight_decay = options.weight_decay,
                                       .momentum = options.momentum,
                                       .centered = options.centered};
  return tgi_new_optimizer(tape, &RMSPROP, &settings, options.learning_rate, options.params, options.param_count);
}

#endif
