// Internal elementwise operations. Each names a slope whose textbook formula would lose digits.
#pragma once

#include "tapegrad/engine.h"

tg_tensor tgi_sech2(tg_tensor x);
tg_tensor tgi_normal_cdf(tg_tensor x);
tg_tensor tgi_normal_pdf(tg_tensor x);
