// Marks, and rewinding to them.
#include "engine/rewind.h"

#include <string.h>

#include "engine/trace.h"

// A mark is a handle to the last node before it, and is alive for as long as that node is.
tg_mark tg_tape_mark(tg_tape *tape) {
  if (!tape) return (tg_mark){0};
  return (tg_mark){tape->count - 1, node_at(tape, tape->count - 1)->epoch};
}

static bool check_mark(tg_tape *tape, tg_mark mark) {
  const bool is_live = mark.index < tape->count && node_at(tape, mark.index)->epoch == mark.epoch;
  if (is_live && mark.index + 1 >= tape->modes.floor) return true;
  if (is_live) tgi_fail(tape, TG_ERROR_ARGUMENT, "a callback may rewind only to a mark of its own");
  tgi_fail(tape, TG_ERROR_STALE, "the mark is stale: the tape was rewound past it, or it is another tape's");
  return false;
}

void tg_tape_rewind(tg_tape *tape, tg_mark mark) {
  ENTER(tape);
  if (tape && check_mark(tape, mark)) tgi_truncate(tape, mark.index + 1);
}

typedef struct {
  tg_dtype dtype;
  tg_dims shape;
  size_t bytes;
  void *data;                  // null if there is no tensor, or it is unknown
  const traced_value *traced;  // in a trace
} carried_value;

static bool pick_up(tg_tape *tape, const node *x, carried_value *value) {
  trace *tracing = failed(tape) ? NULL : tape->modes.trace;
  *value = (carried_value){x->dtype, *shape_of(x), (size_t)numel_of(x) * size_of(x->dtype)};
  if (tracing) value->traced = tracing->copy_of(tracing, x);
  if (tape->modes.trace && is_open(x)) return true;
  value->data = tgi_pool_take(tape, 1, value->bytes);
  return value->data && memcpy(value->data, data_of(x), value->bytes);
}

static tg_tensor put_down(tg_tape *tape, const carried_value *value) {
  if (!value->data && !value->traced) return invalid(tape);
  const node *kept = (value->data ? tgi_push_constant : tgi_push_unknown)(tape, value->dtype, &value->shape);
  if (!kept) return invalid(tape);
  if (value->data) memcpy(data_of(kept), value->data, value->bytes);
  if (value->traced) tape->modes.trace->holds(tape->modes.trace, kept, value->traced);
  return handle_of(tape, kept);
}

void tgi_truncate_keeping(tg_tape *tape, uint32_t boundary, tg_tensor *tensors, int count) {
  SCOPED carried_value *values = tgi_pool_take_zeroed(tape, count, sizeof *values);
  bool has_all = values != NULL;
  for (int i = 0; i < count && has_all; i++) {
    const node *x = live_node(tape, tensors[i]);
    has_all = !x || pick_up(tape, x, &values[i]);
  }
  // A trial run, so that the memory limit refuses while the tensors are still there.
  const uint32_t end = tape->count;
  for (int i = 0; i < count && has_all; i++) {
    has_all = !values[i].data || tgi_push_constant(tape, values[i].dtype, &values[i].shape);
  }
  tgi_truncate(tape, has_all ? boundary : end);
  for (int i = 0; values && i < count; i++) {
    if (has_all && !is_none(tensors[i])) tensors[i] = put_down(tape, &values[i]);
    tgi_pool_give(tape, values[i].data);
  }
}

void tg_tape_rewind_keeping(tg_tape *tape, tg_mark mark, tg_tensor *tensors, int count) {
  ENTER(tape);
  if (!tape || !check_mark(tape, mark)) return;
  if (count < 0 || (count && !tensors)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs a list of %d tensors", count);
    return;
  }
  for (int i = 0; i < count && !failed(tape); i++) {
    if (!is_none(tensors[i]) && !node_of(tape, tensors[i])) return;
  }
  tgi_truncate_keeping(tape, mark.index + 1, tensors, count);
}
