#include "grad/dependence.h"

#include "engine/rewind.h"
#include "engine/variable.h"
#include "grad/probe.h"
#include "grad/replay.h"
#include "grad/varying.h"

// ---- What one node's elements depend on ----

// Whether a gradient of 0 comes out as NaN, because an input or a slope is not finite. `troubled` says where.
static bool spreads_nan(dependence *d, const node *y, const bool *wanted, tg_tensor *troubled) {
  tgi_probe(d, y, everywhere(d->tape, y, false), 0, wanted, troubled);
  bool found = false;
  for (int i = 0; i < y->input_count; i++) found |= tgi_is_any_set(troubled[i]);
  return found;
}

// Such a closure shows nothing. This is y at a point where it does, or null: `moved` gets the inputs' elements that are
// not finite and, if it is not enough to move those, the ones at a pole.
static const node *out_of_trouble(dependence *d, const node *y, const bool *wanted, tg_tensor *moved) {
  tg_tape *tape = d->tape;
  tg_tensor *troubled = tgi_for_each_input(tape, y, sizeof *troubled);
  bool moves_any = false;
  for (int i = 0; i < y->input_count; i++) {
    if (!is_absent(y->in[i]) && is_float(y->in[i]->dtype)) moved[i] = not_finite(input_of(tape, y, i));
    moves_any |= tgi_is_any_set(moved[i]);
  }
  const node *calm = moves_any ? tgi_moved(tape, y, moved) : y;
  if (!calm || !troubled || y->op->factors || !spreads_nan(d, calm, wanted, troubled)) return calm;
  for (int i = 0; i < y->input_count; i++) {
    if (wanted[i]) moved[i] = tg_logical_or(moved[i], troubled[i]);
  }
  return tgi_moved(tape, y, moved);
}

// Clears the elements that, at the calm point, reach only results which do not count. One that reaches none there may
// have been moved to a flat piece, and so it stays.
static void narrow_at(dependence *d, const node *calm, tg_tensor counts, const bool *wanted, tg_tensor *used) {
  tg_tape *tape = d->tape;
  tg_tensor *some = tgi_for_each_input(tape, calm, sizeof *some), *any = tgi_for_each_input(tape, calm, sizeof *any);
  if (!some || !any) return;
  tgi_find_reaching(d, calm, counts, wanted, some);
  tgi_find_reaching(d, calm, everywhere(tape, calm, true), wanted, any);
  for (int i = 0; i < calm->input_count; i++) {
    if (wanted[i]) used[i] = but_not(used[i], but_not(any[i], some[i]));
  }
}

// Which elements of each input that is asked for reach those of y which count: in y's shape, if y is elementwise.
// If NaN spreads from inputs' elements, `moved` has those, and such an input has a mask in `used` where one can be had.
static void find_used(dependence *d, const node *y, tg_tensor counts, const bool *asked, tg_tensor *used,
                      tg_tensor *moved) {
  tg_tape *tape = d->tape;
  if (y->op->elementwise) {
    tgi_find_reaching(d, y, counts, asked, used);
    for (int i = 0; i < y->input_count && y->op->factors; i++) {
      if (asked[i] && has_bit(y->op->factors, 1 - i))
        used[i] = tg_logical_and(used[i], tgi_may_be_nonzero(d, y->in[1 - i]));
    }
    return;
  }
  bool *wanted = tgi_for_each_input(tape, y, sizeof *wanted);
  if (!wanted) return;
  const bool spreads = !is_block(y->op) && spreads_nan(d, y, asked, used);  // a block's own sweep mends it
  const node *calm = spreads ? out_of_trouble(d, y, asked, moved) : NULL;
  // A user's closure is asked only for the inputs that need a gradient.
  for (int i = 0; i < y->input_count; i++) wanted[i] = asked[i] || (!y->op->user && tgi_is_any_set(moved[i]));
  if (y->op->factors) {
    tgi_probe(d, tgi_of_indicators(d, y), counts, 1, wanted, used);
  } else {
    tgi_find_reaching(d, y, counts, wanted, used);
    if (calm) narrow_at(d, calm, counts, wanted, used);
  }
}

// ---- What the root depends on ----

static void advance(dependence *d, const node *until);

static tg_tensor used_mask(const dependence *d, const node *y) { return tgi_stored_mask(d->tape, &d->used, y, false); }

// The elements of y that the root depends on, and that can change.
static tg_tensor counting(const dependence *d, const node *y) {
  return d->care == CARE_FOR_STEADY ? tg_logical_and(used_mask(d, y), tgi_varying(d, y)) : used_mask(d, y);
}

static tg_tensor counting_at_root(dependence *d) {
  if (d->outer && !is_none(d->outer->on_trial)) return d->outer->on_trial;
  if (d->outer) {
    advance(d->outer, d->origin.step);
    return counting(d->outer, d->origin.step);
  }
  return d->origin.all_count ? everywhere(d->tape, d->root, true)
                             : tg_ne_scalar(tg_borrow(d->tape, d->seed_type, *shape_of(d->root), d->seed), 0);
}

static void start(dependence *d) {
  tg_tape *tape = d->tape;
  if (!tgi_open_table(tape, &d->used, d->root->index, sizeof(bool *))) return;
  d->next = d->root->index;
  TEMPORARY_NODES(tape);
  const tg_tensor counts = counting_at_root(d);
  tgi_add_to_mask(tape, &d->used, d->root, counts);
  d->is_root_finite = d->outer ? d->outer->is_root_finite
                               : !tgi_is_any_set(tg_logical_and(counts, not_finite(handle_of(tape, d->root))));
  if (d->care == CARE_FOR_STEADY) tgi_find_varying(d);
}

static void pass_on(dependence *d, const node *y) {
  tg_tape *tape = d->tape;
  TEMPORARY_NODES(tape);
  const tg_tensor counts = counting(d, y);
  bool *wanted = tgi_for_each_input(tape, y, sizeof *wanted);
  tg_tensor *used = tgi_for_each_input(tape, y, sizeof *used), *moved = tgi_for_each_input(tape, y, sizeof *moved);
  if (!tgi_is_any_set(counts)) return;
  for (int i = 0; i < y->input_count; i++) wanted[i] = is_wanted(d->way, y->in[i]);
  find_used(d, y, counts, wanted, used, moved);
  for (int i = 0; i < y->input_count && !failed(tape); i++) {
    if (!wanted[i]) continue;
    const bool was_widened = tg_numel(used[i]) != numel_of(y->in[i]);
    if (was_widened) used[i] = tg_ne_scalar(tgi_sum_to(tg_cast(used[i], TG_F32), shape_of(y->in[i])), 0);
    tgi_add_to_mask(tape, &d->used, y->in[i], used[i]);
  }
}

// Follows the sweep down until the mask of `until` is complete.
static void advance(dependence *d, const node *until) {
  KEEP_MODES(d->tape);
  d->tape->modes.recording = d->tape->modes.replaying = true;
  d->tape->modes.trapping = false;
  if (!d->used.count) start(d);
  for (; !failed(d->tape) && d->next > until->index; d->next = marked_before(&d->used, d->next)) {
    const node *y = node_at(d->tape, d->next);
    if (passes_on(d->way, y) && check_fresh(d->tape, y)) pass_on(d, y);
    tgi_pool_give(d->tape, *mask_entry(&d->used, y));
    *mask_entry(&d->used, y) = NULL;
  }
}

// ---- Mending ----

// x, with 0 in place of each element that is not finite and does not count.
static tg_tensor tame(tg_tensor x, tg_tensor counts) {
  const uint32_t boundary = x.tape->count;
  tg_tensor stays = tg_logical_not(but_not(not_finite(x), counts));
  tgi_truncate_keeping(x.tape, boundary, &stays, 1);
  return kept_or(stays, x, 0);
}

// y without the troubled elements that nothing counting depends on, since a weight's share sums over those too.
static const node *tamed(tg_tape *tape, const node *y, tg_tensor counts, const tg_tensor *used, tg_tensor *moved) {
  bool moves_any = false;
  for (int i = 0; i < y->input_count; i++) {
    if (!is_none(moved[i]) && !is_none(used[i])) moved[i] = but_not(moved[i], used[i]);
    moves_any |= tgi_is_any_set(moved[i]);
  }
  const node *again = moves_any ? tgi_moved(tape, y, moved) : NULL;
  if (!again || !y->op->user) return again ? again : y;
  // Its constants had no mask, so the result must show that they did not matter.
  return tgi_is_any_set(tg_logical_and(counts, tg_ne(handle_of(tape, again), handle_of(tape, y)))) ? y : again;
}

static void mend(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, tg_tensor counts,
                 const bool *wanted, tg_tensor *shares) {
  tg_tape *tape = d->tape;
  tg_tensor *used = tgi_for_each_input(tape, y, sizeof *used), *moved = tgi_for_each_input(tape, y, sizeof *moved);
  if (failed(tape)) return;
  find_used(d, y, counts, wanted, used, moved);
  const node *again = y->op->elementwise ? tgi_widened(tape, y) : tamed(tape, y, counts, used, moved);
  if (!tgi_try_step(d, take_step, again, tame(grad, counts), counts, wanted, shares)) return;
  const bool any_counts = tgi_is_any_set(counts);
  for (int i = 0; i < y->input_count; i++) {
    if (is_none(shares[i])) continue;
    shares[i] = tgi_sum_to(tame(shares[i], any_counts ? used[i] : tgi_number(tape, TG_BOOL, 0)), shape_of(y->in[i]));
  }
}

// In a sum of products, one wild element's NaN would get through constant zeros to inputs that only the others use.
// A share is linear in the gradient, so each kind takes a step of its own.
static void mend_apart(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, tg_tensor counts,
                       const bool *wanted, tg_tensor *shares) {
  const tg_tensor wild = tg_logical_and(counts, tg_logical_or(not_finite(grad), not_finite(handle_of(d->tape, y))));
  tg_tensor *others = tgi_for_each_input(d->tape, y, sizeof *others);
  if (!tgi_is_any_set(wild)) {
    mend(d, take_step, y, grad, counts, wanted, shares);
    return;
  }
  mend(d, take_step, y, kept_or(wild, grad, 0), wild, wanted, shares);
  mend(d, take_step, y, kept_or(tg_logical_not(wild), grad, 0), but_not(counts, wild), wanted, others);
  for (int i = 0; i < y->input_count && !failed(d->tape); i++) {
    if (!is_none(shares[i])) shares[i] = tg_add(shares[i], others[i]);
  }
}

void tgi_mend_step(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, const bool *wanted,
                   tg_tensor *shares) {
  tg_tape *tape = d->tape;
  advance(d, y);
  KEEP_MODES(tape);
  tape->modes.recording = tape->modes.replaying = true;
  tape->modes.trapping = false;
  tg_tensor counts = counting(d, y);
  // An explanation shows a steady element's own slope, and then where it stops. To the trap that would be a false
  // alarm.
  if (y->op->elementwise && !kept.modes.trapping) {
    const tg_tensor is_ordinary = but_not(tg_ne_scalar(grad, 0), not_finite(grad));
    counts = tg_logical_or(counts, tg_logical_and(used_mask(d, y), is_ordinary));
  }
  (y->op->factors && !y->op->elementwise ? mend_apart : mend)(d, take_step, y, grad, counts, wanted, shares);
}

dependence tgi_new_dependence(tg_tape *tape, const route *way, const node *root, const void *seed, tg_dtype seed_type,
                              const seed_origin *origin) {
  dependence d = {tape, way, root, seed, seed_type, origin ? *origin : (seed_origin){0}};
  if (d.origin.step) d.outer = tape->modes.dependence;
  if (d.outer) d.care = d.outer->care;
  for (const dependence *around = d.outer; around; around = around->outer) {
    if (around->way->is_strict) tgi_check_recorded(tape, way);
  }
  return d;
}

void tgi_close_dependence(dependence *d) {
  tgi_close_masks(&d->used);
  tgi_close_masks(&d->varying);
}

bool tgi_take_more_care(dependence *d) {
  if (d->outer || d->care == CARE_FOR_STEADY || failed(d->tape)) return false;
  tgi_close_dependence(d);
  d->care++;
  return true;
}
