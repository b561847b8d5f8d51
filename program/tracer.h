// What turns a function's calls into a plan's steps: values.c finds the nodes' elements, lower.c makes steps of
// operations, differentiate.c of sweeps, and trace.c calls the function.
#pragma once

#include "program/plan.h"
#include "program/table.h"
#include "tapegrad/program.h"

struct traced_value {
  buffer *buffer;
  int64_t offset;
  const plan_step *maker;  // which has the arrays that were saved for its closure; or null
};

enum { MOST_SAVED = 8 };

typedef struct trace_extension trace_extension;

typedef struct {
  trace hooks;  // first, so that one points to the other
  tg_tape *tape;
  plan *plan;
  trace_extension *exporter;
  plan_step **end;    // of its list
  uint32_t boundary;  // nodes below it are outer ones
  uint64_t first_draw;
  key_table values;  // by node
  key_table known;   // constants by their bytes, shapes by their sizes, and what each rule reads

  operand saved[MOST_SAVED];  // by the node that is being recorded
  int saved_count;
  uint32_t effects, replays;
  uint32_t stepped_at;  // how many nodes there were at the latest tg_step
  int sweeps;           // that are running, one inside another
  bool feeds_sums;      // the sweep is tg_backward's
  bool is_muted;        // the nodes that are being made need no steps
  bool reads_recorded;  // an input or an outer tensor is itself recorded from variables
} tracer;

static inline tracer *tracer_of(const tg_tape *tape) { return (tracer *)tape->modes.trace; }

// ---- Values. Each function that returns null or false has failed the tape. ----

// The value that x has been given, if any. An outer tensor or a constant is given one only when a step needs it.
const traced_value *tgi_given_value(const tracer *t, const node *x);
const traced_value *tgi_value_of(tracer *t, const node *x);
void tgi_give_traced(tracer *t, const node *y, traced_value value);
// Whether x is a constant that the function made, from no other tensor.
bool tgi_is_fixed(const tracer *t, const node *x);
const tg_dims *tgi_kept_shape(tracer *t, const tg_dims *shape);
const char *tgi_kept_text(tracer *t, const char *text);

// ---- Steps ----

// A step with room for that many operands, which is in no list yet.
plan_step *tgi_new_step(tracer *t, step_kind kind, const node *y, int most_operands);
void tgi_append_step(tracer *t, plan_step *s);
// Each adds an operand: x's elements; the same, broadcast to a shape and converted; or a new buffer to write.
operand *tgi_add_read(tracer *t, plan_step *s, const node *x, operand_role role, int index);
operand *tgi_add_broadcast(tracer *t, plan_step *s, const node *x, int index, const tg_dims *shape, tg_dtype dtype);
operand *tgi_add_written(tracer *t, plan_step *s, tg_dtype dtype, int64_t count, operand_role role, int index);

// A constant on the tape that stands for these elements.
tg_tensor tgi_tensor_for(tracer *t, traced_value value, tg_dtype dtype, const tg_dims *shape);
// A new buffer with x's present elements, as `dtype`.
buffer *tgi_trace_copy(tracer *t, const node *x, tg_dtype dtype);
// A copy of y and its inputs for a step to run, with no elements yet.
node *tgi_private_node(tracer *t, const node *y);
// Whether y's steps are those of its rule.
bool tgi_follows_rule(const tracer *t, const node *y);
// The type that its rule computes in.
static inline tg_dtype rule_type(const node *y) { return y->in[y->input_count - 1]->dtype; }

void tgi_set_value_hooks(trace *hooks);
void tgi_set_step_hooks(trace *hooks);
void tgi_set_sweep_hooks(trace *hooks);

// ---- The whole ----

// What an export does before and after each call of the function: see program/export/sums.c.
struct trace_extension {
  void (*begin)(tracer *t), (*end)(tracer *t);
};

typedef struct {
  tg_procedure f;
  void *context;
  int input_count, output_count;
  trace_extension *exporter;  // null for tg_run
} procedure;

// Traces the function twice, and leaves the tape as it was. The plan has been through no pass.
plan *tgi_trace(tg_tape *tape, const procedure *what, const tg_tensor *inputs);
input_kind tgi_kind_of_input(const node *x);
