// Lays an operand's elements out as a kernel wants them: in order, and in the kernel's type.
#pragma once

#include "engine/tape.h"
#include "engine/walk.h"

// Each of these may write up to this many elements more than it is asked for.
enum { STAGING_SLACK = 16 };

// Rows [first, first + count) of one of a walk's arrays, in f32 or f64, one after another.
void tgi_stage_rows(const tg_tape *tape, tg_dtype dtype, void *to, const void *from, const row_walk *walk, int array,
                    int64_t first, int64_t count);

// As tgi_convert, but fast from bool to f32 and f64, as every mask needs.
void tgi_stage_as(const tg_tape *tape, void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count);
