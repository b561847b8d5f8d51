#include "engine/step.h"

#include "engine/observer.h"
#include "engine/variable.h"
#include "engine/walk.h"

enum { FEW_INPUTS = 8 };

void tgi_start_adjoint(const sweep *s, const node *y, const void *seed) {
  adjoint *own = reach(&s->adjoints, y);
  if (!y->is_scalar) own->buffer = new_adjoint(s->tape, y);
  if (!failed(s->tape)) tgi_store(s->tape, real_type(y->dtype), adjoint_of(s, y), seed, numel_of(y), false);
}

// The buffers that are out of the table while a closure runs.
typedef struct {
  tg_tape *tape;
  gradient *into;
  int count;
  void *spent;  // y's own, unless it is a target's or an input has taken it over
} loan;

static void end_loan(const loan *lent) {
  for (int i = 0; i < lent->count; i++) {
    if (lent->into[i].data) tgi_pool_give(lent->tape, lent->into[i].data);
  }
  tgi_pool_give(lent->tape, lent->spent);
  if (lent->count > FEW_INPUTS) tgi_pool_give(lent->tape, lent->into);
}

// Takes x's adjoint out of the table for a closure to add to, so an input that appears twice gets two buffers.
// The first gradient to reach x is stored instead, over y's own if that fits.
static gradient lend(const sweep *s, const node *x, const node *y, void **spent) {
  if (!is_wanted(s->way, x)) return (gradient){0};
  if (x->is_scalar || s->observer) return (gradient){new_adjoint(s->tape, x), false};
  void **source = &reach(&s->adjoints, x)->buffer;
  const bool add = *source != NULL;
  if (!add && y->op->in_place && numel_of(x) == numel_of(y) && real_type(x->dtype) == real_type(y->dtype)) {
    source = spent;
  }
  void *buffer = *source ? *source : new_adjoint(s->tape, x);
  *source = NULL;
  return (gradient){buffer, add};
}

static void take_back(const sweep *s, const node *x, gradient *from) {
  adjoint *own = reach(&s->adjoints, x);
  if (x->is_scalar || own->buffer) {
    tgi_store(s->tape, real_type(x->dtype), adjoint_of(s, x), from->data, numel_of(x), true);
  } else {
    own->buffer = from->data;
    from->data = NULL;
  }
}

// Whether one call of y's rule gives each wanted gradient: nothing is converted, summed or cut into tiles.
static bool is_small_and_alike(const sweep *s, const node *y) {
  if (!y->op->elementwise || y->input_count > 2 || y->is_scalar || y->dtype < TG_F32 || s->observer) return false;
  bool fits = numel_of(y) <= SMALL_TENSOR && !is_target(s->way, y);
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    fits &= x->dtype == y->dtype && (x->is_scalar ? !is_wanted(s->way, x) : numel_of(x) == numel_of(y));
  }
  return fits;
}

// The last input to need a buffer takes over y's.
static void step_by_rule(const sweep *s, const node *y, void *grad) {
  const struct elementwise *rule = y->op->elementwise;
  const node *a = y->few_inputs[0], *b = y->few_inputs[y->input_count - 1];
  kernel_call call = {0,
                      numel_of(y),
                      {data_of(a), data_of(b)},
                      {a->is_scalar, b->is_scalar},
                      data_of(y),
                      grad,
                      .slopes = rule->saves_slope ? *(void **)capture_of(y) : NULL};
  const int end = is_wanted(s->way, b) ? y->input_count : 1;
  for (; call.wanted < end; call.wanted++) {
    const node *x = y->few_inputs[call.wanted];
    if (!is_wanted(s->way, x)) continue;
    void **sum = &reach(&s->adjoints, x)->buffer;
    call.add = *sum != NULL;
    if (!call.add) *sum = call.wanted == end - 1 ? grad : new_adjoint(s->tape, x);
    call.out = *sum;
    if (!call.out) break;
    if (call.out != grad || !has_bit(y->op->unit_slopes, call.wanted))
      rule->kernels[s->tape->isa][y->dtype == TG_F64]->on_arrays(&call);
  }
  if (call.out != grad) tgi_pool_give(s->tape, grad);
  reach(&s->adjoints, y)->buffer = NULL;
}

__attribute__((noinline)) static void step_by_closure(const sweep *s, const node *y, const void *grad) {
  tg_tape *tape = s->tape;
  gradient few[FEW_INPUTS];
  gradient *into = y->input_count <= FEW_INPUTS ? few : tgi_pool_take(tape, y->input_count, sizeof *into);
  if (!into) return;
  AT_EXIT(end_loan) loan lent = {tape, into, y->input_count};
  if (!y->is_scalar && !is_target(s->way, y)) {
    lent.spent = reach(&s->adjoints, y)->buffer;
    reach(&s->adjoints, y)->buffer = NULL;
  }
  if (s->rows && !s->observer && has_few_rows(y) && is_wanted(s->way, y->in[0])) {
    lent.count = 0;
    tgi_find_rows(tape, y, grad, variable_of(y->in[0]), s->rows);
    tgi_arena_rewind(&tape->memory.scratch, 0);
  }
  bool wants_any = false;  // its inputs may have been frozen since
  for (int i = 0; i < lent.count; i++) {
    into[i] = lend(s, y->in[i], y, &lent.spent);
    wants_any |= into[i].data != NULL;
  }
  if (failed(tape) || !wants_any) return;

  y->op->backward(tape, y, grad, into);
  tgi_arena_rewind(&tape->memory.scratch, 0);

  for (observer *each = s->observer; each && !failed(tape); each = each->next) {
    if (each->stepped) each->stepped(each, s, y, grad, into);
  }
  for (int i = 0; i < lent.count && !failed(tape); i++) {
    if (!into[i].data) continue;
    for (observer *each = s->observer; each && !failed(tape); each = each->next) {
      if (each->adding) each->adding(each, s, y, i, grad, into[i].data);
    }
    take_back(s, y->in[i], &into[i]);
  }
}

void tgi_step_with_buffers(const sweep *s, const node *y) {
  void *grad = adjoint_of(s, y);
  if (grad && is_small_and_alike(s, y)) {
    step_by_rule(s, y, grad);
  } else if (grad) {
    step_by_closure(s, y, grad);
  }
}
