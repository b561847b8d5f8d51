// Tracing, as the engine sees it. While tape->modes.trace is set, a tensor that depends on an input, a variable or a
// draw is unknown: it has a shape but no elements. Whatever would compute or change something tells the trace instead.
#pragma once

#include "engine/resident.h"
#include "engine/route.h"

// Where a node's elements will be when the program runs.
typedef struct traced_value traced_value;

typedef void (*memory_visitor)(void *context, void *memory, size_t bytes);

// A public call that reads or changes the variables' sums, and is put off until the program runs.
typedef struct {
  void (*run)(tg_tape *tape, resident *subject, double argument);
  // Optional: shows what else it may change, so that it can be undone.
  void (*visit_changes)(resident *subject, memory_visitor visit, void *context);
  // For an export: does the same with operations, on the sums that the trace follows.
  void (*record)(tg_tape *tape, resident *subject, double argument);
} deferred_call;

typedef struct trace trace;

// ---- Exported C has no tape, so what the tape keeps beside its tensors becomes tensors too ----

// A variable's sum of gradients.
typedef struct {
  tg_tensor value;       // in real_type, or TG_NONE if there is none
  tg_tensor is_present;  // a bool, if only the run can tell whether there is one; if there is not, the value is zeros
} traced_sum;

// An array that lasts from run to run, such as an optimiser's moment.
typedef struct {
  const variable *owner;  // or null
  const char *name;
  const tg_dims *shape;
  tg_dtype dtype, stored;  // in the export, and at `data`
  const void *data;        // its first value, or null for zeros
} kept_array;

typedef struct {
  traced_sum (*sum_of)(trace *self, variable *of);
  void (*set_sum)(trace *self, variable *of, traced_sum sum);
  tg_tensor (*state_for)(trace *self, const kept_array *array);
} export_hooks;

struct trace {
  void (*recorded)(trace *self, const node *y);
  // During y's shape function: y is a view of x, or saves an array whose address belongs at `pointer`.
  void (*views)(trace *self, const node *y, const node *x, int64_t first);
  void (*saves)(trace *self, const node *y, const void *pointer, size_t bytes);
  // x's present value, and a new constant or variable that has it.
  const traced_value *(*copy_of)(trace *self, const node *x);
  void (*holds)(trace *self, const node *y, const traced_value *value);
  void (*labels)(trace *self, const node *x, const char *text);
  void (*defers)(trace *self, const deferred_call *call, resident *subject, double argument);

  // tg_backward; a sweep whose results are constants; and the results of any other, which may need mending.
  void (*backward)(trace *self, const node *loss);
  void (*sweep)(trace *self, const route *way, const node *y, tg_tensor seed, node *const *targets, int count,
                tg_tensor *results);
  void (*swept)(trace *self, const tg_tensor *results, int count);

  const export_hooks *exporting;  // null for tg_run. An export has no closures: every gradient is a recorded one.
};

// Whether x's elements may be other when the program runs.
static inline bool is_open(const node *x) { return x->is_unknown || variable_of(x); }

// Appends an unknown constant. Null if memory ran out.
node *tgi_push_unknown(tg_tape *tape, tg_dtype dtype, const tg_dims *shape);

// tg_grad; tg_set_grad and tg_clear_grad; and tg_zero_grad.
extern const operation tgi_grad_op, tgi_set_grad_op;
extern const deferred_call tgi_zero_grad_call;

// True if a trace has taken the call.
static inline bool is_deferred(tg_tape *tape, const deferred_call *call, resident *subject, double argument) {
  if (!tape || !tape->modes.trace) return false;
  if (!failed(tape)) tape->modes.trace->defers(tape->modes.trace, call, subject, argument);
  return true;
}
