// Internal elementwise operations. Each names a slope whose textbook formula would lose digits.
#pragma once

#include "tapegrad/engine.h"

tg_tensor tgi_sech2(tg_tensor x);
