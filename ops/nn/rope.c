// Rotary positions: y = x cos u + (x with its halves exchanged) (-sin u, sin u).
#include <math.h>

#include "ops/core/rows.h"
#include "ops/core/run.h"

// The two tables, each [time, 2, half]. Angles are in f64 whatever x's type, since f32 would blur far positions.
static void fill_tables(tg_dtype dtype, void *cosines, void *sines, int64_t time, int64_t half, int64_t offset,
                        double base) {
  enum { TURNS = 16 };  // from one exact angle to the next; each adds a rounding error of f64
  for (int64_t i = 0; i < half; i++) {
    const double rate = pow(base, -(double)i / (double)half);
    const double turn_cos = time > 1 ? cos(rate) : 1, turn_sin = time > 1 ? sin(rate) : 0;
    double c = 1, s = 0;
    for (int64_t t = 0, at = i; t < time; t++, at += 2 * half) {
      const double angle = ((double)offset + (double)t) * rate, last_c = c;
      c = t % TURNS ? c * turn_cos - s * turn_sin : cos(angle);
      s = t % TURNS ? s * turn_cos + last_c * turn_sin : sin(angle);
      put_real((gradient){cosines}, dtype, at, c);
      put_real((gradient){cosines}, dtype, at + half, c);
      put_real((gradient){sines}, dtype, at, -s);
      put_real((gradient){sines}, dtype, at + half, s);
    }
  }
}

tg_tensor tg_rope(tg_tensor x, int64_t offset, double base) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const node *n = node_of(tape, x);
  if (!n) return invalid(tape);
  const tg_dims *shape = shape_of(n);
  if (shape->count < 2 || shape->at[shape->count - 1] % 2) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "x %s must be [..., time, dim], with an even dim", SHAPE_TEXT(shape));
  }
  if (!(base > 0 && isfinite(base))) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "the base is %g; it must be positive and finite, and is usually 10000",
                    base);
  }
  const tg_dtype computed = real_type(n->dtype), result = is_float(n->dtype) ? n->dtype : computed;
  if (!numel_of(n)) return tg_cast(x, result);
  const int64_t time = shape->at[shape->count - 2], half = shape->at[shape->count - 1] / 2;
  const node *cosines = tgi_new_constant(tape, computed, &TG_DIMS(time, 2, half));
  const node *sines = tgi_new_constant(tape, computed, &TG_DIMS(time, 2, half));
  if (!cosines || !sines) return invalid(tape);
  fill_tables(computed, data_of(cosines), data_of(sines), time, half, offset, base);

  const tg_tensor halves = tg_reshape(tg_cast(x, computed), TG_DIMS(-1, time, 2, half));
  const tg_tensor kept = tg_mul(halves, handle_of(tape, cosines));
  const tg_tensor turned = tg_add(kept, tg_mul(tg_flip(halves, TG_DIMS(2)), handle_of(tape, sines)));
  return tg_cast(tg_reshape(turned, *shape), result);
}
