// An export. The function is traced with no closures (sums.c), its plan is improved as for tg_run and its constants
// are worked out (constants.c), each step becomes a C function (steps.c), and the two files are written.
#pragma once

#include "engine/support/writer.h"
#include "ops/core/c_module.h"
#include "program/program.h"

// A member of the state, or a `static const`.
typedef struct named_array {
  struct named_array *next;
  const char *name;
  const char *about;  // for its comment, or null
  tg_dtype dtype;
  int64_t count;
  bool is_scalar;
  const void *data;                 // a constant's elements
  const struct named_array *first;  // a member's first value, or null for zeros
} named_array;

typedef struct {
  named_array *first, *last;
} array_list;

// A buffer that lasts, and that the steps overwrite from `position` on.
typedef struct change {
  struct change *next;
  operand whole;
  uint32_t position;
  const named_array *backup;  // if a step after that can fail
} change;

typedef struct {
  tg_tape *tape;
  plan *plan;
  c_module module;
  key_table known;  // names that are taken, buffers' arrays, steps' writers, and functions by their text

  array_list members, constants;
  change *changes;
  uint32_t last_failure;  // the position of the last step that can fail
  int function_count, part_count;
  c_text functions;  // those of the steps, and then those that call them in order
  c_text calls;      // of the latter
} exporter;

// Keeps the kinds of key in `known` apart.
typedef enum { NAME_KEY = 1, ARRAY_KEY, WRITER_KEY, FUNCTION_KEY, OUTPUT_KEY } key_kind;

// ---- The plan ----

plan *tgi_trace_for_export(const tg_program *program, const tg_tensor *inputs);
// Makes constants of the tensors that no step changes; and of what is computed from constants alone.
void tgi_freeze_unchanged(plan *p);
void tgi_fold_constants(plan *p);

// ---- Names and places: names.c and storage.c ----

bool tgi_is_identifier(const char *text);
// An identifier that is like prefix + text, is no keyword or macro, and has not been given before.
const char *tgi_new_c_name(exporter *e, const char *prefix, const char *text);
const char *tgi_quoted(exporter *e, const char *text);

// After buffers have their places: gives the state a member for all that changes. The backups come once steps are
// known.
void tgi_name_state(exporter *e);
void tgi_name_backups(exporter *e);
// A pointer to the operand's first element, as the run's function writes it.
const char *tgi_c_address(exporter *e, const operand *o);
bool tgi_is_same_place(const operand *a, const operand *b);
// If the operand is a constant and its elements are all the same: that, as `dtype`. Otherwise null.
const char *tgi_c_same_everywhere(c_writer *w, const operand *o, tg_dtype dtype);
static inline int64_t bytes_in_list(const array_list *list) {
  int64_t bytes = 0;
  for (const named_array *each = list->first; each; each = each->next)
    bytes += each->count * (int64_t)size_of(each->dtype);
  return bytes;
}

// ---- Functions: rules.c, maps.c, operations.c and steps.c ----

// The type that a rule computes in, for inputs of these types.
tg_dtype tgi_c_rule_type(const tg_dtype *inputs, int count);
// An expression for a rule's value, or for an input's gradient. The arguments are its inputs, the result and the
// result's gradient, or null for those that are not read. Each is a name, an element, a call or a number.
enum { RESULT_ARGUMENT = 3, GRAD_ARGUMENT, RULE_ARGUMENTS };
const char *tgi_c_apply_rule(c_writer *w, const operation *op, tg_dtype dtype, int wanted,
                             const char *const *arguments);

// The loop of a map or a fused step.
void tgi_write_maps(c_writer *w, const plan_step *s);

// Before buffers have places: has each other operation write its C, and gives its step the scratch that it asks for.
void tgi_prepare_operations(exporter *e);
c_writer *tgi_writer_of_operation(exporter *e, const plan_step *s);
void tgi_refuse_step(tg_tape *tape, const plan_step *s, const char *reason);

void tgi_write_steps(exporter *e);

// ---- Files: header.c and source.c ----

// "int NAME_run(NAME_state *state, ...)"
void tgi_put_run_head(exporter *e, c_text *to);
// "const float *input0"
const char *tgi_c_input_parameter(exporter *e, int index);
// The step that gives an output, or null if the function leaves it out.
const plan_step *tgi_output_step(exporter *e, int index);
// Adds NAME_init and NAME_run to the functions. After this there are no more constants.
void tgi_write_run(exporter *e);
void tgi_write_header(exporter *e, writer *out);
void tgi_write_source(exporter *e, writer *out);
