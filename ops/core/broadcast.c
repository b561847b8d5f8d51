// Repeating a tensor along axes. Its gradient is the sum along them.
#include <string.h>

#include "engine/walk.h"
#include "ops/core/run.h"

static void broadcast_to_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  tg_dims shape = *(const tg_dims *)capture_of(y);
  if (!tgi_check_rank(tape, &shape)) return;
  bool fits = shape.count >= shape_of(x)->count;
  for (int back = 1; fits && back <= shape_of(x)->count; back++) {
    const int64_t size = shape_of(x)->at[shape_of(x)->count - back];
    int64_t *asked = &shape.at[shape.count - back];
    if (*asked == -1) *asked = size;
    fits = size == 1 || size == *asked;
  }
  if (!fits) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s does not expand to %s: only new leading axes and axes of size 1 can",
             SHAPE_TEXT(shape_of(x)), SHAPE_TEXT(capture_of(y)));
    return;
  }
  if (tgi_give_value(tape, y, x->dtype, &shape)) memcpy(capture_of(y), shape_of(y), sizeof shape);
}

static tensor_window broadcast_to_window(const node *y) {
  return (tensor_window){*shape_of(y), tgi_broadcast_strides(shape_of(y->in[0]), shape_of(y)), 0};
}

static void broadcast_to_forward(tg_tape *tape, node *y) {
  const strided_copy copy = {data_of(y), data_of(y->in[0]), tgi_strides(shape_of(y)), broadcast_to_window(y).strides};
  tgi_copy_strided(tape, y->dtype, shape_of(y), &copy);
}

static void broadcast_to_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_unbroadcast(tape, grad, shape_of(y), 1, y->in[0], into[0]);
}

static tg_tensor broadcast_to_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tgi_sum_to(grad, shape_of(y->in[input]));
}

OPERATION(broadcast_to_op) = {.name = "broadcast_to",
                              .shape = broadcast_to_shape,
                              .forward = broadcast_to_forward,
                              .capture_size = sizeof(tg_dims),
                              .backward = broadcast_to_backward,
                              .recorded = broadcast_to_recorded,
                              .read_window = broadcast_to_window,
                              .types = TAKES_ANY};

tg_tensor tg_broadcast_to(tg_tensor x, tg_dims shape) {
  ENTER(x.tape);
  return tgi_record(x.tape, &broadcast_to_op, &x, 1, &shape);
}
