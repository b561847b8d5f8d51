// A gradient is linear in the upstream one. Differences use an upstream gradient near 1, so they cannot see a clamp or
// a threshold that training, with its loss scales and its vanishing gradients, will meet.
#pragma once

#include "grad/check/trial.h"

// Fails the trial unless the stored claim scales with the upstream gradient.
void tgi_check_linearity(trial *t);
