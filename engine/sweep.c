#include "engine/sweep.h"

#include "engine/adjoints.h"
#include "engine/label.h"
#include "engine/queue.h"
#include "engine/trap.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "tapegrad/derivatives.h"

enum { FEW_INPUTS = 8 };

static void *copy_adjoint(tg_tape *tape, const node *n, const void *from) {
  void *copy = new_adjoint(tape, n);
  if (copy) tgi_store(tape, real_type(n->dtype), copy, from, n->numel, false);
  return copy;
}

// Takes x's adjoint out of the table for a closure to add to, so an input that appears twice gets two buffers.
// The first gradient to reach x is stored instead, into *spare if that fits.
static gradient lend(const sweep *s, const node *x, const node *y, void **spare) {
  if (!role_of(&s->way, x)) return (gradient){0};
  if (s->tape->trapping) return (gradient){new_adjoint(s->tape, x), false};  // so that each term can be looked at
  void **source = adjoint_of(s, x);
  const bool add = *source != NULL;
  if (!add && x->numel == y->numel && real_type(x->dtype) == real_type(y->dtype)) source = spare;
  void *buffer = *source ? *source : new_adjoint(s->tape, x);
  *source = NULL;
  return (gradient){buffer, add};
}

static void take_back(const sweep *s, const node *y, int input, const void *grad, void *buffer) {
  const node *x = y->in[input];
  void **adjoint = adjoint_of(s, x);
  if (s->tape->trapping && !failed(s->tape)) {
    const tg_dtype dtype = real_type(x->dtype);
    tgi_trap_gradient(s->tape, y, input, (array){grad, real_type(y->dtype)}, (array){buffer, dtype});
    if (*adjoint) tgi_trap_sum(s->tape, x, (array){*adjoint, dtype}, (array){buffer, dtype});
  }
  if (!*adjoint) {
    *adjoint = buffer;
    return;
  }
  tgi_store(s->tape, real_type(x->dtype), *adjoint, buffer, x->numel, true);
  recycle(s, buffer);
}

// Passes y's adjoint on to its inputs, and recycles it unless y is a target.
static void step(const sweep *s, const node *y) {
  tg_tape *tape = s->tape;
  const int count = y->input_count;
  gradient few[FEW_INPUTS];
  gradient *into = count <= FEW_INPUTS ? few : tgi_pool_take(tape, count, sizeof *into);
  if (!into) return;
  void *grad = *adjoint_of(s, y), *spent = NULL, *nothing = NULL;
  if (role_of(&s->way, y) != ROLE_TARGET) {
    spent = grad;
    *adjoint_of(s, y) = NULL;
  }
  for (int i = 0; i < count; i++) into[i] = lend(s, y->in[i], y, y->op->in_place ? &spent : &nothing);
  if (!failed(tape) && tgi_check_fresh(tape, y)) {
    y->op->backward(tape, y, grad, into);
    tgi_arena_rewind(&tape->memory.scratch, 0);
  }
  for (int i = 0; i < count; i++) {
    if (into[i].data) take_back(s, y, i, grad, into[i].data);
  }
  recycle(s, spent);
  if (into != few) tgi_pool_give(tape, into);
}

static bool run(const sweep *s) {
  for (uint32_t index = s->way.last; index >= s->way.first && !failed(s->tape); index--) {
    if (!s->adjoints[index - s->way.first]) continue;
    const node *n = node_at(s->tape, index);
    if (!tgi_leads_on(&s->way, n) || tgi_step_on_scalars(s, n)) continue;
    const uint32_t end_of_run = tgi_step_by_blocks(s, n);
    if (end_of_run) {
      index = end_of_run;
    } else {
      step(s, n);
    }
  }
  return !failed(s->tape);
}

static bool run_from(sweep *s, const node *y, const void *seed) {
  const uint32_t count = s->way.last + 1 - s->way.first;
  s->adjoints = tgi_pool_take_zeroed(s->tape, count, sizeof(void *));
  s->scalars = tgi_pool_take(s->tape, count, sizeof(double));
  if (!s->adjoints || !s->scalars) return false;
  *adjoint_of(s, y) = copy_adjoint(s->tape, y, seed);
  return run(s);
}

static void finish(sweep *s) {
  const uint32_t count = s->adjoints ? s->way.last - s->way.first + 1 : 0;
  for (uint32_t i = 0; i < count; i++) recycle(s, s->adjoints[i]);
  tgi_pool_give(s->tape, s->scalars);
  tgi_pool_give(s->tape, s->adjoints);
  tgi_free_route(s->tape, &s->way);
}

bool tgi_sweep(tg_tape *tape, const node *y, const void *seed, node *const *targets, int count, uint32_t boundary,
               void **results) {
  for (int i = 0; i < count; i++) results[i] = NULL;
  sweep s = {.tape = tape};
  if (tgi_plan_route(tape, &s.way, y, targets, count, boundary) && run_from(&s, y, seed)) {
    for (int i = 0; i < count; i++) {
      const void *adjoint = role_of(&s.way, targets[i]) ? *adjoint_of(&s, targets[i]) : NULL;
      if (adjoint) results[i] = copy_adjoint(tape, targets[i], adjoint);  // a target may be listed twice
    }
  }
  finish(&s);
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
  if (tgi_check_float(tape, y) && y->numel != 1) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, not one element; reduce it with tg_sum or tg_mean",
             tgi_describe(tape, y).text, SHAPE_TEXT(y->shape));
  }
  return !failed(tape);
}

// Only once nothing can fail do the sums change.
static void add_to_sums(const sweep *s) {
  for (variable *each = s->tape->variables; each; each = each->older) {
    void **adjoint = each->node->index <= s->way.last ? adjoint_of(s, each->node) : NULL;
    if (!adjoint || !*adjoint) continue;
    if (is_pooled(s, *adjoint)) {
      tgi_add_grad(s->tape, each, *adjoint);
    } else {
      add_scalar_grad(each, *(const double *)*adjoint);
    }
    *adjoint = NULL;
  }
}

tg_status tg_backward(tg_tensor loss) {
  tg_tape *tape = loss.tape;
  const queued_scalar *queued = failed(tape) ? NULL : queued_of(tape, loss);
  if (queued && queued->tag & NEEDS_GRAD && !tape->queue.leads_on) {
    tape->call = (public_call){__func__, __builtin_return_address(0)};  // not by ENTER, which would empty the queue
    tgi_sweep_queue(tape, queued);
    tape->call.name = NULL;
    return tape->status;
  }
  ENTER(tape);
  const node *y = node_of(tape, loss);
  if (!y || !tgi_check_loss(tape, y)) return status_of(tape);
  if (!y->needs_grad) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is a constant: it depends on no variable, or recording was off",
             tgi_describe(tape, y).text);
    return tape->status;
  }
  const void *one = y->dtype == TG_F64 ? (const void *)&(const double){1} : &(const float){1};
  sweep s = {.tape = tape};
  if (tgi_plan_route(tape, &s.way, y, NULL, 0, 0) && run_from(&s, y, one)) add_to_sums(&s);
  finish(&s);
  return tape->status;
}
