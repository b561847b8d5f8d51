// Gradient checkpointing. The node's inputs are the earlier tensors that f's result is computed from,
// whether f was given them or found them itself.
#include <string.h>

#include "engine/label.h"
#include "engine/sweep.h"
#include "engine/variable.h"
#include "engine/walk.h"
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
  const node *result;  // for the forward function
} recompute_capture;

static tg_tensor call_f(tg_tape *tape, const recompute_capture *c, const random_stream *repeat) {
  if (failed(tape)) return invalid(tape);
  const user_scope scope = tgi_enter_user_code(tape, repeat);
  if (repeat) tape->recording = true;
  const tg_tensor result = c->f(c->arguments, c->captured);
  tgi_leave_user_code(tape, scope);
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

// Records f's nodes again, on `in`. f names the outer tensors itself, so they borrow their stand-ins' values while it
// runs, and its new nodes are then pointed at the stand-ins.
static tg_tensor run_again(tg_tape *tape, const node *y, const tg_tensor *in) {
  const recompute_capture *c = y->capture;
  void **own_data = failed(tape) ? NULL : tgi_pool_take(tape, c->outer_count, sizeof(void *));
  if (!own_data) return invalid(tape);
  const uint32_t boundary = tape->count;
  for (int i = 0; i < c->outer_count; i++) {
    own_data[i] = c->outer[i]->data;
    c->outer[i]->data = stand_in(tape, c, in, c->outer[i])->data;
  }
  node *result = node_of(tape, call_f(tape, c, &c->random));
  for (int i = 0; i < c->outer_count; i++) c->outer[i]->data = own_data[i];
  tgi_pool_give(tape, own_data);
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
  if (again->dtype == y->dtype && tgi_same_shape(again->shape, y->shape) &&
      memcmp(again->data, y->data, (size_t)y->numel * size_of(y->dtype)) == 0) {
    return handle_of(tape, again);
  }
  return tgi_fail(tape, TG_ERROR_STALE,
                  "%s gave another result when run again; something that its function reads has changed",
                  tgi_describe(tape, y).text);
}

static void recompute_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const int count = y->input_count;
  const uint32_t boundary = tape->count;
  tg_tensor *in = tgi_input_handles(tape, y);
  node **targets = tgi_pool_take(tape, count, sizeof(node *));
  void **found = tgi_pool_take(tape, count, sizeof(void *));
  for (int i = 0; i < count && !failed(tape); i++) {
    if (into[i].data) in[i] = tgi_alias(in[i]);
    targets[i] = into[i].data ? node_of(tape, in[i]) : node_at(tape, 0);
  }
  const node *again = failed(tape) ? NULL : node_of(tape, recompute_definition(tape, y, in));
  if (again && tgi_sweep(tape, again, grad, targets, count, boundary, found)) {
    for (int i = 0; i < count; i++) {
      if (found[i]) {
        tgi_store(tape, real_type(y->in[i]->dtype), into[i].data, found[i], y->in[i]->numel, into[i].add);
      } else {
        tgi_ready_to_add(into[i], y->in[i]);
      }
      tgi_pool_give(tape, found[i]);
    }
  }
  tgi_pool_give(tape, found);
  tgi_pool_give(tape, targets);
  tgi_pool_give(tape, in);
  tgi_truncate(tape, boundary);
}

static void recompute_forward(tg_tape *tape, node *y) {
  recompute_capture *c = y->capture;
  c->captured = tgi_keep_copy(tape, c->captured, c->captured_size);
  c->arguments = tgi_keep_copy(tape, c->arguments, (size_t)c->argument_count * sizeof *c->arguments);
  c->outer = tgi_keep_copy(tape, c->outer, (size_t)c->outer_count * sizeof(node *));
  tgi_give_view(tape, y, c->result, c->result->shape);
}

static const operation recompute_op = {.name = "recompute",
                                       .forward = recompute_forward,
                                       .capture_size = sizeof(recompute_capture),
                                       .backward = recompute_backward,
                                       .definition = recompute_definition,
                                       .types = TAKES_ANY,
                                       .replay = run_again,
                                       .own_type_only = true,
                                       .is_block = true};

static void refuse_named_variables(tg_tape *tape, uint32_t boundary) {
  for (const variable *each = tape->variables; each && each->node->index >= boundary; each = each->older) {
    if (each->name)
      tgi_fail(tape, TG_ERROR_ARGUMENT, "the function made \"%.200s\", which would be lost; make it outside",
               each->name);
  }
}

tg_tensor tg_recompute(tg_function f, const tg_tensor *inputs, int count, const void *captured, size_t captured_size) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  ENTER(tape);
  if (!tape || !tgi_check_user_call(tape, inputs, count, captured, captured_size)) return invalid(tape);
  if (!f) return tgi_fail(tape, TG_ERROR_ARGUMENT, "the function is null");
  recompute_capture c = {f, captured, captured_size, tape->random, inputs, count};
  const uint32_t boundary = tape->count;
  const tg_tensor first = call_f(tape, &c, NULL);
  refuse_named_variables(tape, boundary);
  const node *result = node_of(tape, first);
  const bool needs_grad = result && result->needs_grad;
  node **outer = needs_grad ? tgi_outer_nodes(tape, result, boundary, false, &c.outer_count) : NULL;
  const tg_tensor kept = tgi_keep_only(tape, boundary, first);
  c.result = node_of(tape, kept);
  c.outer = outer;
  tg_tensor *in = c.outer_count && c.result ? tgi_pool_take(tape, c.outer_count, sizeof *in) : NULL;
  for (int i = 0; in && outer && i < c.outer_count; i++) in[i] = handle_of(tape, outer[i]);
  const tg_tensor y = in ? tgi_record(tape, &recompute_op, in, c.outer_count, &c) : kept;
  tgi_pool_give(tape, in);
  tgi_pool_give(tape, outer);
  return failed(tape) ? invalid(tape) : y;
}
