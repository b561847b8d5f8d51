// Operations of your own.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// What a user's forward function and closure are given. It is valid during that call only.
typedef struct {
  const tg_tensor *inputs;
  int count;
  tg_tensor output, saved[4];  // forward may fill `saved`; `output` is set for the closure
  const void *captured;        // the tape's copy
} tg_call;

// A forward function and its gradient closure. The closure is called for each input that needs a gradient, with
// grad = dL/d output, and returns dL/d that input, in its shape (TG_ERROR_SHAPE) and type (TG_ERROR_DTYPE).
//
// A closure built from tapegrad operations can be differentiated again. If it, or the forward function that filled
// `saved`, reads raw data that depends on a variable (tg_data, tg_item), makes a variable or turns recording off, then
// first derivatives are right, higher ones and tg_jvp are TG_ERROR_ARGUMENT, and Jacobians go by rows.
typedef struct {
  const char *name;
  tg_tensor (*forward)(tg_call *call);
  tg_tensor (*backward)(const tg_call *call, int input, tg_tensor grad);
  bool any_dtype;  // also works on f64, so checks may replay it there
  bool surrogate;  // deliberately not the derivative, so checks skip it
} tg_op;

// Runs op->forward and records it as one operation. `op`, its name and the captured bytes are copied. There is at least
// one input, and any but the first may be TG_NONE. TG_ERROR_ARGUMENT if the result is computed from a variable that is
// not among the inputs, since that would get no gradient, or if 100 callbacks are already running one inside another.
tg_tensor tg_apply(const tg_op *op, const tg_tensor *inputs, int count, const void *captured, size_t captured_size);

TG_END_DECLARATIONS
