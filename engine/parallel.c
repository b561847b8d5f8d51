#include "engine/parallel.h"

#include <omp.h>

// Below this much work a thread, waking it and moving the data between caches costs more than it saves.
static const double NANOSECONDS_A_THREAD = 8000;

int tgi_threads_for(int64_t tiles, double nanoseconds) {
  const double worth = nanoseconds / NANOSECONDS_A_THREAD;
  if (tiles < 2 || worth < 2 || omp_in_parallel()) return 1;
  int threads = omp_get_max_threads();
  if (threads > tiles) threads = (int)tiles;
  return threads > worth ? (int)worth : threads;
}

void tgi_parallel(int threads, int64_t tiles, tile_task task, void *context) {
  if (threads == 1) {
    for (int64_t tile = 0; tile < tiles; tile++) task(context, tile, 0);
    return;
  }
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int64_t tile = 0; tile < tiles; tile++) task(context, tile, omp_get_thread_num());
}
