// Arrays of f16 or bf16, to and from f32 or f64.
#pragma once

#include "tapegrad/engine.h"

void tgi_widen_halves(void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count);
// Rounds once, to nearest with ties to even. Every NaN becomes the positive quiet one.
void tgi_round_to_halves(void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count);
