// Gradient checkpointing. The node's inputs are the earlier tensors that f's result is computed from,
// whether f was given them or found them itself.
#include <string.h>

#include "engine/label.h"
#include "engine/rewind.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "grad/backward.h"
#include "grad/replay.h"
#include "ops/core/run.h"
#include "tapegrad/derivatives.h"

typedef struct {
  tg_function f;
  const void *captured;
  size_t captured_size;
  random_stream random;
  const tg_tensor *arguments;
  int argument_count, outer_count;
  node *const *outer;  // the node's inputs as f names them, in tape order
  const node *result;  // for recompute_shape
} recompute_capture;

static tg_tensor call_f(tg_tape *tape, const recompute_capture *c, const random_stream *repeat) {
  if (failed(tape)) return invalid(tape);
  tg_tensor result;
  {
    USER_CODE(tape, repeat);
    if (repeat) tape->modes.recording = true;
    result = c->f(c->arguments, c->captured);
  }
  return is_none(result) ? tgi_fail(tape, TG_ERROR_ARGUMENT, "the function gave no tensor") : result;
}

// The node that stands in for x, if x is one of the outer tensors.
static node *stand_in(tg_tape *tape, const recompute_capture *c, const tg_tensor *in, node *x) {
  for (int low = 0, high = c->outer_count; low < high;) {
    const int middle = low + (high - low) / 2;
    if (c->outer[middle] == x) return node_at(tape, in[middle].index);
    if (c->outer[middle]->index < x->index) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return x;
}

// f names the outer tensors itself, so while it runs they borrow their stand-ins' values.
typedef struct {
  const recompute_capture *c;
  union {
    void *data;
    number_slot value;
  } * own;
} borrowed_values;

static borrowed_values borrow_values(tg_tape *tape, const recompute_capture *c, const tg_tensor *in) {
  const borrowed_values lent = {c, failed(tape) ? NULL : tgi_pool_take(tape, c->outer_count, sizeof *lent.own)};
  for (int i = 0; lent.own && i < c->outer_count; i++) {
    node *x = c->outer[i];
    void *data = data_of(node_at(tape, in[i].index));
    if (x->has_body) {
      lent.own[i].data = x->body->data;
      x->body->data = data;
    } else {
      lent.own[i].value = x->value;
      memmove(&x->value, data, size_of(x->dtype));
    }
  }
  return lent;
}

static void return_values(const borrowed_values *lent) {
  for (int i = 0; lent->own && i < lent->c->outer_count; i++) {
    node *x = lent->c->outer[i];
    if (x->has_body) {
      x->body->data = lent->own[i].data;
    } else {
      x->value = lent->own[i].value;
    }
  }
  tgi_give_back(&lent->own);
}

// Records f's nodes again, and points them at the stand-ins `in`.
static tg_tensor run_again(tg_tape *tape, const node *y, const tg_tensor *in) {
  const recompute_capture *c = capture_of(y);
  AT_EXIT(return_values) const borrowed_values lent = borrow_values(tape, c, in);
  const uint32_t boundary = tape->count;
  node *result = node_of(tape, call_f(tape, c, &c->random));
  if (!result) return invalid(tape);
  for (uint32_t index = boundary; index < tape->count; index++) {
    node *n = node_at(tape, index);
    for (int i = 0; i < n->input_count; i++) n->in[i] = stand_in(tape, c, in, n->in[i]);
  }
  return handle_of(tape, stand_in(tape, c, in, result));
}

static tg_tensor recompute_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const node *again = node_of(tape, run_again(tape, y, in));
  if (!again) return invalid(tape);
  if (again->dtype == y->dtype && tgi_same_shape(shape_of(again), shape_of(y)) &&
      (tape->modes.trace || memcmp(data_of(again), data_of(y), (size_t)numel_of(y) * size_of(y->dtype)) == 0)) {
    return handle_of(tape, again);
  }
  return tgi_fail(tape, TG_ERROR_STALE,
                  "%s gave another result when run again; something that its function reads has changed",
                  tgi_describe(tape, y).text);
}

static void recompute_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const int count = y->input_count;
  TEMPORARY_NODES(tape);
  SCOPED tg_tensor *in = tgi_input_handles(tape, y);
  SCOPED node **targets = tgi_pool_take(tape, count, sizeof(node *));
  for (int i = 0; i < count && !failed(tape); i++) {
    if (into[i].data) in[i] = tgi_alias(in[i]);
    targets[i] = into[i].data ? node_of(tape, in[i]) : node_at(tape, 0);
  }
  const node *again = failed(tape) ? NULL : node_of(tape, recompute_definition(tape, y, in));
  AT_EXIT(close_route) route way = {0};
  AT_EXIT(tgi_close_sweep) sweep inner = {tape, &way};
  if (!again || !tgi_plan_route(tape, &way, again, targets, count, temporary.count) ||
      !tgi_sweep_with_care(&inner, again, grad, &(seed_origin){.step = y}))
    return;
  for (int i = 0; i < count; i++) {
    const void *found = into[i].data ? adjoint_of(&inner, targets[i]) : NULL;
    if (found) {
      tgi_store(tape, real_type(y->in[i]->dtype), into[i].data, found, numel_of(y->in[i]), into[i].add);
    } else {
      tgi_ready_to_add(into[i], y->in[i]);
    }
  }
}

static void recompute_shape(tg_tape *tape, node *y) {
  recompute_capture *c = capture_of(y);
  c->captured = tgi_keep_copy(tape, c->captured, c->captured_size);
  c->arguments = tgi_keep_copy(tape, c->arguments, (size_t)c->argument_count * sizeof *c->arguments);
  c->outer = tgi_keep_copy(tape, c->outer, (size_t)c->outer_count * sizeof(node *));
  tgi_give_view(tape, y, c->result, shape_of(c->result), 0);
}

static const operation recompute_op = {
    .name = "recompute",
    .shape = recompute_shape,
    .capture_size = sizeof(recompute_capture),
    .backward = recompute_backward,
    .definition = recompute_definition,
    .types = TAKES_ANY,
    .reads = ALL_INPUTS | RESULT,
    .user = &(const struct user_code){run_again, .own_type_only = true, .is_block = true}};

static bool may_lead_to_variable(const node *n) { return n->needs_grad || is_differentiable(n); }

tg_tensor tg_recompute(tg_function f, const tg_tensor *inputs, int count, const void *captured, size_t captured_size) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  ENTER(tape);
  if (!tape || !tgi_check_user_call(tape, inputs, count, captured, captured_size)) return invalid(tape);
  if (!f) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  recompute_capture c = {f, captured, captured_size, tape->random, inputs, count};
  const uint32_t boundary = tape->count;
  tg_tensor value = call_f(tape, &c, NULL);
  tgi_refuse_named_variables(tape, boundary);
  const node *result = node_of(tape, value);
  const bool needs_grad = result && result->needs_grad;
  SCOPED node **outer =
      result ? tgi_outer_nodes(tape, result, boundary, needs_grad ? NULL : may_lead_to_variable, &c.outer_count) : NULL;
  SCOPED tg_tensor *in = outer ? tgi_pool_take(tape, c.outer_count, sizeof *in) : NULL;
  for (int i = 0; in && i < c.outer_count; i++) in[i] = handle_of(tape, outer[i]);
  tgi_truncate_keeping(tape, boundary, &value, 1);
  c.result = node_of(tape, value);
  c.outer = outer;
  if (!c.result) return invalid(tape);
  if (!c.outer_count) return value;
  return needs_grad ? tgi_record(tape, &recompute_op, in, c.outer_count, &c) : tgi_unrecorded(value, in, c.outer_count);
}
