// Changing a tensor's type, or cutting it off from its gradient.
#include "engine/walk.h"
#include "ops/core/run.h"

static void cast_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const tg_dtype *dtype = y->capture;
  if (tgi_give_value(tape, y, *dtype, x->shape)) tgi_convert(y->data, y->dtype, x->data, x->dtype, x->numel);
}

static void cast_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_dtype from = real_type(y->dtype), to = real_type(y->in[0]->dtype);
  if (from != to) {
    void *converted = tgi_scratch(tape, y->numel, size_of(to));
    if (!converted) return;
    tgi_convert(converted, to, grad, from, y->numel);
    grad = converted;
  }
  tgi_store(tape, to, into[0].data, grad, y->numel, into[0].add);
}

static tg_tensor cast_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tg_cast(grad, y->in[input]->dtype);
}

OPERATION(cast_op) = {.name = "cast",
                      .forward = cast_forward,
                      .capture_size = sizeof(tg_dtype),
                      .backward = cast_backward,
                      .recorded = cast_recorded,
                      .types = TAKES_ANY,
                      .in_place = true};

tg_tensor tg_cast(tg_tensor x, tg_dtype dtype) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  if (!n || !tgi_check_dtype(x.tape, dtype)) return invalid(x.tape);
  return n->dtype == dtype ? x : tgi_record(x.tape, &cast_op, &x, 1, &dtype);
}

static void detach_forward(tg_tape *tape, node *y) { tgi_give_view(tape, y, y->in[0], y->in[0]->shape); }

OPERATION(detach_op) = {.name = "detach", .forward = detach_forward, .types = TAKES_ANY};

tg_tensor tg_detach(tg_tensor x) {
  ENTER(x.tape);
  return tgi_record(x.tape, &detach_op, &x, 1, NULL);
}
