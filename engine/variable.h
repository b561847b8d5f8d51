// Variables and states: the tensors whose values can be overwritten.
#pragma once

#include "engine/tape.h"

struct variable {
  node *node;
  variable *older;
  const char *name;  // set for a parameter or a state
  bool is_state;
  uint64_t written;  // the epoch of its last overwrite
  void *grad;        // the sum of its gradients: a pool buffer of real_type(dtype), or null for none
  double own_grad;   // where `grad` may point instead, for a scalar
};

// Whether n is a variable or state itself, rather than a view of one.
static inline bool owns_variable(const node *n) { return n->variable && !n->op; }

// Turns the newest node, a constant, into a variable or a state.
tg_tensor tgi_make_variable(tg_tape *tape, node *n, const char *name, bool is_state);

// The record of a variable. Null, with the tape failed, for any other tensor.
variable *tgi_variable_of(tg_tape *tape, tg_tensor x);
// The parameter or state with this name, or null.
variable *tgi_find_variable(const tg_tape *tape, const char *name);

// To be called on changing a variable's data: operations that read the old value become stale.
static inline void note_overwrite(tg_tape *tape, variable *changed) {
  next_epoch(tape);
  changed->written = tape->epoch;
}

// Whether y's input x has been overwritten since y read it.
static inline bool is_stale(const node *y, const node *x) { return x->variable && x->variable->written > y->epoch; }
// False, with the tape failed, if any of y's inputs is stale.
bool tgi_check_fresh(tg_tape *tape, const node *y);

static inline void tgi_clear_grad(tg_tape *tape, variable *of) {
  if (of->grad && of->grad != &of->own_grad) tgi_pool_give(tape, of->grad);
  of->grad = NULL;
}

// Adds a pool buffer to the variable's sum, and takes it over. It cannot fail.
void tgi_add_grad(tg_tape *tape, variable *to, void *buffer);
// The same for a variable with one f64 element.
static inline void add_scalar_grad(variable *to, double term) {
  if (to->grad) {
    *(double *)to->grad += term;
  } else {
    to->own_grad = term;
    to->grad = &to->own_grad;
  }
}

void tgi_drop_variables(tg_tape *tape, uint32_t first_node);
