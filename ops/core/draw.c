#include "ops/core/draw.h"

#include "ops/core/c_writer.h"
#include "ops/core/registry.h"

static void draw_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, TG_I64, &TG_DIMS(2)); }

static void draw_forward(tg_tape *tape, node *y) {
  const bool for_mask = *(const draw_kind *)capture_of(y) == DRAW_MASK;
  const random_stream stream = for_mask ? next_mask_stream(tape) : next_random_stream(tape);
  uint64_t *words = data_of(y);
  words[0] = stream.seed;
  words[1] = stream.counter;
}

// An export gives it `random`, which is the two kinds' seeds and the counter, and the number of draws before this one.
static void draw_c(c_writer *w, const node *y) {
  tgi_c(w, "y[0] = random[%d];\ny[1] = (int64_t)((uint64_t)random[2] + EARLIER_DRAWS);\n",
        *(const draw_kind *)capture_of(y) == DRAW_MASK);
}

OPERATION(draw_op) = {.name = "draw",
                      .capture_size = sizeof(draw_kind),
                      .shape = draw_shape,
                      .forward = draw_forward,
                      .write_c = draw_c,
                      .types = TAKES_ANY,
                      .has_effect = true,
                      .internal = true};

tg_tensor tgi_draw(tg_tape *tape, draw_kind kind) { return tgi_record(tape, &draw_op, NULL, 0, &kind); }
