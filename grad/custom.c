// A user's own operation. Its forward function records as usual, which ties `saved` to the inputs for higher orders.
// Then one node, a view of the result, takes those nodes' place, with the user's closure as its gradient.
#include "tapegrad/custom.h"

#include <string.h>

#include "engine/label.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "grad/replay.h"
#include "tapegrad/elementwise.h"

enum { SAVED = 4 };

typedef struct {
  operation descriptor;  // the node's own, since it carries the user's name
  struct user_code code;
  tg_op user;
  tg_tensor output, saved[SAVED];
  bool saved_is_raw;
  const void *captured;
  size_t captured_size;
  random_stream random;
  uint32_t first_inner;  // the first node that the forward function made
  int running;           // calls of the closure that have not returned
} custom_capture;

// ---- A gradient computed from raw data: right as a value, but the tape cannot see what it depends on ----

static void raw_gradient_shape(tg_tape *tape, node *y) { tgi_give_view(tape, y, y->in[0], shape_of(y->in[0]), 0); }

static tg_tensor raw_gradient_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input, (void)grad;
  return tgi_fail(tape, TG_ERROR_ARGUMENT,
                  "the gradient of %s cannot be differentiated, because it was computed from raw data (tg_data or "
                  "tg_item), from a new variable or with recording off; build its closure and what it saves from "
                  "recorded operations on its inputs",
                  tgi_describe(tape, y->in[2]).text);
}

static void raw_gradient_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  (void)grad, (void)into;
  raw_gradient_recorded(tape, y, 0, TG_NONE);
}

// Its inputs are the gradient, and all it may depend on: the upstream gradient and the user's node.
static const operation raw_gradient_op = {.name = "raw_gradient",
                                          .shape = raw_gradient_shape,
                                          .backward = raw_gradient_backward,
                                          .recorded = raw_gradient_recorded,
                                          .types = TAKES_ANY,
                                          .user = &(const struct user_code){.surrogate = true}};

bool tgi_is_raw_gradient(const node *y) { return y->op == &raw_gradient_op; }

static void custom_shape(tg_tape *tape, node *y);

// Whether the user's code that began with `boundary` nodes and `raw_reads` has hidden a dependence from the tape.
static bool left_the_tape(const tg_tape *tape, uint32_t boundary, uint64_t raw_reads) {
  if (tape->raw_reads != raw_reads) return true;
  for (uint32_t index = tape->count; index-- > boundary;) {
    const node *n = node_at(tape, index);
    if (tgi_was_not_recorded(n) || (owns_variable(n) && n->needs_grad)) return true;
    // Another user's operation answers for its own nodes.
    if (n->op && n->op->shape == custom_shape) index = ((const custom_capture *)capture_of(n))->first_inner;
  }
  return false;
}

// ---- The closure ----

static const node *check_gradient(tg_tape *tape, const node *y, int input, tg_tensor result) {
  if (failed(tape)) return NULL;
  const node *x = y->in[input], *got = is_none(result) ? NULL : node_of(tape, result);
  if (!got) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the closure of %s gave no gradient for input %d; return zeros if it has none",
             tgi_describe(tape, y).text, input);
  } else if (!tgi_same_shape(shape_of(got), shape_of(x))) {
    tgi_fail(tape, TG_ERROR_SHAPE, "the closure of %s gave shape %s for input %d, which has %s",
             tgi_describe(tape, y).text, SHAPE_TEXT(shape_of(got)), input, SHAPE_TEXT(shape_of(x)));
  } else if (got->dtype != x->dtype) {
    tgi_fail(tape, TG_ERROR_DTYPE, "the closure of %s gave %s for input %d, which is %s", tgi_describe(tape, y).text,
             tg_dtype_name(got->dtype), input, tg_dtype_name(x->dtype));
  }
  return failed(tape) ? NULL : got;
}

static void stop_running(custom_capture *const *c) { (*c)->running--; }

static tg_tensor run_closure(tg_tape *tape, const node *y, const tg_call *call, int input, tg_tensor grad) {
  AT_EXIT(stop_running) custom_capture *c = capture_of(y);
  c->running++;
  USER_CODE(tape, NULL);
  tape->modes.recording = true;  // so that the closure may itself take derivatives
  tape->modes.closure = y->index;
  tape->modes.upstream = grad.index;
  return c->user.backward(call, input, grad);
}

static const node *call_closure(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const custom_capture *c = capture_of(y);
  if (!c->user.backward) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s has no gradient closure", tgi_describe(tape, y).text);
    return NULL;
  }
  if (c->running == y->input_count) {  // so some input's gradient is waiting for itself
    tgi_fail(tape, TG_ERROR_ARGUMENT,
             "the closure of %s differentiates its own output, which calls it again without end; differentiate a "
             "result that is computed without this operation",
             tgi_describe(tape, y).text);
  }
  SCOPED tg_tensor *inputs = failed(tape) ? NULL : tgi_input_handles(tape, y);
  if (!inputs) return NULL;
  tg_call call = {inputs, y->input_count, handle_of(tape, y), .captured = c->captured};
  memcpy(call.saved, c->saved, sizeof call.saved);
  return check_gradient(tape, y, input, run_closure(tape, y, &call, input, grad));
}

static void custom_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  TEMPORARY_NODES(tape);
  KEEP_MODES(tape);
  tape->modes.trapping = false;  // the sweep looks at the gradients themselves
  const tg_tensor upstream = tg_cast(tg_borrow(tape, real_type(y->dtype), *shape_of(y), grad), y->dtype);
  for (int i = 0; i < y->input_count; i++) {
    const node *result = into[i].data ? call_closure(tape, y, i, upstream) : NULL;
    if (result) result = node_of(tape, tg_cast(handle_of(tape, result), real_type(result->dtype)));
    if (result) tgi_store(tape, result->dtype, into[i].data, data_of(result), numel_of(result), into[i].add);
  }
}

static tg_tensor custom_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const custom_capture *c = capture_of(y);
  const uint32_t boundary = tape->count;
  const uint64_t raw_reads = tape->raw_reads;
  const node *result = call_closure(tape, y, input, grad);
  if (!result) return invalid(tape);
  if (!c->saved_is_raw && !left_the_tape(tape, boundary, raw_reads)) return handle_of(tape, result);
  return tgi_record(tape, &raw_gradient_op,
                    (const tg_tensor[]){tg_detach(handle_of(tape, result)), grad, handle_of(tape, y)}, 3, NULL);
}

// ---- The forward function ----

static void custom_shape(tg_tape *tape, node *y) {
  custom_capture *c = capture_of(y);
  const node *output = node_at(tape, c->output.index);
  c->descriptor.name = c->user.name = tgi_keep_copy(tape, c->user.name, strlen(c->user.name) + 1);
  c->captured = tgi_keep_copy(tape, c->captured, c->captured_size);
  c->descriptor.user = &c->code;
  y->op = &c->descriptor;
  tgi_give_view(tape, y, output, shape_of(output), 0);
}

static bool needs_grad(const node *n) { return n->needs_grad; }

static void refuse_unlisted(tg_tape *tape, const tg_op *op, const node *output, uint32_t boundary,
                            const tg_call *call) {
  int count;
  node **outer = tgi_outer_nodes(tape, output, boundary, needs_grad, &count);
  for (int i = 0; i < count; i++) {
    bool listed = false;
    for (int j = 0; j < call->count; j++)
      listed |= !is_none(call->inputs[j]) && call->inputs[j].index == outer[i]->index;
    if (listed) continue;
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%.100s reads %s, which would get no gradient; make it an input, or detach it",
             op->name, tgi_describe(tape, outer[i]).text);
  }
  tgi_pool_give(tape, outer);
}

static tg_tensor custom_replay(tg_tape *tape, const node *y, const tg_tensor *in);

static tg_tensor apply(tg_tape *tape, const tg_op *op, tg_call call, size_t captured_size,
                       const random_stream *repeat) {
  if (failed(tape)) return invalid(tape);
  const uint32_t boundary = tape->count;
  custom_capture c = {.user = *op,
                      .captured = call.captured,
                      .captured_size = captured_size,
                      .random = repeat ? *repeat : tape->random,
                      .first_inner = boundary};
  const uint64_t raw_reads = tape->raw_reads;
  const tg_call given = call;
  {
    USER_CODE(tape, repeat);
    c.output = op->forward(&call);
  }
  if (is_none(c.output))
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "the forward function of %.100s gave no tensor", op->name);
  const node *output = node_of(tape, c.output);
  if (output && tape->modes.recording) refuse_unlisted(tape, op, output, boundary, &given);
  bool saves_its_own = false;  // a tensor that it made, rather than an input
  for (int i = 0; i < SAVED; i++) {
    c.saved[i] = call.saved[i];
    saves_its_own |= !is_none(c.saved[i]) && c.saved[i].index >= boundary;
  }
  c.saved_is_raw = saves_its_own && tape->modes.recording && left_the_tape(tape, boundary, raw_reads);
  tape->raw_reads = raw_reads;  // this node accounts for them, so a closure that uses it has read nothing unseen
  c.descriptor = (operation){.name = op->name,
                             .shape = custom_shape,
                             .capture_size = sizeof c,
                             .backward = custom_backward,
                             .recorded = custom_recorded,
                             .optional = ALL_INPUTS,
                             .reads = ALL_INPUTS | RESULT};
  c.code = (struct user_code){custom_replay, .own_type_only = !op->any_dtype, .surrogate = op->surrogate};
  return tgi_record(tape, &c.descriptor, given.inputs, given.count, &c);
}

static tg_tensor custom_replay(tg_tape *tape, const node *y, const tg_tensor *in) {
  const custom_capture *c = capture_of(y);
  return apply(tape, &c->user, (tg_call){in, y->input_count, .captured = c->captured}, c->captured_size, &c->random);
}

tg_tensor tg_apply(const tg_op *op, const tg_tensor *inputs, int count, const void *captured, size_t captured_size) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  ENTER(tape);
  if (!tape || !tgi_check_user_call(tape, inputs, count, captured, captured_size)) return invalid(tape);
  if (!op || !op->name || !op->forward)
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "the operation needs a name and a forward function");
  return apply(tape, op, (tg_call){inputs, count, .captured = captured}, captured_size, NULL);
}
