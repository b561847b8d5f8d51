// No operation states what depends on what: its closure shows it. Given NaN for the elements that count and 0 for the
// rest, it gives NaN to just the inputs that reach them. Masks here are bool tensors.
#include "grad/dependence.h"

#include <math.h>
#include <string.h>

#include "engine/rewind.h"
#include "engine/variable.h"
#include "grad/replay.h"
#include "ops/core/run.h"

// ---- Masks ----

static tg_tensor everywhere(tg_tape *tape, const node *x, bool value) {
  return tg_full(tape, TG_BOOL, *shape_of(x), value);
}
static tg_tensor is_finite(tg_tensor x) { return tg_logical_not(tg_logical_or(tg_isnan(x), tg_isinf(x))); }
static bool is_any_set(tg_tensor mask) {
  const node *n = node_of(mask.tape, mask);
  return n && memchr(data_of(n), true, (size_t)numel_of(n));
}
static tg_tensor kept_or(tg_tensor mask, tg_tensor x, double otherwise) {
  return tg_where(mask, x, tgi_number(x.tape, tg_dtype_of(x), otherwise));
}
static tg_tensor nan_where(tg_tape *tape, tg_tensor mask, tg_dtype dtype) {
  return kept_or(mask, tgi_number(tape, dtype, NAN), 0);
}

static bool **entry_for(const node_table *table, const node *x) { return (bool **)table->entries + x->index; }

// A copy of x's mask, which is `otherwise` everywhere if the table has none.
static tg_tensor stored_mask(tg_tape *tape, const node_table *table, const node *x, bool otherwise) {
  const bool *mask = marks_of(table, x->index) ? *entry_for(table, x) : NULL;
  return mask ? tg_constant(tape, TG_BOOL, *shape_of(x), mask) : everywhere(tape, x, otherwise);
}

// Sets what the mask has set.
static void add_to_mask(tg_tape *tape, const node_table *table, const node *x, tg_tensor mask) {
  const node *added = node_of(tape, mask);
  mark_node(table, x->index, true);
  bool **entry = entry_for(table, x);
  if (added && !*entry) *entry = tgi_pool_take_zeroed(tape, numel_of(x), sizeof(bool));
  for (int64_t i = 0; added && *entry && i < numel_of(x); i++) (*entry)[i] |= ((const bool *)data_of(added))[i];
}

static void close_masks(node_table *table) {
  for (uint32_t index = table->count - 1; table->count && index; index = marked_before(table, index)) {
    tgi_give_back((bool **)table->entries + index);
  }
  tgi_close_table(table);
}

// ---- Trying a node's closure ----

bool tgi_closure_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *shares) {
  const node *upstream = node_of(tape, tg_cast(grad, real_type(y->dtype)));
  SCOPED gradient *into = tgi_pool_take_zeroed(tape, y->input_count, sizeof *into);
  bool wants_any = false;
  for (int i = 0; i < y->input_count; i++) {
    void *data = NULL;
    shares[i] = wanted[i] ? tg_zeros(tape, real_type(y->in[i]->dtype), *shape_of(y->in[i]), &data) : TG_NONE;
    if (data) tgi_fill(data, real_type(y->in[i]->dtype), numel_of(y->in[i]), NAN);  // for an input that it ignores
    if (into) into[i].data = data;
    wants_any |= wanted[i];
  }
  if (!failed(tape) && wants_any) y->op->backward(tape, y, data_of(upstream), into);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  return !failed(tape);
}

// A list with an element for each of y's inputs, which lasts as long as the newest node.
static void *for_each_input(tg_tape *tape, const node *y, size_t size) {
  void *list = tgi_new_constant(tape, TG_BOOL, &tgi_scalar_shape) ? tgi_keep(tape, y->input_count, size) : NULL;
  return list ? memset(list, 0, (size_t)y->input_count * size) : NULL;
}

// The same value as an input that gets a gradient.
static tg_tensor as_leaf(tg_tape *tape, tg_tensor x) {
  const node *given = node_of(tape, x);
  node *leaf = given ? node_of(tape, tg_constant(tape, given->dtype, *shape_of(given), data_of(given))) : NULL;
  if (leaf) leaf->needs_grad = true;
  return leaf ? handle_of(tape, leaf) : invalid(tape);
}

// For an elementwise y: the same with every input in y's shape, so that each share has an element for each of y's.
static const node *widened(tg_tape *tape, const node *y) {
  tg_tensor in[3];
  bool is_wide = true;
  for (int i = 0; i < y->input_count; i++) is_wide &= tgi_same_shape(shape_of(y->in[i]), shape_of(y));
  for (int i = 0; i < y->input_count && !is_wide; i++) in[i] = tg_broadcast_to(input_of(tape, y, i), *shape_of(y));
  return is_wide ? y : node_of(tape, tgi_replay(tape, y, in));
}

// reached[i] is set where y's closure, given `upstream`, gives a wanted input anything but 0.
static void find_reached(tg_tape *tape, const node *y, tg_tensor upstream, const bool *wanted, tg_tensor *reached) {
  KEEP_MODES_AND_RANDOM(tape);
  tape->modes.dependence = NULL;  // so that a sweep inside the closure takes these zeros as it finds them
  if (!y || !tgi_closure_step(tape, y, upstream, wanted, reached)) return;
  for (int i = 0; i < y->input_count; i++) reached[i] = wanted[i] ? tg_ne_scalar(reached[i], 0) : TG_NONE;
}

// ---- What can change near the point ----

static tg_tensor varying(const dependence *d, const node *x) {
  return x->needs_grad ? stored_mask(d->tape, &d->varying, x, true) : everywhere(d->tape, x, false);
}

static tg_tensor may_be_nonzero(const dependence *d, const node *x) {
  return tg_logical_or(varying(d, x), tg_ne_scalar(handle_of(d->tape, x), 0));
}

// For a sum of products: the same of 0 for each factor that is 0 and stays so, and 1 for all else.
static const node *of_indicators(const dependence *d, const node *y) {
  tg_tensor *in = for_each_input(d->tape, y, sizeof *in);
  for (int i = 0; in && i < y->input_count; i++) {
    if (!is_absent(y->in[i])) in[i] = as_leaf(d->tape, tg_cast(may_be_nonzero(d, y->in[i]), y->in[i]->dtype));
  }
  return in ? node_of(d->tape, tgi_replay(d->tape, y, in)) : NULL;
}

// An operation whose closure reads no float only moves, picks or adds its inputs.
static bool is_linear(const node *y) {
  bool reads_floats = y->op->reads & RESULT || !y->op->shape;
  for (int i = 0; i < y->input_count; i++) reads_floats |= has_bit(y->op->reads, i) && is_float(y->in[i]->dtype);
  return !reads_floats;
}

// Which of y's elements can change, given which of its inputs' can. In doubt, they can.
static tg_tensor find_varying(const dependence *d, const node *y) {
  tg_tape *tape = d->tape;
  bool *wanted = for_each_input(tape, y, sizeof *wanted);
  tg_tensor *in = for_each_input(tape, y, sizeof *in);
  if (!wanted || !in || y->op->user || is_target(d->way, y) || stale_input(tape, y)) return everywhere(tape, y, true);
  bool any_varies = false;
  for (int i = 0; i < y->input_count; i++) {
    wanted[i] = y->in[i]->needs_grad;
    any_varies |= wanted[i] && is_any_set(varying(d, y->in[i]));
  }
  if (!any_varies) return everywhere(tape, y, false);

  if (y->op->elementwise) {
    find_reached(tape, widened(tape, y), tg_full(tape, y->dtype, *shape_of(y), NAN), wanted, in);
    tg_tensor varies = everywhere(tape, y, false);
    for (int i = 0; i < y->input_count; i++) {
      if (wanted[i]) varies = tg_logical_or(varies, tg_logical_and(in[i], varying(d, y->in[i])));
    }
    for (int i = 0; i < y->input_count; i++) {
      if (has_bit(y->op->factors, i)) varies = tg_logical_and(varies, may_be_nonzero(d, y->in[i]));
    }
    return varies;
  }
  if (y->op->factors) {
    const node *terms = of_indicators(d, y);
    return terms ? tg_ne_scalar(handle_of(tape, terms), 0) : invalid(tape);
  }
  if (!is_linear(y)) return everywhere(tape, y, true);
  for (int i = 0; i < y->input_count; i++) {
    in[i] = wanted[i] ? kept_or(tg_logical_not(varying(d, y->in[i])), input_of(tape, y, i), NAN) : input_of(tape, y, i);
  }
  return tg_isnan(tgi_replay(tape, y, in));
}

// For every node that the root was recorded from, oldest first.
static void find_all_varying(dependence *d) {
  tg_tape *tape = d->tape;
  SCOPED uint32_t *order = tgi_pool_take(tape, d->root->index, sizeof *order);
  if (!order || !tgi_open_table(tape, &d->varying, d->root->index, sizeof(bool *))) return;
  uint32_t count = 0;
  mark_node(&d->varying, d->root->index, true);
  for (uint32_t index = d->root->index; index; index = marked_before(&d->varying, index)) {
    const node *y = node_at(tape, index);
    if (!y->op || !y->needs_grad) continue;
    for (int i = 0; i < y->input_count; i++) mark_node(&d->varying, y->in[i]->index, true);
    order[count++] = index;
  }
  while (count && !failed(tape)) {
    TEMPORARY_NODES(tape);
    const node *y = node_at(tape, order[--count]);
    add_to_mask(tape, &d->varying, y, find_varying(d, y));
  }
}

// ---- What the root depends on ----

static void advance(dependence *d, const node *until);

// Whether a gradient of 0 comes out as NaN, because some input is not finite.
static bool spreads_nan(tg_tape *tape, const node *y, const bool *wanted, tg_tensor *room) {
  find_reached(tape, y, zeros_like(tape, y), wanted, room);
  bool found = false;
  for (int i = 0; i < y->input_count && !failed(tape); i++) found |= wanted[i] && is_any_set(room[i]);
  return found;
}

// Which elements of each wanted input reach the elements of y that count: in y's shape, if y is elementwise.
// Returns whether NaN spreads from elements that may not count; those inputs then have masks too.
static bool find_used(const dependence *d, const node *y, tg_tensor counts, const bool *asked, tg_tensor *used) {
  tg_tape *tape = d->tape;
  bool *wanted = for_each_input(tape, y, sizeof *wanted);
  tg_tensor *in = for_each_input(tape, y, sizeof *in);
  if (!wanted || !in) return false;
  memcpy(wanted, asked, (size_t)y->input_count * sizeof *wanted);
  const tg_tensor upstream = nan_where(tape, counts, real_type(y->dtype));
  if (y->op->elementwise) {
    find_reached(tape, widened(tape, y), upstream, wanted, used);
    for (int i = 0; i < y->input_count; i++) {
      if (!wanted[i]) continue;
      used[i] = tg_logical_and(used[i], counts);
      if (y->op->factors && has_bit(y->op->factors, 1 - i))
        used[i] = tg_logical_and(used[i], may_be_nonzero(d, y->in[1 - i]));
    }
    return false;
  }
  const bool spreads = !y->op->user && spreads_nan(tape, y, wanted, used);
  for (int i = 0; spreads && i < y->input_count; i++) {
    in[i] = input_of(tape, y, i);
    wanted[i] |= !is_absent(y->in[i]) && is_float(y->in[i]->dtype) && is_any_set(tg_logical_not(is_finite(in[i])));
    if (wanted[i]) in[i] = as_leaf(tape, kept_or(is_finite(in[i]), in[i], 1));
  }
  if (y->op->factors) {
    find_reached(tape, of_indicators(d, y), counts, wanted, used);
  } else {
    find_reached(tape, spreads ? node_of(tape, tgi_replay(tape, y, in)) : y, upstream, wanted, used);
  }
  return spreads;
}

// The elements of y that the root depends on. Where a closure mixes elements, those that cannot change are left out
// too.
static tg_tensor counting(const dependence *d, const node *y) {
  const tg_tensor used = stored_mask(d->tape, &d->used, y, false);
  return d->care == CARE_FOR_STEADY && !y->op->elementwise ? tg_logical_and(used, varying(d, y)) : used;
}

static void start(dependence *d) {
  tg_tape *tape = d->tape;
  if (d->outer) advance(d->outer, d->origin.step);
  if (d->care == CARE_FOR_STEADY) find_all_varying(d);
  if (!tgi_open_table(tape, &d->used, d->root->index, sizeof(bool *))) return;
  d->next = d->root->index;
  TEMPORARY_NODES(tape);
  add_to_mask(tape, &d->used, d->root,
              d->outer              ? stored_mask(tape, &d->outer->used, d->origin.step, false)
              : d->origin.all_count ? everywhere(tape, d->root, true)
                                    : tg_ne_scalar(tg_borrow(tape, d->seed_type, *shape_of(d->root), d->seed), 0));
}

static void pass_on(dependence *d, const node *y) {
  tg_tape *tape = d->tape;
  TEMPORARY_NODES(tape);
  const tg_tensor counts = counting(d, y);
  bool *wanted = for_each_input(tape, y, sizeof *wanted);
  tg_tensor *used = for_each_input(tape, y, sizeof *used);
  if (!wanted || !used || !is_any_set(counts)) return;
  for (int i = 0; i < y->input_count; i++) wanted[i] = is_wanted(d->way, y->in[i]);
  find_used(d, y, counts, wanted, used);
  for (int i = 0; i < y->input_count && !failed(tape); i++) {
    if (!wanted[i]) continue;
    const bool was_widened = tg_numel(used[i]) != numel_of(y->in[i]);
    if (was_widened) used[i] = tg_ne_scalar(tgi_sum_to(tg_cast(used[i], TG_F32), shape_of(y->in[i])), 0);
    add_to_mask(tape, &d->used, y->in[i], used[i]);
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
    if (passes_on(d->way, y)) pass_on(d, y);
    tgi_pool_give(d->tape, *entry_for(&d->used, y));
    *entry_for(&d->used, y) = NULL;
  }
}

// ---- Mending ----

// x, with `otherwise` in place of each element that is not finite and does not count.
static tg_tensor tame(tg_tensor x, tg_tensor counts, double otherwise) {
  const uint32_t boundary = x.tape->count;
  tg_tensor stays = tg_logical_or(counts, is_finite(x));
  tgi_truncate_keeping(x.tape, boundary, &stays, 1);
  return kept_or(stays, x, otherwise);
}

static const node *tamed(tg_tape *tape, const node *y, const tg_tensor *used) {
  tg_tensor *in = for_each_input(tape, y, sizeof *in);
  for (int i = 0; in && i < y->input_count; i++) {
    in[i] = input_of(tape, y, i);
    if (!is_none(used[i])) in[i] = tame(in[i], used[i], 1);
  }
  return in ? node_of(tape, tgi_replay(tape, y, in)) : NULL;
}

void tgi_mend_step(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, const bool *wanted,
                   tg_tensor *shares) {
  tg_tape *tape = d->tape;
  advance(d, y);
  KEEP_MODES(tape);
  tape->modes.recording = tape->modes.replaying = true;
  tape->modes.trapping = false;
  tg_tensor *used = for_each_input(tape, y, sizeof *used);
  if (!used) return;
  const tg_tensor counts = counting(d, y);
  const bool spreads = find_used(d, y, counts, wanted, used);
  const node *again = y->op->elementwise ? widened(tape, y) : spreads ? tamed(tape, y, used) : y;
  if (!y->op->user) tape->modes.dependence = NULL;  // `again` may be no node of the sweep
  if (!again || !take_step(tape, again, tame(grad, counts, 0), wanted, shares)) return;
  for (int i = 0; i < y->input_count; i++) {
    if (!is_none(shares[i])) shares[i] = tgi_sum_to(tame(shares[i], used[i], 0), shape_of(y->in[i]));
  }
}

dependence tgi_new_dependence(tg_tape *tape, const route *way, const node *root, const void *seed, tg_dtype seed_type,
                              const seed_origin *origin) {
  dependence d = {tape, way, root, seed, seed_type, origin ? *origin : (seed_origin){0}};
  if (d.origin.step) d.outer = tape->modes.dependence;
  if (d.outer) d.care = d.outer->care;
  return d;
}

void tgi_close_dependence(dependence *d) {
  close_masks(&d->used);
  close_masks(&d->varying);
}

bool tgi_take_more_care(dependence *d) {
  if (d->outer || d->care == CARE_FOR_STEADY || failed(d->tape)) return false;
  tgi_close_dependence(d);
  d->care++;
  return true;
}
