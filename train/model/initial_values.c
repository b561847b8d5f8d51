// Xavier's and Kaiming's initial values, which keep the variance of signals level from layer to layer.
#include <math.h>

#include "engine/dtype.h"
#include "engine/shape.h"
#include "engine/support/options.h"
#include "tapegrad/layers.h"

// Standard deviation gain / sqrt(fan), where fan is fan in, or the mean of fan in and fan out.
static tg_tensor draw(tg_tape *tape, tg_dtype dtype, tg_dims shape, double gain, bool both_fans, bool uniform) {
  int64_t numel;
  if (!tgi_check_option(tape, "the gain", gain, AT_LEAST_ZERO) || !tgi_check_dtype(tape, dtype) ||
      !tgi_check_shape(tape, &shape, &numel)) {
    return invalid(tape);
  }
  if (!is_float(dtype)) return tgi_fail(tape, TG_ERROR_DTYPE, "%s is not a float type", tg_dtype_name(dtype));
  if (shape.count < 2) return tgi_fail(tape, TG_ERROR_SHAPE, "%s is not [out, in, ...]", SHAPE_TEXT(&shape));
  const double units = both_fans ? (double)(shape.at[0] + shape.at[1]) / 2 : (double)shape.at[1];
  const double std = numel ? gain / sqrt(units * (double)tgi_span(&shape, 2, shape.count)) : 0;
  return uniform ? tg_uniform(tape, dtype, shape, -sqrt(3) * std, sqrt(3) * std)
                 : tg_normal(tape, dtype, shape, 0, std);
}

// sqrt(2 / (1 + slope^2))
static double leaky_gain(tg_tape *tape, double slope) {
  if (!isfinite(slope)) tgi_fail(tape, TG_ERROR_ARGUMENT, "the slope is %g, but must be finite", slope);
  return M_SQRT2 / hypot(1, slope);
}

tg_tensor tg_xavier_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double gain) {
  ENTER(tape);
  return draw(tape, dtype, shape, gain, true, true);
}

tg_tensor tg_xavier_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double gain) {
  ENTER(tape);
  return draw(tape, dtype, shape, gain, true, false);
}

tg_tensor tg_kaiming_uniform(tg_tape *tape, tg_dtype dtype, tg_dims shape, double slope) {
  ENTER(tape);
  return draw(tape, dtype, shape, leaky_gain(tape, slope), false, true);
}

tg_tensor tg_kaiming_normal(tg_tape *tape, tg_dtype dtype, tg_dims shape, double slope) {
  ENTER(tape);
  return draw(tape, dtype, shape, leaky_gain(tape, slope), false, false);
}
