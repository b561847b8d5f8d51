#include "grad/replay.h"

#include <stdlib.h>
#include <string.h>

tg_tensor tgi_replay(tg_tape *tape, const node *y, const tg_tensor *inputs) {
  return y->op->replay ? y->op->replay(tape, y, inputs) : tgi_record(tape, y->op, inputs, y->input_count, y->capture);
}

user_scope tgi_enter_user_code(tg_tape *tape, const random_stream *repeat) {
  const user_scope scope = {tgi_suspend_call(tape), tape->random, tape->recording, tape->replaying, repeat != NULL};
  if (repeat) {
    tape->random = *repeat;
    tape->replaying = true;
  }
  return scope;
}

void tgi_leave_user_code(tg_tape *tape, user_scope scope) {
  tgi_resume_call(tape, scope.call);
  if (scope.repeated) tape->random = scope.random;
  tape->recording = scope.recording;
  tape->replaying = scope.replaying;
}

bool tgi_check_user_call(tg_tape *tape, const tg_tensor *inputs, int count, const void *captured,
                         size_t captured_size) {
  enum { DEEPEST = 100 };  // well within a thread's stack
  if (tape->callbacks >= DEEPEST) {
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

node **tgi_outer_nodes(tg_tape *tape, const node *y, uint32_t boundary, bool gradient_only, int *count) {
  const uint32_t end = y->index < boundary ? boundary : y->index + 1;
  int64_t edges = 1, found = 0;
  for (uint32_t index = boundary; index < end; index++) edges += node_at(tape, index)->input_count;
  bool *reached = tgi_pool_take_zeroed(tape, end - boundary, sizeof *reached);
  node **outer = reached ? tgi_pool_take(tape, edges, sizeof(node *)) : NULL;
  if (outer && y->index < boundary && (y->needs_grad || !gradient_only)) outer[found++] = node_at(tape, y->index);
  for (uint32_t index = end; outer && index-- > boundary;) {
    const node *n = node_at(tape, index);
    if ((n != y && !reached[index - boundary]) || (gradient_only && !n->needs_grad)) continue;
    for (int i = 0; i < n->input_count; i++) {
      node *x = n->in[i];
      if (x->index >= boundary) {
        reached[x->index - boundary] = true;
      } else if (gradient_only ? x->needs_grad : !is_absent(x)) {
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

tg_tensor tgi_keep_only(tg_tape *tape, uint32_t boundary, tg_tensor x) {
  const node *n = node_of(tape, x);
  void *value = n ? tgi_pool_take(tape, n->numel, size_of(n->dtype)) : NULL;
  const tg_dims shape = value ? *n->shape : TG_NO_DIMS;
  const tg_dtype dtype = value ? n->dtype : TG_F32;
  if (value) tgi_convert(value, dtype, n->data, dtype, n->numel);
  tgi_truncate(tape, boundary);
  const tg_tensor kept = tg_constant(tape, dtype, shape, value);
  tgi_pool_give(tape, value);
  return kept;
}

bool tgi_was_not_recorded(const node *y) {
  if (y->needs_grad || !y->op || !y->op->backward || !is_float(y->dtype)) return false;
  for (int i = 0; i < y->input_count; i++) {
    if (y->in[i]->needs_grad) return true;
  }
  return false;
}
