// Argument checks that the derivative functions share. On a null or false result the tape has failed.
#pragma once

#include "engine/call.h"

// x's node, if it is a variable or was recorded from one.
node *tgi_differentiable(tg_tape *tape, tg_tensor x);
// Whether a tangent or cotangent (`what`) has x's shape.
bool tgi_check_direction(tg_tape *tape, const node *x, tg_tensor direction, const char *what);
