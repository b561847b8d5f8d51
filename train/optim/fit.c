#include "train/optim/fit.h"

#include "engine/dtype.h"
#include "engine/support/options.h"
#include "grad/backward.h"

enum { DEFAULT_ITERATIONS = 1000 };

bool tgi_open_fit(fit *f, const tg_tensor *params, int count) {
  tg_tape *tape = f->tape;
  if (!f->max_iterations) f->max_iterations = DEFAULT_ITERATIONS;
  if (!f->function) tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  tgi_check_option(tape, "max_iterations", f->max_iterations, ABOVE_ZERO);
  tgi_check_option(tape, "gradient_tolerance", f->gradient_tolerance, AT_LEAST_ZERO);
  f->chosen = tgi_chosen_variables(tape, params, &count);
  f->params = f->chosen ? tgi_pool_take(tape, count, sizeof(node *)) : NULL;
  if (!f->params) return false;
  f->chosen_count = count;
  f->random = tape->random;
  for (int i = 0; i < count; i++) {
    node *n = f->chosen[i]->node;
    if (!n->needs_grad) continue;
    f->params[f->count++] = n;
    f->length += numel_of(n);
  }
  if (!f->length) tgi_fail(tape, TG_ERROR_ARGUMENT, "there is nothing to fit: every parameter is frozen or empty");
  f->first = f->length ? tgi_pool_take(tape, f->length, sizeof(double)) : NULL;
  for (int64_t i = 0, at = 0; f->first && i < f->count; at += numel_of(f->params[i++])) {
    tgi_convert(f->first + at, TG_F64, data_of(f->params[i]), f->params[i]->dtype, numel_of(f->params[i]));
  }
  return f->first != NULL;
}

double *tgi_fit_memory(fit *f, double count) {
  if (count > (double)MAX_ELEMENTS) {
    tgi_fail(f->tape, TG_ERROR_MEMORY, "%lld elements are too many to fit", (long long)f->length);
    return NULL;
  }
  f->work_bytes = (size_t)count * sizeof(double);
  return f->work = tgi_allocate(f->tape, f->work_bytes);
}

static void set_params(const fit *f, const double *x) {
  for (int i = 0; i < f->count; x += numel_of(f->params[i++])) {
    tgi_convert(data_of(f->params[i]), f->params[i]->dtype, x, TG_F64, numel_of(f->params[i]));
    note_overwrite(f->tape, variable_of(f->params[i]));
  }
}

void tgi_close_fit(fit *f) {
  if (!f->tape) return;
  if (f->evaluations) set_params(f, f->outcome && !failed(f->tape) ? f->outcome : f->first);
  if (f->work) tgi_release(f->tape, f->work, f->work_bytes);
  tgi_pool_give(f->tape, f->first);
  tgi_pool_give(f->tape, f->params);
  tgi_pool_give(f->tape, f->chosen);
}

static tg_tensor call_function(const fit *f) {
  USER_CODE(f->tape, &f->random);
  f->tape->modes.recording = true;
  return f->function(f->context);
}

const node *tgi_evaluate_fit(fit *f, const double *x, const char *what) {
  f->evaluations++;
  set_params(f, x);
  const node *y = node_of(f->tape, call_function(f));
  if (y && tgi_check_float(f->tape, y) && !y->needs_grad) {
    tgi_fail(f->tape, TG_ERROR_ARGUMENT, "the %s is a constant; compute it from the parameters, inside the function",
             what);
  }
  return failed(f->tape) ? NULL : y;
}

tg_lbfgs_stop tgi_why_fit_stopped(const fit *f, double largest_gradient) {
  if (failed(f->tape)) return TG_LBFGS_ERROR;
  if (largest_gradient <= f->gradient_tolerance) return TG_LBFGS_SMALL_GRADIENT;
  return f->iterations >= f->max_iterations ? TG_LBFGS_ITERATION_LIMIT : TG_LBFGS_NO_LOWER_LOSS;
}
