#include "grad/probe.h"

#include <math.h>
#include <string.h>

#include "grad/replay.h"

bool tgi_is_any_set(tg_tensor mask) {
  const node *n = node_of(mask.tape, mask);
  return n && memchr(data_of(n), true, (size_t)numel_of(n));
}

tg_tensor tgi_stored_mask(tg_tape *tape, const node_table *table, const node *x, bool otherwise) {
  const bool *mask = marks_of(table, x->index) ? *mask_entry(table, x) : NULL;
  return mask ? tg_constant(tape, TG_BOOL, *shape_of(x), mask) : everywhere(tape, x, otherwise);
}

void tgi_add_to_mask(tg_tape *tape, const node_table *table, const node *x, tg_tensor mask) {
  const node *added = node_of(tape, mask);
  mark_node(table, x->index, true);
  bool **entry = mask_entry(table, x);
  if (added && !*entry) *entry = tgi_pool_take_zeroed(tape, numel_of(x), sizeof(bool));
  if (!added || !*entry) return;
  bool *to = *entry;
  const bool *from = data_of(added);
  for (int64_t i = numel_of(x); i-- > 0;) to[i] |= from[i];
}

void tgi_close_masks(node_table *table) {
  for (uint32_t index = table->count - 1; table->count && index; index = marked_before(table, index)) {
    if (marks_of(table, index)) tgi_give_back((bool **)table->entries + index);
  }
  tgi_close_table(table);
}

void *tgi_for_each_input(tg_tape *tape, const node *y, size_t size) {
  void *list = tgi_new_constant(tape, TG_BOOL, &tgi_scalar_shape) ? tgi_keep(tape, y->input_count, size) : NULL;
  return list ? memset(list, 0, (size_t)y->input_count * size) : NULL;
}

const node *tgi_try(tg_tape *tape, tg_tensor (*run)(tg_tape *, const node *, const tg_tensor *), const node *y,
                    const tg_tensor *in) {
  if (failed(tape)) return NULL;
  KEEP_MODES(tape);
  tape->modes.silent = true;
  const node *result = node_of(tape, run(tape, y, in));
  if (tape->status == TG_ERROR_MEMORY) {
    tape->handler_is_due = !kept.modes.silent;
  } else {
    tape->status = TG_OK;
    tape->message[0] = '\0';
  }
  return result;
}

const node *tgi_moved(tg_tape *tape, const node *y, const tg_tensor *moved) {
  tg_tensor *in = tgi_for_each_input(tape, y, sizeof *in);
  for (int i = 0; in && i < y->input_count; i++) {
    const node *x = y->in[i];
    in[i] = input_of(tape, y, i);
    if (!tgi_is_any_set(moved[i])) continue;
    // They differ, and are in most domains.
    const tg_tensor ordinary = tg_reshape(tg_linspace(tape, x->dtype, 0.3, 0.7, numel_of(x)), *shape_of(x));
    in[i] = tg_where(moved[i], ordinary, in[i]);
  }
  return tgi_try(tape, tgi_replay, y, in);
}

const node *tgi_widened(tg_tape *tape, const node *y) {
  tg_tensor in[3];
  bool is_wide = true;
  for (int i = 0; i < y->input_count; i++) is_wide &= tgi_same_shape(shape_of(y->in[i]), shape_of(y));
  for (int i = 0; i < y->input_count && !is_wide; i++) in[i] = tg_broadcast_to(input_of(tape, y, i), *shape_of(y));
  return is_wide ? y : node_of(tape, tgi_replay(tape, y, in));
}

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

static void end_trial(dependence *const *d) { (*d)->on_trial = TG_NONE; }

bool tgi_try_step(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, tg_tensor counts,
                  const bool *wanted, tg_tensor *shares) {
  KEEP_MODES_AND_RANDOM(d->tape);
  AT_EXIT(end_trial) dependence *tried = d;
  d->on_trial = counts;
  d->tape->modes.dependence = d;
  return y && !failed(d->tape) && take_step(d->tape, y, grad, wanted, shares);
}

void tgi_probe(dependence *d, const node *y, tg_tensor counts, double value, const bool *wanted, tg_tensor *reached) {
  if (!y) return;
  const tg_tensor upstream = kept_or(counts, tgi_number(d->tape, real_type(y->dtype), value), 0);
  if (!tgi_try_step(d, tgi_closure_step, y, upstream, counts, wanted, reached)) return;
  for (int i = 0; i < y->input_count; i++) reached[i] = wanted[i] ? tg_ne_scalar(reached[i], 0) : TG_NONE;
}

void tgi_find_reaching(dependence *d, const node *y, tg_tensor counts, const bool *wanted, tg_tensor *reaching) {
  tg_tape *tape = d->tape;
  const node *tried = y->op->elementwise ? tgi_widened(tape, y) : y;
  tgi_probe(d, tried, counts, NAN, wanted, reaching);
  if (failed(tape)) return;
  if (y->op->elementwise) {
    if (wanted[0]) {  // a NaN that comes through lies on no flat piece
      const tg_tensor came_through = tg_logical_and(tg_isnan(input_of(tape, y, 0)), tg_isnan(handle_of(tape, y)));
      reaching[0] = tg_logical_or(reaching[0], came_through);
    }
    for (int i = 0; i < y->input_count; i++) reaching[i] = wanted[i] ? tg_logical_and(reaching[i], counts) : TG_NONE;
  } else if (y->op->user) {
    // A user's closure may drop NaN on purpose, and let numbers through.
    tg_tensor *by_number = tgi_for_each_input(tape, y, sizeof *by_number);
    if (by_number) tgi_probe(d, y, counts, 0x1p-10, wanted, by_number);
    for (int i = 0; i < y->input_count && !failed(tape); i++) {
      if (wanted[i]) reaching[i] = tg_logical_or(reaching[i], by_number[i]);
    }
  }
}
