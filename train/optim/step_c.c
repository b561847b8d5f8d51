// An optimiser's step in an export: one operation checks each parameter, and only then another updates each.
#include "ops/core/c_writer.h"
#include "train/optim/optimizer.h"

enum { VALUE, GRAD, IS_PRESENT, RATE, STEP, MASTER, FIRST_MOMENT, INPUT_COUNT = FIRST_MOMENT + MAX_MOMENTS };

static const char *const LOCALS[] = {[ROOT] = "root", [MEAN] = "mean", [MEAN_REST] = "rest", [MOMENTUM] = "buffer"};

static const char FLUSHED[] =
    "// A moment with no gradient decays into subnormal numbers, which are slow.\n"
    "static inline $real $flushed($real x) { return $choose(fabs$f(x) < $either(0x1p-126f, 0x1p-1022), 0, x); }\n";

static const char RUNNING_ROOT[] =
    "// sqrt(old root^2 + fresh term^2), with no square out of range.\n"
    "static inline $real $running_root($real root, $real old, $real term, $real fresh) {\n"
    "const $real scale = $safe_scale($choose(root > fabs$f(term), root, fabs$f(term)));\n"
    "return $flushed(sqrt$f(old * $square(root * scale) + fresh * $square(term * scale)) / scale);\n"
    "}\n";

static const tg_optimizer *optimizer_of(const node *y) { return *(const tg_optimizer *const *)capture_of(y); }

static void begin_c(c_writer *w, const node *y) {
  const tg_optimizer *o = optimizer_of(y);
  C_INPUTS(w, "value", "grad", "has_grad", "learning_rate", "step", "master");
  for (int i = 0; i < MAX_MOMENTS; i++) C_INPUTS(w, o->moment_names[i] ? o->moment_names[i] : "unused");
  C_SIZES(w, {"COUNT", numel_of(y->in[VALUE])});
  for (const setting *each = o->rule->settings; each->name; each++)
    tgi_c_number(w, each->name, tgi_read(setting_in(&o->settings, each), each->dtype, 0));
  tgi_c_define(w, "flushed", FLUSHED);
  tgi_c_define(w, "running_root", RUNNING_ROOT);
  if (lift_for(o->settings.eps, y->in[GRAD]->dtype) != 0)
    tgi_c_refuse(w, tgi_c_text(w, "with an eps of %g", o->settings.eps));
  if (!is_absent(y->in[IS_PRESENT])) tgi_c(w, "if (!has_grad[0]) return%s;\n", y->op->has_effect ? "" : " 0");
  tgi_c(w, "const $real rate = $widen(learning_rate[0]);\n");
}

// Opens the loop, and works out element i's new value and moments. A master copy counts while it rounds to the value.
static void open_elements_c(c_writer *w, const node *y, const char *value) {
  const tg_optimizer *o = optimizer_of(y);
  if (o->rule->prepare_c) {
    tgi_c(w, "const $real steps = ($real)(step[0] + 1);\n");
    o->rule->prepare_c(w, &o->settings);
  }
  tgi_c(w, "for (int i = 0; i < COUNT; i++) {\n$real p = ");
  if (!is_absent(y->in[MASTER]))
    tgi_c(w, "%s == %s[i] ? master[i] : ", tgi_c_converted(w, "master[i]", TG_F32, y->in[VALUE]->dtype), value);
  tgi_c(w, "$widen(%s[i]), g = grad[i]", value);
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (o->moment_names[i]) tgi_c(w, ", %s = %s[i]", LOCALS[i], o->moment_names[i]);
  }
  tgi_c(w, ";\n");
  o->rule->update_c(w, &o->settings);
}

// As in check_step.simd.c, only a step that might overflow is rehearsed.
static void check_c(c_writer *w, const node *y) {
  tg_optimizer at_rest = *optimizer_of(y);
  at_rest.learning_rate = 0;
  begin_c(w, y);
  tgi_c_number(w, "safe_size", tgi_safe_size(&at_rest, y->in[GRAD]->dtype));
  tgi_c(w,
        "const $real size = $largest_size(grad, COUNT);\n"
        "if (!isfinite(size)) return $not_finite;\n"
        "if (size < safe_size && rate <= 1024) return 0;\n");
  open_elements_c(w, y, "value");
  tgi_c(w, "if (!isfinite(p) && isfinite($widen(value[i]))) return $not_finite;\n");
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (at_rest.moment_names[i]) tgi_c(w, "if (!isfinite(%s)) return $not_finite;\n", LOCALS[i]);
  }
  tgi_c(w, "}\n");
}

static void update_c(c_writer *w, const node *y) {
  const tg_optimizer *o = optimizer_of(y);
  begin_c(w, y);
  open_elements_c(w, y, "y");
  tgi_c(w, "y[i] = %s;\n", tgi_c_converted(w, "p", real_type(y->dtype), y->dtype));
  if (!is_absent(y->in[MASTER])) tgi_c(w, "master[i] = p;\n");
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (!o->moment_names[i]) continue;
    tgi_c(w, "%s[i] = %s;\n", o->moment_names[i], LOCALS[i]);
    tgi_c_overwrites(w, o->moment_names[i]);
  }
  tgi_c(w, "}\n%s", o->rule->prepare_c ? "step[0]++;\n" : "");
  tgi_c_overwrites(w, "master");
  tgi_c_overwrites(w, "step");
}

static void check_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, TG_BOOL, &tgi_scalar_shape); }
static void update_shape(tg_tape *tape, node *y) { tgi_give_view(tape, y, y->in[VALUE], shape_of(y->in[VALUE]), 0); }

#define ON_A_PARAMETER .capture_size = sizeof(tg_optimizer *), .optional = ALL_INPUTS, .types = TAKES_ANY
static const operation check_op = {"check_step", .shape = check_shape, .write_c = check_c, .refuses_values = true,
                                   ON_A_PARAMETER};
static const operation update_op = {"step", .shape = update_shape, .write_c = update_c, .has_effect = true,
                                    ON_A_PARAMETER};

// ---- Recording ----

static tg_tensor state_for(trace *tracing, const variable *owner, const char *name, const tg_dims *shape,
                           tg_dtype dtype, const void *data) {
  return data ? tracing->exporting->state_for(tracing, &(kept_array){owner, name, shape, dtype, dtype, data}) : TG_NONE;
}

static tg_tensor learning_rate_of(trace *tracing, const tg_optimizer *o) {
  kept_array rate = {NULL, "learning_rate", &tgi_scalar_shape, TG_F32, TG_F64, &o->learning_rate};
  for (int64_t i = 0; i < o->param_count; i++) {
    if (o->params[i].variable->node->dtype == TG_F64) rate.dtype = TG_F64;
  }
  return tracing->exporting->state_for(tracing, &rate);
}

static void record_on(tg_tape *tape, const operation *op, const tg_optimizer *o, const optimized *param,
                      tg_tensor rate) {
  trace *tracing = tape->modes.trace;
  const node *n = param->variable->node;
  const traced_sum sum = tracing->exporting->sum_of(tracing, param->variable);
  if (is_none(sum.value) || !n->needs_grad || !numel_of(n)) return;
  tg_tensor in[INPUT_COUNT] = {param->handle, sum.value, sum.is_present, rate};
  in[STEP] =
      state_for(tracing, param->variable, "step", &tgi_scalar_shape, TG_I64, o->rule->prepare_c ? &param->steps : NULL);
  in[MASTER] = state_for(tracing, param->variable, "master", shape_of(n), TG_F32, param->master);
  for (int i = 0; i < MAX_MOMENTS; i++) {
    in[FIRST_MOMENT + i] =
        state_for(tracing, param->variable, o->moment_names[i], shape_of(n), real_type(n->dtype), param->moments[i]);
  }
  if (op->has_effect) {
    tgi_overwrite(tape, op, in, INPUT_COUNT, (const void *)&o);
  } else {
    tgi_record(tape, op, in, INPUT_COUNT, (const void *)&o);
  }
}

void tgi_record_step(tg_tape *tape, resident *subject, double unused) {
  tg_optimizer *o = (tg_optimizer *)subject;
  if (!tgi_ready_optimizer(tape, o)) return;
  const tg_tensor rate = learning_rate_of(tape->modes.trace, o);
  for (int64_t i = 0; i < o->param_count; i++) record_on(tape, &check_op, o, &o->params[i], rate);
  for (int64_t i = 0; i < o->param_count; i++) record_on(tape, &update_op, o, &o->params[i], rate);
  tgi_record_zero_grad(tape, subject, unused);
}

void tgi_record_zero_grad(tg_tape *tape, resident *subject, double unused) {
  (void)unused;
  tg_optimizer *o = (tg_optimizer *)subject;
  trace *tracing = tape->modes.trace;
  if (!tgi_ready_optimizer(tape, o)) return;
  for (int64_t i = 0; i < o->param_count; i++)
    tracing->exporting->set_sum(tracing, o->params[i].variable, (traced_sum){0});
}
