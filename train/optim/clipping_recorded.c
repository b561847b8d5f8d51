// Clipping as operations, for an export.
#include <math.h>

#include "ops/core/run.h"
#include "train/optim/optimizer.h"

// The value is TG_NONE for a parameter that has no gradient, or is frozen.
static traced_sum sum_of(trace *tracing, const optimized *param) {
  return param->variable->node->needs_grad ? tracing->exporting->sum_of(tracing, param->variable) : (traced_sum){0};
}

// A norm that is not finite makes every gradient NaN, so that the run is refused.
void tgi_record_clip_norm(tg_tape *tape, resident *subject, double most) {
  tg_optimizer *o = (tg_optimizer *)subject;
  trace *tracing = tape->modes.trace;
  if (!tgi_ready_optimizer(tape, o) || most == INFINITY) return;
  tg_tensor norm = TG_NONE;
  for (int64_t i = 0; i < o->param_count; i++) {
    const tg_tensor grad = sum_of(tracing, &o->params[i]).value;
    if (!is_none(grad)) norm = is_none(norm) ? tg_norm(grad) : tg_hypot(norm, tg_norm(grad));
  }
  if (is_none(norm)) return;
  norm = tg_where(tg_lt_scalar(norm, 0.01), norm, tg_add_scalar(norm, 1e-6));
  const tg_tensor one = tg_add_scalar(tg_mul_scalar(norm, 0), 1);
  const tg_tensor factor = tg_mul(one, tg_where(tg_gt_scalar(norm, most), tg_scalar_div(most, norm), one));
  for (int64_t i = 0; i < o->param_count; i++) {
    traced_sum sum = sum_of(tracing, &o->params[i]);
    if (is_none(sum.value)) continue;
    sum.value = tg_mul(sum.value, tg_cast(factor, tg_dtype_of(sum.value)));
    tracing->exporting->set_sum(tracing, o->params[i].variable, sum);
  }
}

void tgi_record_clip_value(tg_tape *tape, resident *subject, double most) {
  tg_optimizer *o = (tg_optimizer *)subject;
  trace *tracing = tape->modes.trace;
  if (!tgi_ready_optimizer(tape, o)) return;
  for (int64_t i = 0; i < o->param_count; i++) {
    traced_sum sum = sum_of(tracing, &o->params[i]);
    if (is_none(sum.value)) continue;
    sum.value = tg_where(tg_isinf(sum.value), sum.value, tg_clamp(sum.value, -most, most));
    tracing->exporting->set_sum(tracing, o->params[i].variable, sum);
  }
}
