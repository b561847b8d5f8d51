// A plan: one list of steps over buffers, which holds a function's forward pass, its gradient and its update.
// Tracing makes the list, each pass in passes.h improves it, and run.c follows it.
#pragma once

#include "engine/trace.h"
#include "program/layout.h"

typedef struct plan_step plan_step;

// Where a buffer's elements are.
typedef enum {
  IN_ARENA,     // at `offset` in the program's arena, from its first use to its last
  IN_BLOCKS,    // nowhere as a whole: one fused step makes and uses it, a block at a time
  IN_PLAN,      // a constant that the function made
  IN_OUTER,     // a tensor that was on the tape before, such as a parameter
  IN_EXPORT,    // an export's kept_array
  IN_INPUT,     // input `index` of this run
  IN_OUTPUT,    // output `index` of this run
  IN_GRADIENT,  // a pool buffer, which becomes a variable's sum as operand `index` of its last use
} buffer_home;

typedef struct buffer buffer;
struct buffer {
  buffer *next;
  uint32_t id;
  buffer_home home;
  int index;
  size_t bytes, offset;
  void *data;
  variable *variable;  // if it is a variable's or a state's, and so can change; otherwise each element is written once
  const char *name;    // a label or a parameter's name, or null

  // Notes for the passes.
  buffer *same_as;
  plan_step *writer;  // the last
  uint32_t reads, writes;
  uint32_t first_use, last_use;  // positions of steps
  uint32_t mark;
};

// What an operand is to its step.
typedef enum {
  AS_RESULT,    // the node's value. A rule writes its gradient as AS_INTO, and may read this.
  AS_INPUT,     // input `index`
  AS_SAVED,     // an array whose address is at byte `index` of the capture; or a rule's slopes
  AS_GRAD,      // dL/d result
  AS_INTO,      // dL/d input `index`
  AS_VARIABLE,  // only names the variable that a gradient is for
} operand_role;

// `count` elements of a buffer.
typedef struct {
  buffer *buffer;
  int64_t offset, count;  // in elements
  const layout *layout;   // null if they are contiguous. Only a map's operands have one.
  void *data;             // the first, while the step runs
  int index;
  tg_dtype dtype : 8;
  operand_role role : 8;
  bool writes : 1, adds : 1;  // it adds to what is there
} operand;

typedef enum {
  // Maps: element i of operand 0 comes from element i of the others, so they can be fused.
  RULE_STEP,  // an elementwise rule's value, or its gradient for input `wanted`
  COPY_STEP,  // converts too
  SUM_STEP,   // the elements that the layout of operand 0 puts in one place are summed, and divided by `argument`

  FUSED_STEP,    // the maps in `members`, block by block
  FORWARD_STEP,  // any other operation
  CLOSURE_STEP,  // and its closure
  ROWS_STEP,     // a closure that gives a few rows of a variable's gradient, for the next SUMS_STEP
  CHECK_STEP,    // unless its operands are finite, the run is undone, and the function is called to mend them
  SUMS_STEP,     // the same check, and then gradients are added to their variables' sums
  CALL_STEP,     // a deferred call
  OUTPUT_STEP,   // output `wanted`, of `shape`
} step_kind;

struct plan_step {
  plan_step *next;
  step_kind kind;
  int operand_count;
  operand *operands;
  const operation *op;   // that it came from, if any
  const tg_dims *shape;  // of that operation's result
  public_call call;      // the user's, for messages
  int wanted;
  uint32_t position;
  uint32_t effects;  // how many steps before it change a variable or a sum
  uint32_t replay;   // 0, or which of tg_recompute's second runs it belongs to
  uint64_t draws;    // how many the tape's stream has made since the run began
  double argument;
  union {
    struct {
      node *node;                   // a copy, with copies of its inputs
      plan_step *without_gradient;  // if it saves arrays: the same step, with only those that it needs itself
    };
    struct {
      plan_step *members;
      struct blocks *blocks;
    };
    struct {
      const deferred_call *deferred;
      resident *subject;
      uint64_t subject_serial;
    };
  };
};

// What a plan was made for, of one input.
typedef struct {
  tg_dims shape;
  tg_dtype dtype;
  bool is_none, needs_grad, is_variable, is_state;
} input_kind;

// A tensor that the function found by itself.
typedef struct outer_tensor {
  struct outer_tensor *next;
  tg_tensor handle;
  bool needs_grad;
} outer_tensor;

typedef struct plan plan;
struct plan {
  plan *next;  // a program's plans, latest first
  tg_tape *tape;
  arena memory;  // all that is below

  int input_count, output_count;
  input_kind *inputs;
  outer_tensor *outers;
  bool recording, recording_after;
  bool differentiates;
  bool is_for_export;      // it has no closures or SUM_STEP, and its maps convert what they read
  const char *why_called;  // if no list of steps can stand for the function: the reason

  plan_step *steps;
  buffer *buffers;
  uint32_t buffer_count, traced_steps;
  uint64_t draws;
  size_t arena_bytes;
  size_t typed_bytes[TG_F64 + 1];  // an export has an arena for each type instead

  struct bound_plan *bound;  // see bind.h
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared
#define EACH_STEP(s, first) for (plan_step *s = (first); s; s = s->next)
#define EACH_OPERAND(o, s) for (operand *o = (s)->operands; o < (s)->operands + (s)->operand_count; o++)
#define EACH_BUFFER(b, p) for (buffer *b = (p)->buffers; b; b = b->next)

static inline bool has_node(const plan_step *s) { return s->kind >= FORWARD_STEP && s->kind <= ROWS_STEP; }
static inline bool is_map(const plan_step *s) { return s->kind <= SUM_STEP; }
// A fused step's members, or else the step itself, which need not be the last of its list.
#define EACH_MEMBER(m, s) \
  for (plan_step *m = (s)->kind == FUSED_STEP ? (s)->members : (plan_step *)(s); m; m = m == (s) ? NULL : m->next)
// NOLINTEND(bugprone-macro-parentheses)

// Whether it changes a variable or a sum.
static inline bool has_effect(const plan_step *s) {
  return s->kind == SUMS_STEP || s->kind == CALL_STEP ||
         (s->kind == FORWARD_STEP && s->op->has_effect && s->node->input_count);
}

// Its result is then that variable.
static inline bool overwrites_variable(const plan_step *s) { return s->kind == FORWARD_STEP && s->operands->adds; }

static inline bool reads_buffer(const operand *o) { return !o->writes || o->adds; }
static inline size_t bytes_of(const operand *o) { return (size_t)o->count * size_of(o->dtype); }
// Whether it is all of its buffer, in order.
static inline bool is_whole(const operand *o) { return !o->layout && bytes_of(o) == o->buffer->bytes; }
// A buffer that the plan may move, merge or drop.
static inline bool is_temporary(const buffer *b) { return b->home == IN_ARENA && !b->variable; }
static inline layout layout_of(const operand *o) { return o->layout ? *o->layout : contiguous_layout(o->count); }

// These return null, with the tape failed, if memory ran out.
plan *tgi_new_plan(tg_tape *tape);
void *tgi_plan_take(plan *p, int64_t count, size_t size);  // zeros, which last as long as the plan
buffer *tgi_new_buffer(plan *p, buffer_home home, size_t bytes);
void tgi_free_plan(plan *p);

// Gives an operand this layout, or none if it is contiguous.
void tgi_set_layout(plan *p, operand *o, layout order);
bool tgi_same_elements(const operand *a, const operand *b);

// Sets the steps' positions, and each buffer's notes from its uses.
void tgi_count_uses(plan *p);
