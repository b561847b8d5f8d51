// Sharing work among OpenMP's threads. The caller fixes the tiles, so results do not depend on the thread count.
#pragma once

#include <stdint.h>

// How many threads `tiles` tiles are worth, if together they take about `nanoseconds` on one.
int tgi_threads_for(int64_t tiles, double nanoseconds);

// Runs task(context, tile, thread) for each tile in [0, tiles), with thread in [0, threads). Each thread takes a run of
// neighbouring tiles. A task must not allocate, fail or record: take scratch for each thread beforehand.
typedef void (*tile_task)(void *context, int64_t tile, int thread);
void tgi_parallel(int threads, int64_t tiles, tile_task task, void *context);
