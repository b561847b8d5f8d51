// The sum behind tg_sum, tg_mean and tgi_unbroadcast, for other operations' own arrays.
#pragma once

#include "engine/operation.h"

// into = (the sum of x over the chosen axes) * scale / divisor, in f32 or f64. It neither drifts nor overflows early.
void tgi_sum_floats(tg_tape *tape, tg_dtype dtype, const void *x, const tg_dims *shape, unsigned chosen, double scale,
                    double divisor, gradient into);

// The same in two halves, for f32, on the calling thread and with no allocation: sums gets [outer, inner].
void tgi_sum_here(const tg_tape *tape, const void *x, axis_split axis, double *sums);
void tgi_round_sums(const tg_tape *tape, const double *sums, int64_t count, double divisor, gradient into);

// Whether y is a sum or a mean, and if so, over which axes and divided by what.
bool tgi_is_sum(const node *y, unsigned *chosen, double *divisor);
void tgi_sum_c(c_writer *w, const node *y);

// The reverse of summing rows: into [count, length] gets values [count], each along its row.
void tgi_repeat_floats(const tg_tape *tape, tg_dtype dtype, const void *values, int64_t count, int64_t length,
                       gradient into);

// to = from / divisor
void tgi_divide_floats(const tg_tape *tape, tg_dtype dtype, const void *from, int64_t count, double divisor, void *to);
