// Operations that move elements. They take tensors of any type.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// The same elements and storage in another shape; one size may be -1. TG_ERROR_SHAPE if the counts differ.
tg_tensor tg_reshape(tg_tensor x, tg_dims shape);
// x repeated along new leading axes and along its axes of size 1; a size of -1 keeps that axis. Else TG_ERROR_SHAPE.
tg_tensor tg_broadcast_to(tg_tensor x, tg_dims shape);
// A copy whose axis i is x's axis axes.at[i]. TG_ERROR_SHAPE unless each axis is named once.
tg_tensor tg_permute(tg_tensor x, tg_dims axes);
// A copy with two axes exchanged. TG_ERROR_SHAPE for an axis out of range.
tg_tensor tg_transpose(tg_tensor x, int axis_a, int axis_b);

TG_END_DECLARATIONS
