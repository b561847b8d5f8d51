// ops/reduce/moments.h in exported C, where a group is measured in its own type.
#pragma once

#include "ops/core/c_writer.h"

// Defines the type $moments, $moments_of(x, runs, stride, length, centred, eps) and $standardised(x, moments).
void tgi_c_define_moments(c_writer *w);
