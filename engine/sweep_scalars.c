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
