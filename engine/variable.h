// Variables and states: the tensors whose values can be overwritten.
#pragma once

#include "engine/call.h"
#include "engine/names.h"
#include "engine/row_sum.h"

struct variable {
  node *node;
  variable *older;
  const char *name;      // set for a parameter or a state: it comes straight after its name_entry
  uint64_t written;      // the epoch of its last overwrite
  void *grad;            // the sum of its gradients: a pool buffer of real_type(dtype), or null for none
  number_slot own_grad;  // where `grad` may point instead, for a scalar
  row_sum *rows;         // the sum instead, while only a few rows have any
  double grad_bound;     // no element of the sum is larger, so nothing need look again; 0 if that is not known
  bool is_state;
  bool has_traced_sum;  // the function that is being traced has given it a gradient
  uint32_t stepped_at;  // how many nodes there were when that function last stepped an optimiser that has it; or 0
};

// The first of its names, or null. Those from tg_tie follow, each in a pool buffer of its own.
static inline name_entry *names_of(const variable *of) { return of->name ? (name_entry *)of->name - 1 : NULL; }

// Whether n is a variable or state itself, rather than a view of one.
static inline bool owns_variable(const node *n) { return !n->op && variable_of(n); }

// A copy of `data`, or zeros if it is null. The name may be null; one that is empty or taken is refused.
tg_tensor tgi_new_variable(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const void *data, const char *name,
                           bool is_state);
// The record of a variable. Null, with the tape failed, for any other tensor.
variable *tgi_variable_of(tg_tape *tape, tg_tensor x);
void tgi_drop_variables(tg_tape *tape, uint32_t first_node);

// To be called on changing a variable's data: operations that read the old value become stale.
static inline void note_overwrite(tg_tape *tape, variable *changed) {
  next_epoch(tape);
  changed->written = tape->last_overwrite = tape->epoch;
}

// The first of y's inputs that has been overwritten since y read it, or null.
static inline const node *stale_input(const tg_tape *tape, const node *y) {
  for (int i = 0; epoch_of(y) < tape->last_overwrite && i < y->input_count; i++) {
    if (variable_of(y->in[i]) && variable_of(y->in[i])->written > epoch_of(y)) return y->in[i];
  }
  return NULL;
}

// False, with the tape failed, if there is one.
bool tgi_refuse_stale(tg_tape *tape, const node *y) __attribute__((cold));
static inline bool check_fresh(tg_tape *tape, const node *y) {
  return !stale_input(tape, y) || tgi_refuse_stale(tape, y);
}

// The node of a value that is to replace `target`'s, or its gradient. Null, with the tape failed, unless it has that
// shape.
const node *tgi_value_for(tg_tape *tape, const node *target, tg_tensor value);

// ---- The sum of a variable's gradients: see engine/sums.c ----

static inline bool has_sum(const variable *of) { return of->grad || of->rows; }
// All its elements, or null if there is none or memory ran out.
void *tgi_whole_sum(tg_tape *tape, variable *of);

static inline void tgi_clear_grad(tg_tape *tape, variable *of) {
  if (of->grad && of->grad != &of->own_grad) tgi_pool_give(tape, of->grad);
  if (of->rows) tgi_free_row_sums(tape, of->rows);
  of->grad = NULL;
  of->rows = NULL;
  of->grad_bound = 0;
}

// Adds a pool buffer to the sum, and takes it over. Neither can fail.
void tgi_add_grad(tg_tape *tape, variable *to, void *buffer);
// The same for one whose elements are known to be at most `size`.
static inline void tgi_add_sized_grad(tg_tape *tape, variable *to, void *term, double size) {
  const bool is_first = !has_sum(to);
  tgi_add_grad(tape, to, term);
  if (is_first) to->grad_bound = size;
}
// The same for a variable of rank 0.
static inline void add_scalar_grad(variable *to, number_slot term) {
  to->grad_bound = 0;
  if (!to->grad) {
    to->own_grad = term;
    to->grad = &to->own_grad;
  } else if (to->node->dtype == TG_F64) {
    *(double *)to->grad += term.f64;
  } else {
    *(float *)to->grad += term.f32;
  }
}
