#include "ops/nn/normalization.h"

#include <inttypes.h>
#include <math.h>

#include "ops/core/run.h"

bool tgi_check_eps(tg_tape *tape, double eps) {
  if (eps >= 0 && isfinite(eps)) return true;
  tgi_fail(tape, TG_ERROR_ARGUMENT, "eps is %g; use a finite number that is not negative, such as 1e-5", eps);
  return false;
}

bool tgi_check_along(tg_tape *tape, const char *name, const node *vector, const node *x, int axis) {
  const int64_t size = shape_of(x)->at[axis];
  if (is_absent(vector) || (shape_of(vector)->count == 1 && numel_of(vector) == size)) return true;
  tgi_fail(tape, TG_ERROR_SHAPE, "%s has shape %s, but axis %d of %s needs [%" PRId64 "]", name,
           SHAPE_TEXT(shape_of(vector)), axis, SHAPE_TEXT(shape_of(x)), size);
  return false;
}

const node *tgi_node_with_channels(tg_tape *tape, tg_tensor x) {
  const node *n = node_of(tape, x);
  if (!n || shape_of(n)->count > CHANNEL_AXIS) return n;
  tgi_fail(tape, TG_ERROR_SHAPE, "x has shape %s, not [batch, channels, ...]", SHAPE_TEXT(shape_of(n)));
  return NULL;
}

bool tgi_start_norm(tg_tape *tape, node *y, int axis, double eps) {
  const node *x = y->in[NORM_X];
  return tgi_check_eps(tape, eps) && tgi_check_along(tape, "weight", y->in[NORM_WEIGHT], x, axis) &&
         tgi_check_along(tape, "bias", y->in[NORM_BIAS], x, axis) && tgi_give_value(tape, y, x->dtype, shape_of(x));
}

tg_tensor tgi_normalized(tg_tape *tape, tg_tensor x, tg_dims axes, bool centred, double eps) {
  if (tg_numel(x) == 0) return x;
  const standard_form form = tgi_standard_form(tape, x, &axes, centred, eps);
  const tg_tensor variance = tg_mean_over(tg_square(form.deviations), axes, true);
  return tg_mul(form.deviations, tg_rsqrt(tg_add(variance, form.eps)));
}

tg_tensor tgi_laid_along(tg_tensor vector, tg_tensor x, int axis) {
  const tg_dims shape = tg_shape(x);
  return tg_reshape(vector, tgi_reduced_shape(&shape, ~(1U << axis), true));
}

tg_tensor tgi_affine(tg_tensor x, tg_tensor weight, tg_tensor bias, int axis) {
  if (!is_none(weight)) x = tg_mul(x, tgi_laid_along(weight, x, axis));
  return is_none(bias) ? x : tg_add(x, tgi_laid_along(bias, x, axis));
}
