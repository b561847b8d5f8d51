// Views: the same elements and storage in another shape.
#include <inttypes.h>

#include "engine/walk.h"
#include "ops/core/axes.h"

static void reshape_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  tg_dims *asked = capture_of(y);
  tg_dims shape = *asked;
  if (!tgi_check_rank(tape, &shape)) return;
  tgi_clear_unused(asked);
  int64_t *inferred = NULL, known;
  for (int i = 0; i < shape.count; i++) {
    if (shape.at[i] >= 0) continue;
    if (inferred || shape.at[i] != -1) {
      tgi_fail(tape, TG_ERROR_SHAPE, "shape %s may have one size of -1, and no other negative one", SHAPE_TEXT(asked));
      return;
    }
    inferred = &shape.at[i];
    *inferred = 1;
  }
  if (!tgi_check_shape(tape, &shape, &known)) return;
  if (inferred ? known == 0 || numel_of(x) % known : known != numel_of(x)) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has %" PRId64 " elements, which %s %s", SHAPE_TEXT(shape_of(x)), numel_of(x),
             inferred ? "gives no one size for the -1 in" : "do not fill", SHAPE_TEXT(asked));
    return;
  }
  if (inferred) *inferred = numel_of(x) / known;
  tgi_give_view(tape, y, x, &shape, 0);
}

static void reshape_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_store(tape, real_type(y->dtype), into[0].data, grad, numel_of(y), into[0].add);
}

static tg_tensor reshape_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tg_reshape(grad, *shape_of(y->in[input]));
}

OPERATION(reshape_op) = {.name = "reshape",
                         .shape = reshape_shape,
                         .capture_size = sizeof(tg_dims),
                         .backward = reshape_backward,
                         .recorded = reshape_recorded,
                         .types = TAKES_ANY,
                         .in_place = true};

tg_tensor tg_reshape(tg_tensor x, tg_dims shape) {
  ENTER(x.tape);
  return tgi_record(x.tape, &reshape_op, &x, 1, &shape);
}

tg_tensor tgi_alias(tg_tensor x) {
  const bool recording = tg_tape_set_recording(x.tape, true);
  const tg_tensor alias = tg_reshape(x, tg_shape(x));
  tg_tape_set_recording(x.tape, recording);
  return alias;
}

tg_tensor tg_squeeze(tg_tensor x, int axis) {
  ENTER(x.tape);
  const node *n = tgi_node_along(x, &axis);
  if (!n) return invalid(x.tape);
  const unsigned dropped = tgi_split_at(shape_of(n), axis).size == 1 ? 1U << axis : 0;
  return tg_reshape(x, tgi_reduced_shape(shape_of(n), dropped, false));
}

tg_tensor tg_unsqueeze(tg_tensor x, int axis) {
  ENTER(x.tape);
  tg_dims shape = tg_shape(x);
  return !failed(x.tape) && tgi_insert_axis(x.tape, &shape, &axis, 1) ? tg_reshape(x, shape) : invalid(x.tape);
}

tg_tensor tg_flatten(tg_tensor x, int first_axis, int last_axis) {
  ENTER(x.tape);
  const node *n = tgi_node_along(x, &first_axis);
  if (!n || !tgi_check_axis(x.tape, shape_of(n), &last_axis)) return invalid(x.tape);
  if (last_axis < first_axis) {
    return tgi_fail(x.tape, TG_ERROR_SHAPE, "the last axis, %d, comes before the first, %d, in shape %s", last_axis,
                    first_axis, SHAPE_TEXT(shape_of(n)));
  }
  if (shape_of(n)->count == 0) return tg_reshape(x, TG_DIMS(1));
  const unsigned after_first = (2U << last_axis) - (2U << first_axis);
  tg_dims shape = tgi_reduced_shape(shape_of(n), after_first, false);
  shape.at[first_axis] = tgi_span(shape_of(n), first_axis, last_axis + 1);
  return tg_reshape(x, shape);
}
