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

// Nothing in the queue is stale, since an overwrite empties it.
bool tgi_sweep_queue(const sweep *state, queued_scalar *loss) {
  const sweep s = *state;  // a copy, which can stay in registers
  queued_scalar *queue = s.tape->queue.at;
  const uint32_t nodes = s.tape->count;
  bool goes_on = false;
  loss->grad = 1;
  loss->reached = true;
  for (queued_scalar *y = loss + 1; y-- != queue;) {
    if (!y->reached) continue;
    const double grad = y->grad;
    y->grad = 0;  // ready for the next sweep
    y->reached = false;
    if (!y->needs_grad) continue;
    scalar_pair passed = scalar_backward(y->rule == SCALAR_SUB ? SCALAR_SUB : SCALAR_ADD, grad, 0, 0);
#define VALUE(i) (y->in[i] >= nodes ? queue[y->in[i] - nodes].value : scalar_value(node_at(s.tape, y->in[i])))
    if (y->rule >= SCALAR_MUL)
      passed = scalar_backward(y->rule, grad, VALUE(0), VALUE(1));  // only these need the values
#undef VALUE
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++) {
      const double term = i ? passed.b : passed.a;
      if (y->in[i] >= nodes) {
        queue[y->in[i] - nodes].grad += term;
        queue[y->in[i] - nodes].reached = true;
      } else {
        const node *x = node_at(s.tape, y->in[i]);
        add_to_node(&s, x, term);
        goes_on |= x->op && x->needs_grad;
      }
    }
  }
  return goes_on;
}
