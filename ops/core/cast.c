// Changing a tensor's type, or cutting it off from its gradient.
#include "engine/walk.h"
#include "ops/core/run.h"

static void cast_shape(tg_tape *tape, node *y) {
  tgi_give_value(tape, y, *(const tg_dtype *)capture_of(y), shape_of(y->in[0]));
}

static void cast_forward(tg_tape *tape, node *y) {
  (void)tape;
  tgi_convert(data_of(y), y->dtype, data_of(y->in[0]), y->in[0]->dtype, numel_of(y));
}

static void cast_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_dtype from = real_type(y->dtype), to = real_type(y->in[0]->dtype);
  if (from != to) {
    void *converted = tgi_scratch(tape, numel_of(y), size_of(to));
    if (!converted) return;
    tgi_convert(converted, to, grad, from, numel_of(y));
    grad = converted;
  }
  tgi_store(tape, to, into[0].data, grad, numel_of(y), into[0].add);
}

static tg_tensor cast_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tg_cast(grad, y->in[input]->dtype);
}

OPERATION(cast_op) = {.name = "cast",
                      .shape = cast_shape,
                      .forward = cast_forward,
                      .capture_size = sizeof(tg_dtype),
                      .backward = cast_backward,
                      .recorded = cast_recorded,
                      .types = TAKES_ANY,
                      .in_place = true};

bool tgi_is_cast(const node *y) { return y->op == &cast_op; }

tg_tensor tg_cast(tg_tensor x, tg_dtype dtype) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  if (!n || !tgi_check_dtype(x.tape, dtype)) return invalid(x.tape);
  return n->dtype == dtype ? x : tgi_record(x.tape, &cast_op, &x, 1, &dtype);
}

static void detach_shape(tg_tape *tape, node *y) { tgi_give_view(tape, y, y->in[0], shape_of(y->in[0]), 0); }

OPERATION(detach_op) = {.name = "detach", .shape = detach_shape, .types = TAKES_ANY};

tg_tensor tg_detach(tg_tensor x) {
  ENTER(x.tape);
  return tgi_record(x.tape, &detach_op, &x, 1, NULL);
}
