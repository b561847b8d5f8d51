// Training files of version 1 have no settings, no seed for masks, and mean squares in place of their roots.
#include <float.h>
#include <math.h>

#include "engine/dtype.h"
#include "train/checkpoint/checkpoint.h"
#include "train/optim/optimizer.h"

static bool is_moment(const tg_optimizer *optimizer, const char *field, moment_kind moment) {
  return optimizer->moment_names[moment] && strcmp(field, optimizer->moment_names[moment]) == 0;
}

const char *tgi_field_in_version_1(const tg_optimizer *optimizer, const char *field) {
  if (!is_moment(optimizer, field, ROOT)) return is_moment(optimizer, field, MEAN_REST) ? NULL : field;
  return strcmp(optimizer->rule->name, "adamw") == 0 ? "exp_avg_sq" : "square_avg";
}

// A square that overflowed gets the least root that it can have had, so that its element moves again.
static double root_from(double square, double mean, bool centered, tg_dtype dtype) {
  if (isinf(square)) return fmax(sqrt(dtype == TG_F64 ? DBL_MAX : FLT_MAX), fabs(mean));
  return sqrt(fmax(0, centered ? fma(-mean, mean, square) : square));
}

static void take_roots(const tg_optimizer *optimizer, const optimized *param) {
  const node *n = param->variable->node;
  const tg_dtype dtype = real_type(n->dtype);
  void *const *moments = param->moments;
  for (int64_t i = 0; moments[ROOT] && i < numel_of(n); i++) {
    const double square = tgi_read(moments[ROOT], dtype, i),
                 mean = moments[MEAN] ? tgi_read(moments[MEAN], dtype, i) : 0;
    tgi_write(moments[ROOT], dtype, i, root_from(square, mean, optimizer->settings.centered, dtype));
  }
  if (moments[MEAN_REST]) tgi_fill(moments[MEAN_REST], dtype, numel_of(n), 0);
}

void tgi_upgrade_from_version_1(const checkpoint *whole) {
  whole->tape->random.mask_seed = whole->tape->random.seed;
  for (int i = 0; i < whole->optimizer_count; i++) {
    const tg_optimizer *optimizer = whole->optimizers[i];
    for (int64_t j = 0; j < optimizer->param_count; j++) take_roots(optimizer, &optimizer->params[j]);
  }
}
