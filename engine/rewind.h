// Cutting the tape back, with some values kept.
#pragma once

#include "engine/tape.h"

// Frees the nodes from `boundary` on, and puts the tensors' values after the rest, as constants with new handles.
// TG_NONE stays as it is. If the tape has failed, those that name no node become invalid, and the rest are still kept.
void tgi_truncate_keeping(tg_tape *tape, uint32_t boundary, tg_tensor *tensors, int count);
