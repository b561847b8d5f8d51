// Views: the same elements and storage in another shape.
#include <inttypes.h>

#include "engine/walk.h"
#include "ops/run.h"

static void reshape_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  const tg_dims *asked = y->capture;
  tg_dims shape = *asked;
  if (!tgi_check_rank(tape, &shape)) return;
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
  if (inferred ? known == 0 || x->numel % known : known != x->numel) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s has %" PRId64 " elements, which %s %s", SHAPE_TEXT(x->shape), x->numel,
             inferred ? "gives no one size for the -1 in" : "do not fill", SHAPE_TEXT(asked));
    return;
  }
  if (inferred) *inferred = x->numel / known;
  tgi_give_view(tape, y, x, &shape);
}

static void reshape_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_store(tape, real_type(y->dtype), into[0].data, grad, y->numel, into[0].add);
}

static tg_tensor reshape_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape;
  return tg_reshape(grad, *y->in[input]->shape);
}

OPERATION(reshape_op) = {.name = "reshape",
                         .forward = reshape_forward,
                         .capture_size = sizeof(tg_dims),
                         .backward = reshape_backward,
                         .recorded = reshape_recorded,
                         .types = TAKES_ANY,
                         .in_place = true};

tg_tensor tg_reshape(tg_tensor x, tg_dims shape) {
  ENTER(x.tape);
  return tgi_record(x.tape, &reshape_op, &x, 1, &shape);
}

tg_tensor tgi_alias(tg_tensor x) { return tg_reshape(x, tg_shape(x)); }
