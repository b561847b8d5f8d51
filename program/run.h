// Following a plan.
#pragma once

#include "program/plan.h"

// Appends the outputs to the tape. False if the tape has failed; or if a gradient was not finite, in which case all is
// as it was before the run.
bool tgi_run_plan(const plan *p, const tg_tensor *inputs, tg_tensor *outputs);
