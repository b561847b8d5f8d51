// Trying a node's operation on made-up numbers. No operation states what depends on what: its closure shows it. Given
// NaN for the elements that count and 0 for the rest, it gives NaN to just the inputs that reach them.
#pragma once

#include "grad/dependence.h"
#include "ops/core/run.h"

// ---- Masks are bool tensors ----

static inline tg_tensor everywhere(tg_tape *tape, const node *x, bool value) {
  return tg_full(tape, TG_BOOL, *shape_of(x), value);
}
static inline tg_tensor not_finite(tg_tensor x) { return tg_logical_or(tg_isnan(x), tg_isinf(x)); }
static inline tg_tensor but_not(tg_tensor a, tg_tensor b) { return tg_logical_and(a, tg_logical_not(b)); }
static inline tg_tensor kept_or(tg_tensor mask, tg_tensor x, double otherwise) {
  return tg_where(mask, x, tgi_number(x.tape, tg_dtype_of(x), otherwise));
}
// False for TG_NONE.
bool tgi_is_any_set(tg_tensor mask);

// A table of them has a pool buffer, or null, for each marked node.
static inline bool **mask_entry(const node_table *table, const node *x) { return (bool **)table->entries + x->index; }
// A copy of x's mask, which is `otherwise` everywhere if the table has none.
tg_tensor tgi_stored_mask(tg_tape *tape, const node_table *table, const node *x, bool otherwise);
// Sets what the mask has set.
void tgi_add_to_mask(tg_tape *tape, const node_table *table, const node *x, tg_tensor mask);
void tgi_close_masks(node_table *table);

// ---- The same operation on other inputs ----

// A list of zeros with an element for each of y's inputs, which lasts as long as the newest node.
void *tgi_for_each_input(tg_tape *tape, const node *y, size_t size);

// What `run` gives, or null if it refuses these inputs, which is then no error.
const node *tgi_try(tg_tape *tape, tg_tensor (*run)(tg_tape *, const node *, const tg_tensor *), const node *y,
                    const tg_tensor *in);
// With ordinary numbers in place of the elements of input i that moved[i] marks, if that is not TG_NONE. Or null.
const node *tgi_moved(tg_tape *tape, const node *y, const tg_tensor *moved);
// For an elementwise y: with every input in y's shape, so that each share has an element for each of y's.
const node *tgi_widened(tg_tape *tape, const node *y);

// ---- Its closure ----

// Takes y's step out of turn. A sweep inside the closure is told that just `counts` count.
bool tgi_try_step(dependence *d, tensor_step take_step, const node *y, tg_tensor grad, tg_tensor counts,
                  const bool *wanted, tg_tensor *shares);
// reached[i] is set where a wanted input gets anything but 0, if y's gradient is `value` at `counts` and 0 elsewhere.
void tgi_probe(dependence *d, const node *y, tg_tensor counts, double value, const bool *wanted, tg_tensor *reached);
// The elements of each wanted input that reach those of y which count: in y's shape, if y is elementwise.
void tgi_find_reaching(dependence *d, const node *y, tg_tensor counts, const bool *wanted, tg_tensor *reaching);
