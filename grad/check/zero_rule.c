// Finds where the chain rule meets 0 × inf. There it gives 0, which may not be the limit: sqrt(x)^2 has slope 0 at 0.
#include <inttypes.h>
#include <math.h>

#include "engine/sweep.h"
#include "grad/check/graph.h"

// One input's gradient, for an upstream gradient of 1 where the real one is zero (or else not finite) and 0 elsewhere.
static const node *slopes_where(tg_tape *tape, const node *y, int input, const void *adjoint, bool is_zero) {
  const tg_dtype dtype = real_type(y->dtype);
  gradient *into = tgi_working_room(tape, y->input_count, sizeof *into);
  const node *chosen = tgi_new_constant(tape, dtype, y->shape);
  const node *slopes = tgi_new_constant(tape, dtype, y->in[input]->shape);
  if (!into || !chosen || !slopes) return NULL;
  for (int64_t j = 0; j < y->numel; j++) {
    const double grad = tgi_read(adjoint, dtype, j);
    tgi_write(chosen->data, dtype, j, is_zero ? grad == 0 : !isfinite(grad));
  }
  into[input].data = slopes->data;
  y->op->backward(tape, y, chosen->data, into);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  return slopes;
}

static bool note_input(check *c, const node *y, int input, const void *adjoint) {
  tg_tape *tape = c->tape;
  const uint32_t start = tape->count;
  const node *x = y->in[input];
  const node *under_zero = slopes_where(tape, y, input, adjoint, true);
  const node *under_infinity = slopes_where(tape, y, input, adjoint, false);
  int64_t count = 0, first = 0;
  for (int64_t k = 0; under_zero && under_infinity && k < x->numel; k++) {
    const bool stops_infinity = x->numel == y->numel && !isfinite(tgi_read(adjoint, under_zero->dtype, k)) &&
                                tgi_read(under_infinity->data, under_zero->dtype, k) == 0;
    if (!stops_infinity && isfinite(tgi_read(under_zero->data, under_zero->dtype, k))) continue;
    if (!count++) first = k;
  }
  tgi_truncate(tape, start);
  if (!count) return false;
  const tg_dims position = tgi_position(x->shape, first);
  APPEND(c->note, "%s%s, input %d: 0 × inf is taken as 0 in %" PRId64 " element%s", c->note[0] ? "; " : "",
         tgi_place_of(tape, y).text, input, count, count == 1 ? "" : "s");
  if (position.count) APPEND(c->note, ", first at %s", SHAPE_TEXT(&position));
  return true;
}

bool tgi_note_zero_rule(check *c, const node *y, uint32_t boundary) {
  tg_tape *tape = c->tape;
  if (y->index < boundary || !y->needs_grad) return false;
  node **targets = tgi_working_room(tape, y->index - boundary + 1, sizeof(node *));
  void **adjoints = tgi_working_room(tape, y->index - boundary + 1, sizeof(void *));
  const node *ones = tgi_new_constant(tape, real_type(y->dtype), y->shape);
  if (!targets || !adjoints || !ones) return false;
  tgi_fill(ones->data, ones->dtype, ones->numel, 1);
  int count = 0;
  for (uint32_t index = boundary; index <= y->index && count < INT32_MAX; index++) {
    node *n = node_at(tape, index);
    if (n->needs_grad && n->op && n->op->elementwise) targets[count++] = n;
  }
  tgi_sweep(tape, y, ones->data, targets, count, 0, adjoints);
  tgi_forgive(tape);
  bool found = false;
  for (int at = 0; at < count; at++) {
    for (int i = 0; adjoints[at] && !found && i < targets[at]->input_count; i++) {
      found = targets[at]->in[i]->needs_grad && note_input(c, targets[at], i, adjoints[at]);
    }
    tgi_pool_give(tape, adjoints[at]);
  }
  return found;
}
