#include "engine/label.h"
#include "engine/variable.h"
#include "grad/check/graph.h"
#include "grad/check/search.h"
#include "grad/replay.h"

const node *tgi_open_block(tg_tape *tape, const node *whole) {
  tg_tensor *in = tgi_input_handles(tape, whole);
  const node *result = in ? node_of(tape, whole->op->definition(tape, whole, in)) : NULL;
  tgi_pool_give(tape, in);
  return result;
}

static void check_node(check *c, const node *y) {
  const uint32_t start = c->tape->count;
  if (tgi_is_raw_gradient(y)) {
    SAY_ONCE(c->doubt, "the gradient of %.200s is used here, but it has no derivative: the tape never saw it computed",
             tgi_place_of(c->tape, y->in[2]).text);
  } else if (is_surrogate(y->op)) {
    c->exempt++;
  } else if (is_block(y->op)) {
    const node *inner = tgi_open_block(c->tape, y);
    if (inner) tgi_check_graph(c, inner, start);
  } else {
    subject s;
    c->operations++;
    if (tgi_node_subject(&s, c, y, NULL)) tgi_check_subject(&s, NULL);
  }
  tgi_truncate(c->tape, start);
}

void tgi_check_graph(check *c, const node *y, uint32_t boundary) {
  tg_tape *tape = c->tape;
  if (y->index < boundary) return;
  bool *reached = tgi_working_room(tape, y->index - boundary + 1, sizeof *reached);
  if (!reached) return;
  reached[y->index - boundary] = true;
  for (uint32_t index = y->index; index >= boundary; index--) {
    const node *n = node_at(tape, index);
    reached[index - boundary] &= n->op && n->needs_grad;
    if (!reached[index - boundary] || !check_fresh(tape, n)) continue;
    for (int i = 0; i < n->input_count; i++) {
      if (n->in[i]->index >= boundary) reached[n->in[i]->index - boundary] = true;
    }
  }
  for (uint32_t index = boundary; index <= y->index && goes_on(c); index++) {
    if (reached[index - boundary]) check_node(c, node_at(tape, index));
  }
}

tg_check_report tg_check_tape(tg_tensor y, tg_check_options options) {
  ENTER_UNTRACED(y.tape);
  NEW_CHECK(c);
  const node *result = tgi_begin_check(&c, y.tape, options) ? node_of(y.tape, y) : NULL;
  if (result && !result->needs_grad) {
    tgi_fail(y.tape, TG_ERROR_ARGUMENT, "nothing to check: %s depends on no variable, or recording was off",
             tgi_describe(y.tape, result).text);
  } else if (result) {
    tgi_check_graph(&c, result, 1);
  }
  return tgi_end_check(&c);
}
