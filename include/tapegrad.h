// tapegrad: reverse-mode automatic differentiation for C.
//
// Unless its comment says otherwise:
// - An operation has PyTorch's name, argument order, layout and result. A negative axis counts from the end.
// - A returned tensor lives on the tape of the call's first argument, until that tape is rewound past it.
// - A call fails with TG_ERROR_ARGUMENT for a tensor left out or from another tape, TG_ERROR_STALE for one rewound
//   away, and TG_ERROR_MEMORY when memory runs out. The error sticks to the tape: see tg_tape_status.
// - In an options struct zero means the default, except where a *_defaults function exists.
#pragma once

#include "tapegrad/engine.h"
#include "tapegrad/grad.h"
#include "tapegrad/ops.h"
#include "tapegrad/program.h"
#include "tapegrad/train.h"
