#include "grad/check/dependence.h"

#include <math.h>
#include <string.h>

#include "grad/check/graph.h"
#include "grad/replay.h"

// A node's value once the input has moved. The tensor is TG_NONE if it has not changed.
typedef struct {
  tg_tensor tensor;
  bool passed_exempt;
} new_value;

// The new values of nodes [first, end), and through `outer` those of the nodes around a block.
typedef struct span span;
struct span {
  uint32_t first, end;
  new_value *values;
  const span *outer;
};

static span new_span(tg_tape *tape, uint32_t first, uint32_t end, const span *outer) {
  return (span){first, end, tgi_working_room(tape, end - first + 1, sizeof(new_value)), outer};
}

static new_value value_of(const span *s, const node *n) {
  while (s && (n->index < s->first || n->index >= s->end)) s = s->outer;
  return s ? s->values[n->index - s->first] : (new_value){0};
}

static new_value replay_span(tg_tape *tape, span s, const node *result);

static new_value replay_node(tg_tape *tape, const span *s, const node *y) {
  tg_tensor *in = tgi_working_room(tape, y->input_count, sizeof *in);
  bool changes = false, passed_exempt = false;
  for (int i = 0; in && i < y->input_count; i++) {
    const new_value x = value_of(s, y->in[i]);
    in[i] = is_none(x.tensor) ? input_of(tape, y, i) : x.tensor;
    changes |= !is_none(x.tensor);
    passed_exempt |= x.passed_exempt;
  }
  if (!changes || tgi_was_not_recorded(y)) return (new_value){0};
  if (is_block(y->op)) {
    const uint32_t first = tape->count;
    const node *result = tgi_open_block(tape, y);
    return replay_span(tape, new_span(tape, first, tape->count, s), result);
  }
  const bool is_exempt = is_surrogate(y->op) || (!runs_user_code(y->op) && strcmp(y->op->name, "detach") == 0);
  return (new_value){tgi_replay(tape, y, in), is_float(y->dtype) && (passed_exempt || is_exempt)};
}

static new_value replay_span(tg_tape *tape, span s, const node *result) {
  if (!s.values || !result) return (new_value){0};
  for (uint32_t index = s.first; index < s.end && !failed(tape); index++) {
    const node *y = node_at(tape, index);
    if (y->op) s.values[index - s.first] = replay_node(tape, &s, y);
  }
  return value_of(&s, result);
}

static bool is_identical(const node *a, const node *b) {
  if (!a || !b || numel_of(a) != numel_of(b)) return false;
  for (int64_t j = 0; j < numel_of(a); j++) {
    const double x = tgi_read(data_of(a), a->dtype, j), y = tgi_read(data_of(b), b->dtype, j);
    if (x != y && !(isnan(x) && isnan(y))) return false;
  }
  return true;
}

static tg_tensor moved_copy(check *c, const node *x, double direction) {
  double *values = tgi_working_room(c->tape, numel_of(x), sizeof *values);
  if (!values) return invalid(c->tape);
  tgi_draw_signed(c, values, numel_of(x), fmax(0x1p-8, 4 * tgi_limits_of(x->dtype).epsilon));
  for (int64_t k = 0; k < numel_of(x); k++) {
    const double value = tgi_read(data_of(x), x->dtype, k);
    values[k] = value + direction * fabs(values[k]) * fmax(fabs(value), direction > 0);
  }
  return tg_variable_from(tgi_from_doubles(c->tape, x->dtype, shape_of(x), values));
}

dependence tgi_trace_dependence(const subject *function, input_range range) {
  tg_tape *tape = function->check->tape;
  const node *y = node_at(tape, function->seen.index);
  const uint32_t first = function->check->before.count;
  dependence found = RECORDED_IN_FULL;
  for (int direction = -1; direction <= 1 && found != NOT_RECORDED; direction += 2) {  // one may leave the domain
    const uint32_t start = tape->count;
    uint32_t last = y->index;
    for (int i = range.first; i < range.end; i++) last = (uint32_t)larger(last, function->given[i].index);
    const span whole = new_span(tape, first, (uint32_t)larger(last + 1, first), NULL);
    memcpy(function->moved, function->given, (size_t)function->count * sizeof *function->moved);
    for (int i = range.first; whole.values && i < range.end; i++) {
      const node *x = given_input(function, i);
      if (!x->needs_grad) continue;
      whole.values[x->index - first].tensor = function->moved[i] = moved_copy(function->check, x, direction);
    }
    const node *again = node_of(tape, tgi_run_subject(function, function->moved, false));
    const new_value replayed = replay_span(tape, whole, y);
    if (replayed.passed_exempt) found = PASSES_EXEMPT;
    if (!failed(tape) && !is_identical(again, is_none(replayed.tensor) ? y : node_of(tape, replayed.tensor))) {
      found = NOT_RECORDED;
    }
    tgi_forgive(tape);
    tgi_truncate(tape, start);
  }
  return found;
}
