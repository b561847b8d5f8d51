// Reordering axes.
#include "engine/walk.h"
#include "ops/run.h"

// x's strides in the order of y's axes. The capture is the list of axes, none negative.
static tg_dims permuted_strides(const node *y) {
  const tg_dims *axes = y->capture, strides = tgi_strides(y->in[0]->shape);
  tg_dims permuted = {.count = axes->count};
  for (int i = 0; i < axes->count; i++) permuted.at[i] = strides.at[axes->at[i]];
  return permuted;
}

static void permute_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  tg_dims *axes = y->capture, shape = *x->shape;
  unsigned chosen;
  if (!tgi_check_axes(tape, x->shape, axes, &chosen)) return;
  if (axes->count != shape.count) {
    tgi_fail(tape, TG_ERROR_SHAPE, "axes %s must name each axis of %s once", SHAPE_TEXT(axes), SHAPE_TEXT(x->shape));
    return;
  }
  for (int i = 0; i < shape.count; i++) {
    if (axes->at[i] < 0) axes->at[i] += shape.count;
    shape.at[i] = x->shape->at[axes->at[i]];
  }
  if (!tgi_give_value(tape, y, x->dtype, &shape)) return;
  const strided_copy copy = {y->data, x->data, tgi_strides(&shape), permuted_strides(y), false};
  tgi_copy_strided(tape, y->dtype, &shape, &copy);
}

static void permute_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const strided_copy copy = {into[0].data, grad, permuted_strides(y), tgi_strides(y->shape), into[0].add};
  tgi_copy_strided(tape, real_type(y->dtype), y->shape, &copy);
}

static tg_tensor permute_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape, (void)input;
  const tg_dims *axes = y->capture;
  tg_dims inverse = {.count = axes->count};
  for (int i = 0; i < axes->count; i++) inverse.at[axes->at[i]] = i;
  return tg_permute(grad, inverse);
}

OPERATION(permute_op) = {.name = "permute",
                         .forward = permute_forward,
                         .capture_size = sizeof(tg_dims),
                         .backward = permute_backward,
                         .recorded = permute_recorded,
                         .types = TAKES_ANY};

tg_tensor tg_permute(tg_tensor x, tg_dims axes) {
  ENTER(x.tape);
  return tgi_record(x.tape, &permute_op, &x, 1, &axes);
}

tg_tensor tg_transpose(tg_tensor x, int axis_a, int axis_b) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  if (!n || !tgi_check_axis(x.tape, n->shape, &axis_a) || !tgi_check_axis(x.tape, n->shape, &axis_b)) {
    return invalid(x.tape);
  }
  tg_dims axes = {.count = n->shape->count};
  for (int i = 0; i < axes.count; i++) axes.at[i] = i == axis_a ? axis_b : i == axis_b ? axis_a : i;
  return tg_permute(x, axes);
}
