#include "grad/replay.h"

#include <stdlib.h>
#include <string.h>

#include "engine/variable.h"

tg_tensor tgi_replay(tg_tape *tape, const node *y, const tg_tensor *inputs) {
  return runs_user_code(y->op) ? y->op->user->replay(tape, y, inputs)
                               : tgi_record(tape, y->op, inputs, y->input_count, capture_of(y));
}

bool tgi_check_user_call(tg_tape *tape, const tg_tensor *inputs, int count, const void *captured,
                         size_t captured_size) {
  enum { DEEPEST = 100 };  // well within a thread's stack
  if (tape->modes.callbacks >= DEEPEST) {
    tgi_fail(tape, TG_ERROR_ARGUMENT,
             "%d of your functions are running one inside another, which is the limit; does a forward function apply "
             "its own operation, or a closure differentiate it?",
             DEEPEST);
  }
  for (int i = 0; i < count; i++) {
    if (i == 0 || !is_none(inputs[i])) node_of(tape, inputs[i]);
  }
  if (captured_size && !captured)
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%zu captured bytes are at a null pointer", captured_size);
  return !failed(tape);
}

void tgi_refuse_named_variables(tg_tape *tape, uint32_t boundary) {
  for (const variable *each = tape->variables; each && each->node->index >= boundary; each = each->older) {
    if (each->name)
      tgi_fail(tape, TG_ERROR_ARGUMENT, "the function made \"%.200s\", which would be lost; make it outside",
               each->name);
  }
}

tg_tensor *tgi_input_handles(tg_tape *tape, const node *y) {
  tg_tensor *handles = tgi_pool_take(tape, y->input_count, sizeof *handles);
  for (int i = 0; handles && i < y->input_count; i++) handles[i] = input_of(tape, y, i);
  return handles;
}

const void *tgi_keep_copy(tg_tape *tape, const void *bytes, size_t size) {
  void *copy = size ? tgi_keep(tape, 1, size) : NULL;
  return copy ? memcpy(copy, bytes, size) : NULL;
}

static int by_index(const void *a, const void *b) {
  const uint32_t left = (*(node *const *)a)->index, right = (*(node *const *)b)->index;
  return (left > right) - (left < right);
}

node **tgi_outer_nodes(tg_tape *tape, const node *y, uint32_t boundary, bool (*follows)(const node *), int *count) {
  const uint32_t end = y->index < boundary ? boundary : y->index + 1;
  int64_t edges = 1, found = 0;
  for (uint32_t index = boundary; index < end; index++) edges += node_at(tape, index)->input_count;
  bool *reached = tgi_pool_take_zeroed(tape, end - boundary, sizeof *reached);
  node **outer = reached ? tgi_pool_take(tape, edges, sizeof(node *)) : NULL;
  if (outer && y->index < boundary && (!follows || follows(y))) outer[found++] = node_at(tape, y->index);
  for (uint32_t index = end; outer && index-- > boundary;) {
    const node *n = node_at(tape, index);
    if ((n != y && !reached[index - boundary]) || (follows && !follows(n))) continue;
    for (int i = 0; i < n->input_count; i++) {
      node *x = n->in[i];
      if (x->index >= boundary) {
        reached[x->index - boundary] = true;
      } else if (follows ? follows(x) : !is_absent(x)) {
        outer[found++] = x;
      }
    }
  }
  tgi_pool_give(tape, reached);
  *count = 0;
  if (outer) qsort(outer, (size_t)found, sizeof(node *), by_index);
  for (int64_t i = 0; i < found; i++) {
    if (i == 0 || outer[i] != outer[*count - 1]) outer[(*count)++] = outer[i];
  }
  return outer;
}

static void unrecorded_shape(tg_tape *tape, node *y) { tgi_give_view(tape, y, y->in[0], shape_of(y->in[0]), 0); }

// Routes look through whatever has a closure, but no sweep runs that of a constant.
static void never_run(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  (void)tape, (void)y, (void)grad, (void)into;
}

tg_tensor tgi_unrecorded(tg_tensor value, const tg_tensor *sources, int count) {
  static const operation unrecorded_op = {
      .name = "unrecorded", .shape = unrecorded_shape, .backward = never_run, .types = TAKES_ANY};
  tg_tape *tape = value.tape;
  SCOPED tg_tensor *inputs = failed(tape) ? NULL : tgi_pool_take(tape, count + 1, sizeof *inputs);
  if (!inputs) return invalid(tape);
  inputs[0] = value;
  memcpy(inputs + 1, sources, (size_t)count * sizeof *inputs);
  KEEP_MODES(tape);
  tape->modes.recording = false;
  return tgi_record(tape, &unrecorded_op, inputs, count + 1, NULL);
}

bool tgi_was_not_recorded(const node *y) {
  if (y->needs_grad || !is_differentiable(y)) return false;
  for (int i = 0; i < y->input_count; i++) {
    if (y->in[i]->needs_grad) return true;
  }
  return false;
}
