// Reductions. The *_over forms reduce the listed axes, which stay with size 1 if keep_dims is set; an empty list means
// every axis. An axis out of range or listed twice is TG_ERROR_SHAPE.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// The sum of all elements, of rank 0. Integers and bool give i64.
tg_tensor tg_sum(tg_tensor x);
// The sum over some axes.
tg_tensor tg_sum_over(tg_tensor x, tg_dims axes, bool keep_dims);

TG_END_DECLARATIONS
