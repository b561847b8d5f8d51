// Which instruction set's kernels a tape runs.
#pragma once

#include "engine/simd/dispatch.h"
#include "tapegrad/engine.h"

// These take a number below ISA_COUNT.
const char *tgi_isa_name(int isa);
bool tgi_isa_runs_here(int isa);

// The best that runs here, for work that belongs to no tape and gives the same bits on each.
int tgi_best_isa(void);

// Sets tape->isa to the one that TAPEGRAD_ISA names, or else to the best that runs here.
void tgi_choose_isa(tg_tape *tape);
