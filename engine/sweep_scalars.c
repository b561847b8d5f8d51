// The fast sweep's steps for arithmetic on scalars, whose adjoints need no buffers.
#include "engine/adjoints.h"
#include "engine/scalar.h"
#include "engine/variable.h"

static inline void add_to_node(const sweep *s, const node *x, double term) {
  if (!role_of(&s->way, x)) return;
  void **adjoint = adjoint_of(s, x);
  if (*adjoint) {
    *(double *)*adjoint += term;
  } else {
    *(double *)(*adjoint = &s->scalars[x->index - s->way.first]) = term + 0;  // which turns -0 into 0
  }
}

bool tgi_step_on_scalars(const sweep *s, const node *y) {
  if (!y->op->scalar_rule || !is_scalar(y) || s->tape->trapping) return false;
  const node *a = y->in[0], *b = y->in[1];
  if (is_stale(y, a) || is_stale(y, b)) return false;
  const scalar_pair passed =
      scalar_backward(y->op->scalar_rule, *(double *)*adjoint_of(s, y), scalar_value(a), scalar_value(b));
  add_to_node(s, a, passed.a);
  add_to_node(s, b, passed.b);
  retire(s, y);
  return true;
}

// A queued scalar's input is a node if its index is below `nodes`, and otherwise queued too.
typedef struct {
  sweep s;
  queued_scalar *queue;
  uint32_t nodes;
  bool goes_on;
} queue_sweep;

static inline double value_of(const queue_sweep *q, uint32_t index) {
  return index >= q->nodes ? q->queue[index - q->nodes].value : scalar_value(node_at(q->s.tape, index));
}

__attribute__((always_inline)) static inline void pass_to(queue_sweep *q, uint32_t index, double term) {
  if (index >= q->nodes) {
    q->queue[index - q->nodes].grad += term;
    q->queue[index - q->nodes].reached = true;
    return;
  }
  const node *x = node_at(q->s.tape, index);
  add_to_node(&q->s, x, term);
  q->goes_on |= x->op && x->needs_grad;
}

// Inlined for each rule, so that one reads only the values it uses.
__attribute__((always_inline)) static inline void step_queued(queue_sweep *q, scalar_rule rule, uint32_t a, uint32_t b,
                                                              double grad) {
  const scalar_pair passed = scalar_backward(rule, grad, value_of(q, a), value_of(q, b));
  pass_to(q, a, passed.a);
  pass_to(q, b, passed.b);
}

// Nothing in the queue is stale, since an overwrite empties it.
bool tgi_sweep_queue(const sweep *s, queued_scalar *loss) {
  queue_sweep q = {{s->tape, {.first = 1}, s->adjoints, s->scalars}, s->tape->queue.at, s->tape->count};
  loss->grad = 1;
  loss->reached = true;
  for (queued_scalar *after = loss + 1; after != q.queue; after--) {
    queued_scalar *y = after - 1;
    if (!y->needs_grad || !y->reached) continue;
    const double grad = y->grad;
    y->grad = 0;  // ready for the next sweep
    y->reached = false;
    if (y->rule == SCALAR_MUL) {
      step_queued(&q, SCALAR_MUL, y->in[0], y->in[1], grad);
    } else if (y->rule == SCALAR_ADD) {
      step_queued(&q, SCALAR_ADD, y->in[0], y->in[1], grad);
    } else {
      step_queued(&q, y->rule, y->in[0], y->in[1], grad);
    }
  }
  return q.goes_on;
}
