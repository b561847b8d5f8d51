// Operations on scores [..., classes] and class numbers [...], which they check.
#pragma once

#include "engine/handle.h"
#include "tapegrad/ops.h"

// The class number whose rows are left out.
typedef struct {
  int64_t is_on, label;
} ignoring;

// -x[label] for each row, or 0 if it is ignored. x is f32 or f64.
tg_tensor tgi_nll_of_rows(tg_tensor x, tg_tensor labels, ignoring ignored);
// The mean of that for log_softmax(logits), in one pass.
tg_tensor tgi_mean_cross_entropy(tg_tensor logits, tg_tensor labels, ignoring ignored);

// Which rows are ignored; TG_NONE if no class is. The two below take that.
tg_tensor tgi_ignored_rows(tg_tensor labels, ignoring ignored);
tg_tensor tgi_mean_of_counted(tg_tensor losses, tg_tensor ignored);
static inline tg_tensor zero_where(tg_tensor ignored, tg_tensor x) {
  return is_none(ignored) ? x : tg_masked_fill(x, ignored, 0);
}
