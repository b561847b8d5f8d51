// The reverse sweep over queued scalars. Their inputs are other records, variables and constants, so no closure runs.
#include "engine/queue.h"
#include "engine/variable.h"

typedef struct {
  const tg_tape *tape;
  const queued_scalar *queue;
  uint64_t nodes;    // an index below this is a node's
  double *adjoints;  // by tape index
  bool *reached;     // likewise: a variable that the loss does not depend on gets no gradient, rather than 0
} queue_sweep;

static inline double value_of(const queue_sweep *q, uint64_t index) {
  return __builtin_expect(index >= q->nodes, 1) ? q->queue[index - q->nodes].value
                                                : scalar_value(node_at(q->tape, (uint32_t)index));
}

// Inlined for each rule, so that one reads only the values it uses.
__attribute__((always_inline)) static inline void step(const queue_sweep *q, scalar_rule rule, const queued_scalar *y,
                                                       double grad) {
  const uint64_t a = y->in[0], b = y->in[1];
  const scalar_pair passed = scalar_backward(rule, grad, value_of(q, a), value_of(q, b));
  q->adjoints[a] += passed.a;
  q->adjoints[b] += passed.b;
  q->reached[a] = q->reached[b] = true;
}

// Nothing in the queue is stale, since an overwrite empties it.
static void run(queue_sweep q, uint64_t loss) {
  q.adjoints[loss] = 1;
  q.reached[loss] = true;
  queued_scalar *after = q.tape->queue.at + (loss - q.nodes) + 1;
  for (uint64_t index = loss; index >= q.nodes; index--) {
    queued_scalar *y = --after;
    if (!q.reached[index]) continue;
    const double grad = q.adjoints[index];
    const uint64_t kind = y->tag & (RULE_BITS | NEEDS_GRAD);
    if (kind == (NEEDS_GRAD | SCALAR_MUL)) {
      step(&q, SCALAR_MUL, y, grad);
    } else if (kind == (NEEDS_GRAD | SCALAR_ADD)) {
      step(&q, SCALAR_ADD, y, grad);
    } else if (kind == (NEEDS_GRAD | SCALAR_SUB)) {
      step(&q, SCALAR_SUB, y, grad);
    } else if (kind == (NEEDS_GRAD | SCALAR_DIV)) {
      step(&q, SCALAR_DIV, y, grad);
    } else if (kind == NEEDS_GRAD) {
      y->grad += grad;
      y->tag |= HAS_GRAD;
    }
  }
}

void tgi_sweep_queue(tg_tape *tape, const queued_scalar *loss) {
  const int64_t count = tape->count + (loss - tape->queue.at) + 1;
  double *adjoints = tgi_pool_take_zeroed(tape, count, sizeof(double) + sizeof(bool));
  if (!adjoints) return;
  bool *reached = (bool *)(adjoints + count);
  run((queue_sweep){tape, tape->queue.at, tape->count, adjoints, reached}, (uint64_t)count - 1);
  for (variable *each = tape->variables; each; each = each->older) {
    const node *x = each->node;
    if (reached[x->index] && x->needs_grad) add_scalar_grad(each, adjoints[x->index]);
  }
  tgi_pool_give(tape, adjoints);
}
