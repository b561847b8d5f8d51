#include "grad/backward.h"

#include <math.h>

#include "engine/label.h"
#include "engine/step.h"
#include "engine/trace.h"
#include "engine/trap.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "tapegrad/derivatives.h"

// NaN unless it is finite.
static inline double size_of_gradient(const tg_tape *tape, const node *x, const void *data) {
  if (!x->is_scalar) return data ? tgi_largest_size(tape, real_type(x->dtype), data, numel_of(x)) : 0;
  const double value = x->dtype == TG_F64 ? *(const double *)data : *(const float *)data;
  return isfinite(value) ? fabs(value) : NAN;
}

static double size_of_results(const sweep *s) {
  double largest = s->rows ? tgi_size_of_rows(s->tape, *s->rows) : 0;
  for (uint32_t i = 0; i < s->target_count && !isnan(largest); i++) {
    const node *x = node_at(s->tape, s->targets[i]);
    const double size = size_of_gradient(s->tape, x, adjoint_of(s, x));
    if (!(size <= largest)) largest = size;
  }
  return largest;
}

static void mend_shares(observer *self, const sweep *s, const node *y, const void *grad, const gradient *shares) {
  (void)self;
  tg_tape *tape = s->tape;
  bool are_finite = true;
  for (int i = 0; i < y->input_count; i++)
    are_finite &= !shares[i].data || !isnan(size_of_gradient(tape, y->in[i], shares[i].data));
  if (are_finite) return;
  TEMPORARY_NODES(tape);
  SCOPED bool *wanted = tgi_pool_take(tape, y->input_count, sizeof *wanted);
  SCOPED tg_tensor *mended = tgi_pool_take(tape, y->input_count, sizeof *mended);
  if (!wanted || !mended) return;
  for (int i = 0; i < y->input_count; i++) wanted[i] = shares[i].data != NULL;
  const tg_tensor upstream = tg_borrow(tape, real_type(y->dtype), *shape_of(y), grad);
  tgi_mend_step(tape->modes.dependence, tgi_closure_step, y, upstream, wanted, mended);
  for (int i = 0; i < y->input_count && !failed(tape); i++) {
    const node *share = wanted[i] ? node_of(tape, mended[i]) : NULL;
    if (share) tgi_store(tape, share->dtype, shares[i].data, data_of(share), numel_of(share), false);
  }
}

// The size of the largest element of the results, or NaN unless they are known to be finite.
static double sweep_until_finite(sweep *s, const node *y, const void *seed, const seed_origin *origin) {
  tg_tape *tape = s->tape;
  AT_EXIT(tgi_close_dependence) dependence d = tgi_new_dependence(tape, s->way, y, seed, real_type(y->dtype), origin);
  KEEP_MODES(tape);
  tape->modes.dependence = &d;
  observer trap = tgi_trap_observer(s->observer),
           mender = {mend_shares, .next = tape->modes.trapping ? &trap : s->observer};
  if (mender.next) d.care = CARE_FOR_STEADY;  // whoever watches must see the sweep once, and at its best
  double size;
  do {
    tgi_close_sweep(s);
    s->observer = d.care == CARE_NONE ? NULL : &mender;
    size = tgi_run_sweep(s, y, seed) && !d.outer ? size_of_results(s) : NAN;
    s->observer = NULL;
  } while (isnan(size) && tgi_take_more_care(&d));
  return size;
}

bool tgi_sweep_with_care(sweep *s, const node *y, const void *seed, const seed_origin *origin) {
  sweep_until_finite(s, y, seed, origin);
  return !failed(s->tape);
}

bool tgi_sweep(tg_tape *tape, const node *y, const void *seed, node *const *targets, int count, uint32_t boundary,
               void **results) {
  for (int i = 0; i < count; i++) results[i] = NULL;
  AT_EXIT(close_route) route way;
  AT_EXIT(tgi_close_sweep) sweep s = {tape, &way};
  if (!tgi_plan_route(tape, &way, y, targets, count, boundary) || !tgi_sweep_with_care(&s, y, seed, NULL)) return false;
  for (int i = 0; i < count && !failed(tape); i++) {
    const void *found = adjoint_of(&s, targets[i]);
    if (found) results[i] = new_adjoint(tape, targets[i]);  // a copy, since a target may be listed twice
    if (results[i]) tgi_store(tape, real_type(targets[i]->dtype), results[i], found, numel_of(targets[i]), false);
  }
  for (int i = 0; failed(tape) && i < count; i++) {
    tgi_pool_give(tape, results[i]);
    results[i] = NULL;
  }
  return !failed(tape);
}

bool tgi_check_float(tg_tape *tape, const node *y) {
  if (is_float(y->dtype)) return true;
  tgi_fail(tape, TG_ERROR_DTYPE, "%s is %s, and only a float has a gradient", tgi_describe(tape, y).text,
           tg_dtype_name(y->dtype));
  return false;
}

bool tgi_check_loss(tg_tape *tape, const node *y) {
  if (tgi_check_float(tape, y) && numel_of(y) != 1) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, not one element; reduce it with tg_sum or tg_mean",
             tgi_describe(tape, y).text, SHAPE_TEXT(shape_of(y)));
  }
  return !failed(tape);
}

// Only once nothing can fail do the sums change.
static void add_to_sums(sweep *s, double size) {
  for (; s->target_count; s->target_count--) {
    const node *x = node_at(s->tape, s->targets[s->target_count - 1]);
    variable *of = variable_of(x);
    adjoint *own = reach(&s->adjoints, x);
    if (!of) {
      drop_adjoint(s, x);
      continue;
    }
    if (x->is_scalar) {
      add_scalar_grad(of, own->value);
    } else {
      tgi_add_sized_grad(s->tape, of, own->buffer, isnan(size) ? 0 : size);
    }
  }
  tgi_add_row_sums(s->tape, s->rows);
}

tg_status tg_backward(tg_tensor loss) {
  tg_tape *tape = loss.tape;
  ENTER(tape);
  const node *y = node_of(tape, loss);
  if (!y || !tgi_check_loss(tape, y)) return status_of(tape);
  if (!y->needs_grad) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is a constant: it depends on no variable, or recording was off",
             tgi_describe(tape, y).text);
    return tape->status;
  }
  if (tape->modes.trace) {
    tape->modes.trace->backward(tape->modes.trace, y);
    return tape->status;
  }
  const number_slot one = y->dtype == TG_F64 ? (number_slot){.f64 = 1} : (number_slot){.f32 = 1};
  row_sum *rows = NULL;
  AT_EXIT(tgi_close_sweep) sweep s = {tape, &tgi_to_every_variable, .rows = &rows};
  const double size = sweep_until_finite(&s, y, &one, NULL);
  if (!failed(tape)) add_to_sums(&s, size);
  return tape->status;
}
