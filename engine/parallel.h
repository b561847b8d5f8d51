// Sharing work among threads. The caller fixes the tiles, so results do not depend on the thread count.
#pragma once

#include <stdint.h>

// How many threads `tiles` tiles are worth, if together they take about `nanoseconds` on one.
int tgi_threads_for(int64_t tiles, double nanoseconds);

// Runs task(context, tile, thread) for each tile in [0, tiles), with thread in [0, threads), in the caller's
// floating-point mode. Each thread starts on a run of neighbouring tiles, but any may run any tile, in any order, and
// the caller may run them all. A task must not allocate, fail, record or wait for another: take scratch for each thread
// beforehand.
typedef void (*tile_task)(void *context, int64_t tile, int thread);
void tgi_parallel(int threads, int64_t tiles, tile_task task, void *context);

// Sets the most threads that one operation may use, for the whole process. 0 brings back the default.
void tgi_limit_threads(int threads);
