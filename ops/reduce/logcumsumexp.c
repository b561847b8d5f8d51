// The running logsumexp, as a tree of logaddexp: the work is linear, and the error grows only with the depth.
#include "ops/core/axes.h"

static tg_tensor every(tg_tensor x, int64_t step, int64_t start, int64_t stop) {
  return tg_slice(x, 1, start, stop, step);
}

// Along the middle axis of [outer, size, inner]. The results at odd places are those of the neighbours joined in pairs,
// and each at an even place adds its own element to the one before.
static tg_tensor scan(tg_tensor x, axis_split axis) {
  if (axis.size == 1) return x;
  const int64_t pairs = axis.size / 2, evens = axis.size - pairs;
  const tg_tensor firsts = every(x, 2, 0, 2 * pairs), joined = tg_logaddexp(firsts, every(x, 2, 1, axis.size));
  tg_tensor odd = scan(joined, (axis_split){axis.outer, pairs, axis.inner});
  const tg_tensor before = every(odd, 1, 0, evens - 1), later = tg_logaddexp(before, every(x, 2, 2, axis.size));
  const tg_tensor even = tg_concat((const tg_tensor[]){every(x, 1, 0, 1), later}, 2, 1);
  if (evens > pairs) odd = tg_pad(odd, TG_DIMS(0, 0, 0, 1), 0);
  const tg_tensor y = tg_reshape(tg_stack((const tg_tensor[]){even, odd}, 2, 2), TG_DIMS(axis.outer, -1, axis.inner));
  return evens > pairs ? every(y, 1, 0, axis.size) : y;
}

tg_tensor tg_logcumsumexp(tg_tensor x, int axis) {
  ENTER(x.tape);
  const node *n = tgi_node_along(x, &axis);
  if (!n) return invalid(x.tape);
  tg_tensor y = tg_cast(x, real_type(n->dtype));
  if (numel_of(n) > 1) {
    const axis_split split = tgi_split_at(shape_of(n), axis);
    y = scan(tg_reshape(y, TG_DIMS(split.outer, split.size, split.inner)), split);
  }
  return tg_cast(tg_reshape(y, *shape_of(n)), float_result(n->dtype));
}
