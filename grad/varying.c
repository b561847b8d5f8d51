#include "grad/varying.h"

#include <math.h>

#include "engine/variable.h"
#include "grad/probe.h"
#include "grad/replay.h"

// The innermost sweep, from d outwards, whose table has x. Null if there is none.
static const dependence *holder_of(const dependence *d, const node *x) {
  while (d && !marks_of(&d->varying, x->index)) d = d->outer;
  return d;
}

tg_tensor tgi_varying(const dependence *d, const node *x) {
  const dependence *holder = x->needs_grad ? holder_of(d, x) : NULL;
  return holder ? tgi_stored_mask(d->tape, &holder->varying, x, true) : everywhere(d->tape, x, x->needs_grad);
}

tg_tensor tgi_may_be_nonzero(const dependence *d, const node *x) {
  return tg_logical_or(tgi_varying(d, x), tg_ne_scalar(handle_of(d->tape, x), 0));
}

const node *tgi_of_indicators(const dependence *d, const node *y) {
  tg_tensor *in = tgi_for_each_input(d->tape, y, sizeof *in);
  for (int i = 0; in && i < y->input_count; i++) {
    if (is_absent(y->in[i])) continue;
    in[i] = tg_cast(tgi_may_be_nonzero(d, y->in[i]), y->in[i]->dtype);
    node *indicator = node_of(d->tape, in[i]);
    if (indicator) indicator->needs_grad = is_float(indicator->dtype);  // so that its closure can be tried
  }
  return in ? node_of(d->tape, tgi_replay(d->tape, y, in)) : NULL;
}

// `moving` has the elements of each input that vary and reach y at all, or TG_NONE.
static tg_tensor varying_by_element(const dependence *d, const node *y, const tg_tensor *moving) {
  tg_tensor varies = everywhere(d->tape, y, false);
  for (int i = 0; i < y->input_count; i++) {
    if (!is_none(moving[i])) varies = tg_logical_or(varies, moving[i]);
  }
  for (int i = 0; i < y->input_count; i++) {
    if (has_bit(y->op->factors, i)) varies = tg_logical_and(varies, tgi_may_be_nonzero(d, y->in[i]));
  }
  return varies;
}

// For an operation that mixes elements: where NaN in their place shows in the result.
static tg_tensor varying_by_nan(tg_tape *tape, const node *y, const tg_tensor *moving) {
  tg_tensor *in = tgi_for_each_input(tape, y, sizeof *in);
  for (int i = 0; in && i < y->input_count; i++) {
    in[i] = input_of(tape, y, i);
    if (!is_none(moving[i])) in[i] = kept_or(tg_logical_not(moving[i]), in[i], NAN);
  }
  const node *again = tgi_try(tape, tgi_replay, y, in);
  return again ? tg_ne(handle_of(tape, again), handle_of(tape, y)) : everywhere(tape, y, true);
}

static tg_tensor varying_in_block(dependence *d, const node *y) {
  SCOPED tg_tensor *in = tgi_input_handles(d->tape, y);
  const node *again = tgi_try(d->tape, y->op->definition, y, in);
  if (!again) return everywhere(d->tape, y, true);
  AT_EXIT(tgi_close_dependence)
  dependence inner = {d->tape, d->way, again, .outer = d, .care = d->care, .is_root_finite = d->is_root_finite};
  tgi_find_varying(&inner);
  return tgi_varying(&inner, again);
}

// The elements that a steady infinity holds at 0 or at infinity, as -inf does in x + mask and in softmax. They stay
// when all that varies is moved, and not once the infinities are moved too. TG_NONE if there are none.
static tg_tensor find_pinned(const dependence *d, const node *y) {
  tg_tape *tape = d->tape;
  tg_tensor *varying = tgi_for_each_input(tape, y, sizeof *varying), *both = tgi_for_each_input(tape, y, sizeof *both);
  bool has_pin = false;
  for (int i = 0; varying && both && i < y->input_count; i++) {
    if (is_absent(y->in[i]) || !is_float(y->in[i]->dtype)) continue;
    varying[i] = tgi_varying(d, y->in[i]);
    both[i] = tg_logical_or(varying[i], tg_isinf(input_of(tape, y, i)));
    has_pin |= tgi_is_any_set(but_not(both[i], varying[i]));
  }
  const node *held = has_pin ? tgi_moved(tape, y, varying) : NULL, *freed = held ? tgi_moved(tape, y, both) : NULL;
  if (!freed) return TG_NONE;
  const tg_tensor value = handle_of(tape, y), is_extreme = tg_logical_or(tg_eq_scalar(value, 0), tg_isinf(value));
  const tg_tensor stays = tg_logical_and(is_extreme, tg_eq(value, handle_of(tape, held)));
  return but_not(stays, tg_eq(value, handle_of(tape, freed)));
}

// Which of y's elements can change, given which of its inputs' can.
static tg_tensor varying_result(dependence *d, const node *y) {
  tg_tape *tape = d->tape;
  bool *wanted = tgi_for_each_input(tape, y, sizeof *wanted);
  tg_tensor *moving = tgi_for_each_input(tape, y, sizeof *moving);
  // The targets of an inner sweep only stand for inputs of the step around it.
  if (!wanted || !moving || (!d->outer && is_target(d->way, y)) || stale_input(tape, y))
    return everywhere(tape, y, true);
  bool any_varies = false;
  for (int i = 0; i < y->input_count; i++) {
    wanted[i] = y->in[i]->needs_grad && tgi_is_any_set(tgi_varying(d, y->in[i]));
    any_varies |= wanted[i];
  }
  if (any_varies && is_block(y->op)) return varying_in_block(d, y);
  if (!any_varies || y->op->user) return everywhere(tape, y, any_varies);
  if (y->op->factors && !y->op->elementwise) {
    const node *terms = tgi_of_indicators(d, y);
    return terms ? tg_logical_or(tg_ne_scalar(handle_of(tape, terms), 0), tg_isnan(handle_of(tape, y))) : invalid(tape);
  }

  tgi_find_reaching(d, y, everywhere(tape, y, true), wanted, moving);
  for (int i = 0; i < y->input_count; i++) {
    if (wanted[i]) moving[i] = tg_logical_and(moving[i], tgi_varying(d, y->in[i]));
  }
  tg_tensor varies = y->op->elementwise ? varying_by_element(d, y, moving) : varying_by_nan(tape, y, moving);
  // An infinity that gets as far as the root is bad data, which a gradient of 0 would hide. So is a NaN.
  const tg_tensor pinned = d->is_root_finite ? find_pinned(d, y) : TG_NONE;
  if (!is_none(pinned)) varies = but_not(varies, pinned);
  return tg_logical_or(varies, tg_isnan(handle_of(tape, y)));
}

void tgi_find_varying(dependence *d) {
  tg_tape *tape = d->tape;
  if (holder_of(d->outer, d->root)) return;
  SCOPED uint32_t *order = tgi_pool_take(tape, d->root->index, sizeof *order);
  if (!order || !tgi_open_table(tape, &d->varying, d->root->index, sizeof(bool *))) return;
  uint32_t count = 0;
  mark_node(&d->varying, d->root->index, true);
  for (uint32_t index = d->root->index; index; index = marked_before(&d->varying, index)) {
    const node *y = node_at(tape, index);
    if (!y->op || !y->needs_grad) continue;
    for (int i = 0; i < y->input_count; i++) {
      if (!holder_of(d->outer, y->in[i])) mark_node(&d->varying, y->in[i]->index, true);
    }
    order[count++] = index;
  }
  while (count && !failed(tape)) {
    TEMPORARY_NODES(tape);
    const node *y = node_at(tape, order[--count]);
    const tg_tensor varies = varying_result(d, y);
    if (tgi_is_any_set(tg_logical_not(varies))) tgi_add_to_mask(tape, &d->varying, y, varies);
  }
}
